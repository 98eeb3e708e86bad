"""Predict the next vector of a smooth sequence from its backward differences."""

import math
from typing import NamedTuple

import numpy as np

from pgcore.numerics.inputs import Array
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.vectors import add_multiple

_ORDERS = 8


@with_kernel_methods
class Extrapolator(NamedTuple):
    differences: Array
    weights: Array
    guess: Array

    @classmethod
    def allocate(cls, size: int) -> "Extrapolator":
        return cls(np.zeros((_ORDERS, size)), np.empty(size), np.zeros(size))

    @kernel(allocates=False, reorder=True)
    def observe(self, x: Array) -> None:
        """Take the newest vector, overwriting it, and set ``guess``.

        The k-th difference is the error that order k has just made. Differences shrink until
        rounding noise takes over, and the guess uses the order at which they are smallest.
        """
        guess, weights = self.guess, self.weights
        for i in range(len(x)):
            weights[i] = 1 / (abs(x[i]) + 1e-290)
            guess[i] = 0
        best, order = math.inf, 1
        for k in range(_ORDERS):
            row, error = self.differences[k], 0.0
            for i in range(len(x)):
                row[i], x[i] = x[i], x[i] - row[i]
                error += abs(row[i]) * weights[i]
            if k > 0 and error < best:
                best, order = error, k
        for k in range(order - 1, -1, -1):
            add_multiple(guess, 1.0, self.differences[k])
