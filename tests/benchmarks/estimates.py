"""A simulated grader and reviewer through the real queue and store: do the intervals hold, and what do they save?

People pass 70% of outputs, and the grader is right 85% of the time. Within a family, both are often the same.
"""

from concurrent.futures import ProcessPoolExecutor
from tempfile import TemporaryDirectory

import numpy as np

from evaldocket.calibrating.agreement import measure_agreement
from evaldocket.measure.fourfold import Cells
from evaldocket.measure.rates import rate
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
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


def measure():
    with ProcessPoolExecutor(2) as pool:
        trials = list(pool.map(covered, range(TRIALS)))
        for name in trials[0]:
            share = np.mean([trial[name] for trial in trials])
            yield Row(f"interval covers the true {name}", f"{share:.1%} of {TRIALS}", "≥ 93%", share >= 0.93)
        ours, theirs = np.mean(list(pool.map(saved, range(20))), axis=0)
        found = f"{ours:.0f} against {theirs:.0f}: {1 - ours / theirs:.0%} fewer"
        yield Row("labels for the same width", found, "≥ 35% fewer", 1 - ours / theirs >= 0.35)
