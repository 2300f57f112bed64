"""The store as a whole, its runs, and the rubrics and graders that they refer to."""

from sqlalchemy import Double, Index
from sqlmodel import Field

from evaldocket.store.engine.tables.declaring import Row, any_text


class Setting(Row):
    __tablename__ = "settings"
    name: str = any_text(primary_key=True)
    value: str = any_text()


class Entry(Row):
    """Something that was done to the store as a whole, such as a backup or a purge."""

    __tablename__ = "journal"
    id: int = Field(primary_key=True)
    time: float = Field(sa_type=Double)
    who: str = any_text()
    act: str = any_text()
    subject: str = any_text()
    reason: str = any_text()
    unfinished: bool | None = None  # A purge or a deletion whose text may still be in the database's files.


class RubricVersion(Row):
    __tablename__ = "rubrics"
    id: int = Field(primary_key=True)
    digest: str = any_text(unique=True)
    checks_digest: str = any_text()
    name: str = any_text()
    body: bytes


class PropertyVersion(Row):
    __tablename__ = "properties"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)
    body: bytes


class CriterionVersion(Row):
    """A question as it was asked. A finding is one too, named finding:CODE:POINTER."""

    __tablename__ = "criteria"
    id: int = Field(primary_key=True)
    digest: bytes = Field(unique=True)
    name: str = any_text()
    version: str = any_text()
    is_finding: bool
    body: bytes


class Run(Row):
    __tablename__ = "runs"
    id: int = Field(primary_key=True)
    name: str = any_text(unique=True)
    rubric_id: int | None = Field(foreign_key="rubrics.id")
    created: float = Field(sa_type=Double)
    rechecking: bool = False
    closed: bool = False  # Out of the queue.
    sealed: bool = False  # Its new families go into the holdout.
    details: bytes | None  # For a run made here: its target, settings, tool versions and source of inputs.


class RunCriterion(Row):
    """A criterion that a run has, or had until its rubric changed."""

    __tablename__ = "run_criteria"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    criterion_id: int = Field(primary_key=True, foreign_key="criteria.id")
    place: int
    current: bool  # No newer version of it is in this run.
    asked: bool  # A log's criterion is kept but not asked where the rubric has its own.
    lead: str | None = any_text()  # The grader whose verdicts the queue samples by: the first one met.


class Import(Row):
    __tablename__ = "imports"
    id: int = Field(primary_key=True)
    fingerprint: bytes = Field(unique=True)
    sources: str = any_text()
    started: float = Field(sa_type=Double)
    complete: bool = False
    finished_by: int | None = None  # A later import that holds all of its outputs, and so completes it.


class Call(Row):
    """A call that a run has yet to make, or whose reply is not yet checked. It goes once it is an output."""

    __tablename__ = "calls"
    __table_args__ = (Index("calls_by_run", "run_id", "id"),)
    id: int = Field(primary_key=True)
    run_id: int = Field(foreign_key="runs.id")
    request: bytes
    reply: bytes | None


class Retired(Row):
    """A version of a grader whose grades are kept, but left out of reports and the gate."""

    __tablename__ = "retired"

    grader: str = any_text(primary_key=True)


class GraderExample(Row):
    """An input that a version of a grader was shown with its answer."""

    __tablename__ = "grader_examples"

    grader: str = any_text(primary_key=True)
    case_digest: bytes = Field(primary_key=True)


class Panel(Row):
    """A version of a grader that was fitted on labels."""

    __tablename__ = "panels"
    id: int = Field(primary_key=True)
    definition: bytes  # Digest of its name, criterion, members and the agreement asked of it.
    grader: str = any_text()
    body: bytes


class RunFact(Row):
    """What a run's outputs and checks were seen to use: a kind of step, a tool's name, or a file with its hash."""

    __tablename__ = "run_facts"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    kind: str = any_text(primary_key=True)
    name: str = any_text(primary_key=True)
    value: str = any_text()


class FileRead(Row):
    """A project file that one version of a target or grader read, with its hash. A revision is one state of them."""

    __tablename__ = "files_read"
    version: str = any_text(primary_key=True)
    revision: str = any_text(primary_key=True)
    path: str = any_text(primary_key=True)
    digest: str = any_text()


class Redaction(Row):
    """A kind of personal data, or a pattern, that is kept out of all that is written about a run."""

    __tablename__ = "redactions"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    wanted: str = any_text(primary_key=True)


class RefusedFile(Row):
    """A file in which an import into this run saved the lines that it refused."""

    __tablename__ = "refused_files"
    run_id: int = Field(primary_key=True, foreign_key="runs.id")
    path: str = any_text(primary_key=True)
