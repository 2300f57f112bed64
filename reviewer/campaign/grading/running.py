"""Grading a run. Each reply is cached raw before it is read, so that stopping loses nothing."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field

from reviewer.campaign.calling import in_parallel
from reviewer.campaign.grading.grader import Grader
from reviewer.campaign.targets import Reply
from reviewer.importing.importer import Progress
from rubrics.errors import DocketError
from rubrics.record import Grade, Record
from rubrics.values import digest
from store import cases, catalog, grading, splits, trials
from store.catalog import Run
from store.database import Store
from store.selection import Selection

_Job = tuple[int, bytes, Record]


@dataclass
class Graded:
    criterion: str
    grader: str
    verdicts: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    unanswered: int = 0  # Calls that ended in a transport error. Their outputs stay ungraded.
    first_error: str = ""


def grade(
    store: Store, grader: Grader, run: Run, selection: Selection, progress: Progress, on_stop: Callable[[int], None]
) -> Graded:
    criterion, done = grader.criterion, Graded(grader.criterion.id, grader.name)
    with store.read() as db:
        held = {
            (each.criterion.id, each.criterion.version): each.id
            for each in catalog.criteria_of(db, run.id)
            if each.current
        }
        if (criterion_id := held.get((criterion.id, criterion.version))) is None:
            raise DocketError(
                f'The run "{run.name}" is not asked this "{criterion.id}". `evaldocket recheck` applies the rubric.'
            )
        if not splits.is_unsealed(db) and splits.sealed_among(db, {digest(each["input"]) for each in grader.examples}):
            raise DocketError(
                "Some of the grader's examples are in the holdout. Export them anew, or give --unseal REASON."
            )
        lacking = grading.ungraded(selection, criterion_id, grader.name)
        total = grading.count(db, lacking)

    def jobs() -> Iterator[_Job]:
        after = 0
        while True:
            with store.read() as db:
                page = grading.page(db, lacking, after)
                records = cases.records_of(db, page)
            if not page:
                return
            yield from ((n, content, records[n]) for n, content in page.items())
            after = max(page)

    def call(job: _Job) -> tuple[_Job, Reply, bool]:
        with store.read() as db:
            if cached := trials.find(db, grader.name, job[1], 0):
                return job, Reply.from_json(cached[1]), False
        reply = grader.call(job[2])
        if reply.stop != "error":
            with store.write() as db:
                trials.add(db, grader.name, job[1], 0, reply.to_json())
        return job, reply, True

    def keep() -> None:
        with store.batch() as db:
            grading.add(db, run.id, criterion_id, waiting)
        waiting.clear()

    waiting: list[tuple[int, Grade]] = []
    kept_at = time.monotonic()
    with closing(in_parallel(grader.target, call, jobs(), on_stop)) as replies:
        for n, ((output_id, _, record), reply, paid) in enumerate(replies, 1):
            done.calls += paid
            if reply.stop == "error":
                done.unanswered, done.first_error = done.unanswered + 1, done.first_error or reply.error
            else:
                waiting.append((output_id, grader.read(reply, record)))
                done.verdicts[waiting[-1][1].verdict] += 1
            progress(f"Grading {criterion.id}", n, total)
            if len(waiting) >= 200 or time.monotonic() > kept_at + 2:
                keep()
                kept_at = time.monotonic()
    keep()
    return done
