"""Gymnasium's tabular environments as MDPs."""

import warnings
from typing import Any

import gymnasium
import numpy as np
from scipy import sparse

from pgcore.mdp.model import MDP


def read_environment(name: str, gamma: float, options: dict[str, Any]) -> MDP:
    """The model of a registered environment, with its own state numbers and start distribution.

    A transition marked ``terminated`` leads to a state that absorbs and pays nothing. Where its
    listed successor is not such a state, it leads to one that is appended last.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            environment: Any = gymnasium.make(name, **options).unwrapped
    except (gymnasium.error.Error, ImportError, KeyError, TypeError) as error:
        raise ValueError(f"Gymnasium cannot make {name!r}: {error}") from None
    if not hasattr(environment, "P") or not hasattr(environment, "initial_state_distrib"):
        raise ValueError(
            f"{name} publishes no transition table; FrozenLake-v1, CliffWalking-v1 and Taxi-v4 do"
        )
    if getattr(environment, "fickle_passenger", False):
        raise ValueError("Taxi's transition table leaves out the fickle passenger")
    table, rho = environment.P, environment.initial_state_distrib
    S, A = len(table), len(table[0])
    absorbs = [
        all(to == s and pay == 0 for outcomes in table[s].values() for _, to, pay, _ in outcomes)
        for s in range(S)
    ]
    entries = [
        (s * A + a, S if terminated and not absorbs[to] else to, probability, pay)
        for s in range(S)
        for a in range(A)
        for probability, to, pay, terminated in table[s][a]
    ]
    if any(to == S for _, to, _, _ in entries):
        entries += [(S * A + a, S, 1.0, 0.0) for a in range(A)]
        S, rho = S + 1, np.append(rho, 0)
    rows, successors, probabilities, rewards = map(np.array, zip(*entries, strict=True))
    P = sparse.csr_array((probabilities, (rows, successors)), shape=(S * A, S))
    r = np.bincount(rows, probabilities * rewards, S * A).reshape(S, A)
    return MDP(P, r, gamma, rho)
