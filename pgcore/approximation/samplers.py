"""Algorithms 1 and 3: a pair from ``d^pi_nu``, with an unbiased estimate of its Q or advantage.

Both are two walks. A walk visits a pair, stops there with probability ``1 - gamma``, and otherwise
moves on under the policy. The first walk starts from ``nu`` and ends at the sampled pair. The
second starts there and adds up its rewards, undiscounted.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from pgcore.mdp import validation
from pgcore.mdp.model import MDP
from pgcore.mdp.sampling import (
    AliasTable,
    Dynamics,
    Stream,
    alias_table,
    categorical,
    dynamics,
    random_bits,
    stream_for,
    uniform,
)
from pgcore.numerics.inputs import (
    Array,
    Indices,
    as_callable,
    as_count,
    as_distribution,
    as_generator,
    as_number,
    limit_dense,
)
from pgcore.numerics.jit import kernel, with_kernel_methods

__all__ = ["Samples", "Simulator", "sample_advantage", "sample_q", "sample_returns"]

# Episodes are stepped together in blocks, which fit the cache and keep memory constant.
_BLOCK = 4096
_MAX_BLOCK_TRANSITIONS = 2**25


@runtime_checkable
class Simulator(Protocol):
    """The episodic oracle of Assumption 6.3. A state may be any object; actions count from 0.

    ``step`` is only ever given the state that was returned last, so a simulator may keep its own.
    """

    gamma: float

    def restart(self, rng: np.random.Generator) -> tuple[Any, int]:
        """Draw a state and an action from ``nu``."""

    def step(self, state: Any, action: int, rng: np.random.Generator) -> tuple[float, Any]:
        """Take the action, and return the reward and the next state."""


class Samples(NamedTuple):
    """Independent pairs from ``d^pi_nu``, their estimates, and how many actions were taken."""

    states: Any
    actions: Indices
    estimates: Array
    transitions: int


def sample_q(
    source: MDP | Simulator, policy: Any, *, count: int, nu: ArrayLike | None = None, seed: int = 0
) -> Samples:
    """Algorithm 1, ``count`` times. A sample takes ``2/(1 - gamma) - 1`` actions on average.

    Parameters
    ----------
    source
        An MDP or a `Simulator`.
    policy
        ``policy[s, a]`` for an MDP; for a simulator, a function from a state to probabilities.
    nu
        ``nu[s, a]``, where an MDP restarts; uniform by default. A simulator has its own.

    Examples
    --------
    >>> import pgcore as pg
    >>> bandit = pg.examples.bandit(rewards=[1, 1], gamma=0.75)
    >>> round(pg.sample_q(bandit, [[0.5, 0.5]], count=10_000).estimates.mean())
    4
    """
    return _sample(source, policy, count, nu, seed, advantage=False)


def sample_advantage(
    source: MDP | Simulator, policy: Any, *, count: int, nu: ArrayLike | None = None, seed: int = 0
) -> Samples:
    """Algorithm 3, ``count`` times, with the arguments of `sample_q`.

    A fair coin decides between twice the sampled pair's return, and minus twice the return of a
    fresh action in its state.
    """
    return _sample(source, policy, count, nu, seed, advantage=True)


def sample_returns(
    simulator: Simulator, policy: Callable[[Any], ArrayLike], *, count: int, seed: int = 0
) -> Array:
    """Unbiased estimates of a policy's value, from the states that a simulator restarts in."""
    episodes = SimulatedEpisodes(simulator, seed)
    episodes.follow(policy)
    return np.array([episodes.value() for _ in range(as_count("count", count, at_least=1))])


@with_kernel_methods
class Episodes(NamedTuple):
    """The compiled sampler of an MDP."""

    world: Dynamics
    restarts: AliasTable
    choices: AliasTable
    gamma: float
    stream: Stream
    block: int

    @classmethod
    def allocate(cls, mdp: MDP, nu: Array, seed: int) -> "Episodes":
        tables = dynamics(mdp), alias_table(nu.ravel()), alias_table(mdp.uniform_policy())
        block = int(np.clip(_MAX_BLOCK_TRANSITIONS / mdp.horizon, 1, _BLOCK))
        return cls(*tables, mdp.gamma, stream_for(seed), block)

    def follow(self, policy: Array) -> None:
        self.choices.refill(policy.ravel())

    def draw(self, count: int, advantage: bool) -> Samples:
        pairs, estimates, transitions = self.pairs(count, advantage)
        states, actions = np.divmod(pairs.astype(int), self.world.r.shape[1])
        return Samples(states, actions, estimates, transitions)

    @kernel
    def pairs(self, count: int, advantage: bool) -> tuple[Indices, Array, int]:
        """Indices ``s*A + a``, their estimates, and the transitions used."""
        A, firsts = self.world.r.shape[1], np.empty(count, np.uint32)
        for k in range(count):
            firsts[k] = self.restarts.draw(0, self.stream)
        sampled, _, moves = _walk(self, firsts)
        factors = np.empty(count)
        for k in range(count):
            firsts[k], factors[k] = sampled[k], 1.0
            if advantage:
                s, tails = sampled[k] // np.uint32(A), uniform(self.stream) < 0.5
                fresh = s * A + self.choices.draw(s, self.stream)
                firsts[k], factors[k] = fresh if tails else sampled[k], 2.0 - 4.0 * tails
        _, sums, more = _walk(self, firsts)
        for k in range(count):
            sums[k] *= factors[k]
        return sampled, sums, moves + more + count  # a return's last action is taken too


@kernel
def _walk(self: Any, pairs: Indices) -> tuple[Indices, Array, int]:
    """Walk from each of ``pairs``, using them up: the last pairs, summed rewards, and moves."""
    successors, choices, stream = self.world.successors, self.choices, self.stream
    A, rewards, half = np.uint64(self.world.r.shape[1]), self.world.r.reshape(-1), np.uint64(32)
    count, moves, words = len(pairs), 0, np.empty(len(pairs), np.uint64)
    walks, sums = np.empty(count, np.uint32), np.empty(count)
    ends, totals = np.empty(count, np.uint32), np.empty(count)
    for i in range(count):
        walks[i], sums[i] = i, rewards[pairs[i]]
    # The coins of all the walks form one sequence, so skip straight to the next that says stop.
    spacing, skip = 1 / math.log(self.gamma), -1
    while count:
        i = count - 1
        while True:
            if skip < 0:
                skip = int(math.log(1 - uniform(stream)) * spacing)
            if skip > i:
                skip -= i + 1
                break
            i, count, skip = i - skip, count - 1, -1
            ends[walks[i]], totals[walks[i]] = pairs[i], sums[i]
            walks[i], pairs[i], sums[i] = walks[count], pairs[count], sums[count]
            i -= 1
        # Two short loops overlap more memory reads than one long one. Each uses half a word.
        for k in range(count):
            words[k] = random_bits(stream)
            pairs[k] = successors.pick(pairs[k], words[k] >> half << half)
        for k in range(count):
            first = np.uint64(pairs[k]) * A
            pairs[k] = pair = first + choices.among(first, A, words[k] << half)
            sums[k] += rewards[pair]
        moves += count
    return ends, totals, moves


class SimulatedEpisodes:
    """The sampler of a reader's simulator, one episode at a time."""

    block = 256

    def __init__(self, simulator: Simulator, seed: int) -> None:
        if not isinstance(simulator, Simulator):
            raise ValueError(
                "expected an MDP, or a simulator with gamma, restart(rng) and "
                f"step(state, action, rng), not {simulator!r:.60}"
            )
        self.simulator, self.gamma = simulator, validation.discount(simulator.gamma)
        self.rng, self.transitions = as_generator(seed), 0
        self.stream = stream_for(int(self.rng.integers(2**62)))

    def follow(self, policy: Callable[[Any], ArrayLike]) -> None:
        self.policy = as_callable("a simulator's policy", policy)
        self.n_actions = np.size(policy(self.restart_state()))

    def restart_state(self) -> Any:
        return _two("restart", "(state, action)", self.simulator.restart(self.rng))[0]

    def draw(self, count: int, advantage: bool) -> Samples:
        before = self.transitions
        states, actions, estimates = zip(*(self._one(advantage) for _ in range(count)), strict=True)
        return Samples(
            list(states), np.array(actions), np.array(estimates), self.transitions - before
        )

    def value(self) -> float:
        state = self.restart_state()
        return self._return(state, self._choose(state))

    def _one(self, advantage: bool) -> tuple[Any, int, float]:
        state, action = self.simulator.restart(self.rng)
        action = as_count("the action that restart returns", action, at_most=self.n_actions - 1)
        while uniform(self.stream) < self.gamma:
            _, state = self._act(state, action)
            action = self._choose(state)
        # A simulator may change its state in place.
        sampled = deepcopy(state)
        if not advantage:
            return sampled, action, self._return(state, action)
        if uniform(self.stream) < 0.5:
            return sampled, action, -2 * self._return(state, self._choose(state))
        return sampled, action, 2 * self._return(state, action)

    def _return(self, state: Any, action: int) -> float:
        total, state = self._act(state, action)
        while uniform(self.stream) < self.gamma:
            reward, state = self._act(state, self._choose(state))
            total += reward
        return total

    def _act(self, state: Any, action: int) -> tuple[float, Any]:
        self.transitions += 1
        reward, state = _two(
            "step", "(reward, state)", self.simulator.step(state, action, self.rng)
        )
        return as_number("the reward that step returns", reward), state

    def _choose(self, state: Any) -> int:
        probabilities = as_distribution("policy", self.policy(state), (self.n_actions,))
        return categorical(probabilities, self.stream)


def as_restarts(mdp: MDP, nu: ArrayLike | None) -> Array:
    """Validate ``nu[s, a]``; ``None`` means the uniform distribution."""
    return (
        np.full(mdp.shape, 1 / mdp.r.size) if nu is None else as_distribution("nu", nu, mdp.shape)
    )


def episodes_of(source: Any, nu: ArrayLike | None, seed: int) -> Any:
    """The sampler of an MDP or a simulator."""
    if isinstance(source, MDP):
        return Episodes.allocate(source, as_restarts(source, nu), seed)
    episodes = SimulatedEpisodes(source, seed)
    if nu is not None:
        raise ValueError("nu is for an MDP: a simulator's restart method is its nu")
    return episodes


def _sample(source: Any, policy: Any, count: int, nu: Any, seed: int, advantage: bool) -> Samples:
    count, episodes = as_count("count", count, at_least=1), episodes_of(source, nu, seed)
    limit_dense("Keeping every sample", count, 3)
    finite = isinstance(source, MDP)
    episodes.follow(source.as_policy(policy) if finite else policy)
    sizes = (min(episodes.block, count - done) for done in range(0, count, episodes.block))
    states, actions, estimates, used = zip(
        *(episodes.draw(n, advantage) for n in sizes), strict=True
    )
    joined = np.concatenate(states) if finite else [state for block in states for state in block]
    return Samples(joined, np.concatenate(actions), np.concatenate(estimates), sum(used))


def _two(method: str, expected: str, result: Any) -> Any:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ValueError(f"a simulator's {method} must return {expected}, not {result!r:.60}")
    return result
