import shutil

import pytest

from evaldocket.store.database import Store, StoreError
from evaldocket.store.models import metadata
from tests.postgres import PASSWORD
from tests.support import REFUND, fill, queue_for, refund, work, write_lines

KINDS = ("records", "votes", "calibration", "regressions")


def rows_of(location):
    with Store.open(location) as store, store.read() as db:
        tables = [table for table in metadata.sorted_tables if table.name != "journal"]
        return {table.name: db.execute(table.select().order_by(*table.primary_key)).all() for table in tables}


@pytest.mark.parametrize("database", ["sqlite"])  # It names its own stores.
def test_sqlite_to_postgres_and_back_keeps_everything(cli, postgres, built_demo):
    shutil.copy(built_demo, "first.db")
    odd = refund(1, votes={"a\x00": "pass", "B": "fail"}, slices={"é": "\ud800"}, id="x\x00\x1a")
    cli("import", write_lines("odd.jsonl", [odd]), "--store", "first.db")
    server = postgres.new_database()
    cli("backup", "one.db", "--store", "first.db")
    cli("restore", "one.db", "--store", server)
    cli("backup", "two.db", "--store", server)
    cli("restore", "two.db", "--store", "last.db")
    assert rows_of("first.db") == rows_of(server) == rows_of("last.db")
    postgres.execute("ANALYZE", server.rpartition("/")[2])  # As autovacuum will: groups then come in another order.
    reports = [("export", kind) for kind in KINDS] + [("status", "--filter", "manager")]
    reports += [(name, "--json") for name in ("agreement", "calibration", "report", "reviewers")]
    for words in reports:
        assert len({cli(*words, "--store", each).out for each in ("first.db", server, "last.db")}) == 1, words
    with Store.open(server) as store:
        fill(store, [refund(2)], "later")
        assert len(work(queue_for(store), most=3)) == 3


def test_nothing_is_overwritten(cli, store):
    fill(store, [refund(1)])
    cli("backup", "copy.db")
    assert "exists" in cli("backup", "copy.db", code=2).err
    assert "holds data" in cli("restore", "copy.db", code=2).err
    assert "not a backup" in cli("restore", REFUND, code=2).err


def test_no_message_holds_the_password(cli, postgres):
    empty = postgres.new_database()
    wrong = [empty, postgres.url("absent"), empty.replace(PASSWORD, f"{PASSWORD}x"), empty.replace(":s3", ":a@s3")]
    wrong += [f"{empty}?password={PASSWORD}", empty.replace("postgresql", "mysql"), empty.replace("1:", "1:x")]
    for url in wrong:
        assert "cret" not in cli("status", "--store", url, code=2).err


def test_another_programs_postgres_database_is_refused(postgres):
    url = postgres.new_database()
    postgres.execute("CREATE TABLE settings (name text)", url.rpartition("/")[2])
    with pytest.raises(StoreError, match="not an evaldocket store"):
        Store.open(url, create=True)
