"""Compiled rollouts of a softmax policy, their gradient estimates, and the exact gradient."""

import math
from typing import Any, NamedTuple

import numpy as np

from pgcore.mdp.sampling import AliasTable, Dynamics, Stream, uniform
from pgcore.numerics.inputs import Array, Indices
from pgcore.numerics.jit import kernel, with_kernel_methods
from pgcore.numerics.simplex import softmax_rows
from pgcore.problems.oracles import reseed

#: Trajectories that are stepped together, so that their memory reads overlap.
LANES = 32
# Tabulating one transition costs what this many joint draws save.
_TABLE_COST = 8


class JointMoves(NamedTuple):
    """A table that draws an action and its next state at once. A large batch repays filling it."""

    table: AliasTable  # row s draws one of the transitions out of s, by its place in the CSR form
    chances: Array
    pairs: Indices  # each transition's s*A + a
    states: Indices  # each lane's state

    @classmethod
    def allocate(cls, starts: Indices, actions: int) -> "JointMoves":
        size = int(starts[-1])
        slots = np.empty(size, np.uint64), np.empty(2 * size, np.uint32)
        table = AliasTable(starts[::actions].copy(), *slots)
        return cls(table, np.empty(size), np.empty(size, np.uint32), np.empty(LANES, np.uint32))


@with_kernel_methods
class TrajectoryOracle(NamedTuple):
    """The oracle of `Trajectories`, with scratch space for one run."""

    world: Dynamics
    rho: Array
    starts: Indices  # the transitions in CSR form
    successors: Indices
    probabilities: Array
    discounts: Array
    causal: bool
    tables: Array  # policies now and before, their credits, the cumulative policy, the log-ratio
    values: Array  # each step's discounted value to go, then two state distributions
    pairs: Indices  # s*A + a of each step and lane
    lanes: Array
    stream: Stream
    moves: JointMoves

    @kernel(allocates=False)
    def fill_values(self, theta: Array) -> None:
        """Set the policy, and its values backwards in time."""
        policy, H = self.tables[0], len(self.discounts)
        S, A = policy.shape
        softmax_rows(theta.reshape(S, A), policy)
        self.values.fill(0)
        for h in range(H - 1, -1, -1):
            for s in range(S):
                for a in range(A):
                    self.values[h, s] += policy[s, a] * _action_value(self, h, s, a)

    @kernel(allocates=False)
    def exact(self, out: Array, theta: Array) -> None:
        """The state distribution goes forwards in time, and meets the values."""
        policy, credit, H = self.tables[0], self.tables[2], len(self.discounts)
        S, A = policy.shape
        self.fill_values(theta)
        credit.fill(0)
        now, later = self.values[H + 1], self.values[H + 2]
        for s in range(S):
            now[s] = self.rho[s]
        for h in range(H):
            for s in range(S):
                for a in range(A):
                    mass = now[s] * policy[s, a]
                    credit[s, a] += mass * _action_value(self, h, s, a)
                    for n in range(self.starts[s * A + a], self.starts[s * A + a + 1]):
                        later[self.successors[n]] += mass * self.probabilities[n]
                now[s] = 0
            now, later = later, now
        out.fill(0)
        _add_scores(out, credit, policy, 1.0)

    @kernel(allocates=False)
    def add_batch(self, out: Array, theta: Array, previous: Array, size: int, rng: Any) -> None:
        policy, before, cumulative = self.tables[0], self.tables[1], self.tables[4]
        S, A = policy.shape
        reseed(self.stream, rng)
        softmax_rows(theta.reshape(S, A), policy)
        if len(previous):
            softmax_rows(previous.reshape(S, A), before)
            _fill_log_ratio(self.tables[5], previous, before, theta, policy)
        for s in range(S):
            total = 0.0
            for a in range(A):
                total += policy[s, a]
                cumulative[s, a], self.tables[2, s, a], self.tables[3, s, a] = total, 0, 0
        jointly = size * len(self.discounts) > _TABLE_COST * len(self.probabilities)
        if jointly:
            _tabulate_moves(self, policy)
        for done in range(0, size, LANES):
            count = min(LANES, size - done)
            if jointly:
                _roll_jointly(self, count)
            else:
                roll(self.pairs, count, cumulative, self.world, self.stream)
            _credit_actions(self, count, len(previous) > 0)
        _add_scores(out, self.tables[2], policy, 1 / size)
        if len(previous):
            _add_scores(out, self.tables[3], before, -1 / size)


@kernel(allocates=False, inline=True)
def _action_value(self: TrajectoryOracle, h: int, s: int, a: int) -> float:
    pair, total = s * self.world.r.shape[1] + a, self.discounts[h] * self.world.r[s, a]
    for n in range(self.starts[pair], self.starts[pair + 1]):
        total += self.probabilities[n] * self.values[h + 1, self.successors[n]]
    return total


@kernel(allocates=False)
def roll(pairs: Indices, count: int, cumulative: Array, world: Dynamics, stream: Stream) -> None:
    """Draw ``count`` trajectories. Each row holds states until their actions are drawn."""
    A = cumulative.shape[1]
    for lane in range(count):
        pairs[0, lane] = world.first_state(stream)
    for h in range(len(pairs)):
        for lane in range(count):
            s, level, a = pairs[h, lane], uniform(stream), 0
            for earlier in range(A - 1):
                a += cumulative[s, earlier] <= level
            pairs[h, lane] = s * A + a
        for lane in range(count if h + 1 < len(pairs) else 0):
            pairs[h + 1, lane] = world.successors.draw(pairs[h, lane], stream)


@kernel(allocates=False)
def _tabulate_moves(self: TrajectoryOracle, policy: Array) -> None:
    moves, chances = self.moves, policy.reshape(-1)
    for pair in range(len(chances)):
        for n in range(self.starts[pair], self.starts[pair + 1]):
            moves.table.outcomes[2 * n], moves.pairs[n] = n, pair
            moves.chances[n] = chances[pair] * self.probabilities[n]
    moves.table.refill(moves.chances)


@kernel(allocates=False)
def _roll_jointly(self: TrajectoryOracle, count: int) -> None:
    states = self.moves.states
    for lane in range(count):
        states[lane] = self.world.first_state(self.stream)
    for h in range(len(self.pairs)):
        for lane in range(count):
            n = self.moves.table.draw(states[lane], self.stream)
            self.pairs[h, lane], states[lane] = self.moves.pairs[n], self.successors[n]


@kernel(allocates=False)
def _credit_actions(self: TrajectoryOracle, count: int, weighted: bool) -> None:
    """Credit each action with its return: as drawn and, if asked, times the importance weight."""
    r, log_ratio = self.world.r.reshape(-1), self.tables[5].reshape(-1)
    credit, weighted_credit = self.tables[2].reshape(-1), self.tables[3].reshape(-1)
    returns, weights = self.lanes[0], self.lanes[1]
    for lane in range(count):
        total = log_weight = 0.0
        for h in range(len(self.pairs) if not self.causal else 0):
            total += self.discounts[h] * r[self.pairs[h, lane]]
        for h in range(len(self.pairs) if weighted else 0):
            log_weight += log_ratio[self.pairs[h, lane]]
        returns[lane], weights[lane] = total, math.exp(log_weight) if weighted else 0.0
    for h in range(len(self.pairs) - 1, -1, -1):
        for lane in range(count):
            pair = self.pairs[h, lane]
            if self.causal:
                returns[lane] += self.discounts[h] * r[pair]
            credit[pair] += returns[lane]
            if weighted:
                weighted_credit[pair] += weights[lane] * returns[lane]


@kernel(allocates=False)
def _fill_log_ratio(out: Array, previous: Array, before: Array, theta: Array, now: Array) -> None:
    """``log before - log now`` from the logits, so that a policy's underflow does no harm."""
    S, A = out.shape
    for s in range(S):
        i = j = 0
        for a in range(A):
            i, j = a if before[s, a] > before[s, i] else i, a if now[s, a] > now[s, j] else j
        shift = math.log(before[s, i] / now[s, j]) - previous[s * A + i] + theta[s * A + j]
        for a in range(A):
            out[s, a] = previous[s * A + a] - theta[s * A + a] + shift


@kernel(allocates=False)
def _add_scores(out: Array, credit: Array, policy: Array, scale: float) -> None:
    """Add ``scale`` times the sum over pairs of their credit times their score."""
    S, A = policy.shape
    for s in range(S):
        total = 0.0
        for a in range(A):
            total += credit[s, a]
        for a in range(A):
            out[s * A + a] += scale * (credit[s, a] - total * policy[s, a])
