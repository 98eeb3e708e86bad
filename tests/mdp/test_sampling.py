import numpy as np
import pytest
from scipy import sparse, stats

import pgcore as pg
from pgcore.mdp import sampling


def implied(table, row, size):
    """The distribution that a row of an alias table draws from, read off its slots."""
    first, stop = table.starts[row : row + 2].astype(int)
    kept = table.cutoffs[first:stop] / 2.0**36
    own, alias = table.outcomes.reshape(-1, 2)[first:stop].T
    return (np.bincount(own, kept, size) + np.bincount(alias, 1 - kept, size)) / len(kept)


def test_the_stream_is_splitmix64():
    stream = np.array([1234567], np.uint64)
    drawn = [sampling.random_bits(stream) for _ in range(3)]
    assert drawn == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@pytest.mark.parametrize("size", [1, 2, 3, 7, 200])
@pytest.mark.parametrize("concentration", [0.02, 1, 1e30])
def test_alias_tables_hold_their_distributions(size, concentration):
    rng = np.random.default_rng(size)
    rows = rng.dirichlet(np.full(size, concentration), 200)
    rows[::2, 1:] *= rng.random((100, size - 1)) < 0.6
    rows[::2, 0] += 1e-3
    rows /= rows.sum(axis=1, keepdims=True)
    for table in (sampling.alias_table(rows), sampling.alias_table(sparse.csr_array(rows))):
        drawn = np.array([implied(table, row, size) for row in range(len(rows))])
        np.testing.assert_allclose(drawn, rows, atol=1e-10, rtol=0)
        assert not drawn[rows == 0].any()


def test_draws_have_the_right_frequencies():
    mdp = pg.load_mdp("garnet:states=6,branching=4").replace(rho=[0.5, 0, 0.2, 0.1, 0.2, 0])
    world, stream = sampling.dynamics(mdp), sampling.stream_for(0)
    for draw, expected in (
        (lambda: world.first_state(stream), mdp.rho),
        (lambda: world.successors.draw(4 * mdp.n_actions + 2, stream), mdp.P[4, 2]),
        (lambda: sampling.categorical(mdp.rho, stream), mdp.rho),
    ):
        counts = np.bincount([draw() for _ in range(10_000)], minlength=6)
        possible = expected > 0
        assert not counts[~possible].any()
        assert stats.chisquare(counts[possible], 10_000 * expected[possible]).pvalue > 1e-4
