import numpy as np
import pytest

import pgcore as pg


def test_quadratic_regression_has_its_classical_design():
    grid = np.linspace(-1, 1, 21)
    nu = pg.optimal_design((grid[:, None] ** np.arange(3))[:, None], tolerance=1e-8)
    np.testing.assert_allclose(nu[[0, 10, 20], 0], 1 / 3, atol=1e-6)


@pytest.mark.parametrize(("rank", "dimension"), [(1, 1), (2, 2), (3, 7), (12, 12)])
@pytest.mark.parametrize("on_sphere", [False, True])
def test_no_leverage_exceeds_the_rank(rank, dimension, on_sphere):
    rng = np.random.default_rng(rank)
    x = rng.normal(size=(200, rank))
    x = (x / np.linalg.norm(x, axis=1, keepdims=True) ** on_sphere) @ rng.normal(
        size=(rank, dimension)
    )
    nu = pg.optimal_design(x.reshape(50, 4, -1)).ravel()
    assert nu.min() >= 0
    assert nu.sum() == pytest.approx(1)
    assert np.count_nonzero(nu) <= rank * (rank + 1) / 2
    assert np.vecdot(x @ np.linalg.pinv((x.T * nu) @ x, rtol=1e-12), x).max() <= 1.001 * rank


def test_the_ellipsoid_is_centred_at_the_origin():
    assert pg.optimal_design([[[0.0], [1.0]]]).tolist() == [[0, 1]]
