"""Smaller demos. Each is a rubric and a script of the same name, which simulates a system and its grader."""

import random
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import ModuleType

from evaldocket.context import Context
from evaldocket.demo.scenarios import agent, invoices, rag, watch
from evaldocket.formats.fields import record_from
from evaldocket.formats.source import Entry
from evaldocket.importer.importer import import_records
from evaldocket.monitor.alerts import evaluate
from evaldocket.monitor.intake import Intake
from evaldocket.rubrics.attachments import KEY, name_of, rewritten
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric, load_rubric
from evaldocket.rubrics.values import MISSING, Json
from evaldocket.store import attachments, streams
from evaldocket.store.database import Store
from evaldocket.store.queue.queue import Queue

SCRIPTS: dict[str, ModuleType] = {"agent": agent, "rag": rag, "watch": watch, "invoices": invoices}
_CASES, _VOTES = 60, 30


def file_of(scenario: str, suffix: str) -> Path:
    return Path(__file__).with_name(scenario + suffix)


def fill(store: Store, scenario: str) -> None:
    """The script votes on half of the cases, by what it planted. The rest are left for the user."""
    script, rng, rubric = SCRIPTS[scenario], random.Random(1), load_rubric(file_of(scenario, ".yaml"))
    if script is watch:
        _watch_a_month(store, rubric, rng)
        return
    criterion = rubric.criteria[0].id
    records = [script.simulate(n, rng) for n in range(_CASES)]
    for record in records:
        record["grades"] = [{"criterion": criterion, "grader": "simulated-grader", **script.judge(record)}]
    import_records(store, [_with_files(store, each) for each in records], f"simulated-{scenario}", rubric)
    with closing(Queue(store, "scripted-1", Filter().plus("criterion", criterion))) as queue:
        for _ in range(queue.progress().done, _VOTES):
            if served := queue.next():
                queue.answer(served, "pass" if served.case.record.hidden["planted"] == "nothing" else "fail")


def _with_files(store: Store, written: dict[str, Json]) -> Record:
    """A script gives an image or a PDF as its bytes."""
    files = dict[str, bytes]()

    def named(value: Json) -> Json:
        if not isinstance(value, bytes):
            return MISSING
        files[name := name_of(value)] = value
        return {KEY: name}

    record = record_from(rewritten(written, named))
    attachments.add(store, files, files.__getitem__)
    record.attachments = list(files)
    return record


def _watch_a_month(store: Store, rubric: Rubric, rng: random.Random) -> None:
    """It ends with yesterday. The grader has seen every fourth output."""
    first = int(store.setting("first day") or time.time() // streams.DAY - watch.DAYS)
    store.set("first day", str(first))  # So that a build which is resumed makes the same records.
    entries, stream = [], "simulated-watch"
    for n in range(watch.DAYS * watch.EACH_DAY):
        record = watch.simulate(n, rng)
        record["time"] = datetime.fromtimestamp(
            first * streams.DAY + n * streams.DAY // watch.EACH_DAY, UTC
        ).isoformat()
        if n % 4 == 0 and record["output"].endswith("}"):
            record["grades"] = [{"criterion": "total", "grader": "simulated-grader", **watch.judge(record)}]
        entries.append(Entry(n + 1, "", record_from(record)))
    with store.write() as db:
        streams.begin(db, stream)
    Intake(Context(store), stream, rubric, (), lambda remark: None).write(
        stream, entries, lambda db: streams.close_ended_days(db, stream)
    )
    evaluate(store, stream)
