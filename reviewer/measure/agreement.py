"""How far a grader agrees with the labels: as labelled, and estimated for a whole run."""

from dataclasses import dataclass

import numpy as np

from evaldocket.measure.comparison import Comparison
from evaldocket.measure.figure import Figure
from evaldocket.measure.sampling import sample_of
from evaldocket.measure.scored import of_pairs, of_scores
from evaldocket.measure.sheet import ABSTAINED, ERRED, Sheet
from evaldocket.rubrics.contract.kinds import NUMBER
from evaldocket.rubrics.values import Json


@dataclass(frozen=True)
class Estimated:
    accuracy: Figure
    kappa: Figure
    tpr: Figure
    tnr: Figure
    pass_rate: Figure
    sample: int  # The labels that were used,
    outputs: int  # and the outputs that they speak for.
    scored: dict[str, Figure]
    pairs: dict[str, Figure]

    def to_json(self) -> dict[str, Json]:
        return _flat(vars(self))


@dataclass(frozen=True)
class Agreement:
    n: int  # Outputs with both a label and a decided grade. The plain figures describe just these.
    abstained: int
    errors: int
    confusion: dict[str, dict[str, int]]  # By label, then by grade.
    accuracy: Figure
    kappa: Figure  # Quadratic where the options are ordered.
    macro_f1: Figure
    tpr: Figure
    tnr: Figure
    ac1: Figure | None
    estimated: Estimated
    scored: dict[str, Figure]
    with_score: int  # Labelled outputs.

    def to_json(self) -> dict[str, Json]:
        return _flat(vars(self))


def _flat(fields: dict[str, Json]) -> dict[str, Json]:
    own = {name: value for name, value in fields.items() if name not in ("scored", "pairs") and value is not None}
    every = own | fields["scored"] | fields.get("pairs", {})
    return {name: value.to_json() if isinstance(value, Figure | Estimated) else value for name, value in every.items()}


def agreement(labelled: Sheet, run: Sheet, grader: str) -> Agreement:
    """The plain figures of `labelled`, which may span runs, and the estimates for `run`, which may not."""
    verdicts = labelled.verdicts(grader)
    # Every row of this sheet has a label, so its sample is the whole of it, and every weight is 1.
    judged = labelled.take(np.flatnonzero(labelled.label >= 0))
    plain = Comparison(sample := sample_of(judged, grader))
    confusion = _confusion(judged, grader)
    return Agreement(
        n=sum(sum(row.values()) for row in confusion.values()),
        abstained=int((verdicts == ABSTAINED).sum()),
        errors=int((verdicts == ERRED).sum()),
        confusion={} if labelled.kind == NUMBER else confusion,
        accuracy=plain.accuracy(),
        kappa=plain.kappa(),
        macro_f1=plain.macro_f1(),
        tpr=plain.tpr(),
        tnr=plain.tnr(),
        ac1=plain.ac1(),
        estimated=_estimated(run, grader),
        scored=of_scores(sample),
        with_score=int((~np.isnan(judged.scores.get(grader, np.zeros(0)))).sum()),
    )


def pass_rate(sheet: Sheet) -> Figure:
    """The share of a run's outputs that reviewers would pass. It needs no grader, though one narrows it."""
    return Comparison(sample_of(sheet, sheet.lead)).pass_rate()


def _estimated(run: Sheet, grader: str) -> Estimated:
    sample = sample_of(run, grader)
    found = Comparison(sample)
    used = int(sample.labels.sum())
    return Estimated(
        *(found.accuracy(), found.kappa(), found.tpr(), found.tnr(), found.pass_rate()),
        sample=used,
        outputs=len(sample.sheet),
        scored=of_scores(sample),
        pairs=of_pairs(sample),
    )


def _confusion(judged: Sheet, grader: str) -> dict[str, dict[str, int]]:
    options, verdicts = judged.options, judged.verdicts(grader)
    cells = (judged.label.astype(np.int64) * len(options) + verdicts)[verdicts >= 0]
    counts = np.bincount(cells, minlength=len(options) ** 2).reshape(len(options), len(options)).tolist()
    return {label: dict(zip(options, row, strict=True)) for label, row in zip(options, counts, strict=True)}
