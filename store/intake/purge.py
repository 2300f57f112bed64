"""Erasing the text of outputs. What was counted stays: ids, codes, verdicts and labels."""

from sqlalchemy import Connection, delete, func, select, update

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import pack
from evaldocket.store.answers.labels import settle
from evaldocket.store.engine import fulltext, journal
from evaldocket.store.engine.database import Store
from evaldocket.store.engine.tables import (
    bodies,
    decisions,
    findings,
    gold_edits,
    grades,
    imported_steps,
    notes,
    outputs,
    runs,
    shrink_steps,
    shrinks,
    slices,
    step_marks,
    step_trials,
    tag_events,
    tags,
    tasks,
    trials,
    votes,
)
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection

PURGED = "(purged)"


def chosen(db: Connection, selection: Selection) -> tuple[list[int], int]:
    """The outputs that would be erased, and how many others hold one of the same inputs."""
    mine = select(outputs.c.id).where(outputs.c.id.in_(selection.ids()), outputs.c.purged.is_(None))
    alike = select(func.count()).where(
        outputs.c.case_digest.in_(mine.with_only_columns(outputs.c.case_digest).correlate(None)),
        outputs.c.purged.is_(None),
    )
    ids = list(db.scalars(mine.order_by(outputs.c.id)))
    return ids, db.execute(alike).scalar_one() - len(ids)


def described(db: Connection, output_ids: list[int]) -> str:
    named = select(runs.c.name, outputs.c.name).select_from(outputs.join(runs)).where(outputs.c.id.in_(output_ids[:10]))
    first = ", ".join(f"{name} of {run}" for run, name in db.execute(named.order_by(outputs.c.id)))
    return first + f" and {len(output_ids) - 10:,} more" * (len(output_ids) > 10)


def purge(store: Store, who: str, output_ids: list[int], reason: str) -> None:
    """With no outputs, it finishes a purge that was interrupted."""
    if output_ids:
        with store.write() as db:
            # Not the filter: its words are likely to be the very text that has to go.
            journal.log(db, who, "purge", described(db, output_ids), reason)
    while output_ids:
        with store.batch() as db:
            some = cases.within_budget(db, output_ids[:200])
            _erase(db, some)
            _erase_shrinks(db, some)
        output_ids = output_ids[len(some) :]
    with store.write() as db:
        fulltext.rewrite(db)
    store.compact()


def _erase(db: Connection, ids: list[int]) -> None:
    records = cases.records_of(db, ids)
    fulltext.forget(db, [(n, fulltext.words_of(record)) for n, record in records.items()])
    for n, record in records.items():
        kept = ("run", "id", "attempt", "origin", "stop", "time", "latency_ms", "cold", "retries", "intended_valid")
        blank = Record(PURGED, PURGED, **{name: getattr(record, name) for name in kept})
        db.execute(update(bodies).where(bodies.c.output_id == n).values(record=pack(blank.body()), repaired=None))
    db.execute(update(outputs).where(outputs.c.id.in_(ids)).values(purged=True))
    db.execute(update(findings).where(findings.c.output_id.in_(ids)).values(message="", character=None, marks=None))
    db.execute(
        update(grades).where(grades.c.output_id.in_(ids)).values(written=grades.c.verdict, reason="", extras=None)
    )
    db.execute(update(votes).where(votes.c.output_id.in_(ids)).values(note=""))
    db.execute(delete(slices).where(slices.c.output_id.in_(ids), slices.c.name != "origin"))
    db.execute(update(gold_edits).where(gold_edits.c.output_id.in_(ids)).values(before=pack(None), after=pack(None)))
    db.execute(delete(step_marks).where(step_marks.c.output_id.in_(ids)))
    for table in (tags, tag_events, notes):
        db.execute(delete(table).where(table.c.output_id.in_(ids)))
    db.execute(update(tasks).where(tasks.c.output_id.in_(ids)).values(needed=0))  # Nothing is left to ask about.
    settle(db, ids)


def _erase_shrinks(db: Connection, ids: list[int]) -> None:
    theirs = select(shrinks.c.id).where(shrinks.c.output_id.in_(ids))
    steps = select(shrink_steps.c.id).where(shrink_steps.c.shrink_id.in_(theirs))
    tried = steps.with_only_columns(shrink_steps.c.case_digest)
    own = select(outputs.c.case_digest).where(outputs.c.id.in_(ids))
    erased = update(trials).values(reply=pack({"text": PURGED}), number=None)
    for keys in (tried, own, own.with_only_columns(outputs.c.content)):  # A grader's replies are kept by content.
        db.execute(erased.where(trials.c.case_digest.in_(keys)))
    db.execute(update(step_trials).where(step_trials.c.step_id.in_(steps)).values(findings=pack([])))
    db.execute(
        update(shrink_steps)
        .where(shrink_steps.c.shrink_id.in_(theirs))
        .values(input=pack(PURGED), cut="", objection="")
    )
    db.execute(update(decisions).where(decisions.c.shrink_id.in_(theirs)).values(explanation="", excuse=""))
    db.execute(update(shrinks).where(shrinks.c.output_id.in_(ids)).values(result_id=None, cause=None))
    db.execute(delete(imported_steps).where(imported_steps.c.output_id.in_(ids)))
