import numpy as np
import pytest
from numpy.testing import assert_allclose

from pgcore.numerics.elimination import DenseLU


@pytest.mark.parametrize("size", [*range(1, 14), 63, 127, 128, 130])
def test_every_remainder_of_a_block_against_lapack(size):
    rng = np.random.default_rng(size)
    matrix, b = np.eye(size) - 0.9 * rng.dirichlet(np.ones(size), size), rng.random(size)
    factors = DenseLU.allocate(size)
    factors.matrix[:] = matrix
    factors.factor()
    factors.solve(x := b.copy())
    factors.solve_transposed(y := b.copy())
    assert_allclose(x, np.linalg.solve(matrix, b), rtol=1e-13)
    assert_allclose(y, np.linalg.solve(matrix.T, b), rtol=1e-13)


@pytest.mark.parametrize("size", [4, 128])
def test_a_pivot_that_rounding_has_eaten_is_refused(size):
    factors = DenseLU.allocate(size)
    factors.matrix[:] = np.eye(size) - np.eye(size)[::-1]
    with pytest.raises(ValueError, match="too close to 1"):
        factors.factor()
