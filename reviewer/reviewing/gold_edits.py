"""Correcting a case's gold, or giving it one. An edit reaches every output that shares the gold."""

import json
from typing import NamedTuple

from evaldocket.desk.setting import Desk
from evaldocket.reviewing.answering import Answering, Case, Served
from evaldocket.rubrics.checks.gold import Mismatch, Path, as_value, corrected
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json, canonical, steps
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.serving import PATIENCE

# Each function imports `golds` itself: it brings the checks, which the first case does not need.


class Edit(NamedTuple):
    case: Case  # As it was before.
    output_ids: list[int]


def mismatch_in(work: Answering, served: Served) -> Mismatch | None:
    """Where output and gold differ, if that is what the question is about."""
    if (finding := served.question.finding) is None:
        return None
    from evaldocket.store.intake import golds

    with work.store.read() as db:
        found = golds.compared(db, served.case).mismatches
    return next((each for each in found if (each.code, each.pointer) == (finding.property.code, finding.pointer)), None)


def set_gold(work: Answering, case: Case, path: Path, value: Json) -> Edit | None:
    """None if that changes nothing."""
    return _change_gold(work.store, work.reviewer, case, corrected(as_value(case.record.gold), path, value))


def set_gold_at(desk: Desk, run: str, id: str, pointer: str, value: Json) -> int:
    if pointer and not pointer.startswith("/"):
        raise DocketError(f'"{pointer}" is no JSON Pointer. Write "/{pointer}", or "" for the whole gold.')
    try:
        value = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise DocketError(f"The gold must be a JSON value: {error}.") from error
    with desk.store.read() as db:
        chosen = Filter().plus("run", catalog.find_run(db, run).name).plus("id", str(id))
        found = [
            each for each in cases.each(db, list(db.scalars(Selection(db, chosen).ids()))) if each.record.id == str(id)
        ]
    if not found or found[0].purged:
        raise DocketError(f'The run "{run}" has no output "{id}", or it is purged or in the holdout.')
    gold = _with_part(as_value(found[0].record.gold), steps(pointer), value, pointer)
    edit = _change_gold(desk.store, desk.who, found[0], gold)
    return len(edit.output_ids) if edit else 0


def _with_part(gold: Json, path: list[str], value: Json, pointer: str) -> Json:
    """Objects on the way are made where they are missing. A list can grow by one item, at its end."""
    if not path:
        return value
    step, *rest = path
    if gold is None or isinstance(gold, dict):
        return (gold or {}) | {step: _with_part((gold or {}).get(step), rest, value, pointer)}
    if not (isinstance(gold, list) and step.isdecimal() and (n := int(step)) <= len(gold)):
        raise DocketError(f'The gold has no place "{step}" on the way to {pointer}. Set the part that holds it.')
    return [*gold[:n], _with_part(gold[n] if n < len(gold) else None, rest, value, pointer), *gold[n + 1 :]]


def _change_gold(store: Store, reviewer: str, case: Case, gold: Json) -> Edit | None:
    from evaldocket.store.intake import golds

    if canonical(gold) == canonical(as_value(case.record.gold)):
        return None
    with store.write(patience=PATIENCE) as db:
        output_ids = golds.sharing(db, case)
        golds.change(db, output_ids, reviewer, gold)
    return Edit(case, output_ids)


def take_back(work: Answering, edit: Edit) -> None:
    from evaldocket.store.intake import golds

    with work.store.write(patience=PATIENCE) as db:
        golds.change(db, edit.output_ids, work.reviewer, edit.case.record.gold)
