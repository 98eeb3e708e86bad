"""A small MDP that controls in several sections use."""

import numpy as np
from numpy.typing import ArrayLike

from pgcore.mdp.model import MDP


def separate_states(r: ArrayLike, gamma: float) -> MDP:
    """Each state is its own bandit, so only ``mu`` can bring visits to it. ``rho`` is state 0."""
    S, A = np.shape(r)
    return MDP(np.eye(S)[:, None].repeat(A, axis=1), r, gamma, np.eye(S)[0])
