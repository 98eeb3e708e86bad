"""What the tabular theorems share: policies to test at, and a run opened up step by step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.derivatives import step_at
from pgcore.gradient.rules import Step
from pgcore.gradient.run import Run
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, Indices, as_count, as_generator
from pgcore.numerics.simplex import softmax
from pgcore.theorems.hypotheses import affordable_steps, require


class Trace(NamedTuple):
    """A run with some of its steps laid open. Every array's first axis follows ``t``."""

    run: Run
    t: Indices
    theta: Array
    next_theta: Array
    now: Step
    next: Step


def trace(
    method: Callable[..., Run], mdp: MDP, steps: int, *, direct: bool = False, **options: Any
) -> Trace:
    """Run a method, and evaluate afresh both ends of some log-spaced steps."""
    steps = as_count("steps", steps, at_least=1)
    starts = np.unique(np.geomspace(1, steps, sample_size(mdp, 80)).round()) - 1
    run = method(mdp, steps=steps, record=np.union1d(starts, starts + 1), keep=True, **options)
    assert run.thetas is not None
    at = np.flatnonzero(np.diff(run.iterations) == 1)
    require(at.size, "the first policy already meets the target")
    policies = run.thetas if direct else softmax(run.thetas)
    now, after = (steps_at(mdp, policies[i], options.get("mu")) for i in (at, at + 1))
    return Trace(run, run.iterations[at], run.thetas[at], run.thetas[at + 1], now, after)


def steps_at(mdp: MDP, policies: Array, mu: ArrayLike | None) -> Step:
    """The ``Step`` of each policy, stacked along a new first axis."""
    fields: Any = zip(*(step_at(mdp, policy, mu) for policy in policies), strict=True)
    return Step._make(map(np.array, fields))


def sample_size(mdp: MDP, wanted: int) -> int:
    """``wanted``, or fewer on an MDP that is dear to evaluate."""
    return max(3, min(wanted, affordable_steps(mdp, 10_000 * wanted)))


def random_logits(mdp: MDP, count: int, seed: int) -> Array:
    """Logits of policies that range from nearly uniform to nearly deterministic."""
    scales = np.geomspace(0.2, 6, sample_size(mdp, count))[:, None, None]
    return scales * as_generator(seed).normal(size=(len(scales), *mdp.shape))


def steps_needed(run: Run, tol: float) -> int | str:
    """The steps that a run with this ``tol`` took, for a table."""
    return run.steps if run.gap[-1] <= tol else f"more than {run.steps:,}"
