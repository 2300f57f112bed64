"""Finding what a grader has yet to grade, storing what it said, and reading stored grades anew."""

from collections.abc import Sequence

from sqlalchemy import Connection, Select, bindparam, delete, func, select, update

from evaldocket.rubrics.criteria import ERROR, Criterion
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.values import pack, unpack
from evaldocket.store import catalog
from evaldocket.store.columns import insert_rows
from evaldocket.store.models import grades, outputs, run_criteria
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.rows import GradeRow
from evaldocket.store.tasks import Placed, TaskWriter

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
    TaskWriter(db).place([Placed.of(row, findings[row.id]) for row in db.execute(placed).all()], new=False)


_PAGE = 1000
_SET = update(grades).where(*(column == bindparam(f"of_{column.name}") for column in grades.primary_key))


def set_criteria(
    db: Connection, run_id: int, asked: list[Criterion], unasked: list[Criterion], leads: dict[str, str]
) -> None:
    """Like the catalog's. Every run's grades follow, so that no figure pools the verdicts of two thresholds."""
    before = catalog.all_criteria(db)
    catalog.set_criteria(db, run_id, asked, unasked, leads)
    for criterion_id, now in catalog.all_criteria(db).items():
        was = before.get(criterion_id, now)
        if (was.threshold, was.renamed) != (now.threshold, now.renamed):
            _regrade(db, criterion_id, was, now)


def _regrade(db: Connection, criterion_id: int, was: Criterion, now: Criterion) -> None:
    mine, after = select(grades).where(grades.c.criterion_id == criterion_id), 0
    graded = mine.with_only_columns(grades.c.output_id).distinct().order_by(grades.c.output_id).limit(_PAGE)
    while page := list(db.scalars(graded.where(grades.c.output_id > after))):
        changed, after = [], page[-1]
        for row in db.execute(mine.where(grades.c.output_id.in_(page))):
            score = unpack(row.extras).get("score") if row.extras else None
            verdict = now.grade(row.written, score)
            if verdict != row.verdict and (now.takes_scores or verdict != was.grade(row.written, score)):
                key = {f"of_{column.name}": getattr(row, column.name) for column in grades.primary_key}
                changed.append(key | {"verdict": verdict})
        if ids := sorted({int(each["of_output_id"]) for each in changed}):
            db.execute(_SET, changed)
            findings, rows = cases.findings_of(db, ids), db.execute(select(outputs).where(outputs.c.id.in_(ids))).all()
            TaskWriter(db).place([Placed.of(row, findings[row.id]) for row in rows], new=False)
