"""Distribution shift: what the restart distribution must cover, and Table 2 measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgcore.approximation.baselines import (
    approximate_policy_iteration,
    approximate_value_iteration,
    concentrability,
    conservative_policy_iteration,
)
from pgcore.approximation.critics import least_squares_critic
from pgcore.approximation.features import linear_mdp
from pgcore.mdp.evaluation import mismatch
from pgcore.mdp.model import MDP, as_mdp
from pgcore.theorems.approximation.agnostic import CRUDE, Q_NPG, Terms, terms_of
from pgcore.theorems.approximation.instance import instance_of
from pgcore.theorems.checks import agarwal
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import GAP, mean_curve
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["approximate_methods", "restart_effect", "transfer_without_coverage"]

TABLE = agarwal("Table 2")
_MAX_STATES = 1000


def transfer_without_coverage(
    *, misspecification: float = 0.01, steps: int = 300, seed: int = 0
) -> Result:
    """Starve ``nu`` of the start state of a nearly linear MDP, and compare the two bounds.

    The density ratio explodes. The other states span the same features, so nothing else moves.
    """
    mdp, features = linear_mdp(misspecification=misspecification, seed=seed)
    mdp, shares, rows = mdp.replace(rho=np.eye(mdp.n_states)[0]), np.geomspace(1e-2, 1e-10, 5), []
    for share in shares:
        nu = np.full(mdp.shape, (1 - share) / mdp.r[1:].size)
        nu[0] = share / mdp.n_actions
        rows.append(
            terms_of(instance_of(mdp, centred=False, features=features, nu=nu).measure(steps))
        )
    terms, h = Terms._make(np.transpose(rows)), mdp.horizon
    checks = [
        Q_NPG.bound(
            "smallest gap with the start state starved", rows[-1].gap, rows[-1].bound, trivial=h
        ),
        CRUDE.bound(
            "the same through the density ratio", rows[-1].gap, rows[-1].crude_bound, trivial=h
        ),
    ]
    xlabel = "ν's mass on the start state"
    constants = [
        Curve(name, shares, y, "marked")
        for name, y in (
            ("‖d*/ν‖∞", terms.density_ratio),
            ("κ", terms.kappa),
            ("ε_bias", terms.eps_bias),
        )
    ]
    bounds = [
        Curve("smallest gap", shares, terms.gap, "marked"),
        Curve("Theorem 6.1", shares, terms.bound, "bound"),
        Curve("Corollary 6.1", shares, terms.crude_bound, "bound"),
        Curve("trivial bound", shares, h, "guide"),
    ]
    panels = [
        Panel("Only the density ratio notices", xlabel, "size", constants),
        Panel("The two bounds", xlabel, GAP, bounds),
    ]
    return Result(checks, panels)


@theorem(Q_NPG, "smallest gap at each ν")
def restart_effect(
    mdp: MDP,
    *,
    features: Any = "tabular",
    radius: float | None = None,
    shares: Sequence[float] = (0.001, 0.01, 0.1, 1),
    steps: int | None = None,
    batch: int = 500,
    seeds: int = 5,
    seed: int = 0,
) -> Result:
    """Move ``nu`` from ``rho`` to uniform, under Q-NPG with a least-squares critic.

    ``shares`` are the weights of the uniform part. The step is far larger than the theorem's, so
    that the policy moves, and the bound's first term is Lemma 6.2's for that step.
    """
    base = instance_of(mdp, centred=False, features=features, radius=radius, seed=seed)
    mdp, policies = base.mdp, base.setting.policies
    steps = steps or min(40, base.steps(None, batch, runs=len(shares) * seeds / 3))
    rows, exact = [], []
    for share in shares:
        nu = (1 - share) * mdp.rho[:, None] / mdp.n_actions + share * base.setting.nu
        at = instance_of(mdp, centred=False, features=policies, radius=base.radius, nu=nu)
        options: Any = {"eta": base.brisk_step, "critic": least_squares_critic}
        rows.append(
            [
                terms_of(at.measure(steps, batch=batch, seed=seed + k, **options))
                for k in range(seeds)
            ]
        )
        exact.append(at.run(steps, **options).gap[:-1].min())
    terms = Terms._make(np.transpose(rows))
    check = Q_NPG.bound(
        "smallest gap at each ν",
        terms.gap,
        terms.bound,
        trivial=mdp.horizon,
        noise=base.noise,
        sampled=True,
    )
    xlabel = "uniform share of ν"
    constants = [
        Curve(name, shares, y.mean(axis=0), "marked")
        for name, y in (("κ", terms.kappa), ("‖d*/ν‖∞", terms.density_ratio))
    ]
    gaps = [
        mean_curve(f"{batch:,} samples a step", shares, terms.gap, style="marked"),
        Curve("exact fits", shares, exact, "marked"),
    ]
    panels = [
        Panel("What ν does to κ", xlabel, "coefficient", constants),
        Panel(f"and to the gap, after {steps} steps", xlabel, GAP, gaps),
    ]
    return Result([check], panels)


@theorem(TABLE, "approximate value iteration")
def approximate_methods(
    mdp: MDP,
    *,
    features: Any = "random",
    radius: float | None = None,
    steps: int | None = None,
    seed: int = 0,
) -> Result:
    """Table 2: four methods with exact fits on the same features, each against its row.

    The table drops its constants, so each check uses an explicit form of its row.
    ``values["rows"]`` lists the error terms and coefficients.
    """
    require(
        as_mdp(mdp).n_states <= _MAX_STATES,
        f"concentrability is computed up to {_MAX_STATES:,} states",
    )
    at = instance_of(mdp, centred=False, features=features, radius=radius, seed=seed)
    require(at.setting.features is not None, "the baselines fit linear features")
    mdp, h, T = (
        at.mdp,
        at.mdp.horizon,
        min(100, at.steps(None, runs=4)) if steps is None else at.steps(steps),
    )
    shared: Any = {"radius": at.radius, "steps": T, "record": range(T)}
    avi, api, cpi = (
        method(mdp, at.setting.policies, **shared)
        for method in (
            approximate_value_iteration,
            approximate_policy_iteration,
            conservative_policy_iteration,
        )
    )
    natural = instance_of(mdp, centred=True, features=at.setting.policies).measure(T)
    brisk, terms = natural.instance.run(T, eta=at.brisk_step), terms_of(natural)
    C, D, fade = concentrability(mdp, steps=50), mismatch(mdp), mdp.gamma**T
    slack = 1 / (cpi.eta * T) + 2 * cpi.eta * mdp.gamma * h**2
    lines = [
        (
            "approximate value iteration",
            "ε_∞",
            avi.worst_error,
            "1",
            1.0,
            avi.gap[-1],
            2 * h**2 * (avi.worst_error + fade),
        ),
        (
            "approximate policy iteration",
            "ε_∞",
            api.worst_error,
            "1",
            1.0,
            api.gap[-1],
            2 * h**2 * api.worst_error + h * fade,
        ),
        (
            "the same, by concentrability",
            "ε_1",
            api.average_error,
            "C_∞",
            C,
            api.gap[-1],
            h**2 * C * api.average_error + h * fade,
        ),
        (
            "conservative policy iteration",
            "ε_1",
            cpi.average_error,
            "D",
            D,
            cpi.gap.min(),
            h**2 * D * (cpi.average_error + slack),
        ),
        (
            "NPG",
            "ε_approx",
            terms.eps_approx,
            "‖d*/ν‖∞",
            terms.density_ratio,
            terms.gap,
            terms.crude_bound,
        ),
    ]
    checks = [
        TABLE.bound(name, gap, bound, trivial=h, noise=at.noise) for name, *_, gap, bound in lines
    ]
    checks.append(TABLE.bound("D is at most C_∞", D, C))
    rows = [
        {
            "method": name,
            "error": error,
            "its size": _rounded(size),
            "coefficient": factor,
            "its value": value,
            "gap": _rounded(gap),
            "bound": _rounded(bound),
        }
        for name, error, size, factor, value, gap, bound in lines
    ]
    runs = {
        "AVI": avi,
        "API": api,
        "CPI": cpi,
        "NPG, theorem's step": natural.run,
        "NPG, large step": brisk,
    }
    curves = [Curve(name, run.iterations[1:], run.gap[1:]) for name, run in runs.items()]
    panel = Panel(
        "Table 2: the methods on the same features", "iteration t", GAP, curves, yscale="linear"
    )
    return Result(checks, [panel], values={"rows": rows})


def _rounded(value: float) -> float:
    """Rounding error, which differs between machines, as 0."""
    return value if value > 1e-9 else 0.0
