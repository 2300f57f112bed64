"""Whether one version of a grader can be trusted, on the evidence of every run that has a sample."""

from dataclasses import dataclass

import numpy as np

from reviewer.measure.comparison import Comparison
from reviewer.measure.figure import Figure
from reviewer.measure.rates import rate
from reviewer.measure.sampling import sample_of
from reviewer.measure.sheet import ABSTAINED, NONE, Ints
from reviewer.sheets import Outputs
from rubrics.entries import TrustEntry
from rubrics.values import Json
from store.catalog import Run

TRUSTED, NOT_TRUSTED, UNSURE = "trusted", "not trusted", "not enough evidence"
FEWEST = 5  # By its interval alone, a grader that is right four times in five would fail on one unlucky label.


@dataclass(frozen=True)
class Bar:
    name: str
    figure: Figure
    bar: float
    n: int  # The labels or grades that the figure rests on.
    at_most: bool = False

    @property
    def cleared(self) -> bool | None:
        """None while the interval has the bar inside it, or rests on too little."""
        low, high = self.figure.low, self.figure.high
        if low is None or high is None or self.n < FEWEST:
            return None
        good, bad = (high <= self.bar, low > self.bar) if self.at_most else (low >= self.bar, high < self.bar)
        return True if good else False if bad else None


@dataclass(frozen=True)
class Trust:
    bars: list[Bar]
    runs: list[Run]
    rows: Ints  # Of those runs.
    accuracy: Figure
    kappa: Figure

    @property
    def conclusion(self) -> str:
        cleared = [bar.cleared for bar in self.bars]
        return NOT_TRUSTED if False in cleared else UNSURE if None in cleared else TRUSTED

    def to_json(self) -> dict[str, Json]:
        return {
            "conclusion": self.conclusion,
            "bars": {
                bar.name.lower(): bar.figure.to_json() | {"bar": bar.bar, "cleared": bar.cleared} for bar in self.bars
            },
            "accuracy": self.accuracy.to_json(),
            "kappa": self.kappa.to_json(),
            "runs": [{"name": run.name, "created": run.created} for run in self.runs],
        }


def trust_in(outputs: Outputs, grader: str, bars: TrustEntry) -> Trust:
    verdicts = outputs.sheet.verdicts(grader)
    graded = [n for n in outputs.runs if (verdicts[outputs.of_run(n)] != NONE).any()]
    sampled = [n for n in graded if Comparison(sample_of(outputs.take(outputs.of_run(n)), grader)).agreeing()]
    # With no sample anywhere, the newest run gives the reason.
    rows = np.flatnonzero(np.isin(outputs.columns.run_ids, sampled or graded[-1:]))
    found = Comparison(sample_of(outputs.take(rows), grader))
    labels = found.labels()
    asked = rows[verdicts[rows] != NONE]
    abstention = rate(outputs.sheet.family[asked], verdicts[asked] == ABSTAINED).figure()
    if outputs.criterion.passing is None:
        figures = [Bar("accuracy", found.accuracy(), bars.accuracy, len(labels))]
    else:
        passes = int((labels == outputs.sheet.passing).sum())
        figures = [Bar("TPR", found.tpr(), bars.tpr, passes), Bar("TNR", found.tnr(), bars.tnr, len(labels) - passes)]
    figures.append(Bar("abstention", abstention, bars.abstention, len(asked), at_most=True))
    return Trust(figures, [outputs.runs[n] for n in reversed(sampled)], rows, found.accuracy(), found.kappa())
