"""Figures as text and as bars."""

from collections.abc import Callable

from evaldocket.measure.figure import Figure
from evaldocket.rubrics.filters import Filter
from evaldocket.views.lines import Line, Page, Piece, fit, wrap

UNDEFINED = "–"
INTERVAL_WIDTH = 21


def number(value: float) -> str:
    """Two decimals, where rounding never shows a perfect or an empty score that is not one."""
    if 0.995 <= value < 1 - 1e-9:
        return ">.99"
    return "<.01" if 1e-9 < value < 0.005 else f"{value:.2f}".replace("-0.00", "0.00")


def percent(value: float) -> str:
    if 0.995 <= value < 1 - 1e-9:
        return "over 99%"
    return "under 1%" if 1e-9 < value < 0.005 else f"{value:.0%}"


def under(chosen: Filter) -> str:
    """What follows a run's name, so that the figures of a part are not read as the whole's."""
    narrowed = chosen.without("run").without("criterion").without("grader")
    return f" under {narrowed}" if narrowed else ""


def in_words(figure: Figure) -> str:
    assert figure.value is not None
    if figure.low is None or figure.high is None:
        return percent(figure.value)
    return f"{percent(figure.value)} ({percent(figure.low).removesuffix('%')} to {percent(figure.high)})"


def point(figure: Figure) -> str:
    return UNDEFINED if figure.value is None else number(figure.value)


def with_interval(figure: Figure) -> Line:
    return [(point(figure).rjust(5), "strong"), (f" {limits(figure, number)}".ljust(INTERVAL_WIDTH - 5), "dim")]


def bar(figure: Figure, width: int, lowest: float = 0, highest: float = 1) -> Line:
    """The interval as a stretch of the scale, with a dot at the value; an arrow where it runs off the scale."""
    if figure.value is None:
        return [(" " * width, "plain")]

    def cell(value: float | None) -> int:
        share = ((figure.value or 0) if value is None else value) - lowest
        return round(min(max(share / (highest - lowest), 0), 1) * (width - 1))

    low, dot, high = cell(figure.low), cell(figure.value), cell(figure.high)
    stretch = "━" * (dot - low) + "●" + "━" * (high - dot)
    if min(figure.value, figure.low or lowest) < lowest:
        stretch = "◀" + stretch[1:]
    return [("·" * low, "dim"), (stretch, "key"), ("·" * (width - 1 - high), "dim")]


def figure_line(
    page: Page, name: str, figure: Figure, after: Line | None = None, link: str | None = None, *, name_width: int = 11
) -> None:
    """A name, then the figure with its interval and bar, or the reason why there is none."""
    label: Piece = (fit(name, name_width), "plain")
    if figure.value is None:
        for n, line in enumerate(wrap([(f"undefined: {figure.reason}", "dim")], page.width - name_width)):
            page.add([(" " * name_width, "plain") if n else label, *line], None if n else link)
    else:
        note = [(f" {figure.reason}", "dim")] if figure.reason and not after else []
        drawn = bar(figure, 21 if page.width < 110 else 41)
        page.add([label, *with_interval(figure), *drawn, *(after or note)], link)


def points(value: float) -> str:
    return f"{100 * value:+.1f}".replace("-0.0", "+0.0")


def change_in_words(figure: Figure) -> str:
    if figure.value is None:
        return f"undefined: {figure.reason}"
    known = figure.low is not None and figure.high is not None
    return f"{points(figure.value)} points" + f" ({points(figure.low or 0)} to {points(figure.high or 0)})" * known


def direction(change: Figure) -> int:
    """1 or -1 where the interval excludes zero; otherwise 0."""
    return 1 if (change.low or 0) > 0 else -1 if (change.high or 0) < 0 else 0


def share(value: float | None) -> str:
    """One decimal, since 99% is a common bar. Rounding never shows a perfect or an empty score that is not one."""
    if value is None:
        return UNDEFINED
    return ">99.9%" if 0.9995 <= value < 1 - 1e-9 else "<0.1%" if 1e-9 < value < 0.0005 else f"{value:.1%}"


def limits(figure: Figure, spell: Callable[[float], str] = share) -> str:
    if figure.low is None or figure.high is None:
        return ""
    # A limit that is rounded outwards is still a limit.
    low, high = spell(figure.low).replace("<.01", "0.00"), spell(figure.high).replace(">.99", "1.00")
    return f"[{low.removesuffix('%')}, {high.removesuffix('%')}]"


def share_cells(figure: Figure, *, interval: bool = True) -> Line:
    return [(share(figure.value).rjust(7), "strong"), (f" {limits(figure)}".ljust(15) * interval, "dim")]
