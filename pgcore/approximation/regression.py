"""Weighted least squares over a ball, and the relative condition number.

A *table* has one row of regressors for each state-action pair. It is a dense matrix, or a sparse
one whose second moments fall into small blocks.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pgcore.mdp.evaluation import density_ratio
from pgcore.numerics.inputs import EPSILON, Array, as_array, as_number, limit_dense
from pgcore.numerics.jit import kernel

__all__ = ["fit_in_ball"]

Table: TypeAlias = Any

#: A regression is refused if it has more rows than this and also more columns.
MAX_RANK = 5000
#: An eigenvalue below this fraction of the largest is rounding error.
NULL = 64 * EPSILON


def fit_in_ball(
    x: ArrayLike, y: ArrayLike, *, radius: float, weights: ArrayLike | None = None
) -> Array:
    """Minimize ``sum_i weights[i] * (y[i] - w @ x[i])**2`` over ``|w| <= radius``.

    Of several minimizers it returns the shortest. A direction whose singular value is below about
    1e-7 of the largest counts as missing from ``x``.

    Examples
    --------
    The unconstrained fit is ``(3, 3)``, and the answer is no multiple of it:

    >>> fit_in_ball([[1, 0], [0, 2]], [3, 6], radius=5**0.5).round(6).tolist()
    [1.0, 2.0]
    """
    rows = as_array("x", x)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"x must be a matrix with one sample a row, not of shape {rows.shape}")
    shape = (len(rows),)
    mass = np.ones(shape) if weights is None else as_array("weights", weights, shape)
    if (mass < 0).any():
        raise ValueError(f"weights must not be negative, but one is {mass.min():g}")
    return best_fit(rows, as_array("y", y, shape), mass, as_number("radius", radius, above=0))


def best_fit(table: Table, targets: Array, weights: Array, radius: float) -> Array:
    """``fit_in_ball``, on arguments that are known to be sound."""
    return fit_to(table, weights, radius)(targets)


def fit_to(table: Table, weights: Array, radius: float) -> Callable[[Array], Array]:
    """``best_fit`` as a function of the targets, with the work that they share already done."""
    table, lift = in_row_span(table)
    curvatures, basis = spectrum(second_moments(table, weights))

    def fit(targets: Array) -> Array:
        z = basis.T.dot(table.T.dot(weights * targets))
        minimize_in_ball(curvatures, z, radius)
        return lift(basis.dot(z))

    return fit


@kernel(allocates=False, reorder=True)
def minimize_in_ball(curvatures: Array, z: Array, radius: float) -> None:
    """Replace ``b`` in ``z`` by the shortest minimizer of ``sum(curvatures * z**2 - 2 * b * z)``.

    That is ``b / (curvatures + multiplier)``, with the least multiplier that fits the ball. Since
    ``1/|z|`` is concave in the multiplier, Newton's method climbs to it without overshooting.
    """
    multiplier = 0.0
    for i in range(len(z)):
        z[i] = z[i] / radius if curvatures[i] > 0 else 0.0
        multiplier = max(multiplier, abs(z[i]) - curvatures[i])
    while True:
        length = slope = 0.0
        for i in range(len(z)):
            inverse = 1 / (curvatures[i] + multiplier + 1e-300)
            length += (z[i] * inverse) ** 2
            slope += (z[i] * inverse) ** 2 * inverse
        step = (math.sqrt(length) - 1) * length / slope
        if not (length > 1 + 1e-14 and multiplier + step > multiplier):
            break
        multiplier += step
    scale = radius / max(math.sqrt(length), 1.0)
    for i in range(len(z)):
        z[i] = scale * (z[i] / (curvatures[i] + multiplier + 1e-300))


def in_row_span(table: Table) -> tuple[Table, Callable[[Array], Array]]:
    """Rewrite a wide table in an orthonormal basis of its rows, with the map back for weights."""
    dense, rank = isinstance(table, np.ndarray), min(table.shape)
    if dense and rank > MAX_RANK:
        limit_dense("This regression", rank, rank, limit=MAX_RANK**2)
    if not dense or rank == table.shape[1]:
        return table, lambda w: w
    # Squaring is far quicker than QR, and costs no accuracy if the rows are well conditioned.
    with suppress(np.linalg.LinAlgError):
        factor = np.linalg.cholesky(table @ table.T)
        inverse = np.linalg.inv(factor)
        if np.linalg.norm(factor) * np.linalg.norm(inverse) < 300 + 3 * len(table):
            return factor, lambda w: w @ inverse @ table
    basis, triangle = np.linalg.qr(table.T)
    return np.ascontiguousarray(triangle.T), lambda w: w @ basis.T


def second_moments(table: Table, weights: Array) -> Any:
    """``sum_i weights[i] * outer(table[i], table[i])``: the paper's ``Sigma``."""
    rooted = table * np.sqrt(weights)[:, None]
    return rooted.T.dot(rooted)


def spectrum(matrix: Any, null: float = NULL) -> tuple[Array, Any]:
    """The eigenvalues, with rounding error set to 0, and eigenvectors of a second-moment matrix."""
    if isinstance(matrix, np.ndarray):
        values, vectors = np.linalg.eigh(matrix)
        values[values <= null * values[..., -1:]] = 0
        return values, vectors
    matrix = sparse.csr_array(matrix)
    _, block = connected_components(matrix, directed=False)
    order, sizes = np.argsort(block, kind="stable"), np.bincount(block)
    values, parts = np.empty(len(block)), []
    for size in np.unique(sizes):
        members = order[sizes[block[order]] == size].reshape(-1, size)
        limit_dense("This regression", len(members), size, size, limit=MAX_RANK**2)
        rows, columns = members.repeat(size), np.tile(members, size).ravel()
        values[members], vectors = spectrum(matrix[rows, columns].reshape(-1, size, size), null)
        parts.append((vectors.ravel(), rows, columns))
    entries, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return values, sparse.csr_array((entries, (rows, columns)), shape=matrix.shape)


def relative_condition(table: Table, top: Array, bottom: Array) -> float:
    """``sup_w E_top (w @ x)**2 / E_bottom (w @ x)**2``, leaving out directions that both miss."""
    table, _ = in_row_span(table)
    # The ratio ignores each feature's units, so rounding should too.
    sizes = np.sqrt((table * table).T @ bottom)
    sizes = np.where(sizes > 0, sizes, np.sqrt((table * table).T @ top))
    table = table * (1 / np.where(sizes > 0, sizes, 1))
    variances, basis = spectrum(second_moments(table, bottom), null=1e-12)
    seen, rotated = variances > 0, table @ basis
    energies = (rotated * rotated).T @ top
    ceiling = density_ratio(top, bottom)
    if (energies[~seen] > 1e-9 * energies.sum()).any():
        return ceiling
    whitened = rotated * (seen / np.sqrt(np.where(seen, variances, 1)))
    return min(float(spectrum(second_moments(whitened, top))[0].max()), ceiling)
