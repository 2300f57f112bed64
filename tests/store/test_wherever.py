"""A store in a read-only folder, behind a closed terminal, or across a connection that drops."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evaldocket.store.database import Store, StoreError
from tests.support import cast, fill, refund
from tests.terminal import Terminal

AS_A_USER = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)  # Root obeys no mode.
READ_EACH = """
import sys, evaldocket
for number, path in enumerate(sys.argv[1:]):
    with evaldocket.Docket.open(path) as docket:
        docket.backup(f"backup{number}.db")
        print(docket.status()["votes"], len(list(docket.records())), docket.report()["outputs"])
"""
on_sqlite = pytest.mark.parametrize("database", ["sqlite"])


@on_sqlite
@pytest.mark.skipif(bool(AS_A_USER) and not shutil.which("setpriv"), reason="root cannot give up its powers here")
def test_reading_needs_no_write_access_and_leaves_nothing(store, location, tmp_path):
    fill(store, [refund(1), refund(2)])
    cast(store, "c1", "a", "pass")
    for name in ("crashed", "closed", "file"):  # The first has its votes in the -wal file, and has lost its -shm.
        (tmp_path / name).mkdir()
        for ending in ("", "-wal")[: 1 + (name == "crashed")]:
            Path(shutil.copy(location + ending, tmp_path / name / f"a.db{ending}")).chmod(0o444)
        (tmp_path / name).chmod(0o755 if name == "file" else 0o555)
        store.close()
    before, stores = sorted(tmp_path.glob("*/*")), sorted(tmp_path.glob("*/a.db"))
    command = [*AS_A_USER, sys.executable, "-c", READ_EACH, *stores]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("1 2 2\n" * 3, "") and sorted(tmp_path.glob("*/*")) == before


@on_sqlite
def test_a_reader_without_locks_notices_a_writer(store, location, monkeypatch):
    store.close()
    with monkeypatch.context() as patched:
        patched.setattr(os, "access", lambda *_: False)
        reader = Store.open(location)
    fill(store, map(refund, range(100)))
    store.close()
    with reader, pytest.raises(StoreError, match="written while it was being read"):
        reader.setting("format")


@on_sqlite
def test_a_hang_up_closes_the_store_as_quitting_does(cli, store, location):
    fill(store, map(refund, range(5)))
    store.close()
    with Terminal("--store", location) as terminal:
        terminal.wait_for("0/5")
        terminal.send("111")
        terminal.wait_for("3/5")
        terminal.child.ptyproc.fileobj.close()
        deadline = time.monotonic() + 30
        while terminal.child.isalive() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert cli("status", "--json", "--store", shutil.copy(location, "copy.db")).json["votes"] == 3


def test_a_database_in_another_encoding_is_refused_at_the_start(postgres):
    postgres.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with pytest.raises(StoreError, match="has the encoding LATIN1, and a store needs UTF8"):
        Store.open(postgres.url("latin"), create=True)
