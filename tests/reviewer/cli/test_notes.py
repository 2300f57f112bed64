from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from evaldocket import Docket
from evaldocket.admin.init import starter
from evaldocket.context import Context
from evaldocket.reports.labels import Outputs
from evaldocket.review.answers import TypedNote
from evaldocket.review.notes import Notebook
from evaldocket.review.promote import promote, with_criteria
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import NONE, Sheet
from evaldocket.store.queries.selection import select_from
from tests.support import REFUND, fill, refund, write_lines


def plain(n, **fields):
    return {"id": f"c{n}", "input": f"question {n}", "output": f"answer {n}"} | fields


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_tags_and_notes_import_filter_export_and_are_purged(cli, store):
    note = {"reviewer": "r2", "text": "Écrit\x00 zebra", "pointer": "/output"}
    voted = [{"criterion": "acceptable", "reviewer": "r3", "verdict": "fail", "note": "rude tone"}]
    records = [plain(1, tags=["Made up"], notes=[note]), plain(2, tags="plain text"), plain(3, votes=voted)]
    cli("import", write_lines("run.jsonl", records))
    Path("notes.csv").write_text("id,criterion,reviewer,verdict,note\nc2,acceptable,r1,,skips the second\n")
    assert "with 1 note" in cli("import", "notes.csv").out
    for chosen, count in {"tag:made-up": 1, "note:ecrit": 1, "note:rud*": 1, "note:*": 3, "note:rud": 0}.items():
        assert cli("status", "--json", "--filter", chosen).json["outputs"] == count
    assert [each["id"] for each in cli("notes", "--json", "--filter", "tone").json["notes"]] == ["c3"]

    book = Notebook(store, "me", Filter())
    book.rename("made-up", "invented")
    book.tag([2], "skips")
    cli("import", "run.jsonl", "notes.csv")
    first, second, third = rows = cli("export", "records").rows
    assert (first["tags"], first["notes"]) == (["invented"], [note])
    assert (second["tags"], second["logged_tags"]) == (["skips"], "plain text")
    assert second["notes"] == [{"reviewer": "r1", "text": "skips the second"}] and "notes" not in third
    cli("export", "records", "--out", "all.csv")
    cli("import", "all.csv", "--store", "other.db")
    assert cli("export", "records", "--store", "other.db").rows == rows

    cli("purge", "--filter", "id:c1", "--yes", "--reason", "asked")
    book.undo(), book.undo()
    assert cli("notes", "--json").json["tags"] == {}
    assert not any(b"zebra" in each.read_bytes() or b"invented" in each.read_bytes() for each in Path().glob("eval*"))


def test_a_pass_meets_every_kind_casts_no_vote_and_keeps_out_of_the_holdout(store, location, cli):
    kinds = ["refund money card"] * 54 + ["parcel lost courier", "password login reset", "invoice tax number"] * 2
    fill(store, [plain(n, output=kind, id=f"{n}") for n, kind in enumerate(kinds)], rubric=None)
    with Docket.open(location) as docket:
        met = []
        for _ in range(30):
            met.append(task := docket.next("r1", order="varied"))
            docket.note(task)
        assert {task.output for task in met} == set(kinds) and len({task.id for task in met}) == 30
        task = docket.next("r1", order="varied")
        with pytest.raises(DocketError, match="takes no vote"):
            docket.vote(task, "pass")
        with pytest.raises(DocketError, match="no place @/nowhere"):
            docket.note(task, "bad", pointer="/nowhere")
        docket.tag(met[1], "early")
        assert docket.notes()["reading"]["saturated"]
        docket.note(task, "something else")
        assert docket.notes()["reading"] == {
            "read": 31,
            "new_at": [2],
            "untagged": 1,
            "since_new_tag": 29,
            "saturated": False,
        }
        docket.split()
    with Docket.open(location) as docket:
        later = set()
        while each := docket.next("r1", order="varied"):
            docket.note(each, "seen")
            later.add(each.id)
        in_view = {record["id"] for record in docket.records()}
        assert later == in_view - {each.id for each in [*met, task]} and len(in_view) < 60
        assert {note["id"] for note in docket.notes()["notes"]} <= in_view
    assert cli("export", "votes").rows == []


@pytest.mark.parametrize(
    ("line", "typed"),
    [("@3 wrong order #a #b", ("wrong order", "/steps/2", "#a #b")), ("@bob lost #12", ("@bob lost #12", "", ""))],
)
def test_a_typed_line_has_a_place_and_tags(line, typed):
    assert TypedNote.of(line) == typed


@pytest.mark.parametrize(
    "text",
    [
        REFUND.read_text(),
        starter(None),
        starter(None).replace("\n", "\r\n"),
        "name:   x  # odd\n",
        "criteria:\n- id: a\n  guidance: |\n    # not a comment\n# last\nname: x",
    ],
    ids=range(5),
)
def test_a_new_criterion_changes_no_line_of_the_rubric(text):
    entry = {"id": "no", "question": "Is it: #fine?", "options": ["pass", "fail"]}
    edited, load = with_criteria(text, [entry]), YAML(typ="safe").load
    assert load(edited) == load(text) | {"criteria": [*load(text).get("criteria", []), entry]}
    lines = iter(edited.splitlines())
    assert all(line in lines for line in text.splitlines())


def test_criteria_on_one_line_keep_their_comments():
    edited = with_criteria("# top\ncriteria: [{id: a}]\n", [{"id": "b"}])
    assert edited.startswith("# top") and YAML().load(edited)["criteria"] == [{"id": "a"}, {"id": "b"}]


def test_a_tag_becomes_a_criterion_whose_labels_bend_no_estimate(store, cli):
    graded = {"grades": [{"criterion": "helpful", "grader": "g", "verdict": "pass"}]}
    fill(store, [plain(n, tags=["rude"] * (n > 0), **graded) for n in range(12)], rubric=None)
    for _ in range(2):
        made = promote(Context(store, reviewer="me"), Filter(), "rude", "Is it polite?", Path("rubric.yaml"))
        assert (made.labels, made.remarks) == (11, [])
    assert [each["id"] for each in YAML().load(Path("rubric.yaml"))["criteria"]] == ["helpful", "rude"]
    votes = cli("export", "votes").rows
    assert [(each["criterion"], each["verdict"], each["blind"]) for each in votes] == [("rude", "fail", False)] * 11
    with store.read() as db:
        (rude,) = Outputs.each(db, select_from(store, "criterion:rude"))
    assert not sample_of(rude.sheet, None).weight.any()


def test_tags_can_still_be_hidden(cli, store):
    cli("import", write_lines("run.jsonl", [plain(1, tags=["wrong"])]), "--hide", "tags")
    (record,) = cli("export", "records").rows
    assert record["hidden"] == {"tags": ["wrong"]} and "tags" not in record


def test_a_rubric_that_is_not_the_runs_is_left_alone(store, tmp_path):
    fill(store, [refund(1, tags=["rude"])])
    (path := tmp_path / "rubric.yaml").write_text("name: other\n")
    for wrong in (path, tmp_path / "absent.yaml"):
        with pytest.raises(DocketError, match="has the rubric"):
            promote(Context(store), Filter(), "rude", "Polite?", wrong)
    assert path.read_text() == "name: other\n" and not (tmp_path / "absent.yaml").exists()


@pytest.mark.parametrize(("labels", "counted"), [("pp-p", "0000"), ("pqp-", "1100"), ("qpqp", "1111")])
def test_a_label_from_a_tag_counts_once_the_queue_has_passed_it(labels, counted):
    given, zeros = np.array(list(labels)), np.zeros(4, int)
    label = np.where(given == "-", NONE, given == "p")
    sheet = Sheet(
        ("pass", "fail"), False, np.arange(4), zeros, ["run"], label, zeros > 0, {}, None, picked=given == "p"
    )
    assert "".join(str(int(each > 0)) for each in sample_of(sheet, None).weight) == counted
