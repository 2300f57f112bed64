"""Counts and columns for the figures. The arithmetic is done elsewhere."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection, false, func, select

from rubrics.values import Json
from store import catalog, tables, tags
from store.labels import COUNTED
from store.plan import HELD
from store.selection import Selection, find_slice, slice_names
from store.tables import (
    answers,
    criteria,
    findings,
    grades,
    imports,
    outputs,
    run_criteria,
    runs,
    slices,
    strata,
    tasks,
)
from store.votes import CAST

BUILT_IN_SLICES = ("run", "code", "tag")


def status(db: Connection, selection: Selection) -> dict[str, Json]:
    def within(column: Any) -> list[Any]:
        return [column.in_(selection.ids())] if selection.filter else []

    per_code = select(findings.c.code, func.count(func.distinct(findings.c.output_id))).group_by(findings.c.code)
    current = (run_criteria.c.run_id == outputs.c.run_id) & (run_criteria.c.criterion_id == grades.c.criterion_id)
    keys = (criteria.c.name, grades.c.grader, grades.c.verdict)
    graded = select(*keys, func.count()).select_from(grades.join(criteria).join(outputs).join(run_criteria, current))
    tally: dict[str, dict[str, dict[str, int]]] = {}
    for criterion, grader, verdict, count in sorted(
        db.execute(graded.where(run_criteria.c.current, *within(grades.c.output_id)).group_by(*keys))
    ):
        tally.setdefault(criterion, {}).setdefault(grader, {})[verdict] = count
    sizes = dict(
        db.execute(select(outputs.c.run_id, func.count()).where(*within(outputs.c.id)).group_by(outputs.c.run_id)).all()
    )
    return {
        "outputs": sum(sizes.values()),
        "votes": db.scalar(
            select(func.count()).select_from(answers).where(CAST, COUNTED, *within(answers.c.output_id))
        ),
        "codes": dict(
            sorted(db.execute(per_code.where(*within(findings.c.output_id))), key=lambda row: (-row[1], row[0]))
        ),
        "grades": tally,
        "labels": bases(db, selection),
        "disputes": db.scalar(select(func.count()).where(tasks.c.disputed, *within(tasks.c.output_id))),
        "tags": tags.counted(db, selection),
        "runs": [
            {"name": run.name, "outputs": sizes.get(run.id, 0), "rubric": run.rubric_name, "closed": run.closed}
            for run in catalog.list_runs(db)
        ],
        "unfinished": unfinished(db),
    }


def bases(db: Connection, selection: Selection) -> dict[str, int]:
    """How many labels rest on a ruling, a split vote, a single vote and so on, among the questions still asked."""
    asked = select(strata.c.id).outerjoin(run_criteria, HELD).where(run_criteria.c.current.is_not(false()))
    rows = select(tasks.c.basis, func.count()).where(tasks.c.label.is_not(None), *selection.holds(tasks.c.output_id))
    rows = rows.where(asked.where(strata.c.id == tasks.c.stratum_id).exists())
    return dict(sorted(db.execute(rows.group_by(tasks.c.basis)), key=lambda row: -row[1]))


def unfinished(db: Connection) -> list[str]:
    """What was started and not completed, each with the way to finish it."""
    importing = db.scalars(select(imports.c.sources).where(~imports.c.complete))
    rechecking = db.scalars(select(runs.c.name).where(runs.c.rechecking))
    return [
        f"The import of {sources} is incomplete, and the queue skips it. Run the same command again to finish it."
        for sources in importing
    ] + [
        f"The recheck of {run} is incomplete, and the queue skips it. Run it again to finish it." for run in rechecking
    ]


class Member(NamedTuple):
    """An output, as one criterion's figures see it."""

    output_id: int
    run_id: int
    family_id: int
    import_id: int | None  # None where the output is never asked the question.
    inherited: bool | None
    label: str | None
    basis: str | None
    passed_over: bool  # Deferred, or voted on without a majority.


@dataclass
class Columns:
    members: list[Member]  # In sampling order.
    grades: list[tuple[int, str, str]]  # Output, grader, verdict.
    votes: list[tuple[int, str, str]]  # Output, reviewer, verdict.


def columns(db: Connection, criterion_id: int, selection: Selection) -> Columns:
    def within(rows: Any, table: Any) -> Any:
        rows = rows.where(table.c.criterion_id == criterion_id)
        return db.execute(rows.where(table.c.output_id.in_(selection.ids())) if selection.filter else rows).all()

    facts = (
        strata.c.import_id,
        strata.c.inherited,
        tasks.c.label,
        tasks.c.basis,
        ~tasks.c.open | tasks.c.deferred | (tasks.c.votes > 0),
    )
    members = select(outputs.c.id, outputs.c.run_id, outputs.c.family_id, *facts).select_from(
        tasks.join(outputs).outerjoin(strata, strata.c.id == tasks.c.stratum_id)
    )
    cast = select(answers.c.output_id, answers.c.reviewer, answers.c.verdict).where(
        answers.c.verdict.is_not(None), COUNTED
    )
    return Columns(
        within(members.order_by(tasks.c.position), tasks),
        within(select(grades.c.output_id, grades.c.grader, grades.c.verdict), grades),
        within(cast, answers),
    )


def slice_members(db: Connection, name: str) -> tuple[str, dict[str, list[int]]]:
    """A slice's name as the store spells it, and the outputs with each value. An output may have several codes."""
    if name == "run":
        rows = select(runs.c.name, outputs.c.id).join(outputs)
    elif name == "tag":
        rows = select(tables.tags.c.tag, tables.tags.c.output_id).distinct()
    elif name == "code":
        rows = select(findings.c.code, findings.c.output_id).distinct()
    else:
        name = find_slice(db, name, BUILT_IN_SLICES)
        rows = select(slices.c.value, slices.c.output_id).where(slices.c.name == name)
    members = defaultdict(list)
    for value, output_id in db.execute(rows):
        members[value].append(output_id)
    return name, members


def likely_slices(db: Connection) -> list[str]:
    """A few slices to show before any is chosen: those that divide the outputs, but not into crumbs."""

    def divides(name: str) -> bool:
        return 1 < len(db.scalars(select(slices.c.value).where(slices.c.name == name).distinct().limit(61)).all()) <= 60

    return list(islice(filter(divides, sorted(slice_names(db), key=lambda name: name == "origin")), 3))
