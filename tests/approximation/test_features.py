import numpy as np
import pytest

import pgcore as pg
from pgcore.numerics.inputs import TooLarge

GRID = pg.load_mdp("gridworld:size=8")


@pytest.mark.parametrize("name", ["tabular", "aggregation", "random", "radial", "tiles"])
@pytest.mark.parametrize("mdp", [GRID, pg.load_mdp("bandit"), pg.load_mdp("garnet:states=7")])
def test_named_features_are_unit_vectors(name, mdp):
    features = pg.features.named(mdp, name)
    assert features.shape[:2] == mdp.shape
    np.testing.assert_allclose(np.linalg.norm(features, axis=2), 1)


def test_tabular_features_are_the_identity():
    assert (pg.features.tabular(GRID).reshape(256, 256) == np.eye(256)).all()


@pytest.mark.parametrize("make", [pg.features.radial, pg.features.tiles])
def test_grid_features_are_shared_by_neighbours_and_not_by_actions(make):
    features = make(GRID)
    overlap = features[:, 0] @ features[0, 0]
    assert overlap[1] == pytest.approx(overlap[8])
    assert overlap[1] > 0.4 > 0.01 > overlap[63]
    assert not (features[:, 1] @ features[0, 0]).any()


@pytest.mark.parametrize(("dial", "linear"), [(0, True), (0.1, False)])
def test_q_is_linear_until_the_dial_is_turned(dial, linear):
    mdp, features = pg.features.linear_mdp(misspecification=dial)
    q = pg.evaluate(mdp, np.random.default_rng(0).dirichlet(np.ones(3), 20)).q
    residual = np.linalg.lstsq(features.reshape(60, 4), q.ravel())[1][0]
    assert (residual < 1e-20) == linear


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="must be one of"):
        pg.features.named(GRID, "tile")
    with pytest.raises(ValueError, match="each of the 64 states"):
        pg.features.aggregation(GRID, groups=[0, 1])
    with pytest.raises(TooLarge):
        pg.features.tabular(pg.load_mdp("gridworld:size=100"))
