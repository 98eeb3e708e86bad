"""Optimal values and an optimal policy."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgcore.mdp.model import MDP, once_per_mdp
from pgcore.mdp.solvers.dense_optimum import solve_dense
from pgcore.mdp.solvers.sparse_optimum import solve_sparse
from pgcore.numerics.inputs import EPSILON, Array, read_only
from pgcore.numerics.jit import kernel

__all__ = ["Solution", "solve"]

_TIE = 64 * EPSILON
_ALWAYS_DENSE = 64


class Solution(NamedTuple):
    """Read-only ``v[s]``, ``q[s, a]``, and a deterministic optimal ``policy[s, a]``."""

    v: Array
    q: Array
    policy: Array
    #: ``max Q* - Q*``, exactly 0 for every action that ties with the best.
    regret: Array


@once_per_mdp
def solve(mdp: MDP) -> Solution:
    """The optimal values, to rounding, and an optimal policy.

    Of the available actions within 64 ulps of the best, the policy takes the lowest. Up to 1,200
    states even a tiny value keeps its digits; in a larger sparse MDP, rounding is measured against
    the largest value. The MDP remembers the result.

    >>> import pgcore as pg
    >>> solution = pg.solve(pg.examples.bandit(rewards=[0, 1, 1], gamma=0.5))
    >>> solution.v.tolist(), solution.policy.tolist()
    ([2.0], [[0.0, 1.0, 0.0]])
    """
    P, S = mdp.transitions, mdp.n_states
    if S <= _ALWAYS_DENSE or _is_filled(P):
        if not isinstance(P, np.ndarray):
            P = P.toarray()
            P.flags.writeable = False
        v, future = solve_dense(P, mdp.r, mdp.gamma)
    else:
        P = P if mdp.is_sparse else sparse.csr_array(P)
        r = mdp.r if mdp.available.all() else read_only(np.where(mdp.available, mdp.r, -np.inf))
        v, future = solve_sparse(P, r, mdp.gamma)
    # Rounding scales with gamma P |v|, which differs in size from the future only if signs mix.
    size = (P @ (mdp.gamma * np.abs(v))).reshape(mdp.shape) if v.min() < 0 < v.max() else future
    solution = Solution(*_break_ties(future, size, mdp.r, mdp.available))
    for array in solution:
        array.setflags(write=False)
    return solution


def _is_filled(P: Any) -> bool:
    """Whether a dense matrix is worth keeping dense, judged from a few of its rows."""
    if not isinstance(P, np.ndarray):
        return False
    sample = P[:: len(P) // 8 | 1]
    return int(np.count_nonzero(sample)) > sample.size / 10


@kernel
def _break_ties(
    future: Array, size: Array, r: Array, available: NDArray[np.bool_]
) -> tuple[Array, Array, Array, Array]:
    """The fields of a ``Solution``, from ``future = gamma P v``, whose memory is reused."""
    S, A = r.shape
    v, q, policy, regret = np.empty(S), np.empty((S, A)), np.empty((S, A)), future
    for s in range(S):
        best, value = 0, -np.inf
        for a in range(A):
            q[s, a], policy[s, a] = r[s, a] + future[s, a], 0
            offer = q[s, a] if available[s, a] else -np.inf
            best, value = (a, offer) if offer > value else (best, value)
        v[s], terms = value, abs(r[s, best]) + abs(size[s, best])
        for a in range(A - 1, -1, -1):
            shortfall, own_terms = value - q[s, a], abs(r[s, a]) + abs(size[s, a])
            tied = shortfall <= _TIE * (terms if terms > own_terms else own_terms) + 1e-300
            regret[s, a] = 0.0 if tied else shortfall
            best = a if tied & available[s, a] else best
        policy[s, best] = 1
    return v, q, policy, regret
