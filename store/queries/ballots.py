"""What each reviewer has done, and setting their votes aside."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection, case, delete, insert, select

from evaldocket.rubrics.errors import DocketError
from evaldocket.store.answers.labels import RULE, RULING, UNRULE, rulings_that_stand, settle
from evaldocket.store.answers.votes import CAST, PRACTICE
from evaldocket.store.engine import journal
from evaldocket.store.engine.database import Store
from evaldocket.store.models import answers, aside, outputs, tasks, votes
from evaldocket.store.queries.selection import Selection


class Ballot(NamedTuple):
    output_id: int
    criterion_id: int
    family_id: int
    reviewer: str
    verdict: str
    seconds: float | None
    ruling: str | None
    practice: bool


def ballots(db: Connection, selection: Selection) -> Iterator[Ballot]:
    """Current votes, those set aside included, and then practice votes."""
    same = (tasks.c.output_id == votes.c.output_id) & (tasks.c.criterion_id == votes.c.criterion_id)
    facts = (votes.c.output_id, votes.c.criterion_id, outputs.c.family_id, votes.c.reviewer, votes.c.verdict)
    rows = select(*facts, votes.c.seconds, case((tasks.c.basis == RULING, tasks.c.label)), votes.c.act == PRACTICE)
    rows = rows.select_from(votes.join(outputs).join(tasks, same)).where(*selection.holds(votes.c.output_id))
    if selection.criterion_ids is not None:
        rows = rows.where(votes.c.criterion_id.in_(selection.criterion_ids))
    yield from map(Ballot._make, db.execute(rows.join(answers, answers.c.vote_id == votes.c.id).where(CAST)))
    yield from map(Ballot._make, db.execute(rows.where(votes.c.act == PRACTICE, votes.c.verdict.is_not(None))))


def adjudicators(db: Connection) -> dict[tuple[int, int], str]:
    """By output and criterion, who made the ruling that is in force."""
    rows = select(votes.c.id, votes.c.act, votes.c.about_id, votes.c.output_id, votes.c.criterion_id, votes.c.reviewer)
    history = {row.id: row for row in db.execute(rows.where(votes.c.act.in_([RULE, UNRULE])).order_by(votes.c.id))}
    standing = (history[n] for n in rulings_that_stand((row.id, row.act, row.about_id) for row in history.values()))
    return {(row.output_id, row.criterion_id): row.reviewer for row in standing}


def those_aside(db: Connection) -> set[str]:
    return set(db.scalars(select(aside.c.reviewer)))


def set_aside(store: Store, who: str, reviewer: str, reason: str, *, restore: bool = False) -> int:
    """Returns how many outputs they voted on. If it is interrupted, running it again finishes it."""
    with store.write() as db:
        voted = list(db.scalars(select(answers.c.output_id).where(answers.c.reviewer == reviewer).distinct()))
        if not voted and reviewer not in those_aside(db):
            raise DocketError(f'Nobody named "{reviewer}" has voted. `evaldocket reviewers` lists those who have.')
        db.execute(delete(aside).where(aside.c.reviewer == reviewer))
        if not restore:
            db.execute(insert(aside), {"reviewer": reviewer})
    for start in range(0, len(voted), 1000):
        with store.batch() as db:
            settle(db, voted[start : start + 1000])
    with store.write() as db:
        journal.log(db, who, "restore votes" if restore else "set aside", reviewer, reason)
    return len(voted)
