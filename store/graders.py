"""What is known of a grader apart from its grades, and panels as they were fitted."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, insert, select

from evaldocket.rubrics.record import CONVERSATION, Record
from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store import journal
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import Store
from evaldocket.store.incoming import digests_of
from evaldocket.store.models import cases, grader_examples, outputs, panels, retired, slices
from evaldocket.store.models import journal as logged
from evaldocket.store.splits import LOOK

REGRADED, CHANGED, _RESTORED = "grade --fresh", "grader changed", "restore grader"
_PATIENCE = 5.0  # A report is not held up for long by a store that somebody else has locked.


def cases_of(db: Connection, examples: Sequence[dict[str, Json]]) -> set[bytes]:
    """A case of each example's family. That of a conversation's turn is not known by the input alone."""
    if not (
        found := {content: case for case, content in (digests_of(Record(e["input"], e["output"])) for e in examples)}
    ):
        return set()
    turns = select(outputs.c.family_id).join(slices).where(slices.c.name == CONVERSATION, outputs.c.content.in_(found))
    return {*found.values(), *db.scalars(select(cases.c.digest).where(cases.c.family_id.in_(turns)))}


def keep_examples(db: Connection, grader: str, case_digests: Collection[bytes]) -> None:
    kept = set(db.scalars(select(grader_examples.c.case_digest).where(grader_examples.c.grader == grader)))
    insert_rows(db, grader_examples, [{"grader": grader, "case_digest": each} for each in set(case_digests) - kept])


def keep_panel_examples(db: Connection, grader: str, output_ids: list[int], members: list[str]) -> None:
    """A panel has seen the outputs that it was fitted on, and all that its members have."""
    seen = set(db.scalars(select(grader_examples.c.case_digest).where(grader_examples.c.grader.in_(members))))
    for start in range(0, len(output_ids), 1000):
        seen.update(db.scalars(select(outputs.c.case_digest).where(outputs.c.id.in_(output_ids[start : start + 1000]))))
    keep_examples(db, grader, seen)


def families_shown(db: Connection) -> dict[str, list[int]]:
    """By grader, the families that its examples are from."""
    found = defaultdict(list)
    shown = grader_examples.join(cases, cases.c.digest == grader_examples.c.case_digest)
    for grader, family in db.execute(select(grader_examples.c.grader, cases.c.family_id).select_from(shown)):
        found[grader].append(family)
    return dict(found)


def those_retired(db: Connection) -> set[str]:
    return set(db.scalars(select(retired.c.grader)))


def retire(db: Connection, who: str, graders: Collection[str], reason: str, *, restore: bool = False) -> None:
    db.execute(delete(retired).where(retired.c.grader.in_(graders)))
    insert_rows(db, retired, [] if restore else [{"grader": each} for each in graders])
    for grader in graders:
        journal.log(db, who, _RESTORED if restore else "retire grader", grader, reason)


def changed(db: Connection) -> set[str]:
    """The versions that a watch found to have changed behind their names, and that nobody has restored since."""
    acts = select(logged.c.subject, logged.c.act).where(logged.c.act.in_([CHANGED, _RESTORED])).order_by(logged.c.id)
    return {grader for grader, act in dict(db.execute(acts).all()).items() if act == CHANGED}


def why_changed(grader: str) -> str:
    return (
        f"{grader} has changed behind its name: it errs on labelled cases that it had graded rightly. "
        "It grades no more. Give its file a new `version`, and measure that on labels."
    )


def not_yet_scored(db: Connection, graders: Collection[str]) -> list[str]:
    """Those of these versions that have no look at the holdout in the log, since they were last graded afresh."""
    last = {entry.subject: entry.act for entry in journal.entries(db) if entry.act in (LOOK, REGRADED)}
    return sorted({grader for grader in graders if last.get(grader) != LOOK})


def log_looks(store: Store, who: str, graders: Collection[str], command: str) -> None:
    with store.write(patience=_PATIENCE) as db:
        for grader in not_yet_scored(db, graders):  # Asked under the lock, so that two reports at once log one look.
            journal.log(db, who, LOOK, grader, f"scored on the holdout by {command}")


# Panels as they were fitted. One is kept, so that it grades later runs as the same version.


def keep(db: Connection, definition: bytes, grader: str, fitted: dict[str, Json]) -> None:
    db.execute(insert(panels), {"definition": definition, "grader": grader, "body": pack(fitted)})


def latest(db: Connection, definition: bytes) -> tuple[str, dict[str, Json]] | None:
    row = db.execute(select(panels).where(panels.c.definition == definition).order_by(panels.c.id.desc())).first()
    return (row.grader, unpack(row.body)) if row else None


def names(db: Connection) -> set[str]:
    return set(db.scalars(select(panels.c.grader)))
