"""Evaluate a sequence of policies without factoring each one.

A step extrapolates the values and the visitation from earlier steps, and corrects them until every
row's residual is within 16 ulps of that row's own terms. Tiny values so keep their digits.
Corrections come from old factors, or from none for as long as the chain is seen to mix quickly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pgcore.mdp.solvers.evaluator import Evaluator, average
from pgcore.mdp.solvers.operators import DenseOperator
from pgcore.numerics.extrapolation import Extrapolator
from pgcore.numerics.inputs import EPSILON, Array, read_only
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.vectors import add_multiple, copy, dot, total

_TOLERANCE = 16 * EPSILON
_MAX_ROUNDS = 60
# Entries of the state: steps since the factors were made, and passes over P spent since then;
# steps left before refining is tried again; whether the last guess was far off; whether the chain
# holds the current policy's transitions; and whether it mixes quickly.
_AGE, _SPENT, _REST, _FAR, _AVERAGED, _MIXES = range(6)
# Rows of the work array.
_RESIDUAL, _WEIGHTS, _REACH = range(3)


class _Chain(NamedTuple):
    """The policy's Markov chain as an MDP with one action. It is empty if ``P`` is sparse."""

    operator: Any
    policy: Array
    r: Array
    entries: Array  # the operator's memory
    rewards: Array  # the memory of r


@with_kernel_methods
class WarmEvaluator(NamedTuple):
    """The outputs and methods of ``Evaluator``, which it falls back on."""

    v: Array
    q: Array
    advantage: Array
    visitation: Array
    direct: Evaluator
    #: How many passes over ``P`` one factorization costs.
    patience: float
    mixed_signs: bool
    history: Extrapolator
    chain: _Chain
    work: Array
    state: Array

    @classmethod
    def around(cls, direct: Evaluator, patience: float) -> "WarmEvaluator":
        (S, A), dense = direct.r.shape, isinstance(direct.operator, DenseOperator)
        size, history = S * dense, Extrapolator.allocate(len(direct.x))
        entries, r = np.empty((size, size)), np.empty((size, 1))
        operator = DenseOperator(read_only(entries)) if dense else direct.operator
        history.guess[S:] = direct.restarts / (1 - direct.gamma)
        return cls(
            *direct[:4],
            direct=direct,
            patience=patience,
            mixed_signs=bool(direct.r.min() < 0 < direct.r.max()),
            history=history,
            chain=_Chain(operator, np.ones((size, 1)), r, entries.ravel(), r.ravel()),
            work=np.zeros((3, S * max(A, 2))),
            state=np.array([1.0, 0 if dense else np.inf, 0, True, False, dense]),
        )

    @kernel(allocates=False, inline=True)
    def update(self, policy: Array) -> None:
        state, direct, rounds = self.state, self.direct, 0
        state[_AGE], state[_REST], state[_AVERAGED] = state[_AGE] + 1, state[_REST] - 1, False
        if state[_REST] < 0:
            copy(direct.x, self.history.guess)
            rounds = _refine(self, policy, direct.r, direct.x, True)
            state[_FAR] = not 0 < rounds <= 2
            if not rounds and state[_AGE] == 1:
                state[_REST] = 4  # even fresh factors failed: the policy is moving fast
        if rounds:
            direct.publish(policy)
        else:
            direct.update(policy)
            state[_AGE] = state[_SPENT] = 0
        self.history.observe(direct.x)

    @kernel(allocates=False)
    def value_of(self, policy: Array, r: Array, out: Array) -> None:
        """Twelve digits are sought, and ``r`` must have one sign."""
        if self.state[_AGE] > 0:
            out.fill(0)
            if _refine(self, policy, r, out, False):
                return
            self.direct.factor(policy)
            self.state[_AGE] = self.state[_SPENT] = 0
        self.direct.value_of(policy, r, out)


@kernel(allocates=False)
def _refine(self: WarmEvaluator, policy: Array, r: Array, x: Array, own: bool) -> int:
    """Correct the guess ``x``, and return the rounds that took, or 0 if factoring is quicker.

    ``own`` says that ``r`` is the MDP's. A far guess makes its rounds on the chain, not on ``P``.
    """
    state, chain, P = self.state, self.chain, self.direct.operator
    if not len(chain.r) or (own and not state[_FAR]):
        rounds = _iterate(self, P, policy, r, x, own, 2 if len(chain.r) else _MAX_ROUNDS)
        if rounds or not len(chain.r):
            return rounds
    if not _is_worth_a_round(self):
        return 0
    if not state[_AVERAGED]:
        P.assemble(policy, 1.0, 0.0, chain.entries)
        state[_AVERAGED] = True
    average(chain.rewards, policy, r)
    rounds = _iterate(self, chain.operator, chain.policy, chain.r, x, own, _MAX_ROUNDS)
    if rounds and own:
        P.apply(x[: len(r)], self.direct.ahead)
    return rounds + 2 * (rounds > 0 and not state[_FAR])


@kernel(allocates=False)
def _iterate(
    self: WarmEvaluator, P: Any, policy: Array, r: Array, x: Array, own: bool, limit: int
) -> int:
    """Correct ``x`` while each round halves its error, and say how many it took, or else 0."""
    state, cancels, previous = self.state, own and self.mixed_signs, 1e300
    tolerance = _TOLERANCE if own else max(1e-12 * (1 - self.direct.gamma), _TOLERANCE)
    for rounds in range(1, limit + 1):
        if not _is_worth_a_round(self):
            break
        if cancels and (rounds > 1 or int(state[_AGE]) % 16 == 0):
            _measure_reach(self, P, policy, x)
        error = _residual(self, P, policy, r, x, cancels)
        if not (error <= tolerance or error < previous / 2):
            state[_MIXES], state[_SPENT] = False, np.inf
            break
        # An accepted guess is corrected too: extrapolation magnifies what is left in the history.
        _correct(self, x)
        if error <= tolerance:
            return rounds
        if rounds > 1:
            cost = (policy.shape[1] + 2) / (self.q.shape[1] + 2)
            to_go = math.log(tolerance / error) / math.log(error / previous)
            hopeless = not state[_MIXES] and state[_SPENT] + cost * to_go > self.patience
            state[_SPENT] += np.inf if hopeless else cost
        previous = error
    return 0


@kernel(allocates=False, inline=True)
def _is_worth_a_round(self: WarmEvaluator) -> bool:
    """Old factors may cost as much as new ones would. Going without may cost half that a step."""
    state = self.state
    if state[_MIXES] and state[_SPENT] > (self.patience / 2 + 1) * (state[_AGE] + 30):
        state[_MIXES] = False
    return state[_MIXES] > 0 or state[_SPENT] <= self.patience


@kernel(allocates=False, inline=True)
def _measure_reach(self: WarmEvaluator, P: Any, policy: Array, x: Array) -> None:
    """Where values can cancel, rounding scales with ``P_policy |v|``, which changes slowly."""
    S, A = policy.shape
    sizes, ahead = self.work[_REACH, :S], self.direct.ahead[: S * A]
    for s in range(S):
        sizes[s] = abs(x[s])
    P.apply(sizes, ahead)
    for s in range(S):
        sizes[s] = dot(policy[s], ahead[s * A :])


@kernel(allocates=False, reorder=True, inline=True)
def _residual(
    self: WarmEvaluator, P: Any, policy: Array, r: Array, x: Array, cancels: bool
) -> float:
    """Write both residuals, and return the largest as a fraction of its row's own terms."""
    (S, A), gamma, restarts = policy.shape, self.direct.gamma, self.direct.restarts
    v, d, residual, inflow = x[:S], x[S:], self.work[_RESIDUAL], self.work[_RESIDUAL, S:]
    ahead, weights, worst = self.direct.ahead[: S * A], self.work[_WEIGHTS, : S * A], 0.0
    if len(d):
        for s in range(S):
            inflow[s], mass = 0, gamma * d[s]
            for a in range(A):
                weights[s * A + a] = mass * policy[s, a]
        P.sweep(v, ahead, weights, inflow)
    else:
        P.apply(v, ahead)
    for s in range(S):
        backup, size = 0.0, abs(v[s]) + 1e-300 + cancels * self.work[_REACH, s]
        for a in range(A):
            future = gamma * ahead[s * A + a]
            backup += policy[s, a] * (r[s, a] + future)
            size += policy[s, a] * (abs(r[s, a]) + abs(future))
        residual[s] = backup - v[s]
        worst = max(abs(residual[s]) / size, worst)
    for s in range(len(d)):
        inflow[s] += restarts[s] - d[s]
        # This row's terms total 2 d[s]. Summing S*A of them in turn is four times as noisy.
        worst = max(abs(inflow[s]) / (8 * abs(d[s]) + 1e-300), worst)
    return worst


@kernel(allocates=False, reorder=True, inline=True)
def _correct(self: WarmEvaluator, x: Array) -> None:
    """Turn the residuals into corrections, and apply them."""
    S, gamma, factors = len(self.v), self.direct.gamma, self.direct.factors
    of_v, of_d = self.work[_RESIDUAL, :S], self.work[_RESIDUAL, S : len(x)]
    if self.state[_MIXES]:
        # Such a chain damps every error but a constant in v and the total of d, which are solved.
        shift = gamma / (1 - gamma) * total(of_v) / S
        for s in range(S):
            of_v[s] += shift
        add_multiple(of_d, gamma / (1 - gamma) * total(of_d), x[S:])
    else:
        factors.solve(of_v)
        if len(of_d):
            factors.solve_transposed(of_d)
    add_multiple(x, 1.0, self.work[_RESIDUAL])
