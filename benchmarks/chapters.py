"""Each chapter in a fresh kernel, with its own MDP and with larger ones. Build the book first.

Between them the chapters call every theorem and figure. The baseline is a notebook that imports
pgcore and draws one figure.
"""

import sys
import time

import nbformat

from pgcore.runner.chapters import chapters
from pgcore.runner.execution import checks_in, execute, problems

LARGER = {"Taxi": "gym:Taxi-v4", "3,000 states": "garnet:states=3000,actions=4,branching=5"}
BASELINE = """
import pgcore as pg
pg.figures.show(pg.theorems.npg_closed_form(pg.load_mdp("bandit")), alt="A figure")
"""


def seconds(text, values, folder):
    start = time.perf_counter()
    done = execute(text, values, folder=folder)
    assert not problems(checks_in(done.notebook), done.error), (values, done.error)
    return f"{time.perf_counter() - start:.1f}"


def main():
    print(f"\n### Chapters\n\n| Chapter | Default, s | {', s | '.join(LARGER)}, s |")
    print("|---|--:|" + "--:|" * len(LARGER))
    empty = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(BASELINE)])
    print(f"| baseline | {seconds(nbformat.writes(empty), {}, '.')} |" + " |" * len(LARGER))
    for name, chapter in chapters().items():
        if all(word in name for word in sys.argv[1:]):
            larger = [{"mdp": source} for source in LARGER.values() if "mdp" in chapter.parameters]
            cells = [seconds(chapter.text, values, chapter.path.parent) for values in ({}, *larger)]
            print(
                f"| `{name}` | {' | '.join(cells)} |" + " |" * (len(LARGER) - len(larger)),
                flush=True,
            )


if __name__ == "__main__":
    main()
