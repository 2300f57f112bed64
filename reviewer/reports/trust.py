"""Whether one version of a grader can be trusted, on the evidence of cases that it never saw."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from evaldocket.reports.labels import Outputs
from evaldocket.results import DumpedAs, Hidden, IfSet, Inline, Model, computed, keyed
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.rubrics.rubric_keys import TrustEntry
from evaldocket.stats.agreement import Comparison
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import growth_to_clear, rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import of_scores
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Ints, Mask, present, where
from evaldocket.store.catalog import Run

TRUSTED, NOT_TRUSTED, UNSURE = "trusted", "not trusted", "not enough evidence"
# What the figures rest on. The last two can show that a grader is bad, but never that it is good.
EVERYTHING, HOLDOUT, OPEN_CASES, PICKED = "all outputs", "holdout", "train and dev", "picked by verdict"
WITH_UNSPLIT = "holdout and unsplit"
FEWEST = 5  # By its interval alone, a grader that is right four times in five would fail on one unlucky label.
_MARGIN = 1.5  # The count that would just do if every value held seldom does, since any of them may slip.


class Bar(Model):
    """A figure, and the bar that it must clear for the grader to be trusted."""

    name: Hidden[str]
    figure: Inline[Estimate]
    bar: int | float
    n: Hidden[int]  # The labels or grades that the figure rests on.
    at_most: Hidden[bool] = False

    @computed
    def cleared(self) -> bool | None:
        """None while the interval has the bar inside it, or rests on too little."""
        low, high = self.figure.low, self.figure.high
        if low is None or high is None or self.n < FEWEST:
            return None
        good, bad = (high <= self.bar, low > self.bar) if self.at_most else (low >= self.bar, high < self.bar)
        return True if good else False if bad else None

    @property
    def is_short(self) -> bool:
        """Whether the value itself is on the wrong side, whatever its interval."""
        value = self.figure.value
        return value is not None and (value > self.bar if self.at_most else value < self.bar)

    @property
    def growth(self) -> float | None:
        """How many times its evidence would settle it, if the value held. None where there is no interval."""
        value, low, high = self.figure.value, self.figure.low, self.figure.high
        if value is None or low is None or high is None:
            return None
        limit = high if value < self.bar else low
        return max(growth_to_clear(value, limit, self.bar, correlation=self.name == "Spearman"), FEWEST / self.n)


class Outlook(NamedTuple):
    """The bar on which an open conclusion turns, and what settling it would take."""

    bar: Bar
    more_labels: int | None = None  # None where labels would not do it, or nothing says how many.


class Trust(Model):
    """Whether a grader can be trusted, and the evidence."""

    bars: Annotated[list[Bar], keyed(lambda bar: bar.name.lower())]
    runs: Annotated[list[Run], DumpedAs(lambda runs: [{"name": run.name, "created": run.created} for run in runs])]
    rests_on: str
    examples_left_out: int  # Outputs of one family with an example that the grader was given.
    accuracy: Estimate
    kappa: Estimate
    unsplit_labels: int = 0  # On families that came after the last split.
    changed: IfSet[bool | None] = None  # Behind its name, so that its figures no longer describe it.
    labels: Hidden[int] = 0  # Those that the figures rest on,
    unlabelled: Hidden[int] = 0  # and the outputs that could still add to them.

    @computed
    def conclusion(self) -> str:
        cleared = [bar.cleared for bar in self.bars]
        if self.changed or False in cleared:
            return NOT_TRUSTED
        return UNSURE if None in cleared or self.rests_on in (OPEN_CASES, PICKED) else TRUSTED

    @property
    def outlook(self) -> Outlook | None:
        """One bar that is missed settles it against the grader, but it takes every bar to settle it in its favour."""
        if self.conclusion != UNSURE or self.rests_on in (OPEN_CASES, PICKED):
            return None
        unsettled = [bar for bar in self.bars if bar.cleared is None]
        # Abstentions and errors are counted on every graded output, labelled or not.
        growths = [(bar.growth, bar) for bar in unsettled if not bar.at_most]
        known = [(growth, bar) for growth, bar in growths if growth is not None]
        short = [(growth, bar) for growth, bar in known if bar.is_short and growth < math.inf]
        if not short and len(known) < len(growths):
            return Outlook(next(bar for growth, bar in growths if growth is None))
        if not known:
            return Outlook(unsettled[0])
        growth, bar = min(short, key=lambda each: each[0]) if short else max(known, key=lambda each: each[0])
        return Outlook(bar, None if growth == math.inf else _rounded_up(max(self.labels * (_MARGIN * growth - 1), 1)))

    def figure(self, name: str) -> Estimate:
        return next(bar.figure for bar in self.bars if bar.name == name)


def _rounded_up(count: float) -> int:
    """To two digits at most, and to fives from ten on, since it is only a guide."""
    step = 1 if count < 10 else 5 if count < 100 else 10 ** (len(str(int(count))) - 2)
    return math.ceil(round(count / step, 6)) * int(step)


def trust_in(outputs: Outputs, grader: str, bars: TrustEntry, among: Mask | None = None) -> Trust:
    """Once a store is split, only the holdout counts. Where the grader has none of it, the rest is still shown."""
    return held_to(measurements(outputs, grader, among), bars, panel=grader in outputs.panels)


def measurements(outputs: Outputs, grader: str, among: Mask | None = None) -> list[Trust]:
    """Every figure, before a rubric's bars are applied. A second one takes in the labels that came after a split."""
    fair, graded = outputs.unseen_by(grader), outputs.sheet.verdicts(grader) != NONE
    fair = fair if among is None else fair & among
    if outputs.holdout is None:
        return [_measured(outputs, grader, fair, EVERYTHING)]
    if not (graded & fair & outputs.holdout).any():
        return [_measured(outputs, grader, fair, OPEN_CASES)]
    found = [_measured(outputs, grader, fair & outputs.holdout, HOLDOUT)]
    if unsplit := int((fair & graded & outputs.unsplit & (outputs.sheet.label >= 0)).sum()):
        found.append(_measured(outputs, grader, fair & (outputs.holdout | outputs.unsplit), WITH_UNSPLIT))
    return [each._replace(unsplit_labels=unsplit) for each in found]


def held_to(measured: list[Trust], bars: TrustEntry, *, panel: bool) -> Trust:
    """The measurement that counts, with a rubric's bars on the figures that they apply to."""

    def applies(bar: Bar) -> bool:
        if bar.name == "abstention":  # A panel is made to abstain.
            return not panel or "abstention" in bars.model_fields_set
        # A few errors are the provider's weather. Many leave the other figures resting on the easy cases alone.
        return bar.name != "errors" or (bar.figure.value or 0) > bars.abstention

    def with_its_bar(bar: Bar) -> Bar:
        return bar._replace(bar=bars.abstention if bar.at_most else getattr(bars, bar.name.lower()))

    first, *wider = (each._replace(bars=list(map(with_its_bar, filter(applies, each.bars)))) for each in measured)
    # What came after the split cannot earn trust, as nothing kept it from view. It can still cost it.
    return next((each for each in wider if each.conclusion == NOT_TRUSTED), first)


def _measured(outputs: Outputs, grader: str, fair: Mask, rests_on: str) -> Trust:
    bars = TrustEntry()
    verdicts, unseen = outputs.sheet.verdicts(grader), outputs.unseen_by(grader)
    rows, sampled = sampled_rows(outputs, grader, fair)
    found = Comparison(sample := sample_of(outputs.take(rows), grader))
    labels = found.labels()
    if outputs.sheet.kind == NUMBER:
        figures = [Bar(name="Spearman", figure=of_scores(sample)["spearman"], bar=bars.spearman, n=len(labels))]
    elif outputs.sheet.passing is None:
        figures = [Bar(name="accuracy", figure=found.accuracy(), bar=bars.accuracy, n=len(labels))]
    else:
        passes = int((labels == outputs.sheet.passing).sum())
        figures = [
            Bar(name="TPR", figure=found.tpr(), bar=bars.tpr, n=passes),
            Bar(name="TNR", figure=found.tnr(), bar=bars.tnr, n=len(labels) - passes),
        ]
    asked = rows[verdicts[rows] != NONE]

    def undecided(name: str, verdict: int) -> Bar:
        share = rate(outputs.sheet.family[asked], verdicts[asked] == verdict).figure() if len(asked) else None
        return Bar(
            name=name,
            figure=share or Estimate.undefined("it graded none"),
            bar=bars.abstention,
            n=len(asked),
            at_most=True,
        )

    figures += [undecided("abstention", ABSTAINED), undecided("errors", ERRED)]
    runs = [outputs.runs[n] for n in reversed(sampled)]
    rests_on = PICKED if outputs.picked_by_verdict else rests_on
    return Trust(
        bars=figures,
        runs=runs,
        rests_on=rests_on,
        changed=grader in outputs.changed or None,
        examples_left_out=int((~unseen).sum()),
        accuracy=found.accuracy(),
        kappa=found.kappa(),
        labels=int(sample.labels.sum()),
        unlabelled=int((~sample.used & ~sample.sheet.deferred).sum()),
    )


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
