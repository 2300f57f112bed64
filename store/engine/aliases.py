"""What stands for a name that a purge erased, where something must: an id, a family, a step of a pointer."""

import hmac
from collections.abc import Callable, Collection

from sqlalchemy import Connection, select

from evaldocket.store.engine.tables import outputs, settings

_PREFIX = "purged-"
_ANY = select(outputs.c.name).where(outputs.c.name > _PREFIX, outputs.c.name < _PREFIX + "g").limit(1)


def maker(db: Connection) -> Callable[[str], str]:
    """The same name always gets the same alias, and only in this store."""
    key = (db.scalar(select(settings.c.value).where(settings.c.name == "salt")) or "").encode()
    return lambda name: _PREFIX + hmac.digest(key, ascii(name).encode(), "sha256").hex()[:12]


def is_alias(name: str) -> bool:
    return name.startswith(_PREFIX)


def of_ids(db: Connection, names: Collection[str]) -> dict[str, str]:
    """By alias, the ids that an import brings, so that it cannot put back what a purge renamed."""
    if db.scalar(_ANY) is None:
        return {}
    alias = maker(db)
    return {alias(name): name for name in names}
