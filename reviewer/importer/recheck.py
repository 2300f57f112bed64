"""Applying another rubric to stored outputs."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.context import Context
from evaldocket.events import OnProgress
from evaldocket.importer.prepare import reassess, redactor_for
from evaldocket.importer.shrinks import link_lineages
from evaldocket.importer.workers import Checker, Cluster, Workers
from evaldocket.results import Model, Result
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.wording import plural
from evaldocket.store import catalog
from evaldocket.store.database import Store
from evaldocket.store.ingest import count_outputs
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection
from evaldocket.store.recheck import Rechecked
from evaldocket.store.recheck import recheck as apply

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric

_USUAL_BYTES = 1000  # Of a record.


class RecheckedRun(Model):
    """One run after a recheck."""

    run: str
    outputs: int
    failing: int
    adopted: dict[str, int]  # Labels, by the earlier criterion.
    waiting_before: dict[str, int]  # Questions that need a vote: by criterion, and all findings as one.
    waiting: dict[str, int]


class RecheckResult(Result):
    """The runs that another rubric was applied to."""

    runs: list[RecheckedRun]


def recheck(context: Context, rubric: Path, run: str | None, cluster: Cluster = None) -> Iterator[RecheckedRun]:
    contract, store = context.rubric(rubric), context.store
    with store.read() as db:
        named = catalog.find_runs(db, run)  # It also refuses a store with no run.
        runs = (named if run else catalog.list_runs(db))[::-1]  # Labels pass forward.
    for each in runs:
        with store.read() as db:
            before = counts.waiting(db, each.id)
        done = recheck_run(store, each, contract, context.progress, cluster)
        with store.write() as db:
            link_lineages(db, each.id, contract, again=True)
        with store.read() as db:
            waiting = counts.waiting(db, each.id)
            broken = Filter().plus("run", each.name).plus("code", "CHECK_ERROR")
            if count := Selection(db, broken, counting=True).count(db):
                context.warn(f"A rule was not evaluated on {plural(count, 'output')}. To see why, filter by {broken}.")
        if contract.redact and not done.redacted:
            context.warn(
                f"A recheck redacts nothing that is stored. To redact {each.name}, import its file as a new run."
            )
        for name, labels in done.retired.items():
            context.warn(
                f"{name} is no longer asked, and keeps its {plural(labels, 'label')}. If a criterion still means "
                f"the same, give it `adopts: [{name}]` and recheck."
            )
        yield RecheckedRun(
            run=each.name,
            outputs=done.outputs,
            failing=done.failing,
            adopted=dict(done.adopted),
            waiting_before=before,
            waiting=waiting,
        )
    store.catch_up()  # Only now, since a block may hold hundreds of days, and would be made again for each.


def recheck_run(
    store: Store, run: catalog.Run, rubric: "Rubric", progress: OnProgress, cluster: Cluster = None
) -> Rechecked:
    with store.read() as db:
        size = _USUAL_BYTES * count_outputs(db, run.id)
    checker = Checker(rubric, store.salt, redactor_for(rubric, store.salt))
    with closing(Workers(checker, size, cluster)) as workers:
        return apply(
            store, run, rubric, lambda changed, pages: workers.map(partial(reassess, changed), pages), progress
        )


def rechecked_lines(done: RecheckedRun) -> Iterator[str]:
    yield f"{done.run}: rechecked {plural(done.outputs, 'output')}; with findings: {done.failing:,}."
    yield from (f"Adopted the {plural(labels, 'label')} of {name}." for name, labels in done.adopted.items())
    counted = [
        (name, done.waiting_before.get(name, 0), done.waiting.get(name, 0))
        for name in done.waiting_before | done.waiting
    ]
    if changes := [f"{name} {before:,} → {now:,}" for name, before, now in counted if before != now]:
        yield f"Questions that wait for a vote: {', '.join(changes)}. No vote is lost."
