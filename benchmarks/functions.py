"""The public functions that are no loop, on a small and a large input, beside a plain baseline.

A baseline is the textbook formula in NumPy or SciPy, and checks none of its arguments. Arguments,
if any, pick the cases whose names contain them.
"""

import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import special

import pgcore as pg
from benchmarks import cores, harness
from benchmarks import functions_numpy as plain

RNG = np.random.default_rng(0)
_DERIVATIVES, _DESIGN = "pgcore.gradient.derivatives", "pgcore.approximation.design"
_FIT = "pgcore.approximation.regression.second_moments", "numpy.linalg.eigh"
# By a word of the case's name; the first that fits counts.
CORES = {
    "new MDP": cores.calls(
        "ordering, fill-in and factoring, or the sweeps",
        "pgcore.numerics.ordering.spilu",
        "pgcore.numerics.sparse_elimination._fill_in",
        "pgcore.mdp.solvers.evaluator.Evaluator.update",
        "pgcore.mdp.solvers.warm.WarmEvaluator.update",
        "pgcore.mdp.solvers.mixing.MixingChain.values",
    ),
    "sparse": cores.calls(
        "the sweeps",
        *(f"pgcore.mdp.solvers.mixing.{name}" for name in ("_pull", "_push", "_weigh")),
    ),
    "fisher": cores.calls(
        "the policy and its visitation", f"{_DERIVATIVES}.softmax", f"{_DERIVATIVES}.visited_from"
    ),
    "hessian": cores.calls(
        "the evaluation and the inverse", f"{_DERIVATIVES}.step_at", "numpy.linalg.inv"
    ),
    "fit_in_ball": cores.calls("the Gram matrix and its eigenvectors", *_FIT),
    "conservative": cores.calls(
        "each step's regression and evaluation",
        *_FIT,
        "pgcore.approximation.regression.minimize_in_ball",
        "pgcore.mdp.solvers.warm.WarmEvaluator.update",
    ),
    "optimal_design": cores.calls(
        "factoring, passes over the features, and thinning",
        *(
            f"{_DESIGN}.{name}"
            for name in ("orthonormal_rows", "qr", "leverages", "_frank_wolfe", "_thinned")
        ),
    ),
    "load_mdp": cores.calls(
        "turning text into numbers, and building the MDP",
        "pgcore.mdp.readers.table._numbers",
        "pgcore.mdp.readers.files.MDP",
    ),
    "prox": cores.calls("copying and checking the argument", "pgcore.regularizers.as_array"),
}


def compare(case, ours, baselines, agree=None):
    if not all(word in case for word in sys.argv[1:]):
        return
    ours()  # this one may compile
    start = time.perf_counter()
    ours()
    repeats = int(np.clip(0.01 / (time.perf_counter() - start), 1, 200))
    baselines = baselines if isinstance(baselines, dict) else {"NumPy": baselines}
    sides = {name: harness.repeated(side, repeats) for name, side in baselines.items()}
    core = next((core for word, core in CORES.items() if word in case), None)
    ours = harness.repeated(ours, repeats)
    harness.compare(case, ours, sides, scale=1e3 / repeats, agree=agree, core=core)


def close(tolerance):
    return partial(np.testing.assert_allclose, rtol=tolerance, atol=tolerance)


def garnet(S, A, branching, gamma=0.95):
    return pg.examples.garnet(states=S, actions=A, branching=branching, gamma=gamma)


def on_the_simplex():
    for shape in (10, 4), (100_000, 4), (2000, 50):
        z, size = RNG.normal(size=shape), f"{shape[0]:,} x {shape[1]}"
        compare(
            f"`softmax`, {size}", partial(pg.softmax, z), {"SciPy": partial(special.softmax, z, 1)}
        )
        compare(
            f"`project_simplex`, {size}", partial(pg.project_simplex, z), partial(plain.project, z)
        )


def at_one_policy(name, mdp):
    theta = RNG.normal(size=mdp.shape)
    policy = pg.softmax(theta)
    for function, argument in (
        (lambda *given: pg.evaluate(*given).q, policy),
        (pg.visitation, policy),
        (pg.gap, policy),
        (pg.pair_visitation, policy),
        (pg.direct_gradient, policy),
        (pg.softmax_gradient, theta),
    ):
        label = function.__name__.replace("<lambda>", "evaluate")
        baseline = partial(getattr(plain, label), mdp, argument)
        compare(f"`{label}`, {name}", partial(function, mdp, argument), baseline)
    compare(
        f"`evaluate`, {name}, as a new MDP",
        lambda: (mdp._derived.clear(), pg.evaluate(mdp, policy).q)[1],
        partial(plain.evaluate, mdp, policy),
    )


def second_order(name, mdp):
    theta = RNG.normal(size=mdp.shape)
    for function, argument in (
        (pg.fisher, theta),
        (pg.direct_hessian, pg.softmax(theta)),
        (pg.softmax_hessian, theta),
    ):
        label = function.__name__
        peer = {"JAX autodiff": getattr(plain, label)(mdp, argument)}
        compare(f"`{label}`, {name}", partial(function, mdp, argument), peer)


def with_features(name, mdp, dimension):
    features, policy = pg.features.random(mdp, dimension=dimension), mdp.uniform_policy()
    x, y = features.reshape(mdp.r.size, -1), mdp.r.ravel()
    name = f"{name}, d = {dimension}"
    compare(
        f"`fit_in_ball`, {name}",
        partial(pg.fit_in_ball, x, y, radius=0.5),
        partial(plain.fit_in_ball, x, y, 0.5),
    )
    for tolerance in 0.001, 0.01:
        compare(
            f"`optimal_design`, {name}, to {tolerance:.1%}",
            partial(pg.optimal_design, features, tolerance=tolerance),
            partial(plain.optimal_design, x, tolerance),
            lambda *designs, tolerance=tolerance: close(1.1 * tolerance)(
                [plain.leverages(x, nu.ravel()).max() for nu in designs], dimension
            ),
        )
    for method in (
        pg.approximate_value_iteration,
        pg.approximate_policy_iteration,
        pg.conservative_policy_iteration,
    ):
        compare(
            f"`{method.__name__}`, {name}",
            lambda method=method: method(mdp, features, radius=10, steps=25).value,
            partial(plain.fit_and_improve, method.__name__, mdp, x, 10, 25),
            lambda ours, theirs: close(1e-8)(ours[-1], theirs),
        )
    count = 20_000
    for sampler in pg.sample_q, pg.sample_advantage:
        compare(
            f"`{sampler.__name__}`, {name.split(',')[0]}",
            lambda sampler=sampler: sampler(mdp, policy, count=count).estimates,
            plain.sampler(mdp, policy, count, advantage=sampler is pg.sample_advantage),
            lambda a, b: np.testing.assert_allclose(
                a.mean(), b.mean(), atol=7 * a.std() / count**0.5
            ),
        )


def reader_rules(name, mdp, steps):
    def rule(theta, step):
        return theta + step.eta * step.visitation[:, None] * step.advantage

    compare(
        f"`ascend`, NumPy rule, {steps} steps, {name}",
        lambda: pg.ascend(mdp, rule, steps=steps, eta=0.1).theta,
        partial(plain.ascend, mdp, steps, 0.1),
    )


def from_files(name, mdp):
    with TemporaryDirectory() as folder:
        path = Path(folder, "mdp.csv")
        plain.write_csv(path, mdp)
        compare(
            f"`load_mdp`, CSV, {name}", lambda: pg.load_mdp(path).r, partial(plain.read_csv, path)
        )


def regularizers(size):
    z = RNG.normal(size=size)
    for G, baseline in (
        (pg.regularizers.L1(0.5), lambda: np.sign(z) * np.maximum(np.abs(z) - 0.5, 0)),
        (pg.regularizers.Simplex(), lambda: plain.project(z[None])[0]),
    ):
        compare(f"`{type(G).__name__}.prox`, {size:,} entries", partial(G.prox, z, 1), baseline)


def main():
    harness.heading("Other functions", "ms")
    small, dense, thin = garnet(10, 3, 10), garnet(500, 5, 500), garnet(3000, 4, 5)
    grid = pg.examples.gridworld(size=100, gamma=0.95)
    on_the_simplex()
    for name, mdp in (
        ("dense 10 x 3", small),
        ("dense 500 x 5", dense),
        ("sparse 3,000 x 4", thin),
        ("grid 10,000 x 4", grid),
    ):
        at_one_policy(name, mdp)
    second_order("dense 10 x 3", small)
    second_order("dense 100 x 5", garnet(100, 5, 100))
    with_features("dense 10 x 3", small, 4)
    with_features("dense 500 x 5", dense, 64)
    reader_rules("dense 10 x 3", small, 1000)
    reader_rules("dense 500 x 5", dense, 50)
    from_files("300 rows", small)
    from_files("400,000 rows", garnet(20_000, 4, 5))
    regularizers(10)
    regularizers(1_000_000)


if __name__ == "__main__":
    main()
