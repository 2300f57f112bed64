"""An output on its way into the store, and the rows that are written in bulk."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias, TypedDict

from sqlalchemy import Connection, insert, select

from evaldocket.rubrics.checks.findings import Assessment, Finding, stopped
from evaldocket.rubrics.checks.gold import Counts, as_value
from evaldocket.rubrics.record import CONVERSATION, Grade, Note, Record, Vote, seconds_of, tokens_of
from evaldocket.rubrics.values import Json, digest, pack
from evaldocket.store import search
from evaldocket.store.columns import insert_rows
from evaldocket.store.models import field_counts, field_sets

# The rows that are written in bulk. Each key is a column of the table, and mypy checks every value.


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
    shape_id: int | None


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


def set_ids(db: Connection, compared: Sequence[Counts]) -> list[int | None]:
    """The id under which each is kept; None where nothing was compared."""
    alike = {key: counts for counts in compared if (key := tuple(counts.items()))}
    digests = {key: digest(counts) for key, counts in alike.items()}
    if not digests:
        return [None] * len(compared)
    stored = select(field_sets.c.digest, field_sets.c.id).where(field_sets.c.digest.in_(digests.values()))
    ids = dict(db.execute(stored).all())
    if new := {digests[key]: counts for key, counts in alike.items() if digests[key] not in ids}:
        db.execute(insert(field_sets), [{"digest": each} for each in new])
        ids = dict(db.execute(stored).all())
        rows = [
            FieldCountRow(set_id=ids[each], field=name, hits=hits, leaves=leaves)
            for each, counts in new.items()
            for name, (hits, leaves) in counts.items()
        ]
        insert_rows(db, field_counts, rows)
    return [ids[digests[tuple(counts.items())]] if counts else None for counts in compared]


def gold_key(gold: Json) -> int | None:
    return None if gold is None else int.from_bytes(digest(as_value(gold))[:4]) >> 1


# An output on its way into the store, as plain values. What costs time is worked out before the store is locked.

Identity: TypeAlias = tuple[str, str, int]  # Run, id, attempt.


def digests_of(record: Record) -> tuple[bytes, bytes]:
    """Of its input, and of its input and output together."""
    case_digest, output = digest(record.input), record.output
    said = b"\0" + output.encode("utf-8", "surrogatepass") if type(output) is str else b"\1" + digest(output)
    return case_digest, hashlib.sha256(case_digest + said).digest()[:16]


class Turn(NamedTuple):
    """A record that has a conversation's id."""

    conversation: str
    told: bytes | None  # The digest of its case, where it repeats the earlier turns itself.

    @classmethod
    def of(cls, record: Record) -> Self | None:
        if not (conversation := record.all_slices().get(CONVERSATION)):
            return None
        told = record.turns_told()
        return cls(conversation, digest(told if told[1:] else record.input) if told else None)


class Checked(NamedTuple):
    """What else is stored of an output that is new."""

    findings: list[Finding]
    fields: Counts
    slices: dict[str, str]
    repaired: bytes | None
    family: str | None
    turn: Turn | None
    words: str
    facts: OutputFacts
    seen: tuple[tuple[str, str, str], ...]  # What it adds to its run's facts.
    attachments: list[str]
    shape: str | None

    @classmethod
    def of(cls, record: Record, found: Assessment, shape: str, salt: str) -> Self:
        identity, latency = (record.run, record.id, record.attempt), record.latency_ms
        tokens_in, tokens_out = tokens_of(record.extras.get("tokens")) or (None, None)
        return cls(
            findings=found.findings,
            fields=found.fields,
            slices=slices_of(record, found.slices),
            repaired=None if found.repaired is None else pack(found.repaired),
            family=record.family,
            turn=Turn.of(record),
            words=search.words_of(record),
            facts={
                "position": int.from_bytes(hashlib.sha256(f"{salt}{identity!a}".encode()).digest()[:8]) >> 2,
                "sound": not stopped(found.findings),
                "repaired_valid": found.repaired_valid,
                "stop": None if record.stop == "complete" else record.stop,
                "invalid_request": not record.intended_valid,
                "gold_key": gold_key(record.gold),
                "moment": seconds_of(record.time) if record.time else None,
                "latency_us": round(latency * 1000) if latency is not None and 0 <= latency < 1e12 else None,
                "cold": record.cold,
                "retries": record.retries or None,
                "tokens_in": tokens_in,
                "tokens_out": tokens_out,
                "evidence": record.evidence(),
                "longer": record.longer(),
            },
            seen=found.seen,
            attachments=record.attachments,
            shape=shape,
        )


class Incoming(NamedTuple):
    """A prepared record."""

    run: str
    name: str
    attempt: int
    case_digest: bytes
    content: bytes
    body: bytes
    grades: list[Grade]
    votes: list[Vote]
    is_step: bool
    checked: Checked | None
    tags: list[str]
    notes: list[Note]

    @classmethod
    def of(cls, record: Record, digests: tuple[bytes, bytes], checked: Checked | None) -> Self:
        is_step, (case_digest, content) = record.shrunk_from is not None, digests
        return cls(
            run=record.run or "",
            name=record.id or "",
            attempt=record.attempt,
            case_digest=case_digest,
            content=content,
            body=pack(record.to_json() if is_step else record.body()),
            grades=record.grades,
            votes=record.votes,
            is_step=is_step,
            checked=checked,
            tags=record.tags,
            notes=record.notes,
        )

    @property
    def identity(self) -> Identity:
        return self.run, self.name, self.attempt


def slices_of(record: Record, computed: dict[str, str]) -> dict[str, str]:
    return record.all_slices() | computed | {"origin": record.origin}
