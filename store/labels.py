"""From a task's current votes to its label."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, update

from rubrics.criteria import CANT_TELL
from store.tables import answers, tasks


class Standing(NamedTuple):
    votes: int
    open: bool
    deferred: bool
    disputed: bool
    label: str | None
    basis: str | None


def standing(given: Sequence[str | None], needed: int) -> Standing:
    """Where a task stands, given each reviewer's verdict, or None for a deferral.

    "Can't tell" is a vote that no majority includes: one pass and one "can't tell" make no label.
    """
    tally = Counter(verdict for verdict in given if verdict is not None)
    votes = tally.total()
    label = next((option for option, count in tally.items() if 2 * count > votes and option != CANT_TELL), None)
    disputed = len(tally) > 1 or CANT_TELL in tally
    basis = None if label is None else "split" if disputed else "single" if votes == 1 else "unanimous"
    waiting = votes < needed
    return Standing(votes, waiting, waiting and None in given, disputed, label, basis)


_OUTPUTS: Any = bindparam("outputs", expanding=True)
_ANSWERS = select(answers.c.output_id, answers.c.criterion_id, answers.c.verdict).where(
    answers.c.output_id.in_(_OUTPUTS)
)
_TASKS = select(
    tasks.c.output_id, tasks.c.criterion_id, tasks.c.needed, *(tasks.c[name] for name in Standing._fields)
).where(tasks.c.output_id.in_(_OUTPUTS))
_UPDATE = update(tasks).where(tasks.c.output_id == bindparam("output"), tasks.c.criterion_id == bindparam("criterion"))


def settle(db: Connection, output_ids: Collection[int]) -> None:
    """Bring these outputs' tasks in line with their current answers."""
    scope = {"outputs": list(output_ids)}
    given = defaultdict(list)
    for output_id, criterion_id, verdict in db.execute(_ANSWERS, scope):
        given[output_id, criterion_id].append(verdict)
    changed = [
        now._asdict() | {"output": output_id, "criterion": criterion_id}
        for output_id, criterion_id, needed, *was in db.execute(_TASKS, scope)
        if (now := standing(given[output_id, criterion_id], needed)) != tuple(was)
    ]
    if changed:
        db.execute(_UPDATE, changed)
