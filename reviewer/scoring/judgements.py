"""What is known of a gated criterion: people's labels, and the grader of record."""

from dataclasses import dataclass

import numpy as np

from evaldocket.calibrating.sheets import Outputs
from evaldocket.calibrating.trust import TRUSTED, trust_in
from evaldocket.measure.figure import Figure
from evaldocket.measure.sampling import sample_of
from evaldocket.measure.settling import Limits, Stratum, corrected, strata_of
from evaldocket.rubrics.contract.policy import grader_of_record, trust_bars
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.scoring.frame import Frame
from evaldocket.scoring.pass_rates import Judged
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups.naming import graders_meant
from evaldocket.store.queries.selection import Selection


@dataclass(frozen=True)
class OfRecord:
    name: str
    conclusion: str
    passed: Figure  # The share of what it decided, as it stands.
    decided: int
    failed: Filter
    corrected: Limits | None  # Where it may stand in for labels.
    looked: bool  # Its trust is a score on the holdout.


@dataclass(frozen=True)
class Judgement:
    name: str
    filter: Filter
    failed: Filter
    outputs: int
    disputes: int
    closed: bool  # The queue does not serve its run.
    estimate: Figure
    strata: list[Stratum]
    grader: OfRecord | None
    missing_grader: str | None  # The rubric names it, and it has graded nothing here or is retired.


def graders_of_record(judged: Judged, description: dict[str, Json]) -> list[str]:
    """The first stands. A grader that is tried later changes nothing until the rubric names it or the first retires."""
    named = grader_of_record(description, judged.criterion.id)
    return list(judged.graders) if named is None else graders_meant(named, judged.graders)


def judgement_of(db: Connection, judged: Judged, frame: Frame, description: dict[str, Json]) -> Judgement:
    sheet, passing = judged.sheet, judged.criterion.passing
    strata = strata_of(sample_of(sheet, sheet.lead)) if passing else []
    first = graders_of_record(judged, description)[:1]
    return Judgement(
        name=judged.criterion.id,
        filter=judged.filter,
        failed=judged.filter.plus("label", passing, negated=True).plus("is", "unlabelled", negated=True),
        outputs=sum(each.size for each in strata),
        disputes=Selection(db, judged.filter.plus("is", "disputed"), counting=True).count(db),
        closed=any(run.closed for run in frame.runs),
        estimate=judged.pass_rate,
        strata=strata,
        grader=_of_record(db, judged, frame, description, first[0]) if first and strata else None,
        missing_grader=None if first else grader_of_record(description, judged.criterion.id),
    )


def _of_record(db: Connection, judged: Judged, frame: Frame, description: dict[str, Json], grader: str) -> OfRecord:
    scope = Filter().plus("criterion", judged.filter.values("criterion")[-1])
    outputs = next(Outputs.each(db, Selection(db, scope, counting=True)))
    bars, passes = trust_bars(description, judged.criterion.id), judged.graders[grader].passes
    conclusion = trust_in(outputs, grader, bars).conclusion
    # It stands in on labels from elsewhere. Those of this run would be tested twice, and again after each new one.
    elsewhere = trust_in(outputs, grader, bars, ~np.isin(outputs.columns.ids, frame.facts.ids))
    rate = None
    if elsewhere.conclusion == TRUSTED:
        rate = corrected(judged.sheet, grader, elsewhere.figure("TPR"), elsewhere.figure("TNR"))
    own = passes.figure, len(passes.rows), passes.cases(frame.filter)
    return OfRecord(grader, conclusion, *own, rate, outputs.scored_on_holdout(grader))
