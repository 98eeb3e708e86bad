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
