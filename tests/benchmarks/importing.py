"""How many records a second each part of an import on a cluster can take, by the processor time that it uses."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks import records
from tests.benchmarks.driving import COMMAND, FLOORS, run
from tests.benchmarks.table import Row
from tests.cluster import dask_cluster
from tests.postgres import Server

SIZE = 100_000


def used(process):
    """With its children, those that have ended included."""
    own = sum(process.cpu_times()[:4])
    return own + sum(sum(each.cpu_times()[:4]) for each in process.children())


def measure():
    with TemporaryDirectory() as name, ExitStack() as stack:
        records.write(SIZE, cases := Path(name, "cases.jsonl"), Path(name, "votes.jsonl"))
        before = sum(psutil.Process().cpu_times()[2:4])
        subprocess.run([sys.executable, FLOORS / "import_floor.py", cases, Path(name, "floor.db")], check=True)
        floor = sum(psutil.Process().cpu_times()[2:4]) - before
        address, (_, worker) = stack.enter_context(dask_cluster(workers=1))
        server = stack.enter_context(Server(durable=True))

        def rate(what, seconds):
            found = f"{floor / seconds:.2f}× ({SIZE / seconds:,.0f} against {SIZE / floor:,.0f} a second)"
            return Row(what, found, "≥ none set", True)

        for database, store in (("SQLite", Path(name, "store.db")), ("PostgreSQL", server.new_database())):
            parts = psutil.Process(worker.pid), psutil.Process(server.pid)
            before = [*map(used, parts), sum(psutil.Process().cpu_times()[2:4])]
            run(COMMAND, "import", cases, "--rubric", FLOORS / "rubric.yaml", "--store", store, "--cluster", address)
            now = [*map(used, parts), sum(psutil.Process().cpu_times()[2:4])]
            checking, serving, writing = (after - was for after, was in zip(now, before, strict=True))
            yield rate(f"the importer, writing to {database}", writing)
            yield rate("one core of a worker", checking) if database == "SQLite" else rate("one of the server", serving)
