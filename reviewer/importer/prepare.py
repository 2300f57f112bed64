"""The one stage between a record and the store: it is checked, and what the checks say is redacted as it was."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.importer.workers import Checker, Workers
from evaldocket.rubrics.checks.findings import Assessment
from evaldocket.rubrics.checks.layers import unchecked
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redacted_checks import as_far_as_possible, reassessed
from evaldocket.rubrics.shapes import Shaper
from evaldocket.store.incoming import Checked, Incoming, facts_of, facts_of_files, slices_of

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor, Replaced
    from evaldocket.rubrics.rubric import Rubric


class Accepted(NamedTuple):
    """A record whose identity is settled."""

    record: Record
    digests: tuple[bytes, bytes]
    is_new: bool = True  # One that the store has already is not checked again.
    raw: "tuple[Record, Replaced] | None" = None  # Where it was redacted: what the checks see. It stays in memory.
    prepared: Incoming | None = None  # Where a worker has done that already.


def default_id(content: bytes, repeat: int = 1) -> str:
    return content.hex()[:12] + (f"-{repeat}" if repeat > 1 else "")


def prepare(checker: Checker, batch: Sequence[Accepted]) -> list[Incoming]:
    rubric, salt, redactor = checker

    def check(record: Record) -> Assessment:
        if rubric is None:
            return unchecked(record)
        return as_far_as_possible(rubric, record) if record.redacted else rubric.assess(record)

    def assess(each: Accepted) -> Assessment:
        return redactor.assessment(check(each.raw[0]), *each.raw) if redactor and each.raw else check(each.record)

    assessed = [(each, assess(each) if each.is_new else None) for each in batch]
    files = tuple(facts_of_files(rubric.files_read())) if rubric else ()
    for each, found in assessed:
        if found:
            found.seen = (*set(facts_of(each.record)), *files) if each.record.steps or each.record.contexts else files
    shape = (rubric.shaper if rubric else Shaper({})).shape  # Of the record as it is stored, so after redaction.
    return [
        Incoming.of(record, digests, Checked.of(record, found, shape(record), salt) if found else None)
        for (record, digests, *_), found in assessed
    ]


def prepared(workers: Workers, batches: Iterable[list[Accepted]]) -> Iterator[list[Incoming]]:
    """The workers get those records that they have not checked already."""
    for batch, done in workers.map(prepare, ((each, [a for a in each if not a.prepared]) for each in batches)):
        rest = iter(done)
        yield [
            (each.prepared if each.is_new else each.prepared._replace(checked=None)) if each.prepared else next(rest)
            for each in batch
        ]


def reassess(
    changed: set[str], checker: Checker, batch: Sequence[tuple[Record, Assessment | None]]
) -> list[tuple[Assessment, str]]:
    """Stored records under another rubric: each one's assessment, with all of its slices, and its shape."""
    rubric = checker.rubric
    assert rubric
    assessed = [reassessed(rubric, record, was, changed) if was else rubric.assess(record) for record, was in batch]
    files = tuple(facts_of_files(rubric.files_read()))
    for (record, _), found in zip(batch, assessed, strict=True):
        found.slices, found.seen = slices_of(record, found.slices), files
    return [(found, rubric.shaper.shape(record)) for (record, _), found in zip(batch, assessed, strict=True)]


def redactor_for(rubric: "Rubric | None", salt: str, also: Sequence[str] = ()) -> "Redactor | None":
    if not (wanted := [*(rubric.redact if rubric else ()), *also]):
        return None
    from evaldocket.rubrics.redaction import Redactor

    return Redactor(wanted, salt)
