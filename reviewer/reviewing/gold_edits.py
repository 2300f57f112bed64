"""Correcting a case's gold, or giving it one. An edit reaches every output that shares the gold."""

from typing import NamedTuple

from evaldocket.reviewing.answering import Answering, Case, Served
from evaldocket.rubrics.checks.gold import Mismatch, Path, as_value, corrected
from evaldocket.rubrics.values import Json, canonical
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
    from evaldocket.store.intake import golds

    before = as_value(case.record.gold)
    if canonical(gold := corrected(before, path, value)) == canonical(before):
        return None
    with work.store.write(patience=PATIENCE) as db:
        output_ids = golds.sharing(db, case)
        golds.change(db, output_ids, work.reviewer, gold)
    return Edit(case, output_ids)


def take_back(work: Answering, edit: Edit) -> None:
    from evaldocket.store.intake import golds

    with work.store.write(patience=PATIENCE) as db:
        golds.change(db, edit.output_ids, work.reviewer, edit.case.record.gold)
