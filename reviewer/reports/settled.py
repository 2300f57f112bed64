"""Which gated criteria need no more labels. The Review screen asks after every vote, so this loads little."""

from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.filters import Filter
from evaldocket.store import catalog
from evaldocket.store.database import Store
from evaldocket.store.queries.selection import Selection


def settled_in(store: Store, run: str) -> set[str]:
    """It does not say on which side of the floor: that would sway the next votes."""
    with store.read() as db:
        run_id = catalog.find_run(db, run).id
        gated = (catalog.rubric_description(db, run_id).get("gate") or {}).get("criteria") or {}
        if not (floors := {name_key(name): floor for name, floor in gated.items()}):
            return set()
        # Only now, since most rubrics gate nothing and these add a third to the app's memory.
        from evaldocket.reports.labels import Outputs
        from evaldocket.stats.sampling import sample_of
        from evaldocket.stats.sequential import limits_of, strata_of

        found, whole = set(), Filter().plus("run", run).plus("is", "invalid-request", negated=True)
        for outputs in Outputs.each(db, Selection(db, whole, counting=True)):
            criterion, sheet = outputs.criterion, outputs.take(outputs.of_run(run_id))
            if (floor := floors.get(name_key(criterion.id))) is not None and outputs.held[run_id].current:
                strata = strata_of(sample_of(sheet, sheet.lead)) if criterion.passing else []
                if strata and limits_of(strata).against(floor) is not None:
                    found.add(criterion.id)
        return found
