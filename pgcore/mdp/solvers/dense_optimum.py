"""Optimal values of a small or dense MDP."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from pgcore.mdp.solvers.operators import DenseOperator
from pgcore.numerics.elimination import DenseLU
from pgcore.numerics.inputs import EPSILON, Array, Indices
from pgcore.numerics.jit import interpreted, kernel
from pgcore.numerics.vectors import dot

# Up to this size factoring is cheaper than value iteration.
_ALWAYS_FACTOR = 24
# From this many entries of P on, NumPy's threads are worth leaving compiled code for.
_WORTH_THREADS = 200_000


def solve_dense(P: Array, r: Array, gamma: float) -> tuple[Array, Array]:
    """The optimal ``v``, and ``gamma P v``."""
    if P.size < _WORTH_THREADS:
        return _solve_compiled(P, r, gamma)
    threaded = SimpleNamespace(rows=P, apply=partial(np.matmul, P))
    return interpreted(_iterate_policies)(threaded, r, gamma)


@kernel
def _solve_compiled(P: Array, r: Array, gamma: float) -> tuple[Array, Array]:
    return _iterate_policies(DenseOperator(P), r, gamma)


@kernel
def _iterate_policies(P: Any, r: Array, gamma: float) -> tuple[Array, Array]:
    """Policy iteration, unless value iteration gets there first."""
    S, A = r.shape
    v, choice = _iterate_values(P.rows, r, gamma, 60 if S > _ALWAYS_FACTOR else 1)
    future, discounted = np.empty(S * A), np.empty(S)
    turn, slack, size = 0 if S > _ALWAYS_FACTOR else 1, 16 * EPSILON, future
    while True:
        if turn:
            _evaluate(P.rows, r, gamma, choice, v)
        mixed_signs = _scale(discounted, gamma, v, False)
        P.apply(discounted, future)
        if mixed_signs:  # values can cancel, and rounding scales with P |v|
            size = np.empty(S * A)
            _scale(discounted, gamma, v, True)
            P.apply(discounted, size)
        switched, solved = _improve(r, future, size if mixed_signs else future, slack, v, choice)
        if not switched and (turn or solved):
            return v, future.reshape(S, A)
        turn += 1
        if turn > S + 20:  # rounding makes ties alternate
            slack = min(2 * slack, 64 * EPSILON / (1 - gamma))


@kernel(allocates=False)
def _scale(out: Array, factor: float, v: Array, absolute: bool) -> bool:
    """Write ``factor * v`` or ``factor * |v|``, and say if ``v`` has both signs."""
    negative = positive = False
    for s in range(len(v)):
        out[s] = factor * (abs(v[s]) if absolute else v[s])
        negative, positive = negative or v[s] < 0, positive or v[s] > 0
    return negative and positive


@kernel
def _evaluate(P: Array, r: Array, gamma: float, choice: Indices, v: Array) -> None:
    S, A = r.shape
    entries, work = np.empty(S * S), np.empty(S + 2, np.int32)
    factors = DenseLU(entries, entries.reshape(S, S), work)
    for s in range(S):
        v[s], row = r[s, choice[s]], P[s * A + choice[s]]
        for n in range(S):
            factors.matrix[s, n] = (n == s) - gamma * row[n]
    factors.factor()
    factors.solve(v)


@kernel(allocates=False)
def _improve(
    r: Array, future: Array, size: Array, slack: float, v: Array, choice: Indices
) -> tuple[bool, bool]:
    """Take each action that wins by more than rounding. Say if one did, and if ``v`` was exact."""
    (S, A), switched, solved = r.shape, False, True
    for s in range(S):
        kept = choice[s]
        q = r[s, kept] + future[s * A + kept]
        noise = slack * (abs(r[s, kept]) + abs(size[s * A + kept])) + 1e-300
        solved &= abs(q - v[s]) <= noise
        for a in range(A):
            if r[s, a] + future[s * A + a] > q + noise:
                choice[s], q, switched = a, r[s, a] + future[s * A + a], True
    return switched, solved


@kernel(reorder=True)
def _iterate_values(P: Array, r: Array, gamma: float, passes: int) -> tuple[Array, Indices]:
    """Value iteration from zero while it converges fast, extrapolating its constant part.

    ``ceiling + rise`` bounds each action's value, and an action that cannot win costs no product.
    """
    S, A = r.shape
    v, new, choice, ceiling = np.zeros(S), np.empty(S), np.zeros(S, np.int64), r.copy()
    spread, rise, rival = np.inf, 0.0, np.full(S, np.inf)  # the other actions' highest ceiling
    for turn in range(passes):
        low, high, top = np.inf, -np.inf, 0.0
        for s in range(S):
            kept = choice[s]
            best = r[s, kept] + (gamma * dot(P[s * A + kept], v) if turn else 0.0)
            ceiling[s, kept] = bar = best - rise
            if rival[s] > bar:
                rival[s] = -np.inf
                for a in range(A):
                    if ceiling[s, a] > bar:
                        q = r[s, a] + (gamma * dot(P[s * A + a], v) if turn else 0.0)
                        ceiling[s, a] = q - rise
                        if q > best:
                            rival[s], best, bar, choice[s] = max(rival[s], bar), q, q - rise, a
                    if a != choice[s] and ceiling[s, a] > rival[s]:
                        rival[s] = ceiling[s, a]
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
