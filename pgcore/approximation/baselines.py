"""Table 2's baselines: approximate dynamic programming with exact least-squares fits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.regression import fit_to
from pgcore.approximation.setting import Setting
from pgcore.gradient.run import Run
from pgcore.gradient.scoring import Scoring, value_and_gap
from pgcore.mdp.evaluation import density_ratio
from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.inputs import Array, as_count, as_number, limit_dense
from pgcore.numerics.jit import kernel
from pgcore.numerics.pacing import chunks, recorded_iterations

__all__ = [
    "BaselineRun",
    "approximate_policy_iteration",
    "approximate_value_iteration",
    "concentrability",
    "conservative_policy_iteration",
]


class Options(TypedDict, total=False):
    """The options that the baselines share with ``q_npg``."""

    steps: int
    nu: ArrayLike | None
    record: ArrayLike | None


@dataclass(frozen=True, kw_only=True, repr=False)
class BaselineRun(Run):
    """A baseline's run. ``theta`` is the last fit, and each error is the largest over the steps."""

    #: The largest error of a fit at any pair.
    worst_error: float
    #: What acting greedily on a fit loses against its target, averaged over the fitted states.
    average_error: float


def approximate_value_iteration(
    mdp: MDP, features: Any, *, radius: float, **options: Unpack[Options]
) -> BaselineRun:
    """From ``Q = 0``, fit the last fit's Bellman backup under ``nu``; the policy is greedy.

    The arguments are those of `q_npg`. Without the ball the fits could diverge.
    """

    def backup(fitted: Array, q: Array) -> Array:
        return mdp.r + mdp.gamma * (mdp.transitions @ fitted.max(axis=1)).reshape(mdp.shape)

    return _fit_and_improve(mdp, features, "AVI", radius, target=backup, **options)


def approximate_policy_iteration(
    mdp: MDP, features: Any, *, radius: float, **options: Unpack[Options]
) -> BaselineRun:
    """From the uniform policy, fit ``Q`` under ``nu`` and switch to the fit's greedy policy.

    The arguments are those of `q_npg`.

    >>> import pgcore as pg
    >>> float(approximate_policy_iteration(*pg.features.linear_mdp(), radius=4, steps=5).gap[-1])
    0.0
    """
    return _fit_and_improve(mdp, features, "API", radius, **options)


def conservative_policy_iteration(
    mdp: MDP, features: Any, *, radius: float, eta: float | None = None, **options: Unpack[Options]
) -> BaselineRun:
    """Fit ``Q`` where the policy goes, and mix in a fraction ``eta`` of the fit's greedy policy.

    States are weighted by the policy's visitation from ``nu``'s states, and actions uniformly.
    ``eta`` defaults to ``1/sqrt(steps)``. The other arguments are those of `q_npg`.
    """
    if eta is None:
        eta = 1 / math.sqrt(as_count("steps", options.get("steps", 50)) or 1)
    eta = as_number("eta", eta, above=0, at_most=1)
    return _fit_and_improve(mdp, features, "CPI", radius, eta=eta, on_policy=True, **options)


def concentrability(mdp: MDP, mu: ArrayLike | None = None, *, steps: int = 200) -> float:
    """The largest ``Pr(s_t = s) / mu(s)`` from ``rho``, over states, times and all ways to act.

    ``mu`` defaults to uniform. If the chances still change after ``steps`` steps, later times are
    covered by letting any state start, which can only overestimate.
    """
    start, (S, A) = as_mdp(mdp).as_start(mu), mdp.shape
    limit_dense("The concentrability coefficient", S, A, S)
    reach, largest = np.eye(S), density_ratio(mdp.rho, start)  # reach[from, to], in t steps
    for _ in range(as_count("steps", steps, at_least=1)):
        reach, before = (mdp.transitions @ reach).reshape(S, A, S).max(axis=1), reach
        largest = max(largest, density_ratio(mdp.rho @ reach, start))
        later = density_ratio(reach.max(axis=0), start)
        if later <= largest * (1 + 1e-9) or (reach == before).all():
            return largest
    return later


def _fit_and_improve(
    mdp: MDP,
    features: Any,
    label: str,
    radius: float,
    *,
    target: Callable[[Array, Array], Array] = lambda fitted, q: q,
    eta: float = 1.0,
    on_policy: bool = False,
    steps: int = 50,
    nu: ArrayLike | None = None,
    record: ArrayLike | None = None,
) -> BaselineRun:
    setting, steps = Setting(mdp, features, nu, centred=False), as_count("steps", steps)
    if (table := setting.features) is None:
        raise ValueError("the baselines fit linear features, and take no other policy class")
    radius, iterations = as_number("radius", radius, above=0), recorded_iterations(steps, record)
    due, states = set(iterations.tolist()), setting.nu.sum(axis=1)
    at, scoring = evaluator_for(mdp, states if on_policy else None), Scoring.of(mdp)
    if not on_policy:
        fit = fit_to(table, setting.nu.ravel(), radius)
    w, fitted, policy = setting.initial, np.zeros(mdp.shape), mdp.uniform_policy()
    series, worst_error, average_error = [], 0.0, 0.0
    for t in (t for start, stop in chunks(steps + 1, label) for t in range(start, stop)):
        at.update(policy)
        if t in due:
            series.append(value_and_gap(scoring, at, policy))
        if t == steps:
            break
        y = target(fitted, at.q)
        if on_policy:
            states = np.maximum(at.visitation, 0)
            fit = fit_to(table, states.repeat(mdp.n_actions), radius)
        w = fit(y.ravel())
        fitted = table.dot(w).reshape(y.shape)
        error, shortfall = _mix_in_greedy(policy, eta, fitted, y, states)
        worst_error, average_error = max(worst_error, error), max(average_error, shortfall)
    value, gaps = np.array(series).T
    return BaselineRun(
        iterations=iterations,
        value=value,
        gap=gaps,
        policy=mdp.without_unavailable(policy),
        theta=w,
        eta=eta,
        label=label,
        worst_error=worst_error,
        average_error=average_error,
    )


@kernel(allocates=False)
def _mix_in_greedy(
    policy: Array, eta: float, fitted: Array, y: Array, states: Array
) -> tuple[float, float]:
    """Update the policy, and return the fit's two errors against its target ``y``.

    Actions that tie to within a fit's rounding share the mass, since rounding must not choose.
    """
    (S, A), rounding, error, shortfall = policy.shape, 0.0, 0.0, 0.0
    for value in fitted.flat:
        rounding = max(rounding, 1e-11 * abs(value))
    for s in range(S):
        bar, best, ties = -math.inf, -math.inf, 0
        for a in range(A):
            bar, best = max(bar, fitted[s, a] - rounding), max(best, y[s, a])
        for a in range(A):
            ties += fitted[s, a] >= bar
        for a in range(A):
            greedy = (fitted[s, a] >= bar) / ties
            policy[s, a] = (1 - eta) * policy[s, a] + eta * greedy
            error = max(error, abs(fitted[s, a] - y[s, a]))
            shortfall += states[s] * greedy * (best - y[s, a])
    return error, shortfall
