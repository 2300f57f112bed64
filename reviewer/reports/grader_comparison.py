"""Two graders, or two versions of one, on the same labels. Their grades are set side by side, and never mixed."""

from collections import Counter

import numpy as np

from evaldocket.reports.agreement import GraderMetrics
from evaldocket.reports.holdout import after_scoring
from evaldocket.reports.labels import Outputs
from evaldocket.results import (
    Caveats,
    Hidden,
    Model,
    Result,
)
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import Number
from evaldocket.stats.agreement import agreement
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import paired
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sheet import Ints
from evaldocket.store import splits
from evaldocket.store.database import Store
from evaldocket.store.queries.selection import Selection


class GraderComparison(Model):
    """Two graders on one criterion, against the same labels."""

    criterion: str
    run: str
    graders: list[GraderMetrics]  # The old grader's, then the new one's.
    n: int  # Labelled outputs that both decided.
    difference: Estimate  # In accuracy.
    estimated: bool  # Otherwise the difference is as labelled.
    shift: Estimate  # In the share that the grader passes.
    fixed: int
    broken: int
    bases: Counter[str]
    filter: Hidden[Filter]


class BridgeResult(Result):
    """Two graders compared, on each criterion that both graded."""

    bridges: list[GraderComparison]
    caveats: Caveats
    holdout: Hidden[splits.Holdout | None]


def bridge(store: Store, chosen: Filter, old: str, new: str, who: str | None = None) -> BridgeResult:
    """For each criterion, in the newest run that both graded."""
    found, scored = [], set[str]()
    with store.read() as db:
        for outputs in Outputs.each(db, Selection(db, chosen, counting=True), by_option=True):
            if (a := _one(outputs, old)) and (b := _one(outputs, new)) and a != b:
                both = (outputs.sheet.verdicts(a) >= 0) & (outputs.sheet.verdicts(b) >= 0)
                if both.any():
                    run_id = int(outputs.columns.run_ids[both].max())
                    rows = np.arange(len(both)) if outputs.streams else outputs.of_run(run_id)
                    name = min(outputs.streams, default=outputs.runs[run_id].name)
                    found.append(_bridge(outputs, name, rows, a, b, chosen))
                    scored.update(filter(outputs.scored_on_holdout, (a, b)))
    if not found:
        raise DocketError(
            f'No output here has verdicts of two graders "{old}" and "{new}". `evaldocket status` lists them.'
        )
    looked = after_scoring(store, scored, "bridge", who)
    return BridgeResult(bridges=found, caveats=looked.warnings, holdout=looked.holdout)


def _one(outputs: Outputs, name: str) -> str | None:
    if len(found := outputs.graders(name)) > 1:
        raise DocketError(f'"{name}" has several versions. Name one of: {", ".join(found)}.')
    return found[0] if found else None


def _bridge(outputs: Outputs, run_name: str, rows: Ints, a: str, b: str, chosen: Filter) -> GraderComparison:
    run = outputs.take(rows[outputs.unseen_by(a, b)[rows]])
    sample = sample_of(run, run.lead)
    sheet = sample.sheet
    old, new = sheet.verdicts(a), sheet.verdicts(b)
    both = (old >= 0) & (new >= 0)
    labelled, gain = both & (sheet.label >= 0), (new == sheet.label) * 1.0 - (old == sheet.label)
    if isinstance(kind := outputs.criterion.answers, Number) and sheet.numbers is not None:
        close = [np.abs(sheet.scores[name] - sheet.numbers) <= kind.tolerance + 1e-9 for name in (a, b)]
        gain = close[1] * 1.0 - close[0]
    # The queue favours the first grader's failures, so without weights any other grader would look better.
    estimated = sample.refusal(both) is None
    used = both & sample.used if estimated else labelled
    shift = paired(sheet.family[both], ((new == sheet.passing) * 1.0 - (old == sheet.passing))[both])
    return GraderComparison(
        criterion=f"{outputs.name}: {outputs.option}" if outputs.option else outputs.name,
        run=run_name,
        graders=[GraderMetrics.of(agreement(run, run, name), {}, grader=name) for name in (a, b)],
        n=int(labelled.sum()),
        difference=paired(sheet.family[used], gain[used], sample.weight_of(used) if estimated else None),
        estimated=estimated,
        shift=Estimate.undefined("the criterion has no pass option") if sheet.passing is None else shift,
        fixed=int(np.count_nonzero(gain[labelled] > 0)),
        broken=int(np.count_nonzero(gain[labelled] < 0)),
        bases=outputs.bases(rows),
        filter=chosen.without("criterion").without("run").plus("criterion", outputs.name).plus("run", run_name),
    )
