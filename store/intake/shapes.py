"""The rows that are written in bulk. Each key is a column of the table, and mypy checks every value."""

from typing import TypedDict


class OutputFacts(TypedDict):
    """The part of an output's row that is known before the store is locked."""

    position: int
    sound: bool
    repaired_valid: bool | None
    stop: str | None
    invalid_request: bool
    gold_key: int | None
    moment: float | None
    latency_us: int | None
    cold: bool | None
    retries: int | None
    tokens_in: int | None
    tokens_out: int | None
    evidence: bytes | None
    longer: str | None


class OutputRow(OutputFacts):
    id: int
    run_id: int
    name: str
    attempt: int
    import_id: int
    case_digest: bytes
    content: bytes
    family_id: int
    split: str | None
    field_set_id: int | None


class BodyRow(TypedDict):
    output_id: int
    record: bytes
    repaired: bytes | None


class SliceRow(TypedDict):
    name: str
    value: str
    output_id: int


class GradeRow(TypedDict):
    output_id: int
    criterion_id: int
    grader: str
    verdict: str
    written: str
    reason: str
    extras: bytes | None


class FindingRow(TypedDict):
    output_id: int
    place: int
    property_id: int
    code: str
    severity: str
    pointer: str
    message: str
    character: int | None
    marks: bytes | None


class TaskRow(TypedDict):
    output_id: int
    criterion_id: int
    stratum_id: int | None
    position: int
    needed: int
    source_id: int | None
    votes: int
    open: bool
    deferred: bool
    disputed: bool


class StepRow(TypedDict):
    run_id: int
    name: str
    attempt: int
    content: bytes
    record: bytes


class FieldCountRow(TypedDict):
    set_id: int
    field: str
    hits: int
    leaves: int
