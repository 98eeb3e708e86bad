"""The gradient estimators. ``estimate`` turns ``g`` into ``g_t`` and returns the samples drawn."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pgcore.numerics.inputs import Array, TooLarge, as_array, as_count
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.problems.base import Problem
from pgcore.problems.oracles import PlainOracle

__all__ = ["Draws"]

Rng: TypeAlias = np.random.Generator


@with_kernel_methods
class Minibatch(NamedTuple):
    """Algorithm 1: the mean over a fresh batch. A batch of 0 stands for the exact gradient."""

    batch: int

    @kernel(allocates=False, inline=True)
    def estimate(self, g: Array, oracle: Any, theta: Array, last: Array, t: int, rng: Rng) -> int:
        if self.batch == 0:
            oracle.exact(g, theta)
        else:
            g.fill(0)
            oracle.add_batch(g, theta, last[:0], self.batch, rng)
        return self.batch


@with_kernel_methods
class Page(NamedTuple):
    """Algorithm 2: a fresh batch with probability ``p``, and otherwise a weighted correction."""

    batch: int
    small_batch: int
    p: float

    @kernel(allocates=False, inline=True)
    def estimate(self, g: Array, oracle: Any, theta: Array, last: Array, t: int, rng: Rng) -> int:
        size = self.small_batch
        if t == 0 or self.p == 1 or rng.random() < self.p:
            g.fill(0)
            size, last = self.batch, last[:0]
        oracle.add_batch(g, theta, last, size, rng)
        return size


class Draws:
    """What your ``estimator(theta, draws)`` is handed at each step. Its methods count samples."""

    #: The step, from 0.
    t: int
    #: The parameters and the estimate of the step before; at ``t = 0``, ``theta`` and zeros.
    last_theta: Array
    last_estimate: Array
    #: The run's random stream.
    rng: Rng

    def __init__(
        self, problem: Problem, oracle: Any, theta: Array, last: Array, g: Array, t: int, rng: Rng
    ) -> None:
        self._problem, self._oracle, self._theta, self._last = problem, oracle, theta, last
        self.t, self.rng, self.samples = t, rng, 0
        self.last_theta, self.last_estimate = (a.reshape(problem.shape).copy() for a in (last, g))

    def average(self, size: int) -> Array:
        """The mean of ``g(x, theta)`` over ``size`` fresh draws."""
        return self._batch(size, self._last[:0])

    def correction(self, size: int) -> Array:
        """The mean of ``g(x, theta) - g_w(x, last_theta, theta)`` over ``size`` fresh draws."""
        return self._batch(size, self._last)

    def sample(self, size: int) -> Any:
        """``size`` fresh draws themselves, for the problem's own methods."""
        theta = self._theta.reshape(self._problem.shape).copy()
        return PlainOracle(self._problem).draw(theta, self._counted(size), self.rng)

    def _batch(self, size: int, last: Array) -> Array:
        mean = np.zeros_like(self._theta)
        self._oracle.add_batch(mean, self._theta, last, self._counted(size), self.rng)
        return mean.reshape(self._problem.shape)

    def _counted(self, size: int) -> int:
        size = as_batch("size", size, self._problem)
        self.samples += size
        return size


Estimator: TypeAlias = Callable[[Array, Draws], Array]


class Custom(NamedTuple):
    """A reader's estimator, with its result checked."""

    function: Estimator
    problem: Problem

    def estimate(self, g: Array, oracle: Any, theta: Array, last: Array, t: int, rng: Rng) -> int:
        shape = self.problem.shape
        draws = Draws(self.problem, oracle, theta, last, g, t, rng)
        result = self.function(theta.reshape(shape).copy(), draws)
        g[:] = as_array("the estimator's result", result, shape).ravel()
        return draws.samples


#: Counts stay exact in floating point up to here.
MAX_BATCH = 10**15
#: Compiled code cannot be interrupted within a batch, so one may cost about a minute at most.
MAX_BATCH_WORK = 6e10


def as_batch(name: str, size: object, problem: Problem) -> int:
    """A batch size that the problem can draw in one step."""
    count = as_count(name, size, at_least=1, at_most=MAX_BATCH)
    if problem.work(count) > MAX_BATCH_WORK:
        raise TooLarge(f"{name} = {count:,} is past the limit on one step's work for this problem")
    return count
