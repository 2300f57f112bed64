"""When a grade contradicts a label, as SQL."""

from sqlalchemy import ColumnElement, Double, case, cast, func

from evaldocket.rubrics.contract.criteria import ABSTAIN, ERROR, Criterion
from evaldocket.rubrics.contract.kinds import Number
from evaldocket.store.models import grades, tasks

DECIDED = grades.c.verdict.not_in([ABSTAIN, ERROR])


def contradicts(criteria: dict[int, Criterion]) -> ColumnElement[bool]:
    """For a grade joined to its task. Two numbers that are close do not."""
    gap = func.abs(cast(grades.c.verdict, Double) - cast(tasks.c.label, Double))
    numbers = [
        (DECIDED & (grades.c.criterion_id == n), gap > each.answers.tolerance + 1e-9)
        for n, each in criteria.items()
        if isinstance(each.answers, Number)
    ]
    unequal = DECIDED & (grades.c.verdict != tasks.c.label)
    return case(*numbers, else_=unequal) if numbers else unequal
