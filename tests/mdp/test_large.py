import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import pgcore as pg
from pgcore.mdp.solvers import large, planning, system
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
    for name in "System", "MixingChain":
        kind = getattr(large, name)
        monkeypatch.setattr(large, name, lambda *parts, kind=kind: built.append(1) or kind(*parts))
    evaluator, drift = large.LargeEvaluator(mdp, mdp.r, mdp.rho), rng.normal(size=mdp.shape)
    for t in range(40):
        evaluator.update(policy := pg.softmax(1e-9 * t * drift))
        np.testing.assert_allclose(evaluator.q, pg.evaluate(mdp, policy).q, rtol=0, atol=1e-12)
        np.testing.assert_allclose(
            evaluator.visitation, pg.visitation(mdp, policy), rtol=0, atol=1e-13
        )
    if shape == "random":  # on a grid, noise in the solves often spoils the guess
        assert 0 < len(built) < 10


@pytest.mark.parametrize("planned", [True, False])
def test_a_long_cycle_has_its_closed_form(planned, monkeypatch):
    monkeypatch.setattr(planning, "_BAND_OPERATIONS", 10**7 * planned)
    S, gamma = 30_000, 0.9999
    states = np.arange(S)[:, None, None]
    mdp = build((states + 1) % S, 1.0, 1.0 * (states[:, 0] == S - 1), gamma)
    assert isinstance(planning.evaluator_for(mdp), large.LargeEvaluator) != planned
    decay = gamma ** np.arange(S) / (1 - gamma**S)
    np.testing.assert_allclose(pg.evaluate(mdp, np.ones((S, 1))).v, decay[::-1], rtol=1e-10)
    visited = pg.visitation(mdp, np.ones((S, 1)), np.arange(S) == 0)
    np.testing.assert_allclose(visited, (1 - gamma) * decay, rtol=1e-10)


@pytest.mark.parametrize("gamma", [0.5, 0.9999])
@pytest.mark.parametrize("shape", ["random", "one reward"])
def test_a_chain_that_mixes_quickly_needs_no_ordered_system(shape, gamma, monkeypatch):
    monkeypatch.setattr(large, "System", None)
    mdp = make(shape, 1500, gamma)
    policy = pg.softmax(np.random.default_rng(0).normal(size=mdp.shape))
    inverse = np.linalg.inv(np.eye(1500) - gamma * np.einsum("sa,san->sn", policy, mdp.dense_P()))
    v, tolerance = inverse @ (policy * mdp.r).sum(axis=1), 1e-14 / (1 - gamma)
    assert np.abs(pg.evaluate(mdp, policy).v - v).max() < tolerance * np.abs(v).max()
    visited = pg.visitation(mdp, policy, np.arange(1500) == 7)
    assert np.abs(visited - (1 - gamma) * inverse[7]).sum() < tolerance


def test_a_long_chain_with_a_hub_keeps_its_tiny_values():
    """Each state leads on, or rarely to an absorbing state. Only the last one pays."""
    S, gamma = 5000, 0.9
    states = np.arange(S)[:, None, None]
    successors = np.concatenate([(states + 1) % S * (states > 0), 0 * states], axis=2)
    mdp = build(successors, [0.999, 0.001], 1.0 * (states[:, 0] == S - 1), gamma)
    expected = (0.999 * gamma) ** np.arange(S - 1)[::-1]
    np.testing.assert_allclose(pg.evaluate(mdp, np.ones((S, 1))).v[1:], expected, rtol=1e-11)
    assert not isinstance(planning.evaluator_for(mdp), large.LargeEvaluator)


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
    monkeypatch.setattr(planning, "_BAND_OPERATIONS", 0)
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
