"""Smaller demos. Each is a rubric and a script of the same name, which simulates a system and its grader."""

import random
from contextlib import closing
from pathlib import Path
from types import ModuleType

from evaldocket.demo.scenarios import agent, rag
from evaldocket.formats.fields import record_from
from evaldocket.importer.importer import import_records
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.store.database import Store
from evaldocket.store.queue.queue import Queue

SCRIPTS: dict[str, ModuleType] = {"agent": agent, "rag": rag}
_CASES, _VOTES = 60, 30


def file_of(scenario: str, suffix: str) -> Path:
    return Path(__file__).with_name(scenario + suffix)


def fill(store: Store, scenario: str) -> None:
    """The script votes on half of the cases, by what it planted. The rest are left for the user."""
    script, rng, rubric = SCRIPTS[scenario], random.Random(1), load_rubric(file_of(scenario, ".yaml"))
    criterion = rubric.criteria[0].id
    records = [script.simulate(n, rng) for n in range(_CASES)]
    for record in records:
        record["grades"] = [{"criterion": criterion, "grader": "simulated-grader", **script.judge(record)}]
    import_records(store, map(record_from, records), f"simulated-{scenario}", rubric)
    with closing(Queue(store, "scripted-1", Filter().plus("criterion", criterion))) as queue:
        for _ in range(queue.progress().done, _VOTES):
            if served := queue.next():
                queue.answer(served, "pass" if served.case.record.hidden["planted"] == "nothing" else "fail")
