"""The third store format. It adds tables and renames one column, and it calls no code of ours, which may change."""

import json
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
STEP_KINDS = ("system", "user", "assistant", "tool", "retrieval", "other")
REDACTED_KINDS = ("secret", "email", "iban", "card", "ip", "phone")


def _escaped(text: str) -> str:
    """As a column of text holds it."""
    return "".join(f"\x1a{ord(c):04x}" if c in "\x00\x1a" or "\ud800" <= c <= "\udfff" else c for c in text)


def _records(db: sa.Connection, *keys: bytes) -> Iterator[tuple[int, bool, dict[str, Any]]]:
    """The records that hold one of these keys, each after its run and whether it has steps, contexts or a pair."""
    page = sa.text(
        "SELECT id, run_id, evidence, record FROM outputs JOIN bodies ON output_id = id "
        "WHERE id > :last ORDER BY id LIMIT 200"
    )
    last = 0
    while rows := db.execute(page, {"last": last}).all():
        last = rows[-1].id
        for _, run_id, evidence, stored in rows:
            body = bytes(stored)
            if any(key in body for key in keys):
                yield run_id, evidence is not None, json.loads(body.decode("utf-8", "surrogatepass"))


def _listed(record: dict[str, Any], name: str) -> list[Any]:
    """The first format kept these among the unknown keys, where a value of any shape may stand."""
    value = record.get(name) or record.get("extras", {}).get(name)
    return value if isinstance(value, list) else []


def _facts(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    steps, contexts = _listed(record, "steps"), _listed(record, "contexts")
    if all(isinstance(step, dict) and step.get("kind") in STEP_KINDS for step in steps):
        for step in steps:
            yield "step", step["kind"]
            if step["kind"] in ("tool", "retrieval") and step.get("name"):
                yield "tool", _escaped(str(step["name"])[:500])
    if contexts and all(isinstance(each.get("text") if isinstance(each, dict) else each, str) for each in contexts):
        yield "context", ""


def _fill_from_records(db: sa.Connection, run_facts: sa.Table, redactions: sa.Table) -> None:
    facts, kinds = set[tuple[int, str, str]](), set[tuple[int, str]]()
    for run_id, has_evidence, record in _records(db, b'"steps":[', b'"contexts":[', b'"redacted":['):
        if has_evidence:
            facts.update((run_id, *fact) for fact in _facts(record))
        kinds.update((run_id, kind) for kind in record.get("redacted", ()) if kind in REDACTED_KINDS)
    op.bulk_insert(run_facts, [{"run_id": n, "kind": kind, "name": name, "value": ""} for n, kind, name in facts])
    op.bulk_insert(redactions, [{"run_id": n, "wanted": kind} for n, kind in kinds])


def _add_tombstones(db: sa.Connection) -> None:
    """Where a purge found its words is not known any more, so an input counts as erased if no output has kept it."""
    op.create_table("tombstones", sa.Column("digest", sa.LargeBinary(), primary_key=True), sqlite_with_rowid=False)
    db.exec_driver_sql(
        "INSERT INTO tombstones (digest) SELECT case_digest FROM outputs WHERE purged "
        "EXCEPT SELECT case_digest FROM outputs WHERE purged IS NULL UNION SELECT content FROM outputs WHERE purged"
    )


def _add_streams() -> None:
    def columns(kind: Any, *names: str, primary_key: bool = False) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False, primary_key=primary_key) for name in names]

    op.add_column("runs", sa.Column("stream", TEXT))
    op.add_column("imports", sa.Column("open_until", sa.Double()))
    op.create_table(
        "streams", *columns(TEXT, "name", primary_key=True), *columns(sa.BigInteger(), "refused", "late_spans")
    )
    op.create_table(
        "watched_sources",
        *columns(TEXT, "stream", primary_key=True),
        *columns(sa.LargeBinary(), "source", primary_key=True),
        *columns(sa.Double(), "began"),
        *columns(sa.BigInteger(), "records"),
        *columns(sa.Double(), "latest", "longest_gap"),
    )
    op.create_table(
        "watched_files",
        *columns(sa.LargeBinary(), "key", primary_key=True),
        *columns(TEXT, "stream"),
        *columns(sa.LargeBinary(), "source"),
        *columns(TEXT, "inode"),
        *columns(sa.BigInteger(), "offset", "line"),
        *columns(sa.LargeBinary(), "head", "tail"),
    )
    op.create_table(
        "traces",
        *columns(TEXT, "stream", "id", primary_key=True),
        *columns(sa.Double(), "arrived"),
        sa.Column("due", sa.Double()),
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), index=True),
        *columns(sa.LargeBinary(), "spans"),
    )
    waiting = sa.text("due IS NOT NULL")
    op.create_index("traces_due", "traces", ["due"], sqlite_where=waiting, postgresql_where=waiting)
    op.create_index("traces_by_arrival", "traces", ["arrived"])


def _add_alerts() -> None:
    def column(name: str, kind: Any, *more: Any, nullable: bool = False, **options: Any) -> sa.Column[Any]:
        return sa.Column(name, kind, *more, nullable=nullable, **options)

    op.add_column("outputs", sa.Column("shape_id", sa.Integer()))
    op.create_index("outputs_by_shape", "outputs", ["shape_id"])
    op.create_table(
        "shapes",
        column("id", sa.Integer(), primary_key=True),
        column("digest", sa.LargeBinary(), unique=True),
        column("marks", TEXT),
    )
    op.create_table(
        "signal_hours",
        column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        column("hour", sa.BigInteger(), primary_key=True),
        column("stamp", sa.BigInteger(), index=True),
        column("counts", sa.LargeBinary(), nullable=True),
    )
    op.create_table(
        "alerts",
        column("id", TEXT, primary_key=True),
        column("scope", TEXT),
        column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), nullable=True),
        column("body", sa.LargeBinary()),
        column("posted", sa.Boolean()),
    )
    op.create_table(
        "alert_acts",
        column("id", sa.Integer(), primary_key=True),
        column("alert_id", TEXT, sa.ForeignKey("alerts.id")),
        column("act", TEXT),
        column("reviewer", TEXT),
        column("time", sa.Double()),
        column("hour", sa.BigInteger()),
    )
    # The floor of the hour, whether a cast rounds or cuts off. Not every SQLite has floor().
    near = "CAST(moment / 3600 AS BIGINT)"
    op.execute(
        f"INSERT INTO signal_hours (run_id, hour, stamp) SELECT DISTINCT run_id, "
        f"{near} - CASE WHEN {near} * 3600 > moment THEN 1 ELSE 0 END, 1 FROM outputs WHERE moment IS NOT NULL"
    )


def _add_repeats() -> None:
    op.add_column("outputs", sa.Column("repeats", sa.Boolean()))
    op.execute(
        "UPDATE outputs SET repeats = TRUE WHERE id IN ("
        "SELECT id FROM outputs EXCEPT SELECT min(id) FROM outputs GROUP BY case_digest "
        "UNION SELECT output_id FROM slices WHERE name = 'conversation_id')"
    )
    where: dict[str, Any] = {"sqlite_where": sa.text("repeats = 1"), "postgresql_where": sa.text("repeats")}
    op.create_index("outputs_repeating", "outputs", ["family_id"], **where)


def upgrade() -> None:
    op.execute("ALTER TABLE tasks RENAME COLUMN bequeathed TO inherited_label")

    def of(table: str) -> sa.Column[int]:
        return sa.Column(
            f"{table}_id", sa.Integer(), sa.ForeignKey(f"{table}s.id"), primary_key=True, autoincrement=False
        )

    def keys(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, TEXT, primary_key=True) for name in names]

    def texts(*names: str) -> list[sa.Column[str]]:
        return [sa.Column(name, TEXT, nullable=False) for name in names]

    run_facts = op.create_table("run_facts", of("run"), *keys("kind", "name"), sa.Column("value", TEXT, nullable=False))
    op.create_table("files_read", *keys("version", "revision", "path"), sa.Column("digest", TEXT, nullable=False))
    redactions = op.create_table("redactions", of("run"), *keys("wanted"))
    op.create_table("refused_files", of("run"), *keys("path"))
    counts = (sa.Column(name, sa.Integer(), nullable=False) for name in ("cache_read", "cache_write", "cache_write_1h"))
    op.create_table("cached_tokens", of("output"), *counts)
    op.create_table("pending_purges", of("output"), sa.Column("renamed", sa.Boolean(), nullable=False))
    op.create_table(
        "second_opinions",
        of("output"),
        sa.Column("criterion_id", sa.Integer(), sa.ForeignKey("criteria.id"), primary_key=True),
        sa.Column("needed", sa.Integer(), nullable=False),
    )
    op.create_table("assignments", sa.Column("id", sa.Integer(), primary_key=True), *texts("reviewer", "filter"))
    op.create_table("saved_filters", *keys("name"), *texts("filter"))
    op.create_table("attachments", *keys("name"), sa.Column("content", sa.LargeBinary(), nullable=False))
    name = sa.Column("name", TEXT, sa.ForeignKey("attachments.name"), primary_key=True, index=True)
    op.create_table("attached", of("output"), name, sqlite_with_rowid=False)
    op.add_column("runs", sa.Column("importing", sa.Integer()))
    op.add_column("imports", sa.Column("owner", sa.LargeBinary()))
    number = sa.Column("number", sa.Integer(), primary_key=True)
    op.create_table("waiting_batches", of("import"), number, sa.Column("body", sa.LargeBinary(), nullable=False))
    op.add_column("journal", sa.Column("unfinished", sa.Boolean(), nullable=True))
    op.add_column("holds", sa.Column("touched", sa.Double(), nullable=True))
    op.add_column("shrink_steps", sa.Column("last_result", sa.LargeBinary(), nullable=True))
    op.add_column("trials", sa.Column("redacted", sa.Boolean(), nullable=True))
    _fill_from_records(op.get_bind(), run_facts, redactions)
    _add_tombstones(op.get_bind())
    _add_streams()
    _add_alerts()
    _add_repeats()
