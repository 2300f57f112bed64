import ast
import re
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import NullPool, create_engine, inspect

from evaldocket.store import migrations
from evaldocket.store.database import FORMAT, Store, StoreError
from evaldocket.store.migrations import upgrade
from evaldocket.store.models import AnyText


def spelled(part):
    return sorted(re.sub(r" at 0x\w+", "", str(each)) for each in (part if isinstance(part, list) else [part]))


def layout(db):
    seen = inspect(db)
    parts = ("columns", "pk_constraint", "foreign_keys", "unique_constraints", "indexes")
    names = [name for name in seen.get_table_names() if name != "alembic_version"]
    found = {(name, part): spelled(getattr(seen, f"get_{part}")(name)) for name in names for part in parts}
    if db.dialect.name == "sqlite":  # Its indexes on expressions are not reflected.
        found["on expressions"] = sorted(db.exec_driver_sql("SELECT sql FROM sqlite_schema WHERE sql LIKE '%/%'"))
    return found, db.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()


@pytest.mark.filterwarnings("ignore:Skipped unsupported reflection")
def test_a_new_store_is_just_what_the_migrations_build(store, database, request, tmp_path):
    other = (
        f"sqlite:///{tmp_path}/other.db" if database == "sqlite" else request.getfixturevalue("postgres").new_database()
    )
    engine = create_engine(other.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool)
    with engine.begin() as migrated, store.read() as created:
        upgrade(migrated)
        assert layout(migrated) == layout(created)


def test_a_migration_imports_no_live_code():
    files = list(Path(migrations.__file__).parent.glob("versions/0*.py"))
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    names += ["." * node.level + (node.module or "") for node in nodes if isinstance(node, ast.ImportFrom)]
    assert len(files) == FORMAT
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"alembic", "sqlalchemy"}


@given(st.text(st.sampled_from("a0f\x00\x1a\ud800\udfff\né")))
def test_escaping_gives_storable_text_and_reverses(text):
    stored = AnyText().process_bind_param(text, None)
    assert b"\x00" not in stored.encode()
    assert AnyText().process_result_value(stored, None) == text


def test_commits_are_durable_and_keys_are_enforced(tmp_path):
    with Store.open(tmp_path / "s.db", create=True) as store, store.write() as db:
        pragmas = [
            db.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "foreign_keys", "synchronous")
        ]
    assert pragmas == ["wal", 1, 2]


def test_a_writer_waits_for_the_lock(store):
    with store.write():
        waiting = threading.Thread(target=store.set, args=("second", "came"))
        waiting.start()
        waiting.join(0.3)
        assert waiting.is_alive()
    waiting.join()
    assert store.setting("second") == "came"


def refused_untouched(path, message):
    before = {file: file.read_bytes() for file in path.parent.iterdir()}
    with pytest.raises(StoreError, match=message):
        Store.open(path, create=True)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == before


def test_a_store_from_a_newer_release_is_refused_untouched(tmp_path):
    with Store.open(tmp_path / "s.db", create=True) as store:
        store.set("format", str(FORMAT + 1))
    refused_untouched(tmp_path / "s.db", "newer evaldocket")


def test_a_text_file_is_refused_untouched(tmp_path):
    (tmp_path / "s.db").write_text('{"input": 1, "output": 2}\n' * 50)
    refused_untouched(tmp_path / "s.db", "not an evaldocket store")


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_another_programs_database_is_refused_untouched(tmp_path, journal):
    with closing(sqlite3.connect(tmp_path / "s.db")) as other:
        other.executescript(f"PRAGMA journal_mode={journal}; CREATE TABLE settings (name, value)")
    refused_untouched(tmp_path / "s.db", "not an evaldocket store")


USERS_TABLES = """
from sqlmodel import Field, Session, SQLModel, create_engine, select

class Run(SQLModel, table=True):
    __tablename__ = "runs"
    id: int = Field(primary_key=True)

from evaldocket.store import migrations
from evaldocket.store.database import Store

class Vote(SQLModel, table=True):
    __tablename__ = "votes"
    id: int = Field(primary_key=True)

Store.open("ours.db", create=True).close()
SQLModel.metadata.create_all(engine := create_engine("sqlite://"))
with Session(engine) as session:
    session.add(Run(id=7))
    print(*SQLModel.metadata.tables, session.exec(select(Run)).one().id)
"""


def test_a_users_sqlmodel_tables_may_have_the_same_names(tmp_path):
    command = [sys.executable, "-W", "error", "-c", USERS_TABLES]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("runs votes 7\n", "")
