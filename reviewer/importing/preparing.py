"""The one stage between a record and the store. Nothing is spooled or written that has not been through it."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.rubrics.checks.findings import Assessment
from evaldocket.rubrics.checks.layers import unchecked
from evaldocket.rubrics.record import Record
from evaldocket.store.groups import facts
from evaldocket.store.intake.incoming import Checked, Incoming

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric
    from evaldocket.rubrics.redaction.redactor import Redactor, Replaced


class Accepted(NamedTuple):
    """A record whose identity is settled."""

    record: Record
    digests: tuple[bytes, bytes]
    is_new: bool = True  # One that the store has already is not checked again.
    raw: "tuple[Record, Replaced] | None" = None  # Where it was redacted: what the checks see. It stays in memory.


def prepare(
    batch: Iterable[Accepted], rubric: "Rubric | None", salt: str, redactor: "Redactor | None" = None
) -> list[Incoming]:
    check = rubric.assess if rubric else unchecked

    def assess(each: Accepted) -> Assessment:
        return redactor.assessment(check(each.raw[0]), *each.raw) if redactor and each.raw else check(each.record)

    assessed = [(each, assess(each) if each.is_new else None) for each in batch]
    files, told = facts.of_files(rubric.files_read()) if rubric else [], set()
    for each, found in assessed:
        if found and (each.record.steps or each.record.contexts):
            found.seen = tuple(set(facts.of_record(each.record)))
        if found and files and each.record.run not in told and each.record.shrunk_from is None:
            found.seen += tuple(files)
            told.add(each.record.run)
    return [
        Incoming.of(each.record, each.digests, Checked.of(each.record, found, salt) if found else None)
        for each, found in assessed
    ]


def redactor_for(rubric: "Rubric | None", salt: str, also: Sequence[str] = ()) -> "Redactor | None":
    if not (wanted := [*(rubric.redact if rubric else ()), *also]):
        return None
    from evaldocket.rubrics.redaction.redactor import Redactor

    return Redactor(wanted, salt)
