"""Families: cases joined by a shared name, an identical input, or a shrink."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, select, update

from evaldocket.store import blocks, hours, journal, splits
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.models import cases, family_names, outputs
from evaldocket.store.models import splits as family_splits


def assign(db: Connection, members: Sequence[tuple[int, bytes, str | None]]) -> list[int]:
    """The family of each new (output id, case digest, family name). One that links two families joins them."""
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

    for output_id, digest, name in members:
        family = known.setdefault(digest, known.get(name, output_id) if name else output_id)
        if name and (one := root(known.setdefault(name, family))) != (other := root(family)):
            joined[max(one, other)] = min(one, other)
    for family in stored_families & joined.keys():
        _join(db, root(family), family)
    added = [(key, root(family)) for key, family in known.items() if key not in stored_keys]
    insert_rows(db, cases, [{"digest": key, "family_id": n} for key, n in added if isinstance(key, bytes)])
    insert_rows(db, family_names, [{"name": key, "family_id": n} for key, n in added if isinstance(key, str)])
    return [root(known[digest]) for _, digest, _ in members]


def _restore_names(db: Connection, names: set[str | None]) -> None:
    """A family that kept its split when its run was deleted goes by an alias, until its name comes again."""
    by_alias = journal.of_names(db, family_names.c.name, [name for name in names if name])
    for (alias,) in rows_with(db, family_names, "name", by_alias):
        db.execute(update(family_names).where(family_names.c.name == alias).values(name=by_alias[alias]))


def adopt(db: Connection, output_id: int, digests: set[bytes]) -> None:
    """Put these inputs into an output's family, so that a shrink stays with it wherever it turns up later."""
    known = dict(db.execute(select(cases.c.digest, cases.c.family_id).where(cases.c.digest.in_(digests))).all())
    found = {db.execute(select(outputs.c.family_id).where(outputs.c.id == output_id)).scalar_one(), *known.values()}
    for family in sorted(found)[1:]:
        _join(db, min(found), family)
    insert_rows(db, cases, [{"digest": digest, "family_id": min(found)} for digest in digests - known.keys()])


def move(db: Connection, output_id: int, beside: int) -> None:
    """Take an output out of the family of its input, into that of another output. Its split goes with it."""
    old, new = (db.execute(select(outputs).where(outputs.c.id == n)).one() for n in (output_id, beside))
    if (leaving := old.family_id) == new.family_id:
        return
    if db.scalar(select(outputs.c.id).where(outputs.c.family_id == leaving, outputs.c.id != output_id).limit(1)):
        leaving = -output_id  # A family of its own, for a moment.
        db.execute(update(outputs).where(outputs.c.id == output_id).values(family_id=leaving))
        its_split = db.execute(select(family_splits).where(family_splits.c.family_id == old.family_id))
        insert_rows(db, family_splits, [row._asdict() | {"family_id": leaving} for row in its_split])
    else:
        db.execute(delete(cases).where(cases.c.digest == old.case_digest, cases.c.family_id == leaving))
    _join(db, new.family_id, leaving)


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
    splits.join(db, kept, absorbed)
    blocks.forget(db, moved := db.scalars(select(outputs.c.id).where(outputs.c.family_id == absorbed)).all())
    for start in range(0, len(moved), 5000):
        hours.forget(db, moved[start : start + 5000])  # A family counts once in an hour.
    for table in (cases, outputs, family_names):
        db.execute(update(table).where(table.c.family_id == absorbed).values(family_id=kept))
