"""The exact compatible fit of a log-linear policy, compiled and warm-started.

Forming and diagonalizing the second moments costs about ``d`` passes over the features, and they
change little from one iterate to the next. So a fit extrapolates ``w``, takes the loss's true
gradient there in one pass, and minimizes over the ball with an old curvature in place of the true
one. A fixed point of that step satisfies the true optimality conditions.
"""

import math
from typing import NamedTuple

import numpy as np

from pgcore.approximation.policies import centre, write_policy
from pgcore.approximation.regression import NULL, minimize_in_ball
from pgcore.approximation.setting import Setting, pair_weight
from pgcore.mdp.solvers.operators import DenseOperator
from pgcore.numerics.extrapolation import Extrapolator
from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.vectors import copy

# A fit is done when a step moves its predictions by this fraction of the targets' size.
_TOLERANCE = 1e-12


@with_kernel_methods
class WarmFit(NamedTuple):
    """The exact critic, as a part of the loop in ``compatible.py``."""

    features: Array
    table: DenseOperator  # the same memory, with a row for each pair
    nu: Array
    gamma: float
    radius: float
    centred: bool
    weights: Array
    #: The old second moments' eigenvalues, and their eigenvectors as rows.
    curvatures: Array
    basis: Array
    history: Extrapolator
    vectors: Array
    errors: Array
    #: How many more passes the old curvature may cost before a new one is cheaper.
    allowance: Array

    @classmethod
    def allocate(cls, setting: Setting, table: Array, radius: float) -> "WarmFit":
        (S, A), d, table = setting.mdp.shape, table.shape[1], np.ascontiguousarray(table)
        return cls(
            features=table.reshape(S, A, d),
            table=DenseOperator(table),
            nu=setting.nu,
            gamma=setting.mdp.gamma,
            radius=radius,
            centred=setting.centred,
            weights=np.empty((S, A)),
            curvatures=np.zeros(d),
            basis=np.zeros((d, d)),
            history=Extrapolator.allocate(d),
            vectors=np.zeros((6, d)),
            errors=np.empty((2, S * A)),
            allowance=np.array([-1.0]),
        )

    @kernel(allocates=False)
    def act(self, theta: Array, policy: Array) -> None:
        """Write the policy of ``theta``."""
        write_policy(self.features, theta, policy)

    @kernel
    def direction(self, t: int, theta: Array, policy: Array, targets: Array, later: Array) -> Array:
        """The best fit to ``targets[s, a]``; the next call overwrites it."""
        w, spare = self.vectors[0], self.vectors[1]
        size = 0.0
        for s in range(policy.shape[0]):
            for a in range(policy.shape[1]):
                self.weights[s, a] = pair_weight(self.gamma, self.nu[s, a], later[s], policy[s, a])
                size += self.weights[s, a] * targets[s, a] ** 2
        copy(w, self.history.guess)
        if not _refine(self, policy, targets, _TOLERANCE * math.sqrt(size)):
            _renew_curvature(self, policy)
            w.fill(0)
            for _ in range(2):  # the second step repairs the rounding of the first
                _step(self, policy, targets)
        copy(spare, w)
        self.history.observe(spare)
        return w


@kernel(allocates=False)
def _refine(self: WarmFit, policy: Array, targets: Array, tolerance: float) -> bool:
    previous, passes = math.inf, 0
    while self.allowance[0] >= 0:
        movement = _step(self, policy, targets)
        if movement <= tolerance:
            return True
        if not movement < 0.7 * previous:
            break
        previous, passes = movement, passes + 1
        self.allowance[0] -= passes > 2
    return False


@kernel(allocates=False, reorder=True)
def _step(self: WarmFit, policy: Array, targets: Array) -> float:
    """Move ``w`` to the minimizer under the old curvature, and say how far predictions moved."""
    w, gradient, old, new = self.vectors[0], self.vectors[2], self.vectors[3], self.vectors[4]
    basis, slopes = DenseOperator(self.basis), self.vectors[5]
    _half_gradient(self, policy, targets, w, gradient)
    basis.apply(w, old)
    basis.apply(gradient, slopes)
    unseen = largest = 0.0
    for i in range(len(w)):
        new[i] = self.curvatures[i] * old[i] - slopes[i]
        unseen += slopes[i] ** 2 * (self.curvatures[i] == 0)
        largest = max(largest, self.curvatures[i])
    minimize_in_ball(self.curvatures, new, self.radius)
    # A slope in a direction that the old curvature lacks must force a new one.
    movement = unseen / largest if largest > 0 else math.inf
    for i in range(len(w)):
        movement += self.curvatures[i] * (new[i] - old[i]) ** 2
    basis.combine(new, w)
    return math.sqrt(movement)


@kernel(allocates=False, reorder=True)
def _half_gradient(self: WarmFit, policy: Array, targets: Array, w: Array, out: Array) -> None:
    """``E[(w @ x - y) x]``. Centring ``x`` is centring the predictions, and then the errors."""
    (S, A), predictions, errors = policy.shape, self.errors[0], self.errors[1]
    self.table.apply(w, predictions)
    for s in range(S):
        mean = total = 0.0
        for a in range(A):
            mean += policy[s, a] * predictions[s * A + a] * self.centred
        for a in range(A):
            errors[s * A + a] = self.weights[s, a] * (predictions[s * A + a] - mean - targets[s, a])
            total += errors[s * A + a] * self.centred
        for a in range(A):
            errors[s * A + a] -= policy[s, a] * total
    self.table.combine(errors, out)


@kernel
def _renew_curvature(self: WarmFit, policy: Array) -> None:
    S, A, d = self.features.shape
    rooted = centre(self.features, policy) if self.centred else self.features.copy()
    for s in range(S):
        for a in range(A):
            root = math.sqrt(self.weights[s, a])
            for j in range(d):
                rooted[s, a, j] *= root
    rows = rooted.reshape(S * A, d)
    values, vectors = np.linalg.eigh(rows.T @ rows)
    for i in range(d):
        self.curvatures[i] = values[i] if values[i] > NULL * values[-1] else 0.0
        for j in range(d):
            self.basis[i, j] = vectors[j, i]
    self.allowance[0] = 8 + d / 3
