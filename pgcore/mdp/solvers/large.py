"""Policy evaluation for sparse MDPs that are too large to factor at every step."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pgcore.mdp.model import MDP
from pgcore.mdp.solvers.system import ACCEPTED, System, csr_parts
from pgcore.mdp.validation import action_average
from pgcore.numerics.extrapolation import Extrapolator
from pgcore.numerics.inputs import EPSILON, Array, TooLarge, read_only

#: Up to this size a chain or a grid is factored, so that tiny values keep their digits.
MAX_EXACT = 10_000


class LargeEvaluator:
    """The fields and methods of ``Evaluator``, in Python.

    Residuals are at rounding level beside the largest value, rather than beside each state's own.
    """

    def __init__(self, mdp: MDP, r: Array, start: Array | None) -> None:
        self.mdp, self.r, S = mdp, r, mdp.n_states
        self.restarts = np.empty(0) if start is None else (1 - mdp.gamma) * start
        self.v, self.visitation = np.empty(S), np.empty_like(self.restarts)
        self.q, self.advantage = np.empty(mdp.shape), np.empty(mdp.shape)
        self._P = sparse.csr_array(mdp.transitions)
        self._exact, self._first = S <= MAX_EXACT, True
        self._history = Extrapolator.allocate(S + len(self.restarts))

    def update(self, policy: Array) -> None:
        """Evaluate the next policy of a sequence. A guess from the earlier ones may do as it is."""
        if not self._first:
            self._history.observe(np.concatenate([self.v, self.visitation]))
        vars(self).pop("_system", None)  # free it before building the next
        self._policy, self._rewards = policy, np.einsum("sa,sa->s", policy, self.r)
        v, d = np.split(self._history.guess, [len(policy)])
        if self._first or not self._agree(v, self._back_up(v), np.max):
            v = self._system.solve(v, exact=self._exact)
            size = np.abs(v).max() + np.abs(self.r).max()
            if not (residual := np.abs(self._back_up(v) - v).max()) <= 10 * ACCEPTED * size:
                raise TooLarge(f"evaluating a policy left a Bellman residual of {residual:.0e}")
        np.subtract(self.q, self.v[:, None], out=self.advantage)
        if len(d) and (self._first or not self._agree(d, self._move_on(d), np.sum)):
            d = self._system.solve_transposed(self.restarts, d, exact=self._exact)
            self.visitation[:] = _signed_like(self.restarts, d)
        self._first = False

    def value_of(self, policy: Array, r: Array, out: Array) -> None:
        """The latest policy's values under other rewards."""
        rewards = np.einsum("sa,sa->s", policy, r)
        total = self._system.solve(np.zeros(len(rewards)), rewards, exact=self._exact)
        out[:] = _signed_like(rewards, total)

    @cached_property
    def _system(self) -> System:
        rows = np.arange(self.mdp.n_states, dtype=np.uint32)
        chain = csr_parts(action_average(self._policy) @ self._P)
        return System(
            chain, read_only(self._rewards), rows, self.mdp.gamma, np.diff(chain[0]), rows
        )

    def _back_up(self, v: Array) -> Array:
        """Set ``q`` and ``v`` one step from a guess, and return the new ``v``."""
        v = self.mdp.gamma * _signed_like(self._rewards, v)
        np.add(self.r, (self._P @ v).reshape(self.mdp.shape), out=self.q)
        return np.einsum("sa,sa->s", self._policy, self.q, out=self.v)

    def _move_on(self, d: Array) -> Array:
        """Likewise for the visitation."""
        pairs = (self.mdp.gamma * d.clip(0)[:, None] * self._policy).ravel()
        return np.add(self.restarts, self._P.T @ pairs, out=self.visitation)

    def _agree(self, guess: Array, step: Array, norm: Any) -> bool:
        """Whether only rounding parts them: in each entry, where tiny ones are kept exact."""
        error, size = np.abs(step - guess), np.abs(step)
        if not self._exact or step.min() < 0 < step.max():
            error, size = norm(error), norm(size)
        return bool(np.all(error <= 32 * EPSILON * size + 1e-300))


def _signed_like(terms: Array, total: Array) -> Array:
    """Rounding must not give a sum a sign that none of its terms has."""
    return total.clip(0 if terms.min() >= 0 else -np.inf, 0 if terms.max() <= 0 else np.inf)
