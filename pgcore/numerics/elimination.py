"""LU factors of a diagonally dominant matrix, without pivoting.

On ``I - gamma P`` elimination then only adds numbers of one sign, so a value of 1e-260 keeps its
digits. A pivoted solve is wrong by 480% on a chain of 34 states.

Both kinds keep the matrix in ``entries``, factor it in place, and solve in place.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, lapack, with_kernel_methods
from pgcore.numerics.vectors import add_multiple, dot

# Below this size a LAPACK call costs more than the elimination.
_LAPACK_SIZE = 32
_getrf = lapack("dgetrf", arguments=6)


@with_kernel_methods
class DenseLU(NamedTuple):
    """A lower factor times a unit upper one, with the pivots stored as reciprocals."""

    entries: Array
    matrix: Array  # the same memory, square
    lapack_work: Indices

    @classmethod
    def allocate(cls, size: int) -> "DenseLU":
        entries = np.empty(size * size)
        return cls(entries, entries.reshape(size, size), np.empty(size + 2, np.int32))

    @kernel(allocates=False, reorder=True, inline=True)
    def factor(self) -> None:
        a, size = self.matrix, len(self.matrix)
        if size >= _LAPACK_SIZE:
            # LAPACK sees the transpose, which is dominant by columns, and so swaps no rows.
            n, info, swaps = self.lapack_work[:1], self.lapack_work[1:2], self.lapack_work[2:]
            n[0] = size
            _getrf(n.ctypes, n.ctypes, a.ctypes, n.ctypes, swaps.ctypes, info.ctypes)
            for k in range(size):
                if swaps[k] != k + 1:
                    raise ValueError("gamma is too close to 1 for double precision")
                a[k, k] = 1 / a[k, k]
            return
        for k in range(size):
            a[k, k] = 1 / a[k, k]
            row = a[k, k + 1 :]
            for j in range(len(row)):
                row[j] *= a[k, k]
            for i in range(k + 1, size):
                add_multiple(a[i, k + 1 :], -a[i, k], row)

    @kernel(allocates=False, reorder=True, inline=True)
    def solve(self, x: Array) -> None:
        a = self.matrix
        for i in range(len(x)):
            x[i] = (x[i] - dot(a[i, :i], x[:i])) * a[i, i]
        for i in range(len(x) - 2, -1, -1):
            x[i] -= dot(a[i, i + 1 :], x[i + 1 :])

    @kernel(allocates=False, reorder=True, inline=True)
    def solve_transposed(self, x: Array) -> None:
        a = self.matrix
        for i in range(len(x) - 1):
            add_multiple(x[i + 1 :], -x[i], a[i, i + 1 :])
        for i in range(len(x) - 1, -1, -1):
            x[i] *= a[i, i]
            add_multiple(x[:i], -x[i], a[i, :i])


@with_kernel_methods
class SparseLU(NamedTuple):
    """Elimination on a fixed pattern, planned once so that each refactoring only does arithmetic.

    Pivot ``k`` owns the slots from ``start[k]``: its diagonal entry, then its column, then from
    ``split[k]`` its row. ``other`` is each slot's index along that column or row.
    """

    entries: Array
    start: Indices
    split: Indices
    other: Indices
    targets: Indices  # the slot that each multiply-subtract updates, in order

    @kernel(allocates=False, inline=True)
    def factor(self) -> None:
        a, done = self.entries, 0
        for k in range(len(self.split)):
            a[self.start[k]] = 1 / a[self.start[k]]
            row = a[self.split[k] : self.start[k + 1]]
            for i in range(self.start[k] + 1, self.split[k]):
                a[i] = multiplier = a[i] * a[self.start[k]]
                targets = self.targets[done:]
                for j in range(len(row)):
                    a[targets[j]] -= multiplier * row[j]
                done += len(row)

    @kernel(allocates=False, inline=True)
    def solve(self, x: Array) -> None:
        a, other = self.entries, self.other
        for k in range(len(x)):
            known = x[other[self.start[k]]]
            for i in range(self.start[k] + 1, self.split[k]):
                x[other[i]] -= a[i] * known
        for k in range(len(x) - 1, -1, -1):
            total = x[other[self.start[k]]]
            for j in range(self.split[k], self.start[k + 1]):
                total -= a[j] * x[other[j]]
            x[other[self.start[k]]] = total * a[self.start[k]]

    @kernel(allocates=False, inline=True)
    def solve_transposed(self, x: Array) -> None:
        a, other = self.entries, self.other
        for k in range(len(x)):
            x[other[self.start[k]]] = known = x[other[self.start[k]]] * a[self.start[k]]
            for j in range(self.split[k], self.start[k + 1]):
                x[other[j]] -= a[j] * known
        for k in range(len(x) - 1, -1, -1):
            total = x[other[self.start[k]]]
            for i in range(self.start[k] + 1, self.split[k]):
                total -= a[i] * x[other[i]]
            x[other[self.start[k]]] = total


def plan_sparse(
    rows: Indices, columns: Indices, size: int, max_operations: float
) -> tuple[SparseLU, Indices] | None:
    """Plan the elimination of a pattern, and say which slot holds each ``(row, column)``.

    Returns ``None`` once fill-in takes the work past ``max_operations``.
    """
    filled = np.eye(size, dtype=bool)
    filled[rows, columns] = True
    order = _minimum_degree_order(filled)
    slots = np.zeros((size, size), np.uint32)
    pivots, operations = [], 0
    for k in order:
        filled[k, k] = False
        column, row = np.flatnonzero(filled[:, k]), np.flatnonzero(filled[k])
        if (operations := operations + len(column) * len(row)) > max_operations:
            return None
        filled[column, k] = filled[k, row] = False
        filled[column[:, None], row] = True
        pivots.append((k, column, row))
    start = np.cumsum([0] + [1 + len(column) + len(row) for _, column, row in pivots])
    split = start[:-1] + [1 + len(column) for _, column, _ in pivots]
    for (k, column, row), first, middle in zip(pivots, start, split, strict=False):
        slots[k, k] = first
        slots[column, k] = np.arange(first + 1, middle)
        slots[k, row] = np.arange(middle, middle + len(row))
    other = np.concatenate([part for k, column, row in pivots for part in ([k], column, row)])
    targets = np.concatenate([slots[column[:, None], row].ravel() for _, column, row in pivots])
    indices = (part.astype(np.uint32) for part in (start, split, other, targets))
    return SparseLU(np.empty(start[-1]), *indices), slots


def _minimum_degree_order(pattern: Any) -> Indices:
    dominant = sparse.csc_array(pattern, dtype=float) + len(pattern) * sparse.eye_array(
        len(pattern)
    )
    return np.argsort(splu(dominant.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).perm_c)
