"""Every table. Bodies are packed JSON in bytes, and times are seconds since 1970.

History (`votes`, `decisions`, `gold_edits`, `journal`) is only ever appended to. `answers`, `steps` and `tasks` are
derived from it in the same transaction, so that nothing on screen needs a scan.
"""

from typing import Any

from sqlalchemy import BigInteger, Double, Index, MetaData, Table, UniqueConstraint, text
from sqlmodel import Field, SQLModel

from evaldocket.store.engine.columns import AnyText

_CLUSTERED = {"sqlite_with_rowid": False}


def _index_where(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, sqlite_where=text(condition), info={"where": condition})


def _flag_index(name: str, flag: str, *columns: str) -> Index:
    # SQLite uses a partial index only if the query spells the condition the same way, and SQLAlchemy writes "= 1".
    return Index(name, *columns, sqlite_where=text(f"{flag} = 1"), info={"where": flag})


def declare_for_postgres() -> None:
    """Naming the dialect in an index would load it, which every start on SQLite would wait for."""
    for index in (index for table in metadata.tables.values() for index in table.indexes if index.info):
        index.dialect_options["postgresql"]["where"] = text(index.info["where"])


def _text(**options: Any) -> Any:
    return Field(sa_type=AnyText, **options)


class Row(SQLModel):
    metadata = MetaData()  # Our own, so that a script with SQLModel tables of the same names can import us.
    model_config = {"defer_build": True}


class Setting(Row, table=True):
    __tablename__ = "settings"
    name: str = _text(primary_key=True)
    value: str = _text()


class RubricVersion(Row, table=True):
    __tablename__ = "rubrics"
    id: int = Field(primary_key=True)
    digest: str = _text(unique=True)
    checks_digest: str = _text()
    name: str = _text()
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
    name: str = _text()
    version: str = _text()
    is_finding: bool
    body: bytes


class Run(Row, table=True):
    __tablename__ = "runs"
    id: int = Field(primary_key=True)
    name: str = _text(unique=True)
    rubric_id: int | None = Field(foreign_key="rubrics.id")
    created: float = Field(sa_type=Double)
    rechecking: bool = False
    closed: bool = False  # Out of the queue.
    sealed: bool = False  # Its new families go into the holdout.
    details: bytes | None  # For a run made here: its target, settings, tool versions and source of inputs.


class RunCriterion(Row, table=True):
    """A criterion that a run has, or had until its rubric changed."""

    __tablename__ = "run_criteria"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    place: int
    current: bool  # No newer version of it is in this run.
    asked: bool  # A log's criterion is kept but not asked where the rubric has its own.
    lead: str | None = _text()  # The grader whose verdicts the queue samples by: the first one met.


class Import(Row, table=True):
    __tablename__ = "imports"
    id: int = Field(primary_key=True)
    fingerprint: bytes = Field(unique=True)
    sources: str = _text()
    started: float = Field(sa_type=Double)
    complete: bool = False
    finished_by: int | None = None  # A later import that holds all of its outputs, and so completes it.


class Call(Row, table=True):
    """A call that a run has yet to make, or whose reply is not yet checked. It goes once it is an output."""

    __tablename__ = "calls"
    __table_args__ = (Index("calls_by_run", "run_id", "id"),)
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id")
    request: bytes
    reply: bytes | None


class Case(Row, table=True):
    """One input, by the digest of its canonical JSON. A family's id is that of its first output."""

    __tablename__ = "cases"
    __table_args__ = (_CLUSTERED,)
    digest: bytes = Field(primary_key=True)
    family_id: int = Field(index=True)


class FamilyName(Row, table=True):
    __tablename__ = "family_names"
    __table_args__ = (_CLUSTERED,)
    name: str = _text(primary_key=True)
    family_id: int = Field(index=True)


class Output(Row, table=True):
    __tablename__ = "outputs"
    __table_args__ = (
        UniqueConstraint("name", "run_id", "attempt"),
        Index("outputs_by_run", "run_id", "id"),
        Index("outputs_by_family", "family_id", "content"),
        _index_where("outputs_by_split", "split IS NOT NULL", "split", "id"),
        _index_where("outputs_by_fields", "field_set_id IS NOT NULL", "field_set_id", "id"),
        _index_where("outputs_retried", "retries IS NOT NULL", "id"),
        _index_where("outputs_stopped", "stop IS NOT NULL", "id"),
        _index_where("outputs_metered", "tokens_in IS NOT NULL", "id", "run_id", "tokens_in", "tokens_out"),
        _flag_index("outputs_cold", "cold", "id"),
        _flag_index("outputs_repaired", "repaired_valid", "id"),
        _flag_index("outputs_invalid_request", "invalid_request", "id"),
    )
    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    run_id: int = Field(foreign_key="runs.id")
    name: str = _text()  # The record's id.
    attempt: int = Field(sa_type=BigInteger)
    import_id: int = Field(foreign_key="imports.id")
    case_digest: bytes
    content: bytes  # Digest of the input and output together.
    family_id: int
    position: int = Field(sa_type=BigInteger)  # Its place in the random order that every sample follows.
    sound: bool  # It passed transport, parse and schema, so it can be asked about.
    purged: bool | None
    split: str | None = _text()  # Its family's when it was given one, or contaminated.
    field_set_id: int | None  # How it compares with its gold.
    repaired_valid: bool | None
    # The rest repeat the record, so that a report reads no body.
    stop: str | None = _text()  # None for complete.
    invalid_request: bool
    gold_key: int | None  # Equal for equal golds.
    moment: float | None = Field(sa_type=Double)
    latency_us: int | None = Field(sa_type=BigInteger)
    cold: bool | None
    retries: int | None  # None for no retry.
    evidence: bytes | None  # Digest of the steps, contexts and second output; None where it has none.
    longer: str | None = _text()  # Of a pair: a, b or same.
    tokens_in: int | None = Field(sa_type=BigInteger)
    tokens_out: int | None = Field(sa_type=BigInteger)


class FieldSet(Row, table=True):
    """Which gold fields an output has, and which are right. Outputs that are alike in this share one."""

    __tablename__ = "field_sets"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)


class FieldCount(Row, table=True):
    __tablename__ = "field_counts"
    __table_args__ = (_CLUSTERED,)
    set_id: int = Field(primary_key=True, foreign_key="field_sets.id")
    field: str = _text(primary_key=True)
    hits: int
    leaves: int


class GoldEdit(Row, table=True):
    """A change that a reviewer made to an output's gold. These are only appended."""

    __tablename__ = "gold_edits"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = _text()
    time: float = Field(sa_type=Double)
    before: bytes
    after: bytes


class StepMark(Row, table=True):
    """The first step that went wrong, in a reviewer's eyes; with an empty pointer, none. These are only appended."""

    __tablename__ = "step_marks"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = _text()
    pointer: str = _text()
    kind: str = _text()
    tool: str = _text()
    time: float = Field(sa_type=Double)


class Split(Row, table=True):
    """Where a family's outputs go, those yet to come included."""

    __tablename__ = "splits"
    family_id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    split: str = _text()
    seen: bool  # Somebody had voted on it or shrunk it by then.


class Body(Row, table=True):
    """The record itself, apart from the narrow rows that are counted."""

    __tablename__ = "bodies"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id", sa_column_kwargs={"autoincrement": False})
    record: bytes
    repaired: bytes | None  # What the rubric's repair function made of the output.


class Slice(Row, table=True):
    __tablename__ = "slices"
    __table_args__ = (Index("slices_by_value", "name", "value", "output_id"), _CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    name: str = _text(primary_key=True)
    value: str = _text()


class Finding(Row, table=True):
    __tablename__ = "findings"
    __table_args__ = (
        Index("findings_by_code", "code", "output_id"),
        Index("findings_by_severity", "severity", "output_id"),
        _CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    place: int = Field(primary_key=True)
    property_id: int = Field(foreign_key="properties.id")
    code: str = _text()
    severity: str = _text()
    pointer: str = _text()
    message: str = _text()
    character: int | None
    marks: bytes | None  # The items that broke the rule, as a list of pointers.


class Grade(Row, table=True):
    __tablename__ = "grades"
    __table_args__ = (Index("grades_by_verdict", "verdict", "output_id"), _CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    grader: str = _text(primary_key=True)
    verdict: str = _text()  # An option, abstain or error.
    written: str = _text()
    reason: str = _text()
    extras: bytes | None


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
        _index_where("tasks_by_label", "label IS NOT NULL", "label", "output_id"),
        _index_where("tasks_labelled", "label IS NOT NULL", "output_id"),
        _index_where("tasks_by_source", "source_id IS NOT NULL", "source_id"),
        _index_where("tasks_ruled", "basis = 'ruling'", "position"),
        _flag_index("tasks_deferred", "deferred", "output_id"),
        _flag_index("tasks_disputed", "disputed", "output_id"),
        _CLUSTERED,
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
    label: str | None = _text()
    basis: str | None = _text()  # How the label was reached.
    source_id: int | None  # The identical output in an earlier run, whose label it has until it gets votes of its own.
    bequeathed: str | None = _text()  # That label, once the earlier run is deleted.


class Vote(Row, table=True):
    """One thing that a reviewer did about a task."""

    __tablename__ = "votes"
    __table_args__ = (_index_where("votes_by_subject", "about_id IS NOT NULL", "about_id"),)
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    criterion_id: int = Field(foreign_key="criteria.id")
    reviewer: str = _text()
    act: str = _text()  # vote, defer, note, look, undo, redo, rule, unrule or practice.
    verdict: str | None = _text()
    note: str = _text(default="")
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
        _index_where("answers_deferred", "verdict IS NULL", "reviewer", "vote_id"),
        _CLUSTERED,
    )
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    reviewer: str = _text(primary_key=True)
    vote_id: int = Field(foreign_key="votes.id")
    verdict: str | None = _text()


class Step(Row, table=True):
    """A reviewer's undo and redo stacks."""

    __tablename__ = "steps"
    __table_args__ = (Index("steps_in_order", "reviewer", "undone", "vote_id"),)
    vote_id: int = Field(primary_key=True, foreign_key="votes.id", sa_column_kwargs={"autoincrement": False})
    reviewer: str = _text()
    replaced_id: int | None = Field(foreign_key="votes.id")
    undone: bool = False


class Lease(Row, table=True):
    """The output that a reviewer has on screen. It outlives its expiry, as the place to resume at."""

    __tablename__ = "leases"
    reviewer: str = _text(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id")
    expires: float = Field(sa_type=Double)


class Packet(Row, table=True):
    __tablename__ = "packets"
    id: int = Field(primary_key=True)
    token: str = _text(unique=True)
    reviewer: str = _text()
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
    state: str = _text()  # out, back, or left out for being sealed.
    swapped: bool
    ruling_id: int | None  # The ruling that the packet knows of.
    stamp: float = Field(sa_type=Double)  # When the last answer that came back was given.


class Aside(Row, table=True):
    """A reviewer whose votes are kept, but count for nothing."""

    __tablename__ = "aside"
    reviewer: str = _text(primary_key=True)


class Retired(Row, table=True):
    """A version of a grader whose grades are kept, but left out of reports and the gate."""

    __tablename__ = "retired"

    grader: str = _text(primary_key=True)


class GraderExample(Row, table=True):
    """An input that a version of a grader was shown with its answer."""

    __tablename__ = "grader_examples"

    grader: str = _text(primary_key=True)
    case_digest: bytes = Field(primary_key=True)


class Panel(Row, table=True):
    """A version of a grader that was fitted on labels."""

    __tablename__ = "panels"
    id: int = Field(primary_key=True)
    definition: bytes  # Digest of its name, criterion, members and the agreement asked of it.
    grader: str = _text()
    body: bytes


class Tag(Row, table=True):
    __tablename__ = "tags"
    __table_args__ = (Index("tags_by_name", "tag", "output_id"), _CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    reviewer: str = _text(primary_key=True)
    tag: str = _text(primary_key=True)


class TagChange(Row, table=True):
    """One thing that somebody did to tags, which is undone as a whole. These are only appended."""

    __tablename__ = "tag_changes"
    id: int = Field(primary_key=True)
    who: str = _text()
    time: float = Field(sa_type=Double)
    undoes_id: int | None = Field(foreign_key="tag_changes.id")


class TagEvent(Row, table=True):
    __tablename__ = "tag_events"
    id: int = Field(primary_key=True)
    change_id: int = Field(foreign_key="tag_changes.id", index=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = _text()
    tag: str = _text()
    added: bool


class Note(Row, table=True):
    """A note that goes with no vote. These are only appended; one with no text takes away the one it replaces."""

    __tablename__ = "notes"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = _text()
    text: str = _text()
    pointer: str = _text()
    time: float = Field(sa_type=Double)
    replaces_id: int | None = Field(foreign_key="notes.id", index=True)


class Reading(Row, table=True):
    """A reviewer read an output in a pass, or took that back. These are only appended."""

    __tablename__ = "readings"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = _text()
    read: bool
    time: float = Field(sa_type=Double)


class Picked(Row, table=True):
    """A task that got its first vote from a tag."""

    __tablename__ = "picked"
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")


class Entry(Row, table=True):
    """Something that was done to the store as a whole, such as a backup or a purge."""

    __tablename__ = "journal"
    id: int = Field(primary_key=True)
    time: float = Field(sa_type=Double)
    who: str = _text()
    act: str = _text()
    subject: str = _text()
    reason: str = _text()


class Trial(Row, table=True):
    """One call made to replay or shrink. It is never an output, so no count or rate can include it."""

    __tablename__ = "trials"
    __table_args__ = (Index("trials_by_input", "case_digest", "target", "number"),)
    id: int = Field(primary_key=True)
    target: str = _text()
    case_digest: bytes
    number: int | None  # None for a transport error, which is kept but never reused.
    reply: bytes
    time: float = Field(sa_type=Double)


class Shrink(Row, table=True):
    __tablename__ = "shrinks"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)  # Of all that decides it, so that the same command resumes the same shrink.
    output_id: int = Field(foreign_key="outputs.id", index=True)
    name: str = _text()
    code: str = _text()
    pointer: str = _text()
    property_id: int = Field(foreign_key="properties.id")
    source: str = _text()  # shrunk, imported, or met on the way to another.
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
    cut: str = _text()
    accepted: bool
    domain: str = _text()  # inside, outside or undeclared.
    objection: str = _text()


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
    name: str = _text()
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
    reviewer: str = _text()
    act: str = _text()  # confirm, one of the rejections, or undo.
    explanation: str = _text()
    excuse: str = _text()  # Why it was confirmed although it fails a check.
    time: float = Field(sa_type=Double)
    about_id: int | None = Field(foreign_key="decisions.id")


class Covered(Row, table=True):
    """An output whose failure a reviewer confirmed along with its cause."""

    __tablename__ = "covered"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    decision_id: int = Field(primary_key=True, foreign_key="decisions.id")


metadata = Row.metadata


def _table(model: Any) -> Table:
    return metadata.tables[str(model.__tablename__)]


settings, rubrics, properties, criteria = map(_table, (Setting, RubricVersion, PropertyVersion, CriterionVersion))
runs, run_criteria, imports, cases, family_names = map(_table, (Run, RunCriterion, Import, Case, FamilyName))
outputs, bodies, slices, findings, grades = map(_table, (Output, Body, Slice, Finding, Grade))
strata, tasks, votes, answers, steps, leases = map(_table, (Stratum, Task, Vote, Answer, Step, Lease))
calls, aside, tags, journal, splits = map(_table, (Call, Aside, Tag, Entry, Split))
trials, shrinks, shrink_steps, step_trials = map(_table, (Trial, Shrink, ShrinkStep, StepTrial))
imported_steps, decisions, retired, grader_examples = map(_table, (ImportedStep, Decision, Retired, GraderExample))


step_marks, panels, packets, holds, covered = map(_table, (StepMark, Panel, Packet, Hold, Covered))
tag_changes, tag_events, notes, readings, picked = map(_table, (TagChange, TagEvent, Note, Reading, Picked))
field_sets, field_counts, gold_edits = map(_table, (FieldSet, FieldCount, GoldEdit))
