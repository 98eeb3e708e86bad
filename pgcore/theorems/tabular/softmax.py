"""Section 5.1: plain gradient ascent on the logits converges, at no promised rate."""

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import softmax_step
from pgcore.gradient.derivatives import softmax_gradient
from pgcore.gradient.methods import npg, projected_pg, softmax_pg
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import EPSILON, as_number
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    limit_reached,
    require,
    theorem,
    value_noise,
)
from pgcore.theorems.instances import separate_states
from pgcore.theorems.panels import GAP, linear_panel
from pgcore.theorems.result import Curve, Field, Panel, Result
from pgcore.theorems.tabular.tracing import Trace, trace

__all__ = ["softmax_convergence", "softmax_staircase"]

CONVERGENCE, MONOTONE = agarwal("Theorem 5.1"), agarwal("Lemma C.2")
#: A limit counts as seen once the distance to it is this fraction of the largest it has been.
_CLOSE = 0.01
_HEADLINE = "every state's gap falls to 1% of the first"


def _unreachable_state() -> Check:
    run = softmax_pg(separate_states([[1, 0], [1, 0]], 0.5), steps=10**4, mu=[0, 1])
    return CONVERGENCE.control(
        "a state that μ cannot reach never improves",
        run.gap[-1],
        0.999 * run.gap[0],
        reason="its gap after 10,000 steps, against 99.9% of the first",
    )


@theorem(CONVERGENCE, _HEADLINE, "evidence", control=_unreachable_state)
def softmax_convergence(
    mdp: MDP,
    *,
    steps: int | None = None,
    eta: float | None = None,
    mu: ArrayLike | None = None,
    init: ArrayLike | None = None,
) -> Result:
    """Theorem 5.1, and the lemmas of Appendix C that a run can show, on one run."""
    largest = softmax_step(mdp)
    eta = largest if eta is None else as_number("eta", eta, above=0)
    require(eta <= largest * (1 + 1e-9), f"η must be at most (1 − γ)³/8, here {largest:.3g}")
    require(mdp.as_start(mu).min() > 0, "μ must be positive at every state")
    require(
        init is None or mdp.as_policy(init, "init").min() > 0,
        "finite logits give every action some probability",
    )
    steps = affordable_steps(mdp, BUDGET) if steps is None else steps
    traced = trace(softmax_pg, mdp, steps, eta=eta, mu=mu, init=init)
    run, now, after, noise = traced.run, traced.now, traced.next, value_noise(mdp)
    worst_gap = (solve(mdp).v - now.v).max(axis=1)
    require(worst_gap[0] > 100 * noise, "the first policy is already optimal")
    gradients = np.array([softmax_gradient(mdp, theta, mu=mu) for theta in traced.theta])
    slopes = np.linalg.norm(gradients, axis=(1, 2))

    headline = limit_reached(
        CONVERGENCE, _HEADLINE, worst_gap[-1], _CLOSE * worst_gap[0], run.steps
    )
    checks = [
        headline,
        agarwal("Lemma C.1").identity(
            "each step moves θ by η h d π Adv",
            traced.next_theta - traced.theta,
            eta * gradients,
            scale=1e9 * (eta * mdp.horizon * noise + 4 * EPSILON * np.abs(traced.theta).max()),
        ),
        MONOTONE.bound("no V(s) ever falls", (now.v - after.v).clip(min=0), 0, noise=noise),
        MONOTONE.bound("no Q(s, a) ever falls", (now.q - after.q).clip(min=0), 0, noise=noise),
        agarwal("Lemma C.11").identity(
            "each state's logits keep their sum",
            run.theta.sum(axis=1),
            traced.theta[0].sum(axis=1),
            # Every step adds its own rounding error.
            scale=1
            + 1e9 * run.steps * (eta * mdp.horizon * noise + EPSILON * np.abs(run.theta).max()),
        ),
        limit_reached(
            agarwal("Lemma C.5"),
            "the gradient falls to 1% of its peak",
            slopes[-1],
            _CLOSE * slopes.max(),
            run.steps,
        ),
        *_late_behaviour(mdp, traced, converged=headline.status == "holds"),
    ]
    t = traced.t + 1
    state = int(np.argmax((solve(mdp).v - now.v[0]).round(9)))
    shown = np.flatnonzero(mdp.available[state])[:6]
    logits = [Curve(f"action {mdp.actions[a]}", t, traced.theta[:, state, a]) for a in shown]
    panels = [
        Panel(
            "Theorem 5.1: convergence",
            "iteration t + 1",
            "size",
            [Curve("largest V*(s) − V(s)", t, worst_gap), Curve("‖∇V‖", t, slopes)],
        ),
        Panel(
            f"The logits of state {mdp.states[state]}",
            "iteration t + 1",
            "θ(s, a)",
            logits,
            yscale="linear",
        ),
    ]
    return Result(checks, panels, run, {"eta": eta})


def _late_behaviour(mdp: MDP, traced: Trace, *, converged: bool) -> list[Check]:
    """What the lemmas say happens eventually, given that the limit is the optimum."""
    optimum, now, steps = solve(mdp), traced.now, traced.run.steps
    distance = np.abs(optimum.q - now.q).max(axis=(1, 2))
    # The run has settled an action's sign once it is nearer the limit than that action's regret.
    settled = optimum.regret > 2 * (optimum.v - now.v[-1]).max() + value_noise(mdp)
    wasted = (now.policy * settled).sum(axis=2).max(axis=1)
    assert traced.run.thetas is not None
    decade = np.searchsorted(traced.t, traced.t[-1] / 10)
    claims = [
        (
            "Lemma C.3",
            "Q comes within 1% of its limit",
            distance[-1],
            _CLOSE * distance[0] + value_noise(mdp),
        ),
        (
            "Lemma C.4",
            "worse actions end with a negative advantage",
            now.advantage[-1][settled].max(initial=-np.inf),
            0,
        ),
        (
            "Lemma C.5",
            "worse actions fall to a tenth of their peak chance",
            wasted[-1],
            0.1 * wasted.max(),
        ),
        (
            "Lemma C.6",
            "worse actions' logits fall at the last step",
            (traced.next_theta - traced.theta)[-1][settled].max(initial=-np.inf),
            0,
        ),
        (
            "Lemma C.11",
            "worse actions' logits fell over the last decade of steps",
            (traced.theta[-1] - traced.theta[decade])[settled].max(initial=-np.inf),
            0,
        ),
    ]
    ready = converged and settled.any()
    return [
        limit_reached(agarwal(number), name, measured if ready else np.inf, target, steps)
        for number, name, measured, target in claims
    ]


@theorem(CONVERGENCE, "the plateaus end", "evidence")
def softmax_staircase(*, best_chance: float = 0.01, steps: int = 1_000_000) -> Result:
    """Three arms paying 1, 0.9 and 0, started on the worst: the gap falls in a staircase.

    The second panel sets the policy's path in the simplex beside those of two other methods.
    """
    best_chance = as_number("best_chance", best_chance, above=0, at_most=0.5)
    mdp, init = bandit(rewards=[1, 0.9, 0], gamma=0.5), [[best_chance, 0.1, 0.9 - best_chance]]
    record = np.unique(np.geomspace(1, steps, 1500).round())
    runs = [
        method(mdp, steps=steps, init=init, record=record, keep=True)
        for method in (softmax_pg, npg, projected_pg)
    ]
    run = runs[0]
    grid = np.linspace(0, 1, 201)
    best, second = np.meshgrid(grid, grid)
    values = np.where(
        best + second <= 1 + 1e-9, mdp.horizon * (best * mdp.r[0, 0] + second * mdp.r[0, 1]), np.nan
    )
    paths = [Curve(each.label, *np.asarray(each.policies)[:, 0, :2].T) for each in runs]
    second_best = mdp.horizon * solve(mdp).regret[0, 1]
    panels = [
        Panel(
            "Two plateaus, then convergence",
            "iteration t + 1",
            GAP,
            [
                Curve(run.label, run.iterations + 1, run.gap),
                Curve("gap of the second-best arm", run.iterations + 1, second_best, "guide"),
            ],
        ),
        linear_panel(
            "Paths in the simplex",
            "chance of the best arm",
            "chance of the second-best arm",
            paths,
            field=Field("value", grid, grid, values),
        ),
    ]
    return Result(
        [limit_reached(CONVERGENCE, "the plateaus end", run.gap[-1], 0.1 * second_best, run.steps)],
        panels,
        run,
    )
