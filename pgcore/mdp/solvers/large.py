"""Policy evaluation for sparse MDPs that are too large or too wide to factor."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pgcore.mdp.model import MDP
from pgcore.mdp.solvers.mixing import MixingChain
from pgcore.mdp.solvers.system import ACCEPTED, System, csr_parts
from pgcore.mdp.validation import action_average
from pgcore.numerics.extrapolation import Extrapolator
from pgcore.numerics.inputs import EPSILON, Array, TooLarge, read_only


class LargeEvaluator:
    """The fields and methods of ``Evaluator``, in Python.

    Residuals are at rounding level beside the largest value, rather than beside each state's own.
    """

    def __init__(self, mdp: MDP, r: Array, start: Array | None) -> None:
        self.mdp, self.r, S = mdp, r, mdp.n_states
        self.restarts = np.empty(0) if start is None else (1 - mdp.gamma) * start
        self.v, self.visitation = np.empty(S), np.empty_like(self.restarts)
        self.q, self.advantage = np.empty(mdp.shape), np.empty(mdp.shape)
        self._P = mdp.transitions if mdp.is_sparse else sparse.csr_array(mdp.transitions)
        self._first = self._mixes = True
        self._history = Extrapolator.allocate(S + len(self.restarts))

    def update(self, policy: Array) -> None:
        """Evaluate the next policy of a sequence. A guess from the earlier ones may do as it is."""
        if not self._first:
            self._history.observe(np.concatenate([self.v, self.visitation]))
        for old in "_system", "_chain":  # free them before building the next
            vars(self).pop(old, None)
        self._mixes &= bool(policy.all())  # the system saves the work of actions never taken
        self._policy, self._rewards = policy, np.einsum("sa,sa->s", policy, self.r)
        v, d = np.split(self._history.guess, [len(policy)])
        if self._first or not _agree(v, self._back_up(v), np.max):
            v = self._solve(self._rewards, v)
            size = np.abs(v).max() + np.abs(self.r).max()
            if not (residual := np.abs(self._back_up(v) - v).max()) <= 10 * ACCEPTED * size:
                raise TooLarge(f"evaluating a policy left a Bellman residual of {residual:.0e}")
        np.subtract(self.q, self.v[:, None], out=self.advantage)
        if len(d):
            self._find_visitation(d.clip(0))
        self._first = False

    def value_of(self, policy: Array, r: Array, out: Array) -> None:
        """The latest policy's values under other rewards."""
        rewards = np.einsum("sa,sa->s", policy, r)
        out[:] = _signed_like(rewards, self._solve(rewards, np.zeros(len(rewards))))

    def _solve(self, rewards: Array, guess: Array) -> Array:
        if not rewards.any():
            return np.zeros(len(rewards))
        if self._mixes and (v := self._chain.values(rewards, guess)) is not None:
            return v
        self._mixes = False
        return self._system.solve(guess, rewards)

    def _find_visitation(self, guess: Array) -> None:
        step = self.restarts if self._first else self._move_on(guess)
        if not self._first and _agree(guess, step, np.sum):
            return
        d = self._chain.visitation(self.restarts, guess, step - guess) if self._mixes else None
        # The sweeps only update their residual, so it is computed afresh.
        if d is None or not np.abs(self._move_on(d.clip(0)) - d).sum() <= ACCEPTED:
            self._mixes = False
            self._system.solve_transposed(self.restarts, guess).clip(0, out=self.visitation)

    @cached_property
    def _chain(self) -> MixingChain:
        return MixingChain(csr_parts(self._P), self._policy, self.mdp.gamma)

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
        pairs = (self.mdp.gamma * d[:, None] * self._policy).ravel()
        return np.add(self.restarts, self._P.T @ pairs, out=self.visitation)


def _agree(guess: Array, step: Array, norm: Any) -> bool:
    """Whether only rounding parts them."""
    return bool(norm(np.abs(step - guess)) <= 32 * EPSILON * norm(np.abs(step)) + 1e-300)


def _signed_like(terms: Array, total: Array) -> Array:
    """Rounding must not give a sum a sign that none of its terms has."""
    return total.clip(0 if terms.min() >= 0 else -np.inf, 0 if terms.max() <= 0 else np.inf)
