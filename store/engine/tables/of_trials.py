"""Replays and shrinks, and what reviewers made of them."""

from sqlalchemy import BigInteger, Double, Index, UniqueConstraint
from sqlmodel import Field

from evaldocket.store.engine.tables.declaring import Row, any_text


class Trial(Row):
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


class Shrink(Row):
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


class ShrinkStep(Row):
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


class StepTrial(Row):
    __tablename__ = "step_trials"
    step_id: int = Field(primary_key=True, foreign_key="shrink_steps.id")
    trial_id: int = Field(primary_key=True, foreign_key="trials.id")
    hit: bool | None
    fresh: bool  # It had no part in choosing the step.
    findings: bytes


class ImportedStep(Row):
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


class Decision(Row):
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


class Covered(Row):
    """An output whose failure a reviewer confirmed along with its cause."""

    __tablename__ = "covered"
    output_id: int = Field(primary_key=True, foreign_key="outputs.id")
    decision_id: int = Field(primary_key=True, foreign_key="decisions.id")
