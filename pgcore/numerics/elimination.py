"""LU factors of a diagonally dominant matrix, without pivoting.

On ``I - gamma P`` elimination then only adds numbers of one sign, so a value of 1e-260 keeps its
digits. A pivoted solve is wrong by 480% on a chain of 34 states.

Dense and sparse factors alike keep the matrix in ``entries``, and factor and solve in place.
"""

from typing import NamedTuple

import numpy as np

from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, lapack, with_kernel_methods
from pgcore.numerics.vectors import add_multiple, dot

# Below this size a LAPACK call costs more than the elimination.
_LAPACK_SIZE = 128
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

    @kernel(allocates=False, inline=True)
    def factor(self) -> None:
        a, size, swapped = self.matrix, len(self.matrix), False
        if size < _LAPACK_SIZE:
            _eliminate(a)
        else:
            # LAPACK sees the transpose, which is dominant by columns, and so swaps no rows.
            n, info, swaps = self.lapack_work[:1], self.lapack_work[1:2], self.lapack_work[2:]
            n[0] = size
            _getrf(n.ctypes, n.ctypes, a.ctypes, n.ctypes, swaps.ctypes, info.ctypes)
            for k in range(size):
                a[k, k], swapped = 1 / a[k, k], swapped or swaps[k] != k + 1
        for k in range(size):
            if swapped or not 0 < a[k, k] < np.inf:
                raise ValueError("gamma is too close to 1 for double precision")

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


@kernel(allocates=False, reorder=True)
def _eliminate(a: Array) -> None:
    """Four pivots at a time, so that each row below them is read and written once for all four."""
    for k in range(0, len(a), 4):
        end = min(k + 4, len(a))
        for i in range(k, end):
            for j in range(k, i):
                add_multiple(a[i, j + 1 :], -a[i, j], a[j, j + 1 :])
            a[i, i], rest = 1 / a[i, i], a[i, i + 1 :]
            for j in range(len(rest)):
                rest[j] *= a[i, i]
        for i in range(end, len(a)):
            _clear_four(a[i, k:], a[k, k:], a[k + 1, k:], a[k + 2, k:], a[k + 3, k:])


@kernel(allocates=False, reorder=True, inline=True, disjoint=True)
def _clear_four(x: Array, a: Array, b: Array, c: Array, d: Array) -> None:
    p = x[0]
    x[1] = q = x[1] - p * a[1]
    x[2] = r = x[2] - p * a[2] - q * b[2]
    x[3] = s = x[3] - p * a[3] - q * b[3] - r * c[3]
    x, a, b, c, d = x[4:], a[4:], b[4:], c[4:], d[4:]  # a loop from 4 would not vectorize
    for j in range(len(x)):
        x[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
