"""Theorems 4.5 and 5.5, run at their own schedules, and the two remarks on the first."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgcore.numerics.inputs import as_number
from pgcore.problems import DirectBandit, Problem, SoftmaxBandit
from pgcore.proximal.estimators import MAX_BATCH
from pgcore.proximal.methods import page, proximal_pg
from pgcore.proximal.schedules import (
    Schedule,
    page_feedback,
    page_probability,
    page_schedule,
    page_step,
    proximal_schedule,
)
from pgcore.regularizers import Box, Regularizer, Simplex
from pgcore.theorems.checks import liang_yang
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import mean_curve
from pgcore.theorems.proximal.common import Instance, instance, seeds_for
from pgcore.theorems.proximal.stationarity import certified_step
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["page_guarantee", "proximal_batch_floor", "proximal_global_gap", "proximal_guarantee"]

PLAIN, PAGE = liang_yang("Theorem 4.5"), liang_yang("Theorem 5.5")
BATCH, GLOBAL = liang_yang("Remark 4.6"), liang_yang("Remark 4.7")
_NAME = "the output is ε-stationary"


@theorem(PLAIN, _NAME)
def proximal_guarantee(
    problem: Problem,
    G: Regularizer | None = None,
    *,
    epsilon: float = 0.04,
    eta: float | None = None,
    init: ArrayLike | None = None,
    runs: int = 8,
    seed: int = 0,
    budget: int = 10**7,
) -> Result:
    """Theorem 4.5: run Algorithm 1 with the theorem's own ``N`` and ``T``.

    ``budget`` limits the steps of all runs together, counted as on a four-armed bandit.
    """
    case = instance(problem, G, init)
    constants, eta = case.constants(), certified_step(case, eta)
    schedule = proximal_schedule(constants, delta=case.gap(), epsilon=epsilon, eta=eta)
    result, paths = _run(case, schedule, epsilon, seeds_for(seed, runs), budget)
    errors = [path.error_sum[-1] / schedule.steps for path in paths]
    noise = PLAIN.expectation(
        "a batch's squared error ≤ σ²/N", errors, _sigma2(case) / schedule.batch
    )
    return Result([*result.checks, noise], result.panels, result.run, result.values)


@theorem(PAGE, _NAME)
def page_guarantee(
    problem: Problem,
    G: Regularizer | None = None,
    *,
    epsilon: float = 0.1,
    eta: float | None = None,
    init: ArrayLike | None = None,
    runs: int = 8,
    seed: int = 0,
    budget: int = 10**7,
) -> Result:
    """Theorem 5.5: run Algorithm 2 at the schedule that its proof requires.

    The arguments are those of `proximal_guarantee`.
    """
    case = instance(problem, G, init)
    constants = case.constants(weights=True)
    largest = page_step(constants)
    allowed = eta is None or as_number("eta", eta, above=0) <= largest
    require(allowed, f"η is above L/(2C + 2L²) = {largest:.3g}")
    schedule = page_schedule(constants, delta=case.gap(), epsilon=epsilon, eta=eta)
    result, paths = _run(case, schedule, epsilon, seeds_for(seed, runs), budget)
    eta, T, large, small = schedule.eta, schedule.steps, schedule.batch, schedule.small_batch or 1
    feedback = page_feedback(constants, eta, small, page_probability(large, small))
    samples = [path.samples for path in paths]
    checks = [
        PAGE.bound("Lemma 5.4's factor κ ≤ 1/2", feedback, 0.5),
        PAGE.expectation("samples ≤ N₁ + 2TN₂", samples, large + 2.0 * T * small),
    ]
    return Result([*result.checks, *checks], result.panels, result.run, result.values)


def _sigma2(case: Instance) -> float:
    return case.constants().sigma2 + case.value_noise() ** 2


def _run(
    case: Instance, schedule: Schedule, epsilon: float, seeds: list[int], budget: int
) -> tuple[Result, list[Any]]:
    claim, method = (PLAIN, proximal_pg) if schedule.small_batch is None else (PAGE, page)
    typical = math.ceil(schedule.samples / schedule.steps)
    require(
        schedule.batch <= MAX_BATCH
        and len(seeds) * schedule.steps < case.affordable(budget, typical),
        f"its schedule, {schedule.steps:.3g} steps with batches of {schedule.batch:.3g}, "
        "is past the work budget",
    )
    paths = method(
        case.problem, case.G, init=case.start, seed=seeds, track=True, **schedule.options
    )
    T = paths[0].iterations[1:]
    means = np.array([path.residual_sum[1:] for path in paths]) / T
    curves = [
        mean_curve("a random iterate up to t", T, means),
        mean_curve("the iterate t itself", T, [path.residual[1:] ** 2 for path in paths]),
        Curve("ε², promised at the end", T[[0, -1]], epsilon**2, "bound"),
    ]
    title = f"{claim.reference.split(', ')[-1]} at its own schedule"
    values = {"ε": epsilon, **schedule.options, "expected samples": schedule.samples}
    check = claim.expectation(_NAME, means[:, -1], epsilon**2)
    return Result([check], [Panel(title, "iteration t", "E s²", curves)], paths[0], values), paths


def proximal_batch_floor(*, seed: int = 0) -> Result:
    """Remark 4.6: on a face of dom G, no step size makes up for a small batch.

    One logit of a two-armed bandit is confined to [0, 1], and starts at its optimum, 0.
    """
    bandit, G, epsilon = SoftmaxBandit([1, 0.5]), Box(0, [0, 1]), 0.05
    etas, curves, floors = [0.001, 0.003, 0.01, 0.03, 0.1], [], {}
    for batch in (1, 10, 30):
        options: dict[str, Any] = {"batch": batch, "seed": seeds_for(seed, 8), "track": True}
        paths = [proximal_pg(bandit, G, steps=20_000, eta=eta, **options) for eta in etas]
        floors[batch] = np.array([[p.residual_sum[-1] / 20_000 for p in row] for row in paths]).T
        curves.append(mean_curve(f"N = {batch}", etas, floors[batch], style="marked"))
    name = "with N = 1, no step size reaches ε = 0.05"
    checks = [
        BATCH.control(name, floors[1].mean(axis=0).min(), epsilon**2, sampled=True),
        BATCH.evidence(
            "with N = 30, every step size reaches ε",
            floors[30].mean(axis=0).max(),
            epsilon**2,
            sampled=True,
        ),
    ]
    curves.append(Curve("ε²", [etas[0], etas[-1]], epsilon**2, "guide"))
    panel = Panel("Remark 4.6: the batch sets a floor", "step size η", "E s²", curves)
    return Result(checks, [panel])


def domination_factor(bandit: DirectBandit, G: Simplex, eta: float) -> float:
    """``1 / (2 sqrt(omega))``: the simplex's diameter, plus how far one step can reach."""
    diameter = math.sqrt(2) * (1 - len(bandit.rewards) * G.floor)
    return diameter + eta * float(np.linalg.norm(bandit.rewards))


@theorem(GLOBAL, "expected gap of the output")
def proximal_global_gap(
    rewards: ArrayLike = (1, 0.6, 0.3, 0), *, floor: float = 0.1, batch: int = 1000, seed: int = 0
) -> Result:
    """Remark 4.7 on a direct bandit, where gradient domination holds with a known constant.

    The ``epsilon`` of the remark is the measured root mean square residual.
    """
    bandit, G = DirectBandit(rewards), Simplex(floor)
    case, r, steps = instance(bandit, G), bandit.rewards, 10_000
    eta = certified_step(case, None)
    factor, best = (
        domination_factor(bandit, G, eta),
        floor * r.sum() + (1 - len(r) * floor) * r.max(),
    )
    points, noise = case.probes(100, seed), case.value_noise() / eta
    mappings = np.array([np.linalg.norm(G.gradient_mapping(at, r, eta)) for at in points])
    options: dict[str, Any] = {"seed": seeds_for(seed, 8), "record": range(steps), "track": True}
    paths = proximal_pg(bandit, G, steps=steps, eta=eta, batch=batch, **options)
    T = np.arange(1, steps + 1)
    gaps = np.array([np.cumsum(best - path.thetas[1:] @ r) for path in paths]) / T
    promised = factor * np.sqrt(np.mean([path.residual_sum[1:] for path in paths], axis=0) / T)

    softmax, saturated = SoftmaxBandit([1, 0]), np.array([-10.0, 0])
    ratio = (1 - softmax.value(saturated)) / np.linalg.norm(softmax.gradient(saturated))
    checks = [
        GLOBAL.bound(
            "expected gap of the output", gaps.mean(axis=0), promised, noise=noise, sampled=True
        ),
        GLOBAL.bound(
            "gradient domination", best - points @ r, factor * mappings, noise=noise, sampled=True
        ),
        GLOBAL.control("a saturated softmax has gap/gradient over 10⁴", ratio, 1e4),
    ]
    curves = [mean_curve("expected gap", T, gaps), Curve("ε/(2√ω)", T, promised, "bound")]
    panel = Panel(
        "Remark 4.7: from stationary to optimal", "iterations T", "F* − E F(output)", curves
    )
    return Result(checks, [panel], paths[0], {"1/(2√ω)": factor})
