"""What a run's outputs and checks were seen to use: kinds of step, tools, contexts and files."""

from collections.abc import Collection
from importlib import import_module
from pathlib import Path

from sqlalchemy import Connection, delete, select

from evaldocket.rubrics.checks.needs import Seen
from evaldocket.rubrics.file_reads import WRITTEN, changed
from evaldocket.store.incoming import CONTEXT, FILE, STEP, TOOL
from evaldocket.store.models import run_facts


def add(db: Connection, facts: Collection[tuple[int, str, str, str]]) -> None:
    """Each begins with its run. A file keeps the hash that it had first, which the earliest findings rest on."""
    if not facts:
        return
    statement = import_module(f"sqlalchemy.dialects.{db.dialect.name}").insert(run_facts).on_conflict_do_nothing()
    db.execute(statement, [dict(zip(("run_id", "kind", "name", "value"), fact, strict=True)) for fact in facts])


def seen_in(db: Connection, run_ids: Collection[int]) -> Seen:
    rows = db.execute(select(run_facts.c.kind, run_facts.c.name).where(run_facts.c.run_id.in_(run_ids))).all()
    lists = [name for name, kind in (("steps", STEP), ("contexts", CONTEXT)) if any(row[0] == kind for row in rows)]
    return Seen(lists, {name for kind, name in rows if kind == TOOL})


def files_of(db: Connection, run_id: int) -> dict[str, str]:
    """The files that its checks read, by their paths from the rubric's folder, with the hashes that they had."""
    rows = select(run_facts.c.name, run_facts.c.value).where(run_facts.c.run_id == run_id, run_facts.c.kind == FILE)
    return {name: was for name, was in db.execute(rows) if was != WRITTEN}


def changed_files(db: Connection, run_id: int, folder: Path) -> list[str]:
    return changed(files_of(db, run_id), folder)


def forget_files(db: Connection, run_id: int) -> None:
    db.execute(delete(run_facts).where(run_facts.c.run_id == run_id, run_facts.c.kind == FILE))
