"""The one loop behind every exact method: evaluate, record, apply the rule."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.rules import Step
from pgcore.gradient.run import Run
from pgcore.gradient.scoring import Scoring, accurate_gap
from pgcore.mdp.model import MDP, as_mdp
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.inputs import Array, Indices, as_array, as_count, as_number, limit_dense
from pgcore.numerics.jit import (
    formula,
    interpreted,
    is_compiled,
    kernel,
    machine_code,
    pointer_to,
    pointer_type,
    returns_like,
)
from pgcore.numerics.pacing import chunks, recorded_iterations
from pgcore.numerics.simplex import softmax_rows
from pgcore.numerics.vectors import copy, dot

Rule: TypeAlias = Callable[[Array, Step], Array]
StepSize: TypeAlias = float | Callable[[int], float] | ArrayLike

# Stands for log 0, and unlike -inf can be multiplied by a zero probability.
_NEVER = -1e300
# Examples of a rule's arguments, from which Numba reads their types.
_TABLE, _VECTOR = np.empty((1, 1)), np.empty(1)
_RULE_ARGUMENTS = _TABLE, Step(0, 0.0, _TABLE, _TABLE, _TABLE, _VECTOR, _VECTOR, 0.0, 0.0)
_RULE = pointer_type(_RULE_ARGUMENTS, _TABLE)


class Options(TypedDict, total=False):
    """The options that every exact method shares; ``ascend`` describes them."""

    mu: ArrayLike | None
    init: ArrayLike | None
    init_logits: ArrayLike | None
    record: ArrayLike | None
    tol: float | None
    keep: bool


class _Task(NamedTuple):
    policy: Array
    uses_softmax: bool
    horizon: float
    lam: float
    scoring: Scoring
    tol: float


class _Log(NamedTuple):
    iterations: Indices
    series: Array  # value, gap and best gap at each recorded iteration
    thetas: Array
    policies: Array
    state: Array  # how many are recorded, and the best gap so far


@kernel(allocates=False)
def _climb(
    rule: Rule,
    theta: Array,
    evaluator: Any,
    task: _Task,
    log: _Log,
    etas: Array,
    start: int,
    stop: int,
) -> bool:
    """Run iterations ``start`` to ``stop - 1`` on ``theta``, and say if the run is over."""
    for t in range(start, stop):
        _set_policy(theta, task.uses_softmax, task.policy)
        evaluator.update(task.policy)
        value = dot(task.scoring.rho, evaluator.v)
        gap, small = task.scoring.optimal_value - value, task.scoring.small_gap
        due = t == log.iterations[int(log.state[0])]
        if due or gap < task.tol + 1e-8 * small:
            gap = accurate_gap(task.scoring, evaluator, task.policy, value)
        elif gap < 1e-4 * small:
            gap = math.inf  # rounding noise, which must not pass for the best gap
        log.state[1] = min(log.state[1], gap)
        over = gap <= task.tol or t == log.iterations[-1]
        if due or over:
            _record(log, t, value, gap, theta, task.policy)
        if over:
            return True
        eta = etas[min(t - start, len(etas) - 1)]
        step = Step(
            t,
            eta,
            task.policy,
            evaluator.q,
            evaluator.advantage,
            evaluator.visitation,
            evaluator.v,
            task.horizon,
            task.lam,
        )
        apply_rule(rule, theta, step)
    return False


@formula
def apply_rule(rule: Rule, theta: Array, step: Step) -> None:
    moved = rule(theta, step)
    if moved is not theta:
        if moved.shape != theta.shape:
            raise ValueError("the rule must return an array of theta's shape, (S, A)")
        copy(theta, moved)


@kernel(allocates=False, inline=True)
def _set_policy(theta: Array, uses_softmax: bool, policy: Array) -> None:
    if uses_softmax:
        if not softmax_rows(theta, policy):
            raise ValueError("theta is no longer finite: the rule returned NaN, or eta overflowed")
        return
    for s in range(len(policy)):
        total = 0.0
        for a in range(policy.shape[1]):
            policy[s, a] = theta[s, a]
            total += theta[s, a] if theta[s, a] >= 0 else math.nan
        if not abs(total - 1) < 1e-9:
            raise ValueError("the rule left the simplex: each row of theta must be a distribution")


@kernel(allocates=False)
def _record(log: _Log, t: int, value: float, gap: float, theta: Array, policy: Array) -> None:
    n = int(log.state[0])
    log.iterations[n] = t
    log.series[0, n], log.series[1, n], log.series[2, n] = value, gap, log.state[1]
    copy(log.thetas[n], theta)
    copy(log.policies[n], policy)
    log.state[0] += 1


def climb(
    mdp: MDP,
    rule: Rule,
    *,
    label: str,
    steps: int,
    eta: StepSize,
    lam: float = 0.0,
    uses_softmax: bool = True,
    needs_visitation: bool = True,
    mu: ArrayLike | None = None,
    init: ArrayLike | None = None,
    init_logits: ArrayLike | None = None,
    record: ArrayLike | None = None,
    tol: float | None = None,
    keep: bool = False,
) -> Run:
    """Validate, run the loop (compiled if the rule and the evaluator both are), and collect."""
    steps = as_count("steps", steps)
    eta, step_sizes = _schedule(eta, steps)
    tol = -math.inf if tol is None else as_number("tol", tol, at_least=0)
    start = as_mdp(mdp).as_start(mu)
    theta = _initial_theta(mdp, init, init_logits, uses_softmax)
    iterations = recorded_iterations(steps, record)
    kept = (len(iterations), mdp.n_states if keep else 0, mdp.n_actions)
    limit_dense("Keeping every recorded policy", *kept)
    log = _Log(
        iterations, np.empty((3, kept[0])), np.empty(kept), np.empty(kept), np.array([0, np.inf])
    )
    task = _Task(np.empty(mdp.shape), uses_softmax, mdp.horizon, lam, Scoring.of(mdp), tol)
    evaluator = evaluator_for(mdp, start if needs_visitation else None)
    if is_compiled(rule) and is_compiled(type(evaluator).update):
        loop = machine_code(_climb, _RULE, theta, evaluator, task, log, _VECTOR, 0, 0)
        rule, first = pointer_to(rule, _RULE), 10**8 // (mdp.r.size * (mdp.n_states + 100))
    else:
        loop, first = interpreted(_climb), 1
    for begin, end in chunks(steps + 1, label, first=first):
        if loop(rule, theta, evaluator, task, log, step_sizes(begin, end), begin, end):
            break
    count = int(log.state[0])
    return Run(
        iterations=iterations[:count],
        value=log.series[0, :count],
        gap=log.series[1, :count],
        policy=mdp.without_unavailable(task.policy),
        theta=theta,
        eta=eta,
        label=label,
        best_gap=log.series[2, :count],
        thetas=log.thetas[:count] if keep else None,
        policies=mdp.without_unavailable(log.policies[:count]) if keep else None,
    )


def runs_compiled(rule: Callable[..., Any]) -> bool:
    """Whether the compiled loop can call a reader's rule: Numba's, and returning plain doubles."""
    return is_compiled(rule) and returns_like(rule, _RULE_ARGUMENTS, _TABLE)


def _initial_theta(
    mdp: MDP, init: ArrayLike | None, logits: ArrayLike | None, uses_softmax: bool
) -> Array:
    if logits is not None:
        if init is not None or not uses_softmax:
            raise ValueError("init_logits is for a softmax method, and replaces init")
        return as_array(
            "init_logits",
            np.maximum(as_array("init_logits", logits, finite=False), _NEVER),
            mdp.shape,
        )
    if init is None:
        return np.zeros(mdp.shape) if uses_softmax else np.full(mdp.shape, 1 / mdp.n_actions)
    policy = mdp.as_policy(init, "init")
    return (
        np.log(policy, out=np.full(mdp.shape, _NEVER), where=policy > 0) if uses_softmax else policy
    )


def _schedule(eta: Any, steps: int) -> tuple[Any, Callable[[int, int], Array]]:
    """The step size as it is reported, and a function that gives a chunk's step sizes."""

    def checked(values: ArrayLike) -> Array:
        sizes = as_array("eta", values)
        if sizes.ndim != 1 or (sizes <= 0).any():
            raise ValueError("a schedule must give one eta greater than 0 for each step")
        return sizes

    if callable(eta):
        return eta, lambda begin, end: checked([eta(t) for t in range(begin, min(end, steps))])
    if isinstance(eta, float) or np.ndim(eta) == 0:
        constant = as_number("eta", eta, above=0)
        return constant, lambda begin, end: np.array([constant])
    listed = checked(eta)
    if len(listed) < steps:
        raise ValueError(f"eta lists {len(listed)} step sizes, but steps is {steps}")
    return listed, lambda begin, end: listed[begin:end]
