"""Each line of a growing log is stored once, whatever happens to the file or to the watch."""

import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from evaldocket import DocketError
from evaldocket.store.database import StoreError
from tests.support import REFUND, edited_rubric, refund

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])
LOG = Path("logs/app.log")


def line(n, **more):
    return json.dumps({"input": f"q{n}", "output": "a"} | more) + "\n"


def append(path, *texts):
    with Path(path).open("a") as file:
        file.write("".join(texts))


def once(docket, source=LOG, **flags):
    return docket.watch(source, run="prod", once=True, **flags)


def inputs(docket):
    return sorted(record["input"] for record in docket.records())


def ago(days):
    return (datetime.now(UTC) - timedelta(days=days)).isoformat()


@BOTH
def test_outputs_go_to_their_days_and_a_second_look_takes_only_what_is_new(docket):
    append(LOG, line(1, time="2026-03-01T23:30:00-02:00"), line(2, time="2026-03-01T10:00:00Z"))
    assert once(docket).runs == ["prod/2026-03-01", "prod/2026-03-02"]
    append(LOG, line(3))
    assert once(docket).runs == [f"prod/{datetime.now(UTC).date()}"]
    assert once(docket).outputs == 0 and inputs(docket) == ["q1", "q2", "q3"]


def test_equal_lines_are_as_many_outputs(docket):
    append(LOG, line(1) * 3)
    once(docket)
    LOG.rename("logs/app.log.1")
    append(LOG, line(1) * 3)
    once(docket)
    assert inputs(docket) == ["q1"] * 6


@pytest.mark.parametrize("source", [LOG, LOG.parent])
def test_a_log_that_was_compressed_before_it_was_finished_is_read_on_once(docket, source, monkeypatch):
    def compress(name, keep=False):
        Path(f"{LOG}.{name}.gz").write_bytes(gzip.compress(LOG.read_bytes()))
        if not keep:
            LOG.unlink()

    append(LOG, line(1))
    once(docket, source)
    append(LOG, line(2))
    compress(3)
    append(LOG, line(3))
    compress(2)
    append(LOG, line(4))
    compress(1, keep=True)
    once(docket, source)
    assert inputs(docket) == ["q1", "q2", "q3", "q4"]
    LOG.write_text(line(5))
    assert once(docket, source).outputs == 1
    Path(f"{LOG}.3.gz").rename(f"{LOG}.4.gz")
    with monkeypatch.context() as patched:
        patched.delattr(gzip, "open")
        assert once(docket, source).outputs == 0
    Path(f"{LOG}.0.gz").write_bytes(gzip.compress(line(6).encode())[:-5])
    Path(f"{LOG}.5.zst").write_bytes(b"packed")
    said = " ".join(once(docket, source).warnings)
    assert "app.log.0.gz is cut off" in said and "app.log.5.zst" in said


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", (line(1) + line(2)).replace("\n", "\r")),
        ("a.csv", 'input,output\rq1,"a\rb"\rq2,a\r'),
        ("a.csv", "Case,Reply\ninput,output\nq1,a\nq2,a\n"),
        ("a.csv", "time,input,output\n01/03/2026,q1,a\n14/03/2026,q2,a\n"),
    ],
)
def test_a_file_is_read_as_an_import_reads_it(docket, name, text):
    Path(name).write_bytes(text.encode())
    assert once(docket, name).refused == 0 and inputs(docket) == ["q1", "q2"]


def test_half_a_line_waits_for_the_rest(docket):
    append(LOG, line(1), line(2)[:12])
    assert (done := once(docket)).refused == 0 and "not finished" in done.warnings[0]
    append(LOG, line(2)[12:], line(3).strip())
    once(docket)
    append(LOG, "\n", line(4))
    assert once(docket).refused == 0 and inputs(docket) == ["q1", "q2", "q3", "q4"]


@pytest.mark.parametrize("source", [LOG, LOG.parent])
@pytest.mark.parametrize("copying", [False, True])
def test_nothing_is_lost_or_doubled_when_a_log_is_rotated_twice_while_nobody_watches(docket, source, copying):
    def rotate():
        if Path("logs/app.log.1").exists():
            Path("logs/app.log.1").rename("logs/app.log.2")
        (shutil.copy if copying else os.rename)(LOG, "logs/app.log.1")
        LOG.write_text("")

    append(LOG, line(1))
    once(docket, source)
    time.sleep(0.02)  # A file's clock is coarser than ours.
    for n in (2, 3):
        append(LOG, line(n))
        rotate()
    append(LOG, line(4), line(5))
    once(docket, source)
    assert once(docket, source).outputs == 0 and inputs(docket) == ["q1", "q2", "q3", "q4", "q5"]


def test_a_log_that_was_emptied_and_has_grown_past_its_old_size_is_read_from_the_top(docket):
    append(LOG, line(1))
    once(docket)
    LOG.write_text(line(2) + line(3))
    once(docket)
    assert inputs(docket) == ["q1", "q2", "q3"]


def test_bad_lines_are_set_aside_and_counted_and_the_rest_goes_in(docket):
    huge = json.dumps({"input": "x" * 2**24, "output": ""}).encode()
    bad = [b"starting, please wait", b'{"input": "caf\xe9", "output": 1}', b'{"input": 1}', huge, b"[1]"]
    LOG.write_bytes(b"\n".join([*bad, line(1).encode(), line(2, time="soon").encode(), line(3).encode()]))
    done = once(docket)
    assert (done.outputs, done.refused) == (2, 6) and done.warnings[0].startswith(f"{LOG}:1: not JSON")
    (saved,) = Path().glob("prod-*.refused.jsonl")
    assert '{"input": 1}\n' in saved.read_text() and docket.status()["streams"]["prod"]["refused"] == 6


def test_a_mistake_in_the_flags_stops_a_new_stream_before_it_sets_everything_aside(docket):
    append(LOG, '{"q": "Hi", "a": "Hello"}\n' * 30)
    with pytest.raises(DocketError, match="No line of it can be stored"):
        once(docket)
    assert once(docket, map=["input=q", "output=a", "slices.rare=rare"]).outputs == 30


def test_a_table_grows_by_rows_that_may_span_lines_and_other_files_are_read_whole(docket):
    append("logs/a.csv", 'Week 12\ninput;output\nq1;"one\ntwo"\nq2;"three\n')
    Path("logs/b.json").write_text(json.dumps([{"input": "q4", "output": "a"}] * 2, indent=1))
    Path("logs/notes.md").write_text("Not a log")
    assert "notes.md" in once(docket, "logs").warnings[0]
    append("logs/a.csv", 'four"\nq3;5" wide\n')
    assert once(docket, "logs").refused == 0 and inputs(docket) == ["q1", "q2", "q3", "q4", "q4"]
    assert {each["input"]: each["output"] for each in docket.records()}["q2"] == "three\nfour"


def test_the_queue_samples_a_day_only_once_it_has_ended(docket):
    append(LOG, line(1))
    once(docket)
    assert docket.next("ana") is None and not docket.status()["unfinished"]
    append(LOG, line(2, time=ago(2)))
    once(docket)
    assert docket.next("ana").input == "q2"


def test_a_day_follows_a_changed_rubric_and_cannot_do_without_one(docket, tmp_path):
    append(LOG, json.dumps(refund(1, amount=500)) + "\n")
    once(docket, rubric=REFUND)
    with pytest.raises(DocketError, match="Name its file with --rubric"):
        once(docket)
    append(LOG, json.dumps(refund(2)) + "\n")
    done = once(docket, rubric=edited_rubric(tmp_path, "name: refund", "name: other"))
    assert "checked again" in done.warnings[0] and len(list(docket.records("is:failure"))) == 1


@BOTH
def test_keep_drops_old_text_that_nobody_has_worked_on_and_keeps_the_counts(docket):
    old = [refund(n, amount=500, time=ago(40), slices={"locale": "de", "user": f"user{n}"}) for n in range(12)]
    old[0]["tags"] = ["odd"]
    append(LOG, *(json.dumps(each) + "\n" for each in [*old, refund(20, time=ago(3))]))
    done = once(docket, rubric=REFUND, keep="30d")
    assert done.expired == 11 and not list(docket.records("ticket5x")) and list(docket.records("ticket0x"))
    assert docket.status(filter="is:failure locale:de")["outputs"] == 12
    assert docket.status(filter="user:*")["outputs"] == 1
    append(LOG, json.dumps(refund(5)) + "\n")
    once(docket, rubric=REFUND, keep="30d")
    assert len(list(docket.records("ticket5x"))) == 1


@BOTH
def test_a_running_watch_sees_a_new_file_and_keeps_a_second_watch_out(docket, watching):
    with watching("logs") as watch:
        append(LOG, line(1))
        watch.records(1)
        LOG.rename("logs/app.log.1")
        append("logs/app.log.1", line(2))
        append(LOG, line(3))
        watch.records(3)
        with pytest.raises(StoreError, match="Another watch"):
            once(docket)
    assert watch.result.outputs == 3


def test_kills_lose_and_double_nothing(docket, location):
    chance, written = random.Random(0), 0
    for _ in range(4):
        append(LOG, *(line(n) for n in range(written, written + 2500)))
        written += 2500
        before = docket.status()["outputs"] if docket.run_names() else 0
        with subprocess.Popen(
            [sys.executable, "-m", "evaldocket", "watch", LOG, "--run", "prod", "--store", location]
        ) as process:
            while not docket.run_names() or docket.status()["outputs"] == before:
                assert process.poll() is None
            time.sleep(chance.random() / 10)
            process.kill()
    once(docket)
    assert inputs(docket) == sorted(f"q{n}" for n in range(written))
