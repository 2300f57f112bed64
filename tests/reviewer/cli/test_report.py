import io
import json
import sys

import pytest

import evaldocket
from evaldocket.store.queries.selection import select_from
from tests.scoring import order, rubric_in, run_of
from tests.support import fill


def count(store, chosen):
    with store.read() as db:
        return select_from(store, chosen).count(db)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_each_fault_has_its_own_row_and_opens_its_cases(cli, store, tmp_path):
    odd = ["```", {"z": 1}, {"kind": "y"}, {"kind": "X"}, {"on": "soon"}, {"b": 1}, {"a": -1}]
    records = [order(n, output, gold={"a": 1}) for n, output in enumerate(odd)]
    records += [
        order(stop, "{", stop=stop, latency_ms=1e6 * (stop == "error")) for stop in ("refusal", "truncated", "error")
    ]
    records += [order(n, gold={"a": 1}, latency_ms=n, cold=n == 111, retries=int(n == 50)) for n in range(21, 112)]
    fill(store, records, rubric=rubric_in(tmp_path))
    card = cli("report", "--json").json
    assert (card["outputs"], card["validity"]["value"]) == (101, 0.93)
    assert card["fields"]["/a"]["value"] == card["field_accuracy"]["value"] == pytest.approx(91 / 93)
    assert card["score"]["low"] < card["score"]["value"] == pytest.approx(0.91)
    faults = {name: row["count"] for name, row in card["faults"].items()}
    assert faults.pop("omitted required fields") == 0
    assert list(faults.values()) == [1] * 10
    assert (card["faults"]["transport errors"]["of"], card["faults"]["refusals"]["of"]) == (101, 100)
    assert (card["properties"]["NEGATIVE"]["of"], card["owners"]["payments"]["count"]) == (93, 1)
    assert {name: row["value"] for name, row in card["latency_p95_ms"].items()} == {"cold": 111, "warm": 106}
    for section in ("faults", "properties", "owners", "severities", "latency_p95_ms"):
        for name, row in card[section].items():
            assert count(store, row["filter"]) == row["count"], name
    assert "93.0% valid × 97.8% of fields right = a score of 91.0%" in cli("report").out


def test_figures_that_cannot_be_had_say_why(cli, store, tmp_path):
    fill(store, [order(1)], "unchecked", None)
    assert "not checked" in cli("report", "--json").json["validity"]["reason"]
    fill(store, [order(1)], "goldless", rubric_in(tmp_path))
    assert cli("report", "--json").json["score"] == {"value": None, "reason": "no valid output has a gold"}
    assert "No output is here" in cli("report", "--filter", "nothing", "--by", "origin").out


def test_variants_of_one_case_do_not_narrow_the_interval(cli, store, tmp_path):
    fill(store, [order(n, family=n // 5) for n in range(20)], rubric=rubric_in(tmp_path))
    assert cli("report", "--json").json["validity"]["low"] == pytest.approx(0.5101, abs=1e-4)


def test_origins_and_invalid_requests_stand_apart_and_weights_beside(cli, store, tmp_path):
    records = [
        order(n, {"a": 1 + (n >= 2)}, gold={"a": 1}, origin="generated" if n >= 2 else "production") for n in range(8)
    ]
    weights = "weights: {slice: origin, shares: {production: 9, generated: 1}, source: logs, window: March}"
    fill(store, [*records, order(9, "no", intended_valid=False)], rubric=rubric_in(tmp_path, weights))
    card = cli("report", "--json").json
    assert (card["outputs"], card["score"]["value"], card["weighted"]["score"]["value"]) == (9, 0.25, 0.9)
    scores = {next(iter(row["slice"].values())): row["score"]["value"] for row in card["slices"]}
    assert scores == {"valid": 0.25, "invalid on purpose": 0, "generated": 0, "production": 1}
    assert "from logs, March" in cli("report").out


def test_repaired_validity_stands_beside_the_raw(cli, store, tmp_path):
    (tmp_path / "app.py").write_text("def fix(raw):\n    assert raw != 'crash'\n    return raw.strip('`')\n")
    records = [order(0), order(1, "`{}`"), order(2, "crash"), order(3, "{", repaired={"a": 1}), order(4, "no")]
    fill(store, records, rubric=rubric_in(tmp_path))
    assert cli("report", "--json").json["repaired_validity"]["value"] == 0.4
    cli("recheck", "--rubric", rubric_in(tmp_path, "repair: app.py:fix"))
    card = cli("report", "--json").json
    assert (card["validity"]["value"], card["repaired_validity"]["value"], card["codes"]) == (
        0.2,
        0.6,
        {"PARSE_ERROR": 4},
    )
    assert [row["output"] for row in cli("export", "records", "--filter", "is:repaired").rows] == ["`{}`", "{"]


def test_the_trend_and_the_page_hold_each_run_and_keep_names_inert(cli, store, tmp_path):
    judged = {"grade.good.<b>judge": "pass", "vote.good.r": "pass", "slices": {"where": "<script>\x1b\ud800"}}
    for name, right in (("monday", 90), ("tuesday", 80)):
        fill(store, [each | judged for each in run_of(100, right)], name, rubric_in(tmp_path))
    assert [point["fields"] for point in cli("report", "--json").json["trend"]] == [{"/a": 0.9}, {"/a": 0.8}]
    cli("report", "--html", "page.html", "--by", "where")
    page = (tmp_path / "page.html").read_text()
    assert all(wanted in page for wanted in ("&lt;script&gt;\\x1b", "&lt;b&gt;judge against people", "monday: 90.0%"))
    assert not any(unwanted in page for unwanted in ("<script", "src=", "href=", "\x1b"))


def test_check_answers_each_line_with_no_store(cli, tmp_path, monkeypatch):
    rubric, records = rubric_in(tmp_path), [order(1), order(2, {"a": -1})]

    def piped(text, *words, code):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return cli("check", "--rubric", rubric, *words, code=code).rows

    lines = "".join(f"{json.dumps(each)}\n" for each in records)
    found = [row["findings"] for row in piped(lines, code=0)]
    assert found == [evaldocket.check(rubric, each) for each in records]
    assert [[each["code"] for each in findings] for findings in found] == [[], ["NEGATIVE"]]
    assert [row["findings"] for row in piped(json.dumps(records, indent=1), "--strict", code=3)] == found
    assert "not JSON" in piped(f"{lines}oops\n", code=2)[2]["error"]
    assert not list(tmp_path.glob("*.db"))


def test_free_text_gets_no_row_that_cannot_apply(cli, store, tmp_path):
    fill(store, [{"input": "Hello", "output": "Hi"}], rubric=None)
    cli("report", "--html", "page.html")
    for shown in (cli("report").out, (tmp_path / "page.html").read_text()):
        assert "Nothing checked" in shown
        assert not any(row in shown.lower() for row in ("validity", "field accuracy", "score", "any failure"))
