"""Very many fields, files and days: a limit that is met is said, and the queue reads no day that it does not need."""

import json
from datetime import date, timedelta

import pytest
from sqlalchemy import event

from evaldocket import Docket
from evaldocket.events import Notice
from evaldocket.store import attachments


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Docket(store) as opened:
        yield opened


def wide(size):
    return {f"f{k}": k for k in range(size)}


@pytest.mark.parametrize("size", [200, 201])
@pytest.mark.parametrize("where", ["schema", "output", "gold"])
def test_alerts_and_a_watch_say_when_some_fields_are_not_watched(docket, tmp_path, where, size):
    schema = {"properties": {key: {} for key in wide(size if where == "schema" else 1)}}
    rubric = {"name": "wide"} | ({} if where == "output" else {"output_schema": schema})
    (tmp_path / "rubric.yaml").write_text(json.dumps(rubric))
    record = {"output": wide(size), "time": "2026-03-01T10:00:00Z"} | ({"gold": wide(size)} if where == "gold" else {})
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(record | {"input": n}) + "\n" for n in range(3)))
    docket.watch("log.jsonl", run="prod", rubric="rubric.yaml", once=True, on_event=(events := []).append)
    warned = [each for each in events if isinstance(each, Notice) and "more than 200 fields" in each.message]
    found = docket.alerts()
    assert found.too_many_fields == (["prod"] if size > 200 else None)
    assert len(warned) == str(found).count("more than 200 fields") == (size > 200)


def test_ignored_fields_make_room_for_others(docket, tmp_path):
    schema = {"properties": {key: {} for key in wide(201)}}
    rubric = {"name": "wide", "output_schema": schema, "alerts": {"ignore": ["/f0"]}}
    (tmp_path / "rubric.yaml").write_text(json.dumps(rubric))
    docket.add([{"input": 1, "output": wide(201), "time": "2026-03-01T10:00:00Z"}], rubric="rubric.yaml")
    assert docket.alerts().too_many_fields is None


@pytest.mark.parametrize(("days", "part"), [(400, "all"), (401, "the last 400 days")])
def test_a_chart_says_when_it_is_not_of_every_day(docket, days, part):
    times = (date(2024, 1, 1), date(2024, 1, 1) + timedelta(days - 1))
    docket.add([{"input": str(day), "output": {"a": 1}, "time": f"{day}T10:00:00Z"} for day in times], run="log")
    assert f"Over time: {part} of log, by day" in str(docket.report(by="day"))


def test_the_sender_of_a_packet_is_told_of_cases_with_too_many_fields_to_check(store, tmp_path):
    with Docket(store, on_event=(events := []).append) as docket:
        docket.add([{"input": size, "output": wide(size)} for size in (300, 301)])
        docket.export("packet", count=2, reviewer="expert", out=tmp_path / "packet.html")
    assert any("left out for 1 case with over 300" in each.message for each in events if isinstance(each, Notice))


def stream(docket, tmp_path, days, voted=()):
    """One output a day, from the first of 2020."""
    with (tmp_path / "log.jsonl").open("w") as file:
        for n in range(days):
            votes = [{"criterion": "acceptable", "reviewer": "script", "verdict": "pass"}] * (n in voted)
            time = f"{date(2020, 1, 1) + timedelta(n)}T10:00:00Z"
            print(json.dumps({"id": f"c{n}", "input": n, "output": "x", "time": time, "votes": votes}), file=file)
    docket.watch("log.jsonl", run="prod", once=True)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize(("chosen", "voted"), [("", range(1, 9)), ("id:c0", ()), ("run:prod", range(1, 9))])
def test_the_queue_plans_no_day_that_has_nothing_for_it(docket, store, tmp_path, chosen, voted):
    stream(docket, tmp_path, 9, voted)
    statements = []
    event.listen(store.engine, "before_cursor_execute", lambda *each: statements.append(each[2]))
    assert docket.next("me", filter=chosen).id == "c0"
    assert sum("strata.inherited" in each for each in statements) == 1


@pytest.mark.parametrize("database", ["postgres"])
def test_more_attachments_can_be_let_go_at_once_than_a_statement_has_variables(store):
    names = [f"{n:064x}.png" for n in range(66_000)]
    attachments.add(store, [names[0], names[-1], "other.png"], str.encode)
    with store.write() as db:
        attachments.drop_unused(db, names)
        assert [attachments.content(db, each) for each in (names[0], names[-1])] == [None, None]
        assert attachments.content(db, "other.png")
