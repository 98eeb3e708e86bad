"""Section 3: the value is not concave, and the identities that everything else rests on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.derivatives import direct_gradient, softmax_gradient, softmax_jacobian, step_at
from pgcore.mdp.evaluation import evaluate, mismatch, optimal_visitation, visitation
from pgcore.mdp.examples import bandit, nonconcave
from pgcore.mdp.model import MDP
from pgcore.mdp.validation import action_average
from pgcore.numerics.inputs import Array, as_generator
from pgcore.numerics.simplex import softmax
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import finite_mismatch, require, theorem, value_noise
from pgcore.theorems.panels import against_diagonal, linear_panel
from pgcore.theorems.result import Curve, Field, Panel, Result
from pgcore.theorems.tabular.tracing import random_logits

__all__ = ["gradient_forms", "mismatch_coefficient", "nonconcavity", "performance_difference"]

NONCONCAVE, DIFFERENCE, MISMATCH = map(agarwal, ("Lemma 3.1", "Lemma 3.2", "Definition 3.1"))
_MAX_STATES = 2000
_NAMED_STATES = 12


def two_choice_policy(first: float, second: float) -> Array:
    """The non-concave MDP's policy that makes its two right choices with these chances."""
    return np.array([[1 - first, first], [second, 1 - second], *[[0.5, 0.5]] * 3])


def value_surface(mdp: MDP, chances: Array) -> Array:
    """``V(s_1)`` of the non-concave MDP; the first choice varies along each row."""
    return np.array(
        [[evaluate(mdp, two_choice_policy(x, y)).v[0] for x in chances] for y in chances]
    )


@theorem(NONCONCAVE, "concavity fails in the logits", "control")
def nonconcavity(*, gamma: float = 0.9) -> Result:
    """Lemma 3.1: in both parameterizations, the value at a midpoint is below the chord."""
    mdp = nonconcave(gamma=gamma)
    require(gamma > 0, "with γ = 0 the reward is out of reach and the value is constant")
    ends = np.array([two_choice_policy(p, p) for p in (1 / 4, 3 / 4)])
    heights = [evaluate(mdp, policy).v[0] for policy in ends]
    midpoints = {"logits": softmax(np.log(ends).mean(axis=0)), "probabilities": ends.mean(axis=0)}
    checks = [
        NONCONCAVE.control(
            f"concavity fails in the {name}",
            float(np.mean(heights)),
            evaluate(mdp, midpoint).v[0],
            reason="the chord's height, against the value at its midpoint",
        )
        for name, midpoint in midpoints.items()
    ]
    chances, logits = np.linspace(0, 1, 25), np.linspace(-4, 4, 25)
    surface = value_surface(mdp, chances)
    checks.append(
        NONCONCAVE.identity("V = γ × both chances", surface, gamma * np.outer(chances, chances))
    )

    def panel(title: str, unit: str, axis: Array, values: Array, chord: ArrayLike) -> Panel:
        return linear_panel(
            title,
            f"{unit} of the right first choice",
            f"{unit} of the right second choice",
            [Curve("the two policies and their midpoint", chord, chord, "marked")],
            field=Field("V(s₁)", axis, axis, values),
        )

    odds = math.log(3)
    in_logits = value_surface(mdp, 1 / (1 + np.exp(-logits)))
    return Result(
        checks,
        [
            panel("Direct parameterization", "chance", chances, surface, [0.25, 0.5, 0.75]),
            panel("Softmax parameterization", "log-odds", logits, in_logits, [-odds, 0, odds]),
        ],
    )


def _the_other_policys_states() -> Check:
    best, worst = two_choice_policy(1, 1), two_choice_policy(0, 0)
    truth, _, wrong = _difference_sides(nonconcave(), best, worst, 0)
    return DIFFERENCE.control(
        "the other policy's states give a wrong answer",
        abs(truth - wrong),
        1e-9,
        reason="the size of the error on the non-concave MDP",
    )


@theorem(DIFFERENCE, "V − V′ = h E[Adv′]", "identity", control=_the_other_policys_states)
def performance_difference(mdp: MDP, *, seed: int = 0) -> Result:
    """Lemma 3.2 and equation 4, for random pairs of policies and start states."""
    rng = as_generator(seed)
    policies = softmax(random_logits(mdp, 40, seed))
    starts = rng.integers(mdp.n_states, size=len(policies))
    sides = np.array(
        [
            _difference_sides(mdp, policy, other, start)
            for policy, other, start in zip(
                policies, np.roll(policies, len(policies) // 2, 0), starts, strict=True
            )
        ]
    )
    difference, predicted, misweighted = sides.T
    d = visitation(mdp, policies[0])
    inflow = (action_average(d[:, None] * policies[0]) @ mdp.transitions).sum(axis=0)
    checks = [
        DIFFERENCE.identity(
            "V − V′ = h E[Adv′]", difference, predicted, scale=1e9 * value_noise(mdp)
        ),
        agarwal("Equation 4").identity(
            "d = (1 − γ) ρ + γ × inflow", d, (1 - mdp.gamma) * mdp.rho + mdp.gamma * inflow
        ),
        agarwal("Equation 4").bound("(1 − γ) ρ ≤ d", (1 - mdp.gamma) * mdp.rho, d),
    ]
    panel = against_diagonal(
        "Lemma 3.2, for random pairs of policies",
        "V(s₀) − V′(s₀)",
        "h E[Adv′]",
        Curve("states drawn from π, as the lemma says", difference, predicted, "points"),
        Curve("states drawn from π′ instead", difference, misweighted, "points"),
    )
    return Result(checks, [panel])


def _difference_sides(mdp: MDP, policy: Array, other: Array, state: int) -> tuple[float, ...]:
    start = np.arange(mdp.n_states) == state
    mine, theirs = step_at(mdp, policy, start), step_at(mdp, other, start)
    gain = mdp.horizon * (policy * theirs.advantage).sum(axis=1)
    return mine.v[state] - theirs.v[state], mine.visitation @ gain, theirs.visitation @ gain


def complex_value(mdp: MDP, policy: Array) -> complex:
    """``V(uniform)`` of a complex policy, whose tiny imaginary part carries an exact derivative."""
    require(
        mdp.n_states <= _MAX_STATES, f"derivatives are cross-checked up to {_MAX_STATES:,} states"
    )
    chain = np.einsum("sa,sat->st", policy, mdp.dense_P())
    return np.linalg.solve(np.eye(mdp.n_states) - mdp.gamma * chain, (policy * mdp.r).sum(1)).mean()


def complex_softmax(theta: Array) -> Array:
    return np.exp(theta) / np.exp(theta).sum(axis=1, keepdims=True)


def _advantage_form_on_probabilities() -> Check:
    mdp, even = bandit(), np.full((1, 3), 1 / 3)
    return agarwal("Equation 6").control(
        "the advantage form fails for the direct parameterization",
        np.abs(direct_gradient(mdp, even) - mdp.horizon * evaluate(mdp, even).advantage).max(),
        1e-9,
        reason="the size of the error on a three-armed bandit",
    )


@theorem(
    agarwal("Equation 5"),
    "∇V = h E[score × Q]",
    "identity",
    control=_advantage_form_on_probabilities,
)
def gradient_forms(mdp: MDP, *, seed: int = 0) -> Result:
    """Equations 5, 6, 7, 10 and 14, against complex-step derivatives along random directions."""
    theta, lam = random_logits(mdp, 5, seed)[2], 0.1 * mdp.span
    directions = as_generator(seed + 1).normal(size=(24 if mdp.n_states <= 100 else 3, *mdp.shape))
    policy, nudge = softmax(theta), 1e-30j * directions
    direct = np.array([complex_value(mdp, policy + dz) for dz in nudge]).imag * 1e30
    nudged = np.array([complex_softmax(theta + dz) for dz in nudge])
    in_logits = np.array([complex_value(mdp, near) for near in nudged]).imag * 1e30
    barrier = lam * np.log(nudged).mean(axis=(1, 2)).imag * 1e30

    at = step_at(mdp, policy, None)
    weight = mdp.horizon * at.visitation[:, None]

    def slope(gradient: Array) -> Array:
        return (directions * gradient).sum(axis=(1, 2))

    def score_form(values: Array) -> Array:
        return slope(weight * np.einsum("sab,sb->sa", softmax_jacobian(policy), values))

    claims = [
        ("Equation 5", "∇V = h E[score × Q]", score_form(at.q), in_logits),
        (
            "Equation 6",
            "∇V = h E[score × Adv] for the softmax",
            score_form(at.advantage),
            in_logits,
        ),
        ("Equation 7", "∂V/∂π = h d Q", slope(direct_gradient(mdp, policy)), direct),
        ("Equation 10", "∂V/∂θ = h d π Adv", slope(softmax_gradient(mdp, theta)), in_logits),
        (
            "Equation 14",
            "the barrier adds (λ/S)(1/A − π)",
            slope(softmax_gradient(mdp, theta, lam=lam)),
            in_logits + barrier,
        ),
    ]
    scale = 1e9 * mdp.horizon * value_noise(mdp)
    checks = [
        agarwal(number).identity(name, *sides, scale=scale) for number, name, *sides in claims
    ]
    panels = [
        against_diagonal(
            title,
            "true slope along a random direction",
            "slope by formula",
            Curve("with Q (equation 5)", truth, with_q, "points"),
            Curve("with Adv (equation 6)", truth, with_advantage, "points"),
        )
        for title, truth, with_q, with_advantage in (
            (
                "Softmax: both forms are right",
                in_logits,
                score_form(at.q),
                score_form(at.advantage),
            ),
            (
                "Direct: only the form with Q is",
                direct,
                slope(weight * at.q),
                slope(weight * at.advantage),
            ),
        )
    ]
    return Result(checks, panels)


@theorem(MISMATCH, "E f under d* is at most D times E f under μ")
def mismatch_coefficient(mdp: MDP, *, mu: ArrayLike | None = None) -> Result:
    """Definition 3.1: the price of changing measure from the optimal policy's states to ``mu``."""
    start, optimal, coefficient = (
        mdp.as_start(mu),
        optimal_visitation(mdp),
        finite_mismatch(mdp, mu),
    )
    checks = [
        MISMATCH.bound(
            "E f under d* is at most D times E f under μ",
            optimal,
            coefficient * start,
            reason="f ranges over the states' indicators",
        ),
        MISMATCH.identity("D = 1 when μ = d*", mismatch(mdp, optimal), 1),
    ]
    shown = np.sort(np.argsort(-optimal.round(12), kind="stable")[:_NAMED_STATES])
    names = [str(mdp.states[s]) for s in shown]
    panel = linear_panel(
        "Definition 3.1: D is the largest ratio",
        "state" if mdp.n_states <= _NAMED_STATES else f"the {_NAMED_STATES} most visited states",
        "probability",
        [
            Curve("d*, the optimal policy's visitation", names, optimal[shown], "points"),
            Curve("μ", names, start[shown], "points"),
        ],
    )
    return Result(checks, [panel], values={"mismatch": coefficient})
