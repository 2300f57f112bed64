"""Which labels may speak for the outputs that have none, and for how many each speaks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evaldocket.measure.rates import Rate, dense, rate
from evaldocket.measure.sheet import ABSTAINED, ERRED, NONE, Floats, Ints, Mask, Sheet
from evaldocket.rubrics.contract.criteria import FAIL, PASS, fold

NO_LABELS = "no labels yet"


@dataclass(frozen=True, eq=False)
class Sample:
    """The outputs that an estimate describes, seen from one grader."""

    sheet: Sheet
    grader: str | None
    verdict: Ints
    group: Ints  # Equal for outputs on which this grader and the lead each gave the same verdict.
    stratum: Ints
    weight: Floats  # N/n for a label in its stratum's sample, and 0 for every other row.
    deferred_share: Floats  # Of the prefix of the row's stratum.
    unsampled: Mask  # The row's stratum has no label in its sample.

    def rate(self, outcome: Mask | Floats, among: Mask) -> Rate:
        """The estimated share of these outputs that have the outcome."""
        rows = among & (self.weight > 0)
        found = rate(self.sheet.family[rows], outcome[rows], self.weight[rows])
        return found.allowing_for(float(self.deferred_share[among].mean()))

    def refusal(self, among: Mask) -> str | None:
        """Why nothing can be estimated for these outputs, if that is so."""
        sheet = self.sheet
        if not (sheet.label >= 0).any():
            return NO_LABELS
        gaps = np.flatnonzero(among & self.unsampled)
        if not len(gaps):
            return None
        row = int(gaps[0])
        reason = f"no label yet among {self._stratum_in_words(row)}"
        if (sheet.label[self.stratum == self.stratum[row]] >= 0).any():
            return f"{reason}, but for some picked by hand or met with a finding, which the queue has yet to reach"
        away = sheet.packed is not None and sheet.packed[self.stratum == self.stratum[row]].all()
        return reason + ", all of which went into packets" * bool(away)

    def strata(self) -> Iterator[dict[str, str | float]]:
        """Those that have a sample: their size, their labels, and what each of those weighs."""
        used = np.flatnonzero(self.weight)
        for stratum, first, labels in zip(
            *np.unique(self.stratum[used], return_index=True, return_counts=True), strict=True
        ):
            counts = {"outputs": int((self.stratum == stratum).sum()), "labels": int(labels)}
            yield {
                "stratum": self._stratum_in_words(int(used[first])),
                **counts,
                "weight": float(self.weight[used[first]]),
            }

    def _stratum_in_words(self, row: int) -> str:
        sheet = self.sheet
        who = {} if self.grader is None else {"the grader": self.verdict}
        if sheet.lead not in (None, self.grader):
            who[str(sheet.lead)] = sheet.verdicts(sheet.lead)
        deeds = " and ".join(f"{name} {_deed(sheet.options, int(column[row]))}" for name, column in who.items())
        several = len(np.unique(sheet.batch[sheet.batch >= 0])) > 1
        return f"the outputs {deeds}".rstrip() + (f" in {sheet.batch_names[sheet.batch[row]]}" if several else "")


def sample_of(sheet: Sheet, grader: str | None) -> Sample:
    """A stratum's sample is its outputs up to the first that is neither labelled nor deferred.

    The order is random, so that prefix is a random sample. A label beyond it was picked by hand, perhaps for being
    interesting, and would bias the estimate.
    """
    asked = (sheet.batch != NONE) | (sheet.label >= 0)
    sheet = sheet if asked.all() else sheet.take(np.flatnonzero(asked))
    verdict, kinds = sheet.verdicts(grader), len(sheet.options) - ERRED
    group = (verdict.astype(np.int64) - ERRED) * kinds + (sheet.verdicts(sheet.lead).astype(np.int64) - ERRED)
    stratum = dense((sheet.batch.astype(np.int64) - NONE) * kinds**2 + group)
    strata = stratum.max(initial=0) + 1

    labelled = sheet.label >= 0
    unseen = ~labelled & ~sheet.deferred
    waiting = np.flatnonzero(unseen if sheet.packed is None else unseen & ~sheet.packed)
    first_waiting = np.full(strata, len(sheet))
    np.minimum.at(first_waiting, stratum[waiting], waiting)
    if sheet.picked is not None:
        # Labels from a tag are all failures. Those at the end of a prefix are there only because they are.
        passed = np.flatnonzero(~sheet.picked & ~unseen & (np.arange(len(sheet)) < first_waiting[stratum]))
        reached = np.zeros(strata, int)
        np.maximum.at(reached, stratum[passed], passed + 1)
        first_waiting = np.where(first_waiting == len(sheet), first_waiting, reached)
    in_prefix = (np.arange(len(sheet)) < first_waiting[stratum]) & ~unseen
    in_sample = in_prefix & labelled

    outputs, prefix, labels = (
        np.bincount(stratum[rows], minlength=strata) for rows in (slice(None), in_prefix, in_sample)
    )
    weight = np.where(in_sample, (outputs / np.maximum(labels, 1))[stratum], 0.0)
    deferred_share = ((prefix - labels) / np.maximum(prefix, 1))[stratum]
    return Sample(sheet, grader, verdict, group, stratum, weight, deferred_share, (labels == 0)[stratum])


def _deed(options: tuple[str, ...], verdict: int) -> str:
    if verdict < 0:
        return {NONE: "has not graded", ABSTAINED: "abstained on", ERRED: "gave an error for"}[verdict]
    return {PASS: "passed", FAIL: "failed"}.get(fold(options[verdict]), f'graded "{options[verdict]}"')
