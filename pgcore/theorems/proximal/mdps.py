"""Where the second paper meets the first: Example 3.3, Remark 4.2, and projected ascent."""

import numpy as np

from pgcore.gradient.constants import projected_step
from pgcore.gradient.methods import projected_pg
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import limit_dense
from pgcore.problems import Trajectories
from pgcore.proximal.methods import proximal_pg
from pgcore.regularizers import Zero
from pgcore.theorems.checks import liang_yang
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.proximal.common import Instance, instance, squares
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["proximal_is_projected", "trajectory_estimators", "trajectory_smoothness"]

EXAMPLE, REMARK, ALGORITHM = map(liang_yang, ("Example 3.3", "Remark 4.2", "Algorithm 1"))
_ESTIMATORS = ("reinforce", "gpomdp")
_HORIZONS = [2**k for k in range(8)]
_MAX_PAIRS = 20_000


@theorem(EXAMPLE, "REINFORCE has mean ∇J", "identity")
def trajectory_estimators(mdp: MDP, *, seed: int = 0) -> Result:
    """Both estimators' means over every short trajectory, and their variances by sampling."""
    theta = instance(Trajectories(mdp, horizon=1), None).probes(3, seed)[1]
    limit_dense("Sampling gradients", theta.size, limit=_MAX_PAIRS)
    listings = {H: Trajectories(mdp, horizon=H).outcomes() for H in (1, 2, 3)}
    short = [H for H, x in listings.items() if x is not None and len(x) * theta.size <= 1e7]
    require(short, "there are too many trajectories to list")
    horizon = max(short)
    checks, curves = [], []
    for estimator in _ESTIMATORS:
        problem = Trajectories(mdp, horizon=horizon, estimator=estimator)  # type: ignore[arg-type]
        x, pi = problem.law(theta)
        mean, size = np.tensordot(pi, problem.sample_gradient(x, theta), 1), np.abs(mdp.r).max()
        name, reason = (
            f"{estimator.upper()} has mean ∇J",
            f"over all trajectories of {horizon} steps",
        )
        checks.append(
            EXAMPLE.identity(name, mean, problem.gradient(theta), scale=size, reason=reason)
        )
        problems = [Trajectories(mdp, horizon=H, estimator=problem.estimator) for H in _HORIZONS]
        variances = [_sampled_variance(each, theta, seed) for each in problems]
        curves.append(Curve(estimator.upper(), _HORIZONS, variances, "marked"))
    promised = [each.constants(Zero()).sigma2 for each in problems]
    curves.append(Curve("Lemma 4.4's σ²", _HORIZONS, promised, "bound"))
    return Result(checks, [Panel("One trajectory's gradient", "horizon H", "variance", curves)])


def _sampled_variance(problem: Trajectories, theta: np.ndarray, seed: int) -> float:
    """The estimates of a run whose step is too small to move it are independent draws."""
    run = proximal_pg(
        problem, steps=1000, eta=1e-300, batch=1, init=theta, record=range(1000), seed=seed
    )
    return float(squares(run.estimates[1:] - problem.gradient(theta)).mean())


@theorem(REMARK, "smoothness of V in the policy")
def trajectory_smoothness(mdp: MDP, *, seed: int = 0) -> Result:
    """Remark 4.2: an MDP's own structure gives an ``L`` that needs no horizon and no floor."""
    direct = instance(mdp, None)
    limit_dense("Comparing gradients", mdp.r.size, limit=_MAX_PAIRS)
    name, reason = "smoothness of V in the policy", "against 2γAh³, from the first paper"
    checks = [REMARK.inapplicable(name, "one action leaves one policy")]
    if mdp.n_actions > 1:
        steepest = _steepest(direct, seed)
        checks = [REMARK.bound(name, steepest, direct.smoothness(), sampled=True, reason=reason)]
    cases = [instance(Trajectories(mdp, horizon=H), None) for H in _HORIZONS]
    measured, promised = [_steepest(c, seed) for c in cases], [c.smoothness() for c in cases]
    checks.append(
        liang_yang("Lemma 4.1").bound(
            "smoothness on trajectories", measured, promised, sampled=True
        )
    )
    curves = [
        Curve("steepest change found", _HORIZONS, measured, "marked"),
        Curve("Lemma 4.1's L", _HORIZONS, promised, "bound"),
    ]
    panel = Panel("Smoothness in the logits", "horizon H", "Lipschitz constant", curves)
    return Result(checks, [panel])


def _steepest(case: Instance, seed: int) -> float:
    gradient, norm = case.problem.gradient, np.linalg.norm
    return float(
        max(norm(gradient(a) - gradient(b)) / norm(a - b) for a, b in case.pairs(24, seed))
    )


@theorem(ALGORITHM, "exact steps on the simplex are projected ascent", "identity")
def proximal_is_projected(mdp: MDP, *, steps: int | None = None) -> Result:
    """Algorithm 1 with exact gradients and the simplex, against the first paper's own loop."""
    case = instance(mdp, None)
    eta = min(projected_step(mdp), 1 / case.smoothness())
    steps = min(20_000, case.affordable(10**6)) if steps is None else steps
    first = projected_pg(mdp, steps=steps, eta=eta, keep=True)
    second = proximal_pg(case.problem, case.G, steps=steps, eta=eta)
    name = "exact steps on the simplex are projected ascent"
    values = np.array([case.problem.value(theta) for theta in np.asarray(first.thetas)])
    curves = [
        Curve("projected ascent", first.iterations, values),
        Curve("Algorithm 1", second.iterations[::6], second.value[::6], "points"),
    ]
    panel = Panel("Two loops, one path", "iteration t", "V(μ)", curves, yscale="linear")
    return Result(
        [ALGORITHM.identity(name, second.thetas, np.asarray(first.thetas))], [panel], second
    )
