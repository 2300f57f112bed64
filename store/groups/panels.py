"""Panels as they were fitted. One is kept, so that it grades later runs as the same version."""

from sqlalchemy import Connection, insert, select

from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store.models import panels


def keep(db: Connection, definition: bytes, grader: str, fitted: dict[str, Json]) -> None:
    db.execute(insert(panels), {"definition": definition, "grader": grader, "body": pack(fitted)})


def latest(db: Connection, definition: bytes) -> tuple[str, dict[str, Json]] | None:
    row = db.execute(select(panels).where(panels.c.definition == definition).order_by(panels.c.id.desc())).first()
    return (row.grader, unpack(row.body)) if row else None


def names(db: Connection) -> set[str]:
    return set(db.scalars(select(panels.c.grader)))
