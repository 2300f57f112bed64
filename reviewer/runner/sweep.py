"""A sweep's result: each variant's scores, and how far each axis moves them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from evaldocket.reports.scorecard import Scorecard
from evaldocket.rubrics.values import Json
from evaldocket.stats.estimate import Estimate

MEASURES: dict[str, Callable[[Scorecard], Estimate]] = {
    "validity": lambda card: card.whole.validity.figure,
    "field_accuracy": lambda card: card.whole.field_accuracy.figure,
    "score": lambda card: card.whole.score,
    "failing": lambda card: card.whole.failing.figure,
}


@dataclass(frozen=True)
class VariantScores:
    run: str
    levels: dict[str, str]  # By axis.
    calls: int
    card: Scorecard

    @property
    def name(self) -> str:
        return "/".join(self.levels.values())

    @property
    def errors(self) -> int:
        return self.card.codes.get("TRANSPORT_ERROR", 0)

    def to_json(self) -> dict[str, Json]:
        counts = {"calls": self.calls, "outputs": self.card.outputs, "codes": self.card.codes}
        figures = {name: figure_of(self.card).to_json() for name, figure_of in MEASURES.items()}
        return {"run": self.run, "levels": self.levels} | counts | figures | self.card.usage.to_json()


@dataclass(frozen=True)
class Axis:
    name: str
    means: dict[str, dict[str, float | None]]  # By level, then by measure: the mean over the other axes.

    def spread(self, measure: str) -> Estimate:
        """From the lowest level to the highest. With one unknown, the rest would understate it."""
        if unknown := [level for level, means in self.means.items() if means[measure] is None]:
            return Estimate.undefined(f"it is undefined for a run of {unknown[0]}")
        values = [means[measure] or 0 for means in self.means.values()]
        return Estimate(max(values) - min(values))

    def to_json(self) -> dict[str, Json]:
        spread = {measure: self.spread(measure).to_json() for measure in MEASURES}
        return {"axis": self.name, "means": self.means, "spread": spread}


@dataclass(frozen=True)
class SweepOutcome:
    name: str
    variants: list[VariantScores]

    @property
    def unanswered(self) -> bool:
        return any(each.errors == each.card.outputs for each in self.variants)

    @property
    def axes(self) -> list[Axis]:
        return [
            Axis(axis, {each.levels[axis]: self._means(axis, each.levels[axis]) for each in self.variants})
            for axis in self.variants[0].levels
        ]

    def to_json(self) -> dict[str, Json]:
        return {
            "sweep": self.name,
            "calls": sum(each.calls for each in self.variants),
            "variants": [each.to_json() for each in self.variants],
            "axes": [each.to_json() for each in self.axes],
        }

    def _means(self, axis: str, level: str) -> dict[str, float | None]:
        cards = [each.card for each in self.variants if each.levels[axis] == level]
        return {name: _mean([figure_of(card).value for card in cards]) for name, figure_of in MEASURES.items()}


def _mean(values: list[float | None]) -> float | None:
    known = [each for each in values if each is not None]
    return fmean(known) if len(known) == len(values) else None
