import itertools

import numpy as np
import pytest
from quantecon.markov import DiscreteDP
from scipy import sparse
from scipy.optimize import linprog

import pgcore as pg
from tests.mdp.shapes import SHAPES, build, make, shuffled


def both_forms(mdp):
    r = np.where(mdp.available, mdp.r, -np.inf)
    return [pg.MDP(P, r, mdp.gamma) for P in (mdp.dense_P(), sparse.csr_array(mdp.transitions))]


@pytest.mark.parametrize("gamma", [0, 0.5, 0.9999])
def test_no_policy_does_better(gamma):
    rng = np.random.default_rng(0)
    P, r, states = rng.dirichlet(np.full(4, 0.3), (4, 3)), rng.normal(size=(4, 3)), range(4)
    values = [
        np.linalg.solve(np.eye(4) - gamma * P[states, choice], r[states, choice])
        for choice in itertools.product(range(3), repeat=4)
    ]
    v = pg.solve(pg.MDP(P, r, gamma)).v
    np.testing.assert_allclose(v, np.max(values, axis=0), rtol=1e-14 / (1 - gamma))


@pytest.mark.parametrize("shape", SHAPES)
def test_against_the_linear_program(shape):
    mdp = make(shape, 100, 0.95)
    constraints = mdp.gamma * mdp.dense_P() - np.eye(100)[:, None]
    program = linprog(
        np.ones(100), constraints[mdp.available], -mdp.r[mdp.available], bounds=(None, None)
    )
    for form in both_forms(mdp):
        np.testing.assert_allclose(pg.solve(form).v, program.x, atol=1e-6)


@pytest.mark.parametrize(("S", "A"), [(30, 2), (80, 50), (150, 3)])
@pytest.mark.parametrize("concentration", [1, 0.01])
def test_dense_against_quantecon(S, A, concentration):
    rng = np.random.default_rng(S)
    P, r = rng.dirichlet(np.full(S, concentration), (S, A)), rng.random((S, A))
    ours, theirs = pg.solve(pg.MDP(P, r, 0.99)), DiscreteDP(r, P, 0.99).solve("pi")
    np.testing.assert_allclose(ours.v, theirs.v, rtol=1e-12)
    assert (ours.policy.argmax(axis=1) == theirs.sigma).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("S", [40, 400, 2500])
@pytest.mark.parametrize("gamma", [0, 0.5, 0.99, 0.9999])
def test_the_bellman_equation_holds_to_rounding(shape, S, gamma):
    mdp = make(shape, S, gamma)
    v, q, policy, regret = pg.solve(mdp)
    backup = mdp.r + gamma * (mdp.transitions @ v).reshape(mdp.shape)
    close = {"rtol": 0, "atol": 4e-14 * np.abs(q).max()}
    np.testing.assert_allclose(q, backup, **close)
    np.testing.assert_allclose(v, backup.max(axis=1), **close)
    np.testing.assert_allclose(regret, v[:, None] - backup, **close)
    assert (regret >= 0).all() and not (policy * regret).any()
    assert (policy.max(axis=1) == 1).all() and not policy[~mdp.available].any()


@pytest.mark.parametrize("length", [20, 60, 800])
def test_tiny_values_keep_their_digits(length):
    expected = 2 * 0.5 ** np.arange(length + 1, -1, -1)
    for mdp in both_forms(pg.examples.chain(length=length, gamma=0.5)):
        np.testing.assert_allclose(pg.solve(mdp).v, expected, rtol=1e-13)


def test_tiny_values_keep_their_digits_where_paths_wander():
    mdp = pg.examples.gridworld(size=30, slip=0.5, gamma=0.3)
    v = np.zeros(900)
    for _ in range(300):
        v = (mdp.r + 0.3 * (mdp.transitions @ v).reshape(mdp.shape)).max(axis=1)
    assert v[0] < 1e-30
    np.testing.assert_allclose(pg.solve(mdp).v, v, rtol=1e-12)


@pytest.mark.parametrize("size", [4, 8, 20, 34])
@pytest.mark.parametrize("gamma", [0.5, 0.9, 0.999])
def test_a_tie_goes_to_the_lowest_action(size, gamma):
    solution = pg.solve(pg.examples.gridworld(size=size, gamma=gamma))
    # On the diagonal, down (1) and right (2) are mirror images.
    diagonal = np.arange(size - 1) * (size + 1)
    assert not solution.regret[diagonal, 1:3].any()
    assert solution.policy[diagonal, 1].all()


@pytest.mark.parametrize("S", [1, 5, 100, 2000])
@pytest.mark.parametrize("reward", [0, -0.1])
def test_constant_rewards_tie_everywhere(S, reward):
    solution = pg.solve(make("random", S, 0.99).replace(r=np.full((S, 3), reward)))
    np.testing.assert_allclose(solution.v, 100 * reward, rtol=1e-12)
    assert solution.policy[:, 0].all() and not solution.regret.any()


def test_a_long_shuffled_corridor_is_solved_in_few_passes(monkeypatch):
    from pgcore.mdp.solvers import sparse_optimum

    S, passes, improve = 20_000, itertools.count(), sparse_optimum.improve
    monkeypatch.setattr(sparse_optimum, "improve", lambda *a: (next(passes), improve(*a))[1])
    states = np.arange(S)[:, None, None]
    successors = (states + np.array([[-1], [1]])).clip(0, S - 1)
    corridor = build(successors, 1.0, (states[:, 0] == S - 1) * np.ones(2), 0.9999)
    v = pg.solve(shuffled(corridor, np.random.default_rng(0))).v
    np.testing.assert_allclose(np.sort(v), 1e4 * 0.9999 ** np.arange(S)[::-1], rtol=1e-10)
    assert next(passes) < 60


def test_the_solution_is_remembered_and_read_only():
    mdp = pg.examples.garnet()
    assert pg.solve(mdp) is pg.solve(mdp)
    assert not any(array.flags.writeable for array in pg.solve(mdp))
