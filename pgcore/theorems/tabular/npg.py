"""Section 5.3: the natural policy gradient."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, logsumexp

from pgcore.gradient.constants import npg_step
from pgcore.gradient.derivatives import fisher, softmax_gradient, step_at
from pgcore.gradient.methods import npg
from pgcore.mdp.evaluation import gap, optimal_visitation
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import EPSILON, Array, as_number
from pgcore.numerics.simplex import softmax
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import affordable_steps, require, theorem, value_noise, value_range
from pgcore.theorems.instances import separate_states
from pgcore.theorems.panels import against_diagonal, rate_panel
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import npg_bound
from pgcore.theorems.tabular.tracing import random_logits, trace

__all__ = ["npg_closed_form", "npg_rate"]

CLOSED_FORM, IMPROVEMENT, RATE = map(agarwal, ("Lemma 5.1", "Lemma 5.2", "Theorem 5.3"))
_MAX_PAIRS = 1000


def _start_far_from_uniform() -> Check:
    mdp, steps = bandit(rewards=[1, 0]), 20
    run = npg(mdp, steps=steps, init_logits=[[-30, 0]])
    return RATE.control(
        "a start far from uniform breaks the bound",
        run.gap[-1],
        float(npg_bound(mdp, run.eta, steps)),
        reason="two arms, the better one 30 logits behind",
    )


@theorem(RATE, "gap after t steps", control=_start_far_from_uniform)
def npg_rate(mdp: MDP, *, steps: int | None = None, eta: float | None = None) -> Result:
    """Theorem 5.3, with Lemma 5.2 and the proof's central identity on the same run.

    >>> import pgcore as pg
    >>> npg_rate(pg.load_mdp("gridworld")).status
    'holds'
    """
    eta = npg_step(mdp) if eta is None else as_number("eta", eta, above=0)
    if steps is None:
        steps = min(max(1000, round(100 * mdp.horizon)), affordable_steps(mdp, 10**7))
    traced = trace(npg, mdp, steps, eta=eta)
    run = traced.run
    t, measured = run.iterations[1:], run.gap[1:]
    promised = npg_bound(mdp, eta, t)

    log_z, least_gain = log_normalizer(mdp, traced.theta, traced.now.advantage, eta)
    gain = traced.next.v - traced.now.v
    # Logits carry their own rounding error, which a small step magnifies.
    noise = value_noise(mdp) + 16 * EPSILON * (1 + math.log(mdp.n_actions)) / eta
    checks = [
        RATE.bound("gap after t steps", measured, promised, trivial=value_range(mdp)),
        RATE.identity(
            "gap = (fall in KL + log Z) / η",
            [gap(mdp, policy) for policy in traced.now.policy],
            (
                divergence(mdp, traced.theta)
                - divergence(mdp, traced.next_theta)
                + log_z @ optimal_visitation(mdp)
            )
            / eta,
            scale=1e9 * noise * max(1, np.abs(traced.next_theta).max() / 10),
        ),
        IMPROVEMENT.bound(
            "each state gains at least (1 − γ) log Z / η", least_gain, gain, noise=noise
        ),
        IMPROVEMENT.bound("log Z is not negative", (-least_gain).clip(min=0), 0, noise=noise),
    ]
    visible = gain @ mdp.rho > 100 * noise
    panels = [
        rate_panel(
            "Theorem 5.3: the gap",
            mdp,
            t,
            Curve("NPG", t, measured),
            Curve("log A/(ηt) + h²/t", t, promised, "bound"),
        ),
        Panel(
            "Lemma 5.2: the gain of one step",
            "iteration t + 1",
            "gain in V(ρ)",
            [
                Curve("measured", traced.t[visible] + 1, (gain @ mdp.rho)[visible]),
                Curve(
                    "at least (1 − γ) E log Z / η",
                    traced.t[visible] + 1,
                    (least_gain @ mdp.rho)[visible],
                    "bound",
                ),
            ],
        ),
    ]
    return Result(checks, panels, run, {"eta": eta})


def log_normalizer(mdp: MDP, theta: Array, advantage: Array, eta: float) -> tuple[Array, Array]:
    """``log Z(s)`` of Lemma 5.1, and Lemma 5.2's least gain, ``(1 - gamma) log Z / eta``."""
    log_z = logsumexp(log_softmax(theta, axis=-1) + eta * mdp.horizon * advantage, axis=-1)
    return log_z, log_z / (eta * mdp.horizon)


def divergence(mdp: MDP, thetas: Array) -> Array:
    """``E KL(pi* || pi_theta)`` over the optimal policy's states, for a stack of logits."""
    surprise = -(solve(mdp).policy * log_softmax(thetas, axis=-1)).sum(axis=-1)
    return surprise @ optimal_visitation(mdp)


def natural_direction(mdp: MDP, theta: Array, mu: ArrayLike | None = None) -> Array:
    """Equation 15 taken literally: the Fisher matrix's pseudoinverse times the gradient."""
    inverse = np.linalg.pinv(fisher(mdp, theta, mu=mu), rtol=1e-12, hermitian=True)
    return (inverse @ softmax_gradient(mdp, theta, mu=mu).ravel()).reshape(mdp.shape)


def _unreachable_state() -> Check:
    mdp = separate_states([[1, 0], [1, 0]], 0.5)
    blind = natural_direction(mdp, np.zeros((2, 2)), [1, 0])
    return CLOSED_FORM.control(
        "an unreachable state is left unchanged",
        np.abs(softmax(blind) - npg(mdp, steps=1, eta=1).policy).max(),
        1e-9,
        reason="two separate states, with μ on one",
    )


@theorem(
    CLOSED_FORM,
    "the pseudoinverse gives multiplicative weights",
    "identity",
    control=_unreachable_state,
)
def npg_closed_form(mdp: MDP, *, seed: int = 0) -> Result:
    """Lemma 5.1: a step with the real pseudoinverse of the Fisher matrix against ``npg``'s."""
    require(mdp.r.size <= _MAX_PAIRS, f"a pseudoinverse is taken up to {_MAX_PAIRS:,} pairs")
    theta, eta = random_logits(mdp, 3, seed)[0], 1 / (mdp.horizon**2 * mdp.span)
    direction = natural_direction(mdp, theta)
    advantage = step_at(mdp, softmax(theta), None).advantage
    centred = mdp.horizon * (advantage - advantage.mean(axis=1, keepdims=True))
    stepped = npg(mdp, steps=1, eta=eta, init_logits=theta).theta
    scale = 1e9 * mdp.horizon * value_noise(mdp)
    checks = [
        CLOSED_FORM.identity(
            "the pseudoinverse gives multiplicative weights",
            softmax(theta + eta * direction),
            softmax(stepped),
            scale=eta * scale,
        ),
        agarwal("Equation 15").identity(
            "F†∇V = h (Adv − its mean over actions)", direction, centred, scale=scale
        ),
    ]
    points = Curve("one point for each (s, a)", centred.ravel(), direction.ravel(), "points")
    panel = against_diagonal(
        "Lemma 5.1: the natural direction", "h (Adv − mean over actions)", "F†∇V", points
    )
    return Result(checks, [panel])
