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
