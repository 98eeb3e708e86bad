"""Experiments on questions that Section 5 leaves open. They are evidence, and prove nothing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import npg_step
from pgcore.gradient.methods import entropy_pg, log_barrier_pg, npg, softmax_pg
from pgcore.gradient.run import Run
from pgcore.mdp.evaluation import gap
from pgcore.mdp.examples import bandit, chain
from pgcore.mdp.model import MDP
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import Array, as_count
from pgcore.numerics.simplex import softmax
from pgcore.theorems.checks import agarwal
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    limit_reached,
    require,
    theorem,
    value_range,
)
from pgcore.theorems.panels import GAP
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.barrier import ENTROPY
from pgcore.theorems.tabular.bounds import npg_bound
from pgcore.theorems.tabular.npg import RATE as NPG_RATE
from pgcore.theorems.tabular.softmax import CONVERGENCE

__all__ = [
    "npg_growing_steps",
    "regularizer_bias",
    "softmax_chain_time",
    "softmax_without_coverage",
]


def _lure(actions: int) -> MDP:
    """In state 0 all actions but one pay 1/4 and end. It leads to a state where one pays 1."""
    P, r = np.zeros((3, actions, 3)), np.zeros((3, actions))
    P[:, :, 2] = 1
    P[0, 0] = 0, 1, 0
    r[0, 1:], r[1, 0] = 0.25, 1
    return MDP(P, r, 0.5, [1, 0, 0])


def _from_both_starts(
    mdps: Sequence[MDP], targets: ArrayLike, eta: float, budget: int
) -> dict[str, list[Run]]:
    return {
        label: [
            softmax_pg(
                mdp,
                steps=affordable_steps(mdp, budget),
                eta=eta,
                mu=mdp.rho if narrow else None,
                tol=tol,
            )
            for mdp, tol in zip(mdps, np.asarray(targets), strict=True)
        ]
        for label, narrow in (("μ = state 0", True), ("μ uniform", False))
    }


def _time_curves(x: ArrayLike, runs: dict[str, list[Run]], targets: Array) -> list[Curve]:
    return [
        Curve(
            label,
            x,
            np.where([run.gap[-1] for run in row] <= targets, [run.steps for run in row], np.nan),
            "marked",
        )
        for label, row in runs.items()
    ]


def softmax_without_coverage(
    *, actions: Sequence[int] = (4, 6, 8, 10, 12, 14), eta: float = 1.0, budget: int = 2 * BUDGET
) -> Result:
    """Remark 5.1: ``mu`` misses a state that the policy learns to avoid before it learns to use."""
    counts = [as_count("actions", A, at_least=2) for A in actions]
    targets = np.full(len(counts), 0.025)
    runs = _from_both_starts([_lure(A) for A in counts], targets, eta, budget)
    narrow = runs["μ = state 0"]
    check = limit_reached(
        agarwal("Remark 5.1"),
        "from state 0 alone, every run still converges",
        max(run.gap[-1] for run in narrow),
        targets[0],
        max(run.steps for run in narrow),
    )
    gaps = [
        Curve(f"A = {A}", run.iterations + 1, run.gap)
        for A, run in zip(counts, narrow, strict=True)
    ]
    panels = [
        Panel("With μ = state 0, the plateau ends", "iteration t + 1", GAP, gaps, yscale="linear"),
        Panel(
            "But ever later",
            "actions A",
            "steps to a gap of 0.025",
            _time_curves(counts, runs, targets),
            xscale="linear",
        ),
    ]
    return Result([check], panels)


def softmax_chain_time(
    *, lengths: Sequence[int] = (2, 4, 6, 8, 10, 12, 14), eta: float = 1.0, budget: int = 2 * BUDGET
) -> Result:
    """How softmax ascent's time to half the optimal value grows with the chain's length."""
    mdps = [chain(length=H) for H in lengths]
    targets = np.array([solve(mdp).v[0] / 2 for mdp in mdps])
    runs = _from_both_starts(mdps, targets, eta, budget)
    wide = runs["μ uniform"]
    share = max(run.gap[-1] / (2 * target) for run, target in zip(wide, targets, strict=True))
    check = limit_reached(
        CONVERGENCE,
        "with a uniform μ, half the gap closes on every chain",
        share,
        0.5,
        max(run.steps for run in wide),
    )
    H = np.array(lengths)
    curves = [
        *_time_curves(H, runs, targets),
        Curve("proportional to 3^H", H, 3.0 ** (H - 3) / eta, "guide"),
    ]
    panel = Panel(
        "Softmax ascent on the chain",
        "chain length H",
        "steps to half the optimal value",
        curves,
        xscale="linear",
    )
    return Result([check], [panel])


def regularizer_bias() -> Result:
    """Remark 5.2: where each regularizer leaves a three-armed bandit, and how fast."""
    mdp, steps = bandit(rewards=[1, 0.75, 0.6], gamma=0), 300_000
    weights = np.array([0.05, 0.1, 0.2, 0.4, 0.8])
    runs = {
        method: [method(mdp, lam=lam, eta=1.0, steps=steps) for lam in weights]
        for method in (entropy_pg, log_barrier_pg)
    }
    # Entropy's optimum is the softmax of the rewards at temperature lam.
    limits = softmax(mdp.r / weights[:, None])
    reached = [run.policy[0] for run in runs[entropy_pg]]
    # The weakest weight has not quite settled on its least likely arm.
    check = ENTROPY.identity("entropy ascent settles at softmax(r/λ)", reached[1:], limits[1:])
    shown = [softmax_pg(mdp, eta=1.0, steps=steps), *(row[0] for row in runs.values())]
    biases = [
        Curve(row[0].label, weights, [run.gap[-1] for run in row], "marked")
        for row in runs.values()
    ]
    biases.append(
        Curve("gap of softmax(r/λ)", weights, [gap(mdp, [limit]) for limit in limits], "guide")
    )
    panels = [
        Panel(
            f"Three runs, with λ = {weights[0]:g}",
            "iteration t + 1",
            GAP,
            [Curve(run.label, run.iterations + 1, run.gap) for run in shown],
        ),
        Panel("The bias that remains", "weight λ", GAP, biases),
    ]
    return Result([check], panels)


@theorem(NPG_RATE, "growing steps keep the bound of the first")
def npg_growing_steps(mdp: MDP, *, steps: int = 60) -> Result:
    """NPG with ``eta_t = eta_0 / gamma^t``, beside the constant step."""
    require(mdp.gamma > 0, "the steps grow by 1/γ, which needs γ > 0")
    first, steps = (
        npg_step(mdp),
        min(as_count("steps", steps, at_least=1), affordable_steps(mdp, BUDGET)),
    )
    # A step this large is policy iteration already, and more would only overflow.
    largest = 1e12 * first
    t = np.arange(steps + 1)
    growing = np.exp(np.minimum(np.log(first) - t * np.log(mdp.gamma), np.log(largest)))
    runs = {
        label: npg(mdp, steps=steps, eta=eta, record=t)
        for label, eta in (("constant step", first), ("growing by 1/γ", growing))
    }
    run = runs["growing by 1/γ"]
    check = NPG_RATE.bound(
        "growing steps keep the bound of the first",
        run.gap[1:],
        npg_bound(mdp, first, t[1:]),
        trivial=value_range(mdp),
    )
    curves = [
        Curve(label, t, np.where(each.gap > 1e-14 * each.gap[0], each.gap, np.nan))
        for label, each in runs.items()
    ]
    curves.append(Curve("γ^t × the first gap", t, run.gap[0] * mdp.gamma**t, "guide"))
    panel = Panel("NPG with growing steps", "iteration t", GAP, curves, xscale="linear")
    return Result([check], [panel], run)
