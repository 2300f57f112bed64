"""Figures with their intervals, set on one scale to be drawn."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from evaldocket import text
from evaldocket.monitor.charts import Chart, Period
from evaldocket.reports import agreement_text, scorecard, scorecard_text
from evaldocket.reports.agreement import Row, Subject, leading, led_by
from evaldocket.reports.pass_rates import CriterionRates
from evaldocket.reports.trust import Trust
from evaldocket.rubrics.kinds import CHOICE, NUMBER, PAIR
from evaldocket.stats.estimate import Estimate
from evaldocket.text import plural


class Dot(NamedTuple):
    name: str
    figure: Estimate
    after: str = ""


@dataclass(frozen=True)
class Plot:
    dots: list[Dot]
    low: float = 0
    high: float = 1
    spell: Callable[[float], str] = text.share
    whole: float | None = None  # A line to hold the dots against.

    def at(self, value: float) -> str:
        return f"{100 * min(max((value - self.low) / (self.high - self.low or 1), 0), 1):.1f}%"

    @property
    def ticks(self) -> dict[str, str]:
        values = (self.low + (self.high - self.low) * n / 4 for n in range(5))
        return {self.at(each): f"{100 * each:g}%" if self.spell is text.share else f"{each:.3g}" for each in values}


class Lines(NamedTuple):
    """A chart in the units of its picture. A path breaks where there is no value."""

    rate: str
    threshold: str
    dots: list[tuple[float, float, Period]]
    raised: list[float]


def over_time(chart: Chart) -> Lines:
    (low, high), step = chart.scale, 346 / max(len(chart.periods) - 1, 1)
    placed = [(round(49 + n * step, 1), each) for n, each in enumerate(chart.periods)]

    def y(value: float) -> float:
        return round(100 - 90 * (value - low) / (high - low), 1)

    def path(values: list[tuple[float, float | None]]) -> str:
        stretches = (some for is_gap, some in groupby(values, lambda each: each[1] is None) if not is_gap)
        return "".join("M" + " ".join(f"{x},{y(value or 0)}" for x, value in some) for some in stretches)

    return Lines(
        path([(x, each.rate) for x, each in placed]),
        path([(x, each.threshold) for x, each in placed]),
        [(x, y(each.rate), each) for x, each in placed if each.rate is not None],
        [x for x, each in placed if each.raised],
    )


def rates(rows: Iterable[tuple[scorecard.Row, str]]) -> Plot:
    return Plot(
        [Dot(row.name or "(the whole output)", row.figure, scorecard_text.counted(row, word)) for row, word in rows]
    )


def by_field(rows: list[scorecard.Row]) -> Plot:
    return rates((row, "outputs") for row in rows)


def failure_rates(rows: list[scorecard.Row]) -> Plot:
    """These are mostly small, so the scale ends where they do."""
    reach = max((row.figure.high or row.figure.value or 0 for row in rows), default=1)
    return Plot(rates((row, "") for row in rows).dots, high=next(top for top in (0.04, 0.2, 0.4, 1) if reach <= top))


def by_slice(parts: list[scorecard.Scores]) -> dict[str, Plot]:
    def plot(column: list[Estimate]) -> Plot:
        return Plot(
            [Dot(part.name, each, plural(part.outputs, "output")) for part, each in zip(parts, column, strict=True)]
        )

    return {name: plot(column) for name, column in scorecard_text.columns_of(parts).items()}


def levels(judged: CriterionRates) -> Plot | None:
    if judged.criterion.kind == CHOICE:
        graders = (
            Dot(name, each.passes.figure, f"{plural(each.abstained, 'abstention')}, {plural(each.errors, 'error')}")
            for name, each in judged.graders.items()
        )
        return Plot([Dot("by people's labels", judged.pass_rate), *graders])
    if judged.level and judged.criterion.kind == NUMBER:
        low, high = judged.criterion.range or (0, 1)
        return Plot([Dot("mean", judged.level)], low, high, text.number)
    return Plot([Dot(f"{judged.sides['a']} wins", judged.level, "a tie is half")], whole=0.5) if judged.level else None


def options(subjects: list[Subject], judged: CriterionRates) -> Plot:
    """How often people choose each option of a question that takes several."""
    own = (each for each in subjects if each.criterion == judged.criterion)
    return Plot(
        [Dot(each.option, each.rows[0].pass_rate, plural(each.rows[0].labels, "label")) for each in own if each.option]
    )


def of_trust(trust: Trust, option: str | None) -> Plot:
    named = {"TNR": "fails caught (TNR)", "TPR": "passes kept (TPR)", "accuracy": "accuracy"}
    named |= {"TNR": "rightly left off (TNR)", "TPR": "rightly chosen (TPR)"} if option else {}
    bars = [bar for name in named for bar in trust.bars if bar.name == name and bar.figure.value is not None]
    dots = [Dot(named[bar.name], bar.figure, f"must reach {100 * bar.bar:g}%") for bar in bars]
    return Plot(dots, whole=bars[0].bar if len({bar.bar for bar in bars}) == 1 else None)


def of_grader(subject: Subject, row: Row) -> Iterator[Plot]:
    """Shares first, then the coefficients, and a mean error on a scale of its own."""
    assert row.agreement
    source = row.agreement if row.agreement.estimated.accuracy.value is None else row.agreement.estimated
    scored, beyond = agreement_text.scored(row)[0], []
    if led_by(row) == "accuracy":
        pairs = {"contradicted": "contradicts itself", "prefers_longer": "prefers the longer"}
        pairs |= {"people_prefer_longer": "people prefer the longer"}
        extra = [
            Dot(pairs[name], row.agreement.estimated.pairs[name]) for name in pairs if subject.criterion.kind == PAIR
        ]
        yield Plot([Dot("accuracy", source.accuracy, "as labelled" * (source is row.agreement)), *extra])
        beyond.append(Dot("kappa", source.kappa, "beyond chance"))
    beyond += [Dot(agreement_text.NAMES[name], each) for name, each in scored.items() if name != "mae"]
    yield _numbers([*beyond, Dot("alpha among people", subject.reviewers.alpha)])
    if error := scored.get("mae"):
        low, high = subject.criterion.range or (0, math.ceil(error.high or error.value or 1))
        yield Plot([Dot(agreement_text.NAMES["mae"], error)], high=high - low, spell=text.number)


def of_slices(subject: Subject, whole: Row) -> Iterator[tuple[str, Plot]]:
    own = (row for row in subject.rows if row.slice and row.grader == whole.grader)
    lead = led_by(whole)
    for name, rows in groupby(own, lambda row: row.slice and row.slice[0]):
        dots = [
            Dot(
                row.slice[1],
                leading(row),
                plural(row.labels, "label") + ", as labelled" * agreement_text.as_labelled(row),
            )
            for row in rows
            if row.slice
        ]
        scale = Plot(dots) if lead == "accuracy" else _numbers(dots)
        plot = Plot(dots, scale.low, scale.high, scale.spell, leading(whole).value)
        yield f"{agreement_text.NAMES.get(lead, 'Accuracy')} by {name}, worst first", plot


def _numbers(dots: list[Dot]) -> Plot:
    below = any((each.figure.low or each.figure.value or 0) < 0 for each in dots)
    return Plot(dots, low=-below, spell=text.number)
