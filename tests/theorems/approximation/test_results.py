import math

import numpy as np
import pytest

import pgcore as pg
from pgcore import theorems
from pgcore.theorems.approximation.bounds import sgd_risk
from pgcore.theorems.approximation.instance import instance_of

GARNET = pg.load_mdp("garnet:gamma=0.5")
SHORT = {"steps": 9}
ON_ANY_MDP = {
    "compatible_regression": {},
    "npg_variants": SHORT,
    "regret_lemma": SHORT,
    "regret_adversaries": SHORT,
    "q_npg_agnostic": SHORT,
    "npg_agnostic": SHORT | {"batch": 50},
    "q_npg_proof_steps": SHORT | {"batch": 50},
    "design_condition": {},
    "policy_smoothness": {},
    "critic_rates": {"batch": 64, "seeds": 2},
    "q_npg_sample_complexity": {"steps": 3, "batch": 16, "seeds": 2},
    "npg_sample_complexity": {"steps": 3, "batch": 16, "seeds": 2},
    "restart_effect": {"steps": 3, "batch": 16, "seeds": 2},
    "approximate_methods": SHORT,
}
AWKWARD = {
    "one pair": pg.load_mdp("bandit:rewards=[0.5]"),
    "constant rewards": GARNET.replace(r=np.full((5, 3), -3.0)),
    "no discount": GARNET.replace(gamma=0),
    "long horizon": GARNET.replace(gamma=0.999, r=-1e6 * GARNET.r),
    "unreachable states": pg.load_mdp("nonconcave"),
    "unavailable action": pg.MDP(
        [[[0.5, 0.5], [0, 1]], [[0, 1], [0, 1]]], [[5, 10], [-1, -np.inf]], 0.9
    ),
}


@pytest.mark.parametrize("mdp", AWKWARD)
@pytest.mark.parametrize("features", ["tabular", "random"])
def test_nothing_is_violated_on_awkward_mdps(mdp, features):
    for name, options in ON_ANY_MDP.items():
        result = getattr(theorems, name)(AWKWARD[mdp], features=features, **options)
        assert result.status in ("holds", "vacuous"), result


@pytest.mark.parametrize(
    "name",
    [
        "linear_mdp_transfer",
        "action_dependence",
        "chain_zero_gradients",
        "slip_exact_fit",
        "slip_unbounded_returns",
    ],
)
def test_every_check_of_a_fixed_instance_holds(name):
    assert {check.status for check in getattr(theorems, name)().checks} == {"holds"}


def test_the_samplers_pass_and_their_offsets_fail():
    result = theorems.samplers_unbiased(pg.load_mdp("gym:FrozenLake8x8-v1"), count=100_000)
    assert {check.status for check in result.checks} == {"holds"}


@pytest.mark.parametrize(
    ("theorem", "factor"), [(theorems.q_npg_agnostic, 12), (theorems.npg_agnostic, 1)]
)
def test_the_bound_has_the_stated_constants(theorem, factor):
    features = 2 * pg.features.random(GARNET, dimension=3)
    result = theorem(GARNET, features=features, radius=1.5, steps=20, batch=100)
    errors = pg.fit_errors(result.run)
    expected = {
        "optimization": 2 * 2 * 1.5 * math.sqrt(2 * math.log(3) / 20),
        "estimation": math.sqrt(factor * errors.kappa.max() * 8 * errors.excess_risk.max()),
        "transfer": 2 * math.sqrt(factor * errors.transfer_error.max()),
    }
    assert {name: result.curves[name].y[-1] for name in expected} == pytest.approx(expected)


def test_the_proof_climbs_from_the_gap_to_the_bound():
    options = {"features": "random", "steps": 30, "batch": 200}
    rungs = theorems.q_npg_proof_steps(GARNET, **options).values["rungs"]
    curves, heights = theorems.q_npg_agnostic(GARNET, **options).curves, list(rungs.values())
    assert (heights[0], heights[-1]) == pytest.approx(
        (curves["measured"].y[-1], curves["Theorem 6.1"].y[-1])
    )
    assert (np.diff(heights) > -1e-12).all()
    assert max(map(len, rungs)) < 45


def test_sgds_guarantee_has_the_stated_constants():
    q, advantage = (instance_of(GARNET, centred=centred, radius=3) for centred in (False, True))
    assert sgd_risk(q, 100) == pytest.approx(2 * 5 * 3 * (1.25 / 10 + 1 / 100))
    assert sgd_risk(advantage, 100) == pytest.approx(16 * 8 * 3 * (1 / 10 + 1 / 100))


def test_the_transfer_bound_survives_a_huge_density_ratio():
    theorem, corollary = theorems.transfer_without_coverage().checks
    assert (theorem.status, corollary.status) == ("holds", "vacuous")


def test_an_estimated_beta_is_raised_until_the_run_obeys_it_and_is_disclosed():
    network = pg.NeuralPolicy(pg.features.random(GARNET, dimension=2), hidden=2)
    result = theorems.regret_lemma(GARNET, features=network, radius=30, eta=2, steps=20)
    assert result.status != "violated"
    assert result.values["β"] > instance_of(GARNET, centred=True, features=network).beta
    assert "estimated" in result.checks[0].reason


def test_a_false_claim_of_smoothness_is_caught():
    policies = pg.LogLinear(pg.features.tabular(GARNET))
    policies.smoothness = 1e-3
    assert theorems.regret_lemma(GARNET, features=policies, steps=20).status == "violated"


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"nu": np.eye(1, 15).reshape(5, 3)}, "κ is infinite"),
        ({"critic": lambda regression: np.full(15, regression.radius)}, "outside the ball"),
    ],
)
def test_a_failed_hypothesis_is_inapplicable(options, reason):
    check = theorems.q_npg_agnostic(GARNET, steps=3, **options).checks[0]
    assert check.status == "inapplicable"
    assert reason in check.reason


def test_a_large_mdp_is_declined():
    assert theorems.q_npg_agnostic(pg.load_mdp("gridworld:size=40")).status == "inapplicable"


def test_the_budget_sets_the_default_length_of_a_run():
    mdp = pg.load_mdp("gridworld")
    short, longer = (pg.theorems.regret_lemma(mdp, budget=n).run.steps for n in (10**5, 4 * 10**5))
    assert longer == pytest.approx(4 * short, abs=4)
    assert "work budget" in pg.theorems.regret_lemma(mdp, budget=1).checks[0].reason
