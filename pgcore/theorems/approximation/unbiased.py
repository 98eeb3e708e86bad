"""Algorithms 1 and 3 against the exact distributions, and on a simulator."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.compatible import compatible_npg, q_npg
from pgcore.approximation.critics import least_squares_critic
from pgcore.approximation.fitters import policy_function
from pgcore.approximation.policies import as_policy_class
from pgcore.approximation.samplers import (
    Samples,
    Simulator,
    as_restarts,
    sample_advantage,
    sample_q,
    sample_returns,
)
from pgcore.approximation.setting import pair_visitation, second_state
from pgcore.mdp.evaluation import evaluate
from pgcore.mdp.examples import chain, garnet
from pgcore.mdp.model import MDP, as_mdp
from pgcore.numerics.inputs import Array, as_count, as_generator
from pgcore.numerics.simplex import softmax
from pgcore.theorems.approximation.instance import MAX_PAIRS
from pgcore.theorems.checks import FALSE_ALARM, Check, agarwal, confidence_interval
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.panels import against_diagonal, linear_panel
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["chain_zero_gradients", "samplers_unbiased", "simulator_learning"]

Q_SAMPLER, ADVANTAGE_SAMPLER = agarwal("Algorithm 1"), agarwal("Algorithm 3")
_TRANSITIONS = 10**7
_UNITS = "in units of what chance allows"


def strain(deviation: ArrayLike, variance: ArrayLike, tail: float) -> float:
    """The largest deviation of some sums, over Bernstein's allowance for their variance and tails.

    Unlike a z-score it stays below 1 when an event is too rare to have been seen.
    """
    level = math.log(20 * np.size(deviation) / FALSE_ALARM)
    allowed = np.sqrt(2 * level * np.maximum(variance, 0)) + tail * level
    return float((np.abs(deviation) / allowed).max())


class _Exact:
    """What the samplers should produce under a random policy. Vectors over pairs are flat."""

    def __init__(self, mdp: MDP, seed: int) -> None:
        self.mdp, self.nu = mdp, as_restarts(mdp, None)
        self.policy = softmax(as_generator(seed).normal(size=mdp.shape))
        self.pairs, values = pair_visitation(mdp, self.policy).ravel(), evaluate(mdp, self.policy)
        self.q, self.advantage = values.q.ravel(), values.advantage.ravel()
        # A squared return obeys Bellman's equation too.
        squares = evaluate(MDP(mdp.P, mdp.r * (2 * values.q - mdp.r), mdp.gamma), self.policy)
        self.q_variance = squares.q.ravel() - self.q**2
        self.advantage_variance = 2 * (squares.q + squares.v[:, None]).ravel() - self.advantage**2

    def tally(self, samples: Samples) -> tuple[Any, Any]:
        """How often each pair came up, and the sum of its estimates."""
        pair = samples.states * self.mdp.n_actions + samples.actions
        return np.bincount(pair, minlength=self.q.size), np.bincount(
            pair, samples.estimates, self.q.size
        )

    def frequency_strain(self, samples: Samples) -> float:
        """Test each pair, and all those that the walk favours over ``nu`` together."""
        counts, favoured = self.tally(samples)[0], self.pairs > self.nu.ravel()
        seen, p = np.append(counts, counts @ favoured), np.append(self.pairs, self.pairs @ favoured)
        return strain(seen - counts.sum() * p, counts.sum() * p * (1 - p), 1)

    def estimate_strain(self, samples: Samples, advantage: bool = False) -> float:
        """Test each pair, and all together with the sign of their targets."""
        mean, variance = (
            (self.advantage, self.advantage_variance) if advantage else (self.q, self.q_variance)
        )
        counts, sums = self.tally(samples)
        errors, spread = sums - counts * mean, counts * variance
        tail = (4 if advantage else 2) * self.mdp.horizon
        return strain(
            np.append(errors, errors @ np.sign(mean)), np.append(spread, spread.sum()), tail
        )


@theorem(Q_SAMPLER, "Q̂ is unbiased at every pair", "evidence")
def samplers_unbiased(mdp: MDP, *, count: int | None = None, seed: int = 0) -> Result:
    """Test Algorithms 1 and 3 under a random policy, and show that an offset of one step fails.

    ``count`` is the number of samples of each; by default, what ten million transitions give.
    """
    mdp, h = as_mdp(mdp).normalized(), mdp.horizon
    require(mdp.r.size <= MAX_PAIRS, f"these checks take up to {MAX_PAIRS:,} pairs")
    if count is None:
        count = int(_TRANSITIONS / (2 * max(h, 10)))
        require(count >= 100, "the horizon is too long for the work budget; give count to insist")
    exact, count = _Exact(mdp, seed), as_count("count", count, at_least=1)
    q = sample_q(mdp, exact.policy, count=count, seed=seed)
    advantage = sample_advantage(mdp, exact.policy, count=count, seed=seed + 1)
    length = strain(q.transitions - count * (2 * h - 1), count * 2 * mdp.gamma * h**2, 2 * h)
    checks = [
        claim.evidence(name, measured, 1, sampled=True, reason=_UNITS)
        for claim, name, measured in (
            (Q_SAMPLER, "Q̂ is unbiased at every pair", exact.estimate_strain(q)),
            (Q_SAMPLER, "pairs follow d^π_ν", exact.frequency_strain(q)),
            (Q_SAMPLER, "a sample takes 2h − 1 actions on average", length),
            (
                ADVANTAGE_SAMPLER,
                "Â is unbiased at every pair",
                exact.estimate_strain(advantage, True),
            ),
            (ADVANTAGE_SAMPLER, "pairs follow d^π_ν", exact.frequency_strain(advantage)),
        )
    ]

    def means(samples: Samples, truth: Array, title: str, name: str) -> Panel:
        counts, sums = exact.tally(samples)
        shown = np.argsort(-counts)[: min(200, np.count_nonzero(counts))]
        points = Curve(
            "the most visited pairs", truth[shown], sums[shown] / counts[shown], "points"
        )
        return against_diagonal(title, f"exact {name}", "mean estimate", points)

    panels = [
        means(q, exact.q, "Algorithm 1", "Q"),
        means(advantage, exact.advantage, "Algorithm 3", "advantage"),
    ]
    return Result([*checks, *_offsets(seed)], panels, values={"samples": count})


def _offsets(seed: int) -> list[Check]:
    exact, count = _Exact(garnet(), 0), 200_000
    mdp, policy = exact.mdp, exact.policy
    late = sample_q(
        mdp, policy, count=count, nu=second_state(mdp, exact.nu)[:, None] * policy, seed=seed
    )
    right = sample_q(mdp, policy, count=count, seed=seed)
    early = right._replace(
        estimates=right.estimates * (as_generator(seed).random(count) < mdp.gamma)
    )
    return [
        Q_SAMPLER.control(name, measured, 1, sampled=True, reason=f"on a five-state MDP, {_UNITS}")
        for name, measured in (
            ("never accepting the first pair fails the test", exact.frequency_strain(late)),
            ("tossing the coin before the first reward fails it", exact.estimate_strain(early)),
        )
    ]


def chain_zero_gradients(
    *, lengths: Sequence[int] = range(2, 17, 2), count: int = 100_000, seed: int = 0
) -> Result:
    """Remark 4.1: on the chain, a sampled gradient ``h * score * Q̂`` is almost always exactly 0."""
    seen, chances = [], []
    for mdp in (chain(length=H) for H in lengths):
        policy = mdp.uniform_policy()
        nu = mdp.rho[:, None] * policy
        seen.append(
            np.count_nonzero(sample_q(mdp, policy, count=count, nu=nu, seed=seed).estimates)
        )
        # The last state pays h in all, so Q / h is the chance of getting there.
        chances.append(
            (pair_visitation(mdp, policy, nu) * evaluate(mdp, policy).q).sum() / mdp.horizon
        )
    remark, expected = agarwal("Remark 4.1"), count * np.array(chances)
    checks = [
        remark.bound(
            "chance of a non-zero gradient, against (H + 1)² / 3^H",
            chances,
            [(H + 1) ** 2 / 3**H for H in lengths],
            trivial=1,
        ),
        remark.evidence(
            "sampled gradients are non-zero that often",
            strain(seen - expected, expected, 1),
            1,
            sampled=True,
            reason=_UNITS,
        ),
    ]
    curves = [
        Curve("exact chance", lengths, chances),
        Curve("share of the samples", lengths, np.array(seen) / count, "points"),
        Curve("one sample in all", lengths, 1 / count, "guide"),
    ]
    panel = Panel(
        "Remark 4.1: gradients that are not zero",
        "chain length H",
        "probability",
        curves,
        xscale="linear",
    )
    return Result(checks, [panel])


def simulator_learning(
    simulator: Simulator,
    features: Any,
    *,
    radius: float,
    eta: float,
    steps: int = 4,
    batch: int = 600,
    episodes: int = 1000,
    seed: int = 0,
) -> Result:
    """Assumption 6.3 is enough: run Q-NPG and NPG on a simulator, with least-squares critics.

    Three iterates of each are scored on ``episodes`` fresh returns.
    """
    claim, policies, checks, curves = agarwal("Assumption 6.3"), as_policy_class(features), [], []
    for method in (q_npg, compatible_npg):
        run = method(
            simulator,
            policies,
            radius=radius,
            eta=eta,
            steps=steps,
            batch=batch,
            critic=least_squares_critic,
            record=[steps // 2],
            seed=seed,
        )
        returns = np.transpose(
            [
                sample_returns(
                    simulator, policy_function(policies, theta), count=episodes, seed=seed + 1 + k
                )
                for k, theta in enumerate(run.thetas)
            ]
        )
        name = f"{run.label} improves the policy from episodes alone"
        loss = float(confidence_interval(returns[:, 0] - returns[:, -1])[2])
        checks.append(
            claim.evidence(
                name, loss, 0, sampled=True, reason="the 95% limit of the first value less the last"
            )
            if loss <= 0
            else claim.inapplicable(name, "no clear gain within these samples", "evidence")
        )
        mean, low, high = confidence_interval(returns)
        curves.append(
            Curve(run.label, run.iterations.astype(str), mean, "marked", low=low, high=high)
        )
    panel = linear_panel("Learning from a simulator", "iteration t", "estimated value", curves)
    return Result(checks, [panel])
