"""Lemma 6.1's restart distribution, by Kiefer and Wolfowitz's optimal design."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr
from scipy.optimize import linprog

from pgcore.approximation.policies import as_features
from pgcore.mdp.solvers.operators import DenseOperator
from pgcore.numerics.inputs import Array, as_number, limit_dense
from pgcore.numerics.jit import kernel

__all__ = ["optimal_design"]

#: Features are refused if they have more pairs than this and also more dimensions.
MAX_DESIGN_RANK = 1000


def optimal_design(features: ArrayLike, *, tolerance: float = 1e-3) -> Array:
    """A ``nu[s, a]`` whose ``kappa`` is at most ``(1 + tolerance) d`` for every comparator.

    Here ``d`` is the features' rank. The design maximizes ``log det Sigma_nu``, and has at most
    ``d (d + 1) / 2`` pairs.

    >>> optimal_design([[[1, 0], [0.5, 0.5], [0, 2]]]).round(3).tolist()
    [[0.5, 0.0, 0.5]]
    """
    given = as_features(features)
    tolerance = as_number("tolerance", tolerance, at_least=1e-9)
    x = orthonormal_rows(given.reshape(-1, given.shape[2]))
    nu, d = np.zeros(len(x)), x.shape[1]
    if d == 0:
        return np.eye(1, len(x)).reshape(given.shape[:2])
    nu[qr(x.T, mode="r", pivoting=True)[1][:d]] = 1 / d
    while (leverage := leverages(x, nu)).max() > (1 + tolerance) * d:
        # A step costs a pass over the pairs, so only those in use or most wanted take part.
        chosen = nu > 0
        chosen[leverage.argsort()[-4 * d - 100 :]] = True
        rows, mass = x[chosen], nu[chosen]
        target = d + max(0.9 * tolerance * d, 0.0 if chosen.all() else 0.3 * (leverage.max() - d))
        inverse: Any = np.linalg.inv((rows.T * mass) @ rows)
        _frank_wolfe(rows, mass, inverse, leverage[chosen], target)
        nu[chosen] = mass / mass.sum()
    return _thinned(x, nu).reshape(given.shape[:2])


def orthonormal_rows(table: Array) -> Array:
    """The same features in a basis of their span that makes the columns orthonormal."""
    limit_dense("This design", *[min(table.shape)] * 2, limit=MAX_DESIGN_RANK**2)
    sizes = np.abs(table).max(axis=0)
    left, singular, _ = np.linalg.svd(table / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return np.ascontiguousarray(left[:, singular > 1e-10 * singular[0]])


def leverages(x: Array, nu: Array) -> Array:
    """``x @ inv(Sigma_nu) @ x`` for each row; the largest bounds ``kappa``."""
    return np.vecdot(x @ np.linalg.inv((x.T * nu) @ x), x)


@kernel(reorder=True)
def _frank_wolfe(x: Array, nu: Array, inverse: Array, leverage: Array, target: float) -> None:
    """Move mass toward the largest leverage, or away from the smallest, by an exact line search."""
    (n, d), up, down = x.shape, 0, 0
    pull, overlap = np.empty(d), np.empty(n)
    for _ in range(1000):  # then the caller clears the rounding that rank-one updates gather
        high, low = -np.inf, np.inf
        for k in range(n):
            up, high = (k, leverage[k]) if leverage[k] > high else (up, high)
            down, low = (k, leverage[k]) if nu[k] > 0 and leverage[k] < low else (down, low)
        if high <= target:
            return
        i = up if high - d >= d - low else down
        added = max((leverage[i] - d) / ((d - 1) * leverage[i]), -nu[i]) if d > 1 else 1.0
        damping, nu[i] = added / (1 + added * leverage[i]), nu[i] + added
        DenseOperator(inverse).apply(x[i], pull)
        DenseOperator(x).apply(pull, overlap)
        for k in range(d):
            for j in range(d):
                inverse[k, j] = (1 + added) * (inverse[k, j] - damping * pull[k] * pull[j])
        for k in range(n):
            leverage[k] = (1 + added) * (leverage[k] - damping * overlap[k] ** 2)
            nu[k] /= 1 + added


def _thinned(x: Array, nu: Array) -> Array:
    """Carathéodory: a vertex of the designs with the same ``Sigma`` has few pairs."""
    support, d = np.flatnonzero(nu), x.shape[1]
    if len(support) <= d * (d + 1) // 2:
        return nu
    i, j = np.triu_indices(d)
    products = (x[support][:, i] * x[support][:, j]).T
    products /= np.abs(products).max()
    vertex = linprog(np.ones(len(support)), A_eq=products, b_eq=products @ nu[support]).x
    nu[support] = vertex.clip(0)
    return nu / nu.sum()
