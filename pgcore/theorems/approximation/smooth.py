"""Remarks 6.7 and 6.8: how smooth a policy class is, and what the number of actions costs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgcore.approximation.policies import LogLinear, NeuralPolicy, PolicyClass
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, as_generator
from pgcore.theorems.approximation.agnostic import terms_of
from pgcore.theorems.approximation.instance import instance_of
from pgcore.theorems.checks import agarwal
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["action_dependence", "policy_smoothness"]

LOG_LINEAR, ACTIONS = agarwal("Remark 6.7"), agarwal("Remark 6.8")
_STATES = 8


@theorem(LOG_LINEAR, "curvature of a log-linear log π")
def policy_smoothness(mdp: MDP, *, features: Any = "random", seed: int = 0) -> Result:
    """Remark 6.7, beside a network on the same features, at random points far from the start."""
    at = instance_of(mdp, centred=True, features=features, radius=1, seed=seed)
    require(type(at.setting.policies) is LogLinear, "the remark concerns log-linear policies")
    rng, sizes = as_generator(seed), np.geomspace(0.1, 30, 6)
    some = at.setting.policies.gradients(
        at.setting.initial, rng.permutation(at.mdp.n_states)[:_STATES]
    )
    # Features that these states never use add nothing to the curvature.
    some = some[:, :, some.any(axis=(0, 1)) | (np.arange(some.shape[2]) == 0)]

    def sweep(policies: PolicyClass, count: int) -> list[float]:
        start = policies.initial(range(count))
        return [
            _curvature(policies, start + size * rng.normal(size=len(start)), count, rng)
            for size in sizes
        ]

    linear, neural = (
        sweep(LogLinear(some), len(some)),
        sweep(NeuralPolicy(some, seed=seed), len(some)),
    )
    opposite, unit = np.array([[[1.0], [-1.0]]]), NeuralPolicy([[[1.0], [0.0]]], hidden=1)
    weak, strong = (_curvature(unit, np.array([0.6, 0, v]), 1, rng) for v in (1, 100))
    checks = [
        LOG_LINEAR.bound(
            "curvature of a log-linear log π", linear, at.beta, noise=1e-6 * at.beta, sampled=True
        ),
        LOG_LINEAR.identity(
            "features ±B attain B²",
            _curvature(LogLinear(opposite), np.zeros(1), 1, rng),
            1,
            tolerance=1e-6,
        ),
        agarwal("Assumption 6.4").control(
            "a network's curvature grows with its output weights",
            strong,
            10 * weak,
            sampled=True,
            reason="one unit, with v = 100 against ten times its curvature at v = 1",
        ),
    ]
    curves = [
        Curve("log-linear", sizes, linear, "marked"),
        Curve("B²", sizes, at.beta, "bound", "log-linear"),
        Curve("neural", sizes, neural, "marked"),
    ]
    panel = Panel(
        "Remark 6.7: curvature of log π",
        "size of each parameter's change",
        "estimated Hessian norm",
        curves,
    )
    return Result(checks, [panel])


def _curvature(policies: PolicyClass, theta: Array, count: int, rng: np.random.Generator) -> float:
    """A lower estimate of the largest Hessian norm of ``log pi``, by power iteration on slopes."""
    along, states, size = rng.normal(size=len(theta)), range(count), 0.0
    for _ in range(12):
        along *= 1e-5 / np.linalg.norm(along)
        bends = policies.scores(theta + along, states) - policies.scores(theta - along, states)
        bends = bends.reshape(-1, len(theta)) / 2e-5
        along = bends[np.linalg.norm(bends, axis=1).argmax()]
        size = max(size, float(np.linalg.norm(along)))
        if size < 1e-9 or not along.any():
            break
    return size


def action_dependence(*, actions: Sequence[int] = (2, 8, 32, 128, 512)) -> Result:
    """Remark 6.8, on bandits whose one constant feature leaves the policy uniform for ever."""

    def transfer_terms(paying: Sequence[int]) -> Array:
        rows = []
        for A, good in zip(actions, paying, strict=True):
            mdp = bandit(rewards=(np.arange(A) < good).tolist(), gamma=0)
            q, advantage = (
                terms_of(
                    instance_of(
                        mdp, centred=centred, features=np.ones((1, A, 1)), radius=1
                    ).measure(1)
                )
                for centred in (False, True)
            )
            rows.append((q.gap, q.transfer, advantage.transfer))
        return np.transpose(rows)

    half, one = transfer_terms([A // 2 for A in actions]), transfer_terms([1] * len(actions))
    checks = [
        ACTIONS.identity(
            "NPG's transfer term equals the gap at every A", [half[2], one[2]], [half[0], one[0]]
        ),
        ACTIONS.bound("Q-NPG's transfer term covers the gap", [half[0], one[0]], [half[1], one[1]]),
        ACTIONS.control(
            "without its factor A it does not",
            one[0, -1],
            one[1, -1] / math.sqrt(actions[-1]),
            reason="one paying arm",
        ),
    ]
    panels = [
        Panel(
            title,
            "actions A",
            "gap",
            [
                Curve("gap", actions, gap, "points"),
                Curve("NPG: √ε_bias", actions, advantage, "bound", "gap"),
                Curve("Q-NPG: √(4A ε_bias)", actions, q, "bound"),
                Curve("the same without A", actions, q / np.sqrt(actions), "guide"),
            ],
        )
        for title, (gap, q, advantage) in (
            ("Half the arms pay: A is wasted", half),
            ("One arm pays: A is needed", one),
        )
    ]
    return Result(checks, panels)
