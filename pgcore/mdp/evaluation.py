"""What a policy is worth, and where it goes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.mdp.model import MDP, as_mdp, once_per_mdp
from pgcore.mdp.solvers.planning import evaluated
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import Array

__all__ = ["Values", "evaluate", "gap", "mismatch", "visitation"]


class Values(NamedTuple):
    """A policy's ``v[s]``, ``q[s, a]`` and ``advantage[s, a]``, in the rewards' own units."""

    v: Array
    q: Array
    advantage: Array


def evaluate(mdp: MDP, policy: ArrayLike) -> Values:
    """The exact values of ``policy[s, a]``.

    >>> import pgcore as pg
    >>> bandit = pg.examples.bandit(rewards=[1, 0], gamma=0.5)
    >>> pg.evaluate(bandit, [[0.75, 0.25]]).advantage.tolist()
    [[0.25, -0.75]]
    """
    evaluator = evaluated(mdp, as_mdp(mdp).as_policy(policy))
    return Values(evaluator.v, evaluator.q, evaluator.advantage)


def visitation(mdp: MDP, policy: ArrayLike, start: ArrayLike | None = None) -> Array:
    """The discounted state distribution ``d(s) = (1 - gamma) sum_t gamma^t Pr(s_t = s)``.

    The first state is drawn from ``start``, which defaults to ``mdp.rho``.
    """
    origin = as_mdp(mdp).rho if start is None else mdp.as_start(start, "start")
    return visited_from(mdp, mdp.as_policy(policy), origin)


def visited_from(mdp: MDP, policy: Array, start: Array) -> Array:
    """`visitation`, on arguments that are known to be sound."""
    return evaluated(mdp, policy, start, r=np.zeros(mdp.shape)).visitation


@once_per_mdp
def optimal_visitation(mdp: MDP) -> Array:
    """``d*``, the optimal policy's visitation from ``mdp.rho``; read-only, since it is shared."""
    visited = visitation(mdp, solve(mdp).policy)
    visited.setflags(write=False)
    return visited


def gap(mdp: MDP, policy: ArrayLike) -> float:
    """``V*(rho) - V(rho)``, by the performance difference lemma, so a tiny gap keeps its digits."""
    return float(evaluated(mdp, as_mdp(mdp).as_policy(policy), r=solve(mdp).regret).v @ mdp.rho)


def mismatch(mdp: MDP, mu: ArrayLike | None = None, *, policy: ArrayLike | None = None) -> float:
    """The distribution mismatch coefficient ``max_s d(s) / mu(s)`` of Definition 3.1.

    ``d`` is the visitation from ``mdp.rho`` of ``policy``, by default the optimal one; ``mu``
    defaults to uniform. The coefficient is infinite if ``mu`` misses a visited state.
    """
    visited = optimal_visitation(mdp) if policy is None else visitation(mdp, policy)
    return density_ratio(visited, mdp.as_start(mu))


def density_ratio(top: Array, bottom: Array) -> float:
    """``max top / bottom``, where 0/0 counts as 0."""
    with np.errstate(divide="ignore", over="ignore"):
        return float((top[top > 0] / bottom[top > 0]).max())
