import csv
import errno
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.exports import exporter
from tests.support import REFUND, refund, write_lines

AWKWARD = "=1+1 nul\x00 half\ud83d \x1b[2J [/x] 日本語"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_records_import_back_whole(cli, location, name):
    vote = {"criterion": "supported", "reviewer": AWKWARD, "verdict": "fail", "note": AWKWARD}
    records = [
        refund(1, grade="garbled", amount=101, gold={"big": 10**40}, latency_ms=8, attempt=2, family="f"),
        refund(2, id=AWKWARD, input=[AWKWARD, float("nan")], output=AWKWARD, slices={AWKWARD: AWKWARD}, more=[1]),
        refund(3, grade="abstain") | {"votes": [vote]},
    ]
    cli("import", write_lines("log.jsonl", records), "--rubric", REFUND)
    with Docket.open(location) as docket:
        docket.vote(docket.next("r"), "real")
    cli("export", "records", "--out", name)
    cli("import", name, "--store", "again.db")
    assert cli("export", "records", "--store", "again.db").out == cli("export", "records").out
    assert cli("export", "records").rows[1]["output"] == AWKWARD


def test_votes_are_the_current_ones_in_the_order_cast(cli, location):
    cli("import", write_lines("log.jsonl", map(refund, range(3))))
    with Docket.open(location) as docket:
        docket.vote(first := docket.next("r"), "pass")
        docket.vote(second := docket.next("r"), "can't tell")
        docket.defer(docket.next("r"))
        docket.vote(first, "fail", note="on second thoughts")
    votes = [(row["id"], row["verdict"], row["note"]) for row in cli("export", "votes").rows]
    assert votes == [(second.id, "cant_tell", ""), (first.id, "fail", "on second thoughts")]


def test_a_calibration_row_says_how_its_label_was_reached(cli):
    split = refund(1, grade="pass", votes={"a": "fail", "b": "fail", "c": "pass"}, family="f", slices={"locale": "de"})
    cli(
        "import",
        write_lines("log.jsonl", [split, refund(2, votes={"a": "pass", "b": "fail"}), refund(3)]),
        "--rubric",
        REFUND,
    )
    (row,) = cli("export", "calibration").rows
    assert (row["input"], row["output"]) == (split["input"], split["output"])
    assert (row["label"], row["basis"], row["family"], row["slices"]["locale"]) == ("fail", "split", "f", "de")
    assert row["grades"] == [{"grader": "judge", "verdict": "pass", "reason": "because1"}]
    assert all(row["versions"][name] for name in ("criterion", "rubric", "checks"))
    assert cli("export", "calibration", "--filter", "locale:en").rows == []


@pytest.mark.parametrize("what", ["records", "votes", "calibration"])
def test_no_cell_becomes_a_formula(cli, what):
    votes = [{"criterion": "+c", "reviewer": "@r", "verdict": "pass", "note": "=A1"}]
    cli("import", write_lines("log.jsonl", [{"id": "-x", "input": "=1", "output": "\t=2", "votes": votes}]))
    cli("export", what, "--out", "out.csv")
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, row = csv.reader(file)
    assert not [cell for cell in header + row if cell.startswith(tuple("=+-@\t\r"))]


def test_a_failed_export_leaves_no_partial_file_and_spares_the_old_one(cli, monkeypatch):
    def failing(store, selection, warn, **_options):
        yield {"id": 1}
        raise OSError(errno.ENOSPC, "No space left on device")

    cli("import", write_lines("log.jsonl", [refund(1)]), "--store", "s.db")
    assert "is a store" in cli("export", "votes", "--store", "s.db", "--out", "s.db", code=2).err
    Path("out.jsonl").write_text("old")
    monkeypatch.setattr(exporter, "records", failing)
    assert "No space left" in cli("export", "records", "--store", "s.db", "--out", "out.jsonl", code=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["log.jsonl", "out.jsonl", "s.db"]
    assert Path("out.jsonl").read_text() == "old"
