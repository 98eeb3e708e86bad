"""LU factors of a diagonally dominant matrix, without pivoting.

On ``I - gamma P`` elimination then only adds numbers of one sign, so a value of 1e-260 keeps its
digits. A pivoted solve is wrong by 480% on a chain of 34 states.

Dense and sparse factors alike keep the matrix in ``entries``, and factor and solve in place.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, lapack, with_kernel_methods
from pgcore.numerics.vectors import add_multiple, dot

# Below this size a LAPACK call costs more than the elimination.
_LAPACK_SIZE = 128
_getrf = lapack("dgetrf", arguments=6)
_Rows: TypeAlias = tuple[Array, Array, Array, Array]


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

    @kernel(allocates=False, reorder=True)
    def solve(self, x: Array) -> None:
        a, size, odd = self.matrix, len(x), _odd_block(len(x))
        for end in range(odd, size + 1, 4):
            first = end - 4 if end > odd else 0
            if first > 0:
                _pull(x, first, _four_rows(a, first, 0), x[:first])
            for i in range(first, end):
                x[i] = (x[i] - dot(a[i, first:i], x[first:i])) * a[i, i]
        for first in range(size - odd, -1, -4):
            end = first + 4 if first < size - odd else size
            if end < size:
                _pull(x, first, _four_rows(a, first, end), x[end:])
            for i in range(end - 2, first - 1, -1):
                x[i] -= dot(a[i, i + 1 : end], x[i + 1 : end])

    @kernel(allocates=False, reorder=True)
    def solve_transposed(self, x: Array) -> None:
        a, size, odd = self.matrix, len(x), _odd_block(len(x))
        for first in range(0, size - odd + 1, 4):
            end = first + 4 if first < size - odd else size
            for i in range(first, end - 1):
                add_multiple(x[i + 1 : end], -x[i], a[i, i + 1 :])
            if end < size:
                _push(x[end:], x[first:], _four_rows(a, first, end))
        for end in range(size, odd - 1, -4):
            first = end - 4 if end > odd else 0
            for i in range(end - 1, first - 1, -1):
                x[i] *= a[i, i]
                add_multiple(x[first:i], -x[i], a[i, first:])
            if first > 0:
                _push(x[:first], x[first:], _four_rows(a, first, 0))


@kernel(allocates=False, inline=True)
def _odd_block(size: int) -> int:
    """Rows go four at a time, but for this many at a triangle's tip."""
    return size if size < 8 else 4 + size % 4


@kernel(allocates=False, reorder=True)
def _eliminate(a: Array) -> None:
    """Four pivots at a time, so that each row below them is read and written once for all four."""
    last = len(a) - _odd_block(len(a))
    for k in range(0, last + 1, 4):
        end = k + 4 if k < last else len(a)
        for i in range(k, end):
            a[i, i], rest = 1 / a[i, i], a[i, i + 1 :]
            for j in range(len(rest)):
                rest[j] *= a[i, i]
            for j in range(i + 1, end):
                add_multiple(a[j, i + 1 :], -a[j, i], rest)
        for i in range(end, len(a)):
            x = a[i, k:]
            x[1] -= x[0] * a[k, k + 1]
            x[2] -= x[0] * a[k, k + 2] + x[1] * a[k + 1, k + 2]
            x[3] -= x[0] * a[k, k + 3] + x[1] * a[k + 1, k + 3] + x[2] * a[k + 2, k + 3]
            _push(x[4:], x, _four_rows(a, k, end))


@kernel(allocates=False, inline=True)
def _four_rows(a: Array, row: int, column: int) -> _Rows:
    return a[row, column:], a[row + 1, column:], a[row + 2, column:], a[row + 3, column:]


@kernel(allocates=False, reorder=True, inline=True)
def _pull(out: Array, i: int, rows: _Rows, x: Array) -> None:
    """``out[i : i + 4] -= rows @ x``."""
    (a, b, c, d), p, q, r, s = rows, 0.0, 0.0, 0.0, 0.0
    for j in range(len(x)):
        p, q, r, s = p + a[j] * x[j], q + b[j] * x[j], r + c[j] * x[j], s + d[j] * x[j]
    out[i], out[i + 1], out[i + 2], out[i + 3] = (
        out[i] - p,
        out[i + 1] - q,
        out[i + 2] - r,
        out[i + 3] - s,
    )


@kernel(allocates=False, reorder=True, inline=True, disjoint=True)
def _push(out: Array, x: Array, rows: _Rows) -> None:
    """``out -= x[:4] @ rows``."""
    (a, b, c, d), p, q, r, s = rows, x[0], x[1], x[2], x[3]
    for j in range(len(out)):
        out[j] -= p * a[j] + q * b[j] + r * c[j] + s * d[j]
