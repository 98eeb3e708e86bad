"""The proof of Theorem 6.1, one inequality at a time."""

import math
from typing import Unpack

import numpy as np
from scipy.special import log_softmax

from pgcore.approximation.critics import Critic, least_squares_critic
from pgcore.approximation.errors import Iterate
from pgcore.mdp.model import MDP
from pgcore.theorems.approximation.agnostic import Q_NPG, terms_of
from pgcore.theorems.approximation.bounds import error_term
from pgcore.theorems.approximation.instance import Choices, instance_of
from pgcore.theorems.hypotheses import require, theorem
from pgcore.theorems.ladder import ladder
from pgcore.theorems.result import Result

__all__ = ["q_npg_proof_steps"]


@theorem(Q_NPG, "the steps of the proof")
def q_npg_proof_steps(
    mdp: MDP,
    *,
    steps: int | None = None,
    batch: int | None = 2000,
    critic: Critic = least_squares_critic,
    **choices: Unpack[Choices],
) -> Result:
    """Climb from one run's smallest gap to Theorem 6.1's bound.

    The options are those of `q_npg_agnostic`, but the run is sampled by default, so that the steps
    that handle the estimation error have something to lose.
    """
    at = instance_of(mdp, centred=False, **choices)
    require(at.setting.features is not None, "Theorem 6.1 concerns log-linear policies")
    measured = at.measure(at.steps(steps, batch, runs=2), batch=batch, critic=critic)
    run, against, terms, h = measured.run, measured.against, terms_of(measured), at.mdp.horizon

    def by_jensen(it: Iterate) -> float:
        measures = against.pairs.ravel(), (against.states[:, None] * it.policy).ravel()
        errors = it.targets - it.best, it.best - it.taken
        return sum(math.sqrt(weights @ error**2) for weights in measures for error in errors)

    gap, error, jensen, bias, far, near, on_policy, excess = measured.series(
        "gap",
        "regret_error",
        by_jensen,
        lambda it: it.loss(against.d_star),
        lambda it: against.d_star @ (it.best - it.taken) ** 2,
        lambda it: at.setting.nu.ravel() @ (it.best - it.taken) ** 2,
        lambda it: it.visited @ (it.best - it.taken) ** 2,
        "excess_risk",
    )
    first, last = (log_softmax(at.setting.logits(theta), axis=1) for theta in run.thetas[[0, -1]])
    fall_in_kl = (against.pairs * (last - first)).sum() / (run.eta * run.steps)
    curvature = run.eta * at.beta * (run.directions**2).sum(axis=1).mean() / 2
    transfer, regret = error_term(at, bias).mean(), terms.optimization

    def with_estimation(squared_error: np.ndarray) -> float:
        return regret + transfer + error_term(at, squared_error).mean()

    rungs = {
        "smallest gap": gap.min(),
        "a minimum is at most the mean": gap.mean(),
        "log π is B²-smooth": h * (fall_in_kl + curvature + error.mean()),
        "the fall in KL is at most log A": h
        * (math.log(at.mdp.n_actions) / (run.eta * run.steps) + curvature + error.mean()),
        "‖w‖ is at most W": regret + h * error.mean(),
        "errors become root mean squares": regret + h * jensen.mean(),
        "actions become uniform, at a factor A": with_estimation(far),
        "κ carries the error from d* to ν": with_estimation(terms.kappa * near),
        "d_t is at least (1 − γ) ν": with_estimation(terms.kappa * h * on_policy),
        "w* is optimal in the ball": with_estimation(terms.kappa * h * excess),
        "each error takes its worst step": terms.bound,
    }
    # An error at rounding level comes back through a square root.
    noise = at.noise + (
        1e-9 if terms.eps_stat else error_term(at, 1e-14 * h**3 * (1 + terms.kappa))
    )
    return ladder(Q_NPG, rungs, noise=noise + 1e-10 * h**2, sampled=batch is not None, run=run)
