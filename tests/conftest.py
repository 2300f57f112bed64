import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from evaldocket.cli import main
from evaldocket.store.engine.database import Store
from tests.postgres import Server, binaries
from tests.provider import Provider

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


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
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def location(request, tmp_path, database):
    """Where the test's store goes. Tests that parametrize `database` run on both kinds."""
    return (
        str(tmp_path / "evaldocket.db") if database == "sqlite" else request.getfixturevalue("postgres").new_database()
    )


@pytest.fixture
def store(location):
    with Store.open(location, create=True) as opened:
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
    """Runs a command line in an empty folder, and expects the given exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALDOCKET_STORE", location)
    monkeypatch.setenv("EVALDOCKET_REVIEWER", "me")

    def run(*words, code=0):
        monkeypatch.setattr(sys, "argv", ["evaldocket", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            main()
        result = Result(ended.value.code or 0, *capsys.readouterr())
        assert result.code == code, result
        return result

    return run
