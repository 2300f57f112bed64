"""An output on its way into the store, as plain values. What costs time is worked out before the store is locked."""

import hashlib
from typing import NamedTuple, Self, TypeAlias

from evaldocket.rubrics.checks.findings import Assessment, Finding, stopped
from evaldocket.rubrics.checks.gold import Counts
from evaldocket.rubrics.record import Grade, Note, Record, Vote, seconds_of, tokens_of
from evaldocket.rubrics.values import digest, pack
from evaldocket.store.engine import fulltext
from evaldocket.store.intake import field_sets
from evaldocket.store.intake.shapes import OutputFacts

Identity: TypeAlias = tuple[str, str, int]  # Run, id, attempt.


def digests_of(record: Record) -> tuple[bytes, bytes]:
    """Of its input, and of its input and output together."""
    case_digest, output = digest(record.input), record.output
    said = b"\0" + output.encode("utf-8", "surrogatepass") if type(output) is str else b"\1" + digest(output)
    return case_digest, hashlib.sha256(case_digest + said).digest()[:16]


class Checked(NamedTuple):
    """What else is stored of an output that is new."""

    findings: list[Finding]
    fields: Counts
    slices: dict[str, str]
    repaired: bytes | None
    family: str | None
    words: str
    facts: OutputFacts
    seen: tuple[tuple[str, str, str], ...]  # What it adds to its run's facts.

    @classmethod
    def of(cls, record: Record, found: Assessment, salt: str) -> Self:
        identity, latency = (record.run, record.id, record.attempt), record.latency_ms
        tokens_in, tokens_out = tokens_of(record.extras.get("tokens")) or (None, None)
        return cls(
            findings=found.findings,
            fields=found.fields,
            slices=slices_of(record, found.slices),
            repaired=None if found.repaired is None else pack(found.repaired),
            family=record.family,
            words=fulltext.words_of(record),
            facts={
                "position": int.from_bytes(hashlib.sha256(f"{salt}{identity!a}".encode()).digest()[:8]) >> 2,
                "sound": not stopped(found.findings),
                "repaired_valid": found.repaired_valid,
                "stop": None if record.stop == "complete" else record.stop,
                "invalid_request": not record.intended_valid,
                "gold_key": field_sets.gold_key(record.gold),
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
