"""From a vote to the next case on screen: a trace of 500 steps and 1 MB, against a plain case."""

import sys
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory

from evaldocket import Docket
from tests.benchmarks.driving import Screen
from tests.benchmarks.table import Row

CASES, STEPS = 30, 500


def record(n, *, traced):
    asked = f"Where is ticket{n}x?"
    steps = [{"kind": "system", "output": "Follow the **policy**. " * 300}, {"kind": "user", "output": asked}]
    for k in range(STEPS // 2 - 1):
        rows = [{"id": f"{n}-{k}-{row}", "status": "shipped", "note": "left the depot " * 10} for row in range(20)]
        steps.append({"kind": "tool", "name": "search", "input": {"page": k}, "output": rows})
        steps.append({"kind": "assistant", "output": f"Page **{k}** does not have it."})
    return {"id": f"c{n}", "input": asked, "output": "It left on Monday."} | ({"steps": steps} if traced else {})


def measure():
    with TemporaryDirectory() as folder, ExitStack() as stack:
        screens = []
        for traced in (False, True):
            with Docket.open(store := f"{folder}/{traced}.db", create=True) as docket:
                docket.add([record(n, traced=traced) for n in range(CASES)], run="run")
            screens.append(stack.enter_context(Screen(sys.executable, "-m", "evaldocket", "review", "--store", store)))
        plain, trace = map(median, zip(*([each.vote() for each in screens] for _ in range(CASES - 1)), strict=True))
    found = f"{trace / plain:.2f}× ({trace * 1000:.1f} ms against {plain * 1000:.1f})"
    yield Row("A trace of 500 steps and 1 MB opens, median", found, "≤ 3×", trace <= 3 * plain)
