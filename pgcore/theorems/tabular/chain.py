"""Section 4.3: on a chain, the gradient and higher derivatives vanish far from the optimum."""

import math
from collections.abc import Sequence

import numpy as np

from pgcore.gradient.constants import barrier_weight
from pgcore.gradient.derivatives import direct_gradient, resolvent
from pgcore.gradient.methods import log_barrier_pg, npg, projected_pg, softmax_pg
from pgcore.mdp.evaluation import density_ratio, mismatch, optimal_visitation, visitation
from pgcore.mdp.examples import chain
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import Array, as_count, as_generator, as_number
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import BUDGET, affordable_steps, require, theorem
from pgcore.theorems.panels import linear_panel
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import least_chain_mismatch
from pgcore.theorems.tabular.chain_algebra import (
    chain_policy,
    monomials,
    precise_derivative,
    scaled_derivatives,
)
from pgcore.theorems.tabular.tracing import steps_needed

__all__ = ["chain_methods", "chain_mismatch", "chain_resolvent", "vanishing_gradients"]

VANISHING, MISMATCH = agarwal("Proposition 4.1"), agarwal("Remark 4.2")
ENTRIES, PRODUCTS = agarwal("Lemma B.1"), agarwal("Lemma B.2")
_DERIVATIVES = ("V", "‖∇V‖", "‖∇²V‖")
_NEEDS_SMALL_P = "the forward chance must be at most 1/4"


def highest_order(length: int) -> int:
    """The highest derivative that Proposition 4.1 covers; negative if it covers none."""
    return math.floor(length / (40 * math.log(2 * length)) - 1)


def _log_bound(length: Array | int) -> Array:
    return -np.asarray(length) / 4 * math.log10(3)


def _chances(length: int, p: float) -> Array:
    return np.full(as_count("length", length, at_least=1), as_number("p", p, above=0, at_most=1))


@theorem(VANISHING, "log₁₀ ‖∇V‖ ≤ log₁₀ 3^(−H/4)")
def vanishing_gradients(
    *, lengths: Sequence[int] = (10, 50, 120, 249, 400, 562, 730, 900), p: float = 0.25
) -> Result:
    """Proposition 4.1 for derivatives of order 0 to 2, each only at lengths that it covers."""
    require(p <= 0.25, _NEEDS_SMALL_P)
    require(len(lengths), "no length was given")
    found = [scaled_derivatives(_chances(H, p)) for H in sorted(lengths)]
    H = np.array(sorted(lengths), dtype=int)
    logs = np.array([[at.log_norm(order) for at in found] for order in range(3)])
    covered = np.array([highest_order(length) for length in H])
    checks = []
    for order in (1, 2, 0):
        name, inside = f"log₁₀ {_DERIVATIVES[order]} ≤ log₁₀ 3^(−H/4)", covered >= order
        least = next(n for n in range(2, 10**4) if highest_order(n) >= order)
        checks.append(
            VANISHING.bound(
                name, logs[order, inside], _log_bound(H[inside]), reason=f"covered from H = {least}"
            )
            if inside.any()
            else VANISHING.inapplicable(name, f"needs H ≥ {least}")
        )
    gaps = [
        solve(chain(length=n)).v[0] - 10**log_value for n, log_value in zip(H, logs[0], strict=True)
    ]
    least_gap = (H + 1) / 8 - (H + 1) ** 2 * 3.0**-H
    checks.append(VANISHING.bound("the gap is at least (H+1)/8 − (H+1)²/3^H", least_gap, gaps))
    checks += _cross_checks(_chances(H[-1], p))
    eager = scaled_derivatives(_chances(562, 0.6))
    checks.append(
        VANISHING.control(
            "with p = 0.6 the gradient is not small",
            eager.log_norm(1),
            float(_log_bound(562)),
            reason="in log₁₀, at H = 562",
        )
    )
    curves = [Curve(name, H, row, "marked") for name, row in zip(_DERIVATIVES, logs, strict=True)]
    panels = [
        linear_panel(
            "Proposition 4.1: the derivatives vanish",
            "chain length H",
            "log₁₀ of the size",
            [*curves, Curve("3^(−H/4)", H, _log_bound(H), "bound")],
        ),
        linear_panel(
            "Yet the gap grows",
            "chain length H",
            "V*(s₀) − V(s₀)",
            [Curve("gap", H, gaps, "marked"), Curve("promised at least", H, least_gap, "bound")],
        ),
    ]
    return Result(checks, panels, values={"lengths": H, "log10_norms": logs})


def _cross_checks(p: Array) -> list[Check]:
    """The logarithms against 120-digit differences, and against the general MDP gradient."""
    at = scaled_derivatives(p)
    steepest = at.gradient / np.linalg.norm(at.gradient)
    sizes, axes = np.linalg.eigh(at.hessian)
    most_curved = axes[:, np.abs(sizes).argmax()]
    precise = [
        float(abs(precise_derivative(p, directions)).log10())
        for directions in ([], [steepest], [most_curved] * 2)
    ]
    # The general code works in plain doubles, so it gets a chain whose value they can hold.
    short = p[: max(1, min(562, int(-280 / math.log10(p[0] / (1 - p[0])))))]
    mdp, near = chain(length=len(short)), scaled_derivatives(short)
    general = direct_gradient(mdp, chain_policy(short), mu=mdp.rho)[1:-1]
    return [
        VANISHING.identity(
            f"the logarithms agree with 120-digit arithmetic at H = {len(p)}",
            [at.log_norm(k) for k in range(3)],
            precise,
            tolerance=1e-12,
            scale=100,
        ),
        VANISHING.identity(
            f"equation 7 gives the same gradient at H = {len(short)}",
            general[:, 0] - general[:, 3],
            near.gradient * 10**near.log_value,
        ),
    ]


def decay_range(gamma: float, p: Array) -> tuple[float, float]:
    """The roots of ``gamma (1 - min p) alpha^2 - alpha + gamma max p``, from Lemma B.1."""
    back = 1 - p.min()
    root = math.sqrt(1 - 4 * gamma**2 * p.max() * back)
    return 2 * gamma * p.max() / (1 + root), (1 + root) / (2 * gamma * back)


@theorem(ENTRIES, "M[a, b] ≤ h α^(b−a−1)")
def chain_resolvent(*, length: int = 12, p: float = 0.25, seed: int = 0) -> Result:
    """Lemmas B.1 and B.2 on ``M = (I - gamma P)^-1``, with random forward chances up to ``p``.

    Lemma B.1 is checked with ``alpha <= 1`` and the exponent ``H - a - 1`` that its proof gives.
    """
    require(p <= 0.25, _NEEDS_SMALL_P)
    require(length <= 250, "the entries of M are compared up to H = 250")
    rng = as_generator(seed)
    chances = _chances(length, p) * rng.uniform(0.6, 1, int(length))
    mdp, H = chain(length=length), len(chances)
    M, h, gamma = resolvent(mdp, chain_policy(chances)), mdp.horizon, mdp.gamma
    low, high = decay_range(gamma, chances)
    alpha = np.array([low, min(high, 1)])[:, None]
    a, b = np.triu_indices(H + 1)
    states, last_step = np.arange(H + 1), gamma * chances.max() * h
    chosen = [int(i) for i in rng.integers(1, H + 1, size=3)]
    expansions = [monomials(chosen[:k], H + 1) for k in (1, 2, 3)]
    sums = [
        gamma**k * sum(sign * math.prod(M[entry] for entry in entries) for sign, entries in terms)
        for k, terms in enumerate(expansions, 1)
    ]
    precise = [
        float(precise_derivative(chances, list(np.eye(H)[np.array(chosen[:k]) - 1])))
        for k in (1, 2, 3)
    ]
    checks = [
        ENTRIES.bound("M[a, b] ≤ h α^(b−a−1)", M[a, b], h * alpha ** (b - a - 1)),
        ENTRIES.bound("M[a, H+1] ≤ γ p̄ h M[a, H]", M[:-1, -1], last_step * M[:-1, H]),
        ENTRIES.bound(
            "M[a, H+1] ≤ γ p̄ h² α^(H−a−1)", M[:-1, -1], last_step * h * alpha ** (H - states - 1)
        ),
        PRODUCTS.identity(
            "a k-th derivative is a sum of 2^k k! products of entries of M",
            sums,
            precise,
            reason="k = 1, 2, 3, against 120-digit differences",
        ),
    ]
    curves = [
        Curve("M[0, b]", states, M[0, :-1], "marked"),
        Curve("h α^(b−1), smallest α", states, h * low ** (states - 1.0), "bound"),
    ]
    panel = Panel(
        "Lemma B.1: visits decay along the chain",
        "state b",
        "discounted visits from state 0",
        curves,
        xscale="linear",
    )
    return Result(checks, [panel])


def start_mismatch(length: int, p: float) -> float:
    """``||d* / d||`` from the chain's first state."""
    mdp = chain(length=length)
    own = visitation(mdp, chain_policy(_chances(length, p)))
    return density_ratio(optimal_visitation(mdp), own)


@theorem(MISMATCH, "‖d*/d‖ is at least 3^H/(8(H+1))")
def chain_mismatch(
    *, lengths: Sequence[int] = (5, 10, 20, 40, 60, 80, 100), p: float = 0.25
) -> Result:
    """Remark 4.2: the coefficient in Lemma 4.1 grows exponentially, so nothing is contradicted."""
    require(p <= 0.25, _NEEDS_SMALL_P)
    H = np.array(sorted(lengths), dtype=int)
    measured = np.array([start_mismatch(n, p) for n in H])
    least = least_chain_mismatch(H)
    uniform = [mismatch(chain(length=n)) for n in H]
    curves = [
        Curve("‖d*/d‖ from state 0", H, measured, "marked"),
        Curve("at least 3^H/(8(H+1))", H, least, "bound"),
        Curve("D for a uniform μ", H, uniform, "marked"),
    ]
    panel = Panel(
        "Remark 4.2: the mismatch explodes",
        "chain length H",
        "coefficient",
        curves,
        xscale="linear",
    )
    return Result([MISMATCH.bound("‖d*/d‖ is at least 3^H/(8(H+1))", least, measured)], [panel])


@theorem(MISMATCH, "a uniform μ speeds up softmax ascent", "evidence")
def chain_methods(*, length: int = 8, budget: int = 2 * BUDGET) -> Result:
    """The four methods on the chain, at their theorems' step sizes, from state 0 and from anywhere.

    ``values["rows"]`` gives the steps that each takes to reach 90% of the optimal value.
    """
    mdp = chain(length=length)
    steps, best = affordable_steps(mdp, budget), solve(mdp).v[0]
    tol = 0.1 * best
    lam = barrier_weight(mdp, tol, mismatch(mdp))
    runs = {
        start: [
            projected_pg(mdp, steps=steps, mu=mu, tol=tol),
            softmax_pg(mdp, steps=steps, mu=mu, tol=tol),
            log_barrier_pg(mdp, steps=steps, mu=mu, tol=tol, lam=lam),
            npg(mdp, steps=steps, mu=mu, tol=tol),
        ]
        for start, mu in (("μ = state 0", mdp.rho), ("μ uniform", None))
    }
    narrow, wide = runs.values()
    name = "a uniform μ speeds up softmax ascent"
    check = (
        MISMATCH.evidence(name, wide[1].steps, narrow[1].steps, reason="steps with each μ")
        if wide[1].gap[-1] <= tol and length > 2
        else MISMATCH.inapplicable(name, f"needs H > 2 and more than {steps:,} steps", "evidence")
    )
    rows = [
        {"method": pair[0].label}
        | {start: steps_needed(run, tol) for start, run in zip(runs, pair, strict=True)}
        for pair in zip(narrow, wide, strict=True)
    ]
    panels = [
        Panel(
            f"H = {length}, {start}",
            "iteration t + 1",
            "V(s₀) / V*(s₀)",
            [Curve(run.label, run.iterations + 1, run.value / best) for run in group],
            yscale="linear",
        )
        for start, group in runs.items()
    ]
    return Result([check], panels, values={"rows": rows})
