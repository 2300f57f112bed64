"""The second store format. It only adds: SQLite cannot safely rebuild a table that others refer to."""

from dataclasses import replace

import sqlalchemy as sa
from alembic import op

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import unpack
from evaldocket.store.engine import fulltext

revision = "2"
down_revision = "1"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _find_evidence(db: sa.Connection) -> None:
    """The first format kept steps, contexts and a second output among the unknown keys, and did not index them."""
    page = sa.text("SELECT output_id, record FROM bodies WHERE output_id > :last ORDER BY output_id LIMIT 200")
    fill = sa.text("UPDATE outputs SET evidence = :evidence, longer = :longer WHERE id = :id")
    last = 0
    while rows := db.execute(page, {"last": last}).all():
        for last, body in rows:
            if not any(key in body for key in (b'"steps":[', b'"contexts":[', b'"versus":{')):
                continue
            if evidence := (record := Record.from_body(unpack(body))).evidence():
                db.execute(fill, {"evidence": evidence, "longer": record.longer(), "id": last})
                fulltext.forget(db, [(last, fulltext.words_of(replace(record, steps=[], contexts=[], versus=None)))])
                fulltext.index(db, [(last, fulltext.words_of(record))])


def upgrade() -> None:
    op.add_column("votes", sa.Column("swapped", sa.Boolean(), nullable=True))
    op.add_column("outputs", sa.Column("evidence", sa.LargeBinary(), nullable=True))
    op.add_column("outputs", sa.Column("longer", TEXT, nullable=True))
    _find_evidence(op.get_bind())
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
