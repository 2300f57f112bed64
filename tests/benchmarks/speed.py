"""The installed command beside the floors, at each of SIZES outputs (default 10000,100000)."""

import compileall
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from evaldocket import Docket
from tests.benchmarks import nightly, records
from tests.benchmarks.driving import COMMAND, FLOORS, Screen, run
from tests.benchmarks.table import Row, ratio
from tests.postgres import Server
from tests.support import ROOT

FILTERS = (
    *("locale:de-DE", "code:PARSE_ERROR", "severity:critical", "owner:payments", "is:failure", "is:invalid"),
    *("criterion:supported", "grader:judge", "grade:abstain", "label:fail", "agrees:judge", "is:disagree"),
    *("is:unlabelled", "is:undecided", "refund", "ticket9999x"),
    "since:{last_hour}",
    *("slower:99999", "until:2020-01-01", "is:ruled", "is:inherited", "is:gold", "is:confirmed"),  # Nothing matches.
)
UNINDEXED = ("-refund", "-origin:unknown", "tick*", "twin:is:failure")  # No index tells which outputs these pick.
FIGURES = (
    ("agreement, 200 slices", ("agreement", "--by", "shop"), 2.5),
    ("report", ("report",), 4),
    ("gate", ("gate",), 4),
)
ONE_CORE = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
VOTER = """
import sys, time
from evaldocket import Docket
with Docket.open(sys.argv[1]) as docket:
    while task := docket.next(sys.argv[2]):
        docket.vote(task, task.options[0])
        print(flush=True)
        time.sleep(1)
"""


def measure():
    for package in ("reviewer", "rubrics", "store"):
        compileall.compile_dir(ROOT / package, quiet=1)
    smallest = {}
    with TemporaryDirectory() as folder:
        yield from nightly.measure(Path(folder))
    for size in map(int, os.environ.get("SIZES", "10000,100000").split(",")):
        with TemporaryDirectory() as folder:
            bench = Size(size, Path(folder), smallest)
            steps = [bench.importing, bench.reviewing, bench.pages, bench.figures, bench.exports]
            for step in steps + [bench.team, bench.beside_an_import] * (size == 100_000):
                yield from (row._replace(what=f"{size:,}: {row.what}") for row in step())


class Size:
    def __init__(self, size, folder, smallest):
        self.size, self.folder, self._smallest = size, folder, smallest
        self.cases, self.store = folder / "cases.jsonl", ("--store", folder / "store.db")
        self.import_ = (COMMAND, "import", self.cases, "--rubric", FLOORS / "rubric.yaml")
        self.floor_app = (sys.executable, FLOORS / "floor.py", self.cases, folder / "floor-app.db")
        records.write(size, self.cases, folder / "votes.jsonl")

    def growth(self, what, value, most, unit):
        """Against the first size measured."""
        if (first := self._smallest.setdefault(what, (self.size, value)))[0] != self.size:
            yield ratio(f"{what}, to {first[0]:,}", value, first[1], most, unit)

    def importing(self):
        for what, cores, least in (("on one core", ONE_CORE, 0.8), ("on two", (), 1.2 if self.size > 10_000 else 0.6)):
            pairs = [self.both_import(cores) for _ in range(5 if self.size <= 10_000 else 1)]
            floor, ours = sorted(pairs, key=lambda pair: pair[0].seconds / pair[1].seconds)[len(pairs) // 2]
            share = floor.seconds / ours.seconds
            speeds = f"{self.size / ours.seconds:,.0f} against {self.size / floor.seconds:,.0f} a second"
            yield Row(f"checked import, {what}", f"{share:.2f}× ({speeds})", f"≥ {least}×", share >= least)
        scratch = f"{ours.scratch / self.cases.stat().st_size:.2f}× the input ({ours.scratch / 1e6:.0f} MB)"
        yield Row("its scratch space", scratch, "none", ours.scratch < 1e6)
        yield Row("its memory", f"{ours.megabytes:.0f} MB", "< 400 MB", ours.megabytes < 400)
        run(COMMAND, "import", self.folder / "votes.jsonl", "--random-sample", *self.store)

    def both_import(self, cores):
        for path in self.folder.glob("*.db*"):
            path.unlink()
        floor = run(*cores, sys.executable, FLOORS / "import_floor.py", self.cases, self.folder / "floor.db")
        (self.folder / "floor.db").unlink()
        return floor, run(*cores, *self.import_, *self.store)

    def reviewing(self):
        starts = [], []
        for _ in range(15):  # On a shared machine, one start can take half as long again as the next.
            for times, command in zip(starts, ((COMMAND, *self.store), self.floor_app), strict=True):
                with Screen(*command) as screen:
                    times.append(screen.start)
        self.floor_start = median(starts[1])
        yield ratio("start to first case", median(starts[0]), self.floor_start, 1.25)
        yield ratio("--help", median(run(COMMAND, "--help").seconds for _ in range(5)), self.floor_start, 0.5)
        yield from self.votes("vote", self.store)
        yield from self.votes("vote in a hunt", (*self.store, "--order", "hunt"), 1.3)

    def votes(self, what, store, most=2):
        with Screen(*self.floor_app) as floor, Screen(COMMAND, *store) as ours:
            floor.warm_up()
            ours.warm_up()
            # In turns, so that both meet the same moments of a shared machine.
            theirs, mine = zip(*((floor.vote(), ours.vote()) for _ in range(150)), strict=True)
            yield ratio(f"{what}, median", median(mine), median(theirs), most)
            yield ratio(f"{what}, p95", *(quantiles(times, n=20)[-1] for times in (mine, theirs)), 3)
            yield ratio(f"{what}, memory", ours.megabytes, floor.megabytes, 2, "MB")

    def pages(self):
        with Screen(COMMAND, *self.store) as screen:
            screen.type("C", 1)
            for chosen in FILTERS + UNINDEXED:
                times, typed = [], chosen.format(last_hour=records.time_of(self.size - 3600))
                for _ in range(5):
                    screen.type(f"/\x15{typed}")
                    times.append(screen.press("\r", rb"ticket\d+x|Nothing matches"))
                    screen.settle(0.1)  # The count may still be running when the next filter is entered.
                most = 3 if chosen in UNINDEXED else 2
                yield from self.growth(f"list {chosen.partition('{')[0]}", median(times), most, "ms")

    def floor(self):
        with Screen(*self.floor_app) as screen:
            return screen.start

    def figures(self):
        for what, words, most in FIGURES:
            ours, floor = zip(
                *((run(COMMAND, *words, *self.store).seconds, self.floor()) for _ in range(3)), strict=True
            )
            yield ratio(what, median(ours), median(floor), most, "s")
        times = []
        for tab in "AP":
            with Screen(COMMAND, *self.store) as screen:
                screen.press(tab, b"Counting")
                screen.press("/", b"Count only")
                for n in range(10 + self.size // 10_000):
                    times.append(screen.press(letter := chr(0x430 + n % 32), letter.encode()))
                    screen.settle(0.05)
        yield ratio("slowest key while they count, to a start", max(times), self.floor_start, 0.5)

    def exports(self):
        for what in ("records", "votes", "calibration"):
            yield from self.growth(
                f"export {what}, memory", run(COMMAND, "export", what, *self.store).megabytes, 1.5, "MB"
            )

    def team(self):
        with Server(durable=True) as server, ExitStack() as stack:
            store = ("--store", server.new_database())
            run(*self.import_, *store)
            for n in range(7):
                voter = stack.enter_context(
                    subprocess.Popen([sys.executable, "-c", VOTER, store[1], f"script-{n}"], stdout=subprocess.PIPE)
                )
                stack.callback(voter.kill)
                voter.stdout.readline()
            yield from self.votes("8 on PostgreSQL", store, 1.8)

    def beside_an_import(self):
        times, again = [], list(map(str, (*self.import_, *self.store, "--run", "again")))
        with Docket.open(self.store[1]) as docket, subprocess.Popen(again, stdout=subprocess.DEVNULL) as importer:
            while importer.poll() is None:
                task, started = docket.next("script-2"), time.perf_counter()
                docket.vote(task, task.options[0])
                times.append(time.perf_counter() - started)
                time.sleep(0.2)
        yield Row(
            "slowest vote beside an import", f"{1000 * max(times):.0f} ms, of {len(times)}", "< 1 s", max(times) < 1
        )
