"""Q-NPG and NPG with function approximation: fit a direction ``w``, and step along it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.critics import Critic, least_squares_critic, sgd_critic
from pgcore.approximation.fitters import Fitter, Fitting, SimulatedFitter, policy_function
from pgcore.approximation.policies import FeatureMap, PolicyClass
from pgcore.approximation.regression import in_row_span
from pgcore.approximation.samplers import Simulator
from pgcore.approximation.setting import Setting, second_state
from pgcore.approximation.warm_fit import WarmFit
from pgcore.gradient.run import Run
from pgcore.gradient.scoring import Scoring, value_and_gap
from pgcore.mdp.model import MDP
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.inputs import Array, Indices, as_callable, as_count, as_number, limit_dense
from pgcore.numerics.jit import interpreted, is_compiled, kernel
from pgcore.numerics.pacing import chunks, recorded_iterations
from pgcore.numerics.vectors import add_multiple

__all__ = ["FittedRun", "compatible_npg", "q_npg"]


class Options(TypedDict, total=False):
    """The options that Q-NPG and NPG share; ``q_npg`` describes them."""

    steps: int
    eta: float | None
    batch: int | None
    seed: int
    nu: ArrayLike | None
    critic: Critic | None
    record: ArrayLike | None
    label: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class FittedRun(Run):
    """A run of Q-NPG or NPG.

    A simulator has no exact values, so there ``value`` and ``gap`` are NaN, and ``policy`` is a
    function from a state to probabilities, as `sample_returns` takes.
    """

    thetas: Array
    #: The direction ``w`` taken at each recorded iteration but the last.
    directions: Array
    radius: float
    #: How many actions the samplers took; 0 for an exact run.
    transitions: int
    #: The MDP, policy class and ``nu`` that `fit_errors` needs; ``None`` on a simulator.
    setting: Setting | None


def q_npg(
    mdp: MDP | Simulator,
    features: FeatureMap | PolicyClass,
    *,
    radius: float,
    **options: Unpack[Options],
) -> FittedRun:
    """Q-NPG (equation 20): fit ``Q`` on the gradient of the logits, under ``d^pi_nu``.

    Parameters
    ----------
    mdp
        An MDP, or a `Simulator`, which needs a ``batch``.
    features
        ``features[s, a, :]``, a function from a state to its ``(A, d)`` matrix, or a `PolicyClass`.
    radius
        The paper's ``W``: every fit has ``|w| <= W``. It is in the rewards' units.
    steps
        The number of iterations ``T``; 50 by default.
    eta
        The step size; by default ``sqrt(2 log A / (beta W^2 T))``, as in Theorems 6.1 and 6.2. If
        the class states no ``beta``, the largest squared gradient of its first logits stands in.
    batch
        ``None`` fits exactly. A number ``N`` draws that many samples an iteration (Algorithm 2).
    seed
        The seed of the samples.
    nu
        The restart distribution ``nu[s, a]``; uniform by default.
    critic
        A function from a `Regression` to ``w``; by default `least_squares_critic` for an exact
        run and `sgd_critic` for a sampled one.
    record
        The iterations to record; by default about a hundred, log-spaced.
    label
        The run's name in figures and files.

    Examples
    --------
    >>> import pgcore as pg
    >>> mdp, features = pg.features.linear_mdp()
    >>> run = pg.q_npg(mdp, features, steps=1000, radius=4)
    >>> run.gap[[0, -1]].round(2).tolist()
    [0.38, 0.04]
    """
    return fit_and_step(mdp, features, radius=radius, centred=False, **options)


def compatible_npg(
    mdp: MDP | Simulator,
    features: FeatureMap | PolicyClass,
    *,
    radius: float,
    **options: Unpack[Options],
) -> FittedRun:
    """NPG (equation 21): fit the advantage on the score. With a ``batch`` it is Algorithm 4.

    The arguments are those of `q_npg`. As in Section 6, ``eta`` absorbs a factor ``1/(1 - gamma)``
    that the tabular `npg` leaves out of it.
    """
    return fit_and_step(mdp, features, radius=radius, centred=True, **options)


def regret_step(n_actions: int, beta: float, radius: float, steps: int) -> float:
    """The step that minimizes Lemma 6.2's bound, or 1 where that degenerates."""
    if beta == 0 or n_actions == 1:
        return 1.0
    return math.sqrt(2 * math.log(n_actions) / (beta * max(steps, 1))) / radius


class _Log(NamedTuple):
    iterations: Indices
    series: Array  # value and gap
    thetas: Array
    directions: Array


def fit_and_step(
    source: Any,
    features: Any,
    *,
    radius: float,
    centred: bool,
    steps: int = 50,
    eta: float | None = None,
    batch: int | None = None,
    seed: int = 0,
    nu: ArrayLike | None = None,
    critic: Critic | None = None,
    record: ArrayLike | None = None,
    label: str | None = None,
) -> FittedRun:
    """NPG if ``centred``, and otherwise Q-NPG."""
    radius, steps = as_number("radius", radius, above=0), as_count("steps", steps)
    batch = None if batch is None else as_count("batch", batch, at_least=1)
    default = least_squares_critic if batch is None else sgd_critic
    critic = default if critic is None else as_callable("critic", critic)
    kind = Fitter if isinstance(source, MDP) else SimulatedFitter
    fitter = kind(
        source, features, nu, Fitting(centred, critic, radius, batch, as_count("seed", seed))
    )
    if eta is None:
        eta = regret_step(fitter.n_actions, fitter.smoothness(), radius, steps)
    eta, label = as_number("eta", eta, above=0), str(label or ("NPG" if centred else "Q-NPG"))
    iterations = recorded_iterations(steps, record)
    limit_dense("Recording this run", 2 * len(iterations), len(fitter.initial))
    drive = _exactly if batch is None else _by_sampling
    log, policy = drive(fitter, iterations, eta, label)
    return FittedRun(
        iterations=iterations,
        value=log.series[0],
        gap=log.series[1],
        policy=policy,
        theta=log.thetas[-1],
        eta=eta,
        label=label,
        thetas=log.thetas,
        directions=log.directions[:-1],
        radius=radius,
        transitions=fitter.transitions,
        setting=fitter.setting,
    )


@kernel
def _iterate(
    fitter: Any,
    theta: Array,
    evaluator: Any,
    scoring: Scoring,
    policy: Array,
    log: _Log,
    eta: float,
    n: int,
    start: int,
    stop: int,
) -> int:
    """Run iterations ``start`` to ``stop - 1``, of which ``n`` counts the recorded ones."""
    for t in range(start, stop):
        fitter.act(theta, policy)
        evaluator.update(policy)
        due = t == log.iterations[n]
        if due:
            log.series[0, n], log.series[1, n] = value_and_gap(scoring, evaluator, policy)
            add_multiple(log.thetas[n], 1.0, theta)
        if t < log.iterations[-1]:
            targets = evaluator.advantage if fitter.centred else evaluator.q
            w = fitter.direction(t, theta, policy, targets, evaluator.visitation)
            add_multiple(theta, eta, w)
            if due:
                add_multiple(log.directions[n], 1.0, w)
        n += due
    return n


def _exactly(fitter: Any, iterations: Indices, eta: float, label: str) -> tuple[_Log, Array]:
    setting, mdp = fitter.setting, fitter.setting.mdp
    evaluator = evaluator_for(mdp, second_state(mdp, setting.nu))
    scoring, policy = Scoring.of(mdp), np.empty(mdp.shape)
    loop, part, theta, lift, quick = interpreted(_iterate), fitter, setting.initial.copy(), None, 1
    if fitter.fitting.critic is least_squares_critic and isinstance(setting.features, np.ndarray):
        table, lift = in_row_span(setting.features)
        part, theta = (
            WarmFit.allocate(setting, table, fitter.fitting.radius),
            np.zeros(table.shape[1]),
        )
        if is_compiled(type(evaluator).update):
            loop, quick = _iterate, 10**8 // (mdp.r.size * (mdp.n_states + len(theta) ** 2 + 100))
    log, n = _new_log(iterations, theta), 0
    for start, stop in chunks(int(iterations[-1]) + 1, label, first=quick):
        n = loop(part, theta, evaluator, scoring, policy, log, eta, n, start, stop)
    if lift is not None:
        log = log._replace(thetas=lift(log.thetas), directions=lift(log.directions))
    return log, mdp.without_unavailable(policy)


def _by_sampling(fitter: Any, iterations: Indices, eta: float, label: str) -> tuple[_Log, Any]:
    theta, due = fitter.initial.copy(), iterations.tolist()
    log, n = _new_log(iterations, theta), 0
    for t, stop in chunks(due[-1], label):
        while t < stop:
            if recorded := t == due[n]:
                log.thetas[n], n = theta, n + 1
            end = min(stop, due[n])
            w, t = fitter.advance(theta, eta, t, end), end
            if recorded:
                log.directions[n - 1] = w
    log.thetas[-1] = theta
    if fitter.setting is None:
        return log, policy_function(fitter.policies, theta)
    mdp = fitter.setting.mdp
    evaluator, scoring, policy = evaluator_for(mdp), Scoring.of(mdp), np.empty(mdp.shape)
    for n, theta in enumerate(log.thetas):
        fitter.act(theta, policy)
        evaluator.update(policy)
        log.series[:, n] = value_and_gap(scoring, evaluator, policy)
    return log, mdp.without_unavailable(policy)


def _new_log(iterations: Indices, theta: Array) -> _Log:
    kept = len(iterations), len(theta)
    return _Log(iterations, np.full((2, len(iterations)), np.nan), np.zeros(kept), np.zeros(kept))
