"""Statements of Sections 4 and 5 that need a repair: a counterexample, then the repaired form."""

import math

import numpy as np

from pgcore.gradient.constants import barrier_weight, softmax_smoothness
from pgcore.gradient.derivatives import resolvent, softmax_hessian
from pgcore.gradient.methods import log_barrier_pg, projected_pg
from pgcore.mdp.examples import bandit, chain
from pgcore.numerics.inputs import as_number
from pgcore.theorems.panels import linear_panel
from pgcore.theorems.result import Curve, Result
from pgcore.theorems.tabular import barrier, projected
from pgcore.theorems.tabular.bounds import (
    least_chain_mismatch,
    projected_bound,
    stationarity_bound,
    stationary_slope,
)
from pgcore.theorems.tabular.chain import ENTRIES, MISMATCH, decay_range, start_mismatch
from pgcore.theorems.tabular.chain_algebra import chain_policy
from pgcore.theorems.tabular.smoothness import curvature

__all__ = [
    "slip_barrier_smoothness",
    "slip_barrier_start",
    "slip_chain_mismatch",
    "slip_chain_resolvent",
    "slip_feasible_directions",
    "slip_last_iterate",
]


def slip_last_iterate() -> Result:
    """Theorem 4.1 needs its minimum to include step ``T``: over ``t < T`` it fails at ``T = 1``."""
    mdp = bandit(rewards=[1, 0], gamma=0.001)
    run = projected_pg(mdp, steps=1, init=[[0, 1]])
    promised = float(projected_bound(mdp, 1, 1))
    return Result(
        [
            projected.RATE.control("over t < T, it fails at T = 1", run.gap[0], promised),
            projected.RATE.bound("over t ≤ T, it holds", run.gap.min(), promised),
        ]
    )


def slip_feasible_directions() -> Result:
    """Proposition B.1 needs directions that are feasible at the new policy, not at the old one."""
    mdp, old = bandit(rewards=[1, 0], gamma=0.001), np.array([[0.5, 0.5]])
    run = projected_pg(mdp, steps=1, init=old)
    promised = float(stationarity_bound(mdp, run.eta, np.linalg.norm(run.theta - old) / run.eta))
    gradient = projected.feasible_gradient(mdp, run.theta, None)
    return Result(
        [
            projected.MAPPING.control(
                "with directions feasible at π, it fails",
                projected.stationarity(old, gradient),
                promised,
            ),
            projected.MAPPING.bound(
                "with directions feasible at π⁺, it holds",
                projected.stationarity(run.theta, gradient),
                promised,
            ),
        ]
    )


def slip_chain_resolvent() -> Result:
    """Lemma B.1 prints ``max`` where it needs ``min``, and one power of ``alpha`` too many."""
    mdp, p = chain(length=1), np.array([0.25])
    M, h = resolvent(mdp, chain_policy(p)), mdp.horizon
    low, high = decay_range(mdp.gamma, p)
    last = mdp.gamma * p[0] * h**2
    return Result(
        [
            ENTRIES.control("part 1 fails at α = max(α₊, 1)", M[0, 0], h / max(high, 1)),
            ENTRIES.bound("part 1 holds at α = min(α₊, 1)", M[0, 0], h / min(high, 1)),
            ENTRIES.control("part 2 fails with α^(H−a)", M[0, 2], last * low),
            ENTRIES.bound("part 2 holds with α^(H−a−1)", M[0, 2], last),
        ]
    )


def slip_chain_mismatch(*, p: float = 0.24) -> Result:
    """Remark 4.2 prints a growth of ``4^H``. Near ``p = 1/4`` the base is ``(1 - p)/p``, near 3."""
    p, H = as_number("p", p, at_least=0.205, at_most=0.25), np.arange(50, 501, 50)
    logs = np.log10([start_mismatch(length, p) for length in H.tolist()])
    base = 10 ** ((logs[-1] - logs[-2]) / (H[-1] - H[-2]))
    curves = [
        Curve("‖d*/d‖ ÷ 4^H", H, logs - H * math.log10(4), "marked"),
        Curve("‖d*/d‖ ÷ 3^H", H, logs - H * math.log10(3), "marked"),
    ]
    panel = linear_panel(
        f"Remark 4.2 at p = {p:g}", "chain length H", "log₁₀ of the quotient", curves
    )
    return Result(
        [
            MISMATCH.control(
                f"at p = {p:g} the growth falls short of 4^H",
                4,
                base,
                reason="the printed base, against the growth for each added state at H = 500",
            ),
            MISMATCH.bound(
                "it is at least 3^H/(8(H+1)), in log₁₀", np.log10(least_chain_mismatch(H)), logs
            ),
            MISMATCH.identity(
                "up to a factor 1/H, the base is (1 − p)/p",
                base * (H[-1] / H[-2]) ** (1 / (H[-1] - H[-2])),
                (1 - p) / p,
                tolerance=1e-3,
                reason="a limit, seen at H = 500",
            ),
        ],
        [panel],
    )


def _printed_smoothness(gamma: float, lam: float) -> float:
    """Corollary 5.1's constant as printed, for one state."""
    return 8 * gamma / (1 - gamma) ** 3 + 2 * lam


def slip_barrier_smoothness() -> Result:
    """Corollary 5.1 prints ``8 gamma h^3 + 2 lam / S``, which is too small for a small discount."""
    mdp, lam = bandit(rewards=[1, 0], gamma=0.001), 0.005
    largest = max(
        curvature(softmax_hessian(mdp, [[lead, 0]], lam=lam)) for lead in np.linspace(-4, 4, 81)
    )
    return Result(
        [
            barrier.RATE.control(
                "the curvature exceeds 8γh³ + 2λ/S", largest, _printed_smoothness(mdp.gamma, lam)
            ),
            barrier.RATE.bound(
                "it is within Lemma D.4's 8h³ + 2λ/S", largest, softmax_smoothness(mdp, lam)
            ),
        ]
    )


def slip_barrier_start() -> Result:
    """Corollary 5.1 allows any start. Its count needs the uniform one, or an extra term."""
    mdp, epsilon, start = bandit(rewards=[1, 0], gamma=0), 0.5, np.array([[-3000.0, 0]])
    lam = barrier_weight(mdp, epsilon, 1)
    stuck, steps = barrier.far_start(eta=1 / _printed_smoothness(mdp.gamma, lam))
    headroom = mdp.horizon - barrier.barrier_objective(mdp, start, None, lam)[0]
    repaired = 2 * softmax_smoothness(mdp, lam) * headroom / stationary_slope(mdp, lam) ** 2
    run = log_barrier_pg(mdp, lam=lam, steps=math.ceil(repaired), init_logits=start, tol=epsilon)
    return Result(
        [
            barrier.RATE.control(
                f"the gap is still above ε after the promised {steps:,} steps", stuck, epsilon
            ),
            barrier.RATE.bound(
                "with the start's barrier counted, the steps suffice",
                run.steps if run.gap[-1] <= epsilon else math.inf,
                repaired,
            ),
        ]
    )
