"""The arithmetic at the core of a row, timed alone: no trimming around it can beat that time.

Each function returns a ``Core``. The harness reports it for the rows that miss the goal.
"""

import pkgutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple
from unittest import mock

import numpy as np

from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.jit import kernel
from pgcore.numerics.simplex import softmax_rows


class Core(NamedTuple):
    work: str
    #: From pgcore's side of a row to the seconds that this work takes.
    seconds: Callable[[Callable[[], object]], float]


def calls(work, *names):
    """The time that a row spends in these functions, which must not call one another."""

    def seconds(ours):
        spent = []

        def timed(function):
            def call(*arguments, **options):
                start = time.perf_counter()
                result = function(*arguments, **options)
                spent.append(time.perf_counter() - start)
                return result

            return call

        with ExitStack() as patches:
            for name in names:
                patches.enter_context(mock.patch(name, timed(pkgutil.resolve_name(name))))
            ours()
        return sum(spent)

    return Core(work, seconds)


def two_passes(mdp, steps):
    """For a dense run that moves too fast to guess: one pass forms its chain, and one finds Q."""

    def seconds(_):
        operator, (S, A) = evaluator_for(mdp).direct.operator, mdp.shape
        start = time.perf_counter()
        _pass_twice(operator, np.zeros((S, A)), np.empty((S, A)), np.empty(S * S), steps)
        return time.perf_counter() - start

    return Core("a softmax and two passes over $P$", seconds)


@kernel
def _pass_twice(operator, logits, policy, chain, steps):
    v, q = np.ones(len(policy)), np.empty(policy.size)
    for _ in range(steps):
        softmax_rows(logits, policy)
        operator.assemble(policy, 1.0, 0.0, chain)
        operator.apply(v, q)
