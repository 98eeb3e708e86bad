"""Where Section 6's printed text needs care: a counterexample, then the repaired statement."""

import numpy as np

from pgcore.approximation.compatible import compatible_npg, q_npg
from pgcore.approximation.critics import gradient_bound
from pgcore.approximation.errors import fit_errors
from pgcore.approximation.samplers import sample_advantage, sample_q
from pgcore.mdp.examples import bandit
from pgcore.theorems.approximation.bounds import sgd_risk
from pgcore.theorems.approximation.compatible import (
    COINCIDE,
    only_the_advantage_fits,
    two_biased_states,
)
from pgcore.theorems.approximation.instance import instance_of
from pgcore.theorems.approximation.sample_complexity import NPG, Q_NPG
from pgcore.theorems.panels import linear_panel
from pgcore.theorems.result import Curve, Panel, Result

__all__ = ["slip_exact_fit", "slip_unbounded_returns"]


def slip_unbounded_returns() -> Result:
    """Corollaries 6.2 and 6.3: a sampled return has no upper bound.

    Printed: the proofs bound every sampled gradient by ``G``, that of Corollary 6.3 because the
    estimated advantage is at most ``2/(1 - gamma)``. A return adds up a geometric number of
    undiscounted rewards, so neither holds. Repair: its mean square is at most ``(1 + gamma) h^2``,
    and Theorem E.3 needs only that. Both conclusions survive, with the constants of `sgd_risk`.
    """
    mdp, count, radius = bandit(rewards=[1, 1], gamma=0.9), 100_000, 1.0
    h, policy = mdp.horizon, mdp.uniform_policy()
    q, advantage = (
        sample(mdp, policy, count=count).estimates for sample in (sample_q, sample_advantage)
    )
    batch = 1000
    at = instance_of(mdp, centred=False, radius=radius)
    risks = [fit_errors(at.run(1, batch=batch, seed=seed)).excess_risk for seed in range(10)]
    reason = "one state in which every action pays 1, γ = 0.9"
    checks = [
        # At w = 0, with features of length 1, a sampled gradient has length 2 Q̂.
        Q_NPG.control(
            "a sampled gradient exceeds G",
            2 * q.max(),
            gradient_bound(1, radius, h, False),
            sampled=True,
            reason=reason,
        ),
        NPG.control(
            "an estimated advantage exceeds 2h", advantage.max(), 2 * h, sampled=True, reason=reason
        ),
        Q_NPG.expectation(
            "repaired: E Q̂² ≤ (1 + γ) h²",
            q[:, None] ** 2,
            (1 + mdp.gamma) * h**2,
            reason="an equality here",
        ),
        Q_NPG.expectation("repaired: the excess risk of Algorithm 2", risks, sgd_risk(at, batch)),
    ]
    levels = np.arange(0, 8 * round(h) + 1)
    curves = [
        Curve("share of returns above the level", levels, (q > levels[:, None]).mean(axis=1)),
        Curve("h, which bounds Q", [h, h], [mdp.gamma ** levels[-1], 1], "guide"),
    ]
    return Result(
        checks, [Panel("Sampled returns exceed h", "level", "share", curves, xscale="linear")]
    )


def slip_exact_fit() -> Result:
    """Remark 6.2: it is the fit of ``Q`` that must be exact.

    Printed: NPG and Q-NPG are equivalent if the compatible function approximation error vanishes,
    a term that Section 6.1 introduces for the fit of the advantage. An exact fit of the advantage
    is not enough. Repair: ask for an exact fit of ``Q``, which gives one of the advantage too.
    No theorem relies on the remark.
    """
    biased, natural, repaired = (
        two_biased_states(q_npg),
        two_biased_states(compatible_npg),
        [two_biased_states(method, state_features=True) for method in (q_npg, compatible_npg)],
    )
    checks = [
        only_the_advantage_fits(),
        COINCIDE.identity(
            "there the advantage is fitted exactly",
            np.sqrt(fit_errors(natural).approximation_error),
            0,
            scale=1,
        ),
        COINCIDE.identity(
            "repaired: with Q fitted exactly, they agree", repaired[0].policy, repaired[1].policy
        ),
    ]
    curves = [
        Curve("Q-NPG", biased.iterations, biased.gap),
        Curve("NPG", natural.iterations, natural.gap),
        Curve("Q-NPG, with a feature for each state", biased.iterations, repaired[0].gap, "points"),
    ]
    panel = linear_panel("An exact advantage is not enough", "iteration t", "gap", curves)
    return Result(checks, [panel])
