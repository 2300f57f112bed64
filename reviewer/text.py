"""Text as lines of (text, role) pieces, and figures as text and bars.

A role names what the text is; each front styles it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size

from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.sanitize import one_line, sanitize
from evaldocket.rubrics.wording import plural as plural
from evaldocket.stats.estimate import Estimate
from evaldocket.store.labels import INHERITED, RULING

Piece: TypeAlias = tuple[str, str]
Line: TypeAlias = list[Piece]


def width_of(line: Line) -> int:
    return sum(cell_len(text) for text, _ in line)


def fit(text: str, width: int, *, right: bool = False) -> str:
    """Users' text as a cell of exactly this width."""
    text = one_line(text, 4 * width)
    if (spare := width - cell_len(text)) >= 0:
        return " " * spare + text if right else text + " " * spare
    return set_cell_size(text, width - 1) + "…" if width > 0 else ""


def wrap(pieces: Iterable[Piece], width: int, indent: int = 0) -> Iterator[Line]:
    """Users' text, sanitized and broken between words. Lines after the first are indented."""
    line: Line = []
    used, room = 0, max(width - indent, 2)
    for text, role in pieces:
        for n, paragraph in enumerate(sanitize(text.replace("\r\n", "\n")).expandtabs(4).split("\n")):
            for m, word in enumerate(paragraph.split(" ")):
                for k, part in enumerate(chop_cells(word, room) if cell_len(word) > room else [word]):
                    gap = " " if m and not k else ""
                    if (n and not m and not k) or (part and used + len(gap) + cell_len(part) > width):
                        yield line
                        line, used, gap = [(" " * indent, "plain")], indent, ""
                    if line and line[-1][1] == role:
                        line[-1] = (line[-1][0] + gap + part, role)
                    else:
                        line.append((gap + part, role))
                    used += len(gap) + cell_len(part)
    yield line


def clip(lines: Iterable[Line], most: int, width: int, hint: str = "…") -> list[Line]:
    """The first lines, ending in the hint where there were more."""
    kept = [line for line, _ in zip(lines, range(most + 1), strict=False)]
    if len(kept) <= most:
        return kept
    last, room = [], width - cell_len(hint) - 1
    for text, role in kept[most - 1]:
        last.append((set_cell_size(text, max(0, min(room, cell_len(text)))), role))
        room -= cell_len(text)
    return [*kept[: most - 1], [*last, (f" {hint}", "dim")]]


def flow(groups: Sequence[Line], width: int) -> Iterator[Line]:
    """Groups side by side, none split across lines."""
    line: Line = []
    for group in groups:
        if line and width_of(line) + width_of(group) > width:
            yield line
            line = []
        line += [*group, ("  ", "plain")]
    yield line


@dataclass(frozen=True)
class Link:
    """Some pieces of a line that lead to the cases behind them."""

    row: int
    pieces: range
    filter: str


@dataclass
class Page:
    """A report, laid out for one width."""

    width: int
    lines: list[Line] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    def add(self, line: Line, link: str | None = None) -> None:
        if link is not None:
            self.links.append(Link(len(self.lines), range(len(line)), link))
        self.lines.append(line)

    def add_cells(self, cells: Sequence[tuple[Piece, str | None]]) -> None:
        row = len(self.lines)
        self.links += [Link(row, range(n, n + 1), link) for n, (_, link) in enumerate(cells) if link is not None]
        self.lines.append([piece for piece, _ in cells])

    def say(self, text: str, role: str = "plain", link: str | None = None) -> None:
        for n, line in enumerate(wrap([(text, role)], self.width)):
            self.add(line, None if n else link)

    def heading(self, text: str) -> None:
        if self.lines:
            self.add([])
        self.say(text, "heading")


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


def in_words(figure: Estimate) -> str:
    assert figure.value is not None
    if figure.low is None or figure.high is None:
        return percent(figure.value)
    return f"{percent(figure.value)} ({percent(figure.low).removesuffix('%')} to {percent(figure.high)})"


def point(figure: Estimate) -> str:
    return UNDEFINED if figure.value is None else number(figure.value)


def with_interval(figure: Estimate) -> Line:
    return [(point(figure).rjust(5), "strong"), (f" {limits(figure, number)}".ljust(INTERVAL_WIDTH - 5), "dim")]


def bar(figure: Estimate, width: int, lowest: float = 0, highest: float = 1) -> Line:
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
    page: Page, name: str, figure: Estimate, after: Line | None = None, link: str | None = None, *, name_width: int = 11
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


def change_in_words(figure: Estimate) -> str:
    if figure.value is None:
        return f"undefined: {figure.reason}"
    known = figure.low is not None and figure.high is not None
    return f"{points(figure.value)} points" + f" ({points(figure.low or 0)} to {points(figure.high or 0)})" * known


def direction(change: Estimate) -> int:
    """1 or -1 where the interval excludes zero; otherwise 0."""
    return 1 if (change.low or 0) > 0 else -1 if (change.high or 0) < 0 else 0


def share(value: float | None) -> str:
    """One decimal, since 99% is a common bar. Rounding never shows a perfect or an empty score that is not one."""
    if value is None:
        return UNDEFINED
    return ">99.9%" if 0.9995 <= value < 1 - 1e-9 else "<0.1%" if 1e-9 < value < 0.0005 else f"{value:.1%}"


def limits(figure: Estimate, spell: Callable[[float], str] = share) -> str:
    if figure.low is None or figure.high is None:
        return ""
    # A limit that is rounded outwards is still a limit.
    low, high = spell(figure.low).replace("<.01", "0.00"), spell(figure.high).replace(">.99", "1.00")
    return f"[{low.removesuffix('%')}, {high.removesuffix('%')}]"


def share_cells(figure: Estimate, *, interval: bool = True) -> Line:
    return [(share(figure.value).rjust(7), "strong"), (f" {limits(figure)}".ljust(15) * interval, "dim")]


BASES = {
    RULING: "a ruling",
    "split": "a split vote",
    "single": "a single vote",
    "unanimous": "votes that agree",
    INHERITED: "an identical output's label",
}


def resting_on(bases: Mapping[str, int]) -> str:
    """Rulings, split votes and single votes are always named, since none of a kind is news too."""
    named = [basis for n, basis in enumerate(BASES) if n < 3 or bases.get(basis)]
    return ", ".join(f"{bases.get(basis, 0):,} on {BASES[basis]}" for basis in named)


def draw_tags(page: Page, tags: dict[str, int]) -> None:
    if tags:
        page.heading("Outputs with each tag")
    for tag, count in tags.items():
        page.say(f"{count:>9,}  {tag}", link=str(Filter().plus("tag", tag)))
