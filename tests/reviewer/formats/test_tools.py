import json
import re
import tempfile
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldocket.context import Context
from evaldocket.importer.importer import ImportRequest, import_outputs
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import replaced, walk
from tests.reviewer.formats import logs
from tests.reviewer.formats.logs import NAN, check, lines, result, sample, trial


def grades(record):
    return {grade.criterion: grade.verdict for grade in record.grades}


@pytest.mark.parametrize("packed", [logs.inspect_eval, logs.inspect_json])
def test_inspect_epochs_are_attempts_and_parts_of_a_score_are_criteria(records, packed):
    scores = {"multi": {"value": {"a": "P", "b": False, "c": None}}, "broke": {"value": NAN, "reason": "grader_failed"}}
    chat = [{"id": "x", "role": "user", "content": "attachment://h"}]
    first, second = records(
        packed([sample(1, scores=scores), sample(1, 2, input=chat, attachments={"h": "hello"}, target=["a", "b"])]),
        "x.eval",
    )
    assert grades(first) == {"multi.a": "partial", "multi.b": "fail", "multi.c": "", "broke": "error"}
    assert (second.id, second.attempt, second.output) == ("1", 2, "answer")
    assert (second.input, second.gold) == ([{"role": "user", "content": "hello"}], {"$any": ["a", "b"]})


def test_an_inspect_log_reads_the_same_with_its_samples_first(records):
    log = logs.inspect_json([sample(1), sample(2)])
    assert records(json.dumps(dict(reversed(json.loads(log).items())))) == records(log)


def test_a_score_that_a_person_added_is_no_grade_and_an_edit_of_the_reason_no_vote(records):
    by = {"provenance": {"author": "r1"}}
    scores = {
        "added": {"value": "I", "history": [{"value": "I"} | by]},
        "noted": {"value": "C", "history": [{"value": "C"}, {"value": "UNCHANGED", "explanation": "hm"} | by]},
    }
    (record,) = records(logs.inspect_json([sample(1, scores=scores)]))
    assert grades(record) == {"noted": "pass"}
    assert [(vote.criterion, vote.reviewer, vote.verdict) for vote in record.votes] == [("added", "r1", "fail")]


@pytest.mark.parametrize(
    ("scores", "thresholds", "verdicts"),
    [
        ([1, 0.0, 0.5], (), ["pass", "fail", "abstain"]),
        ([1, 5, 3], (), ["abstain"] * 3),
        ([1, 5, 3], ("S=3",), ["fail", "pass", "pass"]),
        ([1, 0.69, 0.7], ("0.7",), ["pass", "fail", "pass"]),
    ],
)
def test_a_number_is_kept_and_never_guessed_at(records, scores, thresholds, verdicts):
    log = logs.inspect_json([sample(n, scores={"s": {"value": each}}) for n, each in enumerate(scores)])
    found = [record.grades[0] for record in records(log, thresholds=thresholds)]
    assert [(grade.extras["score"], grade.verdict) for grade in found] == list(zip(scores, verdicts, strict=True))


def test_a_threshold_works_on_a_sheets_scores_too(records):
    found = records("input;output;grade.s.judge\na;b;#N/A\nc;d;0,9\ne;f;0,1\n", "x.csv", thresholds=("0.5",))
    assert [(r.grades[0].grader, r.grades[0].verdict) for r in found] == [
        ("judge>=0.5", each) for each in ("error", "pass", "fail")
    ]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (logs.inspect_json([sample(1)], status="cancelled"), "did not finish"),
        (logs.inspect_eval([sample(1)], "_journal/start.json", status="started"), "did not finish"),
        (logs.inspect_eval([sample(1)], results={"total_samples": 2}), "1 of its 2 samples"),
        (lines([trial("large"), trial("less")]), "ends before"),
    ],
)
def test_a_log_that_is_not_whole_says_so(entries, log, cause):
    assert cause in entries(log)[-1].fault


def test_events_of_any_size_are_passed_over(records):
    (record,) = records(logs.inspect_eval([sample(1, events=[{"text": "x" * 2**20}] * 20)]))
    assert record.output == "answer"


def test_promptfoo_gives_a_run_for_each_prompt_and_provider(entries):
    columns = [("a", "one"), ("b", "one"), ("a", "two")]
    found = entries(logs.promptfoo_json([result(0, n, *column) for n, column in enumerate(columns)]))
    assert [entry.variant for entry in found] == ["a/prompt1", "b/prompt1", "a/prompt2"]
    assert all(entry.record.input == {"q": 0} for entry in found)


def test_promptfoo_counts_a_sets_members_once_and_a_shared_metric_as_all_of_them(records):
    members = [check("regex"), check("equals", passed=False)]
    broken = check("llm-rubric", False, "tone", metadata={"graderError": True})
    checks = [
        {"pass": False, "componentResults": members},
        *members,
        check(metric="m"),
        check(passed=False, metric="m"),
        broken,
    ]
    (record,) = records(lines([result(0, checks=checks)]))
    assert grades(record) == {"regex": "pass", "equals": "fail", "m": "fail", "tone": "error"}


def test_a_map_names_a_path_in_the_tools_own_json(records, refusal):
    (record,) = records(lines([result(7)]), "x", "gold=vars.q", "input=prompt.raw")
    assert (record.gold, record.input) == (7, "one 7")
    assert "names nothing" in refusal(lines([result(7)]), "x", "gold=vars.nothing")


def test_a_broken_pydantic_evaluator_errs_under_the_names_of_its_results(records):
    judge = {"source": {"name": "Judge"}}
    first = logs.case(
        "a [1/2]",
        source_case_name="a",
        assertions={"tone_pass": {"value": False} | judge},
        scores={"tone_score": {"value": 0.3} | judge},
    )
    second = logs.case(
        "a [2/2]",
        source_case_name="a",
        assertions={},
        evaluator_failures=[{"name": "Judge", "error_message": "down"} | judge],
    )
    found = records(logs.pydantic_json([first, second]))
    assert [(r.id, r.attempt, grades(r)) for r in found] == [
        ("a", 1, {"tone_pass": "fail"}),
        ("a", 2, {"tone_pass": "error"}),
    ]
    assert (found[0].grades[0].extras, found[0].latency_ms) == ({"score": 0.3}, 500)


def test_label_studio_names_annotators_and_asks_for_keys_that_it_cannot_tell(records, refusal):
    people = [logs.annotation({"id": 2, "email": "r2@example.com"}, "b", "a"), logs.annotation(3, "Unsure")]
    (record,) = records(json.dumps([logs.task(1, annotations=people)]))
    assert [(vote.reviewer, vote.verdict) for vote in record.votes] == [
        ("r2@example.com", "a+b"),
        ("annotator-3", "cant_tell"),
    ]
    odd = json.dumps([logs.task(1, data={"frage": "q", "antwort": "a"})])
    assert "found frage, antwort" in refusal(odd)
    assert records(odd, "x", "input=frage", "output=antwort")[0].output == "a"


def test_a_larger_failing_trial_is_not_taken_as_accepted(records):
    rows = [
        trial("first", "during generate phase"),
        trial("start"),
        trial("larger one"),
        trial("ok", status="passed"),
        trial("four"),
    ]
    found = records(lines([*rows, trial("zz", "during explain phase"), trial("x", "minimal failing test case")]))
    inputs = {record.id: record.input for record in found}
    assert [(r.input, inputs.get(r.shrunk_from)) for r in found] == [
        ("start", None),
        ("larger one", "start"),
        ("ok", "start"),
        ("four", "start"),
        ("x", "four"),
    ]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, ("answer", "truncated")),
        ({"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}, ("No.", "refusal")),
        ({"output": [{"type": "reasoning"}, {"type": "function_call", "arguments": "{ }"}]}, ("{ }", "complete")),
        ({"status": "failed", "output": [], "error": {"message": "down"}}, ("down", "error")),
    ],
)
def test_responses_batches(records, body, expected):
    (record,) = records(lines([logs.response(1, **body)]))
    assert (record.output, record.stop) == expected


def test_a_workbook_reads_as_the_same_table_in_csv_would(records, refusal):
    rows = [
        ["Review of March"],
        [],
        ["ID", "Input", "Output", "time", "vote.good.r1"],
        [17.0, "a\nb", "ü", datetime(2025, 3, 1), True],
        [],
        [18, "c", 5],
    ]
    same = 'id,input,output,time,vote.good.r1\n17,"a\nb",ü,2025-03-01,true\n18,c,5,,\n'
    assert records(logs.workbook(notes=[["Read me"]], data=rows)) == records(same)
    assert "name one with --sheet" in refusal(logs.workbook(a=rows, b=rows))
    assert len(records(logs.workbook(a=rows, b=rows[:4]), sheet="B")) == 1
    assert "log:7: the formula in C7 has no stored result" in refusal(logs.workbook(a=[*rows, [19, "d", "=1+1"]]))


def imported(name, first, *others, noted=False):
    """The records of a dry run, with those `noted` as left out if asked, or None where it was refused."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{n}{name}") for n in range(1 + len(others))]
        for path, content in zip(paths, (first, *others), strict=True):
            path.write_bytes(content)
        try:
            done = import_outputs(Context(f"{folder}/store.db"), ImportRequest(files=paths, dry_run=True))
        except DocketError as error:
            assert name in str(error)
            return None
    left_out = re.findall(r"Test cases .* left out: (\d+)", "\n".join(done.remarks)) if noted else []
    return sum(map(int, left_out)) + sum(run["new outputs"] + run["shrink steps"] for run in done.preview.runs.values())


@pytest.mark.parametrize("name", logs.WHOLE)
def test_a_file_cut_anywhere_is_refused_or_is_whole_rows_of_a_format_that_cannot_tell(name):
    whole, *others = logs.WHOLE[name]
    assert imported(name, whole, *others) == 3
    for size in range(0, len(whole), max(len(whole) // 60, 1)):
        kept = whole[:size]
        allowed = {None}
        if name in ("promptfoo.jsonl", "promptfoo.csv") and b"\n" in whole[size - 1 : size + 1]:
            allowed.add(len(kept.splitlines()) - name.endswith("csv"))
        assert imported(name, kept, *others) in allowed | ({3} if size == len(whole) - 1 else set()), size


@pytest.mark.parametrize("name", logs.WHOLE)
@settings(max_examples=30)
@given(st.data())
def test_damaged_bytes_are_refused_or_lose_no_record(name, data):
    whole, *others = logs.WHOLE[name]
    at, junk = data.draw(st.integers(0, len(whole) - 1)), data.draw(st.binary(max_size=2))
    assert imported(name, whole[:at] + junk + whole[at + 1 :], *others, noted=True) in (None, 3)


def test_two_promptfoo_rows_that_ran_together_are_refused(refusal):
    (whole,) = logs.WHOLE["promptfoo.csv"]
    assert "log:2: the row is cut off, runs into the next" in refusal(whole.replace(b"\nq1", b"q1"))


def test_a_trial_of_an_unknown_status_is_not_taken_as_passed(refusal):
    assert 'log:2: the status is "fialed"' in refusal(lines([trial("large"), trial("less", status="fialed")]))


@pytest.mark.parametrize("name", [name for name in logs.WHOLE if ".json" in name])
@settings(max_examples=40)
@given(st.data())
def test_a_value_of_any_other_kind_gives_no_traceback(name, data):
    whole, *others = logs.WHOLE[name]
    is_lines = name.endswith("jsonl")
    value = [json.loads(line) for line in whole.splitlines()] if is_lines else json.loads(whole)
    path = data.draw(st.sampled_from([path for path, _ in walk(value) if path]))
    value = replaced(
        value,
        path,
        data.draw(st.sampled_from([None, True, -1, 1e308, 10**400, NAN, "", "x", [], [1], [[]], {}, {"a": {}}])),
    )
    assert imported(name, lines(value) if is_lines else json.dumps(value).encode(), *others) in (None, 2, 3)
