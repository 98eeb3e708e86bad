"""Example 3.3: ``x`` is a trajectory of an MDP, under a tabular softmax policy."""

import math
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import log_softmax

from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.sampling import dynamics
from pgcore.numerics.inputs import Array, Indices, as_count, limit_dense
from pgcore.numerics.simplex import softmax
from pgcore.problems.base import Problem, is_built_in
from pgcore.problems.constants import Constants, tilted_weights
from pgcore.problems.oracles import new_stream, reseed
from pgcore.problems.trajectory_oracle import LANES, JointMoves, TrajectoryOracle, roll
from pgcore.regularizers import Regularizer

#: Trajectories are listed, for exact checks, while all of them hold at most this many steps.
MAX_LISTED = 200_000


class Trajectories(Problem):
    """The discounted return of the first ``horizon`` steps from ``mdp.rho``; ``theta`` is logits.

    A draw is an array ``x[h] = (state, action)``. The estimator ``"reinforce"`` is the paper's
    ``g``, the return times the whole score. ``"gpomdp"`` pairs each action only with the rewards
    from then on: it has the same mean, and the same constants cover it.
    """

    def __init__(
        self, mdp: MDP, *, horizon: int, estimator: Literal["reinforce", "gpomdp"] = "reinforce"
    ) -> None:
        if estimator not in ("reinforce", "gpomdp"):
            raise ValueError(f"estimator must be reinforce or gpomdp, not {estimator!r}")
        self.mdp, self.shape, self.estimator = as_mdp(mdp), mdp.shape, estimator
        self.horizon = as_count("horizon", horizon, at_least=1)
        limit_dense("This horizon", self.horizon, max(mdp.n_states, LANES))
        self._discounts = np.power(mdp.gamma, np.arange(self.horizon), dtype=float)
        self._P = P = sparse.csr_array(mdp.transitions)
        self._csr = P.indptr.astype(np.uint32), P.indices.astype(np.uint32), P.data.copy()

    def policy(self, theta: ArrayLike) -> Array:
        """The ``policy[s, a]`` of some logits, with no mass on an unavailable action."""
        return self.mdp.without_unavailable(softmax(self.as_theta(theta)))

    def sample(self, theta: Array, size: int, rng: np.random.Generator) -> Indices:
        limit_dense("These trajectories", size, self.horizon, 2)
        pairs = np.empty((self.horizon, size), np.uint32)
        reseed(stream := new_stream(), rng)
        roll(pairs, size, softmax(theta).cumsum(axis=1), dynamics(self.mdp), stream)
        return np.stack(np.divmod(pairs.T.astype(int), self.mdp.n_actions), axis=-1)

    def log_prob(self, x: Indices, theta: Array) -> Array:
        s, a = x[..., 0], x[..., 1]
        total = np.log(self.mdp.rho[s[:, 0]]) + log_softmax(theta, axis=1)[s, a].sum(axis=1)
        for h in range(self.horizon - 1):
            total += np.log(self._P[s[:, h] * self.mdp.n_actions + a[:, h], s[:, h + 1]])
        return total

    def score(self, x: Indices, theta: Array) -> Array:
        return self._scores(x, theta, np.ones(x.shape[:2]))

    def reward(self, x: Indices, theta: Array) -> Array:
        return self.mdp.r[x[..., 0], x[..., 1]] @ self._discounts

    def sample_gradient(self, x: Indices, theta: Array) -> Array:
        if self.estimator == "reinforce":
            return super().sample_gradient(x, theta)
        rewards = self.mdp.r[x[..., 0], x[..., 1]] * self._discounts
        return self._scores(x, theta, rewards[:, ::-1].cumsum(axis=1)[:, ::-1])

    def outcomes(self) -> Indices | None:
        return self._listed

    def value(self, theta: ArrayLike) -> float:
        if not is_built_in(self):
            return super().value(theta)
        oracle = self.oracle()
        oracle.fill_values(self.as_theta(theta).ravel())
        return float(self.mdp.rho @ oracle.values[0])

    def constants(self, G: Regularizer) -> Constants:
        (low, high), H = G.bounds, self.horizon
        U = float(np.abs(self.mdp.r).max() * self._discounts.sum())
        return Constants(U=U, Cg=math.sqrt(2) * H, Ch=H / 2, Cw=tilted_weights(high - low, H))

    def oracle(self) -> Any:
        return TrajectoryOracle(
            dynamics(self.mdp),
            self.mdp.rho,
            *self._csr,
            discounts=self._discounts,
            causal=self.estimator == "gpomdp",
            tables=np.empty((6, *self.shape)),
            values=np.empty((self.horizon + 3, self.mdp.n_states)),
            pairs=np.empty((self.horizon, LANES), np.uint32),
            lanes=np.empty((2, LANES)),
            stream=new_stream(),
            moves=JointMoves.allocate(self._csr[0], self.mdp.n_actions),
        )

    def work(self, batch: int | None) -> float:
        per_step = 4 * (self._P.nnz + self.mdp.r.size) if batch is None else 8 * batch
        return 20 * self.mdp.r.size + self.horizon * per_step

    def _scores(self, x: Indices, theta: Array, credit: Array) -> Array:
        """For each draw, the sum over its steps of ``credit`` times the action's score."""
        limit_dense("One score for each draw", len(x), *self.shape)
        taken = np.zeros((len(x), *self.shape))
        np.add.at(taken, (np.arange(len(x))[:, None], x[..., 0], x[..., 1]), credit)
        return taken - taken.sum(axis=2, keepdims=True) * softmax(theta)

    @cached_property
    def _listed(self) -> Indices | None:
        A = self.mdp.n_actions
        states = np.flatnonzero(self.mdp.rho)
        paths = np.empty((len(states), 0), dtype=int)
        while len(states) * A * self.horizon <= MAX_LISTED:
            pairs = (states[:, None] * A + np.arange(A)).ravel()
            paths = np.column_stack([paths.repeat(A, axis=0), pairs])
            if paths.shape[1] == self.horizon:
                return np.stack(np.divmod(paths, A), axis=-1)
            if np.diff(self._P.indptr)[pairs].sum() > MAX_LISTED:
                break
            parents, states = self._P[pairs].nonzero()
            paths = paths[parents]
        return None
