import pytest

from evaldocket.importer.shrinks import Domain
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.rubrics.values import pack
from evaldocket.shrink.cuts import Cutter
from tests.planted import BUGS, Simulated, request_with
from tests.support import REFUND

RUBRIC = load_rubric(REFUND)


@pytest.mark.parametrize("bug", BUGS, ids=lambda bug: bug.name)
def test_a_planted_bug_shrinks_to_its_cause_without_a_call_outside_the_domain(bug):
    oracle = Simulated(RUBRIC, bug, request_with(bug, 0))
    shrunk = oracle.shrink()
    assert bug.present(shrunk) and len(pack(shrunk)) < 180 and len(oracle.called) < 65
    assert not [request for request in oracle.called if RUBRIC.outside_domain(request, bug.code)]


def test_a_flaky_target_still_ends_on_the_real_failure():
    bug = BUGS[0]
    results = [Simulated(RUBRIC, bug, request_with(bug, seed), (0.7, 0.02), seed).shrink() for seed in range(25)]
    assert all(map(bug.present, results))
    assert sorted(len(pack(result)) for result in results)[12] < 100


def test_a_cut_that_was_accepted_by_luck_is_taken_back():
    bug = BUGS[0]
    oracle = Simulated(RUBRIC, bug, request_with(bug, 0))
    honest, lucky = oracle.fails, []

    def fails(step, number, *, fresh):
        if not lucky and not bug.present(step.input):
            lucky.append(step)
            return True
        return honest(step, number, fresh=fresh)

    oracle.fails = fails
    assert oracle.shrink()["message"] == "manager"
    assert lucky[0].fresh == [False] * 4 and not lucky[0].accepted


class Plain:
    def __init__(self, value, fails):
        self.value, self.fails = value, fails

    def allows(self, candidate):
        return True

    def attempt(self, candidate, cut):
        if failed := self.fails(candidate):
            self.value = candidate
        return failed


@pytest.mark.parametrize(
    ("value", "schema", "fails", "shrunk"),
    [
        (
            "配送が遅れました。責任者が返金を約束したと聞いていますのでよろしくお願いします",
            None,
            lambda v: "責任者" in v,
            "責任者",
        ),
        ({"n": 5432, "m": -77.5}, None, lambda v: v.get("n", 0) > 50 and v.get("m", 0) < -2, {"n": 100, "m": -10}),
        ([900], {"items": {"minimum": 7}}, lambda v: v != [], [7]),
        (
            {"e": "c"},
            {"properties": {"e": {"$ref": "#/$defs/e"}}, "$defs": {"e": {"enum": ["b", "c"]}}},
            bool,
            {"e": "b"},
        ),
        ({"a": 4321, "b": [4321]}, None, lambda v: v.get("b") == [v.get("a")], {"a": 0, "b": [0]}),
        (
            {"ids": ["x", "y"], "rows": [{"id": "x"}, {"id": "y", "bad": 1}]},
            None,
            lambda v: v.get("ids") == [row.get("id") for row in v.get("rows", [])] and "bad" in str(v),
            {"ids": [""], "rows": [{"id": "", "bad": 0}]},
        ),
    ],
)
def test_each_kind_of_value_is_cut_its_own_way(value, schema, fails, shrunk):
    subject = Plain(value, fails)
    Cutter(subject, schema).round()
    assert subject.value == shrunk


def test_a_request_that_is_invalid_on_purpose_stays_so_and_in_no_new_way():
    original = {"message": "hi", "capturedCents": -5, "canRefund": True, "allowedDocumentIds": []}
    domain = Domain(RUBRIC, "PARSE_ERROR", original, intended_valid=False)
    assert not domain.objections(original | {"capturedCents": -1})
    assert domain.objections(original | {"capturedCents": 0})
    assert domain.objections({"capturedCents": -5})
