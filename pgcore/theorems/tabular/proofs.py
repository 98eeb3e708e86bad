"""Where three proofs lose: each inequality in turn, evaluated on one run."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgcore.gradient.constants import softmax_smoothness
from pgcore.gradient.methods import log_barrier_pg, npg, projected_pg
from pgcore.gradient.run import Run
from pgcore.mdp.evaluation import optimal_visitation
from pgcore.mdp.model import MDP
from pgcore.mdp.solving import solve
from pgcore.numerics.inputs import EPSILON, Array, as_count
from pgcore.numerics.simplex import softmax
from pgcore.theorems.hypotheses import (
    BUDGET,
    affordable_steps,
    finite_mismatch,
    require,
    starting_gap,
    theorem,
    value_noise,
)
from pgcore.theorems.ladder import ladder
from pgcore.theorems.result import Result
from pgcore.theorems.tabular import barrier, projected
from pgcore.theorems.tabular.bounds import (
    barrier_iterations,
    mapping_bound,
    npg_bound,
    projected_bound,
    stationarity_bound,
    stationary_slope,
)
from pgcore.theorems.tabular.npg import RATE as NPG_RATE
from pgcore.theorems.tabular.npg import divergence
from pgcore.theorems.tabular.tracing import steps_at

__all__ = ["barrier_proof_steps", "npg_proof_steps", "projected_proof_steps"]

_NAME = "each step of the proof"


def _every_step(
    method: Callable[..., Any], mdp: MDP, steps: int | None, most: int, **options: Any
) -> tuple[Run, Array]:
    """A run that keeps every iterate; by default it stops once a tenth of the gap is left."""
    first_gap = starting_gap(mdp)
    require(first_gap > 100 * value_noise(mdp), "the uniform policy is already optimal")
    if steps is None:
        most = max(2, min(affordable_steps(mdp, most), 5_000_000 // mdp.r.size))
        steps = max(2, method(mdp, steps=most, tol=first_gap / 10, **options).steps)
    steps = as_count("steps", steps, at_least=2)
    run = method(mdp, steps=steps, record=np.arange(steps), keep=True, **options)
    return run, run.thetas


@theorem(NPG_RATE, _NAME)
def npg_proof_steps(mdp: MDP, *, steps: int | None = None, eta: float | None = None) -> Result:
    """Theorem 5.3's proof, from the last gap up to the bound."""
    run, thetas = _every_step(npg, mdp, steps, 300_000, eta=eta)
    T, eta = run.steps, run.eta
    first, last = divergence(mdp, thetas[[0, -1]])
    ends = steps_at(mdp, softmax(thetas[[0, -1]]), None)
    value_gain = mdp.horizon * (ends.v[1] - ends.v[0]) @ optimal_visitation(mdp)
    rungs = {
        "measured gap": run.gap[-1],
        "the last gap is below the average": run.gap[:-1].mean(),
        "Lemma 5.2 bounds log Z by the gain": ((first - last) / eta + value_gain) / T,
        "drop the final KL": (first / eta + value_gain) / T,
        "the gain in value is at most h": float(npg_bound(mdp, eta, T)),
    }
    return ladder(
        NPG_RATE, rungs, noise=mdp.horizon * value_noise(mdp) + 64 * EPSILON / eta, run=run
    )


@theorem(projected.RATE, _NAME)
def projected_proof_steps(
    mdp: MDP, *, steps: int | None = None, mu: ArrayLike | None = None
) -> Result:
    """Theorem 4.1's proof, at the iterate that follows the shortest step."""
    require(mdp.gamma > 0, projected.NEEDS_DISCOUNT)
    coefficient = finite_mismatch(mdp, mu)
    run, policies = _every_step(projected_pg, mdp, steps, 300_000, mu=mu)
    lengths = np.linalg.norm(np.diff(policies, axis=0), axis=(1, 2))
    require(lengths.min() > 1e4 * EPSILON, "a step of this run is too short to measure")
    policy = policies[np.argmax(lengths <= lengths.min() * (1 + 1e-6)) + 1]
    _, ratio, slope = projected.domination_sides(mdp, policy, mu)
    loose, diameter = mdp.horizon * coefficient, 2 * math.sqrt(mdp.n_states)

    def through_mapping(norm: ArrayLike) -> float:
        return loose * diameter * float(stationarity_bound(mdp, run.eta, norm))

    rungs = {
        "measured best gap": run.gap.min(),
        "Lemma 4.1: gradient domination": ratio * slope,
        "visitation is at least (1 − γ) μ": loose * slope,
        "policies are within 2√S of each other": loose
        * diameter
        * projected.stationarity(policy, projected.feasible_gradient(mdp, policy, mu)),
        "Proposition B.1": through_mapping(lengths.min() / run.eta),
        "Theorem E.1 bounds the shortest step": through_mapping(
            mapping_bound(mdp, policies[0], mu, run.steps)
        ),
        "the first gap is at most h": float(projected_bound(mdp, coefficient, run.steps)),
    }
    return ladder(projected.RATE, rungs, noise=value_noise(mdp), run=run)


@theorem(barrier.RATE, _NAME)
def barrier_proof_steps(
    mdp: MDP, *, epsilon: float | None = None, mu: ArrayLike | None = None, budget: int = 3 * BUDGET
) -> Result:
    """Corollary 5.1's proof, in steps. The second rung is read off a grid, to within 4%."""
    epsilon, coefficient, lam = barrier.corollary_settings(mdp, epsilon, mu)
    steps, threshold = affordable_steps(mdp, budget), stationary_slope(mdp, lam)
    run = log_barrier_pg(mdp, lam=lam, mu=mu, steps=steps, tol=epsilon)
    require(run.gap[-1] <= epsilon, f"reaching ε needs more than {steps:,} steps")
    theta, settled = run.theta, run.steps
    while np.linalg.norm(barrier.barrier_objective(mdp, theta, mu, lam)[1]) > threshold:
        require(settled < steps, f"a stationary point needs more than {steps:,} steps")
        more = settled // 30 + 1
        theta = log_barrier_pg(mdp, lam=lam, mu=mu, steps=more, init_logits=theta, record=[]).theta
        settled += more
    headroom = (
        solve(mdp).v @ mdp.as_start(mu)
        - barrier.barrier_objective(mdp, np.zeros(mdp.shape), mu, lam)[0]
    )
    per_unit = 2 * softmax_smoothness(mdp, lam) / threshold**2
    rungs: dict[str, float] = {
        "measured steps to ε": run.steps,
        "Theorem 5.2 waits for a small gradient": settled,
        "each step gains only ‖∇L‖²/(2β)": per_unit * float(headroom),
        "the first gap is at most h": per_unit * mdp.horizon * mdp.span,
        "β is at most 10h³": barrier_iterations(mdp, epsilon, coefficient),
    }
    return ladder(barrier.RATE, rungs, run=run)
