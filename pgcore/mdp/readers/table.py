"""The columns of a transition list, from delimited text. Errors name the line and the cause."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any, NamedTuple, TextIO

import numpy as np

from pgcore.numerics.inputs import SUM_TOLERANCE, Array, Indices

# Headings are compared in lower case, with only their letters and apostrophes.
_HEADINGS = {
    "state": "state idstatefrom statefrom fromstate from currentstate source s",
    "action": "action idaction a",
    "next_state": "nextstate idstateto stateto tostate to next successor target s' snext sprime",
    "probability": "probability prob transitionprobability p",
    "reward": "reward rewards r",
}
# Ignoring one of these would change the model.
_UNREAD = dict.fromkeys(("gamma", "discount"), "remove it and pass gamma") | dict.fromkeys(
    ("done", "terminal", "terminated"), "remove it and lead those rows to an absorbing state"
)
_TITLE_LINES = 100
_CHUNK = 512


class Table(NamedTuple):
    """One entry per row. States and actions are indices into their texts."""

    line: Indices
    state: Indices
    action: Indices
    next_state: Indices
    probability: Array
    reward: Array
    state_texts: list[str]
    action_texts: list[str]


def read_table(file: TextIO) -> Table:
    """Read the rows under the header, a chunk at a time, so that only numbers accumulate."""
    header_line, delimiter, header, places = _find_header(file)
    states: dict[str, int] = defaultdict(count().__next__)
    actions: dict[str, int] = defaultdict(count().__next__)
    indices = []
    # The file is read with each decimal mark, until a number rules that mark out.
    readings: dict[str, list[Array]] = {",": [], ".": []}
    doubt = None
    rows = _rows(file, header_line, delimiter, header, places)
    while chunk := list(islice(rows, _CHUNK)):
        *cells, lines = zip(*chunk, strict=False)
        state, action, successor, probability, reward = (cells[place] for place in places)
        labelled = (states, state), (actions, action), (states, successor)
        coded = (list(map(codes.__getitem__, texts)) for codes, texts in labelled)
        indices.append(np.array([lines, *coded], np.int32))
        failures = []
        for mark in list(readings):
            numbers = np.array([_numbers(probability, mark), _numbers(reward, mark)])
            if failure := _first_fault(numbers, probability, reward, lines):
                failures.append(failure)
                del readings[mark]
            else:
                readings[mark].append(numbers)
        if not readings:
            raise ValueError("line {}: {}".format(*max(failures)))
        if len(readings) == 2 and not doubt:
            for i in np.flatnonzero(readings["."][-1][1] != readings[","][-1][1])[:1]:
                doubt = lines[i], reward[i].strip()
    if not indices:
        raise ValueError(f"no transitions follow the header on line {header_line}")
    if len(readings) == 2 and doubt and ("," in doubt[1] or delimiter == ";"):
        raise ValueError(
            "line {}: the reward {!r} may hold a decimal mark or a thousands separator; write it "
            "with no separator, or with a fourth decimal".format(*doubt)
        )
    columns = *np.hstack(indices), *np.hstack(readings.get(".") or readings[","])
    return Table._make([*columns, list(states), list(actions)])


def _find_header(file: TextIO) -> tuple[int, str, list[str], list[int]]:
    """The first line that names all five columns, its delimiter and cells, and their places."""
    nearest = 1, "no header names the columns"
    for line, text in enumerate(islice(file, _TITLE_LINES), 1):
        for delimiter in ",;\t| ":
            cells = _reader([text[:10_000].removeprefix("# ")], delimiter)
            header: list[str] = next(cells, [])
            names = [re.sub("[^a-z']", "", cell.lower().replace("’", "'")) for cell in header]
            found = {
                column: [i for i, name in enumerate(names) if name in headings.split()]
                for column, headings in _HEADINGS.items()
            }
            missing = [column for column, places in found.items() if not places]
            if missing:
                problem = f"line {line}: the header {text.strip()!r:.200} has no column for "
                nearest = max(nearest, (5 - len(missing), problem + " or ".join(missing)))
                continue
            for column, places in found.items():
                if len(places) > 1:
                    rivals = " and ".join(repr(header[place]) for place in places)
                    raise ValueError(f"line {line}: the columns {rivals} both name the {column}")
            for name in sorted(_UNREAD.keys() & names):
                raise ValueError(f"line {line}: a {name} column cannot be read; {_UNREAD[name]}")
            return line, delimiter, header, [places[0] for places in found.values()]
    raise ValueError(f"{nearest[1]}; a header reads like {','.join(_HEADINGS)}")


def _reader(lines: Iterable[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _rows(
    file: TextIO, offset: int, delimiter: str, header: list[str], places: list[int]
) -> Iterator[list]:
    """Each row's cells, then its line. Empty rows, comments and repeated headers are skipped."""
    reader, width, line = _reader(file, delimiter), len(header), offset
    state, action, successor, probability, _ = places
    try:
        for row in reader:
            first, line = line + 1, offset + reader.line_num
            ordinary = (
                len(row) == width
                and row[state].strip()
                and row[action].strip()
                and row[successor].strip()
                and row[probability] != header[probability]
            )
            if not ordinary or "#" in row[0]:
                filled = [i for i, cell in enumerate(row) if cell.strip()]
                if not filled or row == header:
                    continue
                if row[0].startswith("#"):
                    if len(filled) < 5 or row[0].startswith("# "):
                        continue
                    if 0 in places:
                        raise ValueError(
                            f"line {first}: {row[0]!r:.60} may be a label or begin a comment; put "
                            "a space after a comment's #, and begin no label with one"
                        )
                if filled[-1] >= width or len(row) <= max(places):
                    raise ValueError(
                        f"line {first}: {delimiter.join(row)!r:.80} has {len(row)} fields, but the "
                        f"header has {width}"
                    )
                for column, place in zip(_HEADINGS, places, strict=True):
                    if place not in filled:
                        raise ValueError(f"line {first}: the {column} is empty")
                row = (row + [""] * width)[:width]
            row.append(first)
            yield row
    except csv.Error as error:
        raise ValueError(f"line {line + 1}: {error}; is a quote left open?") from None


def _numbers(texts: Sequence[str], mark: str) -> list[float]:
    if mark == ".":
        try:
            return list(map(float, texts))
        except ValueError:
            pass
    return [_number(text, mark) for text in texts]


@lru_cache(maxsize=1024)
def _number(text: str, mark: str) -> float:
    """A number such as 1,250.5, 30% or 1/3, given the decimal mark; NaN if it is none."""
    text = text.strip().replace("−", "-")
    if text.endswith("%"):
        return _number(text[:-1], mark) / 100
    if text.count("/") == 1:
        top, bottom = (_number(part, mark) for part in text.split("/"))
        return top / bottom if bottom else math.nan
    separator = r"[,\s'’]" if mark == "." else r"[.\s'’]"
    if re.fullmatch(rf"[+-]?[1-9]\d?\d?({separator}\d\d\d)+([{mark}]\d*)?", text):
        text = re.sub(separator, "", text)
    try:
        return math.nan if mark == "," and "." in text else float(text.replace(mark, "."))
    except ValueError:
        return math.nan


def _first_fault(
    numbers: Array, probability: Sequence[str], reward: Sequence[str], lines: Sequence[int]
) -> tuple[int, str] | None:
    bad_probability = ~((numbers[0] >= 0) & (numbers[0] <= 1 + SUM_TOLERANCE))
    bad = bad_probability | ~np.isfinite(numbers[1])
    if not bad.any():
        return None
    i = int(bad.argmax())
    column, text, demand = (
        ("probability", probability[i], "a number from 0 to 1")
        if bad_probability[i]
        else ("reward", reward[i], "a finite number")
    )
    if re.fullmatch(r"[+-]?\d*[.,]\d+", text.strip()) and np.isnan(numbers[:, i]).any():
        demand += " with the decimal mark of the numbers before it"
    return lines[i], f"the {column} {text!r:.60} is not {demand}"
