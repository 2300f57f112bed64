"""What a run's inputs reached, and what they never did, by origin."""

from collections import Counter

from evaldocket.campaign.features import Feature, Features
from evaldocket.campaign.spread import Spread
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog
from evaldocket.store.queries import streams
from evaldocket.store.queries.selection import Selection

SLICE = "rubric slices"


def coverage(store: Store, run_name: str | None, chosen: Filter) -> dict[str, Json]:
    """Requests that are invalid on purpose are counted apart: they reach nothing that a valid one should."""
    with store.read() as db:
        run = catalog.find_run(db, run_name)
        rubric, selection = (
            catalog.rubric_description(db, run.id),
            Selection(db, chosen.plus("run", run.name), counting=True),
        )
    if not (rubric.get("input_schema") or rubric.get("slices")):
        raise DocketError(
            f'The run "{run.name}" has no rubric with an input_schema or slices. Add one, and `evaldocket recheck`.'
        )
    features, names = Features(rubric.get("input_schema")), list(rubric.get("slices") or {})
    reached = {feature: Counter[str]() for feature in features.possible}
    origins, invalid, seen = Counter[str](), 0, set()
    spread, sealed = Spread(rubric.get("input_schema")), False
    for case, _ in streams.every_case(store, selection):
        record = case.record
        if record.id in seen:  # Another attempt at the same input.
            continue
        seen.add(record.id)
        if not record.intended_valid:
            invalid += 1
            continue
        origins[record.origin] += 1
        spread.add(record.input)
        sealed |= case.sealed
        sliced = (Feature(SLICE, f"{name}:{case.slices[name]}") for name in names if name in case.slices)
        for feature in (*features.of(record.input), *sliced):
            reached.setdefault(feature, Counter())[record.origin] += 1
    if not seen:
        raise DocketError(f"No output matches {selection.filter}, so there is nothing to measure. Widen the filter.")
    for name in names:
        values = {feature.name.removeprefix(f"{name}:") for feature in reached if feature.name.startswith(f"{name}:")}
        # A slice that only ever said "false" is a pattern, such as a known incident's, that was never reached.
        for value in ("true", "false") if values <= {"true", "false"} else ():
            reached.setdefault(Feature(SLICE, f"{name}:{value}"), Counter())
    rows = [
        {"kind": each.kind, "feature": each.name, "cases": counts.total(), "by_origin": dict(counts)}
        for each, counts in reached.items()
    ]
    fields = list(spread.rows(ranges=not sealed))  # The ends of a range are values of single cases.
    return {"run": run.name, "cases": dict(origins), "invalid": invalid, "features": rows, "fields": fields}
