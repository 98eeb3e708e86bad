"""Section 6.1: the natural gradient as a regression, and when NPG and Q-NPG coincide."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from pgcore.approximation.compatible import FittedRun, compatible_npg, q_npg
from pgcore.gradient.methods import npg
from pgcore.mdp.evaluation import evaluate, visitation
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import as_generator
from pgcore.numerics.simplex import softmax
from pgcore.theorems.approximation.instance import instance_of
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import require, theorem, value_noise
from pgcore.theorems.instances import separate_states
from pgcore.theorems.panels import GAP, against_diagonal
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["compatible_regression", "npg_variants"]

REGRESSION, SOFT_ITERATION, COINCIDE = map(agarwal, ("Equation 17", "Remark 6.1", "Remark 6.2"))
_MAX_DIMENSION = 600


@theorem(REGRESSION, "F†∇V = h w*", "identity")
def compatible_regression(mdp: MDP, *, features: Any = "tabular", seed: int = 0) -> Result:
    """Equations 16 to 18: the Fisher matrix's pseudoinverse against a least-squares solver.

    ``features`` is a name that ``features.named`` knows, an array or a policy class.

    >>> import pgcore as pg
    >>> compatible_regression(pg.load_mdp("gridworld"), features="tiles").status
    'holds'
    """
    at = instance_of(mdp, centred=True, features=features, radius=1, seed=seed)
    setting, mdp, h, d = at.setting, at.mdp, at.mdp.horizon, len(at.setting.initial)
    require(d <= _MAX_DIMENSION, f"a pseudoinverse is taken up to {_MAX_DIMENSION} parameters")
    unit = 1 / math.sqrt(at.beta or 1)
    shift, along = unit * as_generator(seed).normal(size=(2, d))

    def moments(theta: Any) -> Any:
        policy = setting.policy(theta)
        scores, root = (
            setting.table(theta, policy),
            np.sqrt(visitation(mdp, policy)[:, None] * policy),
        )
        x = root.reshape(-1, 1) * (scores.toarray() if sparse.issparse(scores) else scores)
        return x, (root * evaluate(mdp, policy).advantage).ravel(), scores

    theta = setting.initial + shift / 2
    x, y, scores = moments(theta)
    # Both solvers drop the same faint directions, well clear of rounding.
    natural = np.linalg.pinv(x.T @ x, rtol=1e-8, hermitian=True) @ (h * x.T @ y)
    fitted = h * np.linalg.lstsq(x, y, rcond=1e-4)[0]
    ends = [np.log(setting.policy(theta + sign * 1e-5 * along)).ravel() for sign in (1, -1)]

    first = setting.policy(setting.initial)
    x0, y0, _ = moments(setting.initial)
    step = compatible_npg(
        mdp, setting.policies, radius=1e12 * unit, steps=1, eta=h, nu=mdp.rho[:, None] * first
    )
    floor = 1e6 * h * value_noise(mdp)
    checks = [
        REGRESSION.identity("F†∇V = h w*", x @ natural, x @ fitted, scale=floor, tolerance=1e-6),
        agarwal("Equation 16").identity(
            "a step of NPG solves F Δθ = η ∇V",
            x0.T @ (x0 @ (step.theta - setting.initial)),
            h * x0.T @ y0,
            scale=(floor + h * np.linalg.norm(y0)) / unit,
            tolerance=1e-6,
        ),
        agarwal("Equation 18").identity(
            "the score is the slope of log π",
            scores @ along,
            (ends[0] - ends[1]) / 2e-5,
            scale=1,
            tolerance=1e-6,
        ),
    ]
    points = Curve("one point for each parameter", fitted, natural, "points")
    panel = against_diagonal("Equation 17: two routes to one direction", "h w*", "F†∇V", points)
    return Result(checks, [panel])


@theorem(COINCIDE, "with Q fitted exactly, NPG and Q-NPG coincide", "identity")
def npg_variants(mdp: MDP, *, features: Any = "random", steps: int = 40, seed: int = 0) -> Result:
    """Remarks 6.1 and 6.2: both methods on tabular features, beside Section 5.3, and on others."""
    tabular = instance_of(mdp, centred=False, radius=1)
    mdp, h, eta, steps = tabular.mdp, tabular.mdp.horizon, tabular.brisk_step, tabular.steps(steps)
    other = instance_of(mdp, centred=False, features=features, seed=seed)
    require(other.setting.features is not None, "the two remarks concern log-linear policies")
    shared: Any = {"steps": steps, "eta": eta, "record": range(steps)}
    exact, rough = (
        [
            method(mdp, at.setting.policies, radius=radius, **shared)
            for method in (q_npg, compatible_npg)
        ]
        for at, radius in ((tabular, 2 * h * math.sqrt(mdp.r.size)), (other, other.radius))
    )
    closed_form = npg(mdp, **shared | {"eta": eta / h})

    last, policy_at = rough[1], other.setting.policy
    before = policy_at(last.thetas[-2])
    tilt = eta * other.setting.logits(last.directions[-1])
    tilted = np.log(before.clip(1e-300)) + tilt - (before * tilt).sum(axis=1, keepdims=True)
    close: Any = {"scale": h, "tolerance": 1e-7}
    checks = [
        COINCIDE.identity(
            "with Q fitted exactly, NPG and Q-NPG coincide", exact[0].value, exact[1].value, **close
        ),
        agarwal("Equation 21").identity(
            "tabular features give Section 5.3's NPG", exact[1].value, closed_form.value, **close
        ),
        SOFT_ITERATION.identity(
            "a step multiplies π by exp(η w·ψ)", policy_at(last.theta), softmax(tilted)
        ),
        only_the_advantage_fits(),
    ]
    reference = Curve("Section 5.3's closed form", closed_form.iterations, closed_form.gap, "guide")
    panels = [
        Panel(
            "Tabular features: one method",
            "iteration t",
            GAP,
            [*_curves(exact), reference],
            xscale="linear",
        ),
        Panel(
            "The chosen features", "iteration t", GAP, [*_curves(rough), reference], xscale="linear"
        ),
    ]
    return Result(checks, panels, values={"eta": eta})


def two_biased_states(method: Any, *, state_features: bool = False) -> FittedRun:
    """Action 0 leads by 0.1 in both states, but ``nu`` tries action 1 mostly in the richer one."""
    mdp = separate_states([[0.1, 0], [0.9, 0.8]], gamma=0)
    features = np.tile(np.eye(2), (2, 1, 1))
    if state_features:
        features = np.dstack([features, features.swapaxes(0, 1)])
    return method(mdp, features, radius=10, steps=20, eta=1, nu=[[0.4, 0.1], [0.1, 0.4]])


def only_the_advantage_fits() -> Check:
    """The control of Remark 6.2."""
    apart = two_biased_states(q_npg).policy - two_biased_states(compatible_npg).policy
    return COINCIDE.control(
        "with only the advantage fitted exactly, the policies differ",
        np.abs(apart).max(),
        1e-9,
        reason="two states whose features name only the action",
    )


def _curves(runs: list[FittedRun]) -> list[Curve]:
    return [
        Curve(runs[0].label, runs[0].iterations, runs[0].gap),
        Curve(runs[1].label, runs[1].iterations[::2], runs[1].gap[::2], "points"),
    ]
