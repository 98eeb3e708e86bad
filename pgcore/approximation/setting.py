"""The compatible regression on a finite MDP: its regressors, and its weights ``d^pi_nu``."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pgcore.approximation.policies import (
    LogLinear,
    NeuralPolicy,
    PolicyClass,
    as_policy_class,
    centre,
    check_feature_shape,
    longest_row,
    normalize,
)
from pgcore.approximation.regression import Table
from pgcore.approximation.samplers import as_restarts
from pgcore.mdp.evaluation import visited_from
from pgcore.mdp.model import MDP, as_mdp, once_per_mdp
from pgcore.mdp.validation import action_average
from pgcore.numerics.inputs import Array, as_array, as_number
from pgcore.numerics.jit import formula

__all__ = ["pair_visitation"]

# From this many dimensions on, indicator features are quicker to keep sparse.
_SPARSE_DIMENSION = 200


def pair_visitation(mdp: MDP, policy: ArrayLike, nu: ArrayLike | None = None) -> Array:
    """Equation 19: the discounted distribution of pairs, when the first is drawn from ``nu``.

    >>> import pgcore as pg
    >>> pair_visitation(pg.examples.bandit(rewards=[1, 0], gamma=0.5), [[1, 0]]).tolist()
    [[0.75, 0.25]]
    """
    chosen = as_mdp(mdp).as_policy(policy)
    first: Any
    if nu is None:
        first, second = 1 / chosen.size, _second_state_of_uniform(mdp)
    else:
        second = second_state(mdp, first := as_restarts(mdp, nu))
    return pair_weight(mdp.gamma, first, visited_from(mdp, chosen, second)[:, None], chosen)


def second_state(mdp: MDP, nu: Array) -> Array:
    """The distribution of the state that follows a restart. The policy acts from there on."""
    return mdp.transitions.T @ nu.ravel()


@once_per_mdp
def _second_state_of_uniform(mdp: MDP) -> Array:
    return second_state(mdp, as_restarts(mdp, None))


@formula
def pair_weight(gamma: float, nu: Any, later: Any, policy: Any) -> Any:
    """``d^pi_nu``, from the policy's state visitation ``later`` that starts at `second_state`."""
    return (1 - gamma) * nu + gamma * np.maximum(later, 0.0) * policy


class Setting:
    """A policy class on an MDP, with a restart distribution. NPG is ``centred``; Q-NPG is not."""

    def __init__(self, mdp: MDP, features: Any, nu: ArrayLike | None, *, centred: bool) -> None:
        self.mdp, self.policies, self.centred = as_mdp(mdp), as_policy_class(features), centred
        self.nu, self.states = as_restarts(mdp, nu), np.arange(mdp.n_states)
        given = getattr(self.policies, "features", None)
        if isinstance(given, np.ndarray) and type(self.policies) in (LogLinear, NeuralPolicy):
            check_feature_shape(given, mdp.shape)
        self.initial = initial_theta(self.policies, self.states)
        #: The features of a log-linear class, as a table.
        self.features: Table | None = None
        if type(self.policies) is LogLinear:
            if not isinstance(given, np.ndarray):
                given = self.policies.gradients(self.initial, self.states)
                self.policies = LogLinear(given)
                check_feature_shape(given, mdp.shape)
            self.features = _as_table(given.reshape(mdp.r.size, -1))

    def logits(self, theta: Array) -> Array:
        """``f(s, a)`` at every pair."""
        if self.features is None:
            return as_array("logits", self.policies.logits(theta, self.states), self.mdp.shape)
        return (self.features @ theta).reshape(self.mdp.shape)

    def policy(self, theta: Array) -> Array:
        """``pi(a|s)`` at every pair."""
        policy = self.logits(theta)
        normalize(policy)
        return policy

    def table(self, theta: Array, policy: Array) -> Table:
        """The regressors of every pair."""
        if self.features is None:
            table = self.policies.regressors(theta, self.states, centred=self.centred)
        elif not self.centred:
            return self.features
        elif sparse.issparse(self.features):
            means = action_average(policy) @ self.features
            return self.features - means[self.states.repeat(self.mdp.n_actions)]
        else:
            table = centre(self.features.reshape(*policy.shape, -1), policy)
        return table.reshape(policy.size, -1)


def initial_theta(policies: PolicyClass, states: Any) -> Array:
    """A policy class's first parameters, validated."""
    theta = as_array("the initial theta", policies.initial(states))
    if theta.ndim != 1 or not theta.size:
        raise ValueError(f"the initial theta must be a vector, not of shape {theta.shape}")
    return theta


def initial_smoothness(policies: PolicyClass, theta: Array, states: Any) -> float:
    """A class's own ``beta``, or else that of its linearization at ``theta``."""
    if policies.smoothness is not None:
        return as_number("smoothness", policies.smoothness, at_least=0)
    return longest_row(policies.regressors(theta, states, centred=False)) ** 2


def _as_table(rows: Array) -> Table:
    if rows.shape[1] >= _SPARSE_DIMENSION and np.count_nonzero(rows[0]) <= 1:
        row, column = np.divmod(np.flatnonzero(rows != 0), rows.shape[1])
        if np.diff(row).all():
            return sparse.csr_array((rows[row, column], (row, column)), shape=rows.shape)
    return rows
