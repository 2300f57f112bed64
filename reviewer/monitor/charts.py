"""A stream's signals over time, each with its threshold and its alerts."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from evaldocket.monitor.alerts import Alert, Series, series
from evaldocket.monitor.signals import FALL
from evaldocket.reports.periods import PERIODS, name_of, number_of
from evaldocket.reports.scorecard import ReportResult
from evaldocket.reports.scorecard_text import LISTED, draw_report
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import seconds_of
from evaldocket.store.database import Store
from evaldocket.text import Line, Page, fit, share

_MOST_POINTS, _HOURLY = 400, 72
_BARS, _TALL = "▁▂▃▄▅▆▇█", 5


class Period(NamedTuple):
    """One hour, day or week of a signal. Where it had no output, there is no rate."""

    name: str
    rate: float | None
    threshold: float | None
    raised: bool  # An alert was, in it.


class Chart(NamedTuple):
    title: str
    periods: list[Period]
    falls: bool  # Its threshold lies below it.
    alerts: list[Alert]
    filter: str  # Lists the outputs that count against it.

    @property
    def latest(self) -> Period:
        return next((each for each in reversed(self.periods) if each.rate is not None), self.periods[-1])

    @property
    def scale(self) -> tuple[float, float]:
        values = [value for each in self.periods for value in (each.rate, each.threshold) if value is not None]
        if self.falls:
            return min([*values, 0.99]), 1.0
        return 0.0, max([*values, 0.01])

    def is_beyond(self, period: Period) -> bool:
        if period.rate is None or period.threshold is None:
            return False
        return period.rate < period.threshold if self.falls else period.rate > period.threshold


class Charts(NamedTuple):
    """Those with alerts first."""

    heading: str
    charts: list[Chart]


MEANING = (
    "A threshold is the worst rate that is still normal. A few outputs can cross it by chance, so an alert takes more "
    "than that. Times are in UTC."
)


def charts_for(store: Store, card: ReportResult) -> Charts | None:
    """Of the whole stream that a report is about; or of a plain run, if the report is by a period."""
    if not (scope := card.stream or (card.period and len(card.runs) == 1 and card.runs[0])):
        return None
    if not (found := _worth_showing(series(store, scope))):
        return None
    first, last = (end(each.points[at].time for each in found) for end, at in ((min, 0), (max, -1)))
    period = card.period or ("hour" if last - first < _HOURLY * PERIODS["hour"] else "day")
    numbers = range(number_of(first, period), number_of(last, period) + 1)
    charts = [_chart(each, scope, period, numbers[-_MOST_POINTS:]) for each in found]
    part = "all" if len(numbers) <= _MOST_POINTS else f"the last {_MOST_POINTS} {period}s"
    return Charts(f"Over time: {part} of {scope}, by {period}", charts)


def _worth_showing(every: list[Series]) -> list[Series]:
    """Validity, whatever has occurred, and one for each field to which nothing has happened."""

    def has_occurred(each: Series) -> bool:
        return each.signal.way != FALL and any(point.k != point.n * each.signal.falls for point in each.points)

    shown = [
        each for each in every if each.alerts or each.signal.kind in ("validity", "accuracy") or has_occurred(each)
    ]
    charted = {each.signal.pointer for each in shown}
    shown += [each for each in every if each.signal.kind == "null" and each.signal.pointer not in charted]
    return sorted(shown, key=lambda each: (not each.alerts, each.signal.kind != "validity", each.signal.pointer or ""))


def _chart(found: Series, scope: str, period: str, numbers: range) -> Chart:
    points, raised = defaultdict(list), {number_of(seconds_of(each.raised), period) for each in found.alerts}
    for point in (each for each in found.points if each.n):
        points[number_of(point.time, period)].append(point)
    periods = []
    for n in numbers:
        rate = sum(each.k for each in points[n]) / sum(each.n for each in points[n]) if points[n] else None
        judged = [(each.threshold, each.n) for each in points[n] if each.threshold is not None]
        threshold = sum(q * size for q, size in judged) / sum(size for _, size in judged) if judged else None
        periods.append(Period(name_of(n, period), rate, threshold, n in raised))
    return Chart(
        found.title, periods, found.signal.falls, found.alerts, str(Filter().plus("run", scope) + found.filter)
    )


def latest_in_words(chart: Chart) -> str:
    last = chart.latest
    return f"{share(last.rate)} last, " + (
        "no threshold yet" if last.threshold is None else f"threshold {share(last.threshold)}"
    )


def drawing(card: ReportResult, charts: Charts | None) -> Callable[[Page], None]:
    """The whole report."""
    return partial(draw_report, card=card, charts=partial(_draw_charts, found=charts) if charts else None)


def _draw_charts(page: Page, found: Charts) -> None:
    page.heading(found.heading)
    for chart in (each for each in found.charts if each.alerts):
        _draw_tall(page, chart)
    name_width = 28 if page.width < 110 else 44
    quiet, room = [each for each in found.charts if not each.alerts], max(page.width - name_width - 19, 10)
    if quiet:
        periods = _spread(quiet[0].periods, room)
        page.add([(f"{'':{name_width}}{_ends(periods)}{'last':>8}{'threshold':>11}", "dim")])
    for chart in quiet[:LISTED]:
        chart = chart._replace(periods=_spread(chart.periods, room))
        bars = _bars(chart)
        figures = [(share(chart.latest.rate).rjust(8), "strong"), (share(chart.latest.threshold).rjust(11), "dim")]
        page.add([(fit(chart.title, name_width - 1) + " ", "plain"), *bars, *figures], chart.filter)
    if len(quiet) > LISTED:
        page.say(f"… and {len(quiet) - LISTED:,} more, which `evaldocket report --html FILE` draws.", "dim")
    page.say(MEANING, "dim")


def _spread(periods: Sequence[Period], room: int) -> list[Period]:
    """One for each column: the latest that fit, and each several times over where they are few."""
    return [each for each in periods[-room:] for _ in range(max(min(room // len(periods), 12), 1))]


def _ends(periods: Sequence[Period]) -> str:
    first, last = periods[0].name, periods[-1].name
    gap = len(periods) - len(first) - len(last)
    return first + " " * gap + last if gap > 0 else fit(f"to {last}", len(periods))


def _level(value: float, scale: tuple[float, float], levels: int) -> int:
    low, high = scale
    return round((value - low) / (high - low) * (levels - 1))


def _bars(chart: Chart) -> Line:
    scale = chart.scale
    return [
        (" ", "plain")
        if each.rate is None
        else (_BARS[_level(each.rate, scale, len(_BARS))], "error" if chart.is_beyond(each) else "key")
        for each in chart.periods
    ]


def _draw_tall(page: Page, chart: Chart) -> None:
    chart = chart._replace(periods=_spread(chart.periods, page.width - 8))
    page.add(
        [(fit(chart.title, min(len(chart.title), page.width - 32)), "strong"), (f"  {latest_in_words(chart)}", "dim")],
        chart.filter,
    )

    scale = chart.scale

    def row_of(value: float | None) -> int | None:
        return None if value is None else _level(value, scale, _TALL)

    for row in reversed(range(_TALL)):
        line: Line = [({0: share(scale[0]), _TALL - 1: share(scale[1])}.get(row, "").rjust(6) + " │", "dim")]
        for each in chart.periods:
            on_threshold = ("┄" if row_of(each.threshold) == row else " ", "dim")
            line.append(
                ("━", "error" if chart.is_beyond(each) else "key") if row_of(each.rate) == row else on_threshold
            )
        page.add(line)
    marks = "".join(
        "▲" if each.raised and (not n or chart.periods[n - 1] != each) else "─" for n, each in enumerate(chart.periods)
    )
    page.add([(" " * 7 + "└", "dim"), *((mark, "error" if mark == "▲" else "dim") for mark in marks)])
    page.add([(" " * 8 + _ends(chart.periods), "dim")])
    for alert in chart.alerts:
        page.say(f"▲ {alert.state.title()}: {alert.text}", "error" if alert.state == "open" else "dim", alert.filter)
    page.add([])
