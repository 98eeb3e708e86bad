"""Bandits: ``x`` is one of ``K`` arms."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax

from pgcore.numerics.inputs import Array, Indices, as_array, as_number
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.simplex import softmax, softmax_rows
from pgcore.problems.base import Problem, is_built_in
from pgcore.problems.constants import Constants, tilted_weights
from pgcore.problems.oracles import FiniteOracle
from pgcore.regularizers import Regularizer, Simplex


class _Bandit(Problem):
    def __init__(self, rewards: ArrayLike) -> None:
        self.rewards = as_array("rewards", rewards)
        if self.rewards.ndim != 1 or not self.rewards.size:
            raise ValueError(f"rewards must list one number an arm, not shape {self.rewards.shape}")
        self.shape = self.rewards.shape

    def outcomes(self) -> Indices:
        return np.arange(len(self.rewards))

    def reward(self, x: Indices, theta: Array) -> Array:
        return self.rewards[x]

    def work(self, batch: int | None) -> float:
        return 50 + len(self.rewards) * (15 if batch is None else 80)

    def _one_hot(self, x: Indices) -> Array:
        return np.equal.outer(x, self.outcomes()).astype(float)


class SoftmaxBandit(_Bandit):
    """Arm ``x`` pays ``rewards[x]``, and is drawn with probability ``softmax(theta)[x]``.

    >>> SoftmaxBandit([1, 0]).gradient([0, 0]).tolist()
    [0.25, -0.25]
    """

    def log_prob(self, x: Indices, theta: Array) -> Array:
        return log_softmax(theta)[x]

    def score(self, x: Indices, theta: Array) -> Array:
        return self._one_hot(x) - softmax(theta)

    def constants(self, G: Regularizer) -> Constants:
        low, high = G.bounds
        U = float(np.abs(self.rewards).max())
        return Constants(U=U, Cg=math.sqrt(2), Ch=0.5, Cw=tilted_weights(high - low))

    def oracle(self) -> Any:
        return FiniteOracle.of(_Softmax(self.rewards, 0.0), len(self.rewards))


class EntropyBandit(SoftmaxBandit):
    """A softmax bandit with ``R = rewards[x] - tau log pi(x)``: ``J`` gains ``tau`` entropies."""

    def __init__(self, rewards: ArrayLike, tau: float) -> None:
        super().__init__(rewards)
        self.tau = as_number("tau", tau, above=0)

    def reward(self, x: Indices, theta: Array) -> Array:
        return self.rewards[x] - self.tau * self.log_prob(x, theta)

    def reward_gradient(self, x: Indices, theta: Array) -> Array:
        return -self.tau * self.score(x, theta)

    def constants(self, G: Regularizer) -> Constants:
        low, high = G.bounds
        plain = super().constants(G)
        rarest = float(np.logaddexp(0, math.log(max(len(self.rewards) - 1, 1)) + high - low))
        U = plain.U + self.tau * rarest
        return replace(plain, U=U, Rg=self.tau * plain.Cg, Rh=self.tau * plain.Ch)

    def oracle(self) -> Any:
        return FiniteOracle.of(_Softmax(self.rewards, self.tau), len(self.rewards))


class DirectBandit(_Bandit):
    """Arm ``x`` is drawn with probability ``theta[x]``. Use it with ``Simplex(floor=...)``.

    The score has norm ``1 / theta[x]``, so only a positive floor gives finite constants.
    """

    def log_prob(self, x: Indices, theta: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(theta)[x]

    def score(self, x: Indices, theta: Array) -> Array:
        return self._one_hot(x) / np.asarray(theta)[x, None]

    def value(self, theta: ArrayLike) -> float:
        point = self.as_theta(theta)
        return float(point @ self.reward(self.outcomes(), point))

    def constants(self, G: Regularizer) -> Constants:
        floor, K = G.bounds[0], len(self.rewards)
        U = float(np.abs(self.rewards).max())
        if not floor > 0:
            return Constants(U=U)
        Cw = abs(1 - K * floor) * math.sqrt(1 / floor + 1 / (1 - (K - 1) * floor))
        return Constants(U=U, Cg=1 / floor, Ch=1 / floor**2, Cw=Cw)

    def accept(self, G: Regularizer) -> None:
        require_simplex(self, G)

    def oracle(self) -> Any:
        return FiniteOracle.of(_Direct(self.rewards), len(self.rewards))


def require_simplex(problem: Problem, G: Regularizer) -> None:
    """Refuse a built-in regularizer that lets probabilities leave the simplex."""
    if is_built_in(G) and not isinstance(G, Simplex):
        name = type(problem).__name__
        raise ValueError(f"{name}'s parameters are probabilities: G must be a Simplex, not {G!r}")


@with_kernel_methods
class _Softmax(NamedTuple):
    rewards: Array
    tau: float

    @kernel(allocates=False, inline=True)
    def fill_law(self, pi: Array, theta: Array) -> None:
        softmax_rows(theta[None, :], pi[None, :])

    @kernel(allocates=False, inline=True)
    def add_slopes(self, out: Array, theta: Array, pi: Array, ratios: Array, sign: float) -> None:
        total = 0.0
        for x in range(len(pi)):
            reward = self.rewards[x]
            if self.tau and pi[x] > 0 and ratios[x]:
                reward -= self.tau * (math.log(pi[x]) + 1)  # the 1 is the reward's own gradient
            term = sign * ratios[x] * pi[x] * reward
            out[x] += term
            total += term
        for x in range(len(pi)):
            out[x] -= total * pi[x]


@with_kernel_methods
class _Direct(NamedTuple):
    rewards: Array

    @kernel(allocates=False, inline=True)
    def fill_law(self, pi: Array, theta: Array) -> None:
        for x in range(len(pi)):
            pi[x] = theta[x]

    @kernel(allocates=False, inline=True)
    def add_slopes(self, out: Array, theta: Array, pi: Array, ratios: Array, sign: float) -> None:
        for x in range(len(pi)):
            out[x] += sign * ratios[x] * self.rewards[x]
