"""The public functions that have no baseline but their own job's size, at two sizes of MDP."""

import timeit
from types import SimpleNamespace

import numpy as np

import pgcore as pg

SIZES = 200, 2000


def jobs(S):
    mdp = pg.examples.garnet(states=S, actions=4, branching=5)
    features, theta = pg.features.random(mdp), np.zeros(mdp.shape)
    fitted = pg.q_npg(mdp, features, radius=1, steps=10)
    episodes = pg.problems.Trajectories(mdp, horizon=20)
    walk = SimpleNamespace(
        gamma=0.9, restart=lambda rng: (0, 0), step=lambda s, a, rng: (1.0, (s + a) % S)
    )
    return {
        "`MDP`": lambda: pg.MDP(mdp.P, mdp.r, 0.9),
        "`mismatch`, with its solve": lambda: pg.mismatch(mdp.replace(gamma=0.9)),
        "`concentrability`, 10 steps": lambda: pg.concentrability(mdp, steps=10),
        "`features.aggregation`": lambda: pg.features.aggregation(mdp),
        "`features.random`": lambda: pg.features.random(mdp),
        "`features.radial`": lambda: pg.features.radial(mdp),
        "`features.tiles`": lambda: pg.features.tiles(mdp),
        "`features.linear_mdp`": lambda: pg.features.linear_mdp(states=S),
        "`fit_errors`, 10 steps": lambda: pg.fit_errors(fitted),
        "`q_npg`, `NeuralPolicy`, 10 steps": lambda: pg.q_npg(
            mdp, pg.NeuralPolicy(features), radius=1, steps=10
        ),
        "`sample_returns`, one a state": lambda: pg.sample_returns(
            walk, lambda s: [0.5, 0.5], count=S
        ),
        "`Trajectories.value`": lambda: episodes.value(theta),
        "`Trajectories.gradient`": lambda: episodes.gradient(theta),
    }


def milliseconds(job):
    return 1e3 * min(timeit.repeat(job, number=1, repeat=4))


def main():
    sizes = " | ".join(f"{S:,} states, ms" for S in SIZES)
    print(f"\n### Growth\n\n| Function | {sizes} | Factor |\n|---|--:|--:|--:|")
    small, large = map(jobs, SIZES)
    for name in small:
        times = milliseconds(small[name]), milliseconds(large[name])
        cells = " | ".join(f"{float(f'{time:.2g}'):,g}" for time in times)
        print(f"| {name} | {cells} | {times[1] / times[0]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
