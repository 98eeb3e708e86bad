import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pgcore.numerics.ordering import pivot_order
from pgcore.numerics.sparse_elimination import plan_sparse


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("size", [1, 2, 7, 60])
def test_random_patterns_against_a_dense_solve(size, symmetric):
    rng = np.random.default_rng(size)
    for _ in range(25):
        links = rng.random((size, size)) < rng.uniform(0, 4) / size
        links |= links.T & symmetric
        factors, slot, _ = plan_sparse(
            pattern := sparse.csr_array(links), pivot_order(pattern), size**3
        )
        factors = factors.blank()
        for _ in range(2):  # the same memory serves a second matrix
            weights = links * rng.random((size, size))
            matrix = np.diag(weights.sum(axis=1) + 0.1) - weights
            factors.entries[:] = 0
            factors.entries[slot(*matrix.nonzero())] = matrix[matrix.nonzero()]
            factors.factor()
            b = rng.random(size)
            factors.solve(x := b.copy())
            factors.solve_transposed(y := b.copy())
            assert_allclose(x, np.linalg.solve(matrix, b), rtol=1e-11)
            assert_allclose(y, np.linalg.solve(matrix.T, b), rtol=1e-11)


def test_a_full_pattern_takes_the_operations_of_dense_elimination():
    links, operations = sparse.csr_array(np.ones((9, 9), bool)), sum(k * k for k in range(9))
    assert plan_sparse(links, np.arange(9), operations)[2] == operations
    assert plan_sparse(links, np.arange(9), operations - 1) is None
