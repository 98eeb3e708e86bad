"""Section 5.2: a log barrier keeps every action alive, and buys a polynomial rate."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import log_softmax

from pgcore.gradient.constants import barrier_weight
from pgcore.gradient.derivatives import softmax_gradient, step_at
from pgcore.gradient.methods import entropy_pg, log_barrier_pg, softmax_pg
from pgcore.gradient.rules import barrier_partial
from pgcore.gradient.run import Run
from pgcore.mdp.evaluation import gap
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import EPSILON, Array, as_number
from pgcore.numerics.simplex import softmax
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    finite_mismatch,
    require,
    starting_gap,
    theorem,
    value_noise,
    value_range,
)
from pgcore.theorems.panels import GAP
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import barrier_bound, barrier_iterations, stationary_slope
from pgcore.theorems.tabular.tracing import steps_at, trace

__all__ = ["barrier_against_entropy", "barrier_rate", "barrier_stationarity"]

STATIONARY, RATE, ENTROPY = map(agarwal, ("Theorem 5.2", "Corollary 5.1", "Remark 5.2"))


def barrier_objective(
    mdp: MDP, theta: Array, mu: ArrayLike | None, lam: float
) -> tuple[float, Array]:
    """Equation 12 and its gradient."""
    step = step_at(mdp, softmax(theta), mu, lam)
    barrier = log_softmax(theta, axis=1).mean() + math.log(mdp.n_actions)
    gradient = barrier_partial(step, *np.indices(mdp.shape, sparse=True))
    return mdp.as_start(mu) @ step.v + lam * barrier, gradient


def first_stationary(
    mdp: MDP, theta: Array, mu: ArrayLike | None, lam: float, evaluations: int
) -> Array | None:
    """The first logits that L-BFGS meets within Theorem 5.2's tolerance, if it meets any.

    The theorem is about any such point, however it was found.
    """
    found = []

    def loss(flat: Array) -> tuple[float, Array]:
        value, gradient = barrier_objective(mdp, flat.reshape(mdp.shape), mu, lam)
        if np.linalg.norm(gradient) <= stationary_slope(mdp, lam):
            found.append(flat.reshape(mdp.shape).copy())
        return -value / lam, -gradient.ravel() / lam

    def stop_once_found(_: Any) -> None:
        if found:
            raise StopIteration

    limits = {"maxfun": evaluations, "maxiter": evaluations, "ftol": 0, "gtol": 0}
    minimize(
        loss, theta.ravel(), jac=True, method="L-BFGS-B", callback=stop_once_found, options=limits
    )
    return found[0] if found else None


def _stationary_without_barrier() -> Check:
    mdp, theta, lam = bandit(rewards=[1, 0]), np.array([[-12.0, 0]]), 0.01
    flat = np.linalg.norm(softmax_gradient(mdp, theta)) <= stationary_slope(mdp, lam)
    return STATIONARY.control(
        "without the barrier, as small a gradient hides a large gap",
        gap(mdp, softmax(theta)) if flat else 0,
        float(barrier_bound(mdp, lam, 1)),
        reason="two arms, the better one 12 logits behind, λ = 0.01",
    )


@theorem(STATIONARY, "gap of a nearly stationary point", control=_stationary_without_barrier)
def barrier_stationarity(
    mdp: MDP,
    *,
    lams: Sequence[float] | None = None,
    mu: ArrayLike | None = None,
    budget: int = BUDGET,
) -> Result:
    """Theorem 5.2 and the two steps of its proof, at a nearly stationary point for each weight."""
    coefficient = finite_mismatch(mdp, mu)
    if lams is None:
        lams = [
            barrier_weight(mdp, share * value_range(mdp), coefficient)
            for share in np.geomspace(3, 0.01, 6)
        ]
    evaluations = max(5, min(budget // 2000, affordable_steps(mdp, budget // 2)))
    points, theta = {}, np.zeros(mdp.shape)
    for lam in sorted((as_number("lam", lam, above=0) for lam in lams), reverse=True):
        if (found := first_stationary(mdp, theta, mu, lam, evaluations)) is None:
            break
        points[lam] = theta = found
    require(points, f"a stationary point needs more than {evaluations:,} gradients")
    weights, at = np.array(list(points)), steps_at(mdp, softmax(list(points.values())), mu)
    gaps = [gap(mdp, policy) for policy in at.policy]
    promised, noise = barrier_bound(mdp, weights, coefficient), value_noise(mdp)
    with np.errstate(divide="ignore"):
        ceiling = 2 * weights[:, None] / (mdp.as_start(mu) * mdp.n_states)
    checks = [
        STATIONARY.bound(
            "gap of a nearly stationary point",
            gaps,
            promised,
            trivial=value_range(mdp),
            sampled=True,
        ),
        STATIONARY.bound(
            "an action with Adv ≥ 0 has probability at least 1/(2A)",
            1 / (2 * mdp.n_actions),
            at.policy[at.advantage >= 0],
            sampled=True,
        ),
        STATIONARY.bound(
            "Adv(s, a) ≤ 2λ/(μ(s) S)", at.advantage.max(axis=2), ceiling, noise=noise, sampled=True
        ),
    ]
    curves = [
        Curve("nearly stationary points", weights, gaps, "marked"),
        Curve("2 λ h D", weights, promised, "bound"),
        Curve("trivial bound", weights, value_range(mdp), "guide"),
    ]
    panel = Panel("Theorem 5.2: the price of the barrier", "weight λ", GAP, curves)
    return Result(checks, [panel], values={"mismatch": coefficient})


def corollary_settings(
    mdp: MDP, epsilon: float | None, mu: ArrayLike | None
) -> tuple[float, float, float]:
    """Corollary 5.1's ``epsilon`` (by default a tenth of the first gap), ``D`` and ``lam``."""
    coefficient = finite_mismatch(mdp, mu)
    if epsilon is None:
        epsilon = 0.1 * starting_gap(mdp)
        require(epsilon > 100 * value_noise(mdp), "the uniform policy is already optimal")
    lam = barrier_weight(mdp, as_number("epsilon", epsilon, above=0), coefficient)
    require(lam < mdp.span, "λ = ε(1 − γ)/(2D) must be below 1")
    return epsilon, coefficient, lam


def _start_far_from_uniform() -> Check:
    best_gap, steps = far_start()
    return RATE.control(
        "a start far from uniform breaks the count",
        best_gap,
        0.5,
        reason=f"the best gap in the {steps:,} steps promised for ε = 0.5: "
        "two arms, γ = 0, logits (−3000, 0)",
    )


@theorem(RATE, "steps to reach a gap of ε", control=_start_far_from_uniform)
def barrier_rate(
    mdp: MDP, *, epsilon: float | None = None, steps: int | None = None, mu: ArrayLike | None = None
) -> Result:
    """Corollary 5.1 from the uniform policy, with the ascent step of its proof on the same run."""
    epsilon, coefficient, lam = corollary_settings(mdp, epsilon, mu)
    steps = affordable_steps(mdp, BUDGET) if steps is None else steps
    traced = trace(log_barrier_pg, mdp, steps, lam=lam, mu=mu, tol=epsilon)
    run, promised = traced.run, barrier_iterations(mdp, epsilon, coefficient)
    before, after = (
        [barrier_objective(mdp, theta, mu, lam) for theta in thetas]
        for thetas in (traced.theta, traced.next_theta)
    )
    gain = [later[0] - earlier[0] for earlier, later in zip(before, after, strict=True)]
    least_gain = [run.eta / 2 * (gradient**2).sum() for _, gradient in before]
    name = "steps to reach a gap of ε"
    decided = run.gap[-1] <= epsilon or run.steps > promised
    checks = [
        RATE.bound(name, run.steps, promised)
        if decided
        else RATE.inapplicable(name, f"needs more than {steps:,} steps"),
        RATE.bound(
            "each step gains at least η‖∇L‖²/2",
            least_gain,
            gain,
            noise=value_noise(mdp) + 64 * EPSILON * lam,
        ),
    ]
    t = np.geomspace(1, promised, 50)
    # The count is proportional to 1/epsilon^2, so it gives the gap promised after t steps.
    curves = [
        Curve("log barrier", run.iterations + 1, run.gap),
        Curve("gap promised within t steps", t, epsilon * np.sqrt(promised / t), "bound"),
        Curve("ε", t, epsilon, "guide"),
    ]
    values = {"epsilon": epsilon, "lam": lam, "eta": run.eta, "mismatch": coefficient}
    panel = Panel("Corollary 5.1: reaching ε", "iteration t + 1", GAP, curves)
    return Result(checks, [panel], run, values)


def far_start(eta: float | None = None) -> tuple[float, int]:
    """The best gap from the logits (-3000, 0) within the steps promised for a gap of 1/2."""
    mdp = bandit(rewards=[1, 0], gamma=0)
    steps = math.ceil(barrier_iterations(mdp, 0.5, 1))
    run = log_barrier_pg(
        mdp, lam=barrier_weight(mdp, 0.5, 1), eta=eta, steps=steps, init_logits=[[-3000, 0]]
    )
    assert run.best_gap is not None
    return float(run.best_gap[-1]), steps


@theorem(ENTROPY, "the barrier escapes a bad corner sooner than entropy", "evidence")
def barrier_against_entropy(*, lam: float = 0.05, budget: int = BUDGET) -> Result:
    """Remark 5.2: the steps to leave a bad corner of a two-armed bandit, with each regularizer."""
    mdp, chances = bandit(rewards=[1, 0]), np.logspace(-1, -5, 5)
    options: dict[str, Any] = {"steps": budget, "tol": value_range(mdp) / 3}
    methods: list[Callable[..., Run]] = [
        softmax_pg,
        partial(entropy_pg, lam=lam),
        partial(log_barrier_pg, lam=lam),
    ]
    runs = [[method(mdp, init=[[p, 1 - p]], **options) for method in methods] for p in chances]
    needed = np.array(
        [[run.steps if run.gap[-1] <= options["tol"] else np.nan for run in row] for row in runs]
    )
    _, entropy, barrier = runs[-1]
    require(
        np.isfinite(needed[-1, 2]) and lam > 1e-4,
        f"at this λ the barrier needs more than {budget:,} steps, or is too weak to matter",
    )
    check = ENTROPY.evidence(
        "the barrier escapes a bad corner sooner than entropy",
        barrier.steps,
        entropy.steps,
        reason="steps of each, from a chance of 1e-5 on the better arm",
    )
    small = np.geomspace(1e-5, 0.4, 60)

    def pull(method: Callable[..., Run], p: float) -> float:
        return method(mdp, steps=1, eta=1, init=[[p, 1 - p]]).theta[0, 0] - math.log(p)

    pulls = [
        Curve(run.label, small, [pull(method, p) for p in small])
        for run, method in zip(runs[0], methods, strict=True)
    ]
    escapes = [
        Curve(run.label, chances, column, "marked")
        for run, column in zip(runs[0], needed.T, strict=True)
    ]
    panels = [
        Panel(
            "The pull on a neglected arm",
            "chance of the better arm",
            "gradient in its logit",
            pulls,
        ),
        Panel(
            "The time to recover",
            "first chance of the better arm",
            "steps until it has two thirds",
            escapes,
        ),
    ]
    return Result([check], panels)
