"""The one loop behind both algorithms: estimate the gradient, step, apply the prox."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple, TypedDict

import joblib
import numpy as np
from numpy.typing import ArrayLike

from pgcore.numerics.inputs import (
    Array,
    Indices,
    as_array,
    as_count,
    as_generator,
    as_number,
    limit_dense,
)
from pgcore.numerics.jit import interpreted, is_compiled, kernel, machine_code
from pgcore.numerics.pacing import chunks, recorded_iterations
from pgcore.numerics.vectors import copy
from pgcore.problems.base import Problem, compiled_oracle, is_built_in
from pgcore.problems.oracles import PlainOracle
from pgcore.proximal.estimators import Rng
from pgcore.proximal.run import ProximalRun
from pgcore.regularizers import BuiltIn, CompiledProx, Regularizer, as_regularizer

# Rows of _State.vectors, and entries of _State.totals.
_THETA, _LAST, _ESTIMATE, _GRADIENT, _OUTPUT = range(5)
_SAMPLES, _RESIDUALS, _ERRORS = range(3)
# Less work than this, in rough nanoseconds, does not repay starting threads.
_WORTH_THREADS = 2e6
# The default recording is thinned so that the iterates hold about this many numbers at most.
_DEFAULT_LOG = 10**7
_cores = cache(joblib.cpu_count)


class Options(TypedDict, total=False):
    """The options that both algorithms share; ``proximal_pg`` describes them."""

    init: ArrayLike | None
    record: ArrayLike | None
    track: bool
    jobs: int | None


class _State(NamedTuple):
    eta: float
    track: bool
    output_step: int
    iterations: Indices
    vectors: Array
    totals: Array
    #: For each recorded iteration: the iterate, the estimate, then the totals.
    log: Array


@kernel(allocates=False)
def _advance(
    oracle: Any, G: Any, estimator: Any, state: _State, rng: Rng, start: int, stop: int, row: int
) -> None:
    """Make steps ``start`` to ``stop - 1``. ``row`` is the first row of the log still to fill."""
    theta, last, g = state.vectors[_THETA], state.vectors[_LAST], state.vectors[_ESTIMATE]
    gradient, totals = state.vectors[_GRADIENT], state.totals
    if state.track and start == 0:
        oracle.exact(gradient, theta)
    for t in range(start, stop):
        totals[_SAMPLES] += estimator.estimate(g, oracle, theta, last, t, rng)
        _ascend(theta, last, g, state.eta)
        G.shrink(theta, state.eta)
        if state.track:
            totals[_ERRORS] += _squared_distance(g, gradient)
            oracle.exact(gradient, theta)
            totals[_RESIDUALS] += G.squared_residual(theta, gradient)
        if t + 1 == state.output_step:
            copy(state.vectors[_OUTPUT], theta)
        if t + 1 == state.iterations[row]:
            copy(state.log[row, : len(g)], theta)
            copy(state.log[row, len(g) : 2 * len(g)], g)
            copy(state.log[row, 2 * len(g) :], totals)
            row += 1


@kernel(allocates=False)
def _ascend(theta: Array, last: Array, g: Array, eta: float) -> None:
    finite = True
    for i in range(len(g)):
        last[i] = theta[i]
        theta[i] += eta * g[i]
        finite &= abs(theta[i]) < 1e150
    if not finite:  # checked before the prox, which could clip the evidence away
        raise ValueError("theta is no longer finite: eta or an importance weight is too large")


@kernel(allocates=False)
def _squared_distance(x: Array, y: Array) -> float:
    total = 0.0
    for i in range(len(x)):
        total += (x[i] - y[i]) ** 2
    return total


class _PlainProx(NamedTuple):
    """A reader's regularizer on flat arrays, with its results checked."""

    G: Regularizer
    shape: tuple[int, ...]

    def shrink(self, z: Array, eta: float) -> None:
        point = self.G.prox(z.reshape(self.shape).copy(), eta)
        z[:] = as_array(f"{type(self.G).__name__}.prox", point, self.shape).ravel()

    def squared_residual(self, theta: Array, v: Array) -> float:
        distance = self.G.residual(*(a.reshape(self.shape).copy() for a in (theta, v)))
        return as_number(f"{type(self.G).__name__}.residual", distance) ** 2


def _flat_prox(G: Regularizer, shape: tuple[int, ...]) -> CompiledProx | _PlainProx:
    return G.compiled(shape) if isinstance(G, BuiltIn) and is_built_in(G) else _PlainProx(G, shape)


def starting_point(problem: Problem, G: Regularizer, eta: float, init: ArrayLike | None) -> Array:
    """``init``, which must lie in dom G, or else the prox of zero."""
    problem.accept(G)
    prox = _flat_prox(G, problem.shape)
    if init is None:
        prox.shrink((theta := np.zeros(problem.shape)).reshape(-1), eta)
    elif not math.isfinite(G.value(theta := problem.as_theta(init, "init"))):
        raise ValueError(f"init lies outside dom G, where G is {G!r}; G.prox(init, eta) is inside")
    return theta


def ascend(
    problem: Problem,
    G: Regularizer | None,
    estimator: Any,
    *,
    steps: int,
    eta: float,
    seed: int | Sequence[int],
    work: float,
    init: ArrayLike | None = None,
    record: ArrayLike | None = None,
    track: bool = False,
    jobs: int | None = None,
) -> Any:
    """Validate, run the loop for each seed (compiled if every part is), and collect."""
    G, steps, eta = as_regularizer(G), as_count("steps", steps), as_number("eta", eta, above=0)
    theta, iterations = starting_point(problem, G, eta, init), recorded_iterations(steps, record)
    seeds: Any = seed if np.ndim(seed) else [seed]
    if record is None:
        stride = 1 + len(seeds) * len(iterations) * theta.size // _DEFAULT_LOG
        iterations = np.union1d(iterations[::stride], [steps])
    limit_dense("Recording these iterates", len(seeds), len(iterations), 2 * theta.size + 3)
    jobs = _cores() if jobs is None else as_count("jobs", jobs, at_least=1)
    if not len(seeds):
        raise ValueError("seed must be a number, or a list of at least one")
    rngs = [as_generator(each) for each in seeds]
    states = [_begin(theta, eta, bool(track), iterations, rng) for rng in rngs]
    oracles = [compiled_oracle(problem) or PlainOracle(problem) for _ in seeds]
    prox = _flat_prox(G, problem.shape)
    work = len(seeds) * (work + (problem.work(None) if track else 0))

    methods = type(oracles[0]).exact, type(prox).shrink, type(estimator).estimate
    if all(map(is_compiled, methods)):
        loop = machine_code(_advance, oracles[0], prox, estimator, states[0], rngs[0], 0, 0, 0)
    else:
        method = partial(interpreted(type(estimator).estimate), estimator)
        loop, estimator, work, jobs = (
            interpreted(_advance),
            SimpleNamespace(estimate=method),
            1e9,
            1,
        )

    def advance(share: Indices, start: int, stop: int) -> None:
        row = int(iterations.searchsorted(start, side="right"))
        for i in share:
            loop(oracles[i], prox, estimator, states[i], rngs[i], start, stop, row)

    jobs = min(jobs, len(seeds)) if work * steps > _WORTH_THREADS else 1
    own, *others = np.array_split(np.arange(len(seeds)), jobs)
    with ThreadPoolExecutor(jobs) as pool:
        for start, stop in chunks(steps, "proximal ascent", first=int(1e8 / work)):
            pending = [pool.submit(advance, share, start, stop) for share in others]
            advance(own, start, stop)
            for task in pending:
                task.result()
    runs = [_collect(problem, G, state) for state in states]
    return runs if np.ndim(seed) else runs[0]


def _begin(theta: Array, eta: float, track: bool, iterations: Indices, rng: Rng) -> _State:
    # Spare entries keep the vectors of runs on different threads off each other's cache lines.
    vectors = np.zeros(5 * theta.size + 24)
    state = _State(
        eta=eta,
        track=track,
        output_step=1 + int(rng.random() * iterations[-1]),
        iterations=iterations,
        vectors=vectors[8:-16].reshape(5, -1),
        totals=vectors[-16:-13],
        log=np.zeros((len(iterations), 2 * theta.size + 3)),
    )
    flat = theta.ravel()
    state.vectors[_THETA] = state.vectors[_LAST] = state.vectors[_OUTPUT] = flat
    state.log[0, : theta.size] = flat
    return state


def _collect(problem: Problem, G: Regularizer, state: _State) -> ProximalRun:
    size, shape = state.vectors.shape[1], (-1, *problem.shape)
    totals = state.log[:, 2 * size :].T
    return ProximalRun(
        problem=problem,
        G=G,
        eta=state.eta,
        output=state.vectors[_OUTPUT].reshape(problem.shape),
        iterations=state.iterations,
        thetas=state.log[:, :size].reshape(shape),
        estimates=state.log[:, size : 2 * size].reshape(shape),
        cumulative_samples=totals[_SAMPLES],
        residual_sum=totals[_RESIDUALS] if state.track else None,
        error_sum=totals[_ERRORS] if state.track else None,
    )
