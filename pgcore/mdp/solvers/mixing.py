"""Values and visitations of a large chain that mixes quickly, by sweeps in the states' own order.

Such a chain damps every error but a constant in the values and the total of the visitation, which
are solved for after each sweep. It needs neither a good order nor a copy of the transitions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pgcore.mdp.solvers.sweeps import Rows, sweep
from pgcore.mdp.solvers.system import ROUNDING
from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel
from pgcore.numerics.vectors import total


class MixingChain:
    """``gamma P_policy``. A solution is ``None`` if the chain turns out to mix slowly."""

    def __init__(self, P: Rows, policy: Array, gamma: float) -> None:
        bounds, weights = P[0][:: policy.shape[1]].copy(), np.empty(len(P[1]))
        self._W = bounds, bounds[1:], P[1], weights
        self._leverage = _weigh(P, policy, gamma, weights) / (1 - gamma) / len(policy) ** 2

    def values(self, rewards: Array, guess: Array) -> Array | None:
        v = guess.copy()
        return v if _converges(_pull, *self._W, rewards, v, self._leverage) else None

    def visitation(self, restarts: Array, guess: Array, residual: Array) -> Array | None:
        d = guess.copy()
        return d if _converges(_push, *self._W, restarts, d, residual) else None


def _converges(step: Callable[..., float], *arguments: Any) -> bool:
    """Go on to rounding level for as long as five sweeps gain a digit."""
    seen = [np.inf] * 5
    while not (error := step(*arguments)) <= ROUNDING:
        if not error < seen[-5] / 10:
            return error <= 16 * ROUNDING
        seen.append(error)
    return True


@kernel(allocates=False, reorder=True)
def _weigh(P: Rows, policy: Array, gamma: float, weights: Array) -> float:
    """Write each transition's weight, and total those that a sweep meets before their update."""
    (starts, successors, probabilities), (S, A), stale = P, policy.shape, 0.0
    for s in range(S):
        for a in range(A):
            for n in range(starts[s * A + a], starts[s * A + a + 1]):
                weights[n] = gamma * policy[s, a] * probabilities[n]
        for n in range(starts[s * A], starts[s * A + A]):
            stale += weights[n] if successors[n] >= s else 0.0
    return stale


@kernel(allocates=False)
def _pull(
    bounds: Indices,
    ends: Indices,
    columns: Indices,
    weights: Array,
    rewards: Array,
    v: Array,
    leverage: float,
) -> float:
    """Sweep, shift by the constant error that this shows, and return the relative change."""
    least, greatest, change = sweep(bounds, ends, columns, weights, rewards, v, False)
    top = 1e-300
    for s in range(len(v)):
        top, v[s] = abs(v[s]) if abs(v[s]) > top else top, v[s] + leverage * change
    return max(greatest, -least) / top


@kernel(allocates=False, reorder=True)
def _push(
    bounds: Indices,
    ends: Indices,
    columns: Indices,
    weights: Array,
    restarts: Array,
    d: Array,
    residual: Array,
) -> float:
    """Pass each state's residual on to its successors, rescale, and return what is left in all."""
    for s in range(len(d)):
        mass, residual[s] = residual[s], 0.0
        d[s] += mass
        for n in range(bounds[s], ends[s]):
            residual[columns[n]] += mass * weights[n]
    excess, left = total(residual) / (total(restarts) - total(residual)), 0.0
    for s in range(len(d)):
        d[s] += excess * d[s]
        residual[s] += excess * (residual[s] - restarts[s])
        left += abs(residual[s])
    return left
