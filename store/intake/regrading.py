"""Reading stored grades anew, when a rubric gives their criterion another threshold or other spellings."""

from sqlalchemy import Connection, bindparam, select, update

from evaldocket.rubrics.contract.criteria import Criterion
from evaldocket.rubrics.values import unpack
from evaldocket.store.groups import catalog
from evaldocket.store.intake.placement import Placed, Placer
from evaldocket.store.models import grades, outputs
from evaldocket.store.queries import cases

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
            Placer(db).place([Placed.of(row, findings[row.id]) for row in rows], new=False)
