"""A sweep's result: each variant's scores, and how far each axis moves them."""

from collections.abc import Callable
from operator import attrgetter
from statistics import fmean
from typing import Self

from evaldocket.reports.scorecard import ReportResult, Usage
from evaldocket.results import (
    Hidden,
    IfSet,
    Inline,
    Model,
    Result,
    computed,
)
from evaldocket.stats.estimate import Estimate

MEASURES: dict[str, Callable[[ReportResult], Estimate]] = {
    name: attrgetter(name) for name in ("validity", "field_accuracy", "score", "failing")
}


class VariantScores(Model):
    """The scores of one variant of a sweep."""

    run: str
    levels: dict[str, str]  # By axis.
    calls: int
    outputs: int
    codes: dict[str, int]
    validity: Estimate
    field_accuracy: Estimate
    score: Estimate
    failing: Estimate
    usage: Inline[Usage]
    card: Hidden[ReportResult]
    without_gold: IfSet[int | None] = None  # With a reference, the outputs for which it gave none.

    @classmethod
    def of(cls, run: str, levels: dict[str, str], calls: int, card: ReportResult) -> Self:
        copied = {name: getattr(card, name) for name in ("outputs", "codes", "usage", *MEASURES)}
        return cls(run=run, levels=levels, calls=calls, card=card, **copied)

    @property
    def name(self) -> str:
        return "/".join(self.levels.values())

    @property
    def errors(self) -> int:
        return self.card.codes.get("TRANSPORT_ERROR", 0)


class Axis(Model):
    """One thing that a sweep varies, and how far it moves each score."""

    axis: str
    means: dict[str, dict[str, float | None]]  # By level, then by measure: the mean over the other axes.

    @computed
    def spread(self) -> dict[str, Estimate]:
        return {measure: self._spread(measure) for measure in MEASURES}

    def _spread(self, measure: str) -> Estimate:
        """From the lowest level to the highest. With one unknown, the rest would understate it."""
        if unknown := [level for level, means in self.means.items() if means[measure] is None]:
            return Estimate.undefined(f"it is undefined for a run of {unknown[0]}")
        values = [means[measure] or 0 for means in self.means.values()]
        return Estimate(max(values) - min(values))


class SweepResult(Result):
    """The runs of a target that has variants. It is false if any variant had no call answered."""

    sweep: str
    variants: list[VariantScores]

    @computed
    def calls(self) -> int:
        return sum(each.calls for each in self.variants)

    @property
    def unanswered(self) -> bool:
        return any(each.errors == each.card.outputs for each in self.variants)

    @property
    def has_no_gold(self) -> bool:
        return any(each.without_gold == each.outputs for each in self.variants)

    @computed
    def axes(self) -> list[Axis]:
        return [
            Axis(axis=axis, means={each.levels[axis]: self._means(axis, each.levels[axis]) for each in self.variants})
            for axis in self.variants[0].levels
        ]

    def _means(self, axis: str, level: str) -> dict[str, float | None]:
        cards = [each.card for each in self.variants if each.levels[axis] == level]
        return {name: _mean([figure_of(card).value for card in cards]) for name, figure_of in MEASURES.items()}


def _mean(values: list[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if len(known) == len(values) else None
