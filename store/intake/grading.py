"""Finding what a grader has yet to grade, and storing what it said."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, delete, func, select, update

from evaldocket.rubrics.contract.criteria import ERROR
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.values import pack
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.intake.placement import Placed, Placer
from evaldocket.store.intake.shapes import GradeRow
from evaldocket.store.models import grades, outputs, run_criteria
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection

IS_PAIR = (outputs.c.longer.is_not(None),)
ASKED = "criterion_version"  # Among the extras of a grade that was made here.


def gradable(selection: Selection) -> Select[int, bytes]:
    """The id and content digest of each sound output."""
    return select(outputs.c.id, outputs.c.content).where(
        outputs.c.sound, outputs.c.purged.is_(None), *selection.holds(outputs.c.id)
    )


def ungraded(selection: Selection, criterion_id: int, grader: str) -> Select[int, bytes]:
    return gradable(selection).where(~_grade_of(criterion_id, grader).exists())


def in_error(selection: Selection, criterion_id: int, grader: str) -> Select[int, bytes]:
    return gradable(selection).where(_grade_of(criterion_id, grader).where(grades.c.verdict == ERROR).exists())


def _grade_of(criterion_id: int, grader: str) -> Select[str]:
    same = (grades.c.output_id == outputs.c.id, grades.c.criterion_id == criterion_id, grades.c.grader == grader)
    return select(grades.c.grader).where(*same)


def count(db: Connection, rows: Select[int, bytes]) -> int:
    return db.execute(rows.with_only_columns(func.count(outputs.c.id))).scalar_one()


def page(db: Connection, rows: Select[int, bytes], after: int) -> dict[int, bytes]:
    found = dict(db.execute(rows.where(outputs.c.id > after).order_by(outputs.c.id).limit(200)).all())
    return {n: found[n] for n in cases.within_budget(db, list(found))}


def verdicts_on(
    db: Connection, rows: Select[int, bytes], after: int, criterion_id: int, graders: list[str]
) -> dict[int, dict[str, str]]:
    """A page of outputs, each with the verdicts that it has from these graders."""
    found: dict[int, dict[str, str]] = {
        n: {} for n in db.scalars(rows.where(outputs.c.id > after).order_by(outputs.c.id).limit(500))
    }
    theirs = (grades.c.output_id.in_(found), grades.c.criterion_id == criterion_id, grades.c.grader.in_(graders))
    for n, grader, verdict in db.execute(select(grades.c.output_id, grades.c.grader, grades.c.verdict).where(*theirs)):
        found[n][grader] = verdict
    return found


def add(
    db: Connection, run_id: int, criterion_id: int, given: Sequence[tuple[int, Grade]], *, replacing: bool = False
) -> None:
    if not given:
        return
    ids, grader = [output_id for output_id, _ in given], given[0][1].grader
    same = (grades.c.criterion_id == criterion_id, grades.c.grader == grader, grades.c.output_id.in_(ids))
    if replacing:
        db.execute(delete(grades).where(*same))
    done = set(db.scalars(select(grades.c.output_id).where(*same)))  # By the same command, run twice at once.
    rows = [
        GradeRow(
            output_id=n,
            criterion_id=criterion_id,
            grader=grader,
            verdict=g.verdict,
            written=g.verdict,
            reason=g.reason,
            extras=pack(g.extras),
        )
        for n, g in given
        if n not in done
    ]
    insert_rows(db, grades, rows)
    held = update(run_criteria).where(run_criteria.c.run_id == run_id, run_criteria.c.criterion_id == criterion_id)
    db.execute(held.where(run_criteria.c.lead.is_(None)).values(lead=grader))
    placed = select(outputs.c.id, outputs.c.run_id, outputs.c.import_id, outputs.c.position).where(
        outputs.c.id.in_(ids)
    )
    findings = cases.findings_of(db, ids)
    Placer(db).place([Placed.of(row, findings[row.id]) for row in db.execute(placed).all()], new=False)
