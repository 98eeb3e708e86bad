"""Lemma 6.2: the regret of any bounded sequence of directions."""

from typing import Any, Unpack

import numpy as np

from pgcore.approximation.compatible import compatible_npg
from pgcore.approximation.critics import Critic, Regression
from pgcore.approximation.errors import Comparison, comparator_pairs
from pgcore.approximation.policies import LogLinear
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, as_generator
from pgcore.theorems.approximation.bounds import regret_bound
from pgcore.theorems.approximation.instance import Choices, Instance, Measured, instance_of
from pgcore.theorems.checks import Check, agarwal
from pgcore.theorems.hypotheses import theorem
from pgcore.theorems.panels import linear_panel, rate_panel
from pgcore.theorems.result import Curve, Result

__all__ = ["regret_adversaries", "regret_lemma"]

REGRET, SMOOTH = agarwal("Lemma 6.2"), agarwal("Assumption 6.4")


@theorem(REGRET, "mean gap of the first t iterates")
def regret_lemma(
    mdp: MDP,
    *,
    critic: Critic | None = None,
    advantage: bool = True,
    batch: int | None = None,
    steps: int | None = None,
    eta: float | None = None,
    **choices: Unpack[Choices],
) -> Result:
    """Lemma 6.2 on a run of NPG, or of Q-NPG if ``advantage`` is false, with any critic.

    The other options are those of `q_npg_agnostic`.

    >>> import pgcore as pg
    >>> def lazy(regression):
    ...     return pg.least_squares_critic(regression) / 2
    >>> regret_lemma(pg.load_mdp("bandit"), critic=lazy, steps=100).status
    'holds'
    """
    at = instance_of(mdp, centred=advantage, **choices)
    measured = at.measure(at.steps(steps, batch), critic=critic, batch=batch, eta=eta)
    at, h, t = measured.instance, at.mdp.horizon, measured.run.iterations[1:]
    gap, error = np.cumsum(measured.series("gap", "regret_error"), axis=1) / t
    regret = regret_bound(at, measured.run.eta, t)
    promised = h * (regret + error)
    shared: Any = {"noise": at.noise, "sampled": batch is not None, "reason": at.caveat}
    checks = [
        REGRET.bound("mean gap of the first t iterates", gap, promised, trivial=h, **shared),
        REGRET.bound(
            "regret alone, with the critic's error set aside", gap / h - error, regret, **shared
        ),
        smoothness_check(measured),
    ]
    curves = [
        Curve("mean gap", t, gap),
        Curve("Lemma 6.2", t, promised, "bound"),
        Curve(
            "|h × mean error of the critic|",
            t,
            np.where(abs(h * error) > 1e3 * at.noise, abs(h * error), 0),
        ),
    ]
    panel = rate_panel("Lemma 6.2: the mean gap", at.mdp, t, *curves)
    return Result(
        checks, [panel], measured.run, {"W": at.radius, "β": at.beta, "η": measured.run.eta}
    )


def smoothness_check(measured: Measured) -> Check:
    """Assumption 6.4 as the proof uses it: a bound on each step's Taylor remainder."""
    at = measured.instance
    name, seen = "curvature of log π along each step", measured.curvatures
    sampled = measured.run.transitions > 0
    if at.caveat:
        return SMOOTH.evidence(name, seen.max(), at.beta, sampled=sampled, reason=at.caveat)
    return SMOOTH.bound(name, seen, at.beta, sampled=sampled)


@theorem(REGRET, "regret of adversarial directions")
def regret_adversaries(mdp: MDP, *, steps: int | None = None, **choices: Unpack[Choices]) -> Result:
    """Lemma 6.2 for directions of full length that ignore the rewards.

    The regret is the comparator's mean of ``w @ score``. One adversary maximizes it at each step.
    """
    at = instance_of(mdp, centred=True, **choices)
    steps = at.steps(steps, runs=3)
    t, checks, curves = np.arange(1, steps + 1), [], []
    for name, critic in _adversaries(at, steps).items():
        measured = at.measure(steps, critic=critic)
        regret = np.cumsum(measured.series(lambda it: it.comparator_mean(it.taken))) / t
        promised = regret_bound(measured.instance, measured.run.eta, t)
        checks.append(
            REGRET.bound(
                f"regret of {name}",
                regret,
                promised,
                noise=at.noise,
                sampled=True,
                reason=at.caveat,
            )
        )
        curves.append(Curve(name, t, t * regret))
    curves.append(Curve("log A/η + ηβW²t/2", t, t * promised, "bound"))
    panel = linear_panel(
        "Lemma 6.2: total regret", "iteration t", "Σ E w·ψ under the comparator", curves
    )
    return Result([*checks, _start_far_from_uniform()], [panel])


def _adversaries(at: Instance, steps: int) -> dict[str, Critic]:
    pairs, rng = comparator_pairs(at.setting, at.comparator), as_generator(at.seed)

    def full_length(w: Array) -> Array:
        return at.radius * w / (np.linalg.norm(w) + 1e-140)

    def greedy(regression: Regression) -> Array:
        return full_length(pairs @ regression.table)

    return {
        "the greedy adversary": greedy,
        "retreat, then greed": lambda r: greedy(r) * (1 if 4 * r.t >= steps else -1),
        "random directions": lambda r: full_length(rng.normal(size=len(r.theta))),
    }


class _Skewed(LogLinear):
    def initial(self, states: Any) -> Array:
        return np.array([-30.0, 0.0])


def _start_far_from_uniform() -> Check:
    mdp, steps = bandit(rewards=[1, 0], gamma=0), 100
    run = compatible_npg(mdp, _Skewed(np.eye(2)[None]), radius=1, steps=steps, record=range(steps))
    measured = Measured(instance_of(mdp, centred=True, radius=1), Comparison(run, None))
    gap, error = measured.series("gap", "regret_error").mean(axis=1)
    return REGRET.control(
        "a start far from uniform breaks the bound",
        gap,
        float(regret_bound(measured.instance, run.eta, steps) + error),
        reason="two arms, the better one 30 logits behind",
    )
