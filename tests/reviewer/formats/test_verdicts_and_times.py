"""Verdicts, tokens and times that logs hold in less usual places and forms."""

import json

import pytest

from evaldocket.formats.tools import inspect_ai
from evaldocket.formats.tools.common import failure_stop
from tests.reviewer.formats.logs import case, inspect_eval, inspect_json, lines, pydantic_json, sample, workbook


def files_with(times):
    rows = [{"input": f"q{n}", "output": "a", "time": time} for n, time in enumerate(times)]
    return {
        "log.csv": "input,output,time\n" + "".join(f"q,a,{time}\n" for time in times),
        "log.jsonl": lines(rows),
        "log.json": json.dumps(rows, indent=1),
        "log.xlsx": workbook(data=[list(rows[0]), *(list(row.values()) for row in rows)]),
    }


@pytest.mark.parametrize(
    ("times", "meant"),
    [
        (["02/04/2026", "14/03/2026"], ["2026-04-02", "2026-03-14"]),
        (["02/04/26 2:05 PM", "03/14/26"], ["2026-02-04T14:05:00", "2026-03-14"]),
        ([46095, 46106.5], ["2026-03-14", "2026-03-25T12:00:00"]),
        (["1767225600" + "000" * n for n in range(4)], ["2026-01-01T00:00:00+00:00"] * 4),
        ([1767225600500.0, 1.7672256005e18], ["2026-01-01T00:00:00.500000+00:00"] * 2),
    ],
)
def test_a_column_of_times_is_read_as_a_whole(records, times, meant):
    for name, content in files_with(times).items():
        assert [record.time for record in records(content, name)] == meant, name


@pytest.mark.parametrize(
    "times",
    [["02/04/2026", "03/04/2026"], ["02/04/2026", "14/03/2026", "03/14/2026"], [46095, 830], ["1.76723E+12"]],
)
def test_a_time_that_the_column_does_not_settle_is_refused(entries, times):
    assert '"time" is' in entries(files_with(times)["log.csv"], "log.csv")[0].fault


@pytest.mark.parametrize(
    ("text", "stop"),
    [
        ("KeyError('timeout')", "crash"),
        ("ValueError('the amount 500 is too high')", "crash"),
        ("OutOfStock('kettle')", "crash"),
        ("APITimeoutError('Request timed out.')", "error"),
        ("ConnectionResetError(104)", "error"),
        ("ModelHTTPError: status_code: 429", "error"),
        ("RuntimeError('503 Service Unavailable')", "error"),
        ("upstream said no", "error"),
    ],
)
def test_only_an_exception_of_the_systems_own_is_a_crash(text, stop):
    assert failure_stop(text) == stop


def test_a_very_long_transcript_keeps_its_calls(records, monkeypatch):
    monkeypatch.setattr(inspect_ai, "_ROOM", 50)
    call = {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "read", "arguments": {}}]}
    messages = [call, {"role": "tool", "tool_call_id": "1", "content": "x" * 99}]
    (record,) = records(inspect_eval([sample(1, messages=messages)]), "log.eval")
    assert [(step["name"], step["output"][:6]) for step in record.steps] == [("read", "[text ")]


def test_inspects_cached_tokens_are_input_and_other_targets_are_alternatives(records):
    usage = {"m": {"input_tokens": 5, "output_tokens": 2, "input_tokens_cache_read": 90}}
    (record,) = records(inspect_json([sample(1, model_usage=usage, target=["a", "b"])]))
    assert (record.extras, record.gold) == (
        {"tokens": {"input": 95, "output": 2, "cache_read": 90}},
        {"$any": ["a", "b"]},
    )


def test_pydantic_evals_tokens(records):
    (record,) = records(pydantic_json([case("c", metrics={"input_tokens": 7, "output_tokens": 3, "requests": 1})]))
    assert record.extras == {"tokens": {"input": 7, "output": 3}}


def test_deepevals_spans_and_classifications(records):
    def metric(passed):
        return {"metricsData": [{"name": "Relevancy", "success": passed, "inputTokenCount": 900}]}

    trace = metric(True) | {
        "retrieverSpans": [{"name": "search", "input": "q"} | metric(False)],
        "llmSpans": [{"inputTokenCount": 7.0, "outputTokenCount": 3.0}],
    }
    labels = [
        {"name": "Tone", "success": False},
        {"name": "Topic", "label": "bills"},
        {"name": "Risk", "error": "down"},
    ]
    tested = {"input": "q", "actualOutput": "a", "trace": trace, "classifications": labels} | metric(True)
    (record,) = records(json.dumps({"testCases": [tested]}))
    assert {grade.criterion: grade.verdict for grade in record.grades} == {
        "Relevancy": "pass",
        "Relevancy #2": "fail",
        "Tone": "fail",
        "Topic.label": "bills",
        "Risk": "error",
    }
    assert record.extras == {"tokens": {"input": 7, "output": 3}}
    assert [step["kind"] for step in record.steps] == ["user", "retrieval", "assistant"]


def test_a_correction_in_langsmith_is_a_vote_and_a_repeated_row_is_read_once(records):
    feedback = {"run_id": "r", "key": "right", "score": 1, "correction": {"score": 0}, "feedback_source": {}}
    (record,) = records(lines([feedback, feedback]))
    assert [each.verdict for each in record.grades + record.votes] == ["1", "0"]


def graded(*verdicts):
    grades = ([{"criterion": "c", "grader": "j", "verdict": verdict}] for verdict in verdicts)
    return [{"input": n, "output": "a", "grades": each} for n, each in enumerate(grades)]


def test_marks_around_a_verdict_change_nothing(cli, tmp_path):
    rows = graded("Incorrect.", "**CORRECT**", "**Yes**.", '"pass."', "not correct")
    rows[0]["votes"] = [{"criterion": "c", "reviewer": "r", "verdict": "Fail."}]
    (tmp_path / "log.jsonl").write_bytes(lines(rows))
    cli("import", "log.jsonl")
    found = cli("report", "--json").json["criteria"]["c"]["graders"]["j"]
    assert (found["pass_rate"]["value"], found["errors"]) == (0.75, 1)


@pytest.mark.parametrize(
    ("log", "mean"),
    [
        (lines(graded(0.25, 0.5, 0.9, "error")), 0.55),
        (lines(graded(1, 4, 4)), 3),
        (inspect_json([sample(n, scores={"c": {"value": value}}) for n, value in enumerate([0.2, 0.3, 1])]), 0.5),
    ],
)
def test_the_report_has_the_mean_of_a_graders_scores(cli, tmp_path, log, mean):
    (tmp_path / "log.json").write_bytes(log)
    cli("import", "log.json")
    (found,) = cli("report", "--json").json["criteria"]["c"]["graders"].values()
    assert (found["mean"]["value"], found["scored"]) == (pytest.approx(mean), 3)
    assert "The mean score by" in cli("report").out


def test_an_output_in_two_exports_counts_once_but_not_one_that_only_looks_alike(cli, tmp_path):
    def row(n, hour=None):
        return {"id": n, "input": n, "output": "a", "time": f"2026-03-01T0{hour or n}:00:00Z"}

    for name, rows in {"mon": [row(1), row(2), row(3)], "tue": [row(2), row(3, hour=5), row(4)]}.items():
        (tmp_path / f"{name}.jsonl").write_bytes(lines(rows))
        cli("import", f"{name}.jsonl")
    report = cli("report", "--filter", "since:2026-01-01", "--json").json
    assert (report["outputs"], report["copies"]) == (5, 1)
    assert cli("report", "--filter", "run:mon since:2026-01-01", "--json").json["outputs"] == 3
