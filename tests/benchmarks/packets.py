"""From opening a packet of 300 cases as a local file to its first case on screen, in Chromium."""

import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from evaldocket import Docket
from evaldocket.demo import build
from tests.benchmarks.table import Row
from tests.browser import launched


def opening(browser, path):
    page = browser.new_context(offline=True).new_page()
    started = time.perf_counter()
    page.goto(path.as_uri())
    page.keyboard.press("Enter")
    page.locator("#asks").wait_for()
    took = time.perf_counter() - started
    page.context.close()
    return took


def measure():
    with TemporaryDirectory() as folder, launched() as browser:
        paths = [Path(folder, f"{count}.html") for count in (1, 300)]
        with Docket.open(build(f"{folder}/demo.db")) as docket:
            docket.add([each | {"votes": []} for each in docket.records() if "shrunk_from" not in each], run="again")
            for path in paths:
                assert docket.export("packet", count=int(path.stem), out=path, reviewer="x")["count"] == int(path.stem)
        one, many = map(median, zip(*([opening(browser, path) for path in paths] for _ in range(9)), strict=True))
    found = f"{many * 1000:.0f} ms, {many / one:.2f}× a packet of one"
    yield Row("A packet of 300 cases opens, median of 9", found, "< 1 s", many < 1)
