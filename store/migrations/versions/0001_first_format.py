"""The first store format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table("aside", sa.Column("reviewer", TEXT, nullable=False), sa.PrimaryKeyConstraint("reviewer"))
    op.create_table(
        "cases",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("family_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_cases_family_id", "cases", ["family_id"], unique=False)
    op.create_table(
        "criteria",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("version", TEXT, nullable=False),
        sa.Column("is_finding", sa.Boolean(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "family_names",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("family_id", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_family_names_family_id", "family_names", ["family_id"], unique=False)
    op.create_table(
        "field_sets",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "imports",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("sources", TEXT, nullable=False),
        sa.Column("started", sa.Double(), nullable=False),
        sa.Column("complete", sa.Boolean(), nullable=False),
        sa.Column("finished_by", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("fingerprint"),
    )
    op.create_table(
        "journal",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("who", TEXT, nullable=False),
        sa.Column("act", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("reason", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "properties",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "rubrics",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("checks_digest", TEXT, nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "settings",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "splits",
        sa.Column("family_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("split", TEXT, nullable=False),
        sa.Column("seen", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("family_id"),
    )
    op.create_table(
        "trials",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("target", TEXT, nullable=False),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=True),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("trials_by_input", "trials", ["case_digest", "target", "number"], unique=False)
    op.create_table(
        "field_counts",
        sa.Column("set_id", sa.Integer(), nullable=False),
        sa.Column("field", TEXT, nullable=False),
        sa.Column("hits", sa.Integer(), nullable=False),
        sa.Column("leaves", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["set_id"],
            ["field_sets.id"],
        ),
        sa.PrimaryKeyConstraint("set_id", "field"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("rubric_id", sa.Integer(), nullable=True),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("rechecking", sa.Boolean(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("sealed", sa.Boolean(), nullable=False),
        sa.Column("details", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["rubric_id"],
            ["rubrics.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "calls",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("calls_by_run", "calls", ["run_id", "id"], unique=False)
    op.create_table(
        "outputs",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("import_id", sa.Integer(), nullable=False),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("family_id", sa.Integer(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("sound", sa.Boolean(), nullable=False),
        sa.Column("purged", sa.Boolean(), nullable=True),
        sa.Column("split", TEXT, nullable=True),
        sa.Column("field_set_id", sa.Integer(), nullable=True),
        sa.Column("repaired_valid", sa.Boolean(), nullable=True),
        sa.Column("stop", TEXT, nullable=True),
        sa.Column("invalid_request", sa.Boolean(), nullable=False),
        sa.Column("gold_key", sa.Integer(), nullable=True),
        sa.Column("moment", sa.Double(), nullable=True),
        sa.Column("latency_us", sa.BigInteger(), nullable=True),
        sa.Column("cold", sa.Boolean(), nullable=True),
        sa.Column("retries", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["import_id"],
            ["imports.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name", "run_id", "attempt"),
    )
    op.create_index("outputs_by_family", "outputs", ["family_id", "content"], unique=False)
    op.create_index(
        "outputs_by_fields",
        "outputs",
        ["field_set_id", "id"],
        unique=False,
        sqlite_where=sa.text("field_set_id IS NOT NULL"),
        postgresql_where=sa.text("field_set_id IS NOT NULL"),
    )
    op.create_index("outputs_by_run", "outputs", ["run_id", "id"], unique=False)
    op.create_index(
        "outputs_by_split",
        "outputs",
        ["split", "id"],
        unique=False,
        sqlite_where=sa.text("split IS NOT NULL"),
        postgresql_where=sa.text("split IS NOT NULL"),
    )
    op.create_index(
        "outputs_cold",
        "outputs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("cold = 1"),
        postgresql_where=sa.text("cold"),
    )
    op.create_index(
        "outputs_invalid_request",
        "outputs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("invalid_request = 1"),
        postgresql_where=sa.text("invalid_request"),
    )
    op.create_index(
        "outputs_repaired",
        "outputs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("repaired_valid = 1"),
        postgresql_where=sa.text("repaired_valid"),
    )
    op.create_index(
        "outputs_retried",
        "outputs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("retries IS NOT NULL"),
        postgresql_where=sa.text("retries IS NOT NULL"),
    )
    op.create_index(
        "outputs_stopped",
        "outputs",
        ["id"],
        unique=False,
        sqlite_where=sa.text("stop IS NOT NULL"),
        postgresql_where=sa.text("stop IS NOT NULL"),
    )
    op.create_table(
        "run_criteria",
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("current", sa.Boolean(), nullable=False),
        sa.Column("asked", sa.Boolean(), nullable=False),
        sa.Column("lead", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("run_id", "criterion_id"),
    )
    op.create_table(
        "strata",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("import_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=True),
        sa.Column("kind", sa.LargeBinary(), nullable=False),
        sa.Column("inherited", sa.Boolean(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["import_id"],
            ["imports.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_strata_run_id", "strata", ["run_id"], unique=False)
    op.create_table(
        "bodies",
        sa.Column("output_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("repaired", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("output_id"),
    )
    op.create_table(
        "findings",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False),
        sa.Column("property_id", sa.Integer(), nullable=False),
        sa.Column("code", TEXT, nullable=False),
        sa.Column("severity", TEXT, nullable=False),
        sa.Column("pointer", TEXT, nullable=False),
        sa.Column("message", TEXT, nullable=False),
        sa.Column("character", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["property_id"],
            ["properties.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "place"),
        sqlite_with_rowid=False,
    )
    op.create_index("findings_by_code", "findings", ["code", "output_id"], unique=False)
    op.create_index("findings_by_severity", "findings", ["severity", "output_id"], unique=False)
    op.create_table(
        "gold_edits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("before", sa.LargeBinary(), nullable=False),
        sa.Column("after", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_gold_edits_output_id", "gold_edits", ["output_id"], unique=False)
    op.create_table(
        "grades",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=False),
        sa.Column("grader", TEXT, nullable=False),
        sa.Column("verdict", TEXT, nullable=False),
        sa.Column("written", TEXT, nullable=False),
        sa.Column("reason", TEXT, nullable=False),
        sa.Column("extras", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "criterion_id", "grader"),
        sqlite_with_rowid=False,
    )
    op.create_index("grades_by_verdict", "grades", ["verdict", "output_id"], unique=False)
    op.create_table(
        "imported_steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run_id"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run_id", "name", "attempt"),
    )
    op.create_index("ix_imported_steps_output_id", "imported_steps", ["output_id"], unique=False)
    op.create_table(
        "leases",
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("reviewer"),
    )
    op.create_table(
        "shrinks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("code", TEXT, nullable=False),
        sa.Column("pointer", TEXT, nullable=False),
        sa.Column("property_id", sa.Integer(), nullable=False),
        sa.Column("source", TEXT, nullable=False),
        sa.Column("versions", sa.LargeBinary(), nullable=False),
        sa.Column("confirmed_by_replay", sa.Boolean(), nullable=True),
        sa.Column("result_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["property_id"],
            ["properties.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_index("ix_shrinks_output_id", "shrinks", ["output_id"], unique=False)
    op.create_table(
        "slices",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("value", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "name"),
        sqlite_with_rowid=False,
    )
    op.create_index("slices_by_value", "slices", ["name", "value", "output_id"], unique=False)
    op.create_table(
        "tags",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("tag", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "reviewer", "tag"),
        sqlite_with_rowid=False,
    )
    op.create_index("tags_by_name", "tags", ["tag", "output_id"], unique=False)
    op.create_table(
        "tasks",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=False),
        sa.Column("stratum_id", sa.Integer(), nullable=True),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("needed", sa.Integer(), nullable=False),
        sa.Column("votes", sa.Integer(), nullable=False),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("deferred", sa.Boolean(), nullable=False),
        sa.Column("disputed", sa.Boolean(), nullable=False),
        sa.Column("label", TEXT, nullable=True),
        sa.Column("basis", TEXT, nullable=True),
        sa.Column("source_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["stratum_id"],
            ["strata.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "criterion_id"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "tasks_by_label",
        "tasks",
        ["label", "output_id"],
        unique=False,
        sqlite_where=sa.text("label IS NOT NULL"),
        postgresql_where=sa.text("label IS NOT NULL"),
    )
    op.create_index(
        "tasks_by_source",
        "tasks",
        ["source_id"],
        unique=False,
        sqlite_where=sa.text("source_id IS NOT NULL"),
        postgresql_where=sa.text("source_id IS NOT NULL"),
    )
    op.create_index(
        "tasks_deferred",
        "tasks",
        ["output_id"],
        unique=False,
        sqlite_where=sa.text("deferred = 1"),
        postgresql_where=sa.text("deferred"),
    )
    op.create_index(
        "tasks_disputed",
        "tasks",
        ["output_id"],
        unique=False,
        sqlite_where=sa.text("disputed = 1"),
        postgresql_where=sa.text("disputed"),
    )
    op.create_index("tasks_in_order", "tasks", ["stratum_id", "open", "position"], unique=False)
    op.create_index(
        "tasks_labelled",
        "tasks",
        ["output_id"],
        unique=False,
        sqlite_where=sa.text("label IS NOT NULL"),
        postgresql_where=sa.text("label IS NOT NULL"),
    )
    op.create_index(
        "tasks_ruled",
        "tasks",
        ["position"],
        unique=False,
        sqlite_where=sa.text("basis = 'ruling'"),
        postgresql_where=sa.text("basis = 'ruling'"),
    )
    op.create_table(
        "votes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("act", TEXT, nullable=False),
        sa.Column("verdict", TEXT, nullable=True),
        sa.Column("note", TEXT, nullable=False),
        sa.Column("blind", sa.Boolean(), nullable=True),
        sa.Column("seconds", sa.Double(), nullable=True),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("about_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["about_id"],
            ["votes.id"],
        ),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_votes_output_id", "votes", ["output_id"], unique=False)
    op.create_index(
        "votes_by_subject",
        "votes",
        ["about_id"],
        unique=False,
        sqlite_where=sa.text("about_id IS NOT NULL"),
        postgresql_where=sa.text("about_id IS NOT NULL"),
    )
    op.create_table(
        "answers",
        sa.Column("output_id", sa.Integer(), nullable=False),
        sa.Column("criterion_id", sa.Integer(), nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("vote_id", sa.Integer(), nullable=False),
        sa.Column("verdict", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["criterion_id"],
            ["criteria.id"],
        ),
        sa.ForeignKeyConstraint(
            ["output_id"],
            ["outputs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["vote_id"],
            ["votes.id"],
        ),
        sa.PrimaryKeyConstraint("output_id", "criterion_id", "reviewer"),
        sqlite_with_rowid=False,
    )
    op.create_index("answers_by_reviewer", "answers", ["reviewer", "vote_id"], unique=False)
    op.create_index(
        "answers_deferred",
        "answers",
        ["reviewer", "vote_id"],
        unique=False,
        sqlite_where=sa.text("verdict IS NULL"),
        postgresql_where=sa.text("verdict IS NULL"),
    )
    op.create_table(
        "shrink_steps",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("shrink_id", sa.Integer(), nullable=False),
        sa.Column("parent_id", sa.Integer(), nullable=True),
        sa.Column("case_digest", sa.LargeBinary(), nullable=False),
        sa.Column("input", sa.LargeBinary(), nullable=False),
        sa.Column("cut", TEXT, nullable=False),
        sa.Column("accepted", sa.Boolean(), nullable=False),
        sa.Column("domain", TEXT, nullable=False),
        sa.Column("objection", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["parent_id"],
            ["shrink_steps.id"],
        ),
        sa.ForeignKeyConstraint(
            ["shrink_id"],
            ["shrinks.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_shrink_steps_shrink_id", "shrink_steps", ["shrink_id"], unique=False)
    op.create_table(
        "steps",
        sa.Column("vote_id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("replaced_id", sa.Integer(), nullable=True),
        sa.Column("undone", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["replaced_id"],
            ["votes.id"],
        ),
        sa.ForeignKeyConstraint(
            ["vote_id"],
            ["votes.id"],
        ),
        sa.PrimaryKeyConstraint("vote_id"),
    )
    op.create_index("steps_in_order", "steps", ["reviewer", "undone", "vote_id"], unique=False)
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("shrink_id", sa.Integer(), nullable=False),
        sa.Column("step_id", sa.Integer(), nullable=False),
        sa.Column("reviewer", TEXT, nullable=False),
        sa.Column("act", TEXT, nullable=False),
        sa.Column("explanation", TEXT, nullable=False),
        sa.Column("excuse", TEXT, nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("about_id", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(
            ["about_id"],
            ["decisions.id"],
        ),
        sa.ForeignKeyConstraint(
            ["shrink_id"],
            ["shrinks.id"],
        ),
        sa.ForeignKeyConstraint(
            ["step_id"],
            ["shrink_steps.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_decisions_shrink_id", "decisions", ["shrink_id"], unique=False)
    op.create_table(
        "step_trials",
        sa.Column("step_id", sa.Integer(), nullable=False),
        sa.Column("trial_id", sa.Integer(), nullable=False),
        sa.Column("hit", sa.Boolean(), nullable=True),
        sa.Column("fresh", sa.Boolean(), nullable=False),
        sa.Column("findings", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["step_id"],
            ["shrink_steps.id"],
        ),
        sa.ForeignKeyConstraint(
            ["trial_id"],
            ["trials.id"],
        ),
        sa.PrimaryKeyConstraint("step_id", "trial_id"),
    )

    # The search index is the one thing that each database spells its own way.
    if op.get_bind().dialect.name == "sqlite":
        op.execute("CREATE VIRTUAL TABLE search USING fts5(words, content='', columnsize=0, tokenize='ascii')")
    else:
        op.execute("CREATE TABLE search (output_id INTEGER NOT NULL REFERENCES outputs (id), words TSVECTOR NOT NULL)")
        op.execute("CREATE INDEX search_by_word ON search USING gin (words)")
        op.execute("CREATE INDEX search_by_output ON search (output_id)")
