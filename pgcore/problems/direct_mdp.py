"""The first paper's projected ascent, as an instance of the second paper's problem."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import direct_smoothness
from pgcore.gradient.derivatives import direct_gradient
from pgcore.mdp.evaluation import evaluate
from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import is_compiled, kernel, with_kernel_methods
from pgcore.problems.bandits import require_simplex
from pgcore.problems.base import Problem
from pgcore.regularizers import Regularizer


class DirectMDP(Problem):
    """``J = V(mu)`` of a discounted MDP, with ``theta[s, a]`` the policy itself.

    Use it with ``Simplex()`` and exact gradients: it cannot be sampled. ``mu`` defaults to uniform.
    """

    def __init__(self, mdp: MDP, *, mu: ArrayLike | None = None) -> None:
        self.mdp, self.mu, self.shape = as_mdp(mdp), mdp.as_start(mu), mdp.shape

    def sample(self, theta: Array, size: int, rng: np.random.Generator) -> Any:
        raise ValueError(_EXACT_ONLY)

    def value(self, theta: ArrayLike) -> float:
        return float(self.mu @ evaluate(self.mdp, theta).v)

    def gradient(self, theta: ArrayLike) -> Array:
        return direct_gradient(self.mdp, theta, mu=self.mu)

    def smoothness(self, G: Regularizer) -> float:
        """The first paper's Lemma D.3, raised to 1 where a small discount would make it vanish.

        Shifting rewards changes the gradient off the simplex, so their size counts, not their span.
        """
        size = float(np.abs(self.mdp.r).max()) or 1.0
        return max(direct_smoothness(self.mdp) / self.mdp.span, 1.0) * size

    def accept(self, G: Regularizer) -> None:
        require_simplex(self, G)

    def oracle(self) -> Any:
        evaluator = evaluator_for(self.mdp, self.mu)
        return _Oracle(evaluator, self.mdp.horizon) if is_compiled(type(evaluator).update) else None

    def work(self, batch: int | None) -> float:
        if batch is not None:
            raise ValueError(_EXACT_ONLY)
        S, A = self.shape
        return 300 + 30 * S * A + 3 * self.mdp.transitions.size + 20 * S**1.5


_EXACT_ONLY = "DirectMDP has exact gradients only: use batch=None, or sample Trajectories"


@with_kernel_methods
class _Oracle(NamedTuple):
    evaluator: Any
    horizon: float

    @kernel(allocates=False)
    def exact(self, out: Array, theta: Array) -> None:
        at = self.evaluator
        S, A = at.q.shape
        at.update(theta.reshape(S, A))
        for s in range(S):
            for a in range(A):
                out[s * A + a] = self.horizon * at.visitation[s] * at.q[s, a]

    @kernel(allocates=False)
    def add_batch(self, out: Array, theta: Array, previous: Array, size: int, rng: Any) -> None:
        raise ValueError(_EXACT_ONLY)
