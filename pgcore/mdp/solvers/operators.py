"""The transitions as compiled operators, dense and sparse, with the same three methods.

``assemble`` writes ``scale * P_policy + diagonal * I``, and ``apply`` computes ``P v``. ``sweep``
also adds ``weights @ P`` to ``inflow`` in the same pass, since reading ``P`` is most of the cost.
"""

from typing import NamedTuple

from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, with_kernel_methods


@kernel(allocates=False, inline=True)
def _block(i: int, weights: Array) -> tuple[int, int, int, float, float, float]:
    """The three rows after ``i``, and their weights. Past the end, a row repeats with weight 0."""
    last = len(weights) - 1
    j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
    return j, k, m, weights[j] * (j > i), weights[k] * (k > j), weights[m] * (m > k)


@with_kernel_methods
class DenseOperator(NamedTuple):
    """Rows go four at a time, which share their loads and stores."""

    rows: Array  # (S*A, S)

    @kernel(allocates=False, reorder=True, disjoint=True)
    def assemble(self, policy: Array, scale: float, diagonal: float, entries: Array) -> None:
        S, A = policy.shape
        for s in range(S):
            out = entries[s * S :]
            _combine(self.rows[s * A :], policy[s], scale, out)
            out[s] += diagonal

    @kernel(allocates=False, reorder=True, disjoint=True)
    def apply(self, v: Array, out: Array) -> None:
        P = self.rows
        for i in range(0, len(out), 4):
            j, k, m = _block(i, out)[:3]
            a, b, c, d = P[i], P[j], P[k], P[m]
            av = bv = cv = dv = 0.0
            for n in range(len(v)):
                x = v[n]
                av, bv, cv, dv = av + a[n] * x, bv + b[n] * x, cv + c[n] * x, dv + d[n] * x
            out[i], out[j], out[k], out[m] = av, bv, cv, dv

    @kernel(allocates=False, reorder=True, disjoint=True)
    def sweep(self, v: Array, out: Array, weights: Array, inflow: Array) -> None:
        P = self.rows
        for i in range(0, len(out), 4):
            (j, k, m, wb, wc, wd), wa = _block(i, weights), weights[i]
            a, b, c, d = P[i], P[j], P[k], P[m]
            av = bv = cv = dv = 0.0
            for n in range(len(v)):
                x = v[n]
                av, bv, cv, dv = av + a[n] * x, bv + b[n] * x, cv + c[n] * x, dv + d[n] * x
                inflow[n] += wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n]
            out[i], out[j], out[k], out[m] = av, bv, cv, dv

    @kernel(allocates=False, reorder=True, disjoint=True)
    def combine(self, weights: Array, out: Array) -> None:
        """Write ``weights @ rows``."""
        _combine(self.rows, weights, 1.0, out)


@kernel(allocates=False, reorder=True, inline=True)
def _combine(P: Array, weights: Array, scale: float, out: Array) -> None:
    for i in range(0, len(weights), 4):
        (j, k, m, wb, wc, wd), wa = _block(i, weights), weights[i]
        a, b, c, d = P[i], P[j], P[k], P[m]
        for n in range(P.shape[1]):
            total = scale * (wa * a[n] + wb * b[n] + wc * c[n] + wd * d[n])
            out[n] = out[n] + total if i else total


@with_kernel_methods
class SparseOperator(NamedTuple):
    starts: Indices  # CSR
    successors: Indices
    probabilities: Array
    slots: Indices  # where each transition lands among the factorization's entries
    diagonal: Indices

    @kernel(allocates=False, disjoint=True)
    def assemble(self, policy: Array, scale: float, diagonal: float, entries: Array) -> None:
        S, A = policy.shape
        for i in range(len(entries)):
            entries[i] = 0
        for s in range(S):
            for a in range(A):
                weight = scale * policy[s, a]
                for n in range(self.starts[s * A + a], self.starts[s * A + a + 1]):
                    entries[self.slots[n]] += weight * self.probabilities[n]
            entries[self.diagonal[s]] += diagonal

    @kernel(allocates=False, disjoint=True)
    def apply(self, v: Array, out: Array) -> None:
        for i in range(len(out)):
            total = 0.0
            for n in range(self.starts[i], self.starts[i + 1]):
                total += self.probabilities[n] * v[self.successors[n]]
            out[i] = total

    @kernel(allocates=False, disjoint=True)
    def sweep(self, v: Array, out: Array, weights: Array, inflow: Array) -> None:
        for i in range(len(out)):
            total = 0.0
            for n in range(self.starts[i], self.starts[i + 1]):
                total += self.probabilities[n] * v[self.successors[n]]
                inflow[self.successors[n]] += weights[i] * self.probabilities[n]
            out[i] = total
