"""`watch` beside `import`, beside a reviewer, and through 200 kills. WATCHED sets the records (default 100000)."""

import json
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from sqlalchemy import func, select

from evaldocket import Docket
from evaldocket.store.database import Store
from evaldocket.store.models import outputs
from tests.benchmarks import records
from tests.benchmarks.driving import COMMAND, FLOORS, Screen, run
from tests.benchmarks.table import Row, ratio

RUBRIC = ("--rubric", FLOORS / "rubric.yaml")


def measure():
    size = int(os.environ.get("WATCHED", "100000"))
    with TemporaryDirectory() as name:
        folder = Path(name)
        yield from catching_up(folder, size)
        yield from live(folder)
        yield from kills(folder, 200)


def watch(log, store):
    return COMMAND, "watch", log, "--run", "prod", *RUBRIC, "--store", store


@contextmanager
def running(command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()  # It says that it is watching.
            yield process
        finally:
            process.kill()


def newest(store):
    with store.read() as db:
        return db.scalar(select(func.max(outputs.c.id))) or 0


def catching_up(folder, size):
    records.write(size // 10, folder / "few.jsonl", folder / "votes.jsonl")
    records.write(size, folder / "many.jsonl", folder / "votes.jsonl")
    few = run(*watch(folder / "few.jsonl", folder / "store.db"), "--once")
    many = run(*watch(folder / "many.jsonl", folder / "many.db"), "--once")
    imported = run(COMMAND, "import", folder / "many.jsonl", *RUBRIC, "--store", folder / "imported.db")
    share, rates = imported.seconds / many.seconds, f"{size / many.seconds:,.0f} against {size / imported.seconds:,.0f}"
    yield Row(f"{size:,} records, to import's rate", f"{share:.2f}× ({rates} a second)", "≥ 0.8×", share >= 0.8)
    yield ratio(f"memory at {size:,}, to that at {size // 10:,}", many.megabytes, few.megabytes, 1.5, "MB")


def live(folder):
    log, location, chance, ending = folder / "live.jsonl", folder / "store.db", random.Random(1), threading.Event()

    def append(n):
        with log.open("a") as file:
            print(json.dumps(records.record(10**7 + n, chance) | {"time": None}), file=file)

    def keep_writing():
        for n in range(100, 10**6):
            if ending.wait(0.02):
                return
            append(n)

    with running(watch(log, location)) as process, Store.open(location) as store:
        delays = []
        for n in range(20):
            before, started = newest(store), time.perf_counter()
            append(n)
            while newest(store) == before:
                time.sleep(0.005)
            delays.append(time.perf_counter() - started)
            time.sleep(chance.random() / 4)
        yield Row("a line is visible, the slowest of 20", f"{max(delays):.2f} s", "≤ 2 s", max(delays) <= 2)
        (writer := threading.Thread(target=keep_writing)).start()
        alone, beside = [], []
        with Screen(COMMAND, "--store", location) as screen:
            screen.warm_up()
            for _ in range(5):  # In turns, so that both meet the same moments of a shared machine.
                beside += [screen.vote() for _ in range(30)]
                with store.write():  # So that it is not stopped while it holds the lock.
                    process.send_signal(signal.SIGSTOP)
                alone += [screen.vote() for _ in range(30)]
                process.send_signal(signal.SIGCONT)
        ending.set()
        writer.join()
        yield ratio("a vote beside a watch of 50 records a second", median(beside), median(alone), 1.5)


def kills(folder, count):
    """The records have no ids and no times, so only the watch's own account keeps them from doubling."""
    (logs := folder / "logs").mkdir()
    log, location, chance, written = logs / "app.log", folder / "killed.db", random.Random(2), 0
    for turn in range(count):
        made = (records.record(n, chance) | {"id": None, "time": None} for n in range(written, written + 300))
        text, written = "".join(json.dumps(each) + "\n" for each in made), written + 300
        with log.open("a") as file:
            file.write(text[: (cut := chance.randrange(len(text)))])
            file.flush()
            with running(watch(logs, location)):
                file.write(text[cut:])
                file.flush()
                time.sleep(chance.random() * 0.4)
        if turn % 10 == 9:
            log.rename(logs / f"app.log.{turn}")
    run(*watch(logs, location), "--once")
    with Docket.open(location) as docket:
        met = Counter(each["input"]["message"].split()[0] for each in docket.records())
    lost, doubled = written - len(met), met.total() - len(met)
    yield Row(f"{count} kills, {written:,} records", f"{lost} lost, {doubled} doubled", "none", not (lost or doubled))
