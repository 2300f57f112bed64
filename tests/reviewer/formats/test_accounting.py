"""Each tool's reader gives every verdict its right value, or counts it in a note."""

import io
import json

import pytest

from evaldocket.formats.readers import format_of, read_as
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.rubrics.errors import DocketError
from tests.reviewer.formats import logs
from tests.reviewer.formats.logs import NAN, annotation, check, lines, result, sample


def read(content, *maps, **options):
    """The grades, the votes and the notes."""
    data = content if isinstance(content, bytes) else json.dumps(content).encode()
    source = Source(io.BytesIO(data), "log", ReadOptions(maps=maps, **options))
    records = [entry.record for entry in read_as(source, format_of(source))]
    return (
        [(g.criterion, g.grader, g.verdict) for record in records for g in record.grades],
        [(v.criterion, v.reviewer, v.verdict, v.note) for record in records for v in record.votes],
        "\n".join(source.notes),
    )


def judged(judge=None, passed=True, kind="llm-rubric", reason="", **assertion):
    return check(passed=passed, reason=reason) | {"assertion": {"type": kind, "provider": judge} | assertion}


def test_a_model_that_gave_no_answer_fails():
    assert read(logs.inspect_json([sample(1, scores={"s": {"value": "N"}})]))[0] == [("s", "s", "fail")]


def test_inspect_counts_the_scores_and_edits_that_it_leaves_out():
    def edited(*edits):
        return {"value": 0, "history": [{"value": 1}, *({"provenance": {"author": "r1"}} | each for each in edits)]}

    scores = {"a": edited({"value": "C"}, {"value": "N"}), "b": edited({"value": NAN, "reason": "excluded"})}
    _, votes, notes = read(logs.inspect_json([sample(1, scores=scores), sample(2, error={"message": "down"})]))
    assert votes == [("a", "r1", "fail", "")]
    assert all(said in notes for said in ("is the vote: 1.", "still counts here: 1.", "no output to judge: 1."))


def test_each_judge_of_one_metric_has_a_grade_of_its_own():
    checks = [judged("a"), judged({"text": {"id": "b"}}, False), judged(), judged("a")]
    grades, _, notes = read(lines([result(0, checks=checks)]))
    assert [grade[1:] for grade in grades] == [("a", "pass"), ("b", "fail"), ("promptfoo", "pass")]
    assert "passes if all do: 1." in notes


@pytest.mark.parametrize(
    ("component", "verdict"),
    [
        (judged(None, False, reason="Could not extract JSON from llm-rubric response"), "error"),
        (judged(None, False, "factuality", "API call error: socket hang up"), "error"),
        (judged(None, False, "similar", "Embedding not found"), "error"),
        (judged(None, True, "not-llm-rubric", "API error: 429 Too Many Requests"), "error"),
        (judged(None, False, reason="API error handling is never explained"), "fail"),
        (judged(None, False, "javascript", "API error: the output shows one"), "fail"),
        (judged(weight=0) | {"score": 0}, "fail"),
    ],
)
def test_a_broken_judge_is_told_from_a_failing_output(component, verdict):
    assert [grade[2] for grade in read(lines([result(0, checks=[component])]))[0]] == [verdict]


def test_promptfoos_csv_has_an_error_however_many_metrics_scored_nothing():
    rows = [
        b"q,[p] one,Status,Metric: a,Metric: b,Grader Reason",
        *(b"q,x,FAIL,%d,0,API error: 500" % n for n in (1, 0)),
    ]
    grades, _, notes = read(b"\n".join(rows) + b"\n")
    assert [grade[2] for grade in grades] == ["error", "error"]
    assert "were left out: 4." in notes


def test_a_pydantic_judge_keeps_its_name_when_the_one_before_it_breaks():
    first, second = ({"source": {"name": "Judge", "arguments": {"rubric": each}}} for each in ("kind", "true"))
    whole = logs.case("a", assertions={"Judge": {"value": True} | first, "Judge_2": {"value": False} | second})
    failure = {"name": "Judge", "error_message": "down"} | first
    broken = logs.case("b", assertions={"Judge": {"value": False} | second}, evaluator_failures=[failure])
    assert read(logs.pydantic_json([whole, broken]))[0][2:] == [
        ("Judge_2", "Judge", "fail"),
        ("Judge", "Judge", "error"),
    ]


def test_label_studio_counts_regions_skips_and_replaced_answers():
    spans = annotation(1, "yes")["result"] + annotation(1, "no")["result"]
    for start, span in enumerate(spans):
        span["value"] |= {"start": start, "end": start + 1}
    people = [
        {"completed_by": 1, "result": spans},
        annotation(2, "no") | {"updated_at": "2025-02"},
        annotation(2, "yes") | {"updated_at": "2025-01"},
        annotation(3, "yes") | {"was_cancelled": True},
    ]
    _, votes, notes = read([logs.task(1, annotations=people, predictions=[7, 8, 9])])
    assert votes == [("good", "annotator-2", "no", "")]
    assert all(said in notes for said in ("left out: 2.", "replaces: 1.", "no vote: 1.", "with them: 3."))


def flat(*answers, **data):
    return [
        {"prompt": "q", "response": "a", **data, "id": 5, **said, "annotator": n, "annotation_id": 10 + n}
        for n, said in enumerate(answers, 1)
    ]


def test_a_flat_export_gives_each_annotator_their_votes():
    said = {"tone": "calm", "stars": [{"rating": 4}], "faults": {"choices": ["b", "a"]}, "comment": "hm"}
    _, votes, notes = read(flat(said | {"span": ["yes", "no"]}, {"tone": "calm", "span": "no"}, paid="yes"))
    assert votes == [
        ("tone", "annotator-1", "calm", "hm"),
        ("stars", "annotator-1", "4", "hm"),
        ("faults", "annotator-1", "a+b", "hm"),
        ("tone", "annotator-2", "calm", ""),
    ]
    assert "reviewers see: paid." in notes and "left out: 3." in notes


def test_a_flat_csv_names_the_columns_that_it_took_for_data_and_a_map_overrules_it():
    table = b"annotation_id,annotator,id,input,ok,output,tone\n1,r@example.com,5,q,pass,a,calm\n2,7,5,q,fail,a,calm\n"
    _, votes, notes = read(table)
    assert votes == [("ok", "r@example.com", "pass", ""), ("ok", "annotator-7", "fail", "")]
    assert "reviewers see: tone." in notes
    assert ("t", "annotator-7", "calm", "") in read(table, "vote.t.annotator=tone", format="label-studio-flat")[1]
    assert "--format label-studio-flat" in read(table, "slices.t=tone")[2]
    with pytest.raises(DocketError, match="log:3: the row is cut off"):
        read(table[:-10], format="label-studio-flat")


def test_a_flat_csv_is_read_with_respelled_headings_and_refused_with_no_rows():
    heading = b"ID,Prompt,Response,ok,Annotator,Annotation Id\n"
    assert read(heading + b"5,q,a,yes,1,11\n")[1] == [("ok", "annotator-1", "yes", "")]
    with pytest.raises(DocketError, match="holds no rows"):
        read(heading)


def test_plain_records_with_an_annotator_stay_plain():
    row = {"id": 1, "input": "q", "output": "a", "annotator": 1, "annotation_id": 2, "ok": "pass"}
    assert read([row]) == ([], [], "")
    assert read([row | {"lead_time": 3.5}])[1] == [("ok", "annotator-1", "pass", "")]


def test_trials_and_choices_that_were_not_read_are_counted():
    (lineage,) = logs.WHOLE["hypothesis.jsonl"]
    assert "left out: 1." in read(lines([logs.trial("fine", "during generate phase", "passed")]) + lineage)[2]
    choice = {"message": {"content": "a"}, "finish_reason": "stop"}
    assert "left out: 2." in read(lines([logs.response(1, choices=[choice] * 3)]))[2]
