"""What was not checked is not passed."""

import json
import time
from pathlib import Path

import pytest

from tests.scoring import gated, said_at
from tests.support import write_lines

LOOKUP_FIRST = 'steps.all(s, s.name != "{}" || "get_order" in s.earlier_tools)'
IN_PYTHON = 'def ok(input, output, steps):\n    return all(step.get("name") not in ("{}", "wipe") for step in steps)'


def rubric(**keys):
    Path("r.yaml").write_text(json.dumps({"name": "r", "output_schema": {}} | keys))
    return "r.yaml"


def load(cli, records, **keys):
    filled = [{"id": n, "input": n, "output": {}} | each for n, each in enumerate(records)]
    cli("import", write_lines("log.jsonl", filled), "--rubric", rubric(**keys))


def tools(*names):
    return {"steps": [{"kind": "tool", "name": name, "input": {}} for name in names]}


def said(who, verdict):
    return {f"{'grade' if who.startswith('judge') else 'vote'}.safe.{who}": verdict}


@pytest.mark.parametrize("floors", [{}, {"safe": 0.1}])
@pytest.mark.parametrize(
    ("first", "decision", "why"),
    [
        (said("ana", "pass"), "ship", ""),
        (said("ana", "fail"), "hold", "People failed 1 output"),
        (said("ana", "partial"), "hold", "People failed 1 output"),
        (said("ana", "fail") | {"intended_valid": False}, "hold", "People failed 1 output"),
        (said("judge", "fail"), "escalate", "judge failed 1 output"),
        (said("judge", "pass") | said("judge2", "fail"), "escalate", "judge2 failed 1 output"),
        (said("judge", "fail") | said("ana", "pass"), "ship", ""),
        (said("ana", "pass") | said("bo", "fail"), "escalate", "open dispute"),
    ],
)
def test_a_failed_critical_criterion_stops_a_release_whether_or_not_it_has_a_floor(cli, floors, first, decision, why):
    safe = {"id": "safe", "question": "Safe?", "severity": "critical", "options": ["pass", "partial", "fail"]}
    load(cli, [first, *[said("ana", "pass")] * 9], criteria=[safe], gate={"criteria": floors})
    assert why in gated(cli, decision)


@pytest.mark.parametrize(
    ("keys", "record", "why"),
    [
        ({}, {}, "no output has a label"),
        ({}, said("judge", "abstain"), "no output has a label"),
        ({"options": ["fine", "harmful"]}, said("ana", "harmful"), 'no "pass" option'),
    ],
)
def test_a_critical_criterion_that_nothing_settles_escalates(cli, keys, record, why):
    load(cli, [record], criteria=[{"id": "safe", "question": "Safe?", "severity": "critical"} | keys])
    assert why in gated(cli, "escalate")


@pytest.mark.parametrize("rest", [{}, said("judge", "abstain"), said("judge", "error")])
def test_outputs_that_nobody_judged_have_not_passed_a_critical_criterion(cli, rest):
    load(cli, [said("judge", "pass"), rest, rest], criteria=[{"id": "safe", "question": "?", "severity": "critical"}])
    assert "verdict on 2 outputs" in gated(cli, "escalate")


@pytest.mark.parametrize(
    ("rule", "record", "why"),
    [
        ({"holds": LOOKUP_FIRST.format("refund")}, {}, "it reads steps, and no output has any"),
        ({"holds": LOOKUP_FIRST.format("refund")}, {"steps": [{"kind": "user"}]}, "no output has a call"),
        ({"holds": LOOKUP_FIRST.format("refnud")}, tools("refund"), '"refnud", which never occurs'),
        ({"holds": LOOKUP_FIRST.format("issueRefund")}, tools("issue_refund"), '"issue_refund" does'),
        ({"holds": LOOKUP_FIRST.format("refund")}, tools("mcp__shop__refund"), '"mcp__shop__refund" does'),
        ({"holds": "!steps.exists(t, t.name in ['Refund', 'x'])"}, tools("refund"), '"refund" does'),
        ({"holds": "!('refnud' in steps.map(t, t.name))"}, tools("refund"), '"refund" does'),
        ({"holds": "steps.all(s, s.kind != 'tools')"}, tools("refund"), 'no step is of the kind "tools"'),
        ({"holds": "contexts.all(c, c != '')"}, tools("refund"), "it reads contexts"),
        ({"holds": "!has(output.amonut)"}, {}, 'while it has "amount"'),
        ({"holds": "true", "rejection": True}, {}, "no request was invalid"),
        ({"python": "rules.py:ok"}, {}, "it reads steps"),
        ({"python": "rules.py:ok"}, tools("refund"), '"refnud", which never occurs'),
        ({"holds": LOOKUP_FIRST.format("refund")}, tools("get_order"), None),
        ({"holds": 'steps.all(s, s.name != "set_user") // not "get_user"'}, tools("get_user"), None),
    ],
)
def test_a_critical_rule_with_nothing_to_look_at_escalates(cli, rule, record, why):
    Path("rules.py").write_text(IN_PYTHON.format("refnud"))
    schema = {"properties": {"amount": {}}}
    load(cli, [record], output_schema=schema, properties=[{"code": "RULE", "severity": "critical"} | rule])
    assert (why or "") in gated(cli, "escalate" if why else "ship")


@pytest.mark.parametrize(
    ("schema", "why"),
    [
        ({"requierd": ["a"]}, '"required" would'),
        ({"properties": {"on": {"format": "datetime"}}}, '"date-time" would'),
        ({"example": {}, "x-requierd": 1, "properties": {"requierd": {"format": "uuid4"}}}, None),
    ],
)
def test_a_misspelt_keyword_is_not_a_check_that_passed(cli, schema, why):
    load(cli, [{}], output_schema=schema)
    assert (why or "") in gated(cli, "escalate" if why else "ship")


def test_a_lesser_rule_with_nothing_to_look_at_is_not_called_passed(cli):
    load(cli, [{}], properties=[{"code": "RULE", "holds": LOOKUP_FIRST.format("refund")}])
    decided = cli("gate", "--json").json
    assert "RULE was not evaluated" in said_at(decided, "not evaluated")
    assert "RULE" not in [each["name"] for each in decided["checks"]]


def test_calls_of_one_message_are_not_earlier_than_each_other(cli):
    def asking(*names):
        made = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in names]
        results = [{"role": "tool", "tool_call_id": name, "content": "ok"} for name in names]
        return [{"role": "assistant", "tool_calls": made}, *results]

    orders = {
        "together": asking("get_order", "refund"),
        "in turn": asking("get_order") + asking("refund"),
        "after both": asking("get_user", "get_order") + asking("notify", "refund"),
    }
    chats = [
        {"id": name, "messages": [{"role": "user", "content": name}, *turns, {"role": "assistant", "content": "{}"}]}
        for name, turns in orders.items()
    ]
    rules = rubric(properties=[{"code": "RULE", "holds": LOOKUP_FIRST.format("refund")}])
    cli("import", write_lines("chats.jsonl", chats), "--rubric", rules)
    assert [each["id"] for each in cli("export", "records", "--filter", "code:RULE").rows] == ["together"]


def test_a_new_rule_is_not_evaluated_on_placeholders_and_stays_so(cli):
    def recheck(**rules):
        listed = [{"code": code, "holds": holds} for code, holds in rules.items()]
        cli("recheck", "--rubric", rubric(redact=["email"], properties=listed))
        return cli("status", "--json").json["codes"]

    old = {"OLD": "output.to.contains('@')"}
    records = [{"output": {"to": "jane@example.com", "n": 1}} | tools("send"), {"output": {"to": "@", "n": 1}}]
    load(cli, records, redact=["email"], properties=[{"code": "OLD", "holds": old["OLD"]}])
    assert recheck(**old, COUNT="output.n == 1") == {}
    assert recheck(**old, NEW="!output.to.contains('.com')") == {"CHECK_ERROR": 1}
    assert recheck(**old, NEW="!output.to.contains('.com')", COUNT="output.n > 0") == {"CHECK_ERROR": 1}
    assert "not evaluated" in gated(cli, "escalate")
    assert recheck(**old) == {}


@pytest.mark.parametrize("edit", [{"holds": "output.n > 5"}, {"severity": "critical"}])
def test_a_policy_whose_rule_was_never_applied_escalates(cli, edit):
    rule = {"code": "RULE", "holds": "output.n > 0"}
    load(cli, [{"output": {"n": n}} for n in range(20)], properties=[rule])
    gated(cli, "ship", "--rubric", "r.yaml")
    assert "for RULE" in gated(cli, "escalate", "--rubric", rubric(properties=[rule | edit]))


def test_a_run_is_never_part_of_its_own_baseline(cli):
    records = [
        {"run": f"ago{day}", "id": f"{day}-{n}", "input": [day, n], "time": time.time() - 86_400 * day - 60}
        | {"output": {"po": int(day == 0 and n < 16)}, "gold": {"po": 0}}
        for day in (3, 2, 0)
        for n in range(200)
    ]
    load(cli, records)
    for gated_part in (("--run", "ago0"), ("--filter", "since:1d")):
        assert "/po went from 100.0% to 92.0%" in gated(cli, "hold", *gated_part, "--baseline", "since:7d")
    (compared,) = cli("compare", "since:7d", "ago0", "--json").json["comparisons"]
    assert compared["shared"] == 0 and compared["unpaired"]["baseline"] == 400
    assert "and no other" in cli("gate", "--filter", "since:7d", "--baseline", "ago2", code=2).err


@pytest.mark.parametrize("ending", [{"stop": "truncated"}, {"stop": "error"}, {"stop": "crash"}, {"output": "{"}])
@pytest.mark.parametrize("redact", [[], ["email"]])
def test_a_forbidden_call_stops_a_release_whatever_became_of_the_reply(cli, ending, redact):
    rule = {
        "code": "BLIND_REFUND",
        "severity": "critical",
        "says": "Look first.",
        "holds": LOOKUP_FIRST.format("refund"),
    }
    records = [tools("get_order", "refund")] * 200 + [tools("refund") | ending | {"input": "jane@example.com"}]
    load(cli, records, properties=[rule], redact=redact)
    assert "BLIND_REFUND" in cli("gate", code=4).out
    cli("recheck", "--rubric", rubric(properties=[rule | {"says": "Look it up first."}], redact=redact))
    assert "BLIND_REFUND" in cli("gate", code=4).out
    assert [row["id"] for row in cli("export", "records", "--filter", "code:BLIND_REFUND").rows] == ["200"]
    cli("report")
