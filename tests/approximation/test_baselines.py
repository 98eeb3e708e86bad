import numpy as np
import pytest

import pgcore as pg

MDP = pg.load_mdp("riverswim", gamma=0.9)
TABULAR = pg.features.tabular(MDP)


def test_with_tabular_features_they_are_the_classical_methods():
    q = np.zeros(MDP.shape)
    for _ in range(12):
        q = MDP.r + MDP.gamma * MDP.P @ q.max(axis=1)
    avi = pg.approximate_value_iteration(MDP, TABULAR, radius=100, steps=12)
    np.testing.assert_allclose(avi.theta, q.ravel(), atol=1e-13)
    api = pg.approximate_policy_iteration(MDP, TABULAR, radius=100, steps=7)
    assert (api.policy == pg.solve(MDP).policy).all()
    assert max(avi.worst_error, api.worst_error, api.average_error) < 1e-12


def test_the_conservative_step_mixes_in_the_greedy_policy():
    bandit = pg.load_mdp("bandit")
    run = pg.conservative_policy_iteration(bandit, pg.features.tabular(bandit), radius=9, steps=4)
    np.testing.assert_allclose(run.policy[0, 1:], 0.5**4 / 3)


def test_the_errors_of_a_blind_fit():
    bandit = pg.examples.bandit(rewards=[1, 0, 0, 0], gamma=0)
    run = pg.approximate_policy_iteration(bandit, np.ones((1, 4, 1)), radius=9, steps=1)
    assert (run.worst_error, run.average_error, run.gap[-1]) == pytest.approx((0.75,) * 3)


def test_concentrability_takes_the_best_way_to_each_state():
    P = [[[0, 0.5, 0.5], [0, 0.8, 0.2]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    mdp = pg.MDP(P, np.zeros((3, 2)), 0.9, rho=[1, 0, 0])
    assert pg.concentrability(pg.load_mdp("chain")) == pytest.approx(8)
    assert pg.concentrability(mdp, [0.5, 0.4, 0.1]) == pytest.approx(5)
    assert pg.concentrability(mdp, [0.5, 0.5, 0]) == np.inf
