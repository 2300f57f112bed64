"""Whether one version of a grader can be trusted, on the evidence of cases that it never saw."""

from dataclasses import dataclass, replace

import numpy as np

from evaldocket.reports.labels import Outputs
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.rubrics.rubric_keys import TrustEntry
from evaldocket.rubrics.values import Json
from evaldocket.stats.agreement import Comparison
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import of_scores
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Ints, Mask, present, where
from evaldocket.store.catalog import Run

TRUSTED, NOT_TRUSTED, UNSURE = "trusted", "not trusted", "not enough evidence"
# What the figures rest on. The last two can show that a grader is bad, but never that it is good.
EVERYTHING, HOLDOUT, OPEN_CASES, PICKED = "all outputs", "holdout", "train and dev", "picked by verdict"
WITH_UNSPLIT = "holdout and unsplit"
FEWEST = 5  # By its interval alone, a grader that is right four times in five would fail on one unlucky label.


@dataclass(frozen=True)
class Bar:
    name: str
    figure: Estimate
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
    rests_on: str
    examples: int  # Outputs left out, as of one family with an example that the grader was given.
    accuracy: Estimate
    kappa: Estimate
    unsplit: int = 0  # Labels on families that came after the last split.

    @property
    def conclusion(self) -> str:
        cleared = [bar.cleared for bar in self.bars]
        if False in cleared:
            return NOT_TRUSTED
        return UNSURE if None in cleared or self.rests_on in (OPEN_CASES, PICKED) else TRUSTED

    def figure(self, name: str) -> Estimate:
        return next(bar.figure for bar in self.bars if bar.name == name)

    def to_json(self) -> dict[str, Json]:
        return {
            "conclusion": self.conclusion,
            "rests_on": self.rests_on,
            "examples_left_out": self.examples,
            "unsplit_labels": self.unsplit,
            "bars": {
                bar.name.lower(): bar.figure.to_json() | {"bar": bar.bar, "cleared": bar.cleared} for bar in self.bars
            },
            "accuracy": self.accuracy.to_json(),
            "kappa": self.kappa.to_json(),
            "runs": [{"name": run.name, "created": run.created} for run in self.runs],
        }


def trust_in(outputs: Outputs, grader: str, bars: TrustEntry, among: Mask | None = None) -> Trust:
    """Once a store is split, only the holdout counts. Where the grader has none of it, the rest is still shown."""
    fair, graded = outputs.unseen_by(grader), outputs.sheet.verdicts(grader) != NONE
    fair = fair if among is None else fair & among
    if outputs.holdout is None:
        return _trust(outputs, grader, bars, fair, EVERYTHING)
    if not (graded & fair & outputs.holdout).any():
        return _trust(outputs, grader, bars, fair, OPEN_CASES)
    found = _trust(outputs, grader, bars, fair & outputs.holdout, HOLDOUT)
    if unsplit := int((fair & graded & outputs.unsplit & (outputs.sheet.label >= 0)).sum()):
        # What came after the split cannot earn trust, as nothing kept it from view. It can still cost it.
        wider = _trust(outputs, grader, bars, fair & (outputs.holdout | outputs.unsplit), WITH_UNSPLIT)
        return replace(wider if wider.conclusion == NOT_TRUSTED else found, unsplit=unsplit)
    return found


def _trust(outputs: Outputs, grader: str, bars: TrustEntry, fair: Mask, rests_on: str) -> Trust:
    verdicts, unseen = outputs.sheet.verdicts(grader), outputs.unseen_by(grader)
    rows, sampled = sampled_rows(outputs, grader, fair)
    found = Comparison(sample := sample_of(outputs.take(rows), grader))
    labels = found.labels()
    if outputs.sheet.kind == NUMBER:
        figures = [Bar("Spearman", of_scores(sample)["spearman"], bars.spearman, len(labels))]
    elif outputs.sheet.passing is None:
        figures = [Bar("accuracy", found.accuracy(), bars.accuracy, len(labels))]
    else:
        passes = int((labels == outputs.sheet.passing).sum())
        figures = [Bar("TPR", found.tpr(), bars.tpr, passes), Bar("TNR", found.tnr(), bars.tnr, len(labels) - passes)]
    asked = rows[verdicts[rows] != NONE]

    def undecided(name: str, verdict: int) -> Bar:
        share = rate(outputs.sheet.family[asked], verdicts[asked] == verdict).figure() if len(asked) else None
        return Bar(name, share or Estimate.undefined("it graded none"), bars.abstention, len(asked), at_most=True)

    if grader not in outputs.panels or "abstention" in bars.model_fields_set:  # A panel is made to abstain.
        figures.append(undecided("abstention", ABSTAINED))
    # A few errors are the provider's weather. Many leave the figures above resting on the easy cases alone.
    if ((errors := undecided("errors", ERRED)).figure.value or 0) > bars.abstention:
        figures.append(errors)
    runs = [outputs.runs[n] for n in reversed(sampled)]
    rests_on = PICKED if outputs.picked_by_verdict else rests_on
    return Trust(figures, runs, rests_on, int((~unseen).sum()), found.accuracy(), found.kappa())


def sampled_rows(outputs: Outputs, grader: str, among: Mask) -> tuple[Ints, list[int]]:
    """Those of these rows whose runs have a sample for the grader, and these runs."""
    sheet, run_ids = outputs.sheet, outputs.columns.run_ids
    # No stratum with a gap spans two runs, so one sample of them all shows what each run's own would.
    sample = sample_of(outputs.take(asked := where(among & ((sheet.batch != NONE) | (sheet.label >= 0)))), grader)
    decided, of_row = sample.verdict >= 0, run_ids[asked]
    gaps = decided & (sample.labels == 0)[sample.stratum]
    with_both = set(present(of_row[decided])) & set(present(of_row[sample.sheet.label >= 0]))
    sampled = sorted(with_both - set(present(of_row[gaps])))
    # With no sample anywhere, the newest run gives the reason.
    kept = sampled or present(run_ids[among & (sheet.verdicts(grader) != NONE)])[-1:]
    return where(among & np.isin(run_ids, kept)), sampled
