"""An output on its way into the store, as plain values. What costs time is worked out before the store is locked.

The processes that check outputs import this module, so it loads no database library.
"""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple, Self, TypeAlias, TypedDict

from evaldocket.rubrics.checks.findings import Assessment, Finding, stopped
from evaldocket.rubrics.checks.gold import Counts, as_value
from evaldocket.rubrics.record import CONVERSATION, MAX_NAME, Grade, Note, Record, Vote, seconds_of, tokens_of
from evaldocket.rubrics.values import Json, digest, pack
from evaldocket.store.words import words_of

Identity: TypeAlias = tuple[str, str, int]  # Run, id, attempt.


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


def gold_key(gold: Json) -> int | None:
    return None if gold is None else int.from_bytes(digest(as_value(gold))[:4]) >> 1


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
            words=words_of(record),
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


Fact: TypeAlias = tuple[str, str, str]  # Something that a run was seen to use: a kind, a name and a value.

STEP, TOOL, CONTEXT, FILE = "step", "tool", "context", "file"


def facts_of(record: Record) -> Iterator[Fact]:
    for step in record.steps:
        yield STEP, step["kind"], ""
        if step["kind"] in ("tool", "retrieval") and step.get("name"):
            yield TOOL, str(step["name"])[:MAX_NAME], ""
    if record.contexts:
        yield CONTEXT, "", ""


def facts_of_files(files: Mapping[str, str]) -> list[Fact]:
    return [(FILE, name, was) for name, was in files.items() if len(name) <= MAX_NAME]


def _by_its_fields(kind: Any) -> Callable[[Any], Any]:
    """Pickle's own way with these classes takes several times as long."""
    values = attrgetter(*kind.__match_args__)
    return lambda each: (kind, values(each))


_REDUCERS: dict[type, Any] = {kind: _by_its_fields(kind) for kind in (Record, Grade, Vote, Incoming, Checked)}


def pickled(value: object) -> bytes:
    pickler = pickle.Pickler(written := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(value)
    return written.getvalue()
