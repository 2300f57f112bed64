"""From a task's ruling and current votes to its label."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, select, update

from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.kinds import Kind
from evaldocket.store.catalog import read_criterion
from evaldocket.store.models import answers, aside, criteria, tasks, votes

RULE, UNRULE = "rule", "unrule"
RULING, UNCLEAR, INHERITED = "ruling", "unclear", "inherited"
COUNTED = answers.c.reviewer.not_in(select(aside.c.reviewer))


class Given(NamedTuple):
    """A vote or a ruling, with its place in the history. No verdict is a deferral, or a question ruled unclear."""

    id: int
    verdict: str | None


class VoteSummary(NamedTuple):
    votes: int
    open: bool
    deferred: bool
    disputed: bool
    label: str | None
    basis: str | None


def standing(
    kind: Kind, given: Sequence[Given], needed: int, ruling: Given | None = None, inherited: str | None = None
) -> VoteSummary:
    cast = [each.verdict for each in given if each.verdict is not None]
    count = len(cast)
    if ruling and ruling.verdict is None:
        return VoteSummary(count, False, False, False, None, UNCLEAR)
    if ruling and ruling.verdict is not None:
        later = [each.verdict for each in given if each.id > ruling.id and each.verdict is not None]
        reopened = any(kind.combine([ruling.verdict, each]).disputed for each in later if each != CANT_TELL)
        return VoteSummary(count, False, False, reopened, ruling.verdict, RULING)
    if inherited is not None and not count:
        return VoteSummary(0, False, False, False, inherited, INHERITED)
    label, disputed = kind.combine(cast)
    basis = None if label is None else "split" if disputed else "single" if count == 1 else "unanimous"
    waiting = count < needed
    return VoteSummary(count, waiting, waiting and len(given) > count, disputed, label, basis)


def rulings_that_stand(history: Iterable[tuple[int, str, int | None]]) -> list[int]:
    """Of some (id, act, about_id) in order, the rulings that were not undone. A task's last one is in force."""
    found: dict[int | None, int] = {}
    for n, act, about_id in history:
        if act == RULE:
            found[n] = n
        elif act == UNRULE:
            found.pop(about_id, None)
    return list(found.values())


_OUTPUTS: Any = bindparam("outputs", expanding=True)
_ANSWERS = select(answers.c.output_id, answers.c.criterion_id, answers.c.vote_id, answers.c.verdict).where(
    answers.c.output_id.in_(_OUTPUTS), COUNTED
)
_RULINGS = (
    select(votes.c.id, votes.c.act, votes.c.about_id, votes.c.output_id, votes.c.criterion_id, votes.c.verdict)
    .where(votes.c.output_id.in_(_OUTPUTS), (votes.c.act == RULE) | (votes.c.act == UNRULE))
    .order_by(votes.c.id)
)
_source, _heir = tasks.alias(), tasks.alias()
SOURCE_LABEL = (
    select(_source.c.label)
    .where(_source.c.output_id == tasks.c.source_id, _source.c.criterion_id == tasks.c.criterion_id)
    .scalar_subquery()
)
_TASKS = select(
    *(tasks.c.output_id, tasks.c.criterion_id, tasks.c.needed),
    select(criteria.c.body).where(criteria.c.id == tasks.c.criterion_id).scalar_subquery(),
    func.coalesce(SOURCE_LABEL, tasks.c.inherited_label),
    select(_heir.c.output_id).where(_heir.c.source_id == tasks.c.output_id).exists(),
    select(votes.c.id).where(votes.c.output_id == tasks.c.output_id, votes.c.act == RULE).exists().label("ruled"),
    *(tasks.c[name] for name in VoteSummary._fields),
).where(tasks.c.output_id.in_(_OUTPUTS))
_HEIRS = select(tasks.c.output_id).where(tasks.c.source_id.in_(_OUTPUTS)).order_by(*tasks.primary_key).with_for_update()
UPDATE_TASK = update(tasks).where(
    tasks.c.output_id == bindparam("output"), tasks.c.criterion_id == bindparam("criterion")
)


def settle(db: Connection, output_ids: Collection[int]) -> None:
    """Bring these outputs' tasks in line with what was said, and then those that inherit from them."""
    scope = {"outputs": list(output_ids)}
    given = defaultdict(list)
    for output_id, criterion_id, *facts in db.execute(_ANSWERS, scope):
        given[output_id, criterion_id].append(Given(*facts))
    found = db.execute(_TASKS, scope).all()
    history = {row.id: row for row in db.execute(_RULINGS, scope)} if any(row.ruled for row in found) else {}
    rulings = {
        (history[n].output_id, history[n].criterion_id): Given(n, history[n].verdict)
        for n in rulings_that_stand((row.id, row.act, row.about_id) for row in history.values())
    }
    changed, sources = [], set()
    for output_id, criterion_id, needed, asked, inherited, has_heirs, _, *was in found:
        key = (output_id, criterion_id)
        if (now := standing(read_criterion(asked).answers, given[key], needed, rulings.get(key), inherited)) != tuple(
            was
        ):
            changed.append(now._asdict() | {"output": output_id, "criterion": criterion_id})
            if has_heirs:
                sources.add(output_id)
    if changed:
        db.execute(UPDATE_TASK, changed)
    heirs = list(db.scalars(_HEIRS, {"outputs": list(sources)})) if sources else []
    for start in range(0, len(heirs), 1000):
        settle(db, heirs[start : start + 1000])
