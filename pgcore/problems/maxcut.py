"""MaxCut: ``x`` puts each node on one of two sides, by independent coins."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit, log_expit

from pgcore.mdp.sampling import Stream, random_bits, uniform
from pgcore.numerics.inputs import (
    Array,
    Indices,
    TooLarge,
    as_array,
    as_count,
    as_generator,
    as_number,
    limit_dense,
)
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.vectors import ordered_dot
from pgcore.problems.base import Problem, is_built_in
from pgcore.problems.constants import Constants
from pgcore.problems.oracles import new_stream, reseed
from pgcore.regularizers import Regularizer

#: The most nodes whose cuts are listed for exact checks, and the most searched by brute force.
MAX_LISTED, MAX_SEARCHED = 12, 24
_LANES = 64  # cuts are drawn together, one for each bit of a word


class MaxCut(Problem):
    """The expected weight of a cut, when node ``i`` takes side 1 with chance ``sigmoid(theta[i])``.

    ``weights`` is a symmetric matrix, dense or sparse, with a zero diagonal.

    >>> triangle = MaxCut(1 - np.eye(3))
    >>> triangle.value([0, 0, 0]), triangle.brute_force()
    (1.5, 2.0)
    """

    def __init__(self, weights: Any) -> None:
        matrix = weights if sparse.issparse(weights) else as_array("weights", weights)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
            raise ValueError(f"weights must be a square matrix, not of shape {matrix.shape}")
        self.weights = sparse.csr_array(matrix, dtype=float, copy=True)
        as_array("weights", self.weights.data)
        if (self.weights != self.weights.T).nnz or self.weights.diagonal().any():
            raise ValueError("weights must be symmetric, with a zero diagonal")
        self.shape = matrix.shape[:1]
        self._stars = _stars(sparse.triu(self.weights, format="csr"))

    @classmethod
    def random(cls, nodes: int, *, density: float = 0.5, seed: int = 0) -> "MaxCut":
        """A graph in which each edge, of weight 1, is present with probability ``density``."""
        n = as_count("nodes", nodes, at_least=1)
        limit_dense("A random graph", n, n)
        chance = as_number("density", density, at_least=0, at_most=1)
        upper = np.triu(as_generator(seed).random((n, n)) < chance, 1)
        return cls(upper | upper.T)

    def sample(self, theta: Array, size: int, rng: np.random.Generator) -> Array:
        return (rng.random((size, *self.shape)) < expit(theta)).astype(float)

    def log_prob(self, x: Array, theta: Array) -> Array:
        return log_expit((2 * x - 1) * theta).sum(axis=1)

    def score(self, x: Array, theta: Array) -> Array:
        return x - expit(theta)

    def reward(self, x: Array, theta: Array) -> Array:
        return self.cut(x)

    def cut(self, sides: ArrayLike) -> Any:
        """The weight of the cut, or cuts, given by 0s and 1s; chances give the expected weight."""
        x = np.asarray(sides, dtype=float)
        return ((x @ self.weights) * (1 - x)).sum(axis=-1)

    def outcomes(self) -> Array | None:
        return self._numbered(0, 2 ** self.shape[0]) if self.shape[0] <= MAX_LISTED else None

    def value(self, theta: ArrayLike) -> float:
        if not is_built_in(self):
            return super().value(theta)
        return float(self.cut(expit(self.as_theta(theta))))

    def brute_force(self) -> float:
        """The largest cut's weight, by trying them all."""
        if self.shape[0] > MAX_SEARCHED:
            raise TooLarge(f"brute force takes at most {MAX_SEARCHED} nodes, not {self.shape[0]}")
        total, block = 2 ** (self.shape[0] - 1), 2**14  # the last node stays on side 0
        cuts = (self.cut(self._numbered(i, min(i + block, total))) for i in range(0, total, block))
        return float(max(map(np.max, cuts)))

    def constants(self, G: Regularizer) -> Constants:
        reach, n = float(np.abs(G.bounds).max()), self.shape[0]
        with np.errstate(over="ignore"):
            Cw = float(np.sqrt((2 * np.cosh(reach) - 1) ** n - 1))
        U = float(np.abs(self.weights.data).sum() / 2)
        return Constants(U=U, Cg=math.sqrt(n) * float(expit(reach)), Ch=0.25, Cw=Cw)

    def oracle(self) -> Any:
        n = self.shape[0]
        scratch = np.empty((n, _LANES)), np.empty((2, n)), np.empty((2, _LANES))
        return _Oracle(*self._stars, *scratch, np.full(n + 1, np.nan), new_stream())

    def work(self, batch: int | None) -> float:
        return (30 * self.shape[0] + 2 * self.weights.nnz) * (1 + (batch or 0) / 32)

    def _numbered(self, start: int, stop: int) -> Array:
        return (np.arange(start, stop)[:, None] >> np.arange(self.shape[0]) & 1).astype(float)


def _stars(upper: Any) -> tuple[Indices, Array]:
    """The edges in rows of a node and four neighbours, padded with weight 0."""
    degrees = np.diff(upper.indptr)
    rows = -(-degrees // 4)
    slots = np.arange(upper.nnz) + np.repeat(
        4 * (rows.cumsum() - rows) - upper.indptr[:-1], degrees
    )
    neighbours, weights = np.zeros((2, 4 * rows.sum()))
    neighbours[slots], weights[slots] = upper.indices, upper.data
    nodes = np.column_stack([np.repeat(np.arange(len(rows)), rows), neighbours.reshape(-1, 4)])
    return nodes.astype(np.uint32), weights.reshape(-1, 4)


@with_kernel_methods
class _Oracle(NamedTuple):
    """Sides are spins, -1 or 1, with means ``m``. The score is then ``(spin - m) / 2``."""

    nodes: Indices
    weights: Array
    spins: Array
    means: Array  # at theta, and at the previous iterate
    lanes: Array  # each draw's cut, and its log-weight
    held: Array  # the last batch's theta and log-partition, which spare a correction some work
    stream: Stream

    @kernel(allocates=False)
    def exact(self, out: Array, theta: Array) -> None:
        m = self.means[1]
        _fill_means(m, theta)
        out.fill(0)
        for row in range(len(self.nodes)):
            for k in range(4):
                i, j = self.nodes[row, 0], self.nodes[row, k + 1]
                out[i] -= self.weights[row, k] * m[j]
                out[j] -= self.weights[row, k] * m[i]
        for i in range(len(out)):
            out[i] *= (1 - m[i] ** 2) / 4

    @kernel(allocates=False)
    def add_batch(self, out: Array, theta: Array, previous: Array, size: int, rng: Any) -> None:
        reseed(self.stream, rng)
        known = True
        for i in range(len(theta)):
            known &= not len(previous) or previous[i] == self.held[i]
            self.means[1, i], self.held[i] = self.means[0, i], theta[i]
        partition_before = self.held[-1] if known else _fill_means(self.means[1], previous)
        self.held[-1] = _fill_means(self.means[0], theta)
        offset = self.held[-1] - partition_before
        total = weighted_total = 0.0
        for done in range(0, size, _LANES):
            count = min(_LANES, size - done)
            cuts, log_weights = self.lanes[0, :count], self.lanes[1, :count]
            _draw_spins(self.spins, self.means[0], count, self.stream)
            _weigh_cuts(cuts, self.spins, self.nodes, self.weights)
            for j in range(count):
                total += cuts[j]
                log_weights[j] = offset
            for i in range(len(previous)):
                tilt = (previous[i] - theta[i]) / 2
                for j in range(count):
                    log_weights[j] += tilt * self.spins[i, j]
            for j in range(count if len(previous) else 0):
                weighted = math.exp(log_weights[j]) * cuts[j]
                weighted_total += weighted
                cuts[j] -= weighted
            for i in range(len(out)):
                out[i] += ordered_dot(cuts, self.spins[i]) * (0.5 / size)
        for i in range(len(out)):
            before = weighted_total * self.means[1, i] if len(previous) else 0.0
            out[i] -= (total * self.means[0, i] - before) * (0.5 / size)


@kernel(allocates=False)
def _fill_means(means: Array, theta: Array) -> float:
    """Write ``tanh(theta / 2)``, and return the log-partition ``sum log 2 cosh(theta / 2)``."""
    log_partition, product = 0.0, 1.0
    for i in range(len(theta)):
        odds = math.exp(-abs(theta[i]))
        means[i] = math.copysign((1 - odds) / (1 + odds), theta[i])
        log_partition, product = log_partition + abs(theta[i]) / 2, product * (1 + odds)
        if product > 1e300:
            log_partition, product = log_partition + math.log(product), 1.0
    return log_partition + math.log(product)


@kernel(allocates=False)
def _draw_spins(spins: Array, means: Array, count: int, stream: Stream) -> None:
    """Toss 64 coins at once: compare 64 uniforms with the chance, digit by binary digit."""
    one, top = np.uint64(1), np.uint64(63)
    for i in range(len(means)):
        if count <= 8:  # too few to repay it
            for j in range(count):
                spins[i, j] = math.copysign(1.0, means[i] + 1 - 2 * uniform(stream))
            continue
        digits = np.uint64(np.int64(min(1 + means[i], 2 - 2.0**-52) * 2.0**62)) << one
        tied, heads = ~np.uint64(0) >> np.uint64(64 - count), np.uint64(0)
        while tied:
            for _ in range(4):  # between tests, which are hard to predict
                digit, word = np.uint64(0) - (digits >> top), random_bits(stream)
                heads |= tied & digit & ~word
                tied, digits = tied & ~(digit ^ word), digits << one
        for j in range(count):
            spins[i, j] = 1.0 if heads >> np.uint64(j) & one else -1.0


@kernel(allocates=False)
def _weigh_cuts(cuts: Array, spins: Array, nodes: Indices, weights: Array) -> None:
    cuts.fill(0)
    for row in range(len(nodes)):
        own, a, b = spins[nodes[row, 0]], spins[nodes[row, 1]], spins[nodes[row, 2]]
        c, d = spins[nodes[row, 3]], spins[nodes[row, 4]]
        wa, wb, wc, wd = weights[row, 0], weights[row, 1], weights[row, 2], weights[row, 3]
        for j in range(len(cuts)):
            pull = wa * a[j] + wb * b[j] + wc * c[j] + wd * d[j]
            cuts[j] += 0.5 * (wa + wb + wc + wd - own[j] * pull)
