"""Appendices D and E: smoothness constants against real Hessians, and facts on projected steps."""

import numpy as np

from pgcore.gradient.constants import direct_smoothness, softmax_smoothness
from pgcore.gradient.derivatives import direct_hessian, softmax_hessian
from pgcore.mdp.examples import bandit
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, as_generator, as_number
from pgcore.numerics.simplex import softmax
from pgcore.regularizers import Simplex
from pgcore.theorems.checks import agarwal
from pgcore.theorems.hypotheses import BUDGET, affordable_steps, require, theorem, value_noise
from pgcore.theorems.result import Curve, Panel, Result
from pgcore.theorems.tabular.bounds import mapping_bound, stationarity_bound
from pgcore.theorems.tabular.projected import feasible_gradient, mapping_norms, trace_projected
from pgcore.theorems.tabular.tracing import random_logits

__all__ = ["projected_ascent_facts", "smoothness"]

DIRECT, SOFTMAX = agarwal("Lemma D.3"), agarwal("Lemma D.4")
ASCENT, NORMAL_CONE = agarwal("Theorem E.1"), agarwal("Theorem E.2")
_MAX_PAIRS = 600


def curvature(hessian: Array) -> float:
    """The operator norm of a symmetric matrix."""
    return float(np.abs(np.linalg.eigvalsh(hessian)).max())


def of_an_average(payoffs: Array, logits: Array) -> tuple[float, float]:
    """Lemma D.1's two sides. With no discount, a bandit's value is a softmax average."""
    hessian = softmax_hessian(bandit(rewards=payoffs, gamma=0), [logits])
    return curvature(hessian), 5 * np.abs(payoffs).max()


def along_a_line(mdp: MDP, theta: Array, hessian: Array) -> tuple[float, float]:
    """Lemma D.2's two sides, along the most curved direction of the logits."""
    sizes, axes = np.linalg.eigh(hessian)
    u, policy = axes[:, np.abs(sizes).argmax()].reshape(mdp.shape), softmax(theta)
    centred = u - (policy * u).sum(axis=1, keepdims=True)
    speed = policy * centred
    bend = policy * (centred**2 - (speed * centred).sum(axis=1, keepdims=True))
    c1, c2 = (np.abs(rate).sum(axis=1).max() for rate in (speed, bend))
    return np.abs(sizes).max(), c2 * mdp.horizon**2 + 2 * mdp.gamma * c1**2 * mdp.horizon**3


@theorem(DIRECT, "‖∇²V‖ ≤ 2γAh³ in the probabilities")
def smoothness(mdp: MDP, *, lam: float = 0.1, seed: int = 0) -> Result:
    """Lemmas D.1 to D.4 at random policies, with the rewards scaled into [0, 1]."""
    require(mdp.r.size <= _MAX_PAIRS, f"Hessians are examined up to {_MAX_PAIRS} pairs")
    mdp, lam = mdp.normalized(), as_number("lam", lam, at_least=0)
    thetas = random_logits(mdp, 30 if mdp.r.size <= 100 else 6, seed)
    direct = [curvature(direct_hessian(mdp, softmax(theta))) for theta in thetas]
    hessians = [softmax_hessian(mdp, theta) for theta in thetas]
    barrier = [curvature(softmax_hessian(mdp, theta, lam=lam)) for theta in thetas]
    lines = np.array([along_a_line(mdp, *pair) for pair in zip(thetas, hessians, strict=True)])
    payoffs = as_generator(seed).uniform(-1, 1, mdp.n_actions)
    averages = np.array([of_an_average(payoffs, theta[0]) for theta in thetas])
    constant = bandit(rewards=np.ones(mdp.n_actions), gamma=mdp.gamma)
    sharp = curvature(direct_hessian(constant, constant.uniform_policy()))
    noise = mdp.horizon * value_noise(mdp)
    checks = [
        DIRECT.bound("‖∇²V‖ ≤ 2γAh³ in the probabilities", direct, direct_smoothness(mdp)),
        DIRECT.identity(
            "one state with constant rewards attains it", sharp, direct_smoothness(constant)
        ),
        agarwal("Lemma D.1").bound("a softmax average of c is 5‖c‖∞-smooth", *averages.T),
        agarwal("Lemma D.2").bound("|V″| ≤ C₂h² + 2γC₁²h³ along a line", *lines.T, noise=noise),
        SOFTMAX.bound("‖∇²L‖ ≤ 8h³ + 2λ/S in the logits", barrier, softmax_smoothness(mdp, lam)),
    ]
    spread = np.abs(thetas).max(axis=(1, 2))
    ends = [spread.min(), spread.max()]
    curves = [
        Curve("direct", spread, direct, "points", "direct"),
        Curve("2γAh³", ends, direct_smoothness(mdp), "bound", "direct"),
        Curve("softmax with barrier", spread, barrier, "points", "softmax"),
        Curve("8h³ + 2λ/S", ends, softmax_smoothness(mdp, lam), "bound", "softmax"),
    ]
    panel = Panel(
        "Lemmas D.3 and D.4: real curvature",
        "largest logit of the random policy",
        "norm of the Hessian",
        curves,
    )
    return Result(checks, [panel])


@theorem(ASCENT, "the smallest ‖G‖ before step t")
def projected_ascent_facts(mdp: MDP, *, steps: int | None = None) -> Result:
    """Theorems E.1 and E.2, the textbook facts behind Theorem 4.1, on a run of projected ascent."""
    traced = trace_projected(mdp, steps or affordable_steps(mdp, BUDGET // 10), None)
    norms, noise = mapping_norms(traced)
    t = traced.t + 1
    noise = 2 * noise + mdp.horizon * value_noise(mdp)
    # Only traced steps enter this minimum, so it is at least the theorem's.
    smallest, promised = np.minimum.accumulate(norms), mapping_bound(mdp, traced.theta[0], None, t)
    distances = [
        Simplex().residual(policy, feasible_gradient(mdp, policy, None))
        for policy in traced.next_theta
    ]
    checks = [
        ASCENT.bound("the smallest ‖G‖ before step t", smallest, promised, noise=noise),
        ASCENT.bound(
            "V(μ) never falls",
            (traced.now.v - traced.next.v).mean(axis=1).clip(min=0),
            0,
            noise=value_noise(mdp),
        ),
        NORMAL_CONE.bound(
            "∇V(π⁺) is within (1 + ηβ)‖G‖ of the normal cone",
            distances,
            stationarity_bound(mdp, traced.run.eta, norms),
            noise=noise,
        ),
    ]
    curves = [
        Curve("smallest ‖G‖ so far", t, np.where(smallest > noise, smallest, np.nan)),
        Curve("√(2β (V* − V₀)/t)", t, promised, "bound"),
    ]
    panel = Panel("Theorem E.1: the gradient mapping", "iteration t", "‖G‖", curves)
    return Result(checks, [panel], traced.run)
