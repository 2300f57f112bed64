"""The tables, as SQLModel classes. Bodies are packed JSON in bytes, and times are seconds since 1970.

History (`votes`, `decisions`, `gold_edits`, `journal`) is only ever appended to. `answers`, `steps` and `tasks` are
derived from it in the same transaction, so that nothing on screen needs a scan.
"""

import re
from typing import Any

from sqlalchemy import (
    BigInteger,
    Dialect,
    Double,
    Index,
    Table,
    Text,
    TextClause,
    TypeDecorator,
    UniqueConstraint,
    text,
)
from sqlalchemy.orm import registry
from sqlmodel import Field, SQLModel

INDEXED_TOGETHER = 4096  # Outputs, in the indexes of times and latencies.
CLUSTERED: dict[str, Any] = {"sqlite_with_rowid": False}
# Spelled so that SQLite does not prefer its index to the smaller ones on `stop` and `repaired_valid`.
NOT_VALID = "(sound AND stop IS NULL) IS FALSE"
TOUCHED = "(NOT open OR deferred OR votes > 0)"  # A task that has a label, or was passed over.

# PostgreSQL refuses NUL and SQLite's driver half a surrogate pair. Each becomes U+001A and four hex digits.
_UNSTORABLE = re.compile("[\x00\x1a\ud800-\udfff]")
_ESCAPED = re.compile("\x1a([0-9a-f]{4})")


def escape(text: str | None) -> str | None:
    if text is None or text.isprintable():
        return text
    return _UNSTORABLE.sub(lambda found: f"\x1a{ord(found[0]):04x}", text)


def unescape(text: str | None) -> str | None:
    if text is None or "\x1a" not in text:
        return text
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), text)


class AnyText(TypeDecorator[str]):
    """A text column that holds any Python string."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Text:
        return Text(collation="C" if dialect.name == "postgresql" else None)  # So that both databases sort alike.

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return escape(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return unescape(value)


def index_where(name: str, condition: str, *columns: str | TextClause) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), info={"where": condition})


def flag_index(name: str, flag: str, *columns: str) -> Index:
    # SQLite uses a partial index only if the query spells the condition the same way, and SQLAlchemy writes "= 1".
    return Index(name, *columns, sqlite_where=text(f"{flag} = 1"), info={"where": flag})


def range_index(name: str, column: str) -> Index:
    return index_where(name, f"{column} IS NOT NULL", text(f"(id / {INDEXED_TOGETHER})"), column)


def declare_for_postgres() -> None:
    """Naming the dialect in an index would load it, which every start on SQLite would wait for."""
    for index in (index for table in metadata.tables.values() for index in table.indexes if index.info):
        index.dialect_options["postgresql"]["where"] = text(index.info["where"])


def any_text(**options: Any) -> Any:
    return Field(sa_type=AnyText, **options)


class Row(SQLModel, registry=registry()):
    """The base of every table. It has its own registry, so a user's SQLModel tables may have the same names."""

    model_config = {"defer_build": True}

    def __init_subclass__(cls, **options: Any) -> None:
        """No query uses the ORM, and mapping every class for it would take a tenth of a start. See `_table`."""
        super().__init_subclass__(**options)
        cls.__abstract__ = True


metadata = Row.metadata


# The store as a whole, its runs, and the rubrics and graders that they refer to.


class Setting(Row, table=True):
    __tablename__ = "settings"
    name: str = any_text(primary_key=True)
    value: str = any_text()


class Entry(Row, table=True):
    """Something that was done to the store as a whole, such as a backup or a purge."""

    __tablename__ = "journal"
    id: int = Field(primary_key=True)
    time: float = Field(sa_type=Double)
    who: str = any_text()
    act: str = any_text()
    subject: str = any_text()
    reason: str = any_text()
    unfinished: bool | None = None  # A purge or a deletion whose text may still be in the database's files.


class RubricVersion(Row, table=True):
    __tablename__ = "rubrics"
    id: int = Field(primary_key=True)
    digest: str = any_text(unique=True)
    checks_digest: str = any_text()
    name: str = any_text()
    body: bytes


class PropertyVersion(Row, table=True):
    __tablename__ = "properties"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)
    body: bytes


class CriterionVersion(Row, table=True):
    """A question as it was asked. A finding is one too, named finding:CODE:POINTER."""

    __tablename__ = "criteria"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)
    name: str = any_text()
    version: str = any_text()
    is_finding: bool
    body: bytes


class Run(Row, table=True):
    __tablename__ = "runs"
    id: int = Field(primary_key=True)
    name: str = any_text(unique=True)
    rubric_id: int | None = Field(foreign_key="rubrics.id")
    created: float = Field(sa_type=Double)
    rechecking: bool = False
    closed: bool = False  # Out of the queue.
    sealed: bool = False  # Its new families go into the holdout.
    details: bytes | None  # For a run made here: its target, settings, tool versions and source of inputs.
    stream: str | None = any_text()  # For a day that a watch wrote.
    importing: int | None = None  # The import that may yet take it back. Until then it is hidden, under another name.


class RunCriterion(Row, table=True):
    """A criterion that a run has, or had until its rubric changed."""

    __tablename__ = "run_criteria"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    place: int
    current: bool  # No newer version of it is in this run.
    asked: bool  # A log's criterion is kept but not asked where the rubric has its own.
    lead: str | None = any_text()  # The grader whose verdicts the queue samples by: the first one met.


class Import(Row, table=True):
    __tablename__ = "imports"
    id: int = Field(primary_key=True)
    fingerprint: bytes = Field(unique=True)
    sources: str = any_text()
    started: float = Field(sa_type=Double)
    complete: bool = False
    finished_by: int | None = None  # A later import that holds all of its outputs, and so completes it.
    open_until: float | None = Field(sa_type=Double)  # A watch may add to it until then, so the queue leaves it.
    owner: bytes | None = None  # Names the lock that its process holds, while it has hidden runs or batches that wait.


class WaitingBatch(Row, table=True):
    """Checked records that an import will write once it has accepted its last. Only its own process reads them."""

    __tablename__ = "waiting_batches"
    import_id: int = Field(primary_key=True, foreign_key="imports.id")
    number: int = Field(primary_key=True)
    body: bytes


class Call(Row, table=True):
    """A call that a run has yet to make, or whose reply is not yet checked. It goes once it is an output."""

    __tablename__ = "calls"
    __table_args__ = (Index("calls_by_run", "run_id", "id"),)
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id")
    request: bytes
    reply: bytes | None


class Retired(Row, table=True):
    """A version of a grader whose grades are kept, but left out of reports and the gate."""

    __tablename__ = "retired"

    grader: str = any_text(primary_key=True)


class GraderExample(Row, table=True):
    """An input that a version of a grader was shown with its answer."""

    __tablename__ = "grader_examples"

    grader: str = any_text(primary_key=True)
    case_digest: bytes = Field(primary_key=True)


class Panel(Row, table=True):
    """A version of a grader that was fitted on labels."""

    __tablename__ = "panels"
    id: int = Field(primary_key=True)
    definition: bytes  # Digest of its name, criterion, members and the agreement asked of it.
    grader: str = any_text()
    body: bytes


class RunFact(Row, table=True):
    """What a run's outputs and checks were seen to use: a kind of step, a tool's name, or a file with its hash."""

    __tablename__ = "run_facts"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    kind: str = any_text(primary_key=True)
    name: str = any_text(primary_key=True)
    value: str = any_text()


class FileRead(Row, table=True):
    """A project file that one version of a target or grader read, with its hash. A revision is one state of them."""

    __tablename__ = "files_read"
    version: str = any_text(primary_key=True)
    revision: str = any_text(primary_key=True)
    path: str = any_text(primary_key=True)
    digest: str = any_text()


class Redaction(Row, table=True):
    """A kind of personal data, or a pattern, that is kept out of all that is written about a run."""

    __tablename__ = "redactions"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    wanted: str = any_text(primary_key=True)


class RefusedFile(Row, table=True):
    """A file in which an import into this run saved the lines that it refused."""

    __tablename__ = "refused_files"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    path: str = any_text(primary_key=True)


# What a watch must remember.


class Stream(Row, table=True):
    __tablename__ = "streams"
    name: str = any_text(primary_key=True)
    refused: int = Field(sa_type=BigInteger)
    late_spans: int = Field(sa_type=BigInteger)


class WatchedSource(Row, table=True):
    __tablename__ = "watched_sources"
    stream: str = any_text(primary_key=True)
    source: bytes = Field(primary_key=True)  # Digest of its path.
    began: float = Field(sa_type=Double)
    records: int = Field(sa_type=BigInteger)
    latest: float = Field(sa_type=Double)
    longest_gap: float = Field(sa_type=Double)


class WatchedFile(Row, table=True):
    """How far a file has been read."""

    __tablename__ = "watched_files"
    key: bytes = Field(primary_key=True)
    stream: str = any_text()
    source: bytes
    inode: str = any_text()
    offset: int = Field(sa_type=BigInteger)
    line: int = Field(sa_type=BigInteger)
    head: bytes
    tail: bytes


class Trace(Row, table=True):
    """The spans of a trace that is not an output yet, or has been one for under an hour."""

    __tablename__ = "traces"
    __table_args__ = (index_where("traces_due", "due IS NOT NULL", "due"), Index("traces_by_arrival", "arrived"))
    stream: str = any_text(primary_key=True)
    id: str = any_text(primary_key=True)
    arrived: float = Field(sa_type=Double)
    due: float | None = Field(sa_type=Double)
    output_id: int | None = Field(foreign_key="outputs.id", index=True)
    spans: bytes


# Outputs, and what came with them or was found in them.


class Case(Row, table=True):
    """One input, by the digest of its canonical JSON. A family's id is that of its first output."""

    __tablename__ = "cases"
    __table_args__ = (CLUSTERED,)
    digest: bytes = Field(primary_key=True)
    family_id: int = Field(index=True)


class FamilyName(Row, table=True):
    __tablename__ = "family_names"
    __table_args__ = (CLUSTERED,)
    name: str = any_text(primary_key=True)
    family_id: int = Field(index=True)


class Split(Row, table=True):
    """Where a family's outputs go, those yet to come included."""

    __tablename__ = "splits"
    family_id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    split: str = any_text()
    seen: bool  # Somebody had voted on it or shrunk it by then.


class Output(Row, table=True):
    __tablename__ = "outputs"
    __table_args__ = (
        UniqueConstraint("name", "run_id", "attempt"),
        Index("outputs_by_run", "run_id", "id"),
        Index("outputs_by_shape", "shape_id"),
        Index("outputs_by_family", "family_id", "content"),
        index_where("outputs_by_split", "split IS NOT NULL", "split", "id"),
        index_where("outputs_by_fields", "field_set_id IS NOT NULL", "field_set_id", "id"),
        index_where("outputs_retried", "retries IS NOT NULL", "id"),
        index_where("outputs_stopped", "stop IS NOT NULL", "id"),
        index_where("outputs_metered", "tokens_in IS NOT NULL", "id", "run_id", "tokens_in", "tokens_out"),
        index_where("outputs_invalid", NOT_VALID, "id"),
        index_where("outputs_with_gold", "field_set_id IS NOT NULL", "id"),
        range_index("outputs_by_moment", "moment"),
        range_index("outputs_by_latency", "latency_us"),
        flag_index("outputs_repeating", "repeats", "family_id"),
        flag_index("outputs_cold", "cold", "id"),
        flag_index("outputs_repaired", "repaired_valid", "id"),
        flag_index("outputs_invalid_request", "invalid_request", "id"),
    )
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    run_id: int = Field(foreign_key="runs.id")
    name: str = any_text()  # The record's id.
    attempt: int = Field(sa_type=BigInteger)
    import_id: int = Field(foreign_key="imports.id")
    case_digest: bytes
    content: bytes  # Digest of the input and output together.
    family_id: int
    position: int = Field(sa_type=BigInteger)  # Its place in the random order that every sample follows.
    sound: bool  # It passed transport, parse and schema, so it can be asked about.
    purged: bool | None
    split: str | None = any_text()  # Its family's when it was given one, or contaminated.
    field_set_id: int | None  # How it compares with its gold.
    repaired_valid: bool | None
    # The rest repeat the record, so that a report reads no body.
    stop: str | None = any_text()  # None for complete.
    invalid_request: bool
    gold_key: int | None  # Equal for equal golds.
    moment: float | None = Field(sa_type=Double)
    latency_us: int | None = Field(sa_type=BigInteger)
    cold: bool | None
    retries: int | None  # None for no retry.
    evidence: bytes | None  # Digest of the steps, contexts and second output; None where it has none.
    longer: str | None = any_text()  # Of a pair: a, b or same.
    tokens_in: int | None = Field(sa_type=BigInteger)
    tokens_out: int | None = Field(sa_type=BigInteger)
    shape_id: int | None  # 0 where it did not parse. None where an earlier format stored it, until it is worked out.
    repeats: bool | None  # Its input may have come before. Of any two outputs for one input, at least one has this.


class Body(Row, table=True):
    """The record itself, apart from the narrow rows that are counted."""

    __tablename__ = "bodies"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    record: bytes
    repaired: bytes | None  # What the rubric's repair function made of the output.


class Attachment(Row, table=True):
    """An image or a PDF, as it came."""

    __tablename__ = "attachments"
    name: str = any_text(primary_key=True)  # The digest of its bytes, and its kind.
    content: bytes


class Attached(Row, table=True):
    __tablename__ = "attached"
    __table_args__ = (CLUSTERED,)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    name: str = any_text(primary_key=True, foreign_key="attachments.name", index=True)


class Slice(Row, table=True):
    __tablename__ = "slices"
    __table_args__ = (Index("slices_by_value", "name", "value", "output_id"), CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    name: str = any_text(primary_key=True)
    value: str = any_text()


class Finding(Row, table=True):
    __tablename__ = "findings"
    __table_args__ = (
        Index("findings_by_code", "code", "output_id"),
        Index("findings_by_severity", "severity", "output_id"),
        Index("findings_by_property", "property_id", "output_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    place: int = Field(primary_key=True)
    property_id: int = Field(foreign_key="properties.id")
    code: str = any_text()
    severity: str = any_text()
    pointer: str = any_text()
    message: str = any_text()
    character: int | None
    marks: bytes | None  # The items that broke the rule, as a list of pointers.


class Grade(Row, table=True):
    __tablename__ = "grades"
    __table_args__ = (
        Index("grades_by_verdict", "verdict", "output_id"),
        index_where("grades_by_grader", "criterion_id > 0", "grader", "output_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    grader: str = any_text(primary_key=True)
    verdict: str = any_text()  # An option, abstain or error.
    written: str = any_text()
    reason: str = any_text()
    extras: bytes | None


class FieldSet(Row, table=True):
    """Which gold fields an output has, and which are right. Outputs that are alike in this share one."""

    __tablename__ = "field_sets"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)


class FieldCount(Row, table=True):
    __tablename__ = "field_counts"
    __table_args__ = (CLUSTERED,)
    set_id: int = Field(primary_key=True, foreign_key="field_sets.id")
    field: str = any_text(primary_key=True)
    hits: int
    leaves: int


class Shape(Row, table=True):
    """Which of an output's fields are null, empty, missing or extra. Outputs that are alike in this share one."""

    __tablename__ = "shapes"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)
    marks: str = any_text()


class SignalHour(Row, table=True):
    """The counts of one run's signals in one hour. They can be made again from the rows."""

    __tablename__ = "signal_hours"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    hour: int = Field(primary_key=True, sa_type=BigInteger)
    stamp: int = Field(sa_type=BigInteger, index=True)
    counts: bytes | None


class Alert(Row, table=True):
    __tablename__ = "alerts"
    id: str = any_text(primary_key=True)
    scope: str = any_text()
    run_id: int | None = Field(foreign_key="runs.id")  # Whose outputs raised it.
    body: bytes
    posted: bool


class AlertAct(Row, table=True):
    """What a person did about an alert. These are only appended."""

    __tablename__ = "alert_acts"
    id: int = Field(primary_key=True)
    alert_id: str = any_text(foreign_key="alerts.id")
    act: str = any_text()
    reviewer: str = any_text()
    time: float = Field(sa_type=Double)
    hour: int = Field(sa_type=BigInteger)


class GoldEdit(Row, table=True):
    """A change that a reviewer made to an output's gold. These are only appended."""

    __tablename__ = "gold_edits"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    time: float = Field(sa_type=Double)
    before: bytes
    after: bytes


class Block(Row, table=True):
    """The packed columns of one run's outputs in one block of ids. They can be made again from the rows."""

    __tablename__ = "blocks"
    number: int = Field(primary_key=True)
    criterion_id: int = Field(primary_key=True)  # 0 for the outputs' own columns.
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    body: bytes


class CachedTokens(Row, table=True):
    """The input tokens of an output that its provider read from a prompt cache, or wrote to one."""

    __tablename__ = "cached_tokens"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    cache_read: int
    cache_write: int
    cache_write_1h: int  # Written to be kept for an hour, at a price of its own. Not among `cache_write`.


class PendingPurge(Row, table=True):
    """An output that a purge has logged, and has yet to erase."""

    __tablename__ = "pending_purges"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    renamed: bool  # Its id holds the words too.


class Tombstone(Row, table=True):
    """The digest of a purged input, or of an input and output together. It keeps that text from being stored again."""

    __tablename__ = "tombstones"
    __table_args__ = (CLUSTERED,)
    digest: bytes = Field(primary_key=True)


# What is asked of reviewers, and what they answered.


class Stratum(Row, table=True):
    """Tasks of one run and import that are alike: one kind of finding, or one criterion with the same grades."""

    __tablename__ = "strata"
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id", index=True)
    import_id: int = Field(foreign_key="imports.id")
    criterion_id: int | None = Field(foreign_key="criteria.id")  # None for findings.
    kind: bytes  # [severity, code, pointer] for findings; [[grader, verdict], …] for a criterion.
    inherited: bool  # Its tasks came with a label from an earlier run.
    size: int = 0


class Task(Row, table=True):
    """One question on one output, and where its votes stand."""

    __tablename__ = "tasks"
    __table_args__ = (
        Index("tasks_in_order", "stratum_id", "open", "position"),
        index_where("tasks_by_label", "label IS NOT NULL", "label", "output_id"),
        index_where("tasks_by_basis", "basis IS NOT NULL", "basis", "output_id"),
        index_where("tasks_by_criterion", "criterion_id > 0", "criterion_id", "output_id"),
        index_where("tasks_unasked", "stratum_id IS NULL", "criterion_id", "output_id", "stratum_id"),
        index_where(
            "tasks_touched", TOUCHED, "criterion_id", "label", "basis", "output_id", "open", "deferred", "votes"
        ),
        index_where("tasks_labelled", "label IS NOT NULL", "output_id"),
        index_where("tasks_by_source", "source_id IS NOT NULL", "source_id"),
        index_where("tasks_ruled", "basis = 'ruling'", "position"),
        flag_index("tasks_deferred", "deferred", "output_id"),
        flag_index("tasks_disputed", "disputed", "output_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    stratum_id: int | None = Field(foreign_key="strata.id")  # None: never served, but it has grades or votes.
    position: int = Field(sa_type=BigInteger)
    needed: int
    votes: int
    open: bool
    deferred: bool
    disputed: bool
    label: str | None = any_text()
    basis: str | None = any_text()  # How the label was reached.
    source_id: int | None  # The identical output in an earlier run, whose label it has until it gets votes of its own.
    inherited_label: str | None = any_text()  # That label, once the earlier run is deleted.


class Vote(Row, table=True):
    """One thing that a reviewer did about a task."""

    __tablename__ = "votes"
    __table_args__ = (index_where("votes_by_subject", "about_id IS NOT NULL", "about_id"),)
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    criterion_id: int = Field(foreign_key="criteria.id")
    reviewer: str = any_text()
    act: str = any_text()  # vote, defer, note, look, undo, redo, rule, unrule or practice.
    verdict: str | None = any_text()
    note: str = any_text(default="")
    blind: bool | None  # None: imported, so nobody knows.
    seconds: float | None = Field(sa_type=Double)
    time: float = Field(sa_type=Double)
    about_id: int | None = Field(
        foreign_key="votes.id"
    )  # What is undone or redone, or was adopted from another version.
    swapped: bool | None = None  # Of a pair: its second output was on the left.


class Answer(Row, table=True):
    """A reviewer's current vote on a task; with no verdict, a deferral."""

    __tablename__ = "answers"
    __table_args__ = (
        Index("answers_by_reviewer", "reviewer", "vote_id"),
        index_where("answers_deferred", "verdict IS NULL", "reviewer", "vote_id"),
        CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    reviewer: str = any_text(primary_key=True)
    vote_id: int = Field(foreign_key="votes.id")
    verdict: str | None = any_text()


class Step(Row, table=True):
    """A reviewer's undo and redo stacks."""

    __tablename__ = "steps"
    __table_args__ = (Index("steps_in_order", "reviewer", "undone", "vote_id"),)
    vote_id: int = Field(primary_key=True, foreign_key="votes.id", sa_column_kwargs={"autoincrement": False})
    reviewer: str = any_text()
    replaced_id: int | None = Field(foreign_key="votes.id")
    undone: bool = False


class Lease(Row, table=True):
    """The output that a reviewer has on screen. It outlives its expiry, as the place to resume at."""

    __tablename__ = "leases"
    reviewer: str = any_text(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id")
    expires: float = Field(sa_type=Double)


class Packet(Row, table=True):
    __tablename__ = "packets"
    id: int = Field(primary_key=True)
    token: str = any_text(unique=True)
    reviewer: str = any_text()
    created: float = Field(sa_type=Double)
    until: float = Field(sa_type=Double)  # Calling it back moves this to that moment.
    disputes: bool
    blind: bool


class Hold(Row, table=True):
    """A question in a packet."""

    __tablename__ = "holds"
    __table_args__ = (Index("holds_by_task", "output_id", "criterion_id"),)
    packet_id: int = Field(primary_key=True, foreign_key="packets.id")
    number: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id")
    criterion_id: int = Field(foreign_key="criteria.id")
    state: str = any_text()  # out, back, or left out for being sealed.
    swapped: bool
    ruling_id: int | None  # The ruling that the packet knows of.
    stamp: float = Field(sa_type=Double)  # When the last answer that came back was given.
    touched: float | None = Field(sa_type=Double)  # The same for anything that came back, such as a skip or a note.


class Aside(Row, table=True):
    """A reviewer whose votes are kept, but count for nothing."""

    __tablename__ = "aside"
    reviewer: str = any_text(primary_key=True)


class SecondOpinion(Row, table=True):
    """A task that needs more votes than its rubric says, because a reviewer asked for them."""

    __tablename__ = "second_opinions"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    needed: int


class Assignment(Row, table=True):
    """A filter whose cases one reviewer is served first."""

    __tablename__ = "assignments"
    id: int = Field(primary_key=True)
    reviewer: str = any_text()
    filter: str = any_text()


class SavedFilter(Row, table=True):
    __tablename__ = "saved_filters"
    name: str = any_text(primary_key=True)
    filter: str = any_text()


class StepMark(Row, table=True):
    """The first step that went wrong, in a reviewer's eyes; with an empty pointer, none. These are only appended."""

    __tablename__ = "step_marks"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    pointer: str = any_text()
    kind: str = any_text()
    tool: str = any_text()
    time: float = Field(sa_type=Double)


class Tag(Row, table=True):
    __tablename__ = "tags"
    __table_args__ = (Index("tags_by_name", "tag", "output_id"), CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    reviewer: str = any_text(primary_key=True)
    tag: str = any_text(primary_key=True)


class TagChange(Row, table=True):
    """One thing that somebody did to tags, which is undone as a whole. These are only appended."""

    __tablename__ = "tag_changes"
    id: int = Field(primary_key=True)
    who: str = any_text()
    time: float = Field(sa_type=Double)
    undoes_id: int | None = Field(foreign_key="tag_changes.id")


class TagEvent(Row, table=True):
    __tablename__ = "tag_events"
    id: int = Field(primary_key=True)
    change_id: int = Field(foreign_key="tag_changes.id", index=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    tag: str = any_text()
    added: bool


class Note(Row, table=True):
    """A note that goes with no vote. These are only appended; one with no text takes away the one it replaces."""

    __tablename__ = "notes"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    text: str = any_text()
    pointer: str = any_text()
    time: float = Field(sa_type=Double)
    replaces_id: int | None = Field(foreign_key="notes.id", index=True)


class Reading(Row, table=True):
    """A reviewer read an output in a pass, or took that back. These are only appended."""

    __tablename__ = "readings"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    read: bool
    time: float = Field(sa_type=Double)


class Picked(Row, table=True):
    """A task that got its first vote from a tag."""

    __tablename__ = "picked"
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")


# Replays and shrinks, and what reviewers made of them.


class Trial(Row, table=True):
    """One call made to replay or shrink. It is never an output, so no count or rate can include it."""

    __tablename__ = "trials"
    __table_args__ = (Index("trials_by_input", "case_digest", "target", "number"),)
    id: int = Field(primary_key=True)
    target: str = any_text()
    case_digest: bytes
    number: int | None  # None for a transport error, which is kept but never reused.
    reply: bytes
    time: float = Field(sa_type=Double)
    redacted: bool | None = None  # Its reply holds placeholders, so it is not what the checks must see.


class Shrink(Row, table=True):
    __tablename__ = "shrinks"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)  # Of all that decides it, so that the same command resumes the same shrink.
    output_id: int = Field(foreign_key="outputs.id", index=True)
    name: str = any_text()
    code: str = any_text()
    pointer: str = any_text()
    property_id: int = Field(foreign_key="properties.id")
    source: str = any_text()  # shrunk, imported, or met on the way to another.
    versions: bytes
    confirmed_by_replay: bool | None
    result_id: int | None  # The step that it ended on; None while it runs.
    cause: bytes | None = None


class ShrinkStep(Row, table=True):
    """An input that was tried, with the cut that made it from its parent."""

    __tablename__ = "shrink_steps"
    id: int = Field(primary_key=True)
    shrink_id: int = Field(foreign_key="shrinks.id", index=True)
    parent_id: int | None = Field(foreign_key="shrink_steps.id")
    case_digest: bytes
    input: bytes
    cut: str = any_text()
    accepted: bool
    domain: str = any_text()  # inside, outside or undeclared.
    objection: str = any_text()
    last_result: bytes | None = None  # Of `regress`, once the step is a regression.


class StepTrial(Row, table=True):
    __tablename__ = "step_trials"
    step_id: int = Field(primary_key=True, foreign_key="shrink_steps.id")
    trial_id: int = Field(primary_key=True, foreign_key="trials.id")
    hit: bool | None
    fresh: bool  # It had no part in choosing the step.
    findings: bytes


class ImportedStep(Row, table=True):
    """A record with `shrunk_from`: a trial that was made elsewhere."""

    __tablename__ = "imported_steps"
    __table_args__ = (UniqueConstraint("run_id", "name", "attempt"),)
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id")
    name: str = any_text()
    attempt: int = Field(sa_type=BigInteger)
    content: bytes
    record: bytes
    output_id: int | None = Field(foreign_key="outputs.id", index=True)  # Its lineage's root, once that is known.


class Decision(Row, table=True):
    """What a reviewer made of a shrink. Like votes, these are only appended."""

    __tablename__ = "decisions"
    id: int = Field(primary_key=True)
    shrink_id: int = Field(foreign_key="shrinks.id", index=True)
    step_id: int = Field(foreign_key="shrink_steps.id")
    reviewer: str = any_text()
    act: str = any_text()  # confirm, one of the rejections, or undo.
    explanation: str = any_text()
    excuse: str = any_text()  # Why it was confirmed although it fails a check.
    time: float = Field(sa_type=Double)
    about_id: int | None = Field(foreign_key="decisions.id")


class Covered(Row, table=True):
    """An output whose failure a reviewer confirmed along with its cause."""

    __tablename__ = "covered"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    decision_id: int = Field(primary_key=True, foreign_key="decisions.id")


def _table(model: type[Row]) -> Table:
    """The table of a class, from the columns that SQLModel has made of its fields."""
    columns = [vars(model)[name] for name in model.model_fields]
    for name, column in zip(model.model_fields, columns, strict=True):
        column.name = column.key = name
    given = vars(model).get("__table_args__", ())
    indexes, options = (given[:-1], CLUSTERED) if given and given[-1] is CLUSTERED else (given, {})
    return Table(str(model.__tablename__), metadata, *columns, *indexes, **options)


# Queries use SQLAlchemy Core, and so name the tables and not the classes.
settings = _table(Setting)
journal = _table(Entry)
rubrics = _table(RubricVersion)
properties = _table(PropertyVersion)
criteria = _table(CriterionVersion)
runs = _table(Run)
run_criteria = _table(RunCriterion)
imports = _table(Import)
waiting_batches = _table(WaitingBatch)
calls = _table(Call)
retired = _table(Retired)
grader_examples = _table(GraderExample)
panels = _table(Panel)
run_facts = _table(RunFact)
files_read = _table(FileRead)
redactions = _table(Redaction)
refused_files = _table(RefusedFile)
streams = _table(Stream)
watched_sources = _table(WatchedSource)
watched_files = _table(WatchedFile)
traces = _table(Trace)

cases = _table(Case)
family_names = _table(FamilyName)
splits = _table(Split)
outputs = _table(Output)
bodies = _table(Body)
attachments = _table(Attachment)
attached = _table(Attached)
slices = _table(Slice)
findings = _table(Finding)
grades = _table(Grade)
field_sets = _table(FieldSet)
field_counts = _table(FieldCount)
shapes = _table(Shape)
signal_hours = _table(SignalHour)
alerts = _table(Alert)
alert_acts = _table(AlertAct)
gold_edits = _table(GoldEdit)
blocks = _table(Block)
cached_tokens = _table(CachedTokens)
pending_purges = _table(PendingPurge)
tombstones = _table(Tombstone)

strata = _table(Stratum)
tasks = _table(Task)
votes = _table(Vote)
answers = _table(Answer)
steps = _table(Step)
leases = _table(Lease)
packets = _table(Packet)
holds = _table(Hold)
aside = _table(Aside)
second_opinions = _table(SecondOpinion)
assignments = _table(Assignment)
saved_filters = _table(SavedFilter)
step_marks = _table(StepMark)
tags = _table(Tag)
tag_changes = _table(TagChange)
tag_events = _table(TagEvent)
notes = _table(Note)
readings = _table(Reading)
picked = _table(Picked)

trials = _table(Trial)
shrinks = _table(Shrink)
shrink_steps = _table(ShrinkStep)
step_trials = _table(StepTrial)
imported_steps = _table(ImportedStep)
decisions = _table(Decision)
covered = _table(Covered)
