import io
import json

import pytest
from sqlalchemy import Boolean, LargeBinary, func, insert, select, text, update

from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import pack, unpack
from evaldocket.store.erase import purge
from evaldocket.store.models import AnyText, calls, metadata, outputs
from tests.support import REFUND, cast, fill, queue_for, refund, rule, simulated_target, unauthorized, work, write_lines

# Every other column of text or bytes gets a marker, so a new one must be purged, or be listed here with its reason.
DIGESTS = {"digest", "checks_digest", "case_digest", "content", "evidence", "fingerprint", "definition", "token"}
DIGESTS |= {"run_facts.value", "files_read.version", "files_read.revision", "attachments.name", "attached.name"}
DIGESTS |= {"watched_files.key", "alerts.id", "alert_id", "watched_files.head", "watched_files.tail"}
OUR_WORDS = {
    *("act", "basis", "split", "severity", "state", "domain", "source", "stop", "longer"),
    *("settings.name", "settings.value", "step_marks.kind", "run_facts.kind"),
}
TEAMS_NAMES = {
    *(
        "reviewer",
        "who",
        "grader",
        "lead",
        "code",
        "verdict",
        "label",
        "inherited_label",
        "runs.name",
        "shrinks.versions",
        "shrink_steps.last_result",
    ),
    *("rubrics.name", "rubrics.body", "properties.body", "criteria.version", "panels.body"),
    *("stream", "streams.name", "alerts.scope"),
}
PATTERNS = {"redactions.wanted"}  # One that spells out a value is never stored.
NUMBERS = {"blocks.body", "imports.owner", "watched_files.inode"}
# The real rows that the test writes first put the marker in these.
PLANTED_BY_USE = {"criteria.name", "criteria.body", "strata.kind", "runs.details", "field_counts.field"}
PLANTED_BY_USE |= {"shapes.marks", "signal_hours.counts", "alerts.body"}  # By the tests of alerts.
PLANTED_BY_USE |= {"waiting_batches.body"}  # By the tests of large imports.
RECORDS = {"bodies.record", "calls.request"}


def columns():
    listed = DIGESTS | OUR_WORDS | TEAMS_NAMES | NUMBERS | PATTERNS | PLANTED_BY_USE
    every = (column for table in metadata.sorted_tables for column in table.c)
    return [c for c in every if isinstance(c.type, AnyText | LargeBinary) and not {c.name, str(c)} & listed]


def add_a_row(db, table):
    def some(column):
        if column.foreign_keys:
            return db.scalar(select(func.min(next(iter(column.foreign_keys)).column)))
        return {AnyText: "x", LargeBinary: pack({}), Boolean: False}.get(type(column.type), 1)

    needed = [c for c in table.c if (not c.nullable or c.name == "output_id") and c is not table.autoincrement_column]
    db.execute(insert(table), {column.name: some(column) for column in needed})


def everything(store, folder):
    if store.engine.dialect.name == "sqlite":
        return b"".join(file.read_bytes() for file in folder.glob("*.db*")).decode("latin-1").lower()
    with store.read() as db:
        rows = [db.execute(text(f"SELECT * FROM {name}")).all() for name in [*metadata.tables, "search", "pg_stats"]]
    return repr(rows).lower()


def test_a_marker_in_every_column_is_found_and_then_is_nowhere(cli, store, tmp_path):
    stray = json.dumps(json.loads(refund(1)["output"]) | {"Zqjane": 1})
    fill(store, [refund(1, output=stray, family="Zqjane"), refund(2, grade="pass", gold={"Zqjane": 1})])
    target = simulated_target(tmp_path)
    cli("run", "--rubric", REFUND, "--target", target, "--run", "next", "--from-run", "run", "--filter", "Zqjane")
    with store.write() as db:
        wanted = {column.table.name for column in columns()} | {"tag_changes"}
        for table in metadata.sorted_tables:
            if table.name in wanted and not db.execute(select(table).limit(1)).first():
                add_a_row(db, table)
        for number, column in enumerate(columns()):
            row = db.execute(select(column.table).order_by(*column.table.primary_key)).first()._asdict()
            if column.table.name == "slices" and column.name == "value":
                row = db.execute(select(column.table).where(column.table.c.name != "origin")).first()._asdict()
            marker = f"Zqjane Zq{number}x"
            if str(column) in RECORDS:
                marker = pack({"input": 1, "output": 1} | unpack(row[column.name]) | {"provenance": marker})
            elif isinstance(column.type, LargeBinary):
                marker = pack([marker])
            this = [key == row[key.name] for key in column.table.primary_key]
            db.execute(update(column.table).where(*this).values({column: marker}))
    with store.read() as db:
        plans = {str(column): purge.plan(db, Filter.parse(f"Zq{n}x"), tmp_path) for n, column in enumerate(columns())}
    assert [name for name, plan in plans.items() if not (plan.ids or plan.edits)] == []
    assert "zqjane" in everything(store, tmp_path)
    assert cli("purge", "--filter", "zqjane", "--yes", "--reason", "Zqjane asked").err == ""
    assert "zqjane" not in everything(store, tmp_path)


def test_purge_shows_matches_asks_and_keeps_the_label(cli, store, tmp_path, monkeypatch):
    secret = unauthorized(1, "Ask the manager of Zebulon.", grade="pass", customer="Zebulon") | {"id": "zebulon-1"}
    fill(store, [secret, refund(2, slices={"city": "Zebulonia"})])
    cast(store, "zebulon-1", "a", "fail", "Zebulon lies")
    rule(store, "zebulon-1", "fail", reason="Zebulon again")
    monkeypatch.setattr("sys.stdin", io.StringIO("no\n"))
    asked = cli("purge", "--filter", "zebulon", code=2).err
    assert "zebulon-1 of run, input: …" in asked and "Ask the manager of Zebulon." in asked
    assert "stay, such as Zebulonia" in asked and "Nothing was erased" in asked
    cli("purge", "--filter", "zebulon", "--yes", "--reason", "request 12")
    again = cli("import", write_lines("again.jsonl", [secret]), "--run", "run", "--rubric", REFUND)
    assert "Nothing new" in again.out
    cli("recheck", "--rubric", REFUND)
    cli("backup", "copy.db")
    assert "zebulon" not in everything(store, tmp_path).replace("zebulonia", "")
    counted = cli("status", "--json").json
    assert (counted["labels"], counted["codes"]) == ({"ruling": 1}, {"UNAUTHORIZED_REFUND": 1})
    assert [served.case.record.id for served in work(queue_for(store))] == ["c2"]
    assert "purge  (purged) of run  request 12" in cli("log").out


@pytest.mark.parametrize("database", ["sqlite"])
def test_purge_takes_nobody_else_and_says_what_it_leaves(cli, store):
    said = {
        "ram": "मेरा नाम राम है",
        "rima": "मेरा नाम रीमा है",
        "le": "Lê Minh",
        "plain": "Le Minh",
        "path": "CORP\\bsmith",
    }
    records = [{"id": f"id{name}", "input": words, "output": "ok"} for name, words in said.items()]
    fill(store, records, "one", rubric=None)
    fill(store, records[:1], "Minh", rubric=None)
    with store.write() as db:
        db.execute(insert(calls), [{"run_id": 1, "request": pack(record | {"id": "x"})} for record in records[:2]])

    def purged(filter):
        warned = cli("purge", "--filter", filter, "--yes").err
        with store.read() as db:
            gone = list(db.scalars(select(outputs.c.id).where(outputs.c.purged).order_by(outputs.c.id)))
            return gone, db.scalar(select(func.count()).select_from(calls)), warned

    assert purged("smith")[:2] == purged("input")[:2] == ([], 2)
    gone, pending, warned = purged("राम run:one")
    assert (gone, pending) == ([1], 1) and "stay in 1 case that the rest of the filter leaves out" in warned
    assert purged("Lê")[0] == [1, 3]
    gone, _, warned = purged("minh")
    assert gone == [1, 3, 4] and "stay in a run's name" in warned
    assert purged("id:idrima")[:2] == ([1, 2, 3, 4], 0)
