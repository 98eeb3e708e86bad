"""The checks themselves must be able to fail."""

import json

import numpy as np
import pytest

from pgcore.theorems import Claim, Result
from pgcore.theorems.hypotheses import require, theorem

CLAIM = Claim("a conjecture")


@pytest.mark.parametrize(
    ("measured", "bound", "options", "status"),
    [
        ([1, 2], [2, 2], {}, "holds"),
        ([1, 2.001], [2, 2], {}, "violated"),
        ([1, np.nan], [2, 2], {}, "violated"),
        (1, np.nan, {}, "violated"),
        (np.inf, 1, {}, "violated"),
        (1, np.inf, {}, "vacuous"),
        (1, 20, {"trivial": 10}, "vacuous"),
        (30, 20, {"trivial": 10}, "violated"),
        (1e-16, 0, {"noise": 1e-15}, "holds"),
        (1e-14, 0, {"noise": 1e-15}, "violated"),
        ([], [], {}, "inapplicable"),
    ],
)
def test_the_status_of_a_bound(measured, bound, options, status):
    assert CLAIM.bound("", measured, bound, **options).status == status


def test_a_bound_is_reported_at_its_tightest_informative_point():
    check = CLAIM.bound("", [19, 1, 3], [20, 4, 5], trivial=10)
    assert (check.measured, check.bound, check.ratio) == (3, 5, 0.6)


def test_identities_controls_and_evidence_can_fail():
    assert CLAIM.identity("", [1, 2], [1, 2 + 1e-12]).status == "holds"
    assert CLAIM.identity("", [1, 2], [1, 2 + 1e-7]).status == "violated"
    assert CLAIM.identity("", [1, 2], [1, np.nan]).status == "violated"
    assert [CLAIM.control("", x, 1).status for x in (2, 1)] == ["holds", "violated"]
    assert [CLAIM.evidence("", x, 1).status for x in (1, 2)] == ["holds", "violated"]


def test_an_expectation_fails_only_when_its_interval_clears_the_bound():
    noise = np.tile([-1, 1], 50)
    statuses = [CLAIM.expectation("", mean + noise, 1).status for mean in (0.9, 1.2, 1.6)]
    assert statuses == ["holds", "holds", "violated"]


def test_a_result_takes_its_headline_status_unless_a_check_is_violated():
    holds, broken = CLAIM.bound("", 0, 1), CLAIM.bound("", 2, 1)
    assert Result([holds, CLAIM.inapplicable("", "")]).status == "holds"
    assert Result([holds, broken]).status == "violated"


def test_json_has_seven_fields_and_null_for_what_is_not_finite():
    row = json.loads(json.dumps(CLAIM.bound("", 1, np.inf).to_json(), allow_nan=False))
    assert list(row) == ["name", "reference", "kind", "status", "measured", "bound", "reason"]
    assert (row["measured"], row["bound"]) == (1, None)


def test_a_control_comes_last_and_only_with_a_result_that_applies():
    claim = Claim("a claim")

    @theorem(claim, "headline", control=lambda: claim.control("dropped", 2, 1))
    def result(applies):
        require(applies, "it does not apply")
        return Result([claim.bound("headline", 0, 1)])

    assert [check.kind for check in result(True).checks] == ["bound", "control"]
    assert [check.kind for check in result.without_control(True).checks] == ["bound"]
    assert [check.status for check in result(False).checks] == ["inapplicable"]
