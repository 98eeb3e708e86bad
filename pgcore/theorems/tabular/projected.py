"""Section 4: gradient domination, and projected ascent on the policy itself."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from pgcore.gradient.derivatives import direct_gradient
from pgcore.gradient.methods import projected_pg
from pgcore.mdp.evaluation import density_ratio, gap, optimal_visitation, visitation
from pgcore.mdp.examples import chain
from pgcore.mdp.model import MDP
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import EPSILON, Array
from pgcore.numerics.simplex import project_simplex, softmax
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    finite_mismatch,
    require,
    theorem,
    value_noise,
    value_range,
)
from pgcore.theorems.panels import against_diagonal, rate_panel
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import projected_bound, stationarity_bound
from pgcore.theorems.tabular.tracing import Trace, random_logits, trace

__all__ = ["gradient_domination", "projected_rate", "projected_stationarity"]

DOMINATION, RATE = agarwal("Lemma 4.1"), agarwal("Theorem 4.1")
STATIONARY, MAPPING = agarwal("Definition B.1"), agarwal("Proposition B.1")
NEEDS_DISCOUNT = "the step size (1 − γ)³/(2γA) is undefined at γ = 0"


def feasible_gradient(mdp: MDP, policy: Array, mu: ArrayLike | None) -> Array:
    """The gradient less each state's largest entry, a shift that no feasible direction notices."""
    gradient = direct_gradient(mdp, policy, mu=mu)
    return gradient - gradient.max(axis=1, keepdims=True)


def domination_sides(mdp: MDP, policy: Array, mu: ArrayLike | None) -> tuple[float, float, float]:
    """Lemma 4.1's ingredients: the gap, ``||d* / d_mu||``, and the best slope to another policy."""
    optimal, own = optimal_visitation(mdp), visitation(mdp, policy, mdp.as_start(mu))
    slope = -float((policy * feasible_gradient(mdp, policy, mu)).sum())
    return gap(mdp, policy), density_ratio(optimal, own), slope


def stationarity(policy: Array, gradient: Array) -> float:
    """Definition B.1: the best slope along a feasible step of length at most 1.

    The best step is a projected gradient step, of the size that makes it 1 long if any does.
    """
    largest = np.abs(gradient).max()
    if largest == 0:
        return 0.0

    def move(log_size: float) -> Array:
        return project_simplex(policy + math.exp(log_size) * gradient / largest) - policy

    def excess(log_size: float) -> float:
        return float(np.linalg.norm(move(log_size))) - 1

    return float((move(60 if excess(60) <= 0 else brentq(excess, -20, 60)) * gradient).sum())


def _domination_checks(mdp: MDP, sides: Array, coefficient: float) -> list[Check]:
    gaps, ratios, slopes = sides.T
    loose = mdp.horizon * coefficient
    noise = mdp.horizon * value_noise(mdp)
    return [
        DOMINATION.bound("gap ≤ ‖d*/d‖ × best slope", gaps, ratios * slopes, noise=ratios * noise),
        DOMINATION.bound("‖d*/d‖ ≤ h D", ratios, loose),
    ]


def _bad_stationary_policy() -> Check:
    mdp, backward = _trap()
    stuck_gap, _, slope = domination_sides(mdp, backward, mdp.rho)
    return DOMINATION.control(
        "with D = ∞ a stationary policy can be bad",
        stuck_gap,
        slope,
        reason="the gap and best slope of always going back on the chain, with μ = ρ",
    )


@theorem(DOMINATION, "gap ≤ ‖d*/d‖ × best slope", control=_bad_stationary_policy)
def gradient_domination(mdp: MDP, *, mu: ArrayLike | None = None, seed: int = 0) -> Result:
    """Lemma 4.1 at random policies, from nearly uniform to nearly deterministic."""
    coefficient = finite_mismatch(mdp, mu)
    policies = softmax(random_logits(mdp, 60, seed))
    sides = np.array([domination_sides(mdp, policy, mu) for policy in policies])
    gaps, ratios, slopes = sides.T
    panel = against_diagonal(
        "Lemma 4.1, at random policies",
        "bound on the gap",
        "gap",
        Curve("‖d*/d‖ × best slope", ratios * slopes, gaps, "points"),
        Curve("h D × best slope", mdp.horizon * coefficient * slopes, gaps, "points"),
        log=True,
    )
    return Result(
        _domination_checks(mdp, sides, coefficient), [panel], values={"mismatch": coefficient}
    )


def _trap() -> tuple[MDP, Array]:
    mdp = chain(length=3)
    return mdp, np.tile([0.0, 1, 0, 0], (mdp.n_states, 1))


def trace_projected(
    mdp: MDP, steps: int | None, mu: ArrayLike | None, init: ArrayLike | None = None
) -> Trace:
    """Projected ascent at Theorem 4.1's step size."""
    require(mdp.gamma > 0, NEEDS_DISCOUNT)
    steps = affordable_steps(mdp, BUDGET) if steps is None else steps
    return trace(projected_pg, mdp, steps, direct=True, mu=mu, init=init)


def mapping_norms(traced: Trace) -> tuple[Array, float]:
    """``||G||``, the length of each traced step over ``eta``, and its rounding error."""
    moves = (traced.next_theta - traced.theta).reshape(len(traced.t), -1)
    noise = 8 * EPSILON * math.sqrt(moves.shape[1])
    return np.linalg.norm(moves, axis=1) / traced.run.eta, noise / traced.run.eta


def _standing_still() -> Check:
    mdp, backward = _trap()
    run = projected_pg(mdp, steps=1000, mu=mdp.rho, init=backward)
    return RATE.control(
        "with D = ∞ the method can stand still",
        run.gap[-1],
        0.999 * run.gap[0],
        reason="the gap after 1,000 steps on the chain, against 99.9% of the first gap",
    )


@theorem(RATE, "best gap up to step t", control=_standing_still)
def projected_rate(
    mdp: MDP,
    *,
    steps: int | None = None,
    mu: ArrayLike | None = None,
    init: ArrayLike | None = None,
) -> Result:
    """Theorem 4.1 at its own step size, with the ascent step and Lemma 4.1 on the same run."""
    coefficient = finite_mismatch(mdp, mu)
    traced = trace_projected(mdp, steps, mu, init)
    run = traced.run
    assert run.best_gap is not None
    t, best = run.iterations[1:], run.best_gap[1:]
    promised = projected_bound(mdp, coefficient, t)
    gain = (traced.next.v - traced.now.v) @ mdp.as_start(mu)
    sides = np.array([domination_sides(mdp, policy, mu) for policy in traced.theta])
    checks = [
        RATE.bound("best gap up to step t", best, promised, trivial=value_range(mdp)),
        RATE.bound(
            "each step gains at least η‖G‖²/2",
            run.eta * mapping_norms(traced)[0] ** 2 / 2,
            gain,
            noise=value_noise(mdp),
        ),
        _domination_checks(mdp, sides, coefficient)[0],
    ]
    panel = rate_panel(
        "Theorem 4.1: the best gap so far",
        mdp,
        t,
        Curve("projected ascent", t, best),
        Curve("8 √(γSA/t) D h³", t, promised, "bound"),
    )
    return Result(checks, [panel], run, {"eta": run.eta, "mismatch": coefficient})


@theorem(MAPPING, "stationarity of π⁺ ≤ (1 + ηβ)‖G‖")
def projected_stationarity(
    mdp: MDP, *, steps: int | None = None, mu: ArrayLike | None = None
) -> Result:
    """Definition B.1 and Proposition B.1: a short projected step ends near a stationary policy."""
    traced = trace_projected(mdp, steps or affordable_steps(mdp, BUDGET // 10), mu)
    gradients = [feasible_gradient(mdp, policy, mu) for policy in traced.next_theta]
    measured = np.array(list(map(stationarity, traced.next_theta, gradients)))
    norms, noise = mapping_norms(traced)
    promised = stationarity_bound(mdp, traced.run.eta, norms)
    noise = 2 * noise + mdp.horizon * value_noise(mdp)
    optimal = solve(mdp).policy
    slopes = -(traced.next_theta * gradients).sum(axis=(1, 2))
    checks = [
        MAPPING.bound("stationarity of π⁺ ≤ (1 + ηβ)‖G‖", measured, promised, noise=noise),
        STATIONARY.bound(
            "best slope ≤ 2√S × stationarity",
            slopes,
            2 * math.sqrt(mdp.n_states) * measured,
            noise=noise,
        ),
        STATIONARY.bound(
            "an optimal policy is 0-stationary",
            stationarity(optimal, feasible_gradient(mdp, optimal, mu)),
            0,
            noise=noise,
        ),
    ]
    t = np.where(promised > noise, traced.t + 1, np.nan)
    curves = [Curve("stationarity of π⁺", t, measured), Curve("(1 + ηβ)‖G‖", t, promised, "bound")]
    return Result(checks, [Panel("Proposition B.1", "iteration t", "slope", curves)], traced.run)
