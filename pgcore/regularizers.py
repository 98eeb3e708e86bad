"""The convex term ``G`` of ``F = J - G``: penalties, constraints, and their sums.

Each has a value, an exact prox and the exact residual ``dist(0, -grad J + subdifferential of G)``.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.numerics.inputs import EPSILON, Array, as_array, as_number
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.simplex import project_rows
from pgcore.numerics.vectors import ordered_dot

__all__ = [
    "L1",
    "Ball",
    "Box",
    "ElasticNet",
    "Regularizer",
    "Separable",
    "Simplex",
    "SquaredL2",
    "Zero",
]

# How far a point may miss a sphere or a sum of 1, relatively, and still count as on it.
_SLACK = 1e-9
_SEPARABLE, _BALL, _SIMPLEX = range(3)


class Regularizer(ABC):
    """A closed convex function. Subclass it with ``value`` and ``prox`` to add your own."""

    #: Limits on every coordinate of dom G. Problems derive their constants from them.
    bounds: tuple[float, float] = (-math.inf, math.inf)

    @abstractmethod
    def value(self, theta: Array) -> float:
        """``G(theta)``, which is infinite outside dom G."""

    @abstractmethod
    def prox(self, z: Array, eta: float) -> Array:
        """The minimizer of ``G(y) + |y - z|^2 / (2 eta)``."""

    def residual(self, theta: Array, gradient: Array) -> float:
        """The distance from ``gradient`` to the subdifferential at ``theta`` (Definition 3.4).

        By default it is the gradient mapping's norm at a tiny step, which tends to it from below.
        """
        eta = 1e-7 * (1 + np.abs(theta).max()) / (1 + np.abs(gradient).max())
        return float(np.linalg.norm(self.gradient_mapping(theta, gradient, eta)))

    def gradient_mapping(self, theta: Array, gradient: Array, eta: float) -> Array:
        """``(prox(theta + eta * gradient) - theta) / eta`` (Remark 3.5)."""
        return (self.prox(theta + eta * np.asarray(gradient), eta) - np.asarray(theta)) / eta


@with_kernel_methods
class CompiledProx(NamedTuple):
    """Every built-in regularizer as one type, on flat arrays, so that the loop compiles once."""

    kind: int
    #: One limit for each coordinate, or one for them all.
    low: Array
    high: Array
    l1: float = 0.0
    l2: float = 0.0
    radius: float = 0.0
    floor: float = 0.0
    width: int = 0

    @kernel(allocates=False, inline=True)
    def shrink(self, z: Array, eta: float) -> None:
        """Apply the prox in place. Zeros and bounds come out exact: the residual jumps there."""
        if self.kind == _SEPARABLE:
            threshold, scale = eta * self.l1, 1 / (1 + eta * self.l2)
            shared = len(self.low) == 1
            low, high = (self.low[0], self.high[0]) if shared else (0.0, 0.0)
            for i in range(len(z)):
                if not shared:
                    low, high = self.low[i], self.high[i]
                soft = z[i] - min(max(z[i], -threshold), threshold)
                z[i] = min(max(soft * scale, low), high)
        elif self.kind == _BALL:
            norm = math.sqrt(ordered_dot(z, z))
            for i in range(len(z) if norm > self.radius else 0):
                z[i] *= self.radius / norm
        else:
            project_rows(z.reshape(-1, self.width), self.floor)

    @kernel(allocates=False)
    def squared_residual(self, theta: Array, v: Array) -> float:
        total = 0.0
        if self.kind == _SEPARABLE:
            for i in range(len(v)):
                # The subdifferential at x is the interval [least, most].
                x, j = theta[i], min(i, len(self.low) - 1)
                least = -math.inf if x <= self.low[j] else self.l1 if x > 0 else -self.l1
                most = math.inf if x >= self.high[j] else -self.l1 if x < 0 else self.l1
                slope = v[i] - self.l2 * x
                total += (slope - min(max(slope, least), most)) ** 2
        elif self.kind == _BALL:
            squared = ordered_dot(theta, theta)
            on_sphere = squared >= (1 - _SLACK) * self.radius**2
            outward = max(ordered_dot(v, theta), 0.0) / squared if on_sphere else 0.0
            for i in range(len(v)):
                total += (v[i] - outward * theta[i]) ** 2
        else:
            for i in range(0, len(v), self.width):
                row = slice(i, i + self.width)
                total += _simplex_residual(theta[row], v[row], self.floor + 4 * EPSILON)
        return total


@kernel(allocates=False)
def _simplex_residual(theta: Array, v: Array, floor: float) -> float:
    """Centre ``v`` over the coordinates that can move: off the floor, or pulled up from it."""
    level, active = -math.inf, len(v) + 1
    while True:
        total, squares, count = 0.0, 0.0, 0
        for i in range(len(v)):
            if theta[i] > floor or v[i] > level:
                total, squares, count = total + v[i], squares + (v[i] - level) ** 2, count + 1
        if count >= active or count == 0:
            return squares
        level, active = total / count, count


class BuiltIn(Regularizer):
    """A regularizer whose prox and residual are compiled."""

    @abstractmethod
    def compiled(self, shape: tuple[int, ...]) -> CompiledProx:
        """Its form for parameters of the given shape."""

    def prox(self, z: ArrayLike, eta: float) -> Array:
        point = np.atleast_1d(as_array("z", z))
        self.compiled(point.shape).shrink(point.ravel(), as_number("eta", eta, above=0))
        return point

    def residual(self, theta: ArrayLike, gradient: ArrayLike) -> float:
        point = np.atleast_1d(as_array("theta", theta))
        slope = as_array("gradient", np.atleast_1d(gradient), point.shape)
        if math.isinf(self.value(point)):
            return math.inf
        return math.sqrt(self.compiled(point.shape).squared_residual(point.ravel(), slope.ravel()))


class Separable(BuiltIn):
    """``l1 |theta|_1 + l2 |theta|^2 / 2`` on the box from ``low`` to ``high``. These can be added.

    >>> G = Box(-2, 2) + L1(0.5)
    >>> G.prox([3.0, 0.25, -1.0], eta=1).tolist()
    [2.0, 0.0, -0.5]
    """

    def __init__(
        self, *, l1: float = 0, l2: float = 0, low: ArrayLike = -np.inf, high: ArrayLike = np.inf
    ) -> None:
        self.l1 = as_number("the l1 weight", l1, at_least=0)
        self.l2 = as_number("the squared l2 weight", l2, at_least=0)
        self.low = as_array("low", low, finite=False)
        self.high = as_array("high", high, finite=False)
        if not ((self.low <= self.high) & (self.low < np.inf) & (self.high > -np.inf)).all():
            raise ValueError(
                f"the box is empty: no number lies from low {self.low} to high {self.high}"
            )
        self.bounds = float(self.low.min()), float(self.high.max())

    def value(self, theta: ArrayLike) -> float:
        point = as_array("theta", theta)
        if (point < self.low).any() or (point > self.high).any():
            return math.inf
        return float(np.sum(self.l1 * np.abs(point) + self.l2 / 2 * point * point))

    def compiled(self, shape: tuple[int, ...]) -> CompiledProx:
        if self.low.ndim == self.high.ndim == 0:
            return CompiledProx(_SEPARABLE, self.low[None], self.high[None], self.l1, self.l2)
        try:
            low, high = (np.full(shape, side).ravel() for side in (self.low, self.high))
        except ValueError:
            sides = f"{self.low.shape} and {self.high.shape}"
            raise ValueError(f"the box's limits, shaped {sides}, do not fit {shape}") from None
        return CompiledProx(_SEPARABLE, low, high, self.l1, self.l2)

    def __add__(self, other: "Separable") -> "Separable":
        if not isinstance(other, Separable):
            raise ValueError(f"only boxes and separable penalties can be added, not {other!r}")
        low, high = np.maximum(self.low, other.low), np.minimum(self.high, other.high)
        return Separable(l1=self.l1 + other.l1, l2=self.l2 + other.l2, low=low, high=high)

    def __repr__(self) -> str:
        box = [] if np.isinf([*self.low.flat, *self.high.flat]).all() else [self.bounds]
        terms = [f"Box({low:g}, {high:g})" for low, high in box]
        terms += [f"{name}({w:g})" for name, w in (("L1", self.l1), ("SquaredL2", self.l2)) if w]
        return " + ".join(terms) or "Zero()"


class Zero(Separable):
    """No regularizer."""

    def __init__(self) -> None:
        super().__init__()


class L1(Separable):
    """``lam |theta|_1``."""

    def __init__(self, lam: float) -> None:
        super().__init__(l1=lam)


class SquaredL2(Separable):
    """``mu |theta|^2 / 2``."""

    def __init__(self, mu: float) -> None:
        super().__init__(l2=mu)


class ElasticNet(Separable):
    """``lam |theta|_1 + mu |theta|^2 / 2``."""

    def __init__(self, lam: float, mu: float) -> None:
        super().__init__(l1=lam, l2=mu)


class Box(Separable):
    """The constraint ``low <= theta <= high``. Either limit may be an array, or infinite."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        super().__init__(low=low, high=high)


class Ball(BuiltIn):
    """The constraint ``|theta| <= radius``."""

    def __init__(self, radius: float) -> None:
        self.radius = as_number("radius", radius, above=0)
        self.bounds = -self.radius, self.radius

    def value(self, theta: ArrayLike) -> float:
        inside = np.linalg.norm(as_array("theta", theta)) <= self.radius * (1 + _SLACK)
        return 0.0 if inside else math.inf

    def compiled(self, shape: tuple[int, ...]) -> CompiledProx:
        return CompiledProx(_BALL, np.empty(0), np.empty(0), radius=self.radius)

    def __repr__(self) -> str:
        return f"Ball({self.radius:g})"


class Simplex(BuiltIn):
    """The constraint that each row of ``theta`` is a distribution with no entry below ``floor``.

    >>> Simplex(floor=0.125).prox([[2, 0], [0, 0]], eta=1).tolist()
    [[0.875, 0.125], [0.5, 0.5]]
    """

    def __init__(self, floor: float = 0.0) -> None:
        self.floor = as_number("floor", floor, at_least=0)
        if self.floor > 1:
            raise ValueError(f"the simplex is empty: its floor {floor} is above 1")
        self.bounds = self.floor, 1.0

    def value(self, theta: ArrayLike) -> float:
        point = np.atleast_1d(as_array("theta", theta))
        inside = point.min() >= self.floor and np.abs(point.sum(axis=-1) - 1).max() <= _SLACK
        return 0.0 if inside else math.inf

    def compiled(self, shape: tuple[int, ...]) -> CompiledProx:
        if self.floor * shape[-1] > 1 + 4 * EPSILON:
            raise ValueError(
                f"the simplex is empty: {shape[-1]} entries with floor {self.floor:g} exceed 1"
            )
        return CompiledProx(_SIMPLEX, np.empty(0), np.empty(0), floor=self.floor, width=shape[-1])

    def __repr__(self) -> str:
        return f"Simplex(floor={self.floor:g})"


def as_regularizer(G: object) -> Regularizer:
    """Refuse anything but a regularizer; ``None`` means `Zero`."""
    if G is None:
        return Zero()
    if not isinstance(G, Regularizer):
        raise ValueError(f"G must be a pg.regularizers.Regularizer or None, not {G!r:.60}")
    return G
