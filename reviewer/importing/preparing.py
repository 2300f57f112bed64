"""The one stage between a record and the store. Nothing is spooled or written that has not been through it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.rubrics.checks.layers import unchecked
from evaldocket.rubrics.record import Record
from evaldocket.store.intake.incoming import Checked, Incoming

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric


class Accepted(NamedTuple):
    """A record whose identity is settled."""

    record: Record
    digests: tuple[bytes, bytes]
    is_new: bool = True  # One that the store has already is not checked again.


def prepare(batch: Iterable[Accepted], rubric: "Rubric | None", salt: str) -> list[Incoming]:
    assess = rubric.assess if rubric else unchecked
    return [
        Incoming.of(
            each.record, each.digests, Checked.of(each.record, assess(each.record), salt) if each.is_new else None
        )
        for each in batch
    ]
