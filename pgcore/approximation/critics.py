"""Critics: functions from one iteration's regression to a direction ``w``."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from pgcore.approximation.policies import longest_row
from pgcore.approximation.regression import Table, best_fit
from pgcore.numerics.inputs import Array, Indices, as_number, limit_dense
from pgcore.numerics.jit import formula, kernel
from pgcore.numerics.vectors import add_multiple, dot

__all__ = ["Regression", "least_squares_critic", "sgd_critic"]

_DENSE_ROWS = 128


class Block(NamedTuple):
    """Samples whose regressors are ``table[rows]``. A regression's weights sum to 1."""

    table: Table
    rows: Indices
    y: Array
    weights: Array


@dataclass(frozen=True, kw_only=True)
class Regression:
    """What a critic is given at iteration ``t``: fit ``y`` by ``x @ w``, with ``|w| <= radius``.

    For Q-NPG ``x`` holds features and ``y`` action values; for NPG, scores and advantages.
    """

    t: int
    theta: Array
    radius: float
    #: The number of samples, or ``None`` if the regression is exact.
    batch: int | None
    #: Whether this is NPG's regression.
    centred: bool
    #: ``h`` times the largest reward's size, which counts as 1 if the rewards lie within [0, 1].
    value_bound: float
    #: On an MDP, the regressors of every pair, in row ``s*A + a``; sparse if they are indicators.
    #: ``None`` on a simulator.
    table: Table
    #: Draws the samples a block at a time, in constant memory. Each call draws afresh.
    blocks: Callable[[], Iterator[Block]]

    def data(self) -> tuple[Array, Array, Array]:
        """``x``, ``y`` and ``weights``: fresh samples, or every pair under ``d^pi_nu`` if exact."""
        limit_dense("This regression", self.batch or self.table.shape[0], len(self.theta))
        parts = [
            (_dense(block.table[block.rows]), block.y, block.weights) for block in self.blocks()
        ]
        x, y, weights = map(np.concatenate, zip(*parts, strict=True))
        return x, y, weights


Critic: TypeAlias = Callable[[Regression], Array]


def least_squares_critic(regression: Regression) -> Array:
    """The best fit within the ball: equation 20 if exact, and Remark 6.6's critic on samples."""
    if (table := regression.table) is None:
        # A triangle has the same squared errors as all the samples so far.
        triangle: Any = np.empty((0, len(regression.theta) + 1))
        for block in regression.blocks():
            samples = np.column_stack([block.table[block.rows], block.y])
            triangle = np.linalg.qr(np.vstack([triangle, samples]), mode="r")
        return best_fit(
            triangle[:, :-1], triangle[:, -1], np.ones(len(triangle)), regression.radius
        )
    weights, sums = np.zeros((2, table.shape[0]))
    for block in regression.blocks():
        np.add.at(weights, block.rows, block.weights)
        np.add.at(sums, block.rows, block.weights * block.y)
    return best_fit(table, sums / np.where(weights > 0, weights, 1), weights, regression.radius)


def sgd_critic(regression: Regression, *, alpha: float | None = None) -> Array:
    """The inner loop of Algorithms 2 and 4: projected SGD from 0, and the mean of its iterates.

    ``alpha`` defaults to ``W / (G sqrt(N))``, as in Corollaries 6.2 and 6.3. The ``B`` in ``G`` is
    the longest regressor: of any pair on an MDP, and of the first block on a simulator.
    """
    if regression.batch is None:
        raise ValueError("sgd_critic needs samples: give a batch")
    alpha = None if alpha is None else as_number("alpha", alpha, above=0)
    w, total = np.zeros((2, len(regression.theta)))
    for table, rows, y, _ in regression.blocks():
        if alpha is None:
            scales = longest_row(table), regression.radius, regression.value_bound
            alpha = sgd_step(*scales, regression.centred, regression.batch)
        if not sparse.issparse(table):
            descend(table, rows, y, alpha, regression.radius, w, total)
            continue
        for start in range(0, len(rows), _DENSE_ROWS):
            x, part = (
                _dense(table[rows[start : start + _DENSE_ROWS]]),
                y[start : start + _DENSE_ROWS],
            )
            descend(
                x, np.arange(len(x), dtype=rows.dtype), part, alpha, regression.radius, w, total
            )
    return total / regression.batch


@formula
def gradient_bound(B: float, radius: float, value_bound: float, centred: bool) -> float:
    """The ``G`` of Corollary 6.3 if ``centred``, and otherwise of Corollary 6.2."""
    return (8 if centred else 2) * B * (B * radius + value_bound)


@formula
def sgd_step(B: float, radius: float, value_bound: float, centred: bool, batch: int) -> float:
    """``alpha = W / (G sqrt(N))``, or 1 if every regressor is zero."""
    G = gradient_bound(B, radius, value_bound, centred)
    return radius / (G * math.sqrt(batch)) if G > 0 else 1.0


@kernel(allocates=False, reorder=True)
def descend(
    table: Array, rows: Indices, y: Array, alpha: float, radius: float, w: Array, total: Array
) -> None:
    """For each sample, ``w <- Proj(w - 2 alpha (w @ x - y) x)`` and ``total += w``.

    One pass over ``w`` finishes the last sample's projection, steps, and predicts the next sample.
    """
    prediction, shrink = dot(w, table[rows[0]]), 1.0
    add_multiple(total, -1.0, w)
    for n in range(len(rows)):
        x, following = table[rows[n]], table[rows[min(n + 1, len(rows) - 1)]]
        step = 2 * alpha * (shrink * prediction - y[n])
        prediction = length = 0.0
        for j in range(len(w)):
            projected = shrink * w[j]
            total[j] += projected
            w[j] = moved = projected - step * x[j]
            length += moved * moved
            prediction += moved * following[j]
        shrink = 1.0
        if length > radius * radius:
            shrink = radius / math.sqrt(length)
    for j in range(len(w)):
        w[j] *= shrink
        total[j] += w[j]


def _dense(x: Table) -> Array:
    return x.toarray() if sparse.issparse(x) else x
