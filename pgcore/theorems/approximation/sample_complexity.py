"""Theorem E.3, Remark 6.6, and the sample complexity of Algorithms 2 and 4."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any, Unpack

import joblib
import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.critics import least_squares_critic, sgd_critic
from pgcore.approximation.errors import Comparison, fit_errors
from pgcore.mdp.evaluation import evaluate
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, Indices, as_count
from pgcore.theorems.approximation.agnostic import HEADLINE
from pgcore.theorems.approximation.bounds import error_term, estimation_term, regret_bound, sgd_risk
from pgcore.theorems.approximation.instance import Choices, Instance, instance_of, up_to
from pgcore.theorems.approximation.unbiased import strain
from pgcore.theorems.checks import Claim, agarwal, confidence_interval
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import GAP, mean_curve
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["critic_rates", "npg_sample_complexity", "q_npg_sample_complexity"]

SGD, LEAST_SQUARES = agarwal("Theorem E.3"), agarwal("Remark 6.6")
Q_NPG, NPG = agarwal("Corollary 6.2"), agarwal("Corollary 6.3")
CRITICS: dict[str, Any] = {"SGD": sgd_critic, "least squares": least_squares_critic}


def exponent(name: str, x: Indices, draws: Array) -> dict[str, Any]:
    """A table's row: each seed's log-log slope, with a 95% interval."""
    if len(x) < 2 or not (draws > 0).all():
        return {"rate of": name, "exponent": math.nan, "from": math.nan, "to": math.nan}
    slopes = np.polyfit(np.log(x), np.log(draws).T, 1)[0]
    return {"rate of": name} | dict(
        zip(("exponent", "from", "to"), map(float, confidence_interval(slopes)), strict=True)
    )


@theorem(SGD, "excess risk of averaged SGD")
def critic_rates(
    mdp: MDP,
    *,
    advantage: bool = False,
    batch: int | None = None,
    seeds: int = 8,
    **choices: Unpack[Choices],
) -> Result:
    """Theorem E.3 and Remark 6.6: both critics' excess risk on the first regression, against ``N``.

    ``batch`` is the largest ``N``. The other options are those of `q_npg_agnostic`.
    """
    at, seeds = _log_linear(mdp, advantage, choices), as_count("seeds", seeds, at_least=2)
    N = up_to(_batch(at, batch, 3 * seeds, 2**18), 6, ratio=4)
    require(
        batch or 12 * seeds * at.cost() < 8 * at.work, "past the work budget; give batch to insist"
    )

    def excess(n: int, seed: int, critic: Any) -> float:
        run = at.run(1, batch=n, seed=seed, critic=critic)
        return next(Comparison(run, at.comparator).iterates()).excess_risk

    risks = {
        name: _over_seeds(at, seeds, N, partial(excess, critic=critic))
        for name, critic in CRITICS.items()
    }
    rates = [exponent(f"{name} risk in N", N, draws) for name, draws in risks.items()]
    promised, name = sgd_risk(at, N), "the least-squares risk falls faster than N^−3/4"
    largest = (at.radius * math.sqrt(at.beta) * (1 + advantage) + at.mdp.horizon) ** 2
    checks = [
        SGD.expectation("excess risk of averaged SGD", risks["SGD"], promised, trivial=largest),
        LEAST_SQUARES.evidence(
            name,
            rates[1]["to"],
            -0.75,
            sampled=True,
            reason="the upper end of the exponent's interval",
        )
        if rates[1]["to"] <= -0.75
        else LEAST_SQUARES.inapplicable(
            name, f"no such rate is clear by N = {N[-1]:,}", "evidence"
        ),
    ]
    curves = [
        *(mean_curve(name, N, draws, style="marked") for name, draws in risks.items()),
        Curve("Theorem E.3", N, promised, "bound", "SGD"),
        Curve("d h²/N", N, len(at.setting.initial) * at.mdp.horizon**2 / N, "guide"),
    ]
    panel = Panel("The critics' excess risk", "samples N", "ε_stat", curves)
    return Result(checks, [panel], values={"rates": rates})


@theorem(Q_NPG, HEADLINE)
def q_npg_sample_complexity(
    mdp: MDP,
    *,
    steps: int | None = None,
    batch: int | None = None,
    seeds: int = 5,
    **choices: Unpack[Choices],
) -> Result:
    """Corollary 6.2: Algorithm 2 over several seeds, as ``T`` and ``N`` vary.

    ``steps`` and ``batch`` are the ``T`` and ``N`` at which the bound is checked. The other options
    are those of `q_npg_agnostic`.
    """
    return _complexity(
        _log_linear(mdp, False, choices), Q_NPG, agarwal("Algorithm 2"), steps, batch, seeds
    )


@theorem(NPG, HEADLINE)
def npg_sample_complexity(
    mdp: MDP,
    *,
    steps: int | None = None,
    batch: int | None = None,
    seeds: int = 5,
    **choices: Unpack[Choices],
) -> Result:
    """Corollary 6.3: Algorithm 4, with the options of `q_npg_sample_complexity`."""
    return _complexity(
        _log_linear(mdp, True, choices), NPG, agarwal("Algorithm 4"), steps, batch, seeds
    )


def _complexity(
    at: Instance, claim: Claim, algorithm: Claim, steps: Any, batch: Any, seeds: int
) -> Result:
    seeds, h = as_count("seeds", seeds, at_least=2), at.mdp.horizon
    batch = _batch(at, batch, 200 * seeds, 4096)
    steps = at.steps(steps, batch, runs=seeds)
    runs = [at.measure(steps, batch=batch, seed=at.seed + k) for k in range(seeds)]
    errors = [fit_errors(measured.run, comparator=at.comparator) for measured in runs]
    kappa, bias = (
        np.mean([getattr(e, name) for e in errors], axis=0).max()
        for name in ("kappa", "transfer_error")
    )
    require(kappa < math.inf, "κ is infinite: ν misses a direction that the comparator needs")
    target = at.mdp.rho @ evaluate(at.mdp, at.comparator).v

    def smallest_gap(T: int, **options: Any) -> float:
        return target - at.run(T, **options).value[:-1].max()

    def estimation(N: ArrayLike) -> Array:
        return estimation_term(at, kappa, sgd_risk(at, N))

    T, N, short = up_to(steps, 5), up_to(4 * batch, 5, ratio=4), max(2, steps // 8)
    by_steps = _over_seeds(
        at, seeds, T[:-1], lambda t, seed: smallest_gap(t, batch=batch, seed=seed)
    )
    by_steps = np.column_stack([by_steps, [e.gap.min() for e in errors]])
    exact = at.run(short).value[-1]

    def distance(n: int, seed: int, critic: Any) -> float:
        return abs(at.run(short, batch=n, seed=seed, critic=critic, record=[]).value[-1] - exact)

    by_batch = {
        name: _over_seeds(at, seeds, N, partial(distance, critic=critic))
        for name, critic in CRITICS.items()
    }
    promised = (
        h * regret_bound(runs[0].instance, runs[0].run.eta, steps) * np.sqrt(steps / T)
        + estimation(batch)
        + error_term(at, bias)
    )
    episodes = seeds * steps * batch
    overrun = sum(measured.run.transitions for measured in runs) - episodes * (2 * h - 1)
    checks = [
        claim.expectation(HEADLINE, by_steps[:, -1:], promised[-1] + at.noise, trivial=h),
        algorithm.expectation(
            "excess risk at each iteration", [e.excess_risk for e in errors], sgd_risk(at, batch)
        ),
        algorithm.evidence(
            "it takes (2h − 1) N T transitions",
            strain(overrun, 2 * episodes * at.mdp.gamma * h**2, 2 * h),
            1,
            sampled=True,
            reason="in units of what chance allows",
        ),
    ]
    label = algorithm.reference.split(", ")[-1]
    in_steps = [
        mean_curve(label, T, by_steps, style="marked"),
        Curve("exact fits", T, [smallest_gap(int(t)) for t in T], "marked"),
    ]
    in_steps += [Curve("bound", T, promised, "bound", label), Curve("trivial bound", T, h, "guide")]
    in_batch = [
        *(mean_curve(name, N, draws, style="marked") for name, draws in by_batch.items()),
        Curve("estimation term", N, estimation(N), "bound", "SGD"),
    ]
    panels = [
        Panel(f"{label}: in T, at N = {batch:,}", "iterations T", GAP, in_steps),
        Panel(
            f"{label}: in N, at T = {short:,}",
            "samples N",
            "distance in value from exact fits",
            in_batch,
        ),
    ]
    rates = [exponent(f"{label}: gap in T", T, by_steps)]
    rates += [
        exponent(f"{label}: distance in N, {name}", N, draws) for name, draws in by_batch.items()
    ]
    # The estimation term falls as N to the power -1/4.
    values = {
        "rates": rates,
        "N below which the bound is vacuous": 1e12 * float(estimation(1e12) / h) ** 4,
    }
    return Result(checks, panels, runs[0].run, values)


def _log_linear(mdp: MDP, centred: bool, choices: Choices) -> Instance:
    at = instance_of(mdp, centred=centred, **choices)
    require(at.setting.features is not None, "the regressors' bound B is known for linear features")
    return at


def _batch(at: Instance, wanted: int | None, fits: int, most: int) -> int:
    """``wanted``, or else a power of two up to ``most`` that the budget buys ``fits`` times."""
    if wanted is not None:
        return as_count("batch", wanted, at_least=1)
    affordable = at.work / fits / (at.cost(1) - at.cost())
    require(affordable >= 4, "the horizon is too long for the work budget; give batch to insist")
    return min(2 ** int(math.log2(affordable)), most)


def _over_seeds(
    at: Instance, seeds: int, grid: Indices, measure: Callable[[int, int], float]
) -> Array:
    """A row for each seed. The samplers release the interpreter's lock, so threads share them."""
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        points = product(range(at.seed, at.seed + seeds), grid.tolist())
        measured = list(pool.map(lambda point: measure(*point[::-1]), points))
    return np.reshape(measured, (seeds, len(grid)))
