"""What attachments cost: a vote beside a scan, a store that has none, and one scan in many outputs."""

import random
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from evaldocket import Docket
from evaldocket.demo.scenarios.drawing import Text, pdf_of, scan_of
from evaldocket.rubrics.attachments import name_of, short_name
from tests.benchmarks.driving import TICKET, Screen
from tests.benchmarks.table import Row, ratio

CASES, STARTS, COPIES = 41, 15, 1000
READING = 0.4  # Seconds for which each case is looked at.
FRAME = re.compile(rb"ticket\d+x.*\xe2\x9c\x93", re.DOTALL)  # The status line's tick is drawn after both panes.
APP = (sys.executable, "-c", "import evaldocket.cli as c; c.main()")
# The same app, where it never looks for an attachment and could not load their libraries.
WITHOUT = """
import sys
sys.modules.update(PIL=None, pypdfium2=None, textual_image=None)
import evaldocket.cli as c, evaldocket.review.review_session as s
s.ReviewSession.has_attachments = lambda self: False
c.main()
"""


def scan(n):
    """A4 at 200 dpi, and full of print."""
    rng = random.Random(n)
    lines = [
        " ".join(f"{rng.randrange(10 ** rng.randrange(2, 9))}" for _ in range(rng.randrange(4, 14))) for _ in range(48)
    ]
    return scan_of(pdf_of([[Text(50, 60 + 15 * row, line) for row, line in enumerate(lines)]]), rng)


def filled(folder, name, files):
    """A grader's verdicts put the cases into two strata, so that the next one is not simply the one after."""
    rows = [
        {"id": f"c{n}", "input": {"asked": f"ticket{n}x"} | ({"scan": {"$file": file}} if file else {})}
        | {"output": "12.50", "grades": [{"criterion": "right", "grader": "g", "verdict": "pass" if n % 3 else "fail"}]}
        for n, file in enumerate(files)
    ]
    with Docket.open(store := folder / f"{name}.db", create=True) as docket:
        docket.add(rows, run="run", files_from=folder)
    return store


def vote(screen, names):
    """Seconds until the whole of the next case is drawn, and whether that held its page."""
    screen.key, received, started = "2" if screen.key == "1" else "1", b"", perf_counter()
    screen.child.send(screen.key)
    while not FRAME.search(received) or (names and "▀".encode() not in received):
        received += screen.child.read_nonblocking(65536, 120)
    seconds = perf_counter() - started
    assert not names or names[int(TICKET.search(received)[0][6:-1])].encode() in received
    screen.settle(READING)
    return seconds, b"Opening" not in received


def measure():
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder, scans = Path(name), [scan(n) for n in range(CASES)]
        for n, content in enumerate(scans):
            (folder / f"{n}.jpg").write_bytes(content)
        text = filled(folder, "text", [None] * CASES)
        scanned = filled(folder, "scanned", [f"{n}.jpg" for n in range(CASES)])
        screens = [stack.enter_context(Screen(*APP, "review", "--store", store)) for store in (text, scanned)]
        screens[1].settle(2)
        names = [short_name(name_of(each)) for each in scans]
        turns = [(vote(screens[0], None)[0], *vote(screens[1], names)) for _ in range(CASES - 1)]
        plain, paged, ready = zip(*turns, strict=True)
        stack.close()
        yield ratio("Vote to the next case and its scan, median", median(paged), median(plain), 2)
        yield Row("Scans that were ready before the vote", f"{sum(ready)} of {len(ready)}", "none set", True)

        def opened(program):
            with Screen(*program, "review", "--store", store) as screen:
                return screen.start, screen.megabytes

        store = filled(folder, "fresh", [None] * CASES)
        pairs = [(*opened(APP), *opened((sys.executable, "-c", WITHOUT))) for _ in range(STARTS)]
        start, memory, start_without, memory_without = map(median, zip(*pairs, strict=True))
        yield ratio("Start with no attachment, against no support", start, start_without, 1.05)
        yield ratio("Its memory", memory, memory_without, 1.01, "MB")

        sizes = [
            filled(folder, f"copies-{n}", files).stat().st_size
            for n, files in enumerate(([None] * COPIES, ["0.jpg"] * COPIES))
        ]
        added = sizes[1] - sizes[0]
        found = f"{added / len(scans[0]):.2f}× the scan ({added / 1e3:,.0f} kB against {len(scans[0]) / 1e3:,.0f})"
        yield Row(f"One scan in {COPIES:,} outputs adds to the store", found, "< 2×", added < 2 * len(scans[0]))
