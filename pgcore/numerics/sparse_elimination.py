"""Sparse LU factors on a fixed pattern, for a matrix whose entries change at every step.

SuperLU analyses the pattern at each call, and compiled code cannot call it. As in
``elimination.py``, no rows are swapped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, with_kernel_methods

_ONE = np.uint64(1)  # unsigned indices need no test for a negative one


@with_kernel_methods
class SparseLU(NamedTuple):
    """A unit lower factor and an upper one, in one CSR matrix, with the pivots as reciprocals."""

    entries: Array
    work: Array
    #: The original row and column of each pivot; all other indices count pivots.
    order: Indices
    starts: Indices
    pivots: Indices  # the slot of each row's diagonal entry
    columns: Indices
    #: Whether a pivot's upper part has just the columns of the next pivot and its upper part.
    paired: NDArray[np.bool_]

    def blank(self) -> "SparseLU":
        """The same pattern with memory of its own."""
        return SparseLU(np.empty(len(self.columns)), np.empty(len(self.order)), *self[2:])

    @kernel(allocates=False, reorder=True, inline=True)
    def factor(self) -> None:
        a, row, _, starts, pivots, columns, paired = self
        for i in range(len(pivots)):
            for n in range(starts[i], starts[i + 1]):
                row[columns[n]] = a[n]
            slot = np.uint64(starts[i])
            while slot < pivots[i]:
                k = np.uint64(columns[slot])
                a[slot] = first = row[k] * a[pivots[k]]
                own, slot = pivots[k] + _ONE, slot + _ONE
                if slot < pivots[i] and paired[k]:  # one pass serves both pivots
                    twin = pivots[k + _ONE]
                    a[slot] = second = (row[k + _ONE] - first * a[own]) * a[twin]
                    for m in range(_ONE, starts[k + _ONE] - own):
                        row[columns[own + m]] -= first * a[own + m] + second * a[twin + m]
                    slot += _ONE
                else:
                    for m in range(own, starts[k + _ONE]):
                        row[columns[m]] -= first * a[m]
            for n in range(pivots[i], starts[i + 1]):
                a[n] = row[columns[n]]
            a[pivots[i]] = 1 / row[i]

    @kernel(allocates=False, inline=True)
    def solve(self, x: Array) -> None:
        a, y, order, starts, pivots, columns, _ = self
        for i in range(len(x)):
            rest = x[order[i]]
            for n in range(starts[i], pivots[i]):
                rest -= a[n] * y[columns[n]]
            y[i] = rest
        for i in range(len(x) - 1, -1, -1):
            rest = y[i]
            for n in range(pivots[i] + _ONE, starts[i + 1]):
                rest -= a[n] * y[columns[n]]
            x[order[i]] = y[i] = rest * a[pivots[i]]

    @kernel(allocates=False, inline=True)
    def solve_transposed(self, x: Array) -> None:
        a, y, order, starts, pivots, columns, _ = self
        y.fill(0)
        for i in range(len(x)):
            y[i] = known = (y[i] + x[order[i]]) * a[pivots[i]]
            for n in range(pivots[i] + _ONE, starts[i + 1]):
                y[columns[n]] -= a[n] * known
        for i in range(len(x) - 1, -1, -1):
            x[order[i]] = known = y[i]
            for n in range(starts[i], pivots[i]):
                y[columns[n]] -= a[n] * known


def plan_sparse(
    links: Any, order: Indices, max_operations: float
) -> tuple[SparseLU, Any, int] | None:
    """Plan the elimination of a square matrix with the pattern of ``links`` and a full diagonal.

    Returns the factors, a function from rows and columns to their slots, and the operations that
    factoring takes; or ``None`` once fill-in takes them past ``max_operations``.
    """
    size, place, order = len(order), np.argsort(order), order.astype(np.uint32)
    given = links[order][:, order]
    bounds, indices = given.indptr.astype(np.uint32), given.indices.astype(np.uint32)
    starts, pivots, columns, operations = _fill_in(bounds, indices, float(max_operations))
    if operations > max_operations:
        return None
    parts = columns.view(np.int32), starts.view(np.int32)
    slots = sparse.csr_array((np.empty(len(columns), np.uint32), *parts), (size, size))
    slots.sort_indices()
    slots.data = np.arange(len(columns), dtype=np.uint32)
    columns = slots.indices.view(np.uint32)
    factors = SparseLU(
        np.empty(0), np.empty(0), order, starts, pivots, columns, _paired(starts, pivots, columns)
    )
    return factors, lambda rows, to: slots[place[rows], place[to]], operations


@kernel
def _fill_in(
    bounds: Indices, given: Indices, max_operations: float
) -> tuple[Indices, Indices, Indices, int]:
    """The factors' pattern, unsorted: a row takes on the upper part of each that it meets."""
    size, operations = len(bounds) - 1, 0
    starts, pivots = np.zeros(size + 1, np.uint32), np.empty(size, np.uint32)
    seen, found, columns = np.zeros(size, np.uint32), np.empty(size, np.uint32), given[:0]
    for i in range(size):
        # Columns before the diagonal queue at the front of found, and later ones at its back.
        lower, done, upper, seen[i], met = 0, 0, size, i + 1, given[bounds[i] : bounds[i + 1]]
        while True:
            for j in met:
                if seen[j] != i + 1:
                    seen[j], found[lower if j < i else upper - 1] = i + 1, j
                    lower, upper = lower + (j < i), upper - (j > i)
            if done == lower:
                break
            met = columns[pivots[found[done]] + 1 : starts[found[done] + 1]]
            done, operations = done + 1, operations + len(met)
        if operations > max_operations:
            break
        if len(columns) < starts[i] + size:
            old, columns = columns, np.empty(2 * (starts[i] + size), np.uint32)
            for n in range(starts[i]):
                columns[n] = old[n]
        found[lower], pivots[i] = i, starts[i] + lower
        starts[i + 1] = pivots[i] + 1 + size - upper
        for n in range(lower + 1 + size - upper):
            columns[starts[i] + n] = found[n if n <= lower else upper + n - lower - 1]
    return starts, pivots, columns[: starts[size]], operations


def _paired(starts: Indices, pivots: Indices, columns: Indices) -> NDArray[np.bool_]:
    """Two neighbours that meet each other share their upper parts, if the lengths allow it."""
    lengths, k = starts[1:] - pivots, np.arange(len(pivots) - 1)
    meet = (columns[pivots[:-1] + 1] == k + 1) & (columns[pivots[1:] - 1] == k)
    return meet & (pivots[1:] > starts[1:-1]) & (lengths[:-1] == lengths[1:] + 1)
