import json
import shlex
import sqlite3
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.monitor import alerts, alerts_live, notify, watch
from evaldocket.monitor.alerts_replay import Replay
from evaldocket.stats.detector import Count, Detector
from evaldocket.store.database import Store
from tests.support import write_lines

both = pytest.mark.parametrize("database", ["sqlite", "postgres"])
START = datetime(2025, 3, 1, tzinfo=UTC)
RUBRIC = """
name: orders
output_schema:
  type: object
  properties:
    po: {type: [string, "null"]}
    total: {type: number}
    currency: {enum: [EUR, USD, GBP]}
    items: {type: array, items: {type: object, properties: {sku: {type: string}}}}
properties:
  - {code: NEGATIVE, severity: critical, holds: "output.total >= 0"}
"""


def traffic(first, last, change=lambda record, output: None, an_hour=6):
    """Simulated orders, from one hour to before another."""
    for hour in range(first, last):
        for n in range(an_hour):
            output = {"po": "A1", "total": 5, "currency": ["EUR", "USD"][n % 2], "items": [{"sku": "x"}, {"sku": "y"}]}
            moment = START + timedelta(hours=hour, seconds=n)
            record = {"id": f"{hour}-{n}", "input": f"{hour}-{n}", "time": moment.isoformat(), "n": n}
            record["slices"] = {"locale": "de-Geheim" if n % 3 == 0 else "en"}
            change(record, output)
            yield {"output": json.dumps(output)} | record


def nulls(record, output):
    if record["n"] % 3 == 0:
        output["po"] = None


def rubric(more=""):
    Path("rubric.yaml").write_text(RUBRIC + more)
    return "rubric.yaml"


def watched(docket, records, **flags):
    with Path("logs/app.jsonl").open("a") as file:
        file.writelines(json.dumps(each) + "\n" for each in records)
    return docket.watch("logs", run="prod", once=True, **flags)


def picked(docket, chosen):
    return {each["id"] for each in docket.export("records", filter=chosen, out=None)}


def summary(docket, **flags):
    return [(each.signal, each.pointer, each.state) for each in docket.alerts(**flags).alerts]


@both
def test_an_alert_says_what_when_and_where_and_a_person_closes_it(cli):
    cli("import", write_lines("a.jsonl", traffic(0, 20)), "--run", "r", "--rubric", rubric())
    assert "too little history" in cli("alerts", code=4).out
    cli("import", write_lines("b.jsonl", traffic(20, 50)), "--run", "r", "--rubric", rubric())
    assert cli("alerts", "--json").json["alerts"] == []
    cli("import", write_lines("c.jsonl", traffic(50, 70, nulls)), "--run", "r", "--rubric", rubric())
    (alert,) = cli("alerts", "--json", code=3).json["alerts"]
    assert (alert["signal"], alert["pointer"], alert["began"]) == ("null", "/po", "2025-03-03T02:00:00Z")
    assert (alert["before"]["value"], alert["after"]["value"]) == (0, pytest.approx(1 / 3))
    assert alert["slice"] == {"locale": "de-Geheim"}
    assert len(cli("export", "records", "--filter", alert["filter"]).rows) == 40
    assert "Nulls in /po rose from 0.0% to 33.3%" in cli("alerts", code=3).out
    assert "There is no alert" in cli("alerts", "--accept", "nope", code=2).err
    assert "acknowledged by ana" in cli("alerts", "--acknowledge", alert["id"], "--as", "ana").out
    assert "acknowledge" in cli("log").out
    cli("delete", "--run", "r", "--yes")


def test_a_watch_raises_what_an_import_does_though_records_come_late(docket):
    early, late = [*traffic(0, 10), *traffic(30, 50)], [*traffic(10, 30)]
    watched(docket, early)
    watched(docket, late)
    assert "Nulls in /po rose" in watched(docket, traffic(50, 70, nulls)).warnings[-1]
    assert not watched(docket, []).warnings
    docket.add(write_lines("all.jsonl", [*traffic(50, 70, nulls), *early, *late]), run="plain")
    (one,), (other,) = (docket.alerts(run=name)["alerts"] for name in ("prod", "plain"))
    assert [key for key in one if one[key] != other[key]] == ["id", "run", "filter"]
    assert picked(docket, one["filter"]) == picked(docket, other["filter"]) != set()


def graded(verdict):
    return {"grades": [{"criterion": "polite", "grader": "judge", "verdict": verdict}]}


@pytest.mark.parametrize("with_rubric", [True, False])
def test_each_signal_and_its_cases(docket, with_rubric):
    def usual(record, output):
        record |= graded("pass") | {"gold": {"total": 5}}

    def worse(record, output):
        usual(record, output)
        match record["n"] % 4:
            case 0:
                record |= {"stop": "refusal"} | graded("abstain")
            case 1:
                record |= {"stop": "truncated"} | graded("fail")
            case 2:
                output |= {"po": " ", f"key {record['id']}": 1, "total": 6}
            case 3:
                output |= {"currency": "GBP", "items": [{"sku": "x"}, {}]}

    records = [*traffic(0, 26, usual, 12), *traffic(26, 46, worse, 12)]
    docket.add(write_lines("a.jsonl", records), run="r", rubric=rubric() if with_rubric else None)
    found = {
        (each.signal, each.pointer, each.name, each.key.way): {
            int(name[3:]) % 4 for name in picked(docket, each.filter)
        }
        for each in docket.alerts().alerts
    }
    expected = {
        ("validity", None, None, ""): {0, 1},
        ("refusal", None, None, ""): {0},
        ("truncated", None, None, ""): {1},
        ("grade", None, "polite", "abstain"): {0},
        ("grade", None, "polite", "fail"): {1},
        ("empty", "/po", None, ""): {2},
        ("extra_fields", None, None, ""): {2},
        ("missing", "/items/*/sku", None, ""): {3},
    }
    by_rubric = {
        ("accuracy", "/total", None, ""): {2},
        ("finding", None, "WRONG_VALUE", ""): {2},
        ("share", "/currency", "GBP", "rise"): {3},
        ("share", "/currency", "USD", "fall"): {2, 3},
        ("empty", "/items/*", None, ""): {3},
    }
    assert found == expected | (by_rubric if with_rubric else {})


def test_one_familys_burst_counts_once(docket):
    burst = [each | {"id": f"x{n}", "family": "one"} for n, each in enumerate(traffic(40, 41, nulls, 300))]
    watched(docket, [*traffic(0, 45), *burst])
    assert docket.alerts()


def test_acknowledged_it_fires_again_after_recovery_and_accepted_it_does_not(docket):
    records = [*traffic(0, 40), *traffic(40, 70, nulls)]
    for name, close in (("a", docket.acknowledge), ("b", docket.accept)):
        docket.add(write_lines("1.jsonl", records), run=name)
        close(docket.alerts(run=name).alerts[0], reviewer="ana")
        docket.add(write_lines("2.jsonl", traffic(70, 120, nulls)), run=name)
        assert docket.alerts(run=name)
        docket.add(write_lines("3.jsonl", [*traffic(120, 170), *traffic(170, 200, nulls)]), run=name)
    assert summary(docket, run="a") == [("null", "/po", "open"), ("null", "/po", "acknowledged")]
    assert summary(docket, run="b") == [("null", "/po", "accepted")]


def test_the_first_critical_finding_alerts_at_once(docket):
    watched(docket, traffic(0, 1, lambda record, output: output.update(total=record["n"] - 1)), rubric=rubric())
    (alert,) = docket.alerts().alerts
    assert (alert.signal, alert.name, alert.raised) == ("finding", "NEGATIVE", "2025-03-01T00:00:00Z")
    assert picked(docket, alert.filter) == {"0-0"}


def test_a_changed_check_starts_a_new_reference_and_a_recheck_is_followed(docket):
    rule = '  - {code: SMALL, holds: "output.total < %s"}\n'
    watched(docket, traffic(0, 48), rubric=rubric(rule % 9))
    watched(docket, traffic(48, 90, nulls), rubric=rubric(rule % 2))
    assert summary(docket) == [("null", "/po", "open")]
    docket.add("logs/app.jsonl", run="r", rubric=rubric())
    assert summary(docket, run="r") == [("null", "/po", "open")]
    docket.recheck(run="r", rubric=rubric("alerts: {ignore: [po]}"))
    assert summary(docket, run="r") == []


def test_a_mistake_in_the_rubrics_key_is_named(cli):
    wrong = rubric("alerts: {margin: 2, reference: 2w, ignore: ['']}")
    said = cli("import", write_lines("a.jsonl", traffic(0, 1)), "--rubric", wrong, code=2).err
    assert '"margin" cannot be 2' in said
    assert "such as 14d" in said


def text_in(docket):
    return "\n".join(map(repr, (row for (name,) in tables(docket) for row in tables(docket, name))))


def tables(docket, name=None):
    db = sqlite3.connect(docket.name)
    rows = db.execute(
        f"SELECT * FROM {name}"
        if name
        else "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'search%'"
    ).fetchall()
    db.close()
    return rows


def test_counts_outlast_the_text_and_a_models_keys_do_not(docket):
    def leaking(record, output):
        nulls(record, output)
        output[f"zyx{record['id']}"] = 1

    watched(docket, [*traffic(0, 40), *traffic(40, 60, leaking)])
    before = [each._replace(alerts=[]) for each in alerts.series(docket._store.opened())]
    assert watched(docket, [], keep="1d").expired == 360
    assert "zyx" not in text_in(docket)
    docket.purge(filter="Geheim", reason="asked", yes=True)
    assert [each._replace(alerts=[]) for each in alerts.series(docket._store.opened())] == before
    docket.purge(filter="po", reason="asked", yes=True)
    assert "Geheim" not in text_in(docket)
    assert "/po'" not in text_in(docket) and '/po"' not in text_in(docket) and "/po\\n" not in text_in(docket)
    (null,) = [each for each in docket.alerts().alerts if each.signal == "null"]
    assert null.pointer.startswith("/purged-")


def test_unlimited_keys_are_bounded(docket):
    def flooding(record, output):
        output |= {f"{record['id']} {n}": None for n in range(1000)}

    watched(docket, [*traffic(0, 40), *traffic(40, 44, flooding)])
    assert summary(docket) == [("extra_fields", None, "open")]
    assert len(tables(docket, "shapes")) == 2


def test_outputs_of_an_earlier_format_in_a_store_that_cannot_be_written(docket):
    docket.add(write_lines("a.jsonl", [*traffic(0, 40), *traffic(40, 60, nulls)]), run="r", rubric=rubric())
    with docket._store.opened().write() as db:
        db.exec_driver_sql("UPDATE outputs SET shape_id = NULL")
    docket.backup("old.db")
    with Store.open_copy(Path("old.db")) as store, Docket(store) as frozen:
        (alert,) = frozen.alerts().alerts
        assert len(picked(frozen, alert.filter)) == 40
    assert docket.alerts().alerts == [alert]
    assert None not in {row[0] for row in tables(docket, "(SELECT shape_id FROM outputs)")}


def test_an_evaluation_goes_through_two_days_unless_a_record_is_later_than_that(docket, monkeypatch):
    watched(docket, traffic(0, 240, an_hour=1))
    (replay := Replay(docket._store.opened(), "prod")).evaluate()
    seen, step = set(), Detector.step
    monkeypatch.setattr(Detector, "step", lambda self, hour, *rest: seen.add(hour) or step(self, hour, *rest))
    for records, hours in ((traffic(240, 241), 50), (traffic(3, 4), 241)):
        watched(docket, records)
        seen.clear()
        replay.evaluate()
        assert len(seen) == hours


def test_silence_and_a_changed_grader_are_each_told_once(docket, watching, monkeypatch):
    monkeypatch.setattr(watch, "_SILENCE", 0.1)
    monkeypatch.setattr(alerts_live, "_EVERY", 0)
    write_lines("logs/a.jsonl", [{"input": n, "output": "x"} for n in range(100)])
    with watching("logs") as running:
        running.until(lambda: any("Nothing has come from logs" in each for each in running.said))
        changed = {"grader": "judge", "criterion": "polite", "before": Count(29, 30), "after": Count(9, 30)}
        raised = [alerts.raise_grader_alert(docket._store.opened(), "prod", began=n, **changed) for n in (1, 2)]
        assert raised[0] and not raised[1]
        running.until(lambda: any("from 96.7% to 30.0%" in each for each in running.said))
    assert summary(docket) == [("silence", None, "open"), ("grader", None, "open")]


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(status := server.answers.pop(0) if server.answers else 200)
            server.posted += [body] * (status == 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.posted = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/T0KEN")
        monkeypatch.setattr(notify, "_FIRST_WAIT", 0.01)
        yield server
        server.shutdown()


def test_an_alert_is_posted_once_with_no_case_text_through_failures_and_restarts(docket, webhook):
    webhook.answers = [500] * 1000
    said = watched(docket, [*traffic(0, 50), *traffic(50, 70, nulls)], notify="HOOK").warnings
    assert "the webhook answered 500" in said[-1]
    webhook.answers = [429, 302]
    for _ in range(2):
        said += watched(docket, [], notify="HOOK").warnings
    (posted,) = webhook.posted
    assert "Nulls in a field rose from 0.0% to 33.3%" in posted["text"]
    assert "Geheim" not in posted["text"]
    assert "T0KEN" not in "".join([*said, text_in(docket)])


@pytest.mark.parametrize("given", ["UNSET", "BAD", "http://127.0.0.1/T0KEN"])
def test_a_bad_webhook_is_refused_without_being_shown(cli, monkeypatch, given):
    monkeypatch.setenv("BAD", "T0KEN")
    assert "T0KEN" not in cli("watch", ".", "--run", "prod", "--once", "--notify", given, code=2).err


@both
@pytest.mark.parametrize("flags", [("--rubric", "rubric.yaml"), ()])
def test_the_gate_holds_a_field_that_turned_null_and_warns_of_shares_and_extra_fields(cli, flags):
    def drifting(record, output):
        output |= {"currency": "EUR", "debug": 1}

    def lacking(record, output):
        output |= {"po": None, "items": []}
        del output["currency"]

    rubric()
    for name, change in {"old": lambda *_: None, "drifted": drifting, "lacking": lacking}.items():
        cli("import", write_lines("a.jsonl", traffic(0, 20, change)), "--run", name, *flags)
    said = cli("gate", "--run", "drifted", "--baseline", "old", code=0 if flags else 4).out
    assert "Extra fields rose from 0.0% to 100.0%" in said
    assert ("The share of /currency=EUR went from 50.0% to 100.0%" in said) is bool(flags)
    held = [
        each for each in cli("gate", "--baseline", "old", "--json", code=3).json["details"] if each["level"] == "hold"
    ]
    assert [each["text"] for each in held] == [
        f"Regression: {field} went from 0.0% to 100.0% {kind}."
        for field, kind in (("/po", "null"), ("/items", "empty"), ("/currency", "missing"))
    ]
    assert all(len(cli("export", "records", "--filter", shlex.split(e["command"])[-1]).rows) == 120 for e in held)
    rows = cli("compare", "old", "lacking", "--json").json["comparisons"][0]["differences"]
    assert ("null", "/po", "worse") in {(each["kind"], each["name"], each["verdict"]) for each in rows}
    if flags:
        cli("gate", "--baseline", "old", "--rubric", rubric("alerts: {ignore: [/po, /items, /currency]}"))
