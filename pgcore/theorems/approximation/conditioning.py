"""What keeps Theorem 6.1's constants small: Lemma 6.1's design, and linear MDPs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgcore.approximation.design import leverages, optimal_design, orthonormal_rows
from pgcore.approximation.errors import comparator_pairs
from pgcore.approximation.features import linear_mdp
from pgcore.approximation.regression import relative_condition, second_moments, spectrum
from pgcore.approximation.setting import pair_visitation
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import as_generator
from pgcore.theorems.approximation.agnostic import CRUDE, Q_NPG, Terms, terms_of
from pgcore.theorems.approximation.instance import instance_of
from pgcore.theorems.checks import agarwal
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import linear_panel
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["design_condition", "linear_mdp_transfer"]

DESIGN, EIGENVALUE, LINEAR = map(agarwal, ("Lemma 6.1", "Remark 6.3", "Remark 6.4"))
_TOLERANCE = 1e-3
_MAX_WORK = 10**8


@theorem(DESIGN, "κ of the design, for any comparator")
def design_condition(mdp: MDP, *, features: Any = "random", seed: int = 0) -> Result:
    """Lemma 6.1 and Remark 6.3, for the optimal comparator and for random deterministic ones."""
    at = instance_of(mdp, centred=False, features=features, radius=1, seed=seed)
    mdp, table = at.mdp, at.setting.features
    small = isinstance(table, np.ndarray) and table.size * min(table.shape) <= _MAX_WORK
    require(small, "the design is checked for linear features of moderate size")
    assert table is not None
    x = orthonormal_rows(table)
    d, uniform = x.shape[1], at.setting.nu.ravel()
    require(d > 0, "every feature is zero")
    design = optimal_design(table.reshape(*mdp.shape, -1), tolerance=_TOLERANCE).ravel()
    picks = as_generator(seed).integers(mdp.n_actions, size=(11, mdp.n_states))
    targets = [
        comparator_pairs(at.setting, p) for p in (at.comparator, *np.eye(mdp.n_actions)[picks])
    ]
    by_design, by_uniform = (
        [relative_condition(x, d_star, nu) for d_star in targets] for nu in (design, uniform)
    )
    variances = spectrum(second_moments(table, uniform))[0]
    variances = variances[variances > 0]
    crude = at.beta / variances[0] if len(variances) >= d else math.inf
    lone = np.eye(2)[[0] * 9 + [1]]
    allowed, reason = (1 + _TOLERANCE) * d, "the design is solved to 0.1%"
    restarts = design.reshape(mdp.shape)
    visited = pair_visitation(mdp, at.comparator, restarts)
    inflow = (mdp.transitions.T @ visited.ravel())[:, None] * at.comparator
    checks = [
        DESIGN.bound(
            "κ of the design, for any comparator", by_design, allowed, sampled=True, reason=reason
        ),
        DESIGN.bound(
            "κ if d* sat on the worst pair",
            leverages(x, design).max(),
            allowed,
            sampled=True,
            reason=reason,
        ),
        DESIGN.bound(
            "pairs in the design, against d²", np.count_nonzero(design), d**2, sampled=True
        ),
        DESIGN.control(
            "a uniform ν can exceed d",
            relative_condition(lone, np.eye(10)[-1], np.full(10, 0.1)),
            2,
            reason="two dimensions, one of them at a single pair in ten",
        ),
        EIGENVALUE.bound(
            "κ ≤ B² / σ_min(Σ_ν), for a uniform ν",
            by_uniform,
            crude * (1 + 1e-6),
            reason="within the features' span",
        ),
        agarwal("Equation 19").identity(
            "d = (1 − γ) ν + γ (d, one step on)",
            visited,
            (1 - mdp.gamma) * restarts + mdp.gamma * inflow,
        ),
    ]
    rank = np.arange(1, len(x) + 1)
    spread = [
        Curve(name, rank, -np.sort(-leverages(x, nu)))
        for name, nu in (("design", design), ("uniform ν", uniform))
    ]
    order = np.arange(len(targets))
    points = [
        Curve("design", order, by_design, "points"),
        Curve("uniform ν", order, by_uniform, "points"),
    ]
    panels = [
        linear_panel(
            "κ if d* sat on one pair",
            "pairs, worst first",
            "φᵀ Σ_ν⁻¹ φ",
            [*spread, Curve("d", rank, d, "guide")],
        ),
        Panel(
            "κ for real comparators",
            "comparator (0 is optimal)",
            "κ",
            [*points, Curve("d", order, d, "guide")],
            xscale="linear",
        ),
    ]
    return Result(checks, panels, values={"d": d, "design": restarts})


def linear_mdp_transfer(
    *, dials: Sequence[float] = (0.001, 0.01, 0.1, 1), steps: int = 300, seed: int = 0
) -> Result:
    """Remark 6.4: no transfer error on a linear MDP, and how it grows with misspecification."""

    def measure(dial: float, radius: float) -> Any:
        mdp, features = linear_mdp(misspecification=dial, seed=seed)
        return terms_of(
            instance_of(mdp, centred=False, features=features, radius=radius).measure(steps)
        )

    # Each of the 4 weights lies between 0 and h = 2.
    exact, cramped, *rows = (
        measure(*pair) for pair in [(0, 4), (0, 1), *((dial, 4) for dial in dials)]
    )
    terms = Terms._make(np.transpose(rows))
    checks = [
        LINEAR.identity(
            "a linear MDP has no transfer error", math.sqrt(exact.eps_bias), 0, scale=1
        ),
        LINEAR.control(
            "a ball that is too small brings it back", cramped.eps_bias, 1e-9, reason="W = 1"
        ),
        Q_NPG.bound("smallest gap on nearly linear MDPs", terms.gap, terms.bound, trivial=2),
        CRUDE.bound("smallest gap on nearly linear MDPs", terms.gap, terms.crude_bound, trivial=2),
    ]
    curves = [
        Curve("smallest gap", dials, terms.gap, "marked"),
        Curve("Theorem 6.1", dials, terms.bound, "bound"),
        Curve("its transfer term", dials, terms.transfer, "marked"),
        Curve("trivial bound", dials, 2, "guide"),
    ]
    panel = Panel("Remark 6.4: leaving the linear MDP", "misspecification", "gap", curves)
    return Result(checks, [panel])
