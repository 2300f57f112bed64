"""How far a grader agrees with the labels: as labelled, and estimated for the whole run."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evaldocket.rubrics.kinds import MULTI, NUMBER
from evaldocket.stats.confusion import Cells, Confusion, Ratings
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import Rate
from evaldocket.stats.sampling import Group, Sample, groups_of, sample_of
from evaldocket.stats.scores import of_pairs, of_scores
from evaldocket.stats.sheet import ABSTAINED, ERRED, Ints, Sheet

NO_PASS_OPTION = "the criterion has no pass option"
_RARE = 0.1


class Comparison:
    """Abstentions, grader errors and ungraded outputs are left out of every figure but the pass rate."""

    def __init__(self, sample: Sample, raters: tuple[str, str] = ("the reviewers", "the grader")) -> None:
        self._sample = sample
        self._raters = raters
        self._sheet = sample.sheet
        self._passing = sample.sheet.passing
        self._binary = len(sample.sheet.options) <= 2
        self._decided = sample.verdict >= 0
        self._used = self._decided & sample.used
        self._refusal = sample.refusal(self._decided)
        if not self._refusal and not self._decided.any():
            self._refusal = "the grader decided none of these outputs"
        if sample.sheet.kind in (NUMBER, MULTI):
            self._refusal = f"the criterion's answer is {'a number' if sample.sheet.kind == NUMBER else 'a list'}"

    def labels(self) -> Ints:
        """Those that the figures rest on."""
        return self._sheet.label[self._used]

    def accuracy(self) -> Estimate:
        if self._refusal:
            return Estimate.undefined(self._refusal)
        if self._binary:
            return self._fourfold.figure(Cells.accuracy)
        return self._sample.rate(self._sheet.label == self._sample.verdict, self._decided).figure()

    def kappa(self) -> Estimate:
        if self._refusal:
            return Estimate.undefined(self._refusal)
        for rater, column in zip(self._raters, (self._sheet.label, self._sample.verdict), strict=True):
            if (given := column[self._used]).min() == given.max():
                return Estimate.undefined(f'{rater} gave only "{self._sheet.options[given[0]]}"')
        if self._binary:
            return self._fourfold.figure(Cells.kappa, floor=-1.0)
        found = self._ratings.quadratic_kappa() if self._sheet.ordered else self._ratings.kappa()
        return self._sample.allowing_for_deferred(found, self._decided, least=-1.0)

    def macro_f1(self) -> Estimate:
        if self._refusal:
            return Estimate.undefined(self._refusal)
        if self._binary:
            return self._fourfold.figure(Cells.macro_f1)
        return self._sample.allowing_for_deferred(self._ratings.macro_f1(), self._decided)

    def tpr(self) -> Estimate:
        if reason := self._no_class(passes=True):
            return Estimate.undefined(reason)
        return self._fourfold.of_class(passes=True)

    def tnr(self) -> Estimate:
        if reason := self._no_class(passes=False):
            return Estimate.undefined(reason)
        return self._fourfold.of_class(passes=False)

    def ac1(self) -> Estimate | None:
        """Gwet's, given only where one of two options is so rare that kappa looks poor whatever the agreement."""
        if self._refusal or not self._binary:
            return None
        weight = self._sample.weight_of(self._used)
        shares = (np.bincount(column[self._used], weight, 2) for column in (self._sheet.label, self._sample.verdict))
        if all(share.min() / share.sum() >= _RARE for share in shares):
            return None
        return self._fourfold.figure(Cells.ac1, floor=-1.0)

    def pass_rate(self) -> Estimate:
        if self._passing is None:
            return Estimate.undefined(NO_PASS_OPTION)
        if reason := self._sample.refusal(np.ones(len(self._sheet), bool)):
            return Estimate.undefined(reason)
        return self.whole_table.figure(Cells.pass_rate)

    def agreeing(self) -> Rate | None:
        """Accuracy as one weighted rate, which is what a weak slice is tested on."""
        return None if self._refusal else self._sample.rate(self._sheet.label == self._sample.verdict, self._decided)

    @cached_property
    def whole_table(self) -> Confusion:
        """Over all outputs, decided or not. There is one where the pass rate is defined."""
        if self._decided.all():
            return self._fourfold
        return Confusion.of(self._sample, self._groups, undecided_too=True)

    def _no_class(self, passes: bool) -> str | None:
        if self._passing is None:
            return NO_PASS_OPTION
        if self._refusal or ((self._sheet.label[self._used] == self._passing) == passes).any():
            return self._refusal
        return "no output is labelled pass" if passes else "every output is labelled pass"

    @cached_property
    def _fourfold(self) -> Confusion:
        return Confusion.of(self._sample, self._groups, undecided_too=False)

    @cached_property
    def _groups(self) -> list[Group]:
        return groups_of(self._sample)

    @cached_property
    def _ratings(self) -> Ratings:
        sheet, sample, used = self._sheet, self._sample, self._used
        return Ratings(sheet.family[used], sheet.label[used], sample.verdict[used], sample.weight_of(used))


@dataclass(frozen=True)
class RunEstimates:
    """A grader's figures for a whole run, estimated from the sample that has labels."""

    accuracy: Estimate
    kappa: Estimate
    tpr: Estimate
    tnr: Estimate
    pass_rate: Estimate
    sample: int  # The labels that were used,
    outputs: int  # and the outputs that they speak for.
    scored: dict[str, Estimate]
    pairs: dict[str, Estimate]


@dataclass(frozen=True)
class Agreement:
    """A grader's figures on the labelled outputs, with the estimates for the run."""

    n: int  # Outputs with both a label and a decided grade. The plain figures describe just these.
    abstained: int
    errors: int
    confusion: dict[str, dict[str, int]]  # By label, then by grade.
    accuracy: Estimate
    kappa: Estimate  # Quadratic where the options are ordered.
    macro_f1: Estimate
    tpr: Estimate
    tnr: Estimate
    ac1: Estimate | None
    estimated: RunEstimates
    scored: dict[str, Estimate]
    with_score: int  # Labelled outputs.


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


def pass_rate(sheet: Sheet) -> Estimate:
    """The share of a run's outputs that reviewers would pass. It needs no grader, though one narrows it."""
    return Comparison(sample_of(sheet, sheet.lead)).pass_rate()


def _estimated(run: Sheet, grader: str) -> RunEstimates:
    sample = sample_of(run, grader)
    found = Comparison(sample)
    used = int(sample.labels.sum())
    return RunEstimates(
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
