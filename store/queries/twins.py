"""Outputs of two runs for one input."""

from typing import NamedTuple

from sqlalchemy import Connection, func, select

from evaldocket.store.models import outputs
from evaldocket.store.queries import cases


class Twins(NamedTuple):
    pairs: list[tuple[int, int]]
    left_out: tuple[int, int]  # Outputs of each run.


def answered_in_both(db: Connection, one: int, other: int) -> Twins:
    """Each input once, with the first answer that each run has for it."""
    answered = (outputs.c.purged.is_(None), outputs.c.stop.is_distinct_from("error"))
    firsts = select(outputs.c.case_digest, func.min(outputs.c.id)).where(*answered).group_by(outputs.c.case_digest)
    ours, theirs = (dict(db.execute(firsts.where(outputs.c.run_id == n)).all()) for n in (one, other))
    pairs = sorted((n, theirs[key]) for key, n in ours.items() if key in theirs)
    a, b = (db.execute(select(func.count()).where(outputs.c.run_id == n)).scalar_one() for n in (one, other))
    return Twins(pairs, (a - len(pairs), b - len(pairs)))


def only_pairs(db: Connection, run_id: int) -> bool:
    return (
        db.scalar(select(outputs.c.id).where(outputs.c.run_id == run_id, outputs.c.longer.is_(None)).limit(1)) is None
    )


def sides_of(db: Connection, run_id: int) -> dict[str, str]:
    """The runs that `a` and `b` stand for, where `pair` made this one."""
    first = db.scalar(select(func.min(outputs.c.id)).where(outputs.c.run_id == run_id))
    named = (cases.records_of(db, [first])[first].versus or {}).get("runs") if first else None
    return {side: str(name) for side, name in named.items()} if isinstance(named, dict) else {}
