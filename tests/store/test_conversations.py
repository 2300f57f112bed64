"""A conversation is one family, and a turn's case includes the turns before it."""

import json
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.review.layout import lay_out
from evaldocket.review.visibility import Visibility
from evaldocket.store import families, graders, splits
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import select_from
from tests.support import write_lines

GRADED = {"grades": [{"criterion": "helpful", "grader": "judge", "verdict": "pass"}]}


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Docket(store) as opened:
        yield opened


def talk(name, *said):
    return [
        {"id": f"{name}{n}", "conversation_id": name, "input": words, "output": f"Re: {words}"}
        | {"time": f"2026-03-01T10:0{n}:00Z"}
        | GRADED
        for n, words in enumerate(said, 1)
    ]


def loaded(store, chosen=""):
    with store.read() as db:
        return {case.record.id: case for case in cases.load(db, list(db.scalars(select_from(store, chosen).ids())))}


def grouped(store):
    found = loaded(store)
    kin = {frozenset(n for n in found if found[n].family_id == case.family_id) for case in found.values()}
    return sorted("".join(sorted(each)) for each in kin)


ROWS = [*talk("a", "Hi", "My parcel", "Yes"), *talk("b", "Hi", "My bill", "Yes"), *talk("c", "Hi"), *talk("d", "Hi")]


@pytest.mark.parametrize("order", ["together", "in turn", "backwards"])
def test_conversations_that_open_alike_stay_apart_however_their_turns_come(docket, store, order):
    one_by_one = [[row] for row in sorted(ROWS, key=lambda row: row["time"], reverse=order == "backwards")]
    for rows in [ROWS] if order == "together" else one_by_one:
        docket.add(rows, run="first")
    assert grouped(store) == ["a1a2a3", "b1b2b3", "c1d1"]
    assert sorted(each["id"] for each in docket.records("family:a")) == ["a1", "a2", "a3"]
    docket.add(talk("e", "Hi", "My parcel", "Yes") + talk("f", "Hi", "My coat", "Yes"), run="second")
    assert sorted(each["id"] for each in docket.records("run:second twin:run:first")) == ["e1", "e2", "e3"]


def test_single_turns_pair_across_runs_whatever_their_sessions(docket):
    for run in ("old", "new"):
        docket.add([row for n in range(6) for row in talk(f"{run}-{n}-", f"Question {n}")], run=run)
    assert docket.compare("old", "new").comparisons[0].paired
    assert len(list(docket.records("run:new twin:run:old"))) == 6


def test_a_reviewer_reads_the_earlier_turns_across_days_but_no_later_or_purged_one(docket, store):
    rows = talk("a", "Hi", "My secret", "Yes", "Thanks")
    rows[0]["time"] = "2026-02-28T23:59:00Z"
    docket.watch(write_lines("app.jsonl", rows), run="prod", once=True)

    def shown():
        case = loaded(store, "id:a3")["a3"]
        return [block.text for block in lay_out(case, case.questions[0], Visibility()).asked.blocks][:-2]

    assert shown() == ["Hi", "Re: Hi", "My secret", "Re: My secret", "Yes"]
    docket.purge(filter="id:a2", reason="asked", yes=True)
    assert shown() == ["Hi", "Re: Hi", "Yes"]


def test_a_label_on_yes_is_not_inherited_by_another_yes_of_the_conversation(docket):
    rows = talk("a", "Hi", "Yes", "Yes")
    rows[1]["votes"] = [{"criterion": "helpful", "reviewer": "ana", "verdict": "fail"}]
    docket.add(rows, run="first")
    docket.add(talk("a", "Hi", "Yes", "Yes"), run="second")
    assert [each["id"] for each in docket.records("run:second is:inherited")] == ["a2"]


def test_an_opening_turn_that_leaves_its_family_keeps_its_split_and_the_family_its_name(docket, store):
    docket.add(talk("a", "Hi"), run="first")
    docket.add(talk("b", "Hi"), run="second")
    with store.write() as db:
        splits.assign(db, {1: "dev"})
    docket.add(talk("a", "Hi", "More"), run="first")
    assert grouped(store) == ["a1a2", "b1"] and {case.split for case in loaded(store).values()} == {"dev"}
    docket.delete(run="first", reason="test", yes=True)
    with store.read() as db:
        assert families.names_of(db, {1}).keys() == {1}


def otlp(trace, second, key, said):
    messages = [
        {"role": ("user", "assistant")[n % 2], "parts": [{"type": "text", "content": words}]}
        for n, words in enumerate(said)
    ]
    held = {key: trace[0], "gen_ai.operation.name": "chat"}
    held |= {"gen_ai.input.messages": json.dumps(messages[:-1]), "gen_ai.output.messages": json.dumps(messages[-1:])}
    span = {
        "traceId": trace * 16,
        "spanId": trace * 8,
        "name": "chat",
        "startTimeUnixNano": f"17000000{second:02}000000000",
    }
    span["attributes"] = [{"key": name, "value": {"stringValue": value}} for name, value in held.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


@pytest.mark.parametrize("key", ["gen_ai.conversation.id", "session.id"])
def test_traces_that_repeat_their_earlier_turns_are_told_apart_by_them(docket, store, key):
    said = {"a1": ["Hi", "Hello"], "a2": ["Hi", "Hello", "My parcel", "Sent"], "b2": ["Hi", "Hello", "My bill", "Paid"]}
    docket.add(write_lines("spans.jsonl", [otlp(id, int(id[1]), key, each) for id, each in said.items()]), run="first")
    assert grouped(store) == ["a1" * 16 + "a2" * 16, "b2" * 16]
    assert not any(case.earlier for case in loaded(store).values())


@pytest.mark.parametrize("tool", ["langfuse", "langsmith"])
def test_a_session_or_a_thread_is_a_conversation(docket, store, tool):
    def row(each):
        id, name, time = each["id"], each["conversation_id"], each["time"]
        if tool == "langfuse":
            return {"id": id, "timestamp": time, "sessionId": name, "input": each["input"], "output": each["output"]}
        run = {"id": id, "trace_id": id, "run_type": "chain", "start_time": time, "session_id": "the project"}
        said = {"inputs": {"input": each["input"]}, "outputs": {"output": each["output"]}}
        return run | said | {"extra": {"metadata": {"thread_id": name}}}

    docket.add(Path(write_lines("traces.jsonl", map(row, ROWS[::-1]))), run="first", format=tool)
    assert grouped(store) == ["a1a2a3", "b1b2b3", "c1d1"]
    assert [turn.input for turn in loaded(store)["b3"].earlier] == ["Hi", "My bill"]


def test_a_purged_turns_input_is_not_stored_again_with_another_output(docket):
    docket.add(talk("a", "Hi", "I am Zebulon"), run="first")
    docket.purge(filter="Zebulon", reason="asked", yes=True)
    docket.add([row | {"output": "Noted"} for row in talk("b", "Hello", "I am Zebulon")], run="second")
    assert "Zebulon" not in json.dumps(list(docket.records()))


def test_a_grader_that_was_shown_a_turn_has_seen_its_conversation(docket, store):
    docket.add(ROWS, run="first")
    with store.write() as db:
        graders.keep_examples(db, "judge", graders.cases_of(db, [{"input": "My bill", "output": "Re: My bill"}]))
        shown = graders.families_shown(db)["judge"]
    assert set(shown) == {loaded(store)["b1"].family_id}
