"""A sparse policy's linear system, solved by the cheapest means that reaches rounding level.

Gauss-Seidel sweeps settle chains that mix quickly or flow one way. BiCGSTAB takes over where they
crawl. If that is slow too, a narrow system is factored; the factors of a wide one would fill in.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pgcore.mdp.solvers.sweeps import Rows, downstream_first, gather, pick, sweep
from pgcore.numerics.inputs import EPSILON, Array, Indices, TooLarge, read_only
from pgcore.numerics.ordering import narrow_band
from pgcore.numerics.vectors import add_multiple, dot

#: Up to this size a system can always be factored, which keeps the digits of tiny values.
MAX_FACTORED = 1200
#: The residual that iteration aims for, as a fraction of the solution.
ROUNDING = 4 * EPSILON
#: The residual that it accepts when rounding in long rows stops it earlier.
ACCEPTED = 1e-13
_MAX_BAND_ENTRIES = 1e8
_SWEEPS = 12
_ATTEMPTS = 30


def csr_parts(matrix: Any) -> Rows:
    """Read-only views of a CSR matrix, with the unsigned indices that kernels read fastest."""
    indices, starts = sparse.safely_cast_index_arrays(matrix, np.int32)
    return (
        read_only(starts.view(np.uint32)),
        read_only(indices.view(np.uint32)),
        read_only(matrix.data),
    )


def state_graph(P: Any) -> Any:
    """Which states can follow which, under any action. An entry may stand several times."""
    S = P.shape[1]
    starts = P.indptr[:: P.shape[0] // S].copy()
    return sparse.csr_array((np.ones(P.nnz, bool), P.indices.copy(), starts), (S, S))


class System:
    """``(I - gamma P[rows]) x = r[rows]``, held as ``x = b + W x`` in the order of its sweeps."""

    def __init__(
        self, P: Rows, r: Array, rows: Indices, gamma: float, room: Indices, first: Indices
    ) -> None:
        """``room`` is the longest row each state may choose, and ``first`` a preferred order."""
        self.gamma, self.horizon = gamma, 1 / (1 - gamma)
        self.order, self.place = downstream_first(P, rows, first)
        bounds = np.zeros(len(rows) + 1, np.uint32)
        room.take(self.order).cumsum(out=bounds[1:])
        self.W = bounds, bounds[:-1].copy(), np.zeros(bounds[-1], np.uint32), np.zeros(bounds[-1])
        self.b, self.gain, self._ahead = np.empty((3, len(rows)))
        #: Whether the chain has been seen to mix quickly; ``None`` until there is evidence.
        self.mixes: bool | None = None
        self._rows = ~rows
        self.choose(P, r, rows)
        self._fresh = self._stale

    def choose(self, P: Rows, r: Array, rows: Indices) -> None:
        """Move to another policy's rows, keeping the order."""
        changed = (rows != self._rows).nonzero()[0].astype(np.uint32)
        parts = *self.W, self.b, self.gain, self._ahead
        gather(P, r, rows, changed, self.place, self.gamma, parts)
        self._rows, self._stale = rows.copy(), self._ahead.sum() / len(rows)
        vars(self).pop("_factors", None)

    def distance_to(self, rows: Indices) -> float:
        """The share of states whose rows these would change."""
        return np.count_nonzero(rows != self._rows) / len(rows)

    @property
    def is_disordered(self) -> bool:
        """Whether so much weight now points against the order that a new one would pay."""
        return self._stale > 1.5 * self._fresh + 0.1

    def relax(self, x: Array, target: float, *, patient: bool) -> Array:
        """A better guess, from as many sweeps as cheaply take the residual towards ``target``.

        If ``patient``, they go on for as long as they make steady progress.
        """
        x = pick(x, self.order)
        self._relax(self.b, x, target, patient=patient)
        return pick(x, self.place)

    def polish(self, x: Array) -> Array:
        """Sweep on past rounding in the largest value, for the sake of the tiny ones."""
        x = pick(x, self.order)
        for _ in range(_SWEEPS):
            sweep(*self.W, self.b, x, False)
        return pick(x, self.place)

    def solve(self, guess: Array, r: Array | None = None, *, exact: bool = False) -> Array:
        """The solution, or that for another ``r[s]``. ``exact`` keeps tiny values if it can."""
        b, x = self.b if r is None else pick(r, self.order) * self.gain, pick(guess, self.order)
        settled = self._relax(b, x, 0, patient=not exact)
        if exact and not (settled and _is_even(x)) and self._factors:
            x = self._factors.solve(b)
        elif not settled:
            x = self._iterate(self.W, b, x, transposed=False)
        return pick(x, self.place)

    def solve_transposed(self, b: Array, guess: Array) -> Array:
        """The solution of the transposed system."""
        b, x = pick(b, self.order), pick(guess, self.order) / self.gain
        W = self._matrix().T.tocsr()
        bounds = W.indptr.view(np.uint32)
        parts = bounds, bounds[1:], W.indices.view(np.uint32), W.data
        return pick(self._iterate(parts, b, x, transposed=True) * self.gain, self.place)

    def _relax(self, b: Array, x: Array, target: float, *, patient: bool) -> bool:
        """Sweep in place, and say whether the residual reached ``target``.

        Once every state moves the same way, most of the error is a constant, which sweeps remove
        slowly. It is then solved for after each sweep, and that is undone if it stops helping.
        """
        changes: list[float] = []
        unshifted = None
        leverage = self._stale * self.horizon / self.gain.sum()
        floor = ROUNDING * max(x.max(), -x.min())
        while (
            unshifted is not None
            or len(changes) < _SWEEPS
            or (patient and changes[-1] < changes[-6] / 2)
        ):
            least, greatest, total = sweep(*self.W, b, x, False)
            changes.append(max(greatest, -least))
            if len(changes) % 8 == 0:
                floor = ROUNDING * max(x.max(), -x.min())
            if changes[-1] <= max(target, floor):
                return True
            if self.mixes is None and max(least, -greatest) > changes[-1] / 100:
                self.mixes, changes = True, changes[-1:]
            if self.mixes:
                if unshifted is None:
                    unshifted = x.copy()
                elif len(changes) > 5 and not changes[-1] < changes[-6] / 2:
                    if changes[-1] > 16 * floor:
                        x[:], self.mixes = unshifted, False
                    return False
                x += leverage * total
        return False

    def _iterate(
        self, W: tuple[Indices, Indices, Indices, Array], b: Array, x: Array, *, transposed: bool
    ) -> Array:
        """Restart BiCGSTAB from the true residual until that is at rounding level."""
        # A residual bounds the error of values in the max norm, and of visitations in the sum.
        norm = np.sum if transposed else np.max

        def residual(x: Array) -> Array:
            swept = x.copy()
            sweep(*W, b, swept, transposed)
            return swept - x

        def operator(direction: Array, out: Array) -> None:
            out[:] = direction
            sweep(*W, zero, out, transposed)
            np.subtract(direction, out, out=out)

        zero, rng = np.zeros(len(x)), np.random.default_rng(0)
        steps, previous = 60, math.inf
        for attempt in range(_ATTEMPTS):
            z = residual(x)
            error, size = norm(np.abs(z)), norm(np.abs(x + z))
            if error <= ROUNDING * size or previous / 2 < error <= ACCEPTED * size:
                return x + z
            if attempt == 1 and error > 1e-4 * previous and self._factors:
                return self._factors.solve(b, "T" if transposed else "N")
            reduction = max(ROUNDING * size / error / 4, 1e-10)
            trial = x + error * _bicgstab(operator, z / error, reduction, steps, rng)
            if norm(np.abs(residual(trial))) < error / 2:
                x = trial
            elif error > ACCEPTED * size:  # sweeps are slow, but cannot fail
                for _ in range(2 * steps):
                    sweep(*W, b, x, transposed)
            steps, previous = 200 + int(20 * math.sqrt(self.horizon)), error
        raise TooLarge(
            f"evaluating a policy on {len(x):,} states stalled at a relative residual of "
            f"{error / size:.0e}; use a smaller gamma"
        )

    def _matrix(self) -> Any:
        bounds, _, columns, weights = self.W
        shape = len(self.order), len(self.order)
        return sparse.csr_array((weights, columns.view(np.int32), bounds.view(np.int32)), shape)

    @cached_property
    def _factors(self) -> Any:
        """LU factors without pivoting, or ``None`` where they would take too much memory."""
        W, S = self._matrix(), len(self.order)
        if S > MAX_FACTORED and not narrow_band(W, _MAX_BAND_ENTRIES / S):
            return None
        matrix = (sparse.eye_array(S) - W).tocsc()
        options = {"SymmetricMode": True}
        return splu(matrix, "MMD_AT_PLUS_A", 0, relax=1, panel_size=4, options=options)


def _is_even(x: Array) -> bool:
    """Whether no entry is so small that rounding in the largest would cost it its digits."""
    return bool(np.abs(x).min() >= np.abs(x).max() / 16)


def _bicgstab(
    operator: Any, residual: Array, reduction: float, steps: int, rng: np.random.Generator
) -> Array:
    """The best iterate of BiCGSTAB from zero, which overwrites ``residual``.

    SciPy's takes the first residual as its shadow vector, and so breaks down on sparse rewards.
    """
    shadow = rng.random(len(residual)) - 0.25
    x, best, p, v, t = np.zeros((5, len(residual)))
    least = dot(residual, residual)
    goal, rho, alpha, omega = reduction**2 * least, 1.0, 1.0, 1.0
    try:
        for _ in range(steps):
            earlier, rho = rho, dot(shadow, residual)
            add_multiple(p, -omega, v)
            p *= rho / earlier * alpha / omega
            p += residual
            operator(p, v)
            alpha = rho / dot(shadow, v)
            add_multiple(x, alpha, p)
            add_multiple(residual, -alpha, v)
            operator(residual, t)
            omega = dot(t, residual) / (dot(t, t) + 1e-300)
            add_multiple(x, omega, residual)
            add_multiple(residual, -omega, t)
            if (size := dot(residual, residual)) < least:
                least, best[:] = size, x
            if not goal < size < 1e24 * least:
                break
    except ZeroDivisionError:
        pass  # a breakdown: the caller restarts with another shadow vector
    return best
