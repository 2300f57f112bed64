"""A year of nightly runs against a store that holds only the last of them. It is a part of `speed`."""

import random
from statistics import median

from evaldocket import Docket
from tests.benchmarks import records
from tests.benchmarks.driving import COMMAND, FLOORS, Screen, run
from tests.benchmarks.table import ratio

NIGHTS, OUTPUTS = 365, 500


def night(number):
    """Fresh traffic, with a vote on one output in ten."""
    rng = random.Random(number)
    for n in range(number * OUTPUTS, (number + 1) * OUTPUTS):
        each = records.record(n, rng)
        if n % 10 == 0:
            each["votes"] = [{"criterion": "supported", "reviewer": "script", "verdict": records.vote_on(each, rng)}]
        yield each


def build(folder):
    """The criterion is gated, so that the gate draws on every night's labels for its trust in the grader."""
    rubric = folder / "rubric.yaml"
    rubric.write_text((FLOORS / "rubric.yaml").read_text() + "gate: {criteria: {supported: 0.8}}\n")
    for name, nights in (("year.db", range(NIGHTS)), ("night.db", [NIGHTS - 1])):
        with Docket.open(folder / name, create=True) as docket:
            for number in nights:
                docket.add(night(number), run=f"night-{number}", rubric=rubric, random_sample=True)
        yield "--store", folder / name


def start(store):
    with Screen(COMMAND, *store) as screen:
        return screen.start


def measure(folder):
    def in_turns(what, times, timed, both):
        year, one = zip(*([timed(each) for each in both] for _ in range(times)), strict=True)
        return ratio(f"{NIGHTS} runs, to one: {what}", median(year), median(one), 1.5)

    stores = list(build(folder))
    yield in_turns("start to first case", 7, start, stores)
    yield in_turns("gate", 5, lambda store: run(COMMAND, "gate", *store).seconds, stores)
    with Screen(COMMAND, *stores[0]) as year, Screen(COMMAND, *stores[1]) as one:
        year.warm_up()
        one.warm_up()
        yield in_turns("vote, median", 100, Screen.vote, (year, one))
