import pytest

from evaldocket.rubrics.record import Record

LOOK, REFUND = {"kind": "tool", "name": "get_order"}, {"kind": "tool", "name": "refund"}
IN_ORDER = 'steps.all(s, s.name != "refund" || "get_order" in s.earlier_tools)'


def codes(rubric, **fields):
    return [finding.property.code for finding in rubric.check(Record("q", "Done.", **fields))]


@pytest.mark.parametrize(
    ("steps", "found"),
    [
        ([], []),
        ([{"kind": "user"}, LOOK, REFUND], []),
        ([REFUND, LOOK], ["HASTY"]),
        ([LOOK | {"error": "timeout"}, REFUND], ["HASTY"]),
    ],
)
def test_an_expression_reads_the_order_of_steps(load, steps, found):
    assert codes(load(properties=[{"code": "HASTY", "holds": IN_ORDER}]), steps=steps) == found


@pytest.mark.parametrize("rule", [{"holds": "size(contexts) > size(steps)"}, {"python": "rules.py:enough"}])
def test_both_kinds_of_rule_read_steps_and_contexts(load, rule):
    files = {"rules.py": "def enough(input, output, contexts, steps):\n    return len(contexts) > len(steps)"}
    rubric = load(files=files, properties=[{"code": "THIN"} | rule])
    assert codes(rubric, contexts=["a"]) == []
    assert codes(rubric, contexts=["a"], steps=[LOOK]) == codes(rubric) == ["THIN"]
