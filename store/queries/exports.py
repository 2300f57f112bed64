"""Streams for exports. Each reads one consistent view of the store, a page at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, func, select

from evaldocket.rubrics.values import Json, unpack
from evaldocket.store import catalog, families
from evaldocket.store.database import Store
from evaldocket.store.labels import COUNTED
from evaldocket.store.models import answers, criteria, imported_steps, outputs, rubrics, runs, tasks, votes
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.votes import CAST


class OutputContext(NamedTuple):
    family: str
    rubric: str | None
    checks: str | None
    shrinks: list[dict[str, Json]]  # Imported records that were shrunk from it.


def every_case(
    store: Store, selection: Selection, *, labelled: bool = False
) -> Iterator[tuple[cases.Case, OutputContext]]:
    with store.read() as db:
        measured = select(runs.c.id, rubrics.c.digest, rubrics.c.checks_digest).outerjoin(rubrics)
        digests = {run_id: pair for run_id, *pair in db.execute(measured)}
        for page in selection.pages(db):
            if labelled:
                with_label = select(tasks.c.output_id).where(tasks.c.output_id.in_(page), tasks.c.label.is_not(None))
                page = sorted(set(db.scalars(with_label)))
            names = families.names_of(db, set(db.scalars(select(outputs.c.family_id).where(outputs.c.id.in_(page)))))
            shrunk = _shrunk_from(db, page)
            for case in cases.each(db, page):
                rubric, checks = digests[case.run_id]
                if not case.purged:
                    yield case, OutputContext(names[case.family_id], rubric, checks, shrunk[case.id])


def purged_in(db: Connection, selection: Selection) -> int:
    return db.execute(select(func.count()).where(outputs.c.purged, *selection.holds(outputs.c.id))).scalar_one()


def family_of(db: Connection, case: cases.Case) -> str:
    return families.names_of(db, {case.family_id})[case.family_id]


def current_votes(store: Store, selection: Selection) -> Iterator[dict[str, Json]]:
    """In the order cast."""
    names = (
        runs.c.name.label("run"),
        outputs.c.name.label("id"),
        outputs.c.attempt,
        criteria.c.name.label("criterion"),
    )
    cast = select(*names, criteria.c.version, votes.c.reviewer, votes.c.verdict, votes.c.note, votes.c.blind)
    cast = cast.select_from(votes.join(answers, answers.c.vote_id == votes.c.id))
    cast = cast.join(outputs, outputs.c.id == votes.c.output_id).join(runs)
    cast = cast.join(criteria, criteria.c.id == votes.c.criterion_id)
    cast = cast.where(CAST, COUNTED, *selection.holds(votes.c.output_id))
    if selection.criterion_ids is not None:
        cast = cast.where(votes.c.criterion_id.in_(selection.criterion_ids))
    with store.read() as db:
        kinds = {(each.id, each.version): each.answers for each in catalog.all_criteria(db).values()}
        for row in db.execute(
            cast.add_columns(votes.c.swapped).order_by(votes.c.id), execution_options={"yield_per": 1000}
        ):
            vote = row._asdict()
            if kind := kinds.get((row.criterion, row.version)):
                vote["verdict"] = kind.value(row.verdict)
            swapped = vote.pop("swapped")
            yield vote if swapped is None else vote | {"left": "b" if swapped else "a"}


def _shrunk_from(db: Connection, output_ids: list[int]) -> dict[int, list[dict[str, object]]]:
    """The records whose lineages start from these outputs, as they were imported."""
    found = defaultdict(list)
    rows = select(imported_steps.c.output_id, imported_steps.c.record).where(imported_steps.c.output_id.in_(output_ids))
    for output_id, record in db.execute(rows.order_by(imported_steps.c.id)):
        found[output_id].append(unpack(record))
    return found
