"""What the second paper's theorems share: their hypotheses, points to test at, and the gap."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import EPSILON, Array, as_count, as_generator, limit_dense
from pgcore.problems import Constants, DirectMDP, Problem
from pgcore.problems.base import NotExact, as_problem, compiled_oracle
from pgcore.proximal.loop import starting_point
from pgcore.proximal.run import objective
from pgcore.regularizers import BuiltIn, Regularizer, Simplex, as_regularizer
from pgcore.theorems.hypotheses import Inapplicable, require

#: The work of one step on a four-armed bandit, the unit of every budget here.
_UNIT_WORK = 500


class Instance(NamedTuple):
    """A problem with an exact gradient, its regularizer, and a start in dom G."""

    problem: Problem
    G: Regularizer
    start: Array

    def constants(self, *, weights: bool = False) -> Constants:
        """The assumptions' constants, which must be finite."""
        constants = self.problem.constants(self.G)
        obstacle = constants.obstacle(weights=weights)
        require(not obstacle, obstacle)
        return constants

    def smoothness(self) -> float:
        """``L``, which must be finite."""
        L = self.problem.smoothness(self.G)
        return L if math.isfinite(L) else self.constants().L

    def probes(self, count: int, seed: int) -> list[Array]:
        """Random points of dom G, from near the start to far out, where they reach its faces."""
        rng, scales = as_generator(seed), np.geomspace(0.1, 10, count)
        limit_dense("Probing this problem", count, self.start.size)
        return [
            self.G.prox(self.start + s * rng.normal(size=self.start.shape), 1.0) for s in scales
        ]

    def pairs(self, count: int, seed: int) -> list[tuple[Array, Array]]:
        """Pairs of distinct points of dom G, at distances over three decades."""
        rng, points = as_generator(seed), self.probes(count, seed)
        shares = np.minimum(10 ** rng.uniform(-3, 1, count), 1)
        ends = [points[i] for i in rng.permutation(count)]
        pairs = [(a, (1 - t) * a + t * b) for a, b, t in zip(points, ends, shares, strict=True)]
        apart = [(a, b) for a, b in pairs if np.linalg.norm(a - b) > 1e-6]
        require(apart, "dom G is a single point")
        return apart

    def gap(self, *reached: float) -> float:
        """``Delta = F* - F(start)``, with ``F*`` the best value found by a search or ``reached``.

        The proofs use ``F*`` only to bound the values that a run reaches, so an estimate from
        below makes a check stricter and never wrong. Rounding error is added on.
        """
        best = max(*map(self._climb, [self.start, *self.probes(3, seed=0)]), *reached)
        return best - objective(self.problem, self.G, self.start) + self.value_noise()

    def value_noise(self) -> float:
        """The rounding error of a difference of two values of ``F``."""
        slope = float(np.linalg.norm(self.problem.gradient(self.start)))
        size = abs(objective(self.problem, self.G, self.start)) + slope + self.smoothness()
        return 64 * EPSILON * size

    def affordable(self, budget: float, batch: int | None = None) -> int:
        """How many measured steps here are the work of ``budget`` on a four-armed bandit."""
        problem = self.problem
        work = problem.work(batch) + problem.work(None)
        if compiled_oracle(problem) is None or not isinstance(self.G, BuiltIn):
            work += 2e5
        return max(1, int(as_count("budget", budget, at_least=1) / max(1, work / _UNIT_WORK)))

    def _climb(self, theta: Array) -> float:
        """Exact proximal ascent, with a step that doubles on success and shrinks on failure."""
        problem, G, L = self.problem, self.G, self.smoothness()
        value, gradient, stretch = objective(problem, G, theta), problem.gradient(theta), 1.0
        for _ in range(min(200, 10 + self.affordable(10**5))):
            trial = G.prox(theta + stretch / L * gradient, stretch / L)
            if (reached := objective(problem, G, trial)) > value:
                theta, value, stretch = trial, reached, min(2 * stretch, 1e12)
                gradient = problem.gradient(theta)
            elif (stretch := stretch / 4) < 1:
                break
        return value


def instance(
    problem: Problem | MDP, G: Regularizer | None, init: ArrayLike | None = None
) -> Instance:
    """Validate. An MDP stands for its direct parameterization, on the simplex unless G is given."""
    if isinstance(problem, MDP):
        problem, G = DirectMDP(problem), G or Simplex()
    problem, G = as_problem(problem), as_regularizer(G)
    start = starting_point(problem, G, 1.0, init)
    try:
        problem.value(start), problem.gradient(start)
    except NotExact as lack:
        raise Inapplicable(problem.constants(G).obstacle() or str(lack)) from None
    return Instance(problem, G, start)


def listed(problem: Problem) -> Any:
    """Every outcome of a problem, which must list them."""
    outcomes = problem.outcomes()
    require(outcomes is not None, "an exact expectation needs few enough outcomes to list")
    limit_dense("An exact expectation", len(outcomes), *problem.shape, limit=10**6)
    return outcomes


def seeds_for(seed: int, runs: int, purpose: int = 0) -> list[int]:
    """The seeds of independent runs. Different purposes share none."""
    rng = as_generator(seed).spawn(purpose + 1)[-1]
    return rng.integers(2**52, size=as_count("runs", runs, at_least=2, at_most=10**6)).tolist()


def squares(vectors: ArrayLike) -> Array:
    """The squared norm of each entry along the first axis."""
    array = np.asarray(vectors)
    return (array.reshape(len(array), -1) ** 2).sum(axis=1)


def variance(probabilities: Array, vectors: Array) -> float:
    """The trace of a covariance matrix."""
    return float(probabilities @ squares(vectors - np.tensordot(probabilities, vectors, 1)))
