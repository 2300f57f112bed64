"""The second store format. It only adds: SQLite cannot safely rebuild a table that others refer to."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("retired", sa.Column("grader", TEXT, nullable=False), sa.PrimaryKeyConstraint("grader"))
    op.create_table(
        "grader_examples",
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("grader", "case_digest"),
    )
