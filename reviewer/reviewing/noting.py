"""Writing a note that needs no vote: the place that it points at, and the tags typed with it."""

import re
from typing import NamedTuple

from evaldocket.rubrics.checks.gold import as_value
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MISSING, at, steps
from evaldocket.store.answers import notes, tags
from evaldocket.store.answers.notes import Written
from evaldocket.store.engine.database import Store
from evaldocket.store.queries.cases import Case
from evaldocket.store.queue.serving import PATIENCE

_PLACE = re.compile(r"@(\d{1,9}|/\S*)(?:\s+|$)")
_TAG = re.compile(r"#[^\W\d_]\S*")


class Typed(NamedTuple):
    text: str
    pointer: str = ""
    tags: str = ""

    @classmethod
    def of(cls, line: str) -> "Typed":
        """A line may start with @STEP or @/POINTER, and end with #tags."""
        place, names = _PLACE.match(line := line.strip()), list[str]()
        text = line[place.end() :] if place else line
        while text and _TAG.fullmatch(last := text.split()[-1]):
            names.insert(0, last)
            text = text.removesuffix(last).rstrip()
        pointer = "" if not place else place[1] if place[1].startswith("/") else f"/steps/{int(place[1]) - 1}"
        return cls(text, pointer, " ".join(names))


def place_of(pointer: str) -> str:
    """As it is typed: a step by its number, from 1."""
    step = re.fullmatch(r"/steps/(\d{1,9})", pointer)
    return f"@{int(step[1]) + 1}" if step else pointer and f"@{pointer}"


def keep(store: Store, case: Case, reviewer: str, typed: Typed, *, read: bool, before: Written | None = None) -> None:
    """Keep a note in place of the one `before`, add its tags, and remember that the case was `read`."""
    if typed.pointer:
        _check(case.record, typed)
    names = tags.parse(typed.tags)
    with store.write(patience=PATIENCE) as db:
        if (typed.text, typed.pointer) != ((before.text, before.pointer) if before else ("", "")):
            notes.write(db, case.id, reviewer, typed.text, typed.pointer, before and before.id)
        if names:
            tags.change(db, reviewer, [tags.Given(case.id, reviewer, name) for name in names])
        if read:
            notes.mark_read(db, case.id, reviewer)


def _check(record: Record, typed: Typed) -> None:
    whole = record.to_json() | {"output": as_value(record.output), "hidden": MISSING}
    if not typed.pointer.startswith("/") or at(whole, steps(typed.pointer)) is MISSING:
        step = f"a step from 1 to {len(record.steps)}, or " * bool(record.steps)
        raise DocketError(f"This case has no place {place_of(typed.pointer)}. Name {step}a pointer such as /output.")
    if not typed.text:
        raise DocketError(f"Say what is wrong at {place_of(typed.pointer)}, or leave the place out.")
