import math

import mpmath
import numpy as np
import pytest
from scipy.optimize import minimize

import pgcore as pg
from pgcore import theorems
from pgcore.theorems.tabular import barrier, projected
from pgcore.theorems.tabular.chain import highest_order
from pgcore.theorems.tabular.chain_algebra import scaled_derivatives
from tests.mdps import AWKWARD, random_mdp, random_policy

ON_AN_MDP = {
    "performance_difference": {},
    "gradient_forms": {},
    "mismatch_coefficient": {},
    "gradient_domination": {},
    "projected_stationarity": {"steps": 2000},
    "projected_rate": {"steps": 200_000},
    "projected_ascent_facts": {"steps": 2000},
    "softmax_convergence": {"steps": 200_000},
    "barrier_stationarity": {"budget": 200_000},
    "barrier_rate": {"steps": 50_000},
    "npg_closed_form": {},
    "npg_rate": {"steps": 1000},
    "npg_growing_steps": {},
    "smoothness": {},
    "npg_proof_steps": {},
    "projected_proof_steps": {},
    "barrier_proof_steps": {"budget": 300_000},
}


def unless(result, *statuses):
    return [str(check) for check in result.checks if check.status not in statuses]


@pytest.mark.parametrize("name", ON_AN_MDP)
def test_every_check_holds_on_an_ordinary_mdp(name):
    result = getattr(theorems, name)(pg.load_mdp("garnet", 0.5, seed=1), **ON_AN_MDP[name])
    assert not unless(result, "holds")


@pytest.mark.parametrize("case", AWKWARD)
def test_an_awkward_mdp_violates_nothing(case):
    mdp = AWKWARD[case]()
    for name, options in ON_AN_MDP.items():
        quick = {key: min(value, 20_000) for key, value in options.items()}
        result = getattr(theorems, name)(mdp, **quick)
        assert not unless(result, "holds", "vacuous", "inapplicable")
        assert all(check.reason for check in result.checks if check.status == "inapplicable")
    assert not unless(
        theorems.iteration_counts(mdp, epsilon=0.1, budget=1000), "holds", "inapplicable"
    )


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (lambda mdp: theorems.projected_rate(mdp.replace(gamma=0)), "γ = 0"),
        (lambda mdp: theorems.projected_rate(mdp, mu=[1, 0, 0, 0]), "D = ∞"),
        (lambda mdp: theorems.softmax_convergence(mdp, mu=[1, 0, 0, 0]), "positive"),
        (lambda mdp: theorems.softmax_convergence(mdp, eta=1), "at most"),
        (lambda mdp: theorems.softmax_convergence(mdp, steps=10), "more than 10 steps"),
        (lambda mdp: theorems.barrier_rate(mdp, epsilon=1e3), "below 1"),
        (lambda mdp: theorems.vanishing_gradients(p=0.3), "1/4"),
        (lambda mdp: theorems.vanishing_gradients(lengths=[561]), "562"),
    ],
)
def test_a_failed_hypothesis_is_inapplicable(result, reason):
    found = result(random_mdp(0))
    assert found.status == "inapplicable" and reason in found.checks[0].reason


def test_the_bounds_have_the_papers_constants():
    mdp = random_mdp(0, S=4, A=3, gamma=0.5)
    assert theorems.npg_bound(mdp, 0.1, 5) == pytest.approx(math.log(3) / 0.5 + 4 / 5)
    assert theorems.projected_bound(mdp, 2, 64 * 0.5 * 12 * 4 * 64 / 0.1**2) == pytest.approx(0.1)
    assert theorems.barrier_bound(mdp, 0.1, 3) == pytest.approx(1.2)
    assert theorems.barrier_iterations(mdp, 0.1, 2) == pytest.approx(320 * 144 * 4 * 64 / 0.01)


def test_gradient_domination_is_tight_on_a_bandit():
    result = theorems.gradient_domination(pg.load_mdp("bandit"))
    assert result.checks[0].ratio == pytest.approx(1)


def test_the_improvement_lemma_is_tight_for_huge_steps_with_no_discount():
    result = theorems.npg_rate(pg.examples.bandit(rewards=[1, 0], gamma=1e-3), eta=1e3, steps=1)
    assert 0.99 < result.checks[2].ratio <= 1


@pytest.mark.parametrize("seed", range(3))
def test_stationarity_matches_a_general_solver(seed):
    mdp = random_mdp(seed)
    policy = random_policy(mdp, seed)
    gradient = pg.direct_gradient(mdp, policy)
    found = minimize(
        lambda move: -move @ gradient.ravel(),
        np.zeros(12),
        bounds=[(-p, 1) for p in policy.ravel()],
        constraints=[
            {"type": "eq", "fun": lambda move: move.reshape(4, 3).sum(axis=1)},
            {"type": "ineq", "fun": lambda move: 1 - move @ move},
        ],
        tol=1e-12,
    )
    assert projected.stationarity(
        policy, projected.feasible_gradient(mdp, policy, None)
    ) == pytest.approx(-found.fun, rel=1e-5)


def test_the_chains_ranges():
    assert [highest_order(H) for H in (248, 249, 561, 562, 899, 900, 1253)] == [
        -1,
        0,
        0,
        1,
        1,
        2,
        3,
    ]


def test_the_chains_derivatives_match_mpmath_inside_the_propositions_range():
    H, i, j = 900, 3, 500

    def value(p_i, p_j):
        ratio = gamma = mpmath.mpf(H) / (H + 1)
        total = gamma / (1 - gamma)
        for state in range(H):
            p = {i: p_i, j: p_j}.get(state, 0.25)
            total *= (ratio := gamma * p / (1 - gamma * (1 - p) * ratio))
        return total

    found = scaled_derivatives(np.full(H, 0.25))
    with mpmath.workdps(40):
        at = value(0.25, 0.25)
        assert found.log_value == pytest.approx(float(mpmath.log10(at)), abs=1e-10)
        for orders, ours in (
            ((1, 0), found.gradient[i]),
            ((1, 1), found.hessian[i, j]),
            ((2, 0), found.hessian[i, i]),
        ):
            assert ours == pytest.approx(
                float(mpmath.diff(value, (0.25, 0.25), orders) / at), rel=1e-9
            )


@pytest.mark.parametrize(
    "name",
    [
        "nonconcavity",
        "vanishing_gradients",
        "chain_resolvent",
        "chain_mismatch",
        "slip_last_iterate",
        "slip_feasible_directions",
        "slip_chain_resolvent",
        "slip_chain_mismatch",
        "slip_barrier_smoothness",
        "slip_barrier_start",
    ],
)
def test_every_check_holds_on_the_papers_own_examples(name):
    assert not unless(getattr(theorems, name)(), "holds")


def test_the_search_finds_a_known_supremum_and_refutes_a_tighter_bound():
    """On three arms, Theorem 5.2's ratio is at most 1/3 + sqrt(2/3)/12."""
    found = theorems.tabular_worst_case("Theorem 5.2", states=1, actions=3, evaluations=400)
    assert found.values["ratio"] == pytest.approx(1 / 3 + math.sqrt(2 / 3) / 12, abs=2e-3)
    mdp, mu, policy, lam = found.values["trial"]
    slope = np.linalg.norm(pg.softmax_gradient(mdp, np.log(policy), mu=mu, lam=lam))
    assert slope == pytest.approx(barrier.stationary_slope(mdp, lam), rel=1e-5)

    def too_tight(trial):
        measured, bound = theorems.SEARCH_TARGETS["Lemma 4.1"](trial)
        return measured, 0.9 * bound

    assert theorems.worst_case(too_tight, evaluations=100).status == "violated"


def test_the_survey_gives_the_governing_quantities():
    result = theorems.survey(pg.load_mdp("nonconcave", 0.5), budget=20_000)
    assert not unless(result, "holds", "vacuous", "inapplicable")
    assert result.values["quantities"]["mismatch D, for a uniform μ"] == pytest.approx(2.5)
    npg = result.values["methods"][-1]
    assert 0 < npg["steps needed"] <= npg["steps promised"]


@pytest.mark.parametrize("p", [0.205, 0.25])
def test_the_note_on_the_chains_mismatch_holds_at_both_ends_of_its_range(p):
    assert {check.status for check in pg.theorems.slip_chain_mismatch(p=p).checks} == {"holds"}
