"""The two promises, held against what each release offered, printed and stored."""

import gzip
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
import sqlalchemy as sa
import typer
from alembic import command

from evaldocket.cli import application
from evaldocket.store.database import FORMAT, Store, StoreError
from evaldocket.store.migrations import configuration
from tests.support import refund, write_lines

RENAMED = {"bequeathed": "inherited_label"}  # By the third format.
each_release = pytest.mark.parametrize("release", ["format-1", "format-2"], indirect=True)


@pytest.fixture
def release(shared, request):
    return shared(f"releases/{getattr(request, 'param', 'format-1')}")


@pytest.fixture
def old_store(release, tmp_path):
    with gzip.open(release / "store.db.gz") as packed, (path := tmp_path / "old.db").open("wb") as file:
        shutil.copyfileobj(packed, file)
    return path


def tables_of(path):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = lambda cursor, row: {
            RENAMED.get(column[0], column[0]): value for column, value in zip(cursor.description, row, strict=True)
        }
        names = [row["name"] for row in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return {name: db.execute(f"SELECT * FROM {name}").fetchall() for name in names if name != "search"}


def lost(old, new, at=""):
    """Where the new value lacks a key or an item of the old one, or differs. A corrected interval is no loss."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = [f"{at}/{key}" for key in old.keys() - new.keys()]
        return gone + [each for key in old.keys() & new.keys() for each in lost(old[key], new[key], f"{at}/{key}")]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [each for n, pair in enumerate(zip(old, new, strict=True)) for each in lost(*pair, f"{at}/{n}")]
    widened = (
        (at.endswith("/low") and new <= old, at.endswith("/high") and new >= old)
        if type(old) is type(new) is float
        else ()
    )
    return [] if any(widened) or old == (pytest.approx(new) if isinstance(new, float) else new) else [at]


@each_release
def test_every_command_and_flag_is_still_there(release):
    commands = typer.main.get_command(application()).commands
    for name, flags in json.loads((release / "flags.json").read_text()).items():
        offered = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert set(flags) - offered <= ({"--as"} if name == "export" else set()), name  # As the changelog says.


@each_release
@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_its_store_opens_or_restores_and_prints_all_that_it_did(cli, release, old_store, database):
    before = old_store.read_bytes()
    where = ["--store", old_store] if database == "sqlite" else []
    if not where:
        cli("restore", old_store)
        assert old_store.read_bytes() == before
    with gzip.open(release / "printed.json.gz") as file:
        for printed in json.load(file):
            now = cli(*printed["args"], *where)
            if printed["args"][:2] == ["log", "--json"] and not where:  # The restoring is logged too.
                assert lost(json.loads(printed["stdout"])["log"], now.json["log"][:-1]) == []
            elif "--json" in printed["args"]:
                assert lost(json.loads(printed["stdout"]), now.json) == [], printed["args"]
            else:
                assert lost(list(map(json.loads, printed["stdout"].split("\n")[:-1])), now.rows) == [], printed["args"]


@each_release
def test_the_migration_marks_all_outputs_for_an_input_but_the_first(old_store):
    with closing(sqlite3.connect(old_store)) as db, db:
        db.execute("UPDATE outputs SET case_digest = (SELECT case_digest FROM outputs WHERE id = 1) WHERE id = 2")
    Store.open(old_store).close()
    seen = set()
    for row in tables_of(old_store)["outputs"]:
        assert bool(row["repeats"]) == (row["case_digest"] in seen)
        seen.add(row["case_digest"])


def test_the_migration_only_adds(old_store):
    before = tables_of(old_store)
    with Store.open(old_store) as store:
        assert store.setting("format") == str(FORMAT)
    changed = {at.split("/")[1] for at in lost(before, tables_of(old_store))}
    assert changed == {"settings", "alembic_version", "search_data", "search_idx"}  # The index is made anew.


@pytest.mark.parametrize("release", ["format-2"], indirect=True)
def test_the_second_format_keeps_its_rows_its_packet_its_purge_and_its_redaction(cli, release, old_store):
    before = tables_of(old_store)
    Store.open(old_store).close()
    after = tables_of(old_store)
    assert {at.split("/")[1] for at in lost(before, after)} == {"settings", "alembic_version"}
    purged = {row["content"] for row in before["outputs"] if row["purged"]}
    assert purged and purged <= {row["digest"] for row in after["tombstones"]}
    assert "email" in {row["wanted"] for row in after["redactions"]}
    assert {"step", "tool"} <= {row["kind"] for row in after["run_facts"]}
    assert cli("import", release / "answers.json", "--store", old_store, "--json").json["votes"] == 3


def test_an_old_store_that_cannot_be_written_is_read_from_a_copy(old_store, monkeypatch):
    before = old_store.read_bytes()
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    with Store.open(old_store) as store:
        assert store.setting("format") == str(FORMAT)
        with pytest.raises(StoreError, match=r"old\.db: it is read-only"):
            store.set("any", "thing")
    assert old_store.read_bytes() == before and list(old_store.parent.glob("old*")) == [old_store]


def as_the_first_release_had_it(path, url):
    """The same store on PostgreSQL, with the tables that the first migration makes."""
    engine, rows = sa.create_engine(url.replace("://", "+psycopg://")), tables_of(path)
    with engine.begin() as db:
        command.upgrade(configuration(db), "1")
        (old := sa.MetaData()).reflect(db, only=lambda name, _: name not in ("search", "alembic_version"))
        for table in (each for each in old.sorted_tables if rows[each.name]):
            db.execute(table.insert(), rows[table.name])
            if "id" in table.c:
                db.execute(
                    sa.select(sa.func.setval(sa.func.pg_get_serial_sequence(table.name, "id"), sa.func.max(table.c.id)))
                )
    engine.dispose()


KILLED_MIDWAY = """
import os, sys
from sqlalchemy import Engine, event
from evaldocket.store import database

@event.listens_for(Engine, "after_cursor_execute")
def kill(db, cursor, statement, *_):
    if statement.startswith("INSERT INTO search"):
        os.kill(os.getpid(), 9)

database.Store.open(sys.argv[1])
"""


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_a_kill_in_the_middle_of_the_migration_loses_nothing(cli, release, old_store, location, database):
    if database == "sqlite":
        shutil.copy(old_store, location)
    else:
        as_the_first_release_had_it(old_store, location)
    assert subprocess.run([sys.executable, "-c", KILLED_MIDWAY, location], check=False).returncode == -9
    if database == "sqlite":
        assert tables_of(location) == tables_of(old_store)
    with gzip.open(release / "printed.json.gz") as file:
        exports = [each for each in json.load(file) if each["args"][0] == "export"]
    for printed in exports:
        assert lost(list(map(json.loads, printed["stdout"].split("\n")[:-1])), cli(*printed["args"]).rows) == []
    record = cli("export", "records").rows[-1]
    assert exports and record in cli("export", "records", "--filter", f'"{record["id"]}"').rows


def test_a_name_too_long_for_postgresql_to_index_is_restored_all_the_same(cli, old_store, postgres):
    long = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(120))
    with closing(sqlite3.connect(old_store)) as db, db:
        db.execute("UPDATE runs SET name = ? WHERE id = 1", [long])
        db.execute("UPDATE grades SET verdict = ? WHERE output_id = (SELECT min(output_id) FROM grades)", [long])
    cli("restore", old_store, "--store", url := postgres.new_database())
    assert cli("status", "--json", "--store", url).json == cli("status", "--json", "--store", old_store).json
    assert "at most 500" in cli("import", write_lines("o.jsonl", [refund(1)]), "--run", long, code=2).err


def test_tags_and_notes_among_the_unknown_keys_are_found(old_store, cli):
    said = {"tags": ["Made up"], "notes": [{"reviewer": "r1", "text": "zebra\x00"}]}
    with closing(sqlite3.connect(old_store)) as db, db:
        (chosen,) = db.execute("SELECT min(id) FROM outputs WHERE split IS NULL OR split = 'train'").fetchone()
        body = json.loads(db.execute("SELECT record FROM bodies WHERE output_id = ?", [chosen]).fetchone()[0])
        packed = json.dumps(body | {"extras": said}, separators=(",", ":")).encode()
        db.execute("UPDATE bodies SET record = ? WHERE output_id = ?", [packed, chosen])
    (record,) = cli("export", "records", "--filter", "tag:made-up note:zebra", "--store", old_store).rows
    assert said["notes"][0] in record["notes"]
