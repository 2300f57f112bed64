"""What stands for a name that a purge erased, where something must: an id, a family, a step of a pointer."""

import hmac
from collections.abc import Callable, Collection

from sqlalchemy import ColumnElement, Connection, select

from evaldocket.store.models import settings

_PREFIX = "purged-"


def maker(db: Connection) -> Callable[[str], str]:
    """The same name always gets the same alias, and only in this store."""
    key = (db.scalar(select(settings.c.value).where(settings.c.name == "salt")) or "").encode()
    return lambda name: _PREFIX + hmac.digest(key, ascii(name).encode(), "sha256").hex()[:12]


def is_alias(name: str) -> bool:
    return name.startswith(_PREFIX)


def of_names(db: Connection, column: ColumnElement[str], names: Collection[str]) -> dict[str, str]:
    """By alias, the names that an import brings for a column. None where the column holds no alias."""
    if not names or db.scalar(select(column).where(column > _PREFIX, column < _PREFIX + "g").limit(1)) is None:
        return {}
    alias = maker(db)
    return {alias(name): name for name in names}
