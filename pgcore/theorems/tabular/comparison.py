"""The four methods side by side: their gaps under their bounds, and their paths up one hill."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.run import Run
from pgcore.mdp.evaluation import mismatch
from pgcore.mdp.examples import nonconcave
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import as_count
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    limit_reached,
    starting_gap,
    value_range,
)
from pgcore.theorems.panels import GAP, linear_panel
from pgcore.theorems.result import Curve, Field, Panel, Result
from pgcore.theorems.tabular.bounds import npg_bound, projected_bound
from pgcore.theorems.tabular.npg import RATE as NPG_RATE
from pgcore.theorems.tabular.rates import METHODS, TABLE
from pgcore.theorems.tabular.setting import two_choice_policy, value_surface

__all__ = ["four_paths", "method_comparison"]


def method_comparison(
    mdp: MDP, *runs: Run, steps: int | None = None, mu: ArrayLike | None = None
) -> Result:
    """The gaps of the four methods at their theorems' step sizes, with any runs of your own.

    ``steps`` defaults to those of your longest run. Curves end at a millionth of the first gap.
    """
    if not all(isinstance(run, Run) for run in runs):
        raise ValueError("give an MDP, and then runs on it")
    steps = (
        max((run.steps for run in runs), default=affordable_steps(mdp, BUDGET))
        if steps is None
        else steps
    )
    steps, coefficient = as_count("steps", steps, at_least=1), mismatch(mdp, mu)
    built_in = {
        label: method.run(mdp, steps=steps, mu=mu)
        for label, method in METHODS.items()
        if label != "log barrier" or math.isfinite(coefficient)
    }
    floor = 1e-6 * starting_gap(mdp)

    def curve(run: Run, label: str, group: str) -> Curve:
        shown = np.append(True, run.gap[:-1] > floor)
        return Curve(label, run.iterations[shown] + 1, run.gap[shown].clip(floor), group=group)

    natural = built_in["NPG"]
    t = natural.iterations[1:]
    promised = npg_bound(mdp, natural.eta, t)
    curves = [
        *(curve(run, label, label) for label, run in built_in.items()),
        *(
            curve(run, run.label + " (yours)" * (run.label in built_in), str(n))
            for n, run in enumerate(runs)
        ),
        Curve(
            "Theorem 4.1", t + 1, projected_bound(mdp, coefficient, t), "bound", "projected ascent"
        ),
        Curve("Theorem 5.3", t + 1, promised, "bound", "NPG"),
    ]
    check = NPG_RATE.bound("gap after t steps", natural.gap[1:], promised, trivial=value_range(mdp))
    panel = Panel("Measured (solid) and promised (dashed)", "iteration t + 1", GAP, curves)
    return Result([check], [panel])


def four_paths(
    *, gamma: float = 0.7, start: Sequence[float] = (0.05, 0.3), steps: int = 1_000_000
) -> Result:
    """The four methods' paths over the value surface of Lemma 3.1's MDP, and their gaps."""
    mdp, init = nonconcave(gamma=gamma), two_choice_policy(*start)
    record = np.unique(np.geomspace(1, as_count("steps", steps, at_least=1), 600).round())
    tol = 0.01 * gamma
    options: dict[str, Any] = {
        "steps": steps,
        "init": init,
        "record": record,
        "keep": True,
        "tol": tol,
    }
    runs = [method.run(mdp, **options) for method in METHODS.values()]
    chances = np.linspace(0, 1, 25)
    paths = [Curve(run.label, *np.asarray(run.policies)[:, [0, 1], [1, 0]].T) for run in runs]
    panels = [
        linear_panel(
            "Four paths up one hill",
            "chance of the right first choice",
            "chance of the right second choice",
            paths,
            field=Field("V(s₁)", chances, chances, value_surface(mdp, chances)),
        ),
        Panel(
            "And how long they take",
            "iteration t + 1",
            "V(s₁) / V*(s₁)",
            [Curve(run.label, run.iterations + 1, run.value / gamma) for run in runs],
            yscale="linear",
        ),
    ]
    name = "all four methods come within 1% of the optimum"
    return Result(
        [limit_reached(TABLE, name, max(run.gap[-1] for run in runs), tol, steps)], panels
    )
