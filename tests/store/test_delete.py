import io

import pytest
from sqlalchemy import func, select

from evaldocket.store.errors import DeletedError
from evaldocket.store.models import metadata, outputs
from tests.support import REFUND, cast, fill, queue_for, refund, simulated_target, unauthorized, work


def test_deleting_a_run_moves_no_figure_of_another(cli, store, monkeypatch):
    shared = [refund(n, grade="pass") for n in range(1, 9)]
    fill(store, [each | refund(n, votes={"a": "pass" if n % 3 else "fail"}) for n, each in enumerate(shared, 1)], "old")
    fill(store, [*shared[:6], refund(20, amount=101)], "new")
    cli("split", "--holdout", 0, "--dev", 0.5)

    def figures():
        report = cli("report", "--run", "new", "--json").json
        records = cli("export", "records", "--filter", "run:new").rows
        status = cli("status", "--filter", "run:new", "--json").json
        labels = cli("export", "calibration", "--filter", "run:new").rows
        return report["validity"], records, status["labels"], [(row["family"], row["split"]) for row in labels]

    before = figures()
    monkeypatch.setattr("sys.stdin", io.StringIO("no\n"))
    asked = cli("delete", "--run", "old", code=2).err
    assert "8 outputs" in asked and "goes with it: 8 votes." in asked and "keep the 6 labels" in asked
    assert cli("status", "--json").json["outputs"] == 15
    cli("delete", "--run", "old", "--yes", "--reason", "wrong file")
    assert figures() == before and before[2] == {"inherited": 6} and len(before[3]) == 6
    assert cli("status", "--filter", "ticket8x", "--json").json["outputs"] == 0
    assert "delete  old (8 outputs and 8 votes)  wrong file" in cli("log").out
    cli("recheck", "--rubric", REFUND)
    fill(store, shared[:2], "newer")
    assert cli("status", "--json").json["labels"] == {"inherited": 8}


def test_a_deleted_run_leaves_no_row_and_its_ids_are_not_given_again(cli, store, tmp_path):
    records = [unauthorized(1, grade="pass", tags=["rude"]), refund(2, grade="pass"), refund(3, grade="fail")]
    fill(store, records)
    for name, verdict in (("c2", "pass"), ("c3", "fail")):
        cast(store, name, "a", verdict, "a note")
    cli("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path))
    served = (queue := queue_for(store)).next()
    gone = cli("delete", "--run", "run", "--yes", "--json").json
    assert (gone["outputs"], gone["votes"], gone["shrinks"]) == (3, 2, 2)
    with pytest.raises(DeletedError):
        queue.answer(served, served.question.criterion.options[0])
    assert queue.next() is None
    with store.read() as db:
        left = {name for name, table in metadata.tables.items() if db.scalar(select(func.count()).select_from(table))}
    shared = {"settings", "rubrics", "properties", "criteria", "files_read"}
    assert left <= {*shared, "journal", "tag_changes"}
    fill(store, records)
    with store.read() as db:
        assert db.execute(select(func.min(outputs.c.id), func.min(outputs.c.run_id))).one() == (4, 2)


@pytest.mark.parametrize("database", ["sqlite"])
def test_it_names_the_graders_whose_trust_rested_on_the_run(cli, store):
    fill(store, [refund(n, grade="pass") for n in range(1, 9)], "labelled")
    fill(store, [refund(n, grade="pass") for n in range(9, 12)], "unlabelled")
    work(queue_for(store, chosen="run:labelled"))
    assert cli("delete", "--run", "unlabelled", "--yes", "--json").json["graders"] == []
    assert "The trust in judge rested on its labels" in cli("delete", "--run", "labelled", "--yes").out
