"""The time and peak memory of sparse MDPs as they grow, each in a process of its own."""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import pgcore as pg

GAMMA = 0.95
NPG_STEPS = 5
FAMILIES = {
    "random": lambda S: pg.examples.garnet(states=S, actions=4, branching=5, gamma=GAMMA),
    "grid": lambda S: pg.examples.gridworld(size=round(S**0.5), gamma=GAMMA),
    "chain": lambda S: pg.examples.chain(length=S - 2, gamma=GAMMA),
}


def time_jobs(family, S):
    marks = [time.perf_counter()]
    mdp = FAMILIES[family](S)
    marks.append(time.perf_counter())
    for job in (
        lambda: pg.evaluate(mdp, mdp.uniform_policy()),
        lambda: pg.visitation(mdp, mdp.uniform_policy()),
        lambda: pg.solve(mdp),
        lambda: pg.npg(mdp, steps=NPG_STEPS),
    ):
        job()
        marks.append(time.perf_counter())
    return [end - start for start, end in pairwise(marks)]


def measure(family, S):
    time_jobs(family, min(S, 50_000))  # load the kernels
    seconds = time_jobs(family, S)
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def main():
    print(f"\n### Scale, at γ = {GAMMA}\n")
    print(
        "| MDP | States | Build, s | Evaluate, s | Visitation, s | Solve, s "
        f"| {NPG_STEPS} NPG steps, s | Peak, MB |\n|---|" + "--:|" * 7
    )
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for family in FAMILIES:
            for S in 10**4, 10**5, 10**6:
                seconds, peak = pool.submit(measure, family, S).result()
                cells = " | ".join(f"{part:.2g}" for part in seconds)
                print(f"| {family} | {S:,} | {cells} | {peak / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
