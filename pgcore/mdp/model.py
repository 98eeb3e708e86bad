"""The finite discounted MDP: immutable, and validated once."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from pgcore.mdp import validation
from pgcore.numerics.inputs import EPSILON, Array, as_array, as_distribution, limit_dense
from pgcore.numerics.simplex import as_distributions

__all__ = ["MDP"]

T = TypeVar("T")


def once_per_mdp(derive: Callable[["MDP"], T]) -> Callable[["MDP"], T]:
    """Remember a function's result for as long as its MDP lives."""

    @wraps(derive)
    def remembered(mdp: "MDP") -> T:
        if derive not in as_mdp(mdp)._derived:
            mdp._derived[derive] = derive(mdp)
        return mdp._derived[derive]

    return remembered


class MDP:
    """A finite discounted Markov decision process.

    Parameters
    ----------
    P
        Dense ``P[s, a, s']``, or a SciPy sparse matrix of shape ``(S*A, S)`` with row ``s*A + a``.
    r
        ``r[s, a]`` or ``r[s, a, s']``, on any finite scale. ``-inf`` marks an unavailable action,
        which then acts as the uniform mixture of its state's available ones.
    gamma
        The discount, from 0 up to but not including 1.
    rho
        The start distribution; uniform by default.
    states, actions
        Labels for messages, tables and figures; numbers from 0 by default.

    Examples
    --------
    Puterman's two-state example, whose second state has one action:

    >>> import pgcore as pg
    >>> P = [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 1]]]
    >>> mdp = pg.MDP(P, [[5, 10], [-1, -np.inf]], gamma=0.95)
    >>> pg.solve(mdp).v.round(4).tolist()
    [-8.5714, -20.0]
    """

    #: The transitions as one matrix of shape ``(S*A, S)``, dense or CSR as they were given.
    transitions: Any
    #: Expected rewards ``r[s, a]``, all finite.
    r: Array
    gamma: float
    rho: Array
    #: ``available[s, a]`` is false where the reward was ``-inf``.
    available: NDArray[np.bool_]
    states: Sequence[Any]
    actions: Sequence[Any]
    _derived: dict[Any, Any]

    def __init__(
        self,
        P: Any,
        r: ArrayLike,
        gamma: float,
        rho: ArrayLike | None = None,
        *,
        states: Sequence[Any] | None = None,
        actions: Sequence[Any] | None = None,
    ) -> None:
        self._set(gamma=validation.discount(gamma))
        rewards = as_array("r", r, finite=False)
        transitions, S, A = validation.transition_matrix(P, rewards.shape)
        self._set(
            states=validation.labels("states", states, S),
            actions=validation.labels("actions", actions, A),
        )
        transitions, rewards, available = validation.complete_model(
            transitions, rewards, self.states, self.actions
        )
        self._set(transitions=transitions, r=rewards, available=available)
        self._set(rho=np.full(S, 1 / S) if rho is None else as_distribution("rho", rho, (S,)))

    @classmethod
    def from_action_matrices(
        cls, matrices: Sequence[Any], r: ArrayLike, gamma: float, rho: ArrayLike | None = None
    ) -> "MDP":
        """Build an MDP from one ``S x S`` matrix per action, dense or sparse, and ``r[s, a]``."""
        return cls(validation.interleave_actions(matrices), r, gamma, rho)

    def replace(
        self,
        *,
        gamma: float | None = None,
        rho: ArrayLike | None = None,
        r: ArrayLike | None = None,
    ) -> "MDP":
        """The same transitions with another discount, start distribution or ``r[s, a]``."""
        if r is not None:
            rewards = np.where(self.available, as_array("r", r, self.shape, finite=False), -np.inf)
            other = MDP(
                self.P, rewards, self.gamma, self.rho, states=self.states, actions=self.actions
            )
        else:
            other = copy(self)
        if gamma is not None:
            other._set(gamma=validation.discount(gamma))
        if rho is not None:
            other._set(rho=as_distribution("rho", rho, (self.n_states,)))
        return other

    def normalized(self) -> "MDP":
        """This MDP with its rewards shifted and scaled into [0, 1], as the papers assume."""
        if self.r.min() >= 0 and self.r.max() <= 1:
            return self
        return self.replace(r=(self.r - self.r.min()) / self.span)

    @property
    def P(self) -> Any:
        """The transitions in the form that they were given in."""
        return self.transitions if self.is_sparse else self.transitions.reshape(*self.shape, -1)

    def dense_P(self) -> Array:
        """``P[s, a, s']`` as a dense array, refused past the size limit."""
        if not self.is_sparse:
            return self.P
        limit_dense("This computation", *self.shape, self.n_states)
        return self.transitions.toarray().reshape(*self.shape, -1)

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.transitions)

    @property
    def shape(self) -> tuple[int, int]:
        """``(S, A)``, the shape of a policy."""
        return len(self.states), len(self.actions)

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @property
    def horizon(self) -> float:
        """``h = 1/(1 - gamma)``."""
        return 1 / (1 - self.gamma)

    @property
    @once_per_mdp
    def span(self) -> float:
        """The rewards' range, which converts the papers' step sizes and bounds to their units.

        It is 1 if the rewards lie within [0, 1], or are constant to a few ulps.
        """
        low, high = float(self.r.min()), float(self.r.max())
        constant = math.isclose(low, high, rel_tol=16 * EPSILON)
        return 1.0 if constant or (low >= 0 and high <= 1) else high - low

    def uniform_policy(self) -> Array:
        """The policy that picks uniformly among each state's available actions."""
        return self.available / self.available.sum(axis=1, keepdims=True)

    def as_policy(self, policy: ArrayLike, name: str = "policy") -> Array:
        """Validate ``policy[s, a]``."""
        return as_distributions(name, policy, self.r.shape)

    def as_start(self, start: ArrayLike | None, name: str = "mu") -> Array:
        """Validate a distribution over states; ``None`` means the uniform one."""
        S = self.n_states
        return np.full(S, 1 / S) if start is None else as_distribution(name, start, (S,))

    def without_unavailable(self, policy: Array) -> Array:
        """The equivalent policy (or stack of policies) with no mass on an unavailable action."""
        if np.count_nonzero(self.available) == self.available.size:
            return policy
        misplaced = np.where(self.available, 0, policy).sum(axis=-1, keepdims=True)
        return np.where(self.available, policy, 0) + misplaced * self.uniform_policy()

    def _set(self, **fields: Any) -> None:
        for value in fields.values():
            parts = (value.data, value.indices, value.indptr) if sparse.issparse(value) else [value]
            for part in parts:
                if isinstance(part, np.ndarray):
                    part.flags.writeable = False
        vars(self).update(fields, _derived={})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("an MDP is immutable; use mdp.replace(...) for a changed copy")

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_derived": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __repr__(self) -> str:
        return f"MDP({self.n_states:,} states, {self.n_actions:,} actions, gamma={self.gamma:g})"


def as_mdp(mdp: object) -> MDP:
    """Refuse anything but an MDP."""
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, from MDP(...) or load_mdp(...), not {mdp!r:.60}")
    return mdp
