"""Ten million outputs against ten thousand. It takes an hour and 30 GB, and runs only as `make bench ONLY=large`.

LARGE sets the outputs. FOLDER keeps the stores, so that the next run need not import them again.
"""

import os
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.benchmarks import records
from tests.benchmarks.driving import COMMAND, FLOORS, Screen, run
from tests.benchmarks.table import Row, ratio

SMALL = 10_000
PAGES = ("locale:de-DE", "code:PARSE_ERROR", "is:unlabelled", "refund", "ticket9999x")


def built(folder, size):
    cases, votes, store = folder / f"cases-{size}.jsonl", folder / f"votes-{size}.jsonl", folder / f"store-{size}.db"
    if not cases.exists():
        records.write(size, cases, votes)
    if not store.exists():
        took = run(COMMAND, "import", cases, "--rubric", FLOORS / "rubric.yaml", "--store", store)
        print(f"  imported {size / took.seconds:,.0f} a second, in {took.megabytes:.0f} MB", flush=True)
        run(COMMAND, "import", votes, "--random-sample", "--store", store)
    return store


def start(store):
    with Screen(COMMAND, "--store", store) as screen:
        return screen.start


def measure():
    size = int(os.environ.get("LARGE", "10000000"))
    with TemporaryDirectory() as scratch:
        stores = [built(Path(os.environ.get("FOLDER", scratch)), each) for each in (size, SMALL)]

        def in_turns(what, times, timed, both, most, unit="ms"):
            large, small = zip(*([timed(each) for each in both] for _ in range(times)), strict=True)
            return ratio(f"{size:,}: {what}", median(large), median(small), most, unit)

        large, small = (store.stat().st_size / count for store, count in zip(stores, (size, SMALL), strict=True))
        yield ratio(f"{size:,}: the store, for each output", large, small, 1.2, "bytes")
        yield in_turns("start to first case", 7, start, stores, 1.5)
        with Screen(COMMAND, "--store", stores[0]) as one, Screen(COMMAND, "--store", stores[1]) as other:
            for screen in (one, other):
                screen.warm_up()
            yield in_turns("vote, median", 100, Screen.vote, (one, other), 1.5)
            for screen in (one, other):
                screen.type("C", 1)
            for chosen in PAGES:

                def page(screen, chosen=chosen):
                    screen.type(f"/\x15{chosen}")
                    seconds = screen.press("\r", rb"ticket\d+x|Nothing matches")
                    screen.settle(0.1)
                    return seconds

                yield in_turns(f"list {chosen}", 5, page, (one, other), 2)
        # These count every output, so a thousand times the outputs may take up to a thousand times as long.
        for what in ("report", "gate", "alerts", "alerts again"):
            words = [what.split()[0], "--run"]
            large, small = (
                run(COMMAND, *words, each.stem.replace("store", "cases"), "--store", each) for each in stores
            )
            found = f"{large.seconds / small.seconds:.2f}× ({large.seconds:.1f} s, {large.megabytes:,.0f} MB)"
            yield Row(f"{size:,}: {what}", found, f"≤ {size // SMALL}×", large.seconds < small.seconds * size / SMALL)
