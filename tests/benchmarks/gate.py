"""Two runs of one noisy simulated system, 300 inputs in families of three: how often is the second held?"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from tempfile import TemporaryDirectory

from tests.benchmarks.table import Row
from tests.scoring import held_for_a_regression

TRIALS = 300


def held(seed, **options):
    with TemporaryDirectory() as folder:
        return held_for_a_regression(folder, seed, **options)


def measure():
    with ProcessPoolExecutor(2) as pool:
        for what, options in (("paired", {}), ("unpaired", {"first": 3000})):
            share = sum(pool.map(partial(held, **options), range(TRIALS))) / TRIALS
            yield Row(f"held though nothing changed, {what}", f"{share:.1%} of {TRIALS}", "≤ 5%", share <= 0.05)
        share = sum(pool.map(partial(held, worse=0.1), range(100))) / 100
        yield Row("held when a field lost 10 points", f"{share:.0%} of 100", "none set", True)
