"""Exact policy evaluation for loops: one factorization gives the values and the visitation."""

from typing import Any, NamedTuple

from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.vectors import copy, dot


@with_kernel_methods
class Evaluator(NamedTuple):
    """After ``update(policy)``, ``v``, ``q``, ``advantage`` and ``visitation`` are the policy's.

    They are overwritten by the next update. ``visitation`` is empty unless a start was given.
    """

    v: Array
    q: Array
    advantage: Array
    visitation: Array
    r: Array
    gamma: float
    #: ``(1 - gamma)`` times the start distribution.
    restarts: Array
    operator: Any
    factors: Any
    #: The values and then the visitation, as solved for.
    x: Array
    #: ``P v``.
    ahead: Array

    @kernel(allocates=False, inline=True)
    def update(self, policy: Array) -> None:
        """Solve ``(I - gamma P_policy) v = r_policy``, and its transpose for the visitation."""
        v, d = self.x[: len(policy)], self.x[len(policy) :]
        self.factor(policy)
        self.value_of(policy, self.r, v)
        if len(d):
            copy(d, self.restarts)
            self.factors.solve_transposed(d)
        self.operator.apply(v, self.ahead)
        self.publish(policy)

    @kernel(allocates=False, inline=True)
    def value_of(self, policy: Array, r: Array, out: Array) -> None:
        """The latest policy's values under any rewards."""
        average(out, policy, r)
        self.factors.solve(out)

    @kernel(allocates=False, inline=True)
    def factor(self, policy: Array) -> None:
        self.operator.assemble(policy, -self.gamma, 1.0, self.factors.entries)
        self.factors.factor()

    @kernel(allocates=False, inline=True)
    def publish(self, policy: Array) -> None:
        """Set the outputs from ``ahead`` and ``x``."""
        _back_up(self.v, self.q, self.advantage, policy, self.r, self.gamma, self.ahead)
        copy(self.visitation, self.x[len(policy) :])


@kernel(allocates=False, reorder=True, disjoint=True)
def average(out: Array, policy: Array, table: Array) -> None:
    for s in range(len(out)):
        out[s] = dot(policy[s], table[s])


@kernel(allocates=False, reorder=True, disjoint=True)
def _back_up(
    v: Array, q: Array, advantage: Array, policy: Array, r: Array, gamma: float, ahead: Array
) -> None:
    """Averaging ``q`` keeps the advantage centred to the last bit."""
    S, A = policy.shape
    for s in range(S):
        value = 0.0
        for a in range(A):
            q[s, a] = r[s, a] + gamma * ahead[s * A + a]
            value += policy[s, a] * q[s, a]
        v[s] = value
        for a in range(A):
            advantage[s, a] = q[s, a] - value
