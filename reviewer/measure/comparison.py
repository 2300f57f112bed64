"""A grader against the labels of one sample: which method gives each figure, and when it is undefined."""

from functools import cached_property

import numpy as np

from evaldocket.measure.figure import Figure
from evaldocket.measure.fourfold import Cells, Fourfold
from evaldocket.measure.jackknife import Ratings
from evaldocket.measure.rates import Rate
from evaldocket.measure.sampling import Group, Sample, groups_of
from evaldocket.measure.sheet import Ints
from evaldocket.rubrics.contract.kinds import MULTI, NUMBER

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

    def accuracy(self) -> Figure:
        if self._refusal:
            return Figure.undefined(self._refusal)
        if self._binary:
            return self._fourfold.figure(Cells.accuracy)
        return self._sample.rate(self._sheet.label == self._sample.verdict, self._decided).figure()

    def kappa(self) -> Figure:
        if self._refusal:
            return Figure.undefined(self._refusal)
        for rater, column in zip(self._raters, (self._sheet.label, self._sample.verdict), strict=True):
            if (given := column[self._used]).min() == given.max():
                return Figure.undefined(f'{rater} gave only "{self._sheet.options[given[0]]}"')
        if self._binary:
            return self._fourfold.figure(Cells.kappa, floor=-1.0)
        found = self._ratings.quadratic_kappa() if self._sheet.ordered else self._ratings.kappa()
        return self._sample.allowing_for_deferred(found, self._decided, least=-1.0)

    def macro_f1(self) -> Figure:
        if self._refusal:
            return Figure.undefined(self._refusal)
        if self._binary:
            return self._fourfold.figure(Cells.macro_f1)
        return self._sample.allowing_for_deferred(self._ratings.macro_f1(), self._decided)

    def tpr(self) -> Figure:
        if reason := self._no_class(passes=True):
            return Figure.undefined(reason)
        return self._fourfold.of_class(passes=True)

    def tnr(self) -> Figure:
        if reason := self._no_class(passes=False):
            return Figure.undefined(reason)
        return self._fourfold.of_class(passes=False)

    def ac1(self) -> Figure | None:
        """Gwet's, given only where one of two options is so rare that kappa looks poor whatever the agreement."""
        if self._refusal or not self._binary:
            return None
        weight = self._sample.weight_of(self._used)
        shares = (np.bincount(column[self._used], weight, 2) for column in (self._sheet.label, self._sample.verdict))
        if all(share.min() / share.sum() >= _RARE for share in shares):
            return None
        return self._fourfold.figure(Cells.ac1, floor=-1.0)

    def pass_rate(self) -> Figure:
        if self._passing is None:
            return Figure.undefined(NO_PASS_OPTION)
        if reason := self._sample.refusal(np.ones(len(self._sheet), bool)):
            return Figure.undefined(reason)
        return self.whole_table.figure(Cells.pass_rate)

    def agreeing(self) -> Rate | None:
        """Accuracy as one weighted rate, which is what a weak slice is tested on."""
        return None if self._refusal else self._sample.rate(self._sheet.label == self._sample.verdict, self._decided)

    @cached_property
    def whole_table(self) -> Fourfold:
        """Over all outputs, decided or not. There is one where the pass rate is defined."""
        if self._decided.all():
            return self._fourfold
        return Fourfold.of(self._sample, self._groups, undecided_too=True)

    def _no_class(self, passes: bool) -> str | None:
        if self._passing is None:
            return NO_PASS_OPTION
        if self._refusal or ((self._sheet.label[self._used] == self._passing) == passes).any():
            return self._refusal
        return "no output is labelled pass" if passes else "every output is labelled pass"

    @cached_property
    def _fourfold(self) -> Fourfold:
        return Fourfold.of(self._sample, self._groups, undecided_too=False)

    @cached_property
    def _groups(self) -> list[Group]:
        return groups_of(self._sample)

    @cached_property
    def _ratings(self) -> Ratings:
        sheet, sample, used = self._sheet, self._sample, self._used
        return Ratings(sheet.family[used], sheet.label[used], sample.verdict[used], sample.weight_of(used))
