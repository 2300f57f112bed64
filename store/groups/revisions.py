"""The project's files that a target read. A revision is one state of them, under one version of the target."""

from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import Connection, select

from evaldocket.store.engine.database import upsert
from evaldocket.store.models import files_read


def of_version(db: Connection, version: str) -> dict[str, dict[str, str]]:
    """By revision, each file's hash."""
    found = defaultdict[str, dict[str, str]](dict)
    for row in db.execute(select(files_read).where(files_read.c.version == version).order_by(files_read.c.revision)):
        found[row.revision][row.path] = row.digest
    return dict(found)


def save(db: Connection, version: str, revision: str, files: Mapping[str, str]) -> None:
    rows = [{"version": version, "revision": revision, "path": path, "digest": was} for path, was in files.items()]
    db.execute(upsert(db, files_read), rows)
