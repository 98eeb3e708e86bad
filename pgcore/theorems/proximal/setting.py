"""Section 3 and the two lemmas after it: the gradient, stationarity, and the constants."""

import math

import numpy as np

from pgcore.numerics.inputs import Array, as_generator, as_number
from pgcore.problems import Problem, SoftmaxBandit, example
from pgcore.regularizers import L1, Regularizer
from pgcore.theorems.checks import Check, liang_yang
from pgcore.theorems.hypotheses import theorem
from pgcore.theorems.panels import linear_panel
from pgcore.theorems.proximal.common import instance, listed, squares, variance
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["assumption_constants", "reward_gradient_formula", "stationarity_measures"]

OBJECTIVE, STATIONARY, MAPPING = map(liang_yang, ("Equation 1", "Definition 3.4", "Remark 3.5"))
REWARD, POLICY = liang_yang("Assumption 3.1"), liang_yang("Assumption 3.2")
SMOOTH, VARIANCE = liang_yang("Lemma 4.1"), liang_yang("Lemma 4.4")
_DRAWS = 200


@theorem(OBJECTIVE, "∇J = E[R·score + ∇R]", "identity")
def reward_gradient_formula(
    problem: Problem, G: Regularizer | None = None, *, seed: int = 0
) -> Result:
    """The mean of ``g`` against finite differences of ``J``, along a segment of dom G.

    The control drops ``grad R`` on the performative example.
    """
    slopes, panel = _slopes(problem, G, seed)
    differenced, formula, _ = slopes
    size = abs(problem.value(instance(problem, G).start))
    checks = [
        OBJECTIVE.identity("∇J = E[R·score + ∇R]", formula, differenced, scale=size, tolerance=1e-6)
    ]
    differenced, _, score_only = _slopes(*example("performative"), seed=0)[0]
    error = np.abs(score_only - differenced).max() / np.abs(differenced).max()
    checks.append(OBJECTIVE.control("without ∇R the slope is wrong by over 10%", error, 0.1))
    return Result(checks, [panel])


def _slopes(problem: Problem, G: Regularizer | None, seed: int) -> tuple[Array, Panel]:
    case = instance(problem, G)
    listed(problem)
    reach = 2 * as_generator(seed).normal(size=case.start.shape)
    first, second = (case.G.prox(case.start + side * reach, 1.0) for side in (-1, 1))
    direction, shares, slopes = second - first, np.linspace(0.01, 0.99, 41), []
    for theta in (first + share * direction for share in shares):
        x, pi = problem.law(theta)
        ahead, behind = (problem.value(theta + h * direction) for h in (1e-6, -1e-6))
        terms = problem.sample_gradient(x, theta), problem.reward_gradient(x, theta)
        whole, drift = (np.vdot(np.tensordot(pi, term, 1), direction) for term in terms)
        slopes.append(((ahead - behind) / 2e-6, whole, whole - drift))
    differenced, formula, score_only = table = np.array(slopes).T
    curves = [
        Curve("E[R·score + ∇R]", shares, formula),
        Curve("E[R·score] alone", shares, score_only),
        Curve("finite differences", shares[::2], differenced[::2], "points"),
    ]
    title = "The slope of J along a segment"
    return table, linear_panel(title, "position on the segment", "slope", curves)


@theorem(STATIONARY, "the residual is the limit of the gradient mapping", "identity")
def stationarity_measures(
    problem: Problem, G: Regularizer | None = None, *, eta: float = 0.5, seed: int = 0
) -> Result:
    """Definition 3.4's residual against Remark 3.5's gradient mapping, at points of dom G."""
    case, eta = instance(problem, G), as_number("eta", eta, above=0)
    G, points = case.G, [(at, case.problem.gradient(at)) for at in case.probes(60, seed)]
    residuals = np.array([G.residual(*point) for point in points])
    # The base class knows only the prox, so it is independent of each closed form.
    limits = [Regularizer.residual(G, *point) for point in points]
    mappings = [np.linalg.norm(G.gradient_mapping(*point, eta)) for point in points]
    size = max(np.linalg.norm(at) / eta + np.linalg.norm(slope) for at, slope in points)
    name = "the residual is the limit of the gradient mapping"
    checks = [
        STATIONARY.identity(name, residuals, limits, scale=float(size), tolerance=1e-5),
        MAPPING.bound(
            "gradient mapping ≤ residual", mappings, residuals, noise=1e-7 * size, sampled=True
        ),
    ]
    order = np.sort(residuals)
    curves = [
        Curve("points of dom G", residuals, mappings, "points"),
        Curve("equality", order, order, "guide"),
    ]
    title, labels = f"The two measures, η = {eta:g}", ("residual s", "gradient mapping's norm")
    return Result(checks, [linear_panel(title, *labels, curves), _near_a_kink()])


def _near_a_kink() -> Panel:
    """Two arms with logits (t, -t), under an l1 penalty that makes 0 stationary."""
    bandit, G, line = SoftmaxBandit([1, 0]), L1(0.3), np.arange(-200, 201) / 200
    points = [(at, bandit.gradient(at)) for at in np.outer(line, [1, -1])]
    residuals = np.array([G.residual(*point) for point in points])
    curves = [Curve("residual s", line, np.where(line, residuals, np.nan))]
    for eta in (0.5, 2):
        norms = [np.linalg.norm(G.gradient_mapping(*point, eta)) for point in points]
        curves.append(Curve(f"mapping, η = {eta:g}", line, norms))
    curves.append(Curve("", 0, residuals[line == 0], "points", group="residual s"))
    return linear_panel("At a kink of G, only s jumps", "logits (t, −t)", "size", curves)


@theorem(SMOOTH, "∇J is L-Lipschitz")
def assumption_constants(
    problem: Problem, G: Regularizer | None = None, *, seed: int = 0
) -> Result:
    """Test a problem's constants at points of dom G, and with them Lemmas 4.1 and 4.4.

    Bounds on second derivatives are tested through differences of first ones. The controls take
    the constraint away from the entropy bandit and from the direct one.
    """
    case, rng = instance(problem, G), as_generator(seed)
    c, problem, rows = case.constants(), case.problem, []
    if exact := problem.outcomes() is not None:
        listed(problem)
    for theta, other in case.pairs(150, seed):
        if exact:
            x, pi = problem.law(theta)
        else:
            x, pi = problem.sample(theta, _DRAWS, rng), np.full(_DRAWS, 1 / _DRAWS)
        row = {
            "apart": np.linalg.norm(theta - other),
            "change": np.linalg.norm(problem.gradient(theta) - problem.gradient(other)),
            "variance": variance(pi, problem.sample_gradient(x, theta)),
            "U": np.abs(problem.reward(x, theta)).max(),
        }
        for first, second, method in (
            ("Rg", "Rh", problem.reward_gradient),
            ("Cg", "Ch", problem.score),
        ):
            here, there = method(x, theta), method(x, other)
            row[first] = math.sqrt(squares(here).max())
            row[second] = math.sqrt(squares(here - there).max()) / row["apart"]
        rows.append(row)
    found = {key: np.array([row[key] for row in rows]) for key in rows[0]}
    apart, change = found["apart"], found["change"]
    checks = [
        SMOOTH.bound("∇J is L-Lipschitz", change / apart, c.L, sampled=True),
        VARIANCE.bound("variance of g ≤ σ²", found["variance"], c.sigma2, sampled=True),
    ]
    for claim, key, name in (
        (REWARD, "U", "size of the reward"),
        (REWARD, "Rg", "gradient of the reward"),
        (REWARD, "Rh", "Hessian of the reward"),
        (POLICY, "Cg", "size of the score"),
        (POLICY, "Ch", "Hessian of log π"),
    ):
        if getattr(c, key) or found[key].any():
            bound = getattr(c, key)
            checks.append(claim.bound(name, found[key], bound, noise=1e-8 * bound, sampled=True))
    ends = np.array([apart.min(), apart.max()])
    curves = [
        Curve("pairs in dom G", apart, change, "points"),
        Curve("L·distance", ends, c.L * ends, "bound"),
    ]
    controls, floor_panel = _without_constraints()
    panel = Panel("Lemma 4.1: smoothness", "distance between the points", "change of ∇J", curves)
    values = {name: getattr(c, name) for name in ("U", "Rg", "Rh", "Cg", "Ch", "L", "sigma2")}
    return Result([*checks, *controls], [panel, floor_panel], values=values)


def _without_constraints() -> tuple[list[Check], Panel]:
    entropy, box = example("entropy")
    largest = entropy.reward(entropy.outcomes(), np.array([0.0, 0, 0, -30])).max()
    direct, floored = example("direct")
    chances, variances = np.geomspace(1e-4, 0.7, 40), []
    for chance in chances:
        theta = np.r_[chance, np.full(3, (1 - chance) / 3)]
        x, pi = direct.law(theta)
        variances.append(variance(pi, direct.sample_gradient(x, theta)))
    sigma2, allowed = direct.constants(floored).sigma2, [floored.bounds[0], chances[-1]]
    checks = [
        REWARD.control(
            "outside the box, the entropy reward passes U", largest, entropy.constants(box).U
        ),
        POLICY.control("below the floor, the variance passes σ²", variances[0], sigma2),
    ]
    curves = [
        Curve("variance of g", chances, variances),
        Curve("σ², above the floor", allowed, sigma2, "bound"),
    ]
    return checks, Panel(
        "Lemma 4.4: the direct bandit's floor", "probability of the best arm", "variance", curves
    )
