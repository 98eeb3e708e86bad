"""The bounds of Section 6, each as its equation. Rewards lie in [0, 1]."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgcore.approximation.critics import gradient_bound
from pgcore.numerics.inputs import Array
from pgcore.theorems.approximation.instance import Instance


def regret_bound(at: Instance, eta: float, steps: ArrayLike) -> Array:
    """Lemma 6.2: ``log A / (eta T) + eta beta W^2 / 2``."""
    return math.log(at.mdp.n_actions) / (eta * np.asarray(steps)) + eta * at.beta * at.radius**2 / 2


def error_term(at: Instance, squared_error: Any) -> Any:
    """What a squared error under ``d*`` adds to the gap: ``h sqrt(4 A e)``, or ``h sqrt(e)``."""
    return at.mdp.horizon * np.sqrt(
        (1 if at.setting.centred else 4 * at.mdp.n_actions) * squared_error
    )


def estimation_term(at: Instance, kappa: Any, excess_risk: Any) -> Any:
    """Theorems 6.1 and 6.2 bound the gap by ``h`` regrets, this, and ``error_term(eps_bias)``."""
    return error_term(at, kappa * at.mdp.horizon * excess_risk)


def approximation_term(at: Instance, density_ratio: float, eps_approx: float) -> float:
    """What Corollary 6.1 puts in the place of ``error_term(eps_bias)``."""
    if math.isinf(density_ratio):
        return math.inf
    return error_term(at, at.mdp.horizon * density_ratio * eps_approx)


def sgd_risk(at: Instance, batch: ArrayLike) -> Array:
    """The excess risk that Theorem E.3 guarantees for Algorithm 2 or 4.

    The paper's ``G W / sqrt(N)`` gains a factor ``1 + gamma/2`` for Q-NPG, since only the mean
    square of a return is bounded, and a term ``G W / N``, since the first iterate is not averaged.
    """
    centred, N = at.setting.centred, np.asarray(batch, dtype=float)
    B = math.sqrt(at.beta) * (2 if centred else 1)
    GW = gradient_bound(B, at.radius, at.mdp.horizon, centred) * at.radius
    return (1 if centred else 1 + at.mdp.gamma / 2) * GW / np.sqrt(N) + GW / N
