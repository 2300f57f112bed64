import io
import shutil

import pytest

from evaldocket.store.engine.database import Store, StoreError
from evaldocket.store.engine.tables import metadata
from tests.postgres import PASSWORD
from tests.support import REFUND, cast, fill, queue_for, refund, rule, simulated_target, unauthorized, work, write_lines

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


def test_purge_asks_erases_the_text_everywhere_and_keeps_the_label(cli, store, tmp_path, monkeypatch, database):
    secret = unauthorized(1, "Ask the manager of Zebulon.", grade="pass", customer="Zebulon")
    secret["grades"][0]["reason"] = "Zebulon is right"
    fill(store, [secret, refund(2)])
    cast(store, "c1", "a", "fail", "Zebulon lies")
    rule(store, "c1", "fail", reason="Zebulon again")
    cli("shrink", "--rubric", REFUND, "--target", simulated_target(tmp_path))
    monkeypatch.setattr("sys.stdin", io.StringIO("no\n"))
    assert "Nothing was erased" in cli("purge", "--filter", "zebulon", code=2).err
    cli("purge", "--filter", "zebulon", "--yes", "--reason", "request 12")
    cli("import", write_lines("again.jsonl", [secret]), "--run", "run", "--rubric", REFUND)
    cli("recheck", "--rubric", REFUND)
    cli("backup", "copy.db")
    for file in tmp_path.glob("*.db*"):
        assert b"zebulon" not in file.read_bytes().lower(), file
    assert [cli("status", "--filter", word, "--json").json["outputs"] for word in ("zebulon", "ticket2x")] == [0, 1]
    counted = cli("status", "--json").json
    assert (counted["labels"], counted["codes"]) == ({"ruling": 1}, {"UNAUTHORIZED_REFUND": 1})
    assert [served.case.record.id for served in work(queue_for(store))] == ["c2"]
    assert "purge  c1 of run  request 12" in cli("log").out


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
