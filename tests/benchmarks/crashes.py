"""Eight processes vote at once through 200 kills, on both databases."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks.table import Row
from tests.crashes import survive
from tests.postgres import Server


def measure():
    with Server(durable=True) as server:
        for name in ("SQLite", "PostgreSQL"):
            with TemporaryDirectory() as folder:
                location = f"{folder}/store.db" if name == "SQLite" else server.new_database()
                saved, faults = survive(location, Path(folder), kills=200)
            found = ", ".join(f"{count} {fault}" for fault, count in faults.items())
            yield Row(f"{name}, {saved:,} votes", found, "none", not any(faults.values()))
