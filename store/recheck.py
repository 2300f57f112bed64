"""Applying another rubric to stored outputs. Votes stay with the questions that they answered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, func, select, update

from rubrics.criteria import DEFAULT_CRITERION, Criterion, name_key
from rubrics.findings import stopped
from store import cases, catalog
from store.catalog import Run, RunCriterion
from store.columns import insert_rows
from store.database import Store
from store.ingest import count_outputs, slices_of
from store.placement import Placed, Placer
from store.tables import grades, outputs, runs, slices, tasks

if TYPE_CHECKING:
    from rubrics.rubric import Rubric


@dataclass
class Rechecked:
    outputs: int = 0
    failing: int = 0
    retired: dict[str, int] = field(default_factory=dict)  # Labels on each NAME@VERSION that is no longer asked.


def recheck(store: Store, run: Run, rubric: "Rubric", progress: Callable[[str, int, int], None]) -> Rechecked:
    """Until the last batch is in, the run is marked, and the queue skips it. Running it again finishes it."""
    with store.write() as db:
        _switch(db, run, rubric)
        total = count_outputs(db, run.id)
    after, done = 0, Rechecked()
    while True:
        with store.read() as db:
            page = select(outputs.c.id).where(outputs.c.run_id == run.id, outputs.c.id > after).order_by(outputs.c.id)
            records = cases.records_of(db, cases.within_budget(db, list(db.scalars(page.limit(1000)))))
            rows = select(outputs.c.id, outputs.c.run_id, outputs.c.import_id, outputs.c.position)
            stored = db.execute(rows.where(outputs.c.id.in_(records))).all()
        if not records:
            break
        batch = [Placed(*row, rubric.check(records[row.id])) for row in stored]
        sliced = {n: slices_of(record, rubric.slices(record.input)) for n, record in records.items()}
        with store.write() as db:
            placer = Placer(db)
            placer.replace_findings(batch)
            _carry_grades(db, placer.criteria(run.id), list(records))
            placer.place(batch, new=False)
            _replace_slices(db, sliced)
            unsound = [output.id for output in batch if stopped(output.findings)]
            db.execute(update(outputs).where(outputs.c.id.in_(records)).values(sound=outputs.c.id.not_in(unsound)))
        after = max(records)
        done.outputs += len(batch)
        done.failing += sum(bool(output.findings) for output in batch)
        progress(f"Rechecking {run.name}", done.outputs, total)
    with store.write() as db:
        db.execute(update(runs).where(runs.c.id == run.id).values(rechecking=False))
    with store.read() as db:
        labels = (
            select(func.count())
            .select_from(tasks.join(outputs))
            .where(outputs.c.run_id == run.id, tasks.c.label.is_not(None))
        )
        for held in catalog.criteria_of(db, run.id):
            if not held.asked and (count := db.scalar(labels.where(tasks.c.criterion_id == held.id))):
                done.retired[f"{held.criterion.id}@{held.criterion.version}"] = count
    return done


def _switch(db: Connection, run: Run, rubric: "Rubric") -> None:
    held = [each for each in catalog.criteria_of(db, run.id) if each.current]
    named = {name_key(criterion.id) for criterion in rubric.criteria}
    others = [each.criterion for each in held if name_key(each.criterion.id) not in named]
    from_logs = [criterion for criterion in others if not criterion.question]
    asked = list(rubric.criteria) or from_logs or [Criterion(DEFAULT_CRITERION)]
    catalog.set_criteria(db, run.id, asked, [criterion for criterion in others if criterion not in asked], {})
    db.execute(
        update(runs).where(runs.c.id == run.id).values(rubric_id=catalog.save_rubric(db, rubric), rechecking=True)
    )


def _carry_grades(db: Connection, held: list[RunCriterion], output_ids: list[int]) -> None:
    """A log's grades name a criterion and no version, so a new version gets them too, matched to its own options."""
    current = {name_key(each.criterion.id): each for each in held if each.current}
    heirs = {each.id: current.get(name_key(each.criterion.id)) for each in held if not each.current}
    if not any(heirs.values()):
        return
    rows = db.execute(select(grades).where(grades.c.output_id.in_(output_ids))).all()
    had = {(row.output_id, row.criterion_id, row.grader) for row in rows}
    carried = {
        key: (*key, heir.criterion.grade(row.written), row.written, row.reason, row.extras)
        for row in rows
        if (heir := heirs.get(row.criterion_id)) and (key := (row.output_id, heir.id, row.grader)) not in had
    }
    insert_rows(db, grades, "output_id criterion_id grader verdict written reason extras", list(carried.values()))


def _replace_slices(db: Connection, sliced: dict[int, dict[str, str]]) -> None:
    db.execute(delete(slices).where(slices.c.output_id.in_(sliced)))
    insert_rows(db, slices, "name value output_id", [(*pair, n) for n, own in sliced.items() for pair in own.items()])
