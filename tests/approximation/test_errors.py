import numpy as np
import pytest
from scipy import linalg

import pgcore as pg

MDP = pg.load_mdp("garnet:states=6")
FEATURES = pg.features.random(MDP, dimension=4)


@pytest.mark.parametrize("method", [pg.q_npg, pg.compatible_npg])
def test_each_quantity_is_its_definition(method):
    rng, centred = np.random.default_rng(0), method is pg.compatible_npg
    comparator, nu = rng.dirichlet(np.ones(3), 6), rng.dirichlet(np.ones(18)).reshape(6, 3)
    run = method(MDP, FEATURES, radius=0.4, eta=2, steps=4, batch=100, nu=nu)
    errors = pg.fit_errors(run, comparator=comparator)

    policy, w = pg.softmax(FEATURES @ run.thetas[3]), run.directions[3]
    values, states = pg.evaluate(MDP, policy), pg.visitation(MDP, comparator)[:, None]
    scores = FEATURES - (policy[:, :, None] * FEATURES).sum(axis=1, keepdims=True)
    x, y = (scores, values.advantage) if centred else (FEATURES, values.q)
    d_t, d_star = (
        pg.pair_visitation(MDP, policy, nu),
        states * (comparator if centred else np.ones(3) / 3),
    )
    best = pg.fit_in_ball(x.reshape(18, 4), y.ravel(), radius=0.4, weights=d_t.ravel())
    sigmas = (np.einsum("sa,sai,saj->ij", weights, x, x) for weights in (d_star, nu))
    expected = {
        "gap": MDP.rho @ (pg.evaluate(MDP, comparator).v - values.v),
        "excess_risk": (d_t * ((y - x @ w) ** 2 - (y - x @ best) ** 2)).sum(),
        "approximation_error": (d_t * (y - x @ best) ** 2).sum(),
        "transfer_error": (d_star * (y - x @ best) ** 2).sum(),
        "kappa": linalg.eigh(*sigmas)[0][-1],
        "regret_error": (states * comparator * (values.advantage - scores @ w)).sum(),
    }
    assert {name: getattr(errors, name)[3] for name in expected} == pytest.approx(expected)
    assert errors.density_ratio == pytest.approx((d_star / nu).max())


def test_kappa_is_infinite_when_nu_misses_a_pair():
    run = pg.q_npg(MDP, pg.features.tabular(MDP), radius=50, nu=np.eye(1, 18).reshape(6, 3))
    assert np.isinf(pg.fit_errors(run).kappa).all()
