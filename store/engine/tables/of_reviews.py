"""What is asked of reviewers, and what they answered."""

from sqlalchemy import BigInteger, Double, Index
from sqlmodel import Field

from evaldocket.store.engine.tables.declaring import CLUSTERED, Row, any_text, flag_index, index_where

TOUCHED = "(NOT open OR deferred OR votes > 0)"  # A task that has a label, or was passed over.


class Stratum(Row):
    """Tasks of one run and import that are alike: one kind of finding, or one criterion with the same grades."""

    __tablename__ = "strata"
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id", index=True)
    import_id: int = Field(foreign_key="imports.id")
    criterion_id: int | None = Field(foreign_key="criteria.id")  # None for findings.
    kind: bytes  # [severity, code, pointer] for findings; [[grader, verdict], …] for a criterion.
    inherited: bool  # Its tasks came with a label from an earlier run.
    size: int = 0


class Task(Row):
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
    bequeathed: str | None = any_text()  # That label, once the earlier run is deleted.


class Vote(Row):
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


class Answer(Row):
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


class Step(Row):
    """A reviewer's undo and redo stacks."""

    __tablename__ = "steps"
    __table_args__ = (Index("steps_in_order", "reviewer", "undone", "vote_id"),)
    vote_id: int = Field(primary_key=True, foreign_key="votes.id", sa_column_kwargs={"autoincrement": False})
    reviewer: str = any_text()
    replaced_id: int | None = Field(foreign_key="votes.id")
    undone: bool = False


class Lease(Row):
    """The output that a reviewer has on screen. It outlives its expiry, as the place to resume at."""

    __tablename__ = "leases"
    reviewer: str = any_text(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id")
    expires: float = Field(sa_type=Double)


class Packet(Row):
    __tablename__ = "packets"
    id: int = Field(primary_key=True)
    token: str = any_text(unique=True)
    reviewer: str = any_text()
    created: float = Field(sa_type=Double)
    until: float = Field(sa_type=Double)  # Calling it back moves this to that moment.
    disputes: bool
    blind: bool


class Hold(Row):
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


class Aside(Row):
    """A reviewer whose votes are kept, but count for nothing."""

    __tablename__ = "aside"
    reviewer: str = any_text(primary_key=True)


class StepMark(Row):
    """The first step that went wrong, in a reviewer's eyes; with an empty pointer, none. These are only appended."""

    __tablename__ = "step_marks"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    pointer: str = any_text()
    kind: str = any_text()
    tool: str = any_text()
    time: float = Field(sa_type=Double)


class Tag(Row):
    __tablename__ = "tags"
    __table_args__ = (Index("tags_by_name", "tag", "output_id"), CLUSTERED)
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    reviewer: str = any_text(primary_key=True)
    tag: str = any_text(primary_key=True)


class TagChange(Row):
    """One thing that somebody did to tags, which is undone as a whole. These are only appended."""

    __tablename__ = "tag_changes"
    id: int = Field(primary_key=True)
    who: str = any_text()
    time: float = Field(sa_type=Double)
    undoes_id: int | None = Field(foreign_key="tag_changes.id")


class TagEvent(Row):
    __tablename__ = "tag_events"
    id: int = Field(primary_key=True)
    change_id: int = Field(foreign_key="tag_changes.id", index=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    tag: str = any_text()
    added: bool


class Note(Row):
    """A note that goes with no vote. These are only appended; one with no text takes away the one it replaces."""

    __tablename__ = "notes"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    text: str = any_text()
    pointer: str = any_text()
    time: float = Field(sa_type=Double)
    replaces_id: int | None = Field(foreign_key="notes.id", index=True)


class Reading(Row):
    """A reviewer read an output in a pass, or took that back. These are only appended."""

    __tablename__ = "readings"
    id: int = Field(primary_key=True)
    output_id: int = Field(foreign_key="outputs.id", index=True)
    reviewer: str = any_text()
    read: bool
    time: float = Field(sa_type=Double)


class Picked(Row):
    """A task that got its first vote from a tag."""

    __tablename__ = "picked"
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
