"""How a theorem declines a problem that fails its hypotheses or is past its budget."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, ParamSpec

import numpy as np

from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import EPSILON, TooLarge, as_count
from pgcore.theorems.checks import Check, Claim, Kind
from pgcore.theorems.result import Result

P = ParamSpec("P")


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
