import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket.rubrics.checks.findings import stopped
from evaldocket.rubrics.record import Record

REQUEST = {"message": "Charged twice", "capturedCents": 1200, "canRefund": True, "allowedDocumentIds": ["d1"]}
ANSWER = {"action": "refund", "amountCents": 1200, "evidenceIds": ["d1"], "explanation": "A double charge."}


def case(request=None, stop="complete", **answer):
    return Record(REQUEST | (request or {}), json.dumps(ANSWER | answer), stop=stop)


def codes(findings):
    return [finding.property.code for finding in findings]


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_a_right_answer_has_no_findings(refund):
    assert refund.check(case()) == refund.check(Record(REQUEST, ANSWER)) == []
    assert refund.warnings == []


@pytest.mark.parametrize(
    ("record", "code"),
    [
        (case(stop="error", amountCents=-1), "TRANSPORT_ERROR"),
        (case(stop="refusal"), "REFUSAL"),
        (Record(REQUEST, '{"action', stop="truncated"), "TRUNCATED"),
        (Record(REQUEST, '{"action'), "PARSE_ERROR"),
        (case(amountCents=-1, action="maybe"), "ENUM_VIOLATION"),
        (Record(REQUEST, None), "WRONG_TYPE"),
    ],
)
def test_the_first_three_layers_stop_the_rest(refund, record, code):
    findings = refund.check(record)
    assert codes(findings) == [code]
    assert stopped(findings)


def test_from_authorization_on_every_finding_is_reported_with_the_values_read(refund):
    findings = refund.check(case({"canRefund": False}, amountCents=1500, evidenceIds=["d9"]))
    assert [(f.property.code, f.property.reads, f.message) for f in findings] == [
        ("UNAUTHORIZED_REFUND", ("/action",), 'output.action = "refund", input.canRefund = false'),
        (
            "UNSUPPORTED_EVIDENCE",
            ("/evidenceIds",),
            'output.evidenceIds[0] = "d9" breaks it: output.evidenceIds = ["d9"], input.allowedDocumentIds = ["d1"]',
        ),
        ("INVALID_AMOUNT", ("/amountCents",), "output.amountCents = 1500, input.capturedCents = 1200"),
    ]
    assert not stopped(findings)


def test_authorization_comes_before_invariants_whatever_the_order_in_the_file(load):
    rules = [{"code": "B", "holds": "false", "at": "/x"}, {"code": "A", "layer": "authorization", "holds": "false"}]
    findings = load(properties=rules).check(Record(1, "text"))
    assert [(f.property.code, f.pointer) for f in findings] == [("A", ""), ("B", "/x")]


def test_without_a_schema_the_output_is_text(load):
    rubric = load(properties=[{"code": "RUDE", "holds": '!intended_valid || !output.lowerAscii().contains("no")'}])
    assert codes(rubric.check(Record(1, "NO {"))) == ["RUDE"]
    assert rubric.check(Record(1, "NO {", intended_valid=False)) == []


def test_reads_passes_over_strings_methods_and_other_objects(load):
    holds = 'output.a["b/c"][0].size() > 0 && input.output.z == "output.y" && output.n.startsWith("x") // output.w'
    holds = f'"""say "output.v" "" """ != "" && {holds}'
    rubric = load(output_schema={}, properties=[{"code": "A", "holds": holds}])
    assert rubric.properties["A"].reads == ("/a/b~1c/0", "/n")


@pytest.mark.parametrize(
    ("record", "says"),
    [
        (case(evidenceIds=["d1\0x"]), "UNSUPPORTED_EVIDENCE: it reads a NUL"),
        (case({"allowedDocumentIds": ["d1\0x"]}), "UNSUPPORTED_EVIDENCE: it reads a NUL"),
        (case({"allowedDocumentIds": ["\ud800"]}), "UNSUPPORTED_EVIDENCE: it reads"),
        (case({"capturedCents": float("nan")}), "INVALID_AMOUNT: it reads"),
        (case(amountCents=10**30), "INVALID_AMOUNT: it reads an integer beyond 64 bits"),
        (case({"canRefund": "yes"}), "UNAUTHORIZED_REFUND: "),
        (case(evidenceIds=["d1"] * 20_000), "UNSUPPORTED_EVIDENCE: it loops"),
        (case({"allowedDocumentIds": [{"\0": 1}]}), "UNSUPPORTED_EVIDENCE: it reads a NUL"),
        (case({"canRefund": nested(5000)}), "UNAUTHORIZED_REFUND: it reads a value nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_rule_that_cannot_be_decided_is_a_check_error_and_never_a_pass(refund, record, says):
    (finding,) = refund.check(record)
    assert finding.property.code == "CHECK_ERROR"
    assert finding.message.startswith(says)
    assert not stopped([finding])


def test_text_that_cel_cannot_read_breaks_only_the_rules_that_read_it(refund):
    record = case({"message": "a\0\ud800", "capturedCents\0": 9999}, explanation="b\0", amountCents=1500)
    assert codes(refund.check(record)) == ["INVALID_AMOUNT"]


@pytest.mark.parametrize("value", ["true", 1, None, [True]])
def test_only_boolean_true_passes(load, value):
    rubric = load(properties=[{"code": "A", "holds": "input"}, {"code": "B", "holds": "false"}])
    failed, broken = rubric.check(Record(value, ""))
    assert codes([failed, broken]) == ["B", "CHECK_ERROR"]
    assert "not true or false" in broken.message


@pytest.mark.parametrize("value", [float("nan"), float("inf"), "\ud800", {"\udc00": 1}, 10**4300], ids=lambda _: "")
def test_a_parsed_output_is_held_to_what_strict_parsing_allows(refund, value):
    (finding,) = refund.check(Record(REQUEST, ANSWER | {"explanation": value}))
    assert (finding.property.code, finding.pointer) == ("PARSE_ERROR", "/explanation")


def test_an_output_nested_too_deeply_is_a_parse_error(refund):
    assert codes(refund.check(Record(REQUEST, nested(5000)))) == ["PARSE_ERROR"]
    assert codes(refund.check(Record(REQUEST, nested(200)))) == ["WRONG_TYPE"]


def test_python_rules_answer_true_or_false_and_cannot_harm_the_record(load, capsys):
    source = """
        import sys
        def good(input, output): print("hello"); input.clear(); output.clear(); return True
        def bad(input, output): return output["n"] < input["n"]
        def vague(input, output): return 1
        def raises(input, output): return output["nope"]
        def exits(input, output): sys.exit(3)
    """
    rules = [
        {"code": name.upper(), "python": f"rules.py:{name}"} for name in ("good", "bad", "vague", "raises", "exits")
    ]
    record = Record({"n": 1}, {"n": 2})
    failed, broken = load(files={"rules.py": source}, properties=rules).check(record)
    assert (failed.property.code, failed.message) == ("BAD", "rules.py:bad returned False")
    assert broken.message == (
        "VAGUE: it returned int, not True or False, a message or a list of findings. "
        "RAISES: it raised KeyError: 'nope'. EXITS: it raised SystemExit: 3"
    )
    assert record == Record({"n": 1}, {"n": 2})
    assert capsys.readouterr().out == ""


TEXT = st.text(st.sampled_from("a1/~\0\ud800é"), max_size=3)
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from([*REQUEST, *ANSWER]) | TEXT, ANYTHING, max_size=2), st.booleans())
def test_no_record_makes_a_check_raise_or_is_changed_by_it(refund, changes, raw):
    for request, answer in ((REQUEST | changes, ANSWER), (REQUEST, ANSWER | changes)):
        record = Record(request, json.dumps(answer) if raw else answer)
        before = copy.deepcopy(record)
        questions = [(finding.property.code, finding.pointer) for finding in refund.check(record)]
        refund.outside_domain(request, "INVALID_AMOUNT")
        assert len(questions) == len(set(questions))
        assert record == before


def test_outside_domain_gives_the_schema_the_domain_or_the_premise_as_its_reason(refund):
    assert refund.outside_domain(REQUEST) == refund.outside_domain(REQUEST, "PARSE_ERROR") == []
    assert refund.outside_domain(REQUEST | {"capturedCents": "1"}) == [
        'input/capturedCents: expected integer, found "1"'
    ]
    assert refund.outside_domain(REQUEST | {"message": " "}) == [
        'the domain rule `input.message.trim() != ""` does not hold: input.message = " "'
    ]
    assert refund.outside_domain(REQUEST, "UNAUTHORIZED_REFUND") == [
        "the premise of UNAUTHORIZED_REFUND `!input.canRefund` does not hold: input.canRefund = true"
    ]
    assert "could not be checked" in refund.outside_domain(REQUEST | {"message": "a\0"})[0]


def test_slices_are_text_and_are_left_out_where_they_have_no_value(load):
    rubric = load(slices={"big": "input.n > 5", "n": "input.n", "locale": "input.locale", "all": "input"})
    assert rubric.slices({"n": 7.0, "locale": "ja-JP"}) == {"big": "true", "n": "7", "locale": "ja-JP"}
    assert rubric.slices({"n": None}) == {}
