"""The second store format. It only adds: SQLite cannot safely rebuild a table that others refer to."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

from evaldocket.rubrics.record import IMPORTED, Record
from evaldocket.rubrics.values import unpack
from evaldocket.store.engine import block_arrays, blocks, fulltext
from evaldocket.store.models import escape

revision = "2"
down_revision = "1"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _find_evidence(db: sa.Connection) -> None:
    """The first format kept steps, contexts and a second output among the unknown keys."""
    page = sa.text("SELECT output_id, record FROM bodies WHERE output_id > :last ORDER BY output_id LIMIT 200")
    fill = sa.text("UPDATE outputs SET evidence = :evidence, longer = :longer WHERE id = :id")
    last = 0
    while rows := db.execute(page, {"last": last}).all():
        for last, body in rows:
            if not any(key in body for key in (b'"steps":[', b'"contexts":[', b'"versus":{')):
                continue
            if evidence := (record := Record.from_body(unpack(body))).evidence():
                db.execute(fill, {"evidence": evidence, "longer": record.longer(), "id": last})


def _add_notes(db: sa.Connection) -> None:
    def key() -> sa.Column[int]:
        return sa.Column("id", sa.Integer(), primary_key=True)

    def link(name: str, table: str, *, nullable: bool = False, index: bool = True) -> sa.Column[int]:
        return sa.Column(name, sa.Integer(), sa.ForeignKey(f"{table}.id"), nullable=nullable, index=index)

    def columns(**kinds: Any) -> list[sa.Column[Any]]:
        return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]

    undoes = link("undoes_id", "tag_changes", nullable=True, index=False)
    op.create_table("tag_changes", key(), *columns(who=TEXT, time=sa.Double()), undoes)
    event = columns(reviewer=TEXT, tag=TEXT, added=sa.Boolean())
    op.create_table("tag_events", key(), link("change_id", "tag_changes"), link("output_id", "outputs"), *event)
    note = columns(reviewer=TEXT, text=TEXT, pointer=TEXT, time=sa.Double())
    op.create_table("notes", key(), link("output_id", "outputs"), *note, link("replaces_id", "notes", nullable=True))
    reading = columns(reviewer=TEXT, read=sa.Boolean(), time=sa.Double())
    op.create_table("readings", key(), link("output_id", "outputs"), *reading)
    task = link("criterion_id", "criteria", index=False), link("output_id", "outputs", index=False)
    op.create_table("picked", *task, sa.PrimaryKeyConstraint("criterion_id", "output_id"))
    _find_notes(db)


def _find_notes(db: sa.Connection) -> None:
    """The first format kept a record's tags and notes among the unknown keys."""
    page = sa.text("SELECT output_id, record FROM bodies WHERE output_id > :last ORDER BY output_id LIMIT 200")
    tag = sa.text("INSERT INTO tags (output_id, reviewer, tag) VALUES (:id, :reviewer, :tag) ON CONFLICT DO NOTHING")
    note = sa.text(
        "INSERT INTO notes (output_id, reviewer, text, pointer, time) VALUES (:id, :reviewer, :text, :pointer, 0)"
    )
    last = 0
    while rows := db.execute(page, {"last": last}).all():
        for last, body in rows:
            if b'"tags":[' in body or b'"notes":[' in body:
                record = Record.from_body(unpack(body))
                for name in record.tags:
                    db.execute(tag, {"id": last, "reviewer": IMPORTED, "tag": escape(name)})
                for each in record.notes:
                    db.execute(note, {"id": last} | {name: escape(text) for name, text in each._asdict().items()})


def _add_packets(db: sa.Connection) -> None:
    db.execute(sa.text("INSERT INTO settings (name, value) VALUES ('id', :id)"), {"id": secrets.token_hex(16)})
    op.create_table(
        "packets",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("token", TEXT, nullable=False, unique=True),
        sa.Column("reviewer", TEXT, nullable=False),
        *(sa.Column(name, sa.Double(), nullable=False) for name in ("created", "until")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("disputes", "blind")),
    )
    op.create_table(
        "holds",
        sa.Column("packet_id", sa.Integer(), sa.ForeignKey("packets.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), nullable=False),
        sa.Column("criterion_id", sa.Integer(), sa.ForeignKey("criteria.id"), nullable=False),
        sa.Column("state", TEXT, nullable=False),
        sa.Column("swapped", sa.Boolean(), nullable=False),
        sa.Column("ruling_id", sa.Integer(), nullable=True),
        sa.Column("stamp", sa.Double(), nullable=False),
        sa.Index("holds_by_task", "output_id", "criterion_id"),
    )


def _add_what_speeds_reading(db: sa.Connection) -> None:
    block = sa.text("(id / 4096)")
    standing = ["criterion_id", "label", "basis", "output_id", "open", "deferred", "votes"]
    partial: list[tuple[str, list[Any], str]] = [
        ("outputs_invalid", ["id"], "(sound AND stop IS NULL) IS FALSE"),
        ("outputs_with_gold", ["id"], "field_set_id IS NOT NULL"),
        ("outputs_by_moment", [block, "moment"], "moment IS NOT NULL"),
        ("outputs_by_latency", [block, "latency_us"], "latency_us IS NOT NULL"),
        ("grades_by_grader", ["grader", "output_id"], "criterion_id > 0"),
        ("tasks_unasked", ["criterion_id", "output_id", "stratum_id"], "stratum_id IS NULL"),
        ("tasks_touched", standing, "(NOT open OR deferred OR votes > 0)"),
        ("tasks_by_basis", ["basis", "output_id"], "basis IS NOT NULL"),
        ("tasks_by_criterion", ["criterion_id", "output_id"], "criterion_id > 0"),
    ]
    for name, columns, condition in partial:
        where = sa.text(condition)
        op.create_index(name, name.partition("_")[0], columns, sqlite_where=where, postgresql_where=where)
    op.create_index("findings_by_property", "findings", ["property_id", "output_id"])
    op.create_table(
        "blocks",
        *(sa.Column(name, sa.Integer(), primary_key=True) for name in ("number", "criterion_id")),
        sa.Column("run_id", sa.Integer(), sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    for number in blocks.missing(db):
        block_arrays.keep(db, number)


def upgrade() -> None:
    op.add_column("votes", sa.Column("swapped", sa.Boolean(), nullable=True))
    op.add_column("outputs", sa.Column("evidence", sa.LargeBinary(), nullable=True))
    op.add_column("outputs", sa.Column("longer", TEXT, nullable=True))
    for name in ("tokens_in", "tokens_out"):
        op.add_column("outputs", sa.Column(name, sa.BigInteger(), nullable=True))
    metered = sa.text("tokens_in IS NOT NULL")
    covered = ["id", "run_id", "tokens_in", "tokens_out"]
    op.create_index("outputs_metered", "outputs", covered, sqlite_where=metered, postgresql_where=metered)
    op.add_column("findings", sa.Column("marks", sa.LargeBinary(), nullable=True))
    op.add_column("tasks", sa.Column("bequeathed", TEXT, nullable=True))
    _find_evidence(op.get_bind())
    fulltext.rebuild(op.get_bind())  # What a word is has changed, and more of a record is searched.
    _add_notes(op.get_bind())
    _add_packets(op.get_bind())
    op.add_column("shrinks", sa.Column("cause", sa.LargeBinary(), nullable=True))
    op.create_table(
        "covered",
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), primary_key=True),
        sa.Column("decision_id", sa.Integer(), sa.ForeignKey("decisions.id"), primary_key=True),
    )
    op.create_table("retired", sa.Column("grader", TEXT, nullable=False), sa.PrimaryKeyConstraint("grader"))
    op.create_table(
        "step_marks",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("output_id", sa.Integer(), sa.ForeignKey("outputs.id"), nullable=False, index=True),
        *(sa.Column(name, TEXT, nullable=False) for name in ("reviewer", "pointer", "kind", "tool")),
        sa.Column("time", sa.Double(), nullable=False),
    )
    op.create_table(
        "panels",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("definition", sa.LargeBinary(), nullable=False),
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "grader_examples",
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("grader", "case_digest"),
    )
    _add_what_speeds_reading(op.get_bind())
