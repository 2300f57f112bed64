"""A simulated grader and reviewer through the real queue and store: do the intervals hold, and what do they save?

People pass 70% of outputs, and the grader is right 85% of the time. Within a family, both are often the same.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from math import comb
from tempfile import TemporaryDirectory

import numpy as np

from evaldocket.reports.agreement import measure_agreement
from evaldocket.rubrics.filters import Filter
from evaldocket.stats.agreement import Comparison
from evaldocket.stats.confusion import Cells
from evaldocket.stats.rates import rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import NONE, Sheet
from evaldocket.store.database import Store
from tests.benchmarks.table import Row
from tests.support import fill, queue_for, work

PASSING, RIGHT = 0.7, 0.85
TRUTH = Cells(PASSING * RIGHT, (1 - PASSING) * (1 - RIGHT), PASSING * (1 - RIGHT), (1 - PASSING) * RIGHT)
TRIALS = 300


def simulated(seed, outputs, labels):
    rng = np.random.default_rng(seed)
    family = np.repeat(np.arange(outputs), rng.integers(1, 6, outputs))[:outputs]

    def draw(chance):
        return np.where(rng.random(outputs) < 0.6, rng.random(outputs)[family], rng.random(outputs)) < chance

    passes = draw(PASSING)
    graded = passes == draw(RIGHT)
    records = (
        {"id": n, "family": int(family[n]), "input": n, "output": "", "grade.good.judge": bool(graded[n])}
        for n in range(outputs)
    )
    with TemporaryDirectory() as folder, Store.open(f"{folder}/store.db", create=True) as store:
        store.set("salt", str(seed))
        fill(store, records, rubric=None)
        stop = labels or rng.integers(30, 200)
        work(queue_for(store), lambda served: "pass" if passes[served.case.record.input] else "fail", most=stop)
        return measure_agreement(store, Filter()).subjects[0].rows[0].agreement.estimated, family, passes


def covered(seed):
    estimated = simulated(seed, 1000, None)[0]
    figures = {name: getattr(estimated, name) for name in ("pass_rate", "tpr", "tnr", "kappa")}
    return {name: f.value is not None and f.low <= getattr(TRUTH, name)() <= f.high for name, f in figures.items()}


def saved(seed, labels=200):
    estimated, family, passes = simulated(seed, 10_000, labels)
    width, order = estimated.pass_rate.high - estimated.pass_rate.low, np.random.default_rng(seed).permutation(10_000)
    at_random = (rate(family[order[:n]], passes[order[:n]]) for n in range(50, 10_000))
    return labels, next(found.n for found in at_random if found.high - found.low <= width)


FIGURES = ("pass_rate", "accuracy", "tpr", "tnr", "kappa")
TINY = ((1, 1), (2, 1), (1, 3), (2, 2), (3, 3), (5, 5), (10, 3), (3, 10), (10, 10), (20, 20))


@cache
def figures_of(passed, sizes, passes):
    """Of 400 outputs, where people pass so many of so many labels among the grader's passes, and among its fails."""
    label, grade = np.full(400, NONE, np.int8), (np.arange(400) >= passed).astype(np.int8)
    for start, size, count in zip((0, passed), sizes, passes, strict=True):
        label[start : start + size] = np.arange(size) >= count
    columns = (np.arange(400), np.zeros(400, np.int32), ["run"], label, np.zeros(400, bool), {"judge": grade})
    found = Comparison(sample_of(Sheet(("pass", "fail"), False, *columns, "judge"), "judge"))
    return {name: getattr(found, name)() for name in FIGURES}


def tiny_coverage(designs=TINY):
    """For each figure and each setting, the chance that no interval misses. It sums over every possible sample."""
    found = {name: [] for name in FIGURES}
    rates = product((0.5, 0.6, 0.7, 0.8, 0.85, 0.87, 0.9, 0.93, 0.95, 0.97, 0.99), (0.02, 0.06, 0.1, 0.2, 0.35, 0.5))
    for sizes, passed, (a, b) in product(designs, (200, 300, 366), rates):
        s = passed / 400
        truth, missed = Cells(s * a, s * (1 - a), (1 - s) * b, (1 - s) * (1 - b)), dict.fromkeys(FIGURES, 0.0)
        for passes in product(*(range(size + 1) for size in sizes)):
            chance = 1.0
            for n, k, p in zip(sizes, passes, (a, b), strict=True):
                chance *= comb(n, k) * p**k * (1 - p) ** (n - k)
            for name, figure in figures_of(passed, sizes, passes).items():
                if figure.value is not None and not figure.low <= getattr(truth, name)() <= figure.high:
                    missed[name] += chance
        for name in FIGURES:
            found[name].append(1 - missed[name])
    return found


def measure():
    for name, shares in tiny_coverage().items():
        found = f"mean {np.mean(shares):.1%}, worst {min(shares):.1%} of {len(shares):,} settings"
        yield Row(f"with 1 to 20 labels a stratum, covers {name}", found, "worst ≥ 89%", min(shares) >= 0.89)
    with ProcessPoolExecutor(2) as pool:
        trials = list(pool.map(covered, range(TRIALS)))
        for name in trials[0]:
            share = np.mean([trial[name] for trial in trials])
            yield Row(f"interval covers the true {name}", f"{share:.1%} of {TRIALS}", "≥ 93%", share >= 0.93)
        ours, theirs = np.mean(list(pool.map(saved, range(20))), axis=0)
        found = f"{ours:.0f} against {theirs:.0f}: {1 - ours / theirs:.0%} fewer"
        yield Row("labels for the same width", found, "≥ 35% fewer", 1 - ours / theirs >= 0.35)
