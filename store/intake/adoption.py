"""A new version of a question takes over the votes, rulings and grades of the versions that its rubric names."""

from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection, select

from evaldocket.rubrics.contract.criteria import Criterion, fold, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import unpack
from evaldocket.store.answers import votes
from evaldocket.store.answers.labels import RULE, settle
from evaldocket.store.engine.columns import insert_rows
from evaldocket.store.groups.catalog import RunCriterion
from evaldocket.store.intake.grading import ASKED
from evaldocket.store.intake.placement import bring_forward
from evaldocket.store.intake.shapes import GradeRow
from evaldocket.store.models import answers, grades, outputs, tasks
from evaldocket.store.queries import cases

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric


class Heir(NamedTuple):
    to: RunCriterion
    renamed: dict[str, str] | None  # The new options, by the old ones folded. None: it takes grades, but no votes.

    def spelling(self, verdict: str) -> str:
        return (self.renamed or {}).get(fold(verdict), verdict)


def heirs_of(held: list[RunCriterion], rubric: "Rubric") -> dict[int, Heir]:
    """By the id of each version that has one. A log's grades name no version, so they follow the name anyway."""
    current = {name_key(each.criterion.id): each for each in held if each.current}
    heirs = {each.id: Heir(to, None) for each in held if (to := current.get(name_key(each.criterion.id), each)) != each}
    for name, adopted in rubric.adopts.items():
        for each in held:
            for spelled in _names(each.criterion) & adopted.keys():
                if each != current[name]:
                    heirs[each.id] = Heir(current[name], adopted[spelled])
    return heirs


def refuse_unmatched(db: Connection, run_id: int, held: list[RunCriterion], heirs: dict[int, Heir]) -> None:
    for each in held:
        if (heir := heirs.get(each.id)) and heir.renamed is not None:
            for table, column in ((answers, answers.c.verdict), (tasks, tasks.c.label)):
                used = select(column).select_from(table.join(outputs)).where(outputs.c.run_id == run_id)
                for verdict in db.scalars(used.where(table.c.criterion_id == each.id, column.is_not(None)).distinct()):
                    if heir.to.criterion.vote(heir.spelling(verdict)) is None:
                        old, new = f"{each.criterion.id}@{each.criterion.version}", heir.to.criterion
                        raise DocketError(
                            f'{old} has votes for "{verdict}", which is no option of {new.id} now. Say which it '
                            f"becomes, as in: adopts: {{{old}: {{{verdict}: NEW_OPTION}}}}"
                        )


def carry_grades(db: Connection, heirs: dict[int, Heir], output_ids: list[int]) -> None:
    rows = db.execute(select(grades).where(grades.c.output_id.in_(output_ids))).all() if heirs else []
    had = {(row.output_id, row.criterion_id, row.grader): row.verdict for row in rows}
    added = {}
    for row in rows:
        # A grader that was run here answered the question as it was worded then.
        made_here = row.extras and ASKED in unpack(row.extras)
        score = unpack(row.extras).get("score") if row.extras else None
        if (heir := heirs.get(row.criterion_id)) and not (made_here and heir.renamed is None):
            key, verdict = (
                (row.output_id, heir.to.id, row.grader),
                heir.to.criterion.grade(heir.spelling(row.written), score),
            )
            if key not in had:
                added[key] = GradeRow(
                    output_id=row.output_id,
                    criterion_id=heir.to.id,
                    grader=row.grader,
                    verdict=verdict,
                    written=row.written,
                    reason=row.reason,
                    extras=row.extras,
                )
            elif fold(row.written) in (heir.renamed or {}) and had[key] != verdict:  # Carried before it was renamed.
                same = zip(grades.primary_key, key, strict=True)
                db.execute(grades.update().where(*(column == value for column, value in same)).values(verdict=verdict))
    insert_rows(db, grades, list(added.values()))


def voted_on(db: Connection, heirs: dict[int, Heir], output_ids: list[int]) -> list[tuple[int, int]]:
    """The (output, new criterion) that have something to adopt."""
    adopted = [n for n, heir in heirs.items() if heir.renamed is not None]
    said = select(tasks.c.output_id, tasks.c.criterion_id).where(
        tasks.c.output_id.in_(output_ids), tasks.c.criterion_id.in_(adopted)
    )
    some = select(answers.c.vote_id).where(answers.c.output_id == tasks.c.output_id).exists() | tasks.c.basis.is_not(
        None
    )
    return [(output_id, heirs[old].to.id) for output_id, old in db.execute(said.where(some))]


def carry_votes(db: Connection, heirs: dict[int, Heir], output_ids: list[int]) -> None:
    """What a reviewer has already said under the new version stands."""
    for case in cases.each(db, output_ids):
        latest: dict[tuple[int, str, str | None], tuple[cases.Event, Heir]] = {}
        for old in case.questions:
            if (heir := heirs.get(old.key.criterion_id)) and heir.renamed is not None:
                for event in [*old.answers.values(), *([old.ruling] if old.ruling else [])]:
                    key = (heir.to.id, event.act, None if event.act == RULE else event.reviewer)
                    if event.act != votes.DEFER and (key not in latest or latest[key][0].id < event.id):
                        latest[key] = (event, heir)
        for (criterion_id, act, who), (event, heir) in sorted(latest.items(), key=lambda item: item[1][0].id):
            history = next((q.history for q in case.questions if q.key.criterion_id == criterion_id), [])
            if not any(each.act == act and who in (None, each.reviewer) for each in history):
                verdict = event.verdict and heir.to.criterion.vote(heir.spelling(event.verdict))
                votes.adopt(db, event.id, criterion_id, verdict)
    sampled = select(tasks.c.output_id, tasks.c.criterion_id).where(
        tasks.c.output_id.in_(output_ids), tasks.c.position < 0
    )
    adopted = {old: heir.to.id for old, heir in heirs.items() if heir.renamed is not None}
    bring_forward(db, {(output_id, adopted[old]) for output_id, old in db.execute(sampled) if old in adopted})
    settle(db, output_ids)


def _names(criterion: Criterion) -> set[str]:
    return {name_key(criterion.id), name_key(f"{criterion.id}@{criterion.version}")}
