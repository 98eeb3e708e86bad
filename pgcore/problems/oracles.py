"""What the loop asks of a problem. An oracle works on flat arrays, and has two methods.

``exact(out, theta)`` writes the gradient. ``add_batch(out, theta, previous, size, rng)`` draws
``size`` times from ``pi_theta`` and adds the mean of ``g(x, theta) - g_w(x, previous, theta)``; if
``previous`` is empty, the second term is left out.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgcore.mdp.sampling import Stream, uniform
from pgcore.numerics.inputs import Array, as_array
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.problems.base import Problem, is_built_in

# A reader's problem is handed at most this many gradient entries' worth of draws at once.
_BLOCK_ENTRIES = 2**20
# Up to this batch, single draws are quicker than a binomial for each outcome.
_FEW_DRAWS = 192


class PlainOracle:
    """Any problem, through its NumPy methods."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.block = max(1, _BLOCK_ENTRIES // math.prod(problem.shape))
        # A problem's own sampler is always used; otherwise counts stand in for the draws.
        self.counts = type(problem).sample is Problem.sample and problem.outcomes() is not None

    def exact(self, out: Array, theta: Array) -> None:
        problem = self.problem
        gradient = problem.gradient(theta.reshape(problem.shape).copy())
        if not is_built_in(problem):
            gradient = as_array(f"{type(problem).__name__}.gradient", gradient, problem.shape)
        out[:] = gradient.ravel()

    def add_batch(
        self, out: Array, theta: Array, previous: Array, size: int, rng: np.random.Generator
    ) -> None:
        problem = self.problem
        point = theta.reshape(problem.shape).copy()
        for x, counts in self._blocks(point, size, rng):
            terms = problem.sample_gradient(x, point)
            if len(previous):
                terms -= problem.weighted_gradient(x, previous.reshape(point.shape).copy(), point)
            out += counts / size @ terms.reshape(len(x), -1)

    def draw(self, theta: Array, size: int, rng: np.random.Generator) -> Any:
        """The problem's draws, as an array that holds as many as were asked for."""
        x = np.asarray(self.problem.sample(theta, size, rng))
        if x.shape[:1] != (size,):
            name = type(self.problem).__name__
            raise ValueError(f"{name}.sample must return {size} draws, not the shape {x.shape}")
        return x

    def _blocks(self, theta: Array, size: int, rng: np.random.Generator) -> Any:
        if self.counts:
            x, probabilities = self.problem.law(theta)
            counts = rng.multinomial(size, probabilities)
            x, counts = x[counts > 0], counts[counts > 0]
            for start in range(0, len(x), self.block):
                yield x[start : start + self.block], counts[start : start + self.block]
        else:
            for start in range(0, size, self.block):
                x = self.draw(theta, min(self.block, size - start), rng)
                yield x, np.ones(len(x))


@with_kernel_methods
class FiniteOracle(NamedTuple):
    """A problem with few outcomes, whose batch is a vector of multinomial counts.

    Its family has ``fill_law(pi, theta)``, and ``add_slopes(out, theta, pi, ratios, sign)``, which
    adds ``sign * sum_x ratios[x] * grad (pi R)(x)``. As ``pi g = grad (pi R)``, a draw contributes
    ``grad (pi R) / pi_theta`` at both ``theta`` and ``previous``: the importance weight's
    numerator cancels, so nothing can overflow.
    """

    family: Any
    pi: Array
    other: Array  # the law at any point but the last batch's
    held: Array  # the last batch's theta, whose law a correction can reuse
    ratios: Array
    levels: Array
    stream: Stream

    @classmethod
    def of(cls, family: Any, outcomes: int) -> "FiniteOracle":
        pi, other, ratios = np.empty((3, outcomes))
        held = np.full(outcomes, np.nan)  # no family has more parameters than outcomes
        return cls(family, pi, other, held, ratios, np.empty(_FEW_DRAWS), new_stream())

    @kernel(allocates=False, inline=True)
    def exact(self, out: Array, theta: Array) -> None:
        for i in range(len(out)):
            out[i] = 0
        for x in range(len(self.ratios)):
            self.ratios[x] = 1
        self.family.fill_law(self.other, theta)
        self.family.add_slopes(out, theta, self.other, self.ratios, 1.0)

    @kernel(allocates=False, inline=True)
    def add_batch(
        self, out: Array, theta: Array, previous: Array, size: int, rng: np.random.Generator
    ) -> None:
        known = True
        for i in range(len(previous)):
            known &= previous[i] == self.held[i]
        for x in range(len(self.pi)):
            self.other[x], self.held[x] = self.pi[x], theta[min(x, len(theta) - 1)]
        self.family.fill_law(self.pi, theta)
        if size > _FEW_DRAWS:
            _count_by_binomials(self.ratios, self.pi, size, rng)
        else:
            reseed(self.stream, rng)
            _count_single_draws(self.ratios, self.pi, self.levels[:size], self.stream)
        for x in range(len(self.pi)):
            self.ratios[x] /= size * self.pi[x] if self.pi[x] > 0 else 1.0
        self.family.add_slopes(out, theta, self.pi, self.ratios, 1.0)
        if len(previous):
            if not known:
                self.family.fill_law(self.other, previous)
            self.family.add_slopes(out, previous, self.other, self.ratios, -1.0)


def new_stream() -> Stream:
    """Room for a stream, which `reseed` starts. It fills a cache line, as threads write to it."""
    return np.zeros(16, np.uint64)[8:9]


@kernel(allocates=False)
def reseed(stream: Stream, rng: np.random.Generator) -> None:
    """Start the quick stream that draws a batch from the run's own generator."""
    stream[0] = np.int64(rng.random() * 2.0**53)


@kernel(allocates=False)
def _count_by_binomials(counts: Array, pi: Array, size: int, rng: np.random.Generator) -> None:
    tail = 0.0  # unlike one minus a head sum, this keeps the digits of a tiny probability
    for x in range(len(pi) - 1, -1, -1):
        tail += pi[x]
        counts[x] = pi[x] / tail if pi[x] > 0 else 0.0
    for x in range(len(pi)):
        drawn = size if size == 0 or counts[x] >= 1 else rng.binomial(size, counts[x])
        counts[x], size = drawn, size - drawn


@kernel(allocates=False, inline=True)
def _count_single_draws(counts: Array, pi: Array, levels: Array, stream: Stream) -> None:
    for i in range(len(levels)):
        levels[i] = uniform(stream)
    cumulative, before = 0.0, 0
    for x in range(len(pi)):
        cumulative, below = cumulative + pi[x], 0
        for i in range(len(levels)):
            below += levels[i] < cumulative
        counts[x], before = below - before, below
    if before < len(levels):  # rounding left the probabilities' sum short of 1
        last = len(pi) - 1
        while last and pi[last] == 0:
            last -= 1
        counts[last] += len(levels) - before
