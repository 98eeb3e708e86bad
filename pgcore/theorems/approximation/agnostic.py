"""Theorems 6.1 and 6.2: the gap, split into optimization, estimation and transfer."""

import math
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np

from pgcore.approximation.critics import Critic, least_squares_critic
from pgcore.approximation.errors import Iterate, fit_errors
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array
from pgcore.theorems.approximation.bounds import (
    approximation_term,
    error_term,
    estimation_term,
    regret_bound,
)
from pgcore.theorems.approximation.instance import Choices, Instance, Measured, instance_of, up_to
from pgcore.theorems.approximation.regret import smoothness_check
from pgcore.theorems.checks import Check, Claim, agarwal
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.instances import separate_states
from pgcore.theorems.panels import GAP
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["npg_agnostic", "q_npg_agnostic"]

Q_NPG, NPG, CRUDE = map(agarwal, ("Theorem 6.1", "Theorem 6.2", "Corollary 6.1"))
HEADLINE = "smallest gap in T steps"


class Terms(NamedTuple):
    """One run against its bound, or several in arrays. Each error is its largest over the run."""

    gap: Any
    optimization: Any
    estimation: Any
    transfer: Any
    #: Corollary 6.1's replacement for ``transfer``.
    approximation: Any
    kappa: Any
    eps_stat: Any
    eps_bias: Any
    eps_approx: Any
    density_ratio: Any

    @property
    def bound(self) -> float:
        return self.optimization + self.estimation + self.transfer

    @property
    def crude_bound(self) -> float:
        return self.optimization + self.estimation + self.approximation


def terms_of(measured: Measured) -> Terms:
    """Measure every quantity of the theorem. A realized sequence satisfies it on its own."""
    at, h = measured.instance, measured.instance.mdp.horizon
    errors = fit_errors(measured.run, comparator=at.comparator)
    kappa, ratio = errors.kappa.max(), errors.density_ratio
    require(kappa < math.inf, "κ is infinite: ν misses a direction that the comparator needs")
    stat, bias, approx = (
        float(e.max()) if e.max() > floor * h**2 else 0.0  # rounding, which a root would magnify
        for e, floor in (
            (errors.excess_risk, 1e-14),
            (errors.transfer_error, 1e-22),
            (errors.approximation_error, 0),
        )
    )
    return Terms(
        gap=errors.gap.min(),
        optimization=h * float(regret_bound(at, measured.run.eta, measured.run.steps)),
        estimation=estimation_term(at, kappa, stat),
        transfer=error_term(at, bias),
        approximation=approximation_term(at, ratio, approx),
        kappa=kappa,
        eps_stat=stat,
        eps_bias=bias,
        eps_approx=approx,
        density_ratio=ratio,
    )


def _without_transfer_error(claim: Claim) -> Check:
    mdp, features = separate_states([[1, 0], [0, 1]], gamma=0), np.tile(np.eye(2), (2, 1, 1))
    at = instance_of(
        mdp, centred=claim is NPG, features=features, radius=1, nu=[[0.0, 0.0], [0.5, 0.5]]
    )
    terms = terms_of(at.measure(30))
    return claim.control(
        "ε_approx in place of ε_bias breaks the bound",
        terms.gap,
        terms.optimization + terms.estimation + error_term(at, terms.eps_approx),
        reason="two states with the same features and opposite rewards; ν sees the wrong one",
    )


@theorem(Q_NPG, HEADLINE, control=partial(_without_transfer_error, Q_NPG))
def q_npg_agnostic(
    mdp: MDP,
    *,
    steps: int | None = None,
    batch: int | None = None,
    critic: Critic = least_squares_critic,
    **choices: Unpack[Choices],
) -> Result:
    """Theorem 6.1 and Corollary 6.1, with a run of Q-NPG for each of several ``T``.

    Parameters
    ----------
    mdp
        Its rewards are shifted and scaled into [0, 1], and every quantity is in those units.
    steps
        The largest ``T``; by default up to 1,000, as ``budget`` allows.
    batch, critic, nu, seed
        As for `q_npg`.
    features
        A name that ``features.named`` knows, an array or a policy class; ``tabular`` by default.
    radius
        ``W``; by default the longer of the fits to the uniform and the optimal policy's values.
    comparator
        The policy to compete with; the optimal one by default.
    budget
        The work that the default ``steps`` may take, in exact steps on a five-state MDP.

    Examples
    --------
    >>> import pgcore as pg
    >>> mdp, features = pg.features.linear_mdp()
    >>> q_npg_agnostic(mdp, features=features, steps=100).status
    'holds'
    """
    return _agnostic(instance_of(mdp, centred=False, **choices), steps, batch, critic)


@theorem(NPG, HEADLINE, control=partial(_without_transfer_error, NPG))
def npg_agnostic(
    mdp: MDP,
    *,
    steps: int | None = None,
    batch: int | None = None,
    critic: Critic = least_squares_critic,
    **choices: Unpack[Choices],
) -> Result:
    """Theorem 6.2, for any smooth policy class. The options are those of `q_npg_agnostic`."""
    return _agnostic(instance_of(mdp, centred=True, **choices), steps, batch, critic)


def _agnostic(at: Instance, steps: int | None, batch: int | None, critic: Critic) -> Result:
    centred, linear, h = at.setting.centred, at.setting.features is not None, at.mdp.horizon
    claim = NPG if centred else Q_NPG if linear else agarwal("Remark 6.9")
    T = up_to(at.steps(steps, batch, runs=2), 6)
    runs = [at.measure(int(n), batch=batch, critic=critic) for n in T]
    rows = [terms_of(measured) for measured in runs]
    terms, last = Terms._make(np.transpose(rows)), rows[-1]
    shared: Any = {"noise": at.noise, "sampled": batch is not None}
    checks = [claim.bound(HEADLINE, terms.gap, terms.bound, trivial=h, reason=at.caveat, **shared)]
    if claim is Q_NPG:
        checks += _corollary(terms, at, **shared)
    shorter = runs[-2:][0]
    checks += _sharp_steps(shorter, claim, batch is None and critic is least_squares_critic)
    if claim is not Q_NPG:
        checks.append(smoothness_check(shorter))
    title, kind = claim.reference.split(", ")[-1], type(at.setting.policies).__name__
    trivial = Curve("trivial bound", T, h, "guide")
    bounds = [Curve("measured", T, terms.gap, "marked"), Curve(title, T, terms.bound, "bound")]
    if claim is Q_NPG:
        bounds.append(Curve("Corollary 6.1", T, terms.crude_bound, "bound"))
    parts = [
        Curve(name if np.any(term) else f"{name} (zero)", T, term, "marked")
        for name, term in zip(Terms._fields[1:4], terms[1:4], strict=True)
    ]
    panels = [
        Panel(
            f"{runs[0].run.label}, {kind}: the smallest gap",
            "iterations T",
            GAP,
            [*bounds, trivial],
        ),
        Panel("The bound's three terms", "iterations T", "size of the term", [*parts, trivial]),
    ]
    values = {"T": int(T[-1]), "W": at.radius, "β": runs[-1].instance.beta, "κ": last.kappa}
    values |= {"ε_stat": last.eps_stat, "ε_bias": last.eps_bias, "‖d*/ν‖∞": last.density_ratio}
    return Result(checks, panels, runs[-1].run, values)


def _corollary(terms: Terms, at: Instance, **shared: Any) -> list[Check]:
    h, names = at.mdp.horizon, (HEADLINE, "ε_bias ≤ h ‖d*/ν‖∞ ε_approx")
    if np.isinf(terms.density_ratio).any():
        return [CRUDE.inapplicable(names[0], "ν misses a pair that d* visits")]
    carried = h * terms.density_ratio * terms.eps_approx
    return [
        CRUDE.bound(names[0], terms.gap, terms.crude_bound, trivial=h, **shared),
        CRUDE.bound(
            names[1], terms.eps_bias, carried, noise=1e-14 * h**2, sampled=shared["sampled"]
        ),
    ]


def _sharp_steps(measured: Measured, claim: Claim, exact: bool) -> list[Check]:
    """The three facts that carry the estimation error from ``d_t`` to ``d*``."""
    at, d_star = measured.instance, measured.against.d_star
    nu, centred = at.setting.nu.ravel(), at.setting.centred

    def probe(it: Iterate) -> Array:
        # An exact critic leaves no miss to weigh, so weigh its whole prediction.
        return (it.taken if exact else it.taken - it.best) ** 2

    far, near, on_policy, kappa, distance, excess = measured.series(
        lambda it: d_star @ probe(it),
        lambda it: nu @ probe(it),
        lambda it: it.visited @ probe(it),
        "kappa",
        lambda it: it.visited @ (it.taken - it.best) ** 2,
        lambda it: it.visited @ (it.taken - it.targets) ** 2 - it.loss(it.visited),
    )
    shared: Any = {"noise": at.loss_noise, "sampled": measured.run.transitions > 0}
    risk, condition = map(
        agarwal, ["Assumption 6.5"] * 2 if centred else ["Assumption 6.1", "Assumption 6.2"]
    )
    checks = [
        condition.bound(
            "a squared prediction grows at most κ-fold from ν to d*",
            far,
            kappa * near * (1 + 1e-6),
            **shared,
        ),
        claim.bound("and at most h-fold from d_t to ν", near, at.mdp.horizon * on_policy, **shared),
    ]
    if not exact:
        return [
            *checks,
            risk.bound("the excess risk bounds the distance from w*", distance, excess, **shared),
        ]
    update = agarwal("Equation 21" if centred else "Equation 20")
    return [
        *checks,
        update.identity("the exact fit has no excess risk", excess, 0, scale=1e9 * at.loss_noise),
    ]
