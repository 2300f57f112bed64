"""A simulated reviewer labels through the real queue, runs the gate after every label, and stops when it decides."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from evaldocket.reports.gate import gate
from evaldocket.rubrics.filters import Filter
from evaldocket.store.database import Store
from tests.benchmarks.table import Row
from tests.scoring import order, rubric_in
from tests.support import fill, queue_for, work

FLOOR = 0.8


def stopped(seed, outputs, passing, right=None, family=1):
    """The first decision that is not to escalate, and the labels that it took. The grader is `right` so often."""
    rng = np.random.default_rng(seed)
    passes = np.arange(outputs) < passing  # In families, the failures all lie together.
    graded = passes == (rng.random(outputs) < (right or 1))
    records = (
        order(n, family=n // family, **{"grade.good.judge": bool(graded[n])} if right else {}) for n in range(outputs)
    )
    with TemporaryDirectory() as folder, Store.open(f"{folder}/store.db", create=True, salt=str(seed)) as store:
        fill(store, records, rubric=rubric_in(folder, f"gate: {{criteria: {{good: {FLOOR}}}}}"))
        queue, labels = queue_for(store), 0
        while work(queue, lambda served: "pass" if passes[served.case.record.input] else "fail", most=1):
            labels += 1
            decision = gate(store, Filter(), None, None).decision
            if decision != "escalate":
                return decision, labels
        return decision, labels


def measure():
    with ProcessPoolExecutor(2) as pool:
        under = {"outputs": 200, "passing": 159}
        for what, trials, options in (
            ("no grader", 100, {}),
            ("a grader right 90%", 60, {"right": 0.9}),
            ("families of five", 60, {"family": 5}),
        ):
            ships = [each == "ship" for each, _ in pool.map(partial(stopped, **under, **options), range(trials))]
            yield Row(f"ships at 79.5%, {what}", f"{np.mean(ships):.1%} of {trials}", "≤ 5%", np.mean(ships) <= 0.05)
        for what, options in (("no grader", {}), ("a grader right 90%", {"right": 0.9})):
            ended = pool.map(partial(stopped, outputs=1000, passing=950, **options), range(40))
            labels = median(count if decision == "ship" else np.inf for decision, count in ended)
            yield Row(f"labels to ship at 95%, {what}", f"median {labels:g}, of 40 trials", "≤ 80", labels <= 80)
