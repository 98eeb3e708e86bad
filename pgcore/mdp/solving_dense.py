"""Optimal values of a small or dense MDP, in one compiled call."""

import numpy as np

from pgcore.numerics.elimination import DenseLU
from pgcore.numerics.inputs import EPSILON, Array, Indices
from pgcore.numerics.jit import kernel
from pgcore.numerics.vectors import dot

# Up to this size factoring is cheaper than value iteration.
_ALWAYS_FACTOR = 24


def solve_dense(P: Array, r: Array, gamma: float) -> tuple[Array, Array]:
    """The optimal ``q``, and ``gamma P |v|``, which is the scale of its rounding."""
    # Numba's dispatch is slower for a named tuple than for its arrays.
    return _iterate_policies(P, r, gamma, *DenseLU.allocate(len(r)))


@kernel
def _iterate_policies(
    P: Array, r: Array, gamma: float, entries: Array, matrix: Array, work: Indices
) -> tuple[Array, Array]:
    """Policy iteration, unless value iteration gets there first."""
    S, A = r.shape
    factors, q, size = DenseLU(entries, matrix, work), np.empty((S, A)), np.empty((S, A))
    v, choice = _iterate_values(P, r, gamma, 60 if S > _ALWAYS_FACTOR else 1)
    turn, slack = 0 if S > _ALWAYS_FACTOR else 1, 16 * EPSILON
    while True:
        if turn:
            for s in range(S):
                v[s], row = r[s, choice[s]], P[s * A + choice[s]]
                for n in range(S):
                    matrix[s, n] = (n == s) - gamma * row[n]
            factors.factor()
            factors.solve(v)
        _back_up(P, r, gamma, v, q, size)
        settled = True
        for s in range(S):
            kept = best = choice[s]
            noise = slack * (abs(r[s, kept]) + size[s, kept]) + 1e-300
            bar = q[s, kept] + noise
            for a in range(A):
                if q[s, a] > bar:
                    best, bar = a, q[s, a] + noise
            choice[s] = best
            settled &= best == kept and (turn > 0 or abs(q[s, kept] - v[s]) <= noise)
        if settled:
            return q, size
        turn += 1
        if turn > S + 20:  # rounding makes ties alternate
            slack = min(2 * slack, 64 * EPSILON / (1 - gamma))


@kernel(allocates=False, reorder=True)
def _back_up(P: Array, r: Array, gamma: float, v: Array, q: Array, size: Array) -> None:
    S, A = r.shape
    for s in range(S):
        for a in range(A):
            row, total, magnitude = P[s * A + a], 0.0, 0.0
            for n in range(S):
                total, magnitude = total + row[n] * v[n], magnitude + row[n] * abs(v[n])
            q[s, a], size[s, a] = r[s, a] + gamma * total, gamma * magnitude


@kernel(reorder=True)
def _iterate_values(P: Array, r: Array, gamma: float, passes: int) -> tuple[Array, Indices]:
    """Value iteration from zero while it converges fast, extrapolating its constant part.

    ``ceiling + rise`` bounds each action's value, and an action that cannot win costs no product.
    """
    S, A = r.shape
    v, new, choice, ceiling = np.zeros(S), np.empty(S), np.zeros(S, np.int64), r.copy()
    spread, rise = np.inf, 0.0
    for turn in range(passes):
        low, high, top = np.inf, -np.inf, 0.0
        for s in range(S):
            kept = choice[s]
            best = r[s, kept] + (gamma * dot(P[s * A + kept], v) if turn else 0.0)
            ceiling[s, kept] = bar = best - rise
            for a in range(A):
                if ceiling[s, a] > bar:
                    q = r[s, a] + (gamma * dot(P[s * A + a], v) if turn else 0.0)
                    ceiling[s, a] = q - rise
                    if q > best:
                        best, bar, choice[s] = q, q - rise, a
            new[s] = best
            low, high, top = min(low, best - v[s]), max(high, best - v[s]), max(top, abs(v[s]))
        shift = (low + high) / 2 * gamma / (1 - gamma)
        for s in range(S):
            v[s] = new[s] + shift
        # The next pass would shrink the spread as this one did.
        expected = (high - low) * ((high - low) / spread if turn else 1.0)
        if expected <= EPSILON * top or high - low > 0.6 * spread:
            break
        spread, rise = high - low, rise + gamma * (high + shift)
    return v, choice
