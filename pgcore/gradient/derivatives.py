"""Exact gradients, Hessians and the Fisher matrix of the direct and softmax parameterizations.

A gradient has the shape ``(S, A)`` of the parameters. A matrix is ``(S*A, S*A)``, with the pair
``(s, a)`` at index ``s*A + a``.
"""

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.rules import Step, barrier_partial, direct_partial
from pgcore.mdp.evaluation import visited_from
from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.solvers.planning import evaluated
from pgcore.numerics.inputs import Array, as_array, as_number, limit_dense
from pgcore.numerics.simplex import softmax

__all__ = ["direct_gradient", "direct_hessian", "fisher", "softmax_gradient", "softmax_hessian"]

#: Hessians and the Fisher matrix are refused past this many state-action pairs.
MAX_PAIRS = 5000


def direct_gradient(mdp: MDP, policy: ArrayLike, *, mu: ArrayLike | None = None) -> Array:
    """The gradient of ``V(mu)`` in the probabilities (equation 7); ``mu`` defaults to uniform."""
    step = step_at(mdp, as_mdp(mdp).as_policy(policy), mu)
    return direct_partial(*_every_pair(step), 0.0)


def softmax_gradient(
    mdp: MDP, theta: ArrayLike, *, mu: ArrayLike | None = None, lam: float = 0.0
) -> Array:
    """The gradient of ``V(mu)`` in the logits (equation 10), or with a barrier (equation 14)."""
    step = step_at(mdp, _softmax_policy(mdp, theta), mu, as_number("lam", lam, at_least=0))
    return barrier_partial(*_every_pair(step))


def fisher(mdp: MDP, theta: ArrayLike, *, mu: ArrayLike | None = None) -> Array:
    """The softmax policy's Fisher matrix under its visitation from ``mu`` (equation 15)."""
    policy = _softmax_policy(mdp, theta)
    _limit_pairs("The Fisher matrix", mdp)
    visited = visited_from(mdp, policy, mdp.as_start(mu))
    return _with_blocks(
        np.zeros((policy.size,) * 2), visited[:, None, None] * softmax_jacobian(policy)
    )


def direct_hessian(mdp: MDP, policy: ArrayLike, *, mu: ArrayLike | None = None) -> Array:
    """The Hessian of ``V(mu)`` in the probabilities, directions off the simplex included."""
    _limit_pairs("A Hessian", mdp)
    step = step_at(mdp, as_mdp(mdp).as_policy(policy), mu)
    return _through_the_future(mdp, step, mdp.dense_P(), step.q)


def softmax_hessian(
    mdp: MDP, theta: ArrayLike, *, mu: ArrayLike | None = None, lam: float = 0.0
) -> Array:
    """The Hessian of ``V(mu)`` in the logits, with the log barrier if ``lam > 0``."""
    _limit_pairs("A Hessian", mdp)
    step, P = step_at(mdp, _softmax_policy(mdp, theta), mu), mdp.dense_P()
    policy, gain = step.policy[:, :, None], step.policy * step.advantage
    moves = policy * (P - (policy * P).sum(axis=1, keepdims=True))
    coupling = _through_the_future(mdp, step, moves, gain)
    cross = policy * gain[:, None, :]
    within = gain[:, :, None] * np.eye(mdp.n_actions) - cross - cross.swapaxes(1, 2)
    within *= step.horizon * step.visitation[:, None, None]
    barrier = as_number("lam", lam, at_least=0) / mdp.n_states * softmax_jacobian(step.policy)
    return _with_blocks(coupling, within - barrier)


def softmax_jacobian(policy: Array) -> Array:
    """``diag(pi) - pi pi^T`` for each state: also the covariance of the score."""
    return policy[:, :, None] * (np.eye(policy.shape[1]) - policy[:, None, :])


def step_at(mdp: MDP, policy: Array, mu: ArrayLike | None, lam: float = 0.0) -> Step:
    """What a rule would be handed at this policy."""
    at = evaluated(mdp, policy, mdp.as_start(mu))
    return Step(0, 1.0, policy, at.q, at.advantage, at.visitation, at.v, mdp.horizon, lam)


def resolvent(mdp: MDP, policy: Array) -> Array:
    """``(I - gamma P_policy)^-1``. Inverting the transpose avoids pivots and keeps tiny entries."""
    chain = np.einsum("sa,sat->ts", policy, mdp.dense_P())
    return np.linalg.inv(np.eye(mdp.n_states) - mdp.gamma * chain).T


def _every_pair(step: Step) -> tuple[Step, slice, slice]:
    """The arguments that make a partial derivative's formula give the whole table."""
    return step._replace(visitation=step.visitation[:, None]), slice(None), slice(None)


def _through_the_future(mdp: MDP, step: Step, moves: Array, gains: Array) -> Array:
    """One parameter shifts the next state by ``moves``, and a second then earns ``gains`` there."""
    reach = step.horizon * step.visitation[:, None, None] * moves @ resolvent(mdp, step.policy)
    half = (mdp.gamma * reach[..., None] * gains).reshape(mdp.r.size, -1)
    return np.add(half, half.T, order="C")


def _with_blocks(matrix: Array, blocks: Array) -> Array:
    """Add each state's block along the diagonal, in place."""
    S, A, _ = blocks.shape
    np.einsum("sasb->sab", matrix.reshape(S, A, S, A))[:] += blocks
    return matrix


def _limit_pairs(what: str, mdp: MDP) -> None:
    limit_dense(what, as_mdp(mdp).r.size, mdp.r.size, limit=MAX_PAIRS**2)


def _softmax_policy(mdp: MDP, theta: ArrayLike) -> Array:
    return softmax(as_array("theta", theta, as_mdp(mdp).shape, finite=False))
