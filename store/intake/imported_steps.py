"""Records with `shrunk_from`. They are trials made elsewhere, so they are kept apart from the outputs."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select, update

from evaldocket.rubrics.values import unpack
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.intake.incoming import Incoming
from evaldocket.store.intake.shapes import StepRow
from evaldocket.store.models import imported_steps, outputs


def contents(db: Connection, run_id: int, names: Collection[str]) -> dict[tuple[str, int], bytes]:
    rows = select(imported_steps.c.name, imported_steps.c.attempt, imported_steps.c.content)
    found = db.execute(rows.where(imported_steps.c.run_id == run_id, imported_steps.c.name.in_(names)))
    return {(name, attempt): content for name, attempt, content in found}


def add(db: Connection, run_id: int, given: Sequence[Incoming]) -> int:
    """Store those of these that are new, and say how many."""
    known = contents(db, run_id, {step.name for step in given})
    rows = [
        StepRow(run_id=run_id, name=step.name, attempt=step.attempt, content=step.content, record=step.body)
        for key, step in {(step.name, step.attempt): step for step in given}.items()
        if key not in known
    ]
    insert_rows(db, imported_steps, rows)
    return len(rows)


def of_run(db: Connection, run_id: int) -> list[tuple[int, int | None, dict[str, object]]]:
    rows = select(imported_steps.c.id, imported_steps.c.output_id, imported_steps.c.record)
    found = db.execute(rows.where(imported_steps.c.run_id == run_id).order_by(imported_steps.c.id))
    return [(step_id, output_id, unpack(record)) for step_id, output_id, record in found]


def roots(db: Connection, run_id: int, names: Collection[str]) -> dict[str, int]:
    """The first attempt of each of these ids that is an output."""
    rows = select(outputs.c.name, outputs.c.id).where(outputs.c.run_id == run_id, outputs.c.name.in_(names))
    return dict(db.execute(rows.order_by(outputs.c.attempt.desc())).all())


def attach(db: Connection, step_ids: list[int], output_id: int) -> None:
    db.execute(update(imported_steps).where(imported_steps.c.id.in_(step_ids)).values(output_id=output_id))
