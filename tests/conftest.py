import gc
import getpass
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers
from sqlalchemy import Engine, event
from sqlalchemy.util import LRUCache

from evaldocket.cli import main
from evaldocket.store.database import Store, new_salt
from tests.postgres import Server, binaries
from tests.provider import Provider
from tests.warm import warm_command

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")
# Hypothesis would parse every module of ours for constants, and its draws would depend on which tests came before.
providers._get_local_constants = lambda: providers._local_constants

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, on the core that the other worker needs.
gc.set_threshold(50_000, 20, 100)  # As the command does.


def pytest_configure():
    """Scratch files go to memory where it has room, since each commit to a disk waits for a sync."""
    if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 2**31 and not memory.f_flag & os.ST_NOEXEC:
            tempfile.tempdir = os.environ["TMPDIR"] = "/dev/shm"


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def statements_compiled_once():
    """SQLAlchemy compiles a statement anew for each engine's dialect, so here the engines of a kind share one."""
    first = {}

    @event.listens_for(Engine, "engine_connect")
    def share(db):
        db.dialect, compiled = first.setdefault(db.dialect.name, (db.dialect, LRUCache(2000)))
        db.execution_options(compiled_cache=compiled)


@pytest.fixture(scope="session")
def command():
    """The words that run `evaldocket` in a process of its own, for a shell, a terminal or a cap on memory."""
    with warm_command() as words:
        yield words


@pytest.fixture(scope="session")
def shared():
    """Finds reference data beside the checkout, or skips the test."""

    def find(name):
        if not (SHARED / name).exists():
            pytest.skip(f"reference data ../shared/{name} is not beside the checkout")
        return SHARED / name

    return find


@pytest.fixture(scope="session")
def postgres():
    if binaries() is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb is not on this machine")
    with Server() as server:
        yield server


@pytest.fixture(autouse=True)
def no_personal_settings(monkeypatch, tmp_path):
    monkeypatch.delenv("EVALDOCKET_SETTINGS", raising=False)
    monkeypatch.setenv("EVALDOCKET_REVIEWER", getpass.getuser())  # Or the app would ask.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture(scope="session")
def empty_sqlite(tmp_path_factory):
    Store.open(path := tmp_path_factory.mktemp("empty") / "store.db", create=True).close()
    return path


@pytest.fixture(scope="session")
def empty_postgres(postgres):
    Store.open(url := postgres.new_database(), create=True).close()
    return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def built_demo(tmp_path_factory):
    """The demo's store. Copy it before you write to it."""
    from evaldocket.demo import build

    build(str(path := tmp_path_factory.mktemp("demo") / "demo.db"))
    return path


@pytest.fixture
def location(request, tmp_path, database):
    """Where the test's store goes. Tests that parametrize `database` run on both kinds.

    For a test that uses `store`, an empty one is copied there, which is quicker than creating it.
    """
    empty = "store" in request.fixturenames and request.getfixturevalue(f"empty_{database}")
    if database == "postgres":
        server = request.getfixturevalue("postgres")
        url = server.new_database(empty or "template1")
        request.addfinalizer(lambda: server.drop(url))
        return url
    if empty:
        shutil.copy(empty, tmp_path / "evaldocket.db")
    return str(tmp_path / "evaldocket.db")


@pytest.fixture
def store(location):
    with Store.open(location, create=True) as opened:
        opened.set("salt", new_salt())
        yield opened


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@pytest.fixture
def cli(tmp_path, location, monkeypatch, capsys):
    """Runs a command line in an empty folder, and expects the given exit code unless that is None."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALDOCKET_STORE", location)
    monkeypatch.setenv("EVALDOCKET_REVIEWER", "me")

    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["evaldocket", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        result = Result(ended.value.code or 0, *capsys.readouterr())
        assert code in (None, result.code), result
        return result

    return run
