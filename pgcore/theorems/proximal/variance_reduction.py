"""Section 5: importance weights, and the error of the PAGE estimator."""

from dataclasses import replace
from typing import Any

import numpy as np

from pgcore.numerics.inputs import Array, as_count, as_number
from pgcore.problems import Problem, SoftmaxBandit, example
from pgcore.proximal.estimators import Draws
from pgcore.proximal.methods import page, proximal_pg
from pgcore.proximal.schedules import page_feedback, page_probability
from pgcore.regularizers import Box, Regularizer
from pgcore.theorems.checks import FALSE_ALARM, confidence_interval, liang_yang
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import linear_panel, mean_curve
from pgcore.theorems.proximal.common import instance, listed, seeds_for, squares, variance
from pgcore.theorems.proximal.stationarity import certified_step
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["importance_weights", "page_bias", "page_error_recursion", "page_error_sum"]

UNBIASED, WEIGHTS, STRONG = map(liang_yang, ("Equation 4", "Assumption 5.1", "Remark 5.2"))
CORRECTION, ERRORS, ALGORITHM = map(liang_yang, ("Lemma 5.3", "Lemma 5.4", "Algorithm 2"))


def corrections(problem: Problem, theta: Array, last: Array) -> tuple[Array, Array]:
    """The law at ``theta``, and ``D = g(x, theta) - g_w(x, last, theta)`` for each outcome."""
    x, pi = problem.law(theta)
    return pi, problem.sample_gradient(x, theta) - problem.weighted_gradient(x, last, theta)


@theorem(CORRECTION, "E|D|² ≤ C·distance²")
def importance_weights(problem: Problem, G: Regularizer | None = None, *, seed: int = 0) -> Result:
    """Equation 4, Assumption 5.1 and Lemma 5.3, by exact sums at pairs of points of dom G."""
    case = instance(problem, G)
    c, rows, means = case.constants(weights=True), [], []
    listed(problem)
    for theta, other in case.pairs(150, seed):
        x, pi = problem.law(theta)
        weights = np.exp(problem.log_prob(x, other) - problem.log_prob(x, theta))
        spread = pi @ squares(corrections(problem, theta, other)[1])
        rows.append((np.linalg.norm(theta - other), pi @ (weights - 1) ** 2, spread))
        means.append(
            (
                np.tensordot(pi, problem.weighted_gradient(x, other, theta), 1),
                problem.gradient(other),
            )
        )
    apart, weight_variance, spread = np.transpose(rows)
    local = (2 * c.Cg**2 + c.Ch) * (c.Cw**2 + 1)

    bandit, gaps = SoftmaxBandit([1, 0]), np.linspace(0.25, 10, 40)
    unconfined = [np.sum(0.25 / bandit.law(np.array([gap, 0]))[1]) - 1 for gap in gaps]
    confined = bandit.constants(Box(-1, 1)).Cw ** 2
    checks = [
        CORRECTION.bound("E|D|² ≤ C·distance²", spread / apart**2, c.C, sampled=True),
        CORRECTION.bound(
            "weight variance per distance²", weight_variance / apart**2, local, sampled=True
        ),
        UNBIASED.identity(
            "the weighted gradient is unbiased", *np.swapaxes(means, 0, 1), scale=c.U
        ),
        WEIGHTS.bound(
            "variance of the weight", weight_variance, c.Cw**2, noise=1e-20, sampled=True
        ),
        STRONG.control("without a box, the weight's variance passes Cw²", unconfined[-1], confined),
    ]
    ends = np.array([apart.min(), apart.max()])
    pairs = [
        Curve("pairs in dom G", apart, spread, "points"),
        Curve("C·distance²", ends, c.C * ends**2, "bound"),
    ]
    growth = [
        Curve("logits (0, 0) against (t, 0)", gaps, unconfined),
        Curve("Cw² of Box(−1, 1)", [0, 2], confined, "bound"),
    ]
    panels = [
        Panel(
            "Lemma 5.3: short steps, small corrections",
            "distance between the points",
            "E|D|²",
            pairs,
        ),
        Panel(
            "Assumption 5.1 needs a bounded domain",
            "t",
            "variance of the weight",
            growth,
            xscale="linear",
        ),
    ]
    return Result(checks, panels, values={"Cw": c.Cw, "C": c.C})


@theorem(ERRORS, "the one-step variance identity", "identity")
def page_error_recursion(
    problem: Problem,
    G: Regularizer | None = None,
    *,
    eta: float = 1.5,
    batch: int = 400,
    small_batch: int = 8,
    runs: int = 300,
    seed: int = 0,
) -> Result:
    """The exact recursion behind Lemma 5.4, against the errors that `page` really makes.

    Given the past, ``E|e'|^2 = p Var(g) / N1 + (1 - p) (|e|^2 + Var(D) / N2)`` at any step size.
    Also checks that ``p = 1`` gives Algorithm 1.
    """
    case, steps = instance(problem, G), 12
    case.constants(weights=True)  # heavy-tailed weights would defeat the confidence interval
    listed(problem)
    options: dict[str, Any] = {"steps": steps, "eta": eta, "batch": batch, "record": range(steps)}
    seeds = seeds_for(seed, as_count("runs", runs, at_least=100))
    paths = page(problem, G, small_batch=small_batch, seed=seeds, **options)
    p, table = page_probability(batch, small_batch), np.empty((4, len(seeds), steps - 1))
    for i, path in enumerate(paths):
        errors = squares(path.estimates[1:] - [*map(problem.gradient, path.thetas[:-1])])
        table[0, i], table[1, i] = errors[1:], (1 - p) * errors[:-1]
        for t, theta in enumerate(path.thetas[1:-1]):
            x, pi = problem.law(theta)
            g = problem.sample_gradient(x, theta)
            D = g - problem.weighted_gradient(x, path.thetas[t], theta)
            table[2:, i, t] = p * variance(pi, g) / batch, (1 - p) * variance(pi, D) / small_batch
    measured, predicted = table[0], table[1:].sum(axis=0)
    # Rare large weights skew the differences, so the interval is wider than Student's would be.
    mean, low, _ = confidence_interval((measured - predicted).mean(axis=1), FALSE_ALARM**2)
    size = max(measured.mean(), predicted.mean(), case.value_noise())
    identity = ERRORS.identity(
        "the one-step variance identity",
        measured.mean(),
        predicted.mean(),
        scale=size,
        tolerance=float(mean - low) / size + 1e-9,
        reason="to within sampling error",
    )
    always = page(problem, G, small_batch=small_batch, p=1, seed=seed, **options)
    plain = proximal_pg(problem, G, seed=seed, **options)
    same = ALGORITHM.identity("p = 1 gives Algorithm 1, draw for draw", always.thetas, plain.thetas)
    times = np.arange(1, steps)
    curves = [
        mean_curve("measured", times, measured, style="points"),
        Curve("the identity", times, predicted.mean(axis=0)),
        Curve("without Var(D)", times, table[1:3].sum(axis=0).mean(axis=0), "guide"),
    ]
    panel = linear_panel(
        "PAGE's error, one step ahead", "iteration t", "expected squared error", curves
    )
    return Result([replace(identity, sampled=True), same], [panel], paths[0])


@theorem(ERRORS, "sum of squared errors")
def page_error_sum(
    problem: Problem,
    G: Regularizer | None = None,
    *,
    steps: int = 2000,
    eta: float | None = None,
    batch: int = 20,
    small_batch: int = 4,
    runs: int = 32,
    seed: int = 0,
) -> Result:
    """Lemma 5.4. ``eta`` defaults to the step at which its factor ``kappa`` is 1/2."""
    case = instance(problem, G)
    c, small = case.constants(weights=True), as_count("small_batch", small_batch, at_least=1)
    p = page_probability(as_count("batch", batch, at_least=1), small)
    if eta is None:
        eta = c.L / (2 * (1 - p) * (c.C or c.L**2) / (p * small) + 2 * c.L**2)
        require(eta > 0, "Lemma 5.3's constant C overflows")
    kappa = page_feedback(c, certified_step(case, as_number("eta", eta, above=0)), small, p)
    require(kappa < 1, f"κ = {kappa:.3g} is not below 1, so the lemma bounds nothing")
    options: dict[str, Any] = {"batch": batch, "small_batch": small, "seed": seeds_for(seed, runs)}
    paths = page(
        problem, G, steps=as_count("steps", steps, at_least=1), eta=eta, track=True, **options
    )
    T, sums = paths[0].iterations[1:], np.array([path.error_sum[1:] for path in paths])
    promised = (c.sigma2 * (T + 1 / p) / batch + 2 * kappa * c.L * case.gap()) / (1 - kappa)
    curves = [mean_curve("measured", T, sums), Curve("Lemma 5.4", T, promised, "bound")]
    panel = Panel("PAGE's errors, summed", "iterations T", "sum of expected squared errors", curves)
    check = ERRORS.expectation("sum of squared errors", sums, promised)
    return Result([check], [panel], paths[0], {"η": eta, "p": p, "κ": kappa})


def page_bias(*, seed: int = 0) -> Result:
    """Equation 4's control: PAGE's mean error on the bandit, with and without the weight."""
    (bandit, G), steps, large, small = example("bandit"), 15, 10_000, 400
    p = page_probability(large, small)

    def unweighted(theta: Array, draws: Draws) -> Array:
        if draws.t == 0 or draws.rng.random() < p:
            return draws.average(large)
        x = draws.sample(small)
        change = bandit.sample_gradient(x, theta) - bandit.sample_gradient(x, draws.last_theta)
        return draws.last_estimate + change.mean(axis=0)

    options: dict[str, Any] = {
        "steps": steps,
        "eta": 1.0,
        "record": range(steps),
        "seed": seeds_for(seed, 60),
    }
    curves, scores = [], []
    for label, paths in (
        ("with the weight", page(bandit, G, batch=large, small_batch=small, **options)),
        ("without it", proximal_pg(bandit, G, estimator=unweighted, **options)),
    ):
        errors = [path.estimates[1:] - [*map(bandit.gradient, path.thetas[:-1])] for path in paths]
        mean, low, high = confidence_interval(errors)
        curves.append(Curve(label, np.arange(steps), mean[:, 0], low=low[:, 0], high=high[:, 0]))
        margin = mean - confidence_interval(errors, FALSE_ALARM / mean.size)[1]
        scores.append(float((np.abs(mean) / margin).max()))
    reason = "in units of the sampling margin"
    checks = [
        UNBIASED.control(
            "without the weight, the mean error is not 0", scores[1], 1, sampled=True, reason=reason
        ),
        UNBIASED.evidence(
            "with it, the mean error is 0", scores[0], 1, sampled=True, reason=reason
        ),
    ]
    labels = "iteration t", "mean error in the best arm's logit"
    return Result(checks, [linear_panel("The weight removes a bias", *labels, curves)])
