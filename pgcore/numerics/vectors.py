"""Vector operations for kernels, where NumPy's would allocate, or be slow to compile."""

from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import kernel


@kernel(allocates=False, reorder=True, inline=True)
def dot(x: Array, y: Array) -> float:
    result = 0.0
    for i in range(len(x)):
        result += x[i] * y[i]
    return result


@kernel(allocates=False, reorder=True, inline=True)
def total(x: Array) -> float:
    result = 0.0
    for i in range(len(x)):
        result += x[i]
    return result


@kernel(allocates=False, inline=True, disjoint=True)
def copy(out: Array, x: Array) -> None:
    """Fill ``out`` from the start of ``x``."""
    target, source = out.flat, x.flat
    for i in range(out.size):
        target[i] = source[i]


@kernel(allocates=False, reorder=True, inline=True, disjoint=True)
def add_multiple(out: Array, factor: float, x: Array) -> None:
    for i in range(len(out)):
        out[i] += factor * x[i]


@kernel(allocates=False)
def ordered_dot(x: Array, y: Array) -> float:
    """A sum that the compiler may not regroup: one ulp can change a later draw."""
    a = b = c = d = 0.0
    whole = len(x) // 4 * 4
    for j in range(whole // 4):
        a, b = a + x[4 * j] * y[4 * j], b + x[4 * j + 1] * y[4 * j + 1]
        c, d = c + x[4 * j + 2] * y[4 * j + 2], d + x[4 * j + 3] * y[4 * j + 3]
    for j in range(whole, len(x)):
        a += x[j] * y[j]
    return (a + b) + (c + d)
