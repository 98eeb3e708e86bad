"""A family that stays hard as the accuracy tightens, while its constants stay bounded."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgcore.numerics.inputs import Array, Indices, as_number
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.problems.base import Problem
from pgcore.problems.constants import Constants
from pgcore.problems.oracles import FiniteOracle
from pgcore.regularizers import Regularizer


class Ramp(Problem):
    """``J(u, v) = cos u + tanh(2 epsilon v)``, seen through noise whose law moves with ``u + v``.

    ``x`` is 0, 1, 2 or 3, with probability ``(1 + cos(u + v - x pi/2) / 2) / 4``, and
    ``R = J + (-1)^x``. The slope in ``v`` exceeds ``epsilon`` over a length of order
    ``1 / epsilon``, and the curvature in ``u`` forbids long steps.
    """

    shape = (2,)

    def __init__(self, epsilon: float) -> None:
        self.epsilon = as_number("epsilon", epsilon, above=0, at_most=0.5)

    def outcomes(self) -> Indices:
        return np.arange(4)

    def log_prob(self, x: Indices, theta: Array) -> Array:
        return np.log((2 + np.cos(sum(theta) - x * np.pi / 2)) / 8)

    def score(self, x: Indices, theta: Array) -> Array:
        angle = sum(theta) - x * np.pi / 2
        return np.outer(-np.sin(angle) / (2 + np.cos(angle)), [1, 1])

    def reward(self, x: Indices, theta: Array) -> Array:
        return np.cos(theta[0]) + np.tanh(2 * self.epsilon * theta[1]) + (-1.0) ** x

    def reward_gradient(self, x: Indices, theta: Array) -> Array:
        slope = 2 * self.epsilon * (1 - np.tanh(2 * self.epsilon * theta[1]) ** 2)
        return np.tile([-np.sin(theta[0]), slope], (len(x), 1))

    def constants(self, G: Regularizer) -> Constants:
        Rg = math.hypot(1, 2 * self.epsilon)
        return Constants(U=3, Rg=Rg, Rh=1, Cg=math.sqrt(2 / 3), Ch=2, Cw=math.sqrt(2))

    def oracle(self) -> Any:
        return FiniteOracle.of(_Ramp(self.epsilon), 4)

    def work(self, batch: int | None) -> float:
        return 150 if batch is None else 400


@with_kernel_methods
class _Ramp(NamedTuple):
    epsilon: float

    @kernel(allocates=False, inline=True)
    def fill_law(self, pi: Array, theta: Array) -> None:
        cos, sin = math.cos(theta[0] + theta[1]), math.sin(theta[0] + theta[1])
        pi[0], pi[1], pi[2], pi[3] = (2 + cos) / 8, (2 + sin) / 8, (2 - cos) / 8, (2 - sin) / 8

    @kernel(allocates=False, inline=True)
    def add_slopes(self, out: Array, theta: Array, pi: Array, ratios: Array, sign: float) -> None:
        height = math.tanh(2 * self.epsilon * theta[1])
        value, through_law, mass = math.cos(theta[0]) + height, 0.0, 0.0
        for x in range(4):
            turning = pi[(x + 3) % 4] - 0.25  # the derivative of pi[x] in u + v
            through_law += ratios[x] * turning * (value + 1 - 2 * (x % 2))
            mass += ratios[x] * pi[x]
        out[0] += sign * (through_law - mass * math.sin(theta[0]))
        out[1] += sign * (through_law + mass * 2 * self.epsilon * (1 - height**2))
