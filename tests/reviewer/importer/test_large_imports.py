"""Imports of several batches, which are written as they are read. Here a batch is a few records."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from threading import Barrier

import psutil
import pytest
from sqlalchemy import func, select

from evaldocket import Docket
from evaldocket.events import Progress
from evaldocket.importer import ahead, validate, workers
from evaldocket.monitor import files, intake
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import ingest, search
from evaldocket.store.database import Store
from evaldocket.store.models import metadata
from tests.support import REFUND, edited_rubric, refund, write_lines

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(validate, "BATCH_RECORDS", 8)
    monkeypatch.setattr(ahead, "_LINES", 5)


def plain(count, first=0):
    for n in range(first, first + count):
        given = {"grade": ("pass", "fail", "abstain")[n % 3], "amount": 98 + n % 5, "family": f"f{n // 3}"}
        yield refund(n, votes={"a": "pass"} if n % 4 == 0 else None, time=f"2026-03-01T{n % 24:02}:00:00Z", **given)


def said(criterion, verdict):
    return {"grades": [{"criterion": criterion, "grader": "other", "verdict": verdict}]}


# What comes after twenty plain records, and changes how they or their neighbours must be stored.
LATE = {
    "nothing": [],
    "a criterion of the log's": [refund(90) | said("tone", "rude"), refund(91) | said("tone", "kind")],
    "a grader's scale": [refund(90 + n) | said("supported", n % 5) for n in range(12)],
    "the same id again": [refund(1, amount=99, votes={"b": "fail"}), refund(2, amount=100) | said("supported", "pass")],
    "no ids": [{"input": "q", "output": "a"}] * 3,
    "a link between two families": [refund(90, family="f1") | {"input": refund(0)["input"]}],
    "a link to an older family": [refund(90, family="f1") | {"input": refund(500)["input"]}],
    "names in another case": [refund(90, slices={"Shop": "a"}), refund(91, slices={"shop": "b"}, votes={"A": "fail"})],
    "dates that only a later row settles": [refund(90, time="02/04/2026"), refund(91, time="30/04/2026")],
    "tags and notes": [refund(90, tags=["Rude"], notes=[{"reviewer": "A", "text": "Curt."}])],
    "a conversation": [refund(90 + n, conversation_id="k") for n in range(3)],
    "a shrink": [refund(90, amount=102, shrunk_from="c4")],
    "an older run": [refund(90, run="older", grade="fail"), refund(500, run="older", votes={"b": "pass"})],
}


def stored(location):
    """All that is in a store, but for times and the numbers that tell when a row was made."""
    left_out = {"started", "created", "time", "stamp", "owner", "stratum_id", "criterion_id", "property_id"}
    by_use = {"strata", "criteria", "properties", "shapes"}
    with Store.open(location) as store, store.read() as db:
        names = dict(db.execute(select(*metadata.tables["criteria"].c["id", "name"])).all())
        return {
            table.name: sorted(
                ascii(
                    {key: value for key, value in row.items() if key not in left_out | {"id" * (table.name in by_use)}}
                    | {"criterion": names.get(row.get("criterion_id"))}
                )
                for row in db.execute(select(table)).mappings()
                if row.get("size") != 0
            )
            for table in metadata.sorted_tables
            if table.name != "settings"
        }


def after_an_older_run(name):
    Store.open(name, create=True, salt="the same").close()
    docket = Docket.open(name)
    docket.add([refund(500, family="old", grade="pass")], run="older", rubric=REFUND)
    return docket


@pytest.mark.parametrize("late", LATE)
def test_however_it_is_cut_up_and_whoever_checks_it_the_same_is_stored(tmp_path, monkeypatch, late):
    log = write_lines(tmp_path / "log.jsonl", [*plain(20), *LATE[late], *plain(10, 30)])
    results = []
    with ThreadPoolExecutor(1) as pool:
        for number, (batch, cluster) in enumerate([(1000, None), (8, None), (8, pool)]):
            monkeypatch.setattr(validate, "BATCH_RECORDS", batch)
            with after_an_older_run(name := tmp_path / f"{number}.db") as docket:
                done = docket.add(log, rubric=REFUND, cluster=cluster)
                found = docket.status(filter="ticket31x").outputs
            results.append((done.model_dump(), done.warnings, found, stored(name)))
    assert results[0] == results[1] == results[2] and results[0][2] == 1


@pytest.mark.parametrize("rubric", [None, "no criteria"])
def test_options_that_come_from_the_file_wait_for_its_end(tmp_path, monkeypatch, rubric):
    rows = [
        {"id": n, "q": n, "a": "b"} | (said("tone", "curt" if n > 20 else "kind") if n % 2 else {}) for n in range(30)
    ]
    (rubric := rubric and tmp_path / "rubric.yaml") and rubric.write_text("name: free")
    with ThreadPoolExecutor(1) as pool:
        for batch, cluster in ((1000, None), (8, pool)):
            monkeypatch.setattr(validate, "BATCH_RECORDS", batch)
            with after_an_older_run(tmp_path / f"{batch}.db") as docket:
                docket.add(rows, rubric=rubric, map={"input": "q", "output": "a"}, cluster=cluster)
                assert docket.next("r", filter="run:rows").options == ["curt", "kind"]
    assert stored(tmp_path / "8.db") == stored(tmp_path / "1000.db")


READERS = [
    ("status", "--json"),
    ("report", "--json", "--by", "shop"),
    ("report", "--json", "--filter", "is:failure"),
    ("agreement", "--json"),
    ("calibration", "--json"),
    ("alerts", "--json"),
    ("export", "records"),
    ("export", "votes"),
    ("export", "calibration"),
    ("export", "records", "--filter", "ticket3x"),
]


def seen(cli):
    def without_warnings(out):
        values = map(json.loads, [out] if out.startswith("{\n") else out.splitlines())
        return [{key: item for key, item in each.items() if key not in ("unfinished", "warnings")} for each in values]

    return {words: without_warnings(cli(*words, code=None).out) for words in READERS}


@BOTH
@pytest.mark.parametrize("run", ["new", "older"])
def test_nothing_shows_until_the_import_is_complete(cli, store, location, monkeypatch, run):
    older = [each | {"slices": {"shop": each["family"]}} for each in plain(6, 500)]
    cli("import", write_lines("older.jsonl", older), "--rubric", REFUND)
    before, looks = seen(cli), []

    def look():
        looks.append(seen(cli))
        assert "incomplete" in cli("status").out
        with Docket.open(location) as other:
            assert other.next("r", filter="ticket3x") is None

    def once_read(validator, settle=validate.Validator.settle):
        look()
        settle(validator)

    monkeypatch.setattr(validate.Validator, "settle", once_read)
    with Docket.open(location) as docket:
        on_event = lambda event: isinstance(event, Progress) and event.what == "Storing" and event.done > 4 and look()  # noqa: E731
        docket.add([each | {"slices": {"shop": "b"}} for each in plain(17)], run=run, rubric=REFUND, on_event=on_event)
    assert looks[0] == before and len(looks) > 1
    for key in READERS[2:]:  # A new run is named by then, and is the newest.
        assert (run == "new" and key[0] != "export") or looks[-1][key] == before[key], key
    assert looks[-1][READERS[0]][0]["outputs"] == 6 and cli("status", "--json").json["outputs"] == 23
    assert seen(cli)["alerts", "--json"] != before["alerts", "--json"]


@BOTH
@pytest.mark.parametrize("late", ["nothing", "a link to an older family", "an older run"])
def test_a_bad_last_line_changes_nothing(cli, store, location, tmp_path, late):
    cli("import", write_lines("older.jsonl", [refund(500, family="old")]), "--rubric", REFUND)
    before, log = stored(location), write_lines("log.jsonl", [*plain(20), *LATE[late], *plain(20, 30), "not a record"])
    other = REFUND if late == "an older run" else edited_rubric(tmp_path, "backed by", "proved by")
    assert "Nothing was imported" in cli("import", log, "--rubric", other, code=2).err
    after = stored(location)
    assert [name for name in before if before[name] != after[name]] == [
        "criteria"
    ]  # A finding's question keeps its id.
    assert "supported" not in str(set(after["criteria"]) - set(before["criteria"]))
    assert cli("status", "--json", "--filter", "ticket3x").json["outputs"] == 0
    assert not list(tmp_path.glob(".*.lock"))


def test_a_store_that_was_made_for_a_bad_file_goes_again(cli, tmp_path):
    cli("import", write_lines("log.jsonl", [*plain(20), "not a record"]), code=2)
    assert [path.name for path in tmp_path.iterdir()] == ["log.jsonl"]


KILLED = """
import os, sys
from evaldocket import Docket
from evaldocket.importer import validate
from evaldocket.store import ingest
validate.BATCH_RECORDS, calls, write = 8, [], getattr(ingest, sys.argv[2])
setattr(ingest, sys.argv[2], lambda *a, **k: os._exit(9) if calls.append(1) or calls[1:] else write(*a, **k))
Docket.open(sys.argv[1]).add("log.jsonl", rubric=sys.argv[3] or None)
"""


@BOTH
@pytest.mark.parametrize(("when", "rubric"), [("write_new", REFUND), ("write_batch", "")])
def test_a_killed_import_holds_the_gate_and_the_same_command_finishes_it(cli, store, location, when, rubric):
    cli("import", write_lines("older.jsonl", plain(5, 500)), "--rubric", REFUND)
    write_lines("log.jsonl", [*plain(10), *map(refund, range(10, 30))])
    assert subprocess.run([sys.executable, "-c", KILLED, location, when, rubric]).returncode == 9
    assert "incomplete" in cli("gate", code=None).out and cli("status", "--json").json["outputs"] == 5
    cli("import", "log.jsonl", *["--rubric", rubric] * bool(rubric))
    status = cli("status", "--json", "--filter", "run:log criterion:supported").json
    assert (status["outputs"], status["votes"], status["unfinished"], len(status["runs"])) == (30, 3, [], 2)
    assert not stored(location)["waiting_batches"] and len(stored(location)["runs"]) == 2


def test_a_purge_reaches_what_a_killed_import_left(cli, store, location, tmp_path):
    cli("import", write_lines("older.jsonl", [refund(500)]))
    write_lines("log.jsonl", (refund(n, run="older", customer="Zebulon") for n in range(30)))
    subprocess.run([sys.executable, "-c", KILLED, location, "write_batch", ""])
    assert stored(location)["waiting_batches"]
    cli("purge", "--filter", "zebulon", "--yes")
    assert not any(b"zebulon" in path.read_bytes().lower() for path in tmp_path.glob("*.db*"))


def test_a_file_that_has_grown_finishes_its_interrupted_import(cli, location, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(ingest, "write_batch", interrupted)
        cli("import", write_lines("log.jsonl", map(refund, range(10))), code=130)
    assert "incomplete" in cli("status").out
    cli("import", write_lines("log.jsonl", map(refund, range(14))))
    status = cli("status", "--json", "--filter", "is:unlabelled").json
    assert (status["outputs"], status["unfinished"]) == (14, [])


@BOTH
def test_two_imports_into_one_new_run_both_arrive(cli, store, location, monkeypatch):
    settle, others = validate.Validator.settle, [write_lines("other.jsonl", plain(20, 15))]

    def meanwhile(validator):
        if others:
            cli("import", others.pop(), "--run", "big", "--rubric", REFUND)
        settle(validator)

    monkeypatch.setattr(validate.Validator, "settle", meanwhile)
    assert (
        cli("import", write_lines("log.jsonl", plain(20)), "--run", "big", "--rubric", REFUND, "--json").json["outputs"]
        == 15
    )
    assert sorted(row["id"] for row in cli("export", "records").rows) == sorted(f"c{n}" for n in range(35))
    with store.read() as db:
        assert db.scalar(select(func.count()).select_from(metadata.tables["outputs"])) == 35


@pytest.fixture
def other_cores(monkeypatch):
    """A process is started for any file, and waited for. Gives the futures of what it was sent."""
    sent, submit = [], workers.Workers._submit
    monkeypatch.setattr(workers, "BYTES_FOR_A_PROCESS", 1)
    monkeypatch.setattr(workers, "_cores", lambda: 2)

    def noted(self, *words):
        sent.append(submit(self, *words))
        return wait(sent[:1]) and sent[-1]

    monkeypatch.setattr(workers.Workers, "_submit", noted)
    return sent


def test_other_cores_run_python_rules_and_keep_their_printing_to_themselves(cli, other_cores):
    Path("rules.py").write_text("def even(input, output):\n    print('noise')\n    return input % 2 == 0\n")
    Path("rubric.yaml").write_text("name: r\nproperties: [{code: ODD, python: 'rules.py:even', says: Even.}]")
    log = write_lines("log.jsonl", ({"input": n, "output": "a"} for n in range(40)))
    cli("import", log, "--rubric", "rubric.yaml")
    assert cli("status", "--json").json["codes"] == {"ODD": 20} and len(other_cores) > 2
    assert not [each for each in psutil.Process().children() if "popen_loky" in " ".join(each.cmdline())]


def test_a_watch_behind_a_backlog_stores_the_same_with_another_core(tmp_path, monkeypatch, other_cores):
    odd = [*LATE["names in another case"], refund(92, tags=["Rude"], notes=[{"text": "Curt."}]), refund(1, amount=5)]
    log = write_lines(tmp_path / "log.jsonl", [*plain(30), *(each | {"time": "2026-03-01"} for each in odd), "bad"])
    monkeypatch.setattr(files, "_LINES", 5)
    results = []
    for least in (10**9, 1):
        monkeypatch.setattr(intake, "BYTES_FOR_A_PROCESS", least)
        with after_an_older_run(name := tmp_path / f"{least}.db") as docket:
            done = docket.watch(log, run="prod", rubric=REFUND, once=True)
        tables = ("outputs", "bodies", "slices", "findings", "grades", "votes", "notes", "tasks")
        results.append((done.model_dump(), [stored(name)[table] for table in tables]))
    assert results[0] == results[1] and (done.outputs, done.refused) == (33, 2) and len(other_cores) > 3


def test_a_rubric_that_is_edited_meanwhile_is_not_used(tmp_path, other_cores):
    path = tmp_path / "rubric.yaml"

    def rows():
        path.write_text("name: free\nproperties: [{code: NEVER, holds: 'false', says: Never.}]")
        yield from ({"input": n, "output": "a"} for n in range(20))

    path.write_text("name: free")
    with Docket.open(tmp_path / "evaldocket.db", create=True) as docket:
        assert docket.add(rows(), rubric=path).failing == 0 and len(other_cores) > 2


def test_a_process_that_dies_is_reported_and_nothing_is_stored(cli, store, other_cores):
    def kill(event):
        for each in psutil.Process().children():
            if "popen_loky" in " ".join(each.cmdline()):
                os.kill(each.pid, signal.SIGKILL)

    with Docket(store) as docket, pytest.raises(DocketError, match="checks outputs ended"):
        docket.add(plain(1000), on_event=kill)
    assert cli("status", "--json").json["outputs"] == 0


@pytest.mark.parametrize("database", ["postgres"])
def test_on_postgres_an_importer_a_watcher_and_a_reviewer_write_at_once(cli, store, location, monkeypatch):
    cli("import", write_lines("older.jsonl", plain(3, 500)), "--rubric", REFUND)
    ready, inside, met = Barrier(2, timeout=20), Barrier(3, timeout=20), threading.local()
    beside, index = Store.beside, search.index

    def when_both_are_ready(self, work, **options):
        if not hasattr(met, "ready"):
            met.ready = ready.wait()
        return beside(self, work, **options)

    def until_a_vote_is_in(db, texts):
        if not hasattr(met, "inside"):
            met.inside = inside.wait(), inside.wait()
        index(db, texts)

    def job(name, *words, **options):
        with Docket.open(location) as docket:
            return getattr(docket, name)(*words, rubric=REFUND, **options)

    # Their first batches have nothing in common, and the later ones have the same inputs and families.
    logs = [write_lines(f"{n}.jsonl", [*plain(8, 102 * n), *plain(40)]) for n in (1, 2)]
    for log in logs:
        job("watch", write_lines("first.jsonl", plain(3, 600)), run=f"s{log[0]}", once=True)
    Path(logs[1]).write_text("".join(Path(logs[1]).read_text().splitlines(True)[:8]))
    monkeypatch.setattr(Store, "beside", when_both_are_ready)
    monkeypatch.setattr(search, "index", until_a_vote_is_in)
    with ThreadPoolExecutor() as pool, Docket.open(location) as reviewer:
        task = reviewer.next("r")
        jobs = [pool.submit(job, "add", logs[0]), pool.submit(job, "watch", logs[1], run="s2", once=True)]
        inside.wait()
        reviewer.vote(task, task.options[0])
        inside.wait()
        assert [each.result().outputs for each in jobs] == [48, 8]
    monkeypatch.undo()
    with ThreadPoolExecutor() as pool:
        rows = list(plain(200, 1000))
        monkeypatch.setattr(validate, "BATCH_RECORDS", 25)
        assert [each.outputs for each in pool.map(lambda run: job("add", rows, run=run), "xyz")] == [200] * 3
    with store.read() as db:
        outputs = metadata.tables["outputs"].c
        families = db.scalars(select(func.count(outputs.family_id.distinct())).group_by(outputs.case_digest))
        assert set(families) == {1} and db.scalar(select(func.count(outputs.id))) == 3 + 6 + 56 + 600
