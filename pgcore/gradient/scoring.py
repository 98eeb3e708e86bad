"""The gap of an iterate, for loops."""

from typing import Any, NamedTuple

import numpy as np

from pgcore.mdp.model import MDP, once_per_mdp
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import EPSILON, Array
from pgcore.numerics.jit import formula
from pgcore.numerics.vectors import dot


class Scoring(NamedTuple):
    """The optimum that a run is measured against."""

    rho: Array
    optimal_value: float
    regret: Array
    #: Below this, subtracting two values leaves too few digits of the gap.
    small_gap: float
    scratch: Array

    @classmethod
    def of(cls, mdp: MDP) -> "Scoring":
        return cls(*_optimum(mdp), np.empty(mdp.n_states))


@once_per_mdp
def _optimum(mdp: MDP) -> tuple[Array, float, Array, float]:
    solution = solve(mdp)
    small_gap = 1e10 * EPSILON * mdp.horizon**2 * float(np.abs(mdp.r).max()) + 1e-300
    return mdp.rho, float(mdp.rho @ solution.v), solution.regret.copy(), small_gap


@formula
def accurate_gap(scoring: Scoring, evaluator: Any, policy: Array, value: float) -> float:
    """The gap of the policy that was just evaluated. A small one costs a further solve."""
    if scoring.optimal_value - value >= scoring.small_gap:
        return scoring.optimal_value - value
    # By the performance difference lemma, the gap is the value of the regrets as rewards.
    evaluator.value_of(policy, scoring.regret, scoring.scratch)
    return dot(scoring.rho, scoring.scratch)


@formula
def value_and_gap(scoring: Scoring, evaluator: Any, policy: Array) -> tuple[float, float]:
    """Both, for the policy that was just evaluated."""
    value = dot(scoring.rho, evaluator.v)
    return value, accurate_gap(scoring, evaluator, policy, value)
