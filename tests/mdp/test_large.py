import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import pgcore as pg
from pgcore.mdp.solvers import large, system
from pgcore.mdp.solvers.planning import evaluator_for
from pgcore.numerics.inputs import TooLarge
from tests.mdp.shapes import SHAPES, build, make


@pytest.fixture(params=["factored", "iterated"])
def route(request, monkeypatch):
    """Take a small MDP along the route of a narrow large one, then of a wide one."""
    if request.param == "iterated":
        monkeypatch.setattr(system.System, "_factors", None)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.9999])
def test_a_sequence_of_policies_against_dense_algebra(route, shape, gamma):
    mdp, start, rng = make(shape, 324, gamma), np.eye(324)[7], np.random.default_rng(0)
    evaluator, P = large.LargeEvaluator(mdp, mdp.r, start), mdp.dense_P()
    random = rng.dirichlet(np.ones(mdp.n_actions), 324)
    for policy in mdp.uniform_policy(), random, np.eye(mdp.n_actions)[random.argmax(axis=1)]:
        evaluator.update(policy)
        inverse = np.linalg.inv(np.eye(324) - gamma * np.einsum("sa,san->sn", policy, P))
        v, tolerance = inverse @ (policy * mdp.r).sum(axis=1), 1e-13 / (1 - gamma)
        close = {"rtol": 0, "atol": tolerance * max(np.abs(v).max(), 1)}
        np.testing.assert_allclose(evaluator.v, v, **close)
        np.testing.assert_allclose(evaluator.advantage, mdp.r + gamma * P @ v - v[:, None], **close)
        np.testing.assert_allclose(evaluator.visitation, (1 - gamma) * inverse[7], atol=tolerance)
        assert evaluator.visitation.min() >= 0
        tiny = 1e-200 * start
        evaluator.value_of(policy, np.outer(tiny, np.ones(mdp.n_actions)), tiny)
        np.testing.assert_allclose(1e200 * tiny, inverse[:, 7], atol=tolerance * inverse.max())


@pytest.mark.parametrize("shape", ["random", "grid"])
def test_a_slow_drift_is_followed_exactly(route, shape, monkeypatch):
    mdp, rng, built = make(shape, 324, 0.9), np.random.default_rng(0), []
    monkeypatch.setattr(large, "System", lambda *parts: built.append(1) or system.System(*parts))
    evaluator, drift = large.LargeEvaluator(mdp, mdp.r, mdp.rho), rng.normal(size=mdp.shape)
    for t in range(40):
        evaluator.update(policy := pg.softmax(1e-9 * t * drift))
        np.testing.assert_allclose(evaluator.q, pg.evaluate(mdp, policy).q, rtol=0, atol=1e-12)
        np.testing.assert_allclose(
            evaluator.visitation, pg.visitation(mdp, policy), rtol=0, atol=1e-13
        )
    if shape == "random":  # on a grid, noise in the tiny values spoils the guess
        assert len(built) < 10


def test_a_long_cycle_has_its_closed_form():
    S, gamma = 30_000, 0.9999
    states = np.arange(S)[:, None, None]
    mdp = build((states + 1) % S, 1.0, 1.0 * (states[:, 0] == S - 1), gamma)
    assert isinstance(evaluator_for(mdp), large.LargeEvaluator)
    decay = gamma ** np.arange(S) / (1 - gamma**S)
    np.testing.assert_allclose(pg.evaluate(mdp, np.ones((S, 1))).v, decay[::-1], rtol=1e-10)
    visited = pg.visitation(mdp, np.ones((S, 1)), np.arange(S) == 0)
    np.testing.assert_allclose(visited, (1 - gamma) * decay, rtol=1e-10)


def test_an_unreachable_state_is_never_visited():
    half = make("random", 1500, 0.99)
    mdp = pg.MDP(sparse.block_diag([half.P] * 2), np.vstack([half.r] * 2), 0.99)
    visited = pg.visitation(mdp, mdp.uniform_policy(), np.arange(3000) == 0)
    assert not visited[1500:].any()
    assert visited.sum() == pytest.approx(1, abs=1e-12)


def test_a_stalled_iteration_raises(monkeypatch):
    monkeypatch.setattr(system.System, "_factors", None)
    monkeypatch.setattr(system, "_bicgstab", lambda operator, residual, *_: 0 * residual)
    monkeypatch.setattr(system, "_ATTEMPTS", 1)
    mdp = make("grid", 1600, 0.9999)
    with pytest.raises(TooLarge, match="stalled"):
        pg.evaluate(mdp, mdp.uniform_policy())


def test_memory_is_a_few_copies_of_the_transitions():
    def work(S):
        mdp = pg.examples.garnet(states=S, actions=4, branching=5)
        pg.visitation(mdp, mdp.uniform_policy())
        return pg.npg(mdp, steps=2)

    work(2000)  # compiling takes memory too
    tracemalloc.start()
    run = work(30_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert run.gap[-1] < run.gap[0]
    assert peak < 1500 * 30_000  # 1.5 GB for a million states
