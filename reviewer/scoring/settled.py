"""Which of a run's gated criteria have labels enough, so that a reviewer can stop."""

from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.filters import Filter
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries.selection import Selection


def settled_in(store: Store, run: str) -> set[str]:
    """It does not say on which side of the floor: that would sway the next votes."""
    with store.read() as db:
        run_id = catalog.find_run(db, run).id
        gated = (catalog.rubric_description(db, run_id).get("gate") or {}).get("criteria") or {}
        if not (floors := {name_key(name): floor for name, floor in gated.items()}):
            return set()
        # Only now, since most rubrics gate nothing and the first case must not wait for NumPy.
        from evaldocket.calibrating.sheets import Outputs
        from evaldocket.measure.sampling import sample_of
        from evaldocket.measure.settling import limits_of, strata_of

        found, whole = set(), Filter().plus("run", run).plus("is", "invalid-request", negated=True)
        for outputs in Outputs.each(db, Selection(db, whole, counting=True)):
            criterion, sheet = outputs.criterion, outputs.take(outputs.of_run(run_id))
            if (floor := floors.get(name_key(criterion.id))) is not None and outputs.held[run_id].current:
                strata = strata_of(sample_of(sheet, sheet.lead)) if criterion.passing else []
                if strata and limits_of(strata).against(floor) is not None:
                    found.add(criterion.id)
        return found
