"""``solve`` beside QuantEcon's ``DiscreteDP`` and, if it is installed, mdpsolver.

Models are built outside the timing on every side. pgcore solves to rounding; the peers are asked
for an error of ``ACCURACY`` times the largest value, under each setting that wins somewhere. Their
value iteration and Gauss-Seidel variants never do, nor do policy iteration and mdpsolver on the
larger MDPs, so those are left out. Arguments, if any, pick the cases whose names contain them.
"""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import pgcore as pg
from benchmarks import cores, harness
from tests.mdp.shapes import shuffled

ACCURACY = 1e-12
SPARSE_CORE = cores.calls(
    "ordering the states, passes over $P$, and writing $Q$",
    *(f"pgcore.mdp.solvers.system.{name}" for name in ("sweep", "gather", "downstream_first")),
    *(f"pgcore.mdp.solvers.sparse_optimum.{name}" for name in ("improve", "reverse_cuthill_mckee")),
    "pgcore.mdp.solving._break_ties",
)
DENSE_CORE = cores.calls(
    "value iteration and one pass over $P$",
    "pgcore.mdp.solvers.dense_optimum._iterate_values",
    "numpy.matmul",
)


def quantecon_solvers(mdp, tolerance):
    if mdp.is_sparse:
        pairs = np.divmod(np.arange(mdp.r.size), mdp.n_actions)
        model = DiscreteDP(mdp.r.ravel().copy(), mdp.P.copy(), mdp.gamma, *pairs)
    else:
        model = DiscreteDP(mdp.r.copy(), mdp.P.copy(), mdp.gamma)

    def solve(method, max_iter=10**6, **options):
        return model.solve(method, max_iter=max_iter, **options).v

    solvers = {
        f"QuantEcon, modified policy iteration, k = {k}": partial(
            solve, "mpi", epsilon=2 * tolerance, k=k
        )
        for k in ((8, 20, 50) if mdp.is_sparse else (3, 8, 20))
    }
    if mdp.n_states <= 1024:
        solvers["QuantEcon, policy iteration"] = partial(
            solve, "pi", max_iter=50
        )  # ties can make it cycle
    return solvers


def mdpsolver_solvers(mdp, tolerance):
    import mdpsolver

    P, (S, A) = sparse.csr_array(mdp.transitions), mdp.shape
    starts = P.indptr.tolist()

    def nested(entries):
        return [
            [entries[starts[i] : starts[i + 1]] for i in range(s * A, s * A + A)] for s in range(S)
        ]

    arrays = {
        "rewards": mdp.r.tolist(),
        "tranMatProbs": nested(P.data.tolist()),
        "tranMatColumns": nested(P.indices.tolist()),
    }
    model = mdpsolver.model()
    model.mdp(discount=mdp.gamma, **arrays)
    # Without a starting point, a second call would go on from the first one's answer.
    start = {
        "initPolicy": mdp.r.argmax(axis=1).tolist(),
        "initValueVector": mdp.r.max(axis=1).tolist(),
    }

    def solve(parallel):
        model.solve(
            tolerance=tolerance, parIterLim=10, parallel=parallel, makeFinalCheck=False, **start
        )
        return model.getValueVector()

    return {"mdpsolver": partial(solve, False), "mdpsolver, in parallel": partial(solve, True)}


def compare(case, mdp):
    if not all(word in case for word in sys.argv[1:]):
        return
    size = mdp.transitions.size
    repeats = 20 if size < 20_000 else 1
    solve = pg.solve.__wrapped__  # an MDP would remember its solution
    tolerance = ACCURACY * np.abs(pg.solve(mdp).v).max()
    peers = quantecon_solvers(mdp, tolerance)
    if find_spec("mdpsolver") and size < 1_000_000:
        peers |= mdpsolver_solvers(mdp, tolerance)

    harness.compare(
        f"{case}, γ = {mdp.gamma}",
        harness.repeated(lambda: solve(mdp).v, repeats),
        {name: harness.repeated(side, repeats) for name, side in peers.items()},
        scale=1e3 / repeats,
        agree=partial(np.testing.assert_allclose, rtol=0, atol=10 * tolerance),
        core=SPARSE_CORE if mdp.is_sparse else DENSE_CORE if size > 200_000 else None,
    )


def garnet(S, gamma, A=4):
    return pg.examples.garnet(states=S, actions=A, branching=5, gamma=gamma)


def main():
    harness.heading("Random and grid MDPs", "ms")
    for gamma in 0.9, 0.99:
        for S in 1_000, 10_000, 100_000:
            compare(f"random, {S:,} states", garnet(S, gamma))
        for n in 32, 100, 316:
            compare(f"grid, {n * n:,} states", pg.examples.gridworld(size=n, gamma=gamma))
    harness.heading("Solving other shapes", "ms")
    rng = np.random.default_rng(0)
    for S, A in (10, 2), (10, 50), (100, 2), (100, 50), (1000, 2), (500, 50):
        mdp = pg.MDP(rng.dirichlet(np.ones(S), (S, A)), rng.random((S, A)), 0.95)
        compare(f"dense, {S:,} states, {A} actions", mdp)
    for A in 2, 50:
        compare(f"random, 3,000 states, {A} actions", garnet(3_000, 0.95, A))
    mdp, grid = garnet(30_000, 0.95), pg.examples.gridworld(size=170, gamma=0.95)
    for gamma in 0.5, 0.999:
        compare("random, 30,000 states", mdp.replace(gamma=gamma))
    compare("random, 30,000 states, 1% paid", mdp.replace(r=1.0 * (rng.random(mdp.shape) < 0.01)))
    compare("grid, 28,900 states, random rewards", grid.replace(r=rng.random(grid.shape)))
    compare("grid, 28,900 states, shuffled", shuffled(grid, rng))


if __name__ == "__main__":
    main()
