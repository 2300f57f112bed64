"""Applying another rubric to stored outputs. Votes stay with the questions that they answered."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import Connection, bindparam, delete, func, select, update

from evaldocket.rubrics.checks.findings import Assessment, stopped
from evaldocket.rubrics.contract.criteria import DEFAULT_CRITERION, Criterion, name_key
from evaldocket.rubrics.reassessment import changed_checks, reassessed
from evaldocket.rubrics.values import pack, unpack
from evaldocket.store.engine import blocks
from evaldocket.store.engine.database import Store, upsert
from evaldocket.store.groups import catalog, facts
from evaldocket.store.groups.catalog import Run
from evaldocket.store.intake import adoption, field_sets, regrading
from evaldocket.store.intake.incoming import slices_of
from evaldocket.store.intake.ingest import add_slices, count_outputs
from evaldocket.store.intake.placement import Placed, Placer
from evaldocket.store.models import bodies, field_counts, outputs, runs, settings, slices, tasks
from evaldocket.store.queries import cases

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric


_BATCH = 250
_CHANGED = "checks that the recheck of run {} changes"


@dataclass
class Rechecked:
    outputs: int = 0
    failing: int = 0
    redacted: int = 0
    retired: dict[str, int] = field(default_factory=dict)  # Labels on each NAME@VERSION that is no longer asked.
    adopted: dict[str, int] = field(default_factory=dict)


def recheck(store: Store, run: Run, rubric: "Rubric", progress: Callable[[str, int, int], None]) -> Rechecked:
    """Until the last batch is in, the run is marked, and the queue skips it. Running it again finishes it."""
    with store.write() as db:
        changed = _changed_checks(db, run, rubric)
        _switch(db, run, rubric)
        total, held = count_outputs(db, run.id), catalog.criteria_of(db, run.id)
        heirs = adoption.heirs_of(held, rubric)
        adoption.refuse_unmatched(db, run.id, held, heirs)
    after, done = 0, Rechecked()
    while True:
        with store.read() as db:
            page = select(outputs.c.id).where(
                outputs.c.run_id == run.id, outputs.c.id > after, outputs.c.purged.is_(None)
            )
            page = page.order_by(outputs.c.id)
            records = cases.records_of(db, cases.within_budget(db, list(db.scalars(page.limit(_BATCH)))))
            rows = select(outputs.c.id, outputs.c.run_id, outputs.c.import_id, outputs.c.position)
            stored = db.execute(rows.where(outputs.c.id.in_(records))).all()
            earlier = _assessments(db, [n for n, record in records.items() if record.redacted])
        if not records:
            break
        assessed = {
            n: reassessed(rubric, record, earlier[n], changed) if n in earlier else rubric.assess(record)
            for n, record in records.items()
        }
        done.redacted += len(earlier)
        batch = [Placed.of(row, assessed[row.id].findings) for row in stored]
        sliced = {n: slices_of(record, assessed[n].slices) for n, record in records.items()}
        with store.batch() as db:
            placer = Placer(db)
            placer.replace_findings(batch)
            adoption.carry_grades(db, heirs, list(records))
            adopting = adoption.voted_on(db, heirs, list(records))
            for output in batch:
                output.voted_on = {criterion_id for output_id, criterion_id in adopting if output_id == output.id}
            placer.place(batch, new=False)
            adoption.carry_votes(db, heirs, sorted({output_id for output_id, _ in adopting}))
            db.execute(delete(slices).where(slices.c.output_id.in_(sliced)))
            add_slices(db, sliced)
            _replace_scores(db, assessed)
            facts.add(db, [(run.id, *fact) for fact in facts.of_files(rubric.files_read())])
        after = max(records)
        done.outputs += len(batch)
        done.failing += sum(bool(output.findings) for output in batch)
        progress(f"Rechecking {run.name}", done.outputs, total)
    with store.write() as db:
        db.execute(update(runs).where(runs.c.id == run.id).values(rechecking=False))
        db.execute(delete(settings).where(settings.c.name == _CHANGED.format(run.id)))
    store.catch_up()
    with store.read() as db:
        labels = (
            select(func.count())
            .select_from(tasks.join(outputs))
            .where(outputs.c.run_id == run.id, tasks.c.label.is_not(None))
        )
        for each in held:
            if not each.asked and (count := db.scalar(labels.where(tasks.c.criterion_id == each.id))):
                adopted = each.id in heirs and heirs[each.id].renamed is not None
                (done.adopted if adopted else done.retired)[f"{each.criterion.id}@{each.criterion.version}"] = count
    return done


def _changed_checks(db: Connection, run: Run, rubric: "Rubric") -> set[str]:
    """They are kept until the recheck ends: after an interruption, the run's rubric is the new one already."""
    name, edited = _CHANGED.format(run.id), bool(facts.changed_files(db, run.id, rubric.path.parent))
    changed = changed_checks(catalog.rubric_description(db, run.id), rubric.description(), files_changed=edited)
    if edited:
        facts.forget_files(db, run.id)
    changed.update((db.scalar(select(settings.c.value).where(settings.c.name == name)) or "").split())
    db.execute(upsert(db, settings), {"name": name, "value": " ".join(sorted(changed))})
    return changed


def _assessments(db: Connection, ids: list[int]) -> dict[int, Assessment]:
    """As they are stored."""
    if not ids:
        return {}
    findings, found = cases.findings_of(db, ids), {}
    rows = select(outputs.c.id, outputs.c.repaired_valid, bodies.c.repaired).join(bodies).where(outputs.c.id.in_(ids))
    for n, valid, repaired in db.execute(rows):
        found[n] = Assessment(findings[n], repaired=repaired and unpack(repaired), repaired_valid=valid)
    for row in db.execute(select(slices).where(slices.c.output_id.in_(ids))):
        found[row.output_id].slices[row.name] = row.value
    compared = select(outputs.c.id, field_counts).where(field_counts.c.set_id == outputs.c.field_set_id)
    for row in db.execute(compared.where(outputs.c.id.in_(ids))):
        found[row.id].fields[row.field] = (row.hits, row.leaves)
    return found


def _switch(db: Connection, run: Run, rubric: "Rubric") -> None:
    held = [each for each in catalog.criteria_of(db, run.id) if each.current]
    named = {name_key(criterion.id) for criterion in rubric.criteria}
    others = [each.criterion for each in held if name_key(each.criterion.id) not in named]
    from_logs = [criterion for criterion in others if not criterion.question]
    asked = list(rubric.criteria) or from_logs or [Criterion(DEFAULT_CRITERION)]
    regrading.set_criteria(db, run.id, asked, [criterion for criterion in others if criterion not in asked], {})
    db.execute(
        update(runs).where(runs.c.id == run.id).values(rubric_id=catalog.save_rubric(db, rubric), rechecking=True)
    )


def _replace_scores(db: Connection, assessed: dict[int, Assessment]) -> None:
    set_ids = field_sets.set_ids(db, [each.fields for each in assessed.values()])
    scores = [
        {"n": n, "sound": not stopped(each.findings), "field_set_id": set_id, "repaired_valid": each.repaired_valid}
        for (n, each), set_id in zip(assessed.items(), set_ids, strict=True)
    ]
    db.execute(update(outputs).where(outputs.c.id == bindparam("n")), scores)
    blocks.forget(db, assessed)
    db.execute(
        update(bodies).where(bodies.c.output_id.in_(assessed), bodies.c.repaired.is_not(None)).values(repaired=None)
    )
    if copies := [
        {"n": n, "repaired": pack(each.repaired)} for n, each in assessed.items() if each.repaired is not None
    ]:
        db.execute(update(bodies).where(bodies.c.output_id == bindparam("n")), copies)
