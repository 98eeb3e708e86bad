"""Policy evaluation for sparse MDPs that are too large to factor at every step."""

import numpy as np
from scipy import sparse

from pgcore.mdp.model import MDP
from pgcore.mdp.solvers.system import ACCEPTED, System, csr_parts
from pgcore.mdp.validation import action_average
from pgcore.numerics.inputs import Array, TooLarge, read_only

#: Up to this size a chain or a grid is factored, so that tiny values keep their digits.
MAX_EXACT = 10_000


class LargeEvaluator:
    """The fields and methods of ``Evaluator``, in Python.

    Residuals are at rounding level beside the largest value, rather than beside each state's own.
    """

    def __init__(self, mdp: MDP, r: Array, start: Array | None) -> None:
        self.mdp, self.r, self.start = mdp, r, start
        self.v = np.zeros(mdp.n_states)
        self.visitation = np.zeros(0 if start is None else mdp.n_states)
        self.q, self.advantage = np.empty(mdp.shape), np.empty(mdp.shape)
        self._P = sparse.csr_array(mdp.transitions)
        self._exact = mdp.n_states <= MAX_EXACT

    def update(self, policy: Array) -> None:
        """Evaluate the next policy of a sequence, starting from the last one's results."""
        mdp = self.mdp
        vars(self).pop("_system", None)  # free it before building the next
        rows = np.arange(mdp.n_states, dtype=np.uint32)
        chain = csr_parts(action_average(policy) @ self._P)
        rewards = np.einsum("sa,sa->s", policy, self.r)
        self._system = System(chain, read_only(rewards), rows, mdp.gamma, np.diff(chain[0]), rows)
        v = _signed_like(rewards, self._system.solve(self.v, exact=self._exact))
        np.add(self.r, (self._P @ (mdp.gamma * v)).reshape(mdp.shape), out=self.q)
        np.einsum("sa,sa->s", policy, self.q, out=self.v)
        np.subtract(self.q, self.v[:, None], out=self.advantage)
        size = np.abs(v).max() + np.abs(self.r).max()
        if not (residual := np.abs(self.v - v).max()) <= 10 * ACCEPTED * size:
            raise TooLarge(f"evaluating a policy left a Bellman residual of {residual:.0e}")
        if self.start is not None:
            inflow = (1 - mdp.gamma) * self.start
            d = self._system.solve_transposed(inflow, self.visitation, exact=self._exact)
            self.visitation[:] = _signed_like(inflow, d)

    def value_of(self, policy: Array, r: Array, out: Array) -> None:
        """The latest policy's values under other rewards."""
        rewards = np.einsum("sa,sa->s", policy, r)
        total = self._system.solve(np.zeros(len(rewards)), rewards, exact=self._exact)
        out[:] = _signed_like(rewards, total)


def _signed_like(terms: Array, total: Array) -> Array:
    """Rounding must not give a sum a sign that none of its terms has."""
    return total.clip(0 if terms.min() >= 0 else -np.inf, 0 if terms.max() <= 0 else np.inf)
