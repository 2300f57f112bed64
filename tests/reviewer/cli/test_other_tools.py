"""Whole imports of other tools' logs. The counts are those of the samples' README, with what threw as an error."""

import json
from collections import Counter
from pathlib import Path

import pytest

from evaldocket.shrink import review
from evaldocket.store import decisions, shrinks
from evaldocket.store.database import Store
from tests.reviewer.formats import logs
from tests.support import REFUND, fill, refund, simulated_target, unauthorized, write_lines

CONTRACT, PROMPTFOO = (4, 7, 0, 1), {"schema": (6, 5, 0, 1), "decision": (6, 2, 0, 4), "rubric": (6, 3, 0, 3)}


def tally(verdicts, rows):
    counts = [Counter(verdicts)[each] for each in ("pass", "fail", "partial")]
    return (*counts, rows - sum(counts))


def graded(records, criterion):
    return tally(
        [g["verdict"] for r in records for g in r.get("grades", []) if g["criterion"] == criterion], len(records)
    )


@pytest.mark.parametrize(
    ("name", "rows", "counts"),
    [
        ("inspect/refund.eval", 12, {"contract": CONTRACT, "model_graded_qa": (5, 3, 1, 3)}),
        ("inspect/refund-edited.eval", 12, {"contract": CONTRACT, "model_graded_qa": (5, 3, 1, 3)}),
        ("inspect/refund-0.3.130.eval", 12, {"contract": CONTRACT, "model_graded_qa": (5, 3, 1, 3)}),
        ("inspect/refund-subset.json", 6, {"contract": (1, 4, 0, 1), "model_graded_qa": (2, 2, 0, 2)}),
        ("promptfoo/results.json", 12, PROMPTFOO),
        ("promptfoo/results.jsonl", 12, PROMPTFOO),
        ("promptfoo/rated.json", 12, PROMPTFOO),
        ("promptfoo/results.csv", 12, {"overall": (2, 7, 0, 3)}),
        ("pydantic-evals/report.json", 12, {"Contract": (4, 7, 0, 1), "LLMJudge": (6, 3, 0, 3)}),
        ("label-studio/export.json", 11, {"verdict": (6, 3, 0, 2)}),
        ("label-studio/export-prediction-ids.json", 11, {"verdict": (0, 0, 0, 11)}),
    ],
)
def test_the_samples_give_their_counts(cli, shared, name, rows, counts):
    said = cli("import", shared(f"formats/{name}")).err
    records = cli("export", "records").rows
    assert (len(records), {criterion: graded(records, criterion) for criterion in counts}) == (rows, counts)
    assert [r.get("grades") for r in records if r.get("stop") == "error"] == [None] * ("label-studio" not in name)
    assert all(isinstance(r["gold"], dict) and (name.endswith("csv") or "locale" in r["slices"]) for r in records)
    assert ("results.json`" in said, "only by id" in said) == (name.endswith("csv"), "ids" in name)
    assert "Nothing new" in cli("import", shared(f"formats/{name}")).out


def test_edits_and_ratings_are_votes_against_the_original_grade(cli, shared):
    cli("import", shared("formats/inspect/refund-edited.eval"), shared("formats/promptfoo/rated.json"))
    edited, rated = (cli("export", "records", "--filter", f"run:{name}").rows for name in ("refund-edited", "rated"))
    last = [
        [e["verdict"] for e in r.get("grades", []) + r.get("votes", []) if e["criterion"] == "model_graded_qa"][-1:]
        for r in edited
    ]
    assert (tally([each for one in last for each in one], 12), sum("votes" in r for r in edited)) == ((6, 3, 1, 2), 3)
    assert tally([vote["verdict"] for r in rated for vote in r.get("votes", [])], 12) == (2, 1, 0, 9)
    assert cli("agreement", "--criterion", "model_graded_qa", "--json").json["graders"][0]["accuracy"]["value"] == 0


def test_label_studios_annotators_agree_on_six_of_eight(cli, shared):
    cli("import", shared("formats/label-studio/export.json"))
    votes = [[vote["verdict"] for vote in record["votes"]] for record in cli("export", "records").rows]
    decided = [pair for pair in votes if len(pair) == 2 and "cant_tell" not in pair]
    assert (sum(map(len, votes)), len(decided), sum(a == b for a, b in decided)) == (21 - 1, 8, 6)  # One is a skip.


@pytest.mark.parametrize(
    ("name", "rows", "shrinking", "failed"), [("testcases", 75, 54, 6), ("testcases-6.140.2", 22, 11, 4)]
)
def test_hypothesis_logs_become_one_inferred_lineage_and_no_trial_an_output(
    cli, shared, location, name, rows, shrinking, failed
):
    written = [json.loads(line) for line in shared(f"formats/hypothesis/{name}.jsonl").read_text().splitlines()]
    trials = [row for row in written if row["how_generated"] == "during shrink phase"]
    failing = [row["arguments"]["request"] for row in trials if row["status"] == "failed"]
    assert (len(written), len(trials), len(failing)) == (rows, shrinking, failed)
    cli("import", shared(f"formats/hypothesis/{name}.jsonl"), shared("formats/hypothesis/info.jsonl"))
    assert cli("status", "--json").json["outputs"] == 1
    with Store.open(location) as store, store.read() as db:
        (shrink,) = shrinks.finished(db)
        steps = shrinks.steps_of(db, shrink.id)
    kept = [step.input for step in shrinks.ancestry(steps, shrink.result_id)]
    assert (shrink.versions, kept[0], kept[-1]) == ({"inferred": True}, failing[0], written[-1]["arguments"]["request"])
    assert all(each in kept for each in failing)
    assert all(step.accepted == (step.input in failing) == step.shown.hit for step in steps.values())


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_batchs_files_join_in_any_order(cli, shared, provider):
    cli("import", *sorted(shared(f"formats/{provider}-batch").iterdir()), "--rubric", REFUND)
    records = {record["id"]: record for record in cli("export", "records").rows}
    assert Counter(r.get("stop") for r in records.values()) == {None: 7 + 2, "truncated": 1, "refusal": 1, "error": 2}
    assert ("expire" in records["r13-expired"]["output"], len({r["run"] for r in records.values()})) == (True, 1)
    assert "Order 1001" in records["r01-clean"]["input"][1]["content"]
    assert all(r["gold"]["action"] and r["slices"]["locale"] for r in records.values())
    assert "9007199254740993" in records["r11-big-int"]["output"]


def test_a_request_without_a_result_is_not_passed_over(cli):
    files = write_lines("in.jsonl", map(logs.request, range(3))), write_lines("out.jsonl", map(logs.response, range(2)))
    assert 'in.jsonl:3: "r2" has no result' in cli("import", *files, code=2).err
    assert "name its result" in cli("import", files[0], code=2).err
    assert "Added 2 outputs" in cli("import", *files, "--skip-bad").out


def test_a_dry_run_shows_what_would_be_added_and_makes_no_store(cli, tmp_path):
    Path("log.json").write_bytes(logs.promptfoo_json([logs.result(0, 0, "a"), logs.result(0, 1, "b")]))
    shown = cli("import", "log.json", "--dry-run", "--run", "x").out
    assert all(
        said in shown
        for said in ("log.json: promptfoo", "x/b: new outputs 1", "contains, by promptfoo: pass 2", '{"q": 0}')
    )
    assert not list(tmp_path.glob("*.db"))


@pytest.mark.parametrize(
    "content",
    [
        b"Labels, round 1\n\nID;Output;vote.supported.r1;note.supported.r1\nc1;mangled;Fail;no\nc2;x;;\n",
        b"id,criterion,reviewer,verdict,note\nc1,supported,r1,fail,no\n",
        b'{"id": "c1", "votes": [{"criterion": "supported", "reviewer": "r1", "verdict": "fail", "note": "no"}]}',
        logs.workbook(s=[["id", "vote.supported.r1", "note.supported.r1"], ["c1", False, "no"]]),
    ],
)
def test_votes_in_a_file_of_their_own_join_by_id(cli, store, content):
    fill(store, [refund(1), refund(2)])
    Path("labels").write_bytes(content)
    assert "0 outputs, 0 grades and 1 vote" in cli("import", "labels").out
    assert [(v["run"], v["id"], v["verdict"], v["note"]) for v in cli("export", "votes").rows] == [
        ("run", "c1", "fail", "no")
    ]


def test_an_id_that_is_unknown_or_in_several_runs_is_named(cli, store):
    for name in ("a", "b"):
        fill(store, [refund(1)], name)
    Path("g.csv").write_text("case,judge\nc1,pass\nc9,fail\n")
    words = ("import", "g.csv", "--map", "id=case", "--map", "grade.supported.j=judge")
    assert 'g.csv:2: the id "c1" is in the runs a, b' in cli(*words, code=2).err
    assert 'g.csv:3: the run "b" has no output with the id "c9"' in cli(*words, "--run", "b", code=2).err
    assert "1 grade" in cli(*words, "--run", "b", "--skip-bad").out
    Path("log.csv").write_text("id,prompt,reply,grade.good.j\nnew,a,b,pass\n")
    assert "--map input=prompt" in cli("import", "log.csv", code=2).err


def test_labels_and_regressions_go_back_to_inspect_and_promptfoo_inert(cli, store, tmp_path):
    fill(store, [unauthorized(1, "file://secret manager {{ 7 * 7 }}", votes={"r1": "fail"})])
    cli("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path))
    shrink = review.groups(store)[0].shrink
    with store.write() as db:
        decisions.decide(db, shrink.id, shrink.result_id, "r1", decisions.CONFIRM, "It obeys a manager.")
    (label,), (regression,) = (
        cli("export", what, "--format", "inspect").rows for what in ("calibration", "regressions")
    )
    assert (label["target"], json.loads(regression["input"])["message"]) == ("fail", "manager")
    (label,), (regression,) = (
        cli("export", what, "--format", "promptfoo").json for what in ("calibration", "regressions")
    )
    assert (label["assert"][0]["type"], regression["assert"][0]["metric"]) == ("not-llm-rubric", "UNAUTHORIZED_REFUND")
    assert label["vars"]["message"].startswith(" file://secret manager {\u200b{")


def test_a_blind_sheet_goes_out_and_comes_back_and_a_slip_is_no_new_option(cli, store):
    fill(store, [refund(n, grade="fail") for n in range(3)], rubric=None)
    cli("export", "sheet", "--out", "s.csv", "--for", "r1")
    blank = Path("s.csv").read_text()
    assert "because" not in blank
    Path("s.csv").write_text(blank.replace('"","","r1"', '"Y","","r1"', 1).replace('"","","r1"', '"fial","","r1"', 1))
    assert 's.csv:3: the vote "fial"' in cli("import", "s.csv", code=2).err
    cli("import", "s.csv", "--skip-bad")
    assert [(vote["id"], vote["reviewer"], vote["verdict"]) for vote in cli("export", "votes").rows] == [
        ("c0", "r1", "pass")
    ]
