"""Table 1, measured: the steps that each method takes to a gap of epsilon, beside its promise."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import npg_step
from pgcore.gradient.methods import log_barrier_pg, npg, projected_pg, softmax_pg
from pgcore.gradient.run import Run
from pgcore.mdp.evaluation import gap, mismatch
from pgcore.mdp.examples import garnet
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, as_number
from pgcore.numerics.simplex import softmax
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import BUDGET, affordable_steps, require, theorem
from pgcore.theorems.instances import separate_states
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import barrier_iterations, npg_bound, projected_bound
from pgcore.theorems.tabular.npg import RATE as NPG_RATE
from pgcore.theorems.tabular.npg import natural_direction
from pgcore.theorems.tabular.tracing import steps_needed

__all__ = ["iteration_counts", "npg_dimension_free", "table_one"]

TABLE = agarwal("Table 1")


class Method(NamedTuple):
    """A row of Table 1. ``promised(mdp, epsilon, D)`` is infinite where nothing is promised."""

    run: Callable[..., Run]
    promised: Callable[[MDP, float, float], float]


METHODS = {
    "projected ascent": Method(
        projected_pg,
        lambda mdp, eps, D: float(projected_bound(mdp, D, 1) / eps) ** 2 if mdp.gamma else math.inf,
    ),
    "softmax ascent": Method(softmax_pg, lambda mdp, eps, D: math.inf),
    "log barrier": Method(log_barrier_pg, barrier_iterations),
    "NPG": Method(npg, lambda mdp, eps, D: float(npg_bound(mdp, npg_step(mdp), 1)) / eps),
}


class Instance(NamedTuple):
    mdp: MDP
    epsilon: float
    mu: Array | None = None


class Count(NamedTuple):
    """``needed`` is NaN if the run used up its budget."""

    run: Run
    needed: float
    promised: float


def count_steps(method: Method, instance: Instance, budget: int) -> Count:
    """Run a method at its theorem's settings until the gap is at most epsilon."""
    mdp, epsilon, mu = instance
    run = method.run(mdp, steps=affordable_steps(mdp, budget), tol=epsilon, mu=mu, record=[])
    promised = np.ceil(method.promised(mdp, epsilon, mismatch(mdp, mu)))
    return Count(run, run.steps if run.gap[-1] <= epsilon else math.nan, promised)


def _count_check(label: str, counts: Sequence[Count]) -> Check:
    name = f"{label}: steps to ε"
    decided = [c for c in counts if c.needed >= 0 or c.run.steps > c.promised]
    if not decided:
        return TABLE.inapplicable(
            name, f"needs more than {max(c.run.steps for c in counts):,} steps"
        )
    if math.isinf(min(c.promised for c in decided)):
        return TABLE.inapplicable(name, "no count is promised")
    unfinished = len(counts) - len(decided)
    reason = f"{unfinished} of {len(counts)} runs used up their budget" if unfinished else ""
    return TABLE.bound(
        name, [c.run.steps for c in decided], [c.promised for c in decided], reason=reason
    )


@theorem(TABLE, "steps to ε")
def iteration_counts(mdp: MDP, *, epsilon: float, budget: int = BUDGET) -> Result:
    """Table 1 on one MDP. ``values["rows"]`` has each method's step size, promise and need."""
    instance = Instance(mdp, as_number("epsilon", epsilon, above=0))
    counts = {label: count_steps(method, instance, budget) for label, method in METHODS.items()}
    rows = [
        {
            "method": label,
            "step size": count.run.eta,
            "steps promised": count.promised if math.isfinite(count.promised) else "no count",
            "steps needed": steps_needed(count.run, epsilon),
        }
        for label, count in counts.items()
    ]
    checks = [_count_check(label, [count]) for label, count in reversed(counts.items())]
    return Result(checks, values={"rows": rows})


def _generated(gamma: float, epsilon: float, seed: int) -> dict[str, dict[float, Instance]]:
    """Families in which one of S, A and D grows."""
    islands = separate_states([[1, 0.5, 0], [1, 0.5, 0]], gamma)
    return {
        "states S": {
            S: Instance(garnet(states=S, gamma=gamma, seed=seed), epsilon)
            for S in (3, 6, 12, 24, 48)
        },
        "actions A": {
            A: Instance(garnet(actions=A, gamma=gamma, seed=seed), epsilon)
            for A in (2, 4, 8, 16, 32)
        },
        "mismatch D": {
            D: Instance(islands, epsilon, np.array([1 / D, 1 - 1 / D])) for D in (2, 6, 20, 60, 200)
        },
    }


def _sweep_panel(axis: str, x: ArrayLike, counts: Mapping[str, Sequence[Count]]) -> Panel:
    curves = []
    for label, row in counts.items():
        curves.append(Curve(label, x, [count.needed for count in row], "marked", label))
        if np.isfinite(promised := [count.promised for count in row]).any():
            curves.append(Curve("", x, promised, "bound", label))
    return Panel("Measured (solid) and promised (dashed)", axis, "steps to a gap of ε", curves)


def _exponent(x: ArrayLike, counts: Sequence[float]) -> float:
    """The slope of log count against log x, from the runs that finished."""
    y = np.array(counts, float)
    known = np.isfinite(y) & (y > 0)
    if known.sum() < 3:
        return math.nan
    return float(np.polyfit(np.log(np.asarray(x)[known]), np.log(y[known]), 1)[0].round(2))


@theorem(TABLE, "steps to ε")
def table_one(mdp: MDP, *, epsilon: float = 0.05, budget: int = BUDGET, seed: int = 0) -> Result:
    """Table 1 as epsilon and gamma vary on ``mdp``, and as S, A and D vary on generated MDPs.

    ``epsilon`` is in units of the reward span. ``values["exponents"]`` has the fitted powers.
    """
    epsilon = as_number("epsilon", epsilon, above=0)
    target = epsilon * mdp.span
    families = {
        "accuracy 1/ε": {k / target: Instance(mdp, target / k) for k in (0.5, 1, 2, 4, 8)},
        "horizon h": {
            h: Instance(mdp.replace(gamma=1 - 1 / h), target) for h in (2, 3, 4.5, 7, 10)
        },
        **_generated(min(mdp.gamma, 0.7) or 0.5, epsilon, seed),
    }
    counts = {
        axis: {
            label: [count_steps(method, instance, budget) for instance in family.values()]
            for label, method in METHODS.items()
        }
        for axis, family in families.items()
    }
    checks = [
        _count_check(label, [count for by_method in counts.values() for count in by_method[label]])
        for label in ("NPG", "projected ascent", "log barrier")
    ]
    exponents = [
        {"method": label, "count": field}
        | {
            axis: _exponent(list(families[axis]), [getattr(c, field) for c in counts[axis][label]])
            for axis in families
        }
        for label in METHODS
        for field in ("needed", "promised")
        if (label, field) != ("softmax ascent", "promised")
    ]
    panels = [_sweep_panel(axis, list(family), counts[axis]) for axis, family in families.items()]
    return Result(checks, panels, values={"exponents": exponents})


@theorem(NPG_RATE, "steps to ε as S, A and D grow")
def npg_dimension_free(*, gamma: float = 0.5, epsilon: float = 0.05, seed: int = 0) -> Result:
    """Theorem 5.3's count as S, A and D grow, with softmax ascent for contrast."""
    require(gamma > 0, "the families need γ > 0")
    families = _generated(gamma, as_number("epsilon", epsilon, above=0), seed)
    counts = {
        axis: {
            label: [count_steps(METHODS[label], instance, BUDGET) for instance in family.values()]
            for label in ("NPG", "softmax ascent")
        }
        for axis, family in families.items()
    }
    starved = counts["mismatch D"]["NPG"]
    literal = [
        _literal_npg_steps(instance, count.promised)
        for instance, count in zip(families["mismatch D"].values(), starved, strict=True)
    ]
    every = [count for by_method in counts.values() for count in by_method["NPG"]]
    checks = [
        NPG_RATE.bound(
            "steps to ε as S, A and D grow",
            [c.run.steps for c in every],
            [c.promised for c in every],
        ),
        NPG_RATE.identity(
            "the real pseudoinverse takes the same steps at every D",
            literal,
            [c.needed for c in starved],
        ),
    ]
    panels = [_sweep_panel(axis, list(family), counts[axis]) for axis, family in families.items()]
    return Result(checks, panels)


def _literal_npg_steps(instance: Instance, limit: float) -> int:
    mdp, epsilon, mu = instance
    theta, steps = np.zeros(mdp.shape), 0
    while gap(mdp, softmax(theta)) > epsilon and steps <= limit:
        theta, steps = theta + npg_step(mdp) * natural_direction(mdp, theta, mu), steps + 1
    return steps
