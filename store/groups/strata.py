"""Conditions on a task's stratum: whether its question is current, and whether it is served."""

from typing import Any

from sqlalchemy import Select, false, select

from evaldocket.store.models import imports, run_criteria, runs, strata, tasks

HELD = (run_criteria.c.run_id == strata.c.run_id) & (run_criteria.c.criterion_id == strata.c.criterion_id)
# The task's question has not been replaced by a newer version.
CURRENT = (
    select(strata.c.id)
    .outerjoin(run_criteria, HELD)
    .where(run_criteria.c.current.is_not(false()), strata.c.id == tasks.c.stratum_id)
    .exists()
)


def served_strata(*columns: Any) -> Select[Any]:
    """The strata whose tasks are served: those of whole imports and current questions."""
    joined = strata.join(imports).join(runs, runs.c.id == strata.c.run_id).outerjoin(run_criteria, HELD)
    served = (
        imports.c.complete,
        ~runs.c.rechecking,
        ~runs.c.closed,
        run_criteria.c.asked.is_not(false()),
        strata.c.size > 0,
    )
    return select(*columns).select_from(joined).where(*served)


# Said of each task, and not as a list of strata, this leaves the database free to choose a better index.
SERVED = served_strata(strata.c.id).where(strata.c.id == tasks.c.stratum_id).exists()
