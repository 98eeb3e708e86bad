"""Pose each iteration's regression, on an MDP or a simulator, and put it to the critic."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pgcore.approximation.critics import Block, Critic, Regression, descend, sgd_critic, sgd_step
from pgcore.approximation.policies import PolicyClass, as_policy_class, write_centred, write_policy
from pgcore.approximation.regression import Table
from pgcore.approximation.samplers import Episodes, episodes_of
from pgcore.approximation.setting import Setting, initial_smoothness, initial_theta, pair_weight
from pgcore.mdp.model import MDP
from pgcore.numerics.inputs import Array, as_array
from pgcore.numerics.jit import kernel
from pgcore.numerics.vectors import add_multiple, dot

# How many restarts stand in for a simulator's states when its features are sized up.
_PROBES = 64
# Compiled code sees no Ctrl-C, so an iteration with more work than this returns between blocks.
_MAX_COMPILED_WORK = 10**8


@dataclass
class Fitting:
    """What is asked of the critic, whatever the source of the data."""

    centred: bool
    critic: Critic
    radius: float
    batch: int | None
    seed: int


class _Fitter(ABC):
    policies: PolicyClass
    initial: Array
    states: Any
    value_bound: float
    episodes: Any

    def __init__(self, fitting: Fitting) -> None:
        self.fitting, self.transitions = fitting, 0
        self.centred, self.exact = fitting.centred, fitting.batch is None

    def smoothness(self) -> float:
        return initial_smoothness(self.policies, self.initial, self.states)

    def advance(self, theta: Array, eta: float, start: int, stop: int) -> Array:
        """Take sampled steps ``start`` to ``stop - 1`` in place, and return the first direction."""
        for t in range(start, stop):
            w = self.sampled_direction(t, theta)
            theta += eta * w
            if t == start:
                first = w
        return first

    @abstractmethod
    def sampled_direction(self, t: int, theta: Array) -> Array: ...

    def _ask(
        self, t: int, theta: Array, table: Table, blocks: Callable[[], Iterator[Block]]
    ) -> Array:
        regression = Regression(
            t=t,
            theta=theta.copy(),
            radius=self.fitting.radius,
            batch=self.fitting.batch,
            centred=self.centred,
            value_bound=self.value_bound,
            table=table,
            blocks=blocks,
        )
        return as_array("the critic's result", self.fitting.critic(regression), theta.shape)

    def _sampled(self, draw: Callable[[int], tuple[Table, Any, Array, int]]) -> Iterator[Block]:
        batch, block = self.fitting.batch or 0, self.episodes.block
        weights = np.full(min(batch, block), 1 / batch)
        for done in range(0, batch, block):
            table, rows, y, transitions = draw(min(block, batch - done))
            self.transitions += transitions
            yield Block(table, rows, y, weights[: len(y)])


class Fitter(_Fitter):
    """Any policy class and critic on an MDP. For exact fits it has the methods of ``WarmFit``."""

    def __init__(self, mdp: MDP, features: Any, nu: Any, fitting: Fitting) -> None:
        super().__init__(fitting)
        self.setting = setting = Setting(mdp, features, nu, centred=self.centred)
        self.policies, self.initial, self.states = setting.policies, setting.initial, setting.states
        self.n_actions = mdp.n_actions
        self.value_bound = mdp.horizon * max(mdp.span, np.abs(mdp.r).max())
        self.episodes = None if self.exact else episodes_of(mdp, nu, fitting.seed)

    def act(self, theta: Array, policy: Array) -> None:
        policy[:] = self.setting.policy(theta)

    def direction(self, t: int, theta: Array, policy: Array, targets: Array, later: Array) -> Array:
        table = self.setting.table(theta, policy)
        weights = pair_weight(self.setting.mdp.gamma, self.setting.nu, later[:, None], policy)
        whole = Block(table, np.arange(policy.size), targets.flatten(), weights.ravel())
        return self._ask(t, theta, table, lambda: iter([whole]))

    def sampled_direction(self, t: int, theta: Array) -> Array:
        policy = self.setting.policy(theta)
        table = self.setting.table(theta, policy)

        def draw(count: int) -> Any:
            return table, *self.episodes.pairs(count, self.centred)

        self.episodes.follow(policy)
        return self._ask(t, theta, table, partial(self._sampled, draw))

    def advance(self, theta: Array, eta: float, start: int, stop: int) -> Array:
        fitting, table, mdp = self.fitting, self.setting.features, self.setting.mdp
        brief = (fitting.batch or 0) * (2 * mdp.horizon + len(theta) / 16) < _MAX_COMPILED_WORK
        if not (brief and fitting.critic is sgd_critic and isinstance(table, np.ndarray)):
            return super().advance(theta, eta, start, stop)
        features, B = table.reshape(*mdp.shape, -1), math.sqrt(self.policies.smoothness or 0)
        first, transitions = _sampled_ascent(
            self.episodes,
            features,
            theta,
            eta,
            stop - start,
            fitting.batch or 0,
            self.centred,
            B,
            fitting.radius,
            self.value_bound,
        )
        self.transitions += transitions
        return first


@kernel
def _sampled_ascent(
    episodes: Episodes,
    features: Array,
    theta: Array,
    eta: float,
    steps: int,
    batch: int,
    centred: bool,
    B: float,
    radius: float,
    value_bound: float,
) -> tuple[Array, int]:
    """Algorithm 4 if ``centred``, and otherwise Algorithm 2, for dense log-linear features."""
    S, A, d = features.shape
    policy, first, transitions = np.empty((S, A)), np.zeros(d), 0
    regressors = np.empty((S, A, d)) if centred else features
    table = regressors.reshape(S * A, d)
    for t in range(steps):
        write_policy(features, theta, policy)
        episodes.choices.refill(policy.reshape(-1))
        if centred:
            write_centred(features, policy, regressors)
            B = 0.0
            for i in range(S * A):
                B = max(B, math.sqrt(dot(table[i], table[i])))
        alpha = sgd_step(B, radius, value_bound, centred, batch)
        w, total = np.zeros(d), np.zeros(d)
        for done in range(0, batch, episodes.block):
            rows, y, used = episodes.pairs(min(episodes.block, batch - done), centred)
            descend(table, rows, y, alpha, radius, w, total)
            transitions += used
        add_multiple(theta, eta / batch, total)
        add_multiple(first, (t == 0) / batch, total)
    return first, transitions


class SimulatedFitter(_Fitter):
    """The same on a simulator, whose rewards are taken to lie within [0, 1] by default steps."""

    setting = None

    def __init__(self, simulator: Any, features: Any, nu: Any, fitting: Fitting) -> None:
        super().__init__(fitting)
        self.episodes, self.policies = (
            episodes_of(simulator, nu, fitting.seed),
            as_policy_class(features),
        )
        if self.exact:
            raise ValueError("a simulator can only be sampled: give a batch")
        self.states = [self.episodes.restart_state() for _ in range(_PROBES)]
        self.initial = initial_theta(self.policies, self.states)
        self.n_actions = len(policy_function(self.policies, self.initial)(self.states[0]))
        self.value_bound = 1 / (1 - self.episodes.gamma)

    def sampled_direction(self, t: int, theta: Array) -> Array:
        def draw(count: int) -> Any:
            states, actions, y, transitions = self.episodes.draw(count, self.centred)
            table = self.policies.regressors(theta, states, centred=self.centred)
            rows = (np.arange(count) * self.n_actions + actions).astype(np.uint32)
            return table.reshape(-1, len(theta)), rows, y, transitions

        self.episodes.follow(policy_function(self.policies, theta))
        return self._ask(t, theta, None, partial(self._sampled, draw))


def policy_function(policies: PolicyClass, theta: Array) -> Callable[[Any], Array]:
    """The policy of ``theta``, as a function of one state."""
    return partial(_probabilities, policies, theta)


def _probabilities(policies: PolicyClass, theta: Array, state: Any) -> Array:
    return policies.probabilities(theta, [state])[0]
