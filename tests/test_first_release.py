"""The two promises, held against what the first release offered, printed and stored."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import typer

from evaldocket.cli import application
from evaldocket.store.engine.database import FORMAT, Store, StoreError


@pytest.fixture
def release(shared):
    return shared("releases/format-1")


@pytest.fixture
def old_store(release, tmp_path):
    with gzip.open(release / "store.db.gz") as packed, (path := tmp_path / "old.db").open("wb") as file:
        shutil.copyfileobj(packed, file)
    return path


def tables_of(path):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = lambda cursor, row: {
            column[0]: value for column, value in zip(cursor.description, row, strict=True)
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
    widened = at.endswith(("tpr/low", "tnr/low")) and new <= old, at.endswith(("tpr/high", "tnr/high")) and new >= old
    return [] if any(widened) or old == (pytest.approx(new) if isinstance(new, float) else new) else [at]


def test_every_command_and_flag_is_still_there(release):
    commands = typer.main.get_command(application()).commands
    for name, flags in json.loads((release / "flags.json").read_text()).items():
        offered = {flag for each in commands[name].params for flag in (*each.opts, *each.secondary_opts)}
        assert not set(flags) - offered, name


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
            if "--json" in printed["args"]:
                assert lost(json.loads(printed["stdout"]), now.json) == [], printed["args"]
            else:
                assert lost(list(map(json.loads, printed["stdout"].split("\n")[:-1])), now.rows) == [], printed["args"]


def test_the_migration_only_adds(old_store):
    before = tables_of(old_store)
    with Store.open(old_store) as store:
        assert store.setting("format") == str(FORMAT)
    changed = {at.split("/")[1] for at in lost(before, tables_of(old_store))}
    assert changed == {"settings", "alembic_version", "search_data", "search_idx"}  # The index is made anew.


def test_an_old_store_that_cannot_be_written_is_read_from_a_copy(old_store, monkeypatch):
    uri, before = old_store.as_uri(), old_store.read_bytes()
    monkeypatch.setattr(Path, "as_uri", lambda path: f"{uri}?mode=ro&" if path == old_store else f"file://{path}")
    with Store.open(old_store) as store:
        assert store.setting("format") == str(FORMAT)
        with pytest.raises(StoreError, match=r"old\.db: it is read-only"):
            store.set("any", "thing")
    assert old_store.read_bytes() == before


def test_tags_and_notes_among_the_unknown_keys_are_found(old_store, cli):
    said = {"tags": ["Made up"], "notes": [{"reviewer": "r1", "text": "zebra\x00"}]}
    with closing(sqlite3.connect(old_store)) as db, db:
        (chosen,) = db.execute("SELECT min(id) FROM outputs WHERE split IS NULL OR split = 'train'").fetchone()
        body = json.loads(db.execute("SELECT record FROM bodies WHERE output_id = ?", [chosen]).fetchone()[0])
        packed = json.dumps(body | {"extras": said}, separators=(",", ":")).encode()
        db.execute("UPDATE bodies SET record = ? WHERE output_id = ?", [packed, chosen])
    (record,) = cli("export", "records", "--filter", "tag:made-up note:zebra", "--store", old_store).rows
    assert said["notes"][0] in record["notes"]
