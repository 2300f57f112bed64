"""Ids that are never given twice, though the rows that had them are deleted."""

from sqlalchemy import Connection, Table, func, select

from evaldocket.store.engine.database import upsert
from evaldocket.store.models import settings


def next_id(db: Connection, table: Table) -> int:
    """For a writer that is alone."""
    spent = select(settings.c.value).where(settings.c.name == f"last id of {table.name}").scalar_subquery()
    highest, deleted = db.execute(select(select(func.max(table.c.id)).scalar_subquery(), spent)).one()
    return max(highest or 0, int(deleted or 0)) + 1


def remember(db: Connection, table: Table) -> None:
    """Call it before rows are deleted."""
    db.execute(upsert(db, settings), {"name": f"last id of {table.name}", "value": str(next_id(db, table) - 1)})
