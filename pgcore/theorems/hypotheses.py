"""How a theorem declines a problem that fails its hypotheses or is past its budget."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import ArrayLike

from pgcore.mdp.evaluation import gap, mismatch
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import EPSILON, TooLarge, as_count
from pgcore.theorems.checks import Check, Claim, Kind
from pgcore.theorems.result import Result

P = ParamSpec("P")

#: The default work of one run, in steps on a five-state MDP.
BUDGET = 2_000_000


class Inapplicable(Exception):
    """A hypothesis fails; the message says which."""


def require(condition: object, reason: str) -> None:
    """Inside a ``@theorem``: unless ``condition`` holds, return ``inapplicable`` and why."""
    if not condition:
        raise Inapplicable(reason)


def theorem(
    claim: Claim, name: str, kind: Kind = "bound", *, control: Callable[[], Check] | None = None
) -> Callable[[Callable[P, Result]], Callable[P, Result]]:
    """Turn a failed ``require`` or a size limit into a result with one inapplicable check.

    ``control`` drops a hypothesis on an example of its own, and its check comes last.
    """

    def decorate(function: Callable[P, Result], control: Any = control) -> Callable[P, Result]:
        @wraps(function)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> Result:
            try:
                result = function(*args, **kwargs)
            except (Inapplicable, TooLarge) as obstacle:
                return Result([claim.inapplicable(name, str(obstacle), kind)])
            return replace(result, checks=[*result.checks, control()]) if control else result

        vars(guarded)["without_control"] = decorate(function, None) if control else guarded
        return guarded

    return decorate


def affordable_steps(mdp: MDP, budget: int) -> int:
    """How many exact steps on this MDP are the work of ``budget`` steps on a five-state one.

    The count depends on the MDP's size alone, never on a clock, so results repeat.

    >>> import pgcore as pg
    >>> affordable_steps(pg.load_mdp("bandit"), 10**6)
    1000000
    """
    S, A = mdp.shape
    entries = mdp.transitions.nnz if mdp.is_sparse else np.count_nonzero(mdp.transitions)
    cost = (20 * S * A + min(entries, 0.4 * S * A * S) * 3 + 20 * S**1.5) / 700
    return max(1, int(as_count("budget", budget, at_least=1) / max(1.0, cost)))


def value_noise(mdp: MDP) -> float:
    """The rounding error of a difference of two values: a linear solve magnifies ulps by ``h``."""
    return 64 * EPSILON * mdp.horizon**2 * float(np.abs(mdp.r).max())


def finite_mismatch(mdp: MDP, mu: ArrayLike | None) -> float:
    """The coefficient ``D``, for a result that says nothing when it is infinite."""
    coefficient = mismatch(mdp, mu)
    require(coefficient < 1e100, "μ misses a state that the optimal policy visits, so D = ∞")
    return coefficient


def value_range(mdp: MDP) -> float:
    """The trivial bound on any gap."""
    return mdp.horizon * mdp.span


def limit_reached(claim: Claim, name: str, measured: float, target: float, steps: int) -> Check:
    """Evidence for a limit. A finite run can support one but never refute it."""
    if measured <= target:
        return claim.evidence(name, measured, target)
    return claim.inapplicable(name, f"needs more than {steps:,} steps", "evidence")


def starting_gap(mdp: MDP) -> float:
    """The gap of the uniform policy, where every method starts."""
    return gap(mdp, mdp.uniform_policy())
