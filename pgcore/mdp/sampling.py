"""The compiled pieces of a rollout: a seeded stream, categorical draws, and an MDP's dynamics.

Kernels and Python code call them alike::

    stream, world = stream_for(seed), dynamics(mdp)
    s = world.first_state(stream)
    a = categorical(policy[s], stream)
    s = world.successors.draw(s * A + a, stream)

No draw branches on its outcome, so a loop over many trajectories overlaps their memory reads. Step
a block of trajectories together: one at a time is several times slower.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgcore.mdp.model import MDP, once_per_mdp
from pgcore.numerics.inputs import Array, Indices, as_generator, limit_dense
from pgcore.numerics.jit import kernel, with_kernel_methods

#: One word of state, which every draw advances in place.
Stream: TypeAlias = NDArray[np.uint64]

# An alias draw splits a word: 36 random bits times a row length of up to 28 bits.
_FRACTION_BITS = 36


def stream_for(seed: object) -> Stream:
    """The stream of a seed."""
    return as_generator(seed).integers(2**64, size=1, dtype=np.uint64)


@kernel(allocates=False)
def random_bits(stream: Stream) -> Any:
    """The next 64 bits of SplitMix64."""
    z = stream[0] + np.uint64(0x9E3779B97F4A7C15)
    stream[0] = z
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel(allocates=False)
def uniform(stream: Stream) -> Any:
    """A draw from [0, 1)."""
    return np.int64(random_bits(stream) >> np.uint64(11)) * 2.0**-53


@kernel(allocates=False)
def categorical(probabilities: Array, stream: Stream) -> int:
    """Draw an index from a short distribution, with no table. A zero entry is never drawn."""
    rest, chosen = uniform(stream), 0
    for i in range(len(probabilities)):
        chosen = i if (rest >= 0) & (probabilities[i] > 0) else chosen
        rest -= probabilities[i]
    return chosen


@with_kernel_methods
class AliasTable(NamedTuple):
    """Walker's tables for several distributions, one a row: a draw costs the same at any length.

    Probabilities are resolved to about 1e-11, and an outcome of probability 0 is never drawn.
    """

    starts: Indices
    cutoffs: Indices
    outcomes: Indices  # each slot's own outcome, then its alias

    @kernel(allocates=False)
    def draw(self, row: int, stream: Stream) -> int:
        """Draw an outcome from one row."""
        return self.pick(row, random_bits(stream))

    @kernel(allocates=False, inline=True)
    def pick(self, row: int, bits: Any) -> int:
        """The outcome of one row that the leading bits of a random word select."""
        first = np.uint64(self.starts[np.uint64(row)])
        return self.among(
            first, np.uint64(self.starts[np.uint64(row) + np.uint64(1)]) - first, bits
        )

    @kernel(allocates=False, inline=True)
    def among(self, first: Any, length: Any, bits: Any) -> int:
        """``pick``, for a caller that knows where the row's slots lie."""
        one, shift = np.uint64(1), np.uint64(_FRACTION_BITS)
        point = (bits >> np.uint64(64 - _FRACTION_BITS)) * length
        slot = first + (point >> shift)
        aliased = np.uint64(point & ((one << shift) - one) >= self.cutoffs[slot])
        return self.outcomes[slot + slot + aliased]

    @kernel(allocates=False)
    def refill(self, probabilities: Array) -> None:
        """Take new probabilities, flat and in the slots' order, such as ``policy.ravel()``."""
        whole = 2.0**_FRACTION_BITS
        for row in range(len(self.starts) - 1):
            first, stop = np.int64(self.starts[row]).item(), np.int64(self.starts[row + 1]).item()
            scale, donor, spare = whole * (stop - first), first - 1, 0.0
            # Light slots are topped up from heavy ones, each of which turns light once it is spent.
            for slot in range(first, stop):
                self.cutoffs[slot] = min(probabilities[slot] * scale, whole)
                self.outcomes[2 * slot + 1] = self.outcomes[2 * slot]
            heaviest = first + np.argmax(probabilities[first:stop])
            for slot in range(first, stop):
                if probabilities[slot] * scale >= whole:
                    continue
                need, taker = whole - probabilities[slot] * scale, slot
                while True:
                    if donor >= first and spare >= 0:
                        self.outcomes[2 * taker + 1] = self.outcomes[2 * min(donor, stop - 1)]
                        spare -= need
                        if spare >= 0:
                            break
                        need, taker = -spare, donor
                        self.cutoffs[taker] = max(whole - need, 0.0)
                    donor += 1
                    while donor < stop and probabilities[donor] * scale < whole:
                        donor += 1
                    if donor >= stop:  # only rounding is left over
                        self.outcomes[2 * taker + 1], spare = self.outcomes[2 * heaviest], -1.0
                        break
                    spare = probabilities[donor] * scale - whole


def alias_table(distributions: Any) -> AliasTable:
    """The table of a vector (row 0), or of each row of a dense or sparse matrix.

    A dense matrix keeps a slot for each entry, zeros included, so that it can be refilled.
    """
    if sparse.issparse(distributions):
        matrix = sparse.csr_array(distributions)
        starts, columns, probabilities = matrix.indptr, matrix.indices, matrix.data
    else:
        rows, length = np.atleast_2d(distributions).shape
        starts, columns = np.arange(rows + 1) * length, np.tile(np.arange(length), rows)
        probabilities = np.ravel(distributions)
    limit_dense("Sampling", len(columns))
    outcomes = columns.astype(np.uint32).repeat(2)
    table = AliasTable(starts.astype(np.uint32), np.empty(len(columns), np.uint64), outcomes)
    table.refill(np.array(probabilities, dtype=float))
    return table


@with_kernel_methods
class Dynamics(NamedTuple):
    """An MDP as something to draw from."""

    start: AliasTable
    #: Row ``s*A + a`` is the distribution of the next state.
    successors: AliasTable
    r: Array

    @kernel(allocates=False)
    def first_state(self, stream: Stream) -> int:
        """Draw a state from ``rho``."""
        return self.start.draw(0, stream)


@once_per_mdp
def dynamics(mdp: MDP) -> Dynamics:
    """The MDP's tables, of one type whether it is dense or sparse."""
    return Dynamics(alias_table(mdp.rho), alias_table(sparse.csr_array(mdp.transitions)), mdp.r)
