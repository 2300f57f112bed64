"""Boundaries, references, conversations, and the cause of a failure."""

import itertools
import json
import re
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.shrink import review
from evaldocket.shrink.review import CONFIRM, Decider, steps_of
from tests.planted import two_causes, with_two_causes
from tests.support import REFUND


@pytest.fixture
def docket(cli, store, location):
    with Docket.open(location) as opened:
        yield opened


def confirm(store, **how):
    group, decider = review.groups(store)[0], Decider(store, "me")
    decider.decide(group, steps_of(store, group)[group.shrink.result_id], CONFIRM, "why", **how)
    return decider


def test_two_causes_behind_one_code_are_found_counted_and_confirmed_whole(docket, store):
    docket.add(two_causes(), rubric=REFUND)
    found = docket.shrink(rubric=REFUND, target=with_two_causes)
    assert [(each["condition"], each["explains"], each["passing"]) for each in found["causes"]] == [
        ("input.message.lowerAscii().contains('manager')", 95, 0),
        ("input.capturedCents >= 123457", 5, 0),
    ]
    (large,) = (each for each in found["shrinks"] if each["shrunk"]["capturedCents"])
    assert (len(found["shrinks"]), found["unexplained"], large["shrunk"]["capturedCents"]) == (2, 0, 123_457)
    assert [place for place, said in large["matters"].items() if said == "needed"] == ["/capturedCents"]
    decider, confirmed = confirm(store, whole=True), lambda: docket.status(filter="is:confirmed")["outputs"]
    assert confirmed() == 96 and next(iter(docket.export("regressions")))["synthetic"]
    decider.undo()
    assert confirmed() == 2
    decider.redo()
    assert confirmed() == 96


def shrunk(docket, faulty, inputs, more="", **how):
    def target(request):
        return json.dumps({"ok": not faulty(request)})

    Path("r.yaml").write_text("name: r\noutput_schema: {}\nproperties: [{code: BAD, holds: output.ok}]\n" + more)
    docket.add([{"input": each, "output": target(each)} for each in inputs], rubric="r.yaml")
    return docket.shrink(rubric="r.yaml", target=target, **how)


TEXTS = [
    "a late parcel",
    "urgent: my voucher, please",
    "the café {0} was shut",
    "a voucher, and it is urgent too",
    "hi",
]
TEXTS += ["so " * 20, "very " * 30]


@pytest.mark.parametrize(
    ("faulty", "values", "condition"),
    [
        (lambda v: 40 < v < 700, range(0, 1000, 90), "input.v >= 41 && input.v <= 699"),
        (lambda v: v < -2.5, [-9.75, -3.5, 1.5, 4.25], "input.v <= -2.51"),
        (lambda v: len(v.split()) >= 5, TEXTS, "size(input.v.split(' ')) >= 5"),
        (lambda v: "é" in v, TEXTS, "input.v.contains('é')"),
        (lambda v: "{0}" in v, TEXTS, "input.v.contains('{0}')"),
        (
            lambda v: "urgent" in v and "voucher" in v,
            TEXTS,
            "input.v.contains('urgent') && input.v.contains('voucher')",
        ),
        (lambda v: re.search(r"\$\d", v), ["pay $14 now", "it is $3.50", *TEXTS], "input.v.matches('[$][0-9]+')"),
        (lambda v: len(v) > 50, TEXTS, "size(input.v) >= 51"),
        (lambda v: v[5:7] == "02", ["2020-02-11", "2021-02-28", "2021-07-01"], "input.v.substring(5, 7) == '02'"),
        (
            lambda v: v[5:] >= "12-20",
            ["2020-12-26", "2021-12-21", "2021-12-19", "2021-07-25"],
            "input.v.substring(5, 7) >= '12' && input.v.substring(8) >= '20'",
        ),
        (lambda v: len(v) > 2, [[1], [1, 2, 3, 4], [5, 6, 7]], "size(input.v) >= 3"),
        (
            lambda v: any(each.get("q", 0) > 9 for each in v),
            [[{"q": 1}], [{"q": 2}, {"q": 50}]],
            "input.v.exists(x, x.q >= 10)",
        ),
    ],
)
def test_a_cause_is_what_the_failing_variants_share(docket, faulty, values, condition):
    found = shrunk(
        docket, lambda r: "v" in r and faulty(r["v"]), [{"v": each, "n": n} for n, each in enumerate(values)]
    )
    assert [(each["condition"], each["passing"]) for each in found["causes"]] == [(condition, 0)]
    assert not found["unexplained"]
    assert docket.status(filter=f'where:"{condition}"')["outputs"] == found["causes"][0]["explains"]


def test_a_conversation_loses_turns_and_a_call_never_loses_its_result(docket):
    def asked(name):
        call = {"id": f"id-{name}", "type": "function", "function": {"name": name, "arguments": '{"a": 1}'}}
        result = {"role": "tool", "tool_call_id": call["id"], "content": f"{name} was denied"}
        return [
            {"role": "user", "content": "Do it."},
            {"role": "assistant", "content": None, "tool_calls": [call]},
            result,
        ]

    def faulty(chat):
        calls = [call["id"] for each in chat for call in each.get("tool_calls", [])]
        seen.append(calls == [each["tool_call_id"] for each in chat if each["role"] == "tool"])
        return any("refund was" in (each["content"] or "") for each in chat)

    seen = []
    (found,) = shrunk(docket, faulty, [asked("look") + asked("refund") + asked("mail")])["shrinks"]
    assert found["shrunk"] == [asked("refund")[1], asked("refund")[2] | {"content": "refund was"}] and all(seen)


@pytest.mark.parametrize(
    ("faulty", "condition"),
    [
        (lambda r: r["n"] > 3, "input.n >= 4"),
        (
            lambda r: any(each["role"] == "user" and "tea" in each["content"] for each in r["chat"][:-1]),
            "size(input.chat) >= 2 && input.chat.exists(x, x.role == 'user' && x.content.contains('tea'))",
        ),
    ],
)
def test_a_speaker_is_part_of_a_cause_only_where_it_matters(docket, faulty, condition):
    def chat(role):
        return [{"role": role, "content": "some tea now"}, {"role": role, "content": "hi"}]

    schema = "input_schema: {required: [n, chat], properties: {chat: {minItems: 1}}}"
    inputs = [{"n": n, "chat": chat(role)} for n in range(6) for role in ("user", "assistant")]
    assert [each["condition"] for each in shrunk(docket, faulty, inputs, schema)["causes"]] == [condition]


def test_what_makes_a_request_invalid_is_the_cause_of_its_acceptance(docket):
    Path("r.yaml").write_text(
        "name: r\ninput_schema: {properties: {to: {type: string}, n: {minimum: 1}}}\n"
        "properties: [{code: ACCEPTED, rejection: true, holds: output == 'no'}]"
    )
    rows = [{"input": {"to": "ana", "n": n}, "output": "yes"} for n in (1, 5, 9)]
    for spoilt in ({"to": None, "n": 5}, {"to": "bo", "n": 0}):
        rows.append({"input": spoilt, "output": "yes", "intended_valid": False})
    docket.add(rows, rubric="r.yaml")
    causes = docket.shrink(rubric="r.yaml", target=lambda request: "yes")["causes"]
    assert {(each["condition"], each["explains"], each["passing"]) for each in causes} == {
        ("input.to == null", 1, 0),
        ("input.n <= 0", 1, 0),
    }


def test_a_cause_counts_and_confirms_only_its_own_field(docket, store):
    def reference(request):
        return {"a": 0, "b": [0]}

    def target(request):
        return {"a": int(request.get("n", 0) > 1), "b": [int(request.get("n", 0) > 5)]}

    Path("r.yaml").write_text("name: r\noutput_schema: {}")
    rows = [{"input": {"n": n}, "output": json.dumps(target({"n": n})), "gold": reference({})} for n in range(8)]
    docket.add(rows, rubric="r.yaml")
    found = docket.shrink(rubric="r.yaml", target=target, reference=reference)
    assert [(each["pointer"], each["condition"], each["explains"]) for each in found["causes"]] == [
        ("/a", "input.n >= 2", 6),
        ("/b/*", "input.n >= 6", 2),
    ]
    assert all("code:WRONG_VALUE/" in str(group.cases) for group in review.groups(store))
    places = ("", "/a", "/b/*", "/b/0", "/c")
    assert [docket.status(filter=f"code:wrong_value{each}")["outputs"] for each in places] == [6, 6, 2, 2, 0]


def test_noise_is_dropped_after_ten_calls_unless_the_case_is_named(docket):
    calls = itertools.count()
    (found,) = shrunk(docket, lambda _: next(calls) in (0, 2), ["a long text " * 9])["shrinks"]
    assert (found["noise"], found["calls"], found["replayed"]) == (True, 10, [1, 10])


def test_a_wrong_value_shrinks_against_a_reference_and_its_regression_has_the_gold(cli, docket, store):
    def reference(request):
        return {"total": sum(request["items"])}

    def target(request):
        asked.append(request)
        return {"total": sum(request.get("items", [])[:2])}

    Path("r.yaml").write_text("name: r\noutput_schema: {}")
    asked, request = [], {"items": [5, 6, 7, 8], "note": "hi"}
    docket.add([{"input": request, "output": json.dumps(target(request)), "gold": reference(request)}], rubric="r.yaml")
    (found,) = docket.shrink(rubric="r.yaml", target=target, reference=reference)["shrinks"]
    assert (found["code"], found["shrunk"]) == ("WRONG_VALUE", {"items": [0, 0, 1]}) and all(
        "items" in each for each in asked
    )
    confirm(store)
    assert next(iter(docket.export("regressions")))["gold"] == {"total": 1}
    assert docket.regress(rubric="r.yaml", target=reference) and not docket.regress(rubric="r.yaml", target=target)
