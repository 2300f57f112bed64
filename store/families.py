"""Families: cases joined by a shared name, an identical input, or a shrink."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Integer, bindparam, delete, func, select, update

from evaldocket.store import blocks, hours, journal, splits
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.database import require_alone
from evaldocket.store.models import cases, family_names, outputs
from evaldocket.store.models import splits as family_splits

_HAS_OUTPUTS = "EXISTS (SELECT 1 FROM outputs WHERE outputs.family_id = cases.family_id)"


class OlderDataError(Exception):
    """A write that may be taken back would change what was there before it."""


class Assigned(NamedTuple):
    family_id: int
    repeats: bool  # Its case was known already.


def assign(
    db: Connection, members: Sequence[tuple[int, bytes, str | None]], may_change: Callable[[int], bool] | None = None
) -> list[Assigned]:
    """The family of each new (output id, case digest, family name). One that links two families joins them.

    Raises OlderDataError if a stored family would be joined or grow by a case or a name, unless it `may_change`.
    """
    digests, names = {member[1] for member in members}, {member[2] for member in members} - {None}
    _restore_names(db, names)
    known: dict[bytes | str, int] = {}
    for table, key, keys in ((cases, "digest", digests), (family_names, "name", names)):
        known |= {row[0]: row[1] for row in rows_with(db, table, f"{key} family_id", keys)}
    stored_keys, stored_families = set(known), set(known.values())
    joined: dict[int, int] = {}

    def root(family: int) -> int:
        while family in joined:
            family = joined[family]
        return family

    repeats = []
    for output_id, digest, name in members:
        repeats.append(digest in known)
        family = known.setdefault(digest, known.get(name, output_id) if name else output_id)
        if name and (one := root(known.setdefault(name, family))) != (other := root(family)):
            joined[max(one, other)] = min(one, other)
    added = [(key, root(family)) for key, family in known.items() if key not in stored_keys]
    changed = stored_families & {*joined, *joined.values(), *(family for _, family in added)}
    if may_change and not all(map(may_change, changed)):
        raise OlderDataError
    for family in stored_families & joined.keys():
        _join(db, root(family), family)
    insert_rows(db, cases, [{"digest": key, "family_id": n} for key, n in added if isinstance(key, bytes)])
    insert_rows(db, family_names, [{"name": key, "family_id": n} for key, n in added if isinstance(key, str)])
    return [Assigned(root(known[digest]), again) for (_, digest, _), again in zip(members, repeats, strict=True)]


def _restore_names(db: Connection, names: set[str | None]) -> None:
    """A family that kept its split when its run was deleted goes by an alias, until its name comes again."""
    by_alias = journal.of_names(db, family_names.c.name, [name for name in names if name])
    for (alias,) in rows_with(db, family_names, "name", by_alias):
        require_alone(db)
        db.execute(update(family_names).where(family_names.c.name == alias).values(name=by_alias[alias]))


def adopt(db: Connection, output_id: int, digests: set[bytes]) -> None:
    """Put these inputs into an output's family, so that a shrink stays with it wherever it turns up later."""
    known = dict(db.execute(select(cases.c.digest, cases.c.family_id).where(cases.c.digest.in_(digests))).all())
    found = {db.execute(select(outputs.c.family_id).where(outputs.c.id == output_id)).scalar_one(), *known.values()}
    for family in sorted(found)[1:]:
        _join(db, min(found), family)
    insert_rows(db, cases, [{"digest": digest, "family_id": min(found)} for digest in digests - known.keys()])


def move(db: Connection, beside: Mapping[int, int]) -> None:
    """Take each output out of the family of its input, into that of another output. Its split goes with it."""
    found = rows_with(db, outputs, "id family_id case_digest", {*beside, *beside.values()})
    family, case = {n: family for n, family, _ in found}, {n: digest for n, _, digest in found}
    has_split = {n for (n,) in rows_with(db, family_splits, "family_id", set(family.values()))}
    moving = {n: other for n, other in beside.items() if family[n] != family[other]}
    with_split = {n for n, other in moving.items() if has_split & {family[n], family[other]}}
    # One with a split is a family of its own for a moment, so that joining it settles the two splits.
    moves = [{"output": n, "to": -n if n in with_split else family[other]} for n, other in moving.items()]
    if not moves:
        return
    each = update(outputs).where(outputs.c.id == bindparam("output"))
    db.execute(each.values(family_id=bindparam("to"), repeats=True), moves)  # Its input may be forgotten below.
    _forget(db, list(moving))
    for n in with_split:
        its_split = db.execute(select(family_splits).where(family_splits.c.family_id == family[n]))
        insert_rows(db, family_splits, [row._asdict() | {"family_id": -n} for row in its_split])
        _join(db, family[moving[n]], -n)
    last_out = {family[n]: n for n in moving}
    for (kept,) in rows_with(db, cases, "family_id", last_out, _HAS_OUTPUTS):
        last_out.pop(kept, None)
    # A family that is left empty hands on its names and its shrinks, but not the input, which is anybody's.
    if ends := [{"old": old, "to": family[moving[n]], "input": case[n]} for old, n in last_out.items()]:
        old = bindparam("old", type_=Integer)
        db.execute(delete(cases).where(cases.c.digest == bindparam("input"), cases.c.family_id == old), ends)
        db.execute(delete(family_splits).where(family_splits.c.family_id == old), ends)
        renumbered = [{"old": each["old"], "to": each["to"]} for each in ends]
        for table in (cases, family_names):
            db.execute(update(table).where(table.c.family_id == old).values(family_id=bindparam("to")), renumbered)


def names_of(db: Connection, family_ids: set[int]) -> dict[int, str]:
    """What to call each family: its first name, or the start of its first case's digest where it has none."""
    firsts = db.execute(select(outputs.c.id, outputs.c.case_digest).where(outputs.c.id.in_(family_ids)))
    given = select(family_names.c.family_id, family_names.c.name).where(family_names.c.family_id.in_(family_ids))
    return {family: digest.hex()[:12] for family, digest in firsts} | dict(
        sorted(((family, name) for family, name in db.execute(given)), reverse=True)
    )


def find(db: Connection, name: str) -> int | None:
    """The family that `names_of` or a record calls by this name."""
    found: int | None = db.scalar(select(family_names.c.family_id).where(family_names.c.name == name))
    if found is None and len(name) == 12 and set(name) <= set("0123456789abcdef"):
        start = bytes.fromhex(name)
        found = db.scalar(
            select(func.min(cases.c.family_id)).where(cases.c.digest.between(start, start + b"\xff" * 10))
        )
    return found


def _join(db: Connection, kept: int, absorbed: int) -> None:
    require_alone(db)
    splits.join(db, kept, absorbed)
    _forget(db, db.scalars(select(outputs.c.id).where(outputs.c.family_id == absorbed)).all())
    for table in (cases, outputs, family_names):
        db.execute(update(table).where(table.c.family_id == absorbed).values(family_id=kept))


def _forget(db: Connection, moved: Sequence[int]) -> None:
    blocks.forget(db, moved)
    for start in range(0, len(moved), 5000):
        hours.forget(db, moved[start : start + 5000])  # A family counts once in an hour.
