"""The bounds of Sections 4 and 5, each as its equation, in the rewards' own units.

The paper takes rewards in [0, 1], so a bound on a value carries a factor of the reward span.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import direct_smoothness
from pgcore.mdp.evaluation import gap
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, Indices

__all__ = ["barrier_bound", "barrier_iterations", "npg_bound", "projected_bound"]


def projected_bound(mdp: MDP, mismatch: float, t: ArrayLike) -> Array:
    """Theorem 4.1, solved for the best gap up to step ``t``: ``8 sqrt(gamma S A / t) D h^3``."""
    size = mdp.gamma * mdp.n_states * mdp.n_actions
    return 8 * np.sqrt(size / np.asarray(t, float)) * mismatch * mdp.horizon**3 * mdp.span


def stationarity_bound(mdp: MDP, eta: float, mapping_norm: ArrayLike) -> Array:
    """Proposition B.1 and Theorem E.2: ``(1 + eta beta) ||G||``."""
    return (1 + eta * direct_smoothness(mdp)) * np.asarray(mapping_norm)


def mapping_bound(mdp: MDP, first_policy: Array, mu: ArrayLike | None, t: ArrayLike) -> Array:
    """Theorem E.1's bound on the smallest ``||G||`` before step ``t``."""
    headroom = gap(mdp.replace(rho=mdp.as_start(mu)), first_policy)
    return np.sqrt(2 * direct_smoothness(mdp) * headroom / np.asarray(t, float))


def least_chain_mismatch(H: Indices) -> Array:
    """Remark 4.2, repaired: on the chain, ``||d* / d||`` is at least ``3^H / (8 (H + 1))``."""
    return 3.0**H / (8 * (H + 1))


def stationary_slope(mdp: MDP, lam: float) -> float:
    """The gradient norm that Theorem 5.2 counts as stationary: ``lam / (2 S A)``."""
    return lam / (2 * mdp.r.size)


def barrier_bound(mdp: MDP, lam: ArrayLike, mismatch: float) -> Array:
    """Theorem 5.2's bound on the gap of a nearly stationary point: ``2 lam h D``."""
    return 2 * np.asarray(lam) * mdp.horizon * mismatch


def barrier_iterations(mdp: MDP, epsilon: float, mismatch: float) -> float:
    """Corollary 5.1's count of steps: ``320 S^2 A^2 D^2 h^6 / epsilon^2``."""
    return 320 * (mdp.r.size * mismatch * mdp.horizon**3 * mdp.span / epsilon) ** 2


def npg_bound(mdp: MDP, eta: float, t: ArrayLike) -> Array:
    """Theorem 5.3's bound on the gap after ``t`` steps: ``log A / (eta t) + h^2 / t``."""
    return (math.log(mdp.n_actions) / eta + mdp.horizon**2 * mdp.span) / np.asarray(t, float)
