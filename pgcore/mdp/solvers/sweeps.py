"""The compiled passes over a sparse policy's Bellman equation, ``x = b + W x``."""

from typing import TypeAlias

import numpy as np

from pgcore.numerics.compiler import prefetch
from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel

#: A CSR matrix: where its rows start, their successors, and their probabilities.
Rows: TypeAlias = tuple[Indices, Indices, Array]
#: Where each row of ``W`` starts and ends, its columns and weights, its entry of ``b``, the factor
#: that solves for its self-loop, and its weight on the states that a sweep reaches later.
Weights: TypeAlias = tuple[Indices, Indices, Indices, Array, Array, Array, Array]

# Scattered rows are fetched this many states before their turn, and their places twice as early.
_LEAD = 8


@kernel
def pick(x: Array, indices: Indices) -> Array:
    """``x[indices]``. NumPy would first widen and check the indices, at twice the cost."""
    picked = np.empty(len(indices))
    for i in range(len(indices)):
        picked[i] = x[indices[i]]
    return picked


@kernel
def downstream_first(P: Rows, rows: Indices, preferred: Indices) -> tuple[Indices, Indices]:
    """An order in which each state follows its likeliest successor, and each state's place in it.

    Only cycles break the rule, so one sweep carries a reward back along a whole path. Otherwise
    the order is the preferred one.
    """
    (starts, successors, probabilities), S = P, len(rows)
    likeliest = np.empty(S, np.uint32)
    for s in range(S):
        best, choice = 0.0, np.uint32(s)
        for n in range(starts[rows[s]], starts[rows[s] + 1]):
            chance = probabilities[n] if successors[n] != s else 0.0
            choice = successors[n] if chance > best else choice
            best = max(best, chance)
        likeliest[s] = choice
    order, place = np.empty(S, np.uint32), np.empty(S, np.uint32)
    seen, done = np.zeros(S, np.bool_), 0
    for first in preferred:
        state, top = np.uint32(first), S
        while not seen[state]:  # the path waits at the unused end of order
            seen[state], top = True, top - 1
            order[top], state = state, likeliest[state]
        for i in range(top, S):
            order[done], place[order[i]] = order[i], done
            done += 1
    return order, place


@kernel(allocates=False)
def gather(
    P: Rows, r: Array, rows: Indices, states: Indices, place: Indices, gamma: float, W: Weights
) -> None:
    """Write these states' rows of ``W``, solving for each self-loop."""
    starts, successors, probabilities = P
    bounds, ends, columns, weights, b, gain, ahead = W
    for turn, s in enumerate(states):
        if turn + 2 * _LEAD < len(states):
            soon, late = states[turn + _LEAD], states[turn + 2 * _LEAD]
            prefetch(starts, rows[late]), prefetch(r, rows[late]), prefetch(bounds, place[late])
            prefetch(successors, starts[rows[soon]]), prefetch(probabilities, starts[rows[soon]])
            prefetch(columns, bounds[place[soon]]), prefetch(weights, bounds[place[soon]])
        i, stay, later = place[s], 0.0, 0.0
        k = np.uint64(bounds[i])
        for n in range(starts[rows[s]], starts[rows[s] + np.uint64(1)]):
            column, weight = place[successors[n]], gamma * probabilities[n]
            if column == i:
                stay, weight = weight, 0.0
            columns[k], weights[k] = column, weight
            later, k = later + weight * (column > i), k + np.uint64(1)
        for unused in range(k, ends[i]):
            weights[unused] = 0
        ends[i], gain[i] = k, 1 / (1 - stay)
        b[i], ahead[i] = gain[i] * r[rows[s]], gain[i] * later
        if stay:
            for n in range(bounds[i], ends[i]):
                weights[n] *= gain[i]


@kernel(allocates=False)
def sweep(
    bounds: Indices,
    ends: Indices,
    columns: Indices,
    weights: Array,
    b: Array,
    x: Array,
    backward: bool,
) -> tuple[float, float, float]:
    """One Gauss-Seidel pass in place; returns the least, the greatest and the total change."""
    least, greatest, total = np.inf, -np.inf, 0.0
    for step in range(len(x)):
        i = np.uint32(len(x) - 1 - step if backward else step)
        value = b[i]
        for n in range(bounds[i], ends[i]):
            value += weights[n] * x[columns[n]]
        change, x[i] = value - x[i], value
        least = change if change < least else least  # quicker than min and max, which mind NaN
        greatest, total = change if change > greatest else greatest, total + change
    return least, greatest, total


@kernel(allocates=False)
def improve(
    P: Rows,
    r: Array,
    gamma: float,
    states: Indices,
    slack: float,
    floor: float,
    v: Array,
    rows: Indices,
    lead: Array,
    future: Array,
) -> tuple[float, int, int]:
    """One greedy pass in place, over these states' values and chosen rows of the transitions.

    It records ``gamma P v`` in ``future``, and each best action's ``lead`` over the next best. A
    difference counts once it passes ``floor`` plus ``slack`` times the size of its terms. Returns
    the largest change of value, how many values changed, and how many choices.
    """
    starts, successors, probabilities = P
    A = np.uint64(len(r) // len(v))
    largest, moved, switched = 0.0, 0, 0
    for turn, s in enumerate(states):
        if turn + 2 * _LEAD < len(states) and states[turn + _LEAD] != s + _LEAD:
            soon, late = states[turn + _LEAD] * A, states[turn + 2 * _LEAD] * A
            prefetch(starts, late), prefetch(r, late), prefetch(future, late)
            for n in range(starts[soon], min(starts[soon + A], starts[soon] + 32), 8):
                prefetch(successors, n), prefetch(probabilities, n)
        best, second, choice = -np.inf, -np.inf, np.uint64(0)
        for row in range(s * A, s * A + A):
            total = 0.0
            for n in range(starts[row], starts[row + np.uint64(1)]):
                total += probabilities[n] * v[successors[n]]
            future[row] = gamma * total
            q = r[row] + gamma * total
            choice = np.uint64(row) if q > best else choice
            best, lesser = (q, best) if q > best else (best, q)
            second = lesser if lesser > second else second
        kept, lead[s] = r[rows[s]] + future[rows[s]], best - second
        noise = slack * (abs(r[rows[s]]) + abs(future[rows[s]])) + 1e-300
        switched += best > kept + noise + floor
        kept, rows[s] = (best, np.uint32(choice)) if best > kept + noise else (kept, rows[s])
        change = abs(kept - v[s])
        v[s] = kept if change > noise else v[s]  # rounding, if kept, would build up along a path
        largest, moved = max(largest, change), moved + (change > noise + floor)
    return largest, moved, switched
