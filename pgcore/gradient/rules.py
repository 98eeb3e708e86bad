"""The exact methods of Sections 4 and 5, each as one update of ``theta[s, a]``."""

from typing import Any, NamedTuple

from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import formula, kernel
from pgcore.numerics.simplex import project_rows
from pgcore.numerics.vectors import dot

__all__ = ["Step"]


class Step(NamedTuple):
    """What an update rule knows at iteration ``t``. Values are in the rewards' own units."""

    t: int
    eta: float
    policy: Array
    q: Array
    advantage: Array
    #: ``d[s]``, the discounted state distribution of the policy from ``mu``.
    visitation: Array
    v: Array
    #: ``h = 1/(1 - gamma)``.
    horizon: float
    #: The weight of the method's regularizer, if it has one.
    lam: float


@formula
def direct_partial(step: Step, s: Any, a: Any, baseline: float) -> Any:
    """Equation 7 at ``baseline = 0``: the derivative of ``V(mu)`` in ``pi(a|s)``."""
    return step.horizon * step.visitation[s] * (step.q[s, a] - baseline)


@formula
def softmax_partial(step: Step, s: Any, a: Any) -> Any:
    """Equation 10: the derivative of ``V(mu)`` in the logit ``theta[s, a]``."""
    return step.horizon * step.visitation[s] * step.policy[s, a] * step.advantage[s, a]


@formula
def barrier_partial(step: Step, s: Any, a: Any) -> Any:
    """Equation 14: the same for ``V(mu) - lam * mean_s KL(uniform || pi(.|s))``."""
    S, A = step.policy.shape
    return softmax_partial(step, s, a) + step.lam / S * (1 / A - step.policy[s, a])


@kernel
def projected_ascent(theta: Array, step: Step) -> Array:
    """Equation 9. The projection ignores the baseline, which keeps a huge step exact."""
    S, A = theta.shape
    for s in range(S):
        best = step.q[s, 0]
        for a in range(1, A):
            best = max(best, step.q[s, a])
        for a in range(A):
            theta[s, a] += step.eta * direct_partial(step, s, a, best)
    project_rows(theta, 0.0)
    return theta


@kernel
def softmax_ascent(theta: Array, step: Step) -> Array:
    """Equation 11."""
    S, A = theta.shape
    for s in range(S):
        for a in range(A):
            theta[s, a] += step.eta * softmax_partial(step, s, a)
    return theta


@kernel
def barrier_ascent(theta: Array, step: Step) -> Array:
    """Equation 13."""
    S, A = theta.shape
    for s in range(S):
        for a in range(A):
            theta[s, a] += step.eta * barrier_partial(step, s, a)
    return theta


@kernel
def entropy_ascent(theta: Array, step: Step) -> Array:
    """Remark 5.2: ascent on ``V(mu) + lam * mean_s entropy(pi(.|s))``."""
    S, A = theta.shape
    for s in range(S):
        mean_logit = dot(step.policy[s], theta[s])
        for a in range(A):
            entropy_partial = step.policy[s, a] * (mean_logit - theta[s, a])
            theta[s, a] += step.eta * (softmax_partial(step, s, a) + step.lam / S * entropy_partial)
    return theta


@kernel
def natural_ascent(theta: Array, step: Step) -> Array:
    """Lemma 5.1: the Fisher pseudoinverse turns the gradient into ``h`` times the advantage."""
    S, A = theta.shape
    for s in range(S):
        for a in range(A):
            theta[s, a] += step.eta * step.horizon * step.advantage[s, a]
    return theta
