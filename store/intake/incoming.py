"""An output on its way into the store, as plain values. What costs time is worked out before the store is locked."""

import hashlib
from typing import Any, NamedTuple, Self, TypeAlias

from evaldocket.rubrics.checks.findings import Assessment, Finding
from evaldocket.rubrics.checks.gold import Counts
from evaldocket.rubrics.record import Record, seconds_of
from evaldocket.rubrics.values import digest, pack
from evaldocket.store.engine import fulltext
from evaldocket.store.intake import field_sets

Identity: TypeAlias = tuple[str, str, int]  # Run, id, attempt.
LOGGED = "stop invalid_request gold_key moment latency_us cold retries"


def digests_of(record: Record) -> tuple[bytes, bytes]:
    """Of its input, and of its input and output together."""
    case_digest, output = digest(record.input), record.output
    said = b"\0" + output.encode("utf-8", "surrogatepass") if type(output) is str else b"\1" + digest(output)
    return case_digest, hashlib.sha256(case_digest + said).digest()[:16]


class Incoming(NamedTuple):
    """A record whose identity is settled."""

    identity: Identity
    case_digest: bytes
    content: bytes
    body: bytes
    grades: list[tuple[str, str, str, str, bytes | None]]  # Criterion, grader, verdict, reason, extras.
    votes: list[tuple[str, str, str, str]]  # Criterion, reviewer, verdict, note.
    is_step: bool

    @classmethod
    def of(cls, record: Record, digests: tuple[bytes, bytes]) -> Self:
        is_step = record.shrunk_from is not None
        return cls(
            (record.run or "", record.id or "", record.attempt),
            *digests,
            pack(record.to_json() if is_step else record.body()),
            [(g.criterion, g.grader, g.verdict, g.reason, pack(g.extras) if g.extras else None) for g in record.grades],
            [(vote.criterion, vote.reviewer, vote.verdict, vote.note) for vote in record.votes],
            is_step,
        )


class Checked(NamedTuple):
    """What else is stored of an output that is new."""

    findings: list[Finding]
    fields: Counts
    slices: dict[str, str]
    repaired: bytes | None
    repaired_valid: bool | None
    family: str | None
    position: int
    words: str
    logged: tuple[Any, ...]  # The columns in LOGGED.

    @classmethod
    def of(cls, record: Record, found: Assessment, salt: str) -> Self:
        identity, timed = (
            (record.run, record.id, record.attempt),
            record.latency_ms is not None and 0 <= record.latency_ms < 1e12,
        )
        logged = (
            None if record.stop == "complete" else record.stop,
            not record.intended_valid,
            field_sets.gold_key(record.gold),
            record.time and seconds_of(record.time),
            round((record.latency_ms or 0) * 1000) if timed else None,
            record.cold,
            record.retries or None,
        )
        return cls(
            found.findings,
            found.fields,
            slices_of(record, found.slices),
            None if found.repaired is None else pack(found.repaired),
            found.repaired_valid,
            record.family,
            int.from_bytes(hashlib.sha256(f"{salt}{identity!a}".encode()).digest()[:8]) >> 2,
            fulltext.words_of(record),
            logged,
        )


def slices_of(record: Record, computed: dict[str, str]) -> dict[str, str]:
    return record.all_slices() | computed | {"origin": record.origin}
