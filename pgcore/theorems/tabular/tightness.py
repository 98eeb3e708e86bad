"""Each tabular result as a target for the worst-case search."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import lambertw

from pgcore.gradient.constants import direct_smoothness, softmax_smoothness
from pgcore.gradient.derivatives import direct_hessian, softmax_hessian, step_at
from pgcore.gradient.methods import log_barrier_pg, npg, projected_pg
from pgcore.mdp.evaluation import evaluate, gap, mismatch
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array
from pgcore.regularizers import Simplex
from pgcore.theorems.checks import agarwal
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.search import Conjecture, Trial, worst_case
from pgcore.theorems.tabular import barrier, projected
from pgcore.theorems.tabular.bounds import (
    barrier_bound,
    barrier_iterations,
    mapping_bound,
    npg_bound,
    projected_bound,
    stationarity_bound,
    stationary_slope,
)
from pgcore.theorems.tabular.npg import RATE as NPG_RATE
from pgcore.theorems.tabular.npg import log_normalizer
from pgcore.theorems.tabular.smoothness import along_a_line, curvature, of_an_average

__all__ = ["SEARCH_TARGETS", "npg_tightness", "npg_tightness_in_horizon", "tabular_worst_case"]

Sides = tuple[Any, Any]


def _domination(trial: Trial) -> Sides:
    measured, ratio, slope = projected.domination_sides(trial.mdp, trial.policy, trial.mu)
    return measured, ratio * slope


def _projected_rate(trial: Trial) -> Sides:
    run = projected_pg(trial.mdp, steps=30, mu=trial.mu, init=trial.policy)
    bound = projected_bound(trial.mdp, mismatch(trial.mdp, trial.mu), run.iterations[1:])
    return np.minimum.accumulate(run.gap)[1:], bound


def _projected_step(trial: Trial) -> tuple[Array, Array, float, Array]:
    """The policy after one step, its gradient, ``||G||`` and the bound on its stationarity."""
    run = projected_pg(trial.mdp, steps=1, mu=trial.mu, init=trial.policy)
    norm = float(np.linalg.norm(run.theta - trial.policy)) / run.eta
    gradient = projected.feasible_gradient(trial.mdp, run.theta, trial.mu)
    return run.theta, gradient, norm, stationarity_bound(trial.mdp, run.eta, norm)


def _stationarity(trial: Trial) -> Sides:
    policy, gradient, _, bound = _projected_step(trial)
    return projected.stationarity(policy, gradient), bound


def _normal_cone(trial: Trial) -> Sides:
    policy, gradient, _, bound = _projected_step(trial)
    return Simplex().residual(policy, gradient), bound


def _mapping(trial: Trial) -> Sides:
    return _projected_step(trial)[2], mapping_bound(trial.mdp, trial.policy, trial.mu, 1)


def _made_stationary(trial: Trial) -> Trial:
    """Swap in the rewards that put the policy on the edge of Theorem 5.2's hypothesis.

    The trial's own rewards give the gradient's direction, and equation 14 is solved for the
    advantage, which then serves as the reward. ``scale`` is the barrier's weight.
    """
    mdp, mu, policy, lam = trial
    direction = mdp.r - mdp.r.mean(axis=1, keepdims=True)
    wanted = direction * stationary_slope(mdp, lam) / (np.linalg.norm(direction) + 1e-12)
    from_barrier = barrier.barrier_objective(mdp.replace(r=0 * mdp.r), np.log(policy), mu, lam)[1]
    advantage = (wanted - from_barrier) / (
        mdp.horizon * step_at(mdp, policy, mu).visitation[:, None] * policy
    )
    span = np.ptp(advantage) or 1
    return Trial(mdp.replace(r=(advantage - advantage.min()) / span), mu, policy, lam / span)


def _barrier_stationarity(trial: Trial) -> Sides:
    mdp, mu, policy, lam = _made_stationary(trial)
    return gap(mdp, policy), barrier_bound(mdp, lam, mismatch(mdp, mu))


def _barrier_rate(trial: Trial) -> Sides:
    epsilon = trial.scale / (1 + trial.scale)
    run = log_barrier_pg(trial.mdp, steps=2000, mu=trial.mu, tol=epsilon, record=[])
    return run.steps, barrier_iterations(trial.mdp, epsilon, mismatch(trial.mdp, trial.mu))


def _improvement(trial: Trial) -> Sides:
    mdp, before = trial.mdp, evaluate(trial.mdp, trial.policy)
    after = evaluate(mdp, npg(mdp, steps=1, eta=trial.scale, init=trial.policy).policy)
    _, least = log_normalizer(mdp, np.log(trial.policy), before.advantage, trial.scale)
    return trial.mu @ least, trial.mu @ (after.v - before.v)


def _npg_rate(trial: Trial) -> Sides:
    run = npg(trial.mdp, steps=1000, eta=trial.scale / trial.mdp.horizon**2)
    return run.gap[1:], npg_bound(trial.mdp, run.eta, run.iterations[1:])


def _line(trial: Trial) -> Sides:
    theta = np.log(trial.policy)
    return along_a_line(trial.mdp, theta, softmax_hessian(trial.mdp, theta, mu=trial.mu))


def _softmax_curvature(trial: Trial) -> Sides:
    hessian = softmax_hessian(trial.mdp, np.log(trial.policy), mu=trial.mu, lam=trial.scale)
    return curvature(hessian), softmax_smoothness(trial.mdp, trial.scale)


#: The results that `tabular_worst_case` can search, each as a conjecture.
SEARCH_TARGETS: dict[str, Conjecture] = {
    "Lemma 4.1": _domination,
    "Theorem 4.1": _projected_rate,
    "Proposition B.1": _stationarity,
    "Theorem 5.2": _barrier_stationarity,
    "Corollary 5.1": _barrier_rate,
    "Lemma 5.2": _improvement,
    "Theorem 5.3": _npg_rate,
    "Lemma D.1": lambda trial: of_an_average(2 * trial.mdp.r[0] - 1, np.log(trial.policy[0])),
    "Lemma D.2": _line,
    "Lemma D.3": lambda trial: (
        curvature(direct_hessian(trial.mdp, trial.policy, mu=trial.mu)),
        direct_smoothness(trial.mdp),
    ),
    "Lemma D.4": _softmax_curvature,
    "Theorem E.1": _mapping,
    "Theorem E.2": _normal_cone,
}


def tabular_worst_case(result: str, **search: Any) -> Result:
    """`worst_case` aimed at one result, such as ``"Theorem 5.3"``; the options are the search's."""
    if result not in SEARCH_TARGETS:
        raise ValueError(
            f"there is no search for {result!r}; choose from {', '.join(SEARCH_TARGETS)}"
        )
    found = worst_case(SEARCH_TARGETS[result], claim=agarwal(result), **search)
    if result != "Theorem 5.2":
        return found
    values = {**found.values, "trial": _made_stationary(found.values["trial"])}
    return Result(found.checks, found.panels, values=values)


def npg_tightness_in_horizon(*, horizons: Sequence[float] = (2, 10, 100, 1000, 10_000)) -> Result:
    """Theorem 5.3 on a cliff with two actions: the ratio climbs toward 1 as ``h`` grows.

    One action stays and pays 1, and the other ends all reward. With ``p`` the chance of staying,
    the logit rises at about ``eta h / (1 - p)``, so it blows up at ``t = log 2 / (eta h)``. Until
    then the gap is nearly ``h``, which is what ``log 2 / (eta t)`` promises.
    """
    ratios = []
    for h in horizons:
        mdp = MDP([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 0], [0, 0]], 1 - 1 / h, [1, 0])
        eta, steps = 0.01 / h**2, round(200 * h)
        run = npg(mdp, steps=steps, eta=eta, record=np.linspace(0, steps, 5000).round())
        ratios.append((run.gap[1:] / npg_bound(mdp, eta, run.iterations[1:])).max())
    curves = [
        Curve("measured, with A = 2", horizons, ratios, "marked"),
        Curve("the bound", horizons, 1, "guide"),
    ]
    panel = Panel(
        "And as the horizon grows", "horizon h", "largest gap ÷ bound", curves, yscale="linear"
    )
    return Result([NPG_RATE.bound("the largest ratio on the cliff", ratios, 1)], [panel])


def npg_tightness(*, actions: Sequence[int] = (2, 3, 10, 100, 1000, 10_000, 100_000)) -> Result:
    """Theorem 5.3 on one good arm among ``A``: the ratio climbs toward 1 as ``A`` grows.

    With small steps, ``x = eta t`` gives the gap ``(A - 1)/(e^x + A - 1)``. Its product with ``x``
    peaks at Lambert's ``W((A - 1)/e)``, so the ratio tends to ``W((A - 1)/e) / log A``.
    """
    eta, ratios = 0.02, []
    for A in actions:
        mdp = bandit(rewards=np.arange(A) == 0, gamma=0)
        steps = round((np.log(A) + 1) / eta)
        run = npg(mdp, steps=steps, eta=eta, record=np.arange(steps))
        ratios.append((run.gap[1:] / npg_bound(mdp, eta, run.iterations[1:])).max())

    def limit(A: Array) -> Array:
        return lambertw((A - 1) / math.e).real / np.log(A)

    counts, far = np.array(actions, float), np.logspace(np.log10(2), 30, 200)
    checks = [
        NPG_RATE.bound("the largest ratio on one good arm among A", ratios, 1),
        NPG_RATE.identity(
            "it follows W((A − 1)/e)/(log A + η)",
            ratios,
            limit(counts) / (1 + eta / np.log(counts)),
            tolerance=eta**2,
            reason="up to the spacing of the steps",
        ),
    ]
    curves = [
        Curve("measured", counts, ratios, "points"),
        Curve("W((A − 1)/e) / log A", far, limit(far), "bound"),
        Curve("the bound", far, 1, "guide"),
    ]
    panel = Panel(
        "Theorem 5.3 is sharp as A grows",
        "actions A",
        "largest gap ÷ bound",
        curves,
        yscale="linear",
    )
    return Result(checks, [panel])
