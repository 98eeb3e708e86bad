"""The five exact methods beside JAX. Arguments, if any, pick the cases whose names contain them."""

import sys
from functools import partial

import jax.numpy as jnp
import numpy as np
from scipy import sparse

import pgcore as pg
from benchmarks import cores, exact_jax
from benchmarks.harness import compare, heading

METHODS = ("projected_pg", "softmax_pg", "log_barrier_pg", "entropy_pg", "npg")
LAM = 0.01


def dense(S, A, gamma=0.9):
    return lambda: pg.examples.garnet(states=S, actions=A, branching=S, gamma=gamma)


def two_halves(S, A):
    """Dense, but slow to mix: each half of the states rarely reaches the other."""
    rng = np.random.default_rng(0)
    P = rng.random((S, A, S)) * (np.kron(np.eye(2), np.ones((S // 2, S // 2))) + 0.01)[:, None]
    return lambda: pg.MDP(P / P.sum(axis=2, keepdims=True), rng.random((S, A)), 0.9)


def named(source, gamma):
    return lambda: pg.load_mdp(source, gamma)


# name: the MDP, the steps, and the step size (None for the theorem's)
MAIN = {
    "dense 5 x 3": (dense(5, 3), 20_000, None),
    "dense 20 x 4": (dense(20, 4), 10_000, None),
    "dense 64 x 4": (dense(64, 4), 2000, None),
    "dense 200 x 5": (dense(200, 5), 500, None),
    "dense 1,000 x 4": (dense(1000, 4), 100, None),
    "FrozenLake8x8": (named("gym:FrozenLake8x8-v1", 0.99), 2000, None),
    "Taxi": (named("gym:Taxi-v4", 0.9), 100, None),
}
OTHER = {
    "dense 100 x 2, γ = 0.5": (dense(100, 2, 0.5), 1000, None),
    "dense 40 x 50": (dense(40, 50), 1000, None),
    "dense 100 x 4, γ = 0.999": (dense(100, 4, 0.999), 1000, None),
    "dense 100 x 4, η = 1": (dense(100, 4), 300, 1.0),
    "dense 300 x 4, η = 10, 30 steps": (dense(300, 4), 30, 10.0),
    "two dense halves 200 x 4": (two_halves(200, 4), 500, None),
    "two dense halves 200 x 4, η = 10, 30 steps": (two_halves(200, 4), 30, 10.0),
    "two dense halves 200 x 4, η = 10, 30 steps, unrecorded": (two_halves(200, 4), 30, 10.0),
    "5 successors, 20 x 4, η = 1": (
        named("garnet:states=20,actions=4,branching=5", 0.9),
        1000,
        1.0,
    ),
    "dense 5 x 3, 100 steps": (dense(5, 3), 100, None),
    "dense 5 x 3, 500 steps": (dense(5, 3), 500, None),
    "deterministic 300 x 4": (named("garnet:states=300,actions=4,branching=1", 0.95), 200, None),
    "banded 400 x 2": (named("riverswim:states=400", 0.99), 100, None),
    "sparse random 400 x 4": (named("garnet:states=400,actions=4,branching=5", 0.9), 200, None),
}


def peers(mdp, method, steps, eta):
    P = sparse.coo_array(mdp.transitions)
    forms = {"JAX": jnp.asarray(mdp.dense_P().swapaxes(0, 1))}
    if mdp.is_sparse:
        forms["JAX, sparse P"] = tuple(
            map(jnp.asarray, (*np.divmod(P.row, mdp.n_actions), P.col, P.data))
        )
    solvers = {"": exact_jax.by_transposed_lu}
    if mdp.n_actions > 8:  # here XLA fuses the transpose badly
        solvers[", plain LU"] = exact_jax.by_lu
    if mdp.n_states <= 8:
        solvers[", unrolled"] = exact_jax.by_unrolled_elimination
    problem = jnp.asarray(mdp.r), jnp.asarray(mdp.rho), mdp.gamma, eta, LAM

    def run(form, solver):
        return float(
            exact_jax.final_value(form, *problem, method=method, steps=steps, solver=solver)
        )

    return {
        name + suffix: partial(run, form, solver)
        for name, form in forms.items()
        for suffix, solver in solvers.items()
    }


def measure(title, cases, methods):
    heading(title, "µs a step")
    for name, (build, steps, eta) in cases.items():
        wanted = [m for m in methods if all(word in f"{name}, {m}" for word in sys.argv[1:])]
        mdp = build() if wanted else None
        for method in wanted:
            options = {"lam": LAM} if method in ("log_barrier_pg", "entropy_pg") else {}
            options |= {"record": []} if "unrecorded" in name else {}
            ours = partial(getattr(pg, method), mdp, eta=eta, **options)
            compare(
                f"{name}, `{method}`",
                lambda ours=ours, steps=steps: ours(steps=steps).value[-1],
                peers(mdp, method, steps, ours(steps=0).eta),
                scale=1e6 / steps,
                core=cores.two_passes(mdp, steps) if mdp.n_actions > 8 else None,
            )


if __name__ == "__main__":
    measure("Exact methods", MAIN, METHODS)
    measure("Exact methods on other shapes", OTHER, ("softmax_pg", "npg"))
