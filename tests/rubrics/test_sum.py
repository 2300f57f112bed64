"""`sum` in CEL."""

import pytest

from evaldocket.rubrics.checks.expressions import RuleError, Scope
from evaldocket.rubrics.record import Record


def value(source, output):
    scope = Scope("output")
    return scope.compile(source, boolean=False).value(scope.bind({"output": output}))


@pytest.mark.parametrize("source", ["sum(output)", "output.sum()"])
@pytest.mark.parametrize(
    ("items", "total"), [([], 0), ([1, 2, -7], -4), ([0.1, 0.2], 0.3), ([1, 2.5], 3.5), ([2**62, 1], 2**62 + 1)]
)
def test_numbers_add_up_exactly_and_keep_their_type(source, items, total):
    assert repr(value(source, items)) == repr(total)


@pytest.mark.parametrize("items", [[1, "2"], [True], [None], [[1]], [{"a": 1}], [2**62] * 2, [1e308] * 2, "12", {}])
def test_anything_else_gives_no_answer(items):
    with pytest.raises(RuleError):
        value("sum(output)", items)


def test_a_rule_finds_a_wrong_total(load):
    holds = "sum(output.lines.map(l, l.cents)) == output.total"
    rubric = load(output_schema={"type": "object"}, properties=[{"code": "TOTAL", "holds": holds}])

    def codes(second, total):
        record = Record("", {"lines": [{"cents": 5}, {"cents": second}], "total": total})
        return [each.property.code for each in rubric.check(record)]

    assert (codes(7, 12), codes(7, 12.0), codes(7, 13), codes("7", 12)) == ([], [], ["TOTAL"], ["CHECK_ERROR"])
