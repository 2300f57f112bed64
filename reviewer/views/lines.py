"""Lines of (text, role) pieces. A role names what the text is; the theme gives it a colour."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from rich.cells import cell_len, chop_cells, set_cell_size

from evaldocket.rubrics.inert import inert, one_line
from evaldocket.rubrics.wording import plural as plural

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
    """Users' text, inert, broken between words. Lines after the first are indented."""
    line: Line = []
    used, room = 0, max(width - indent, 2)
    for text, role in pieces:
        for n, paragraph in enumerate(inert(text.replace("\r\n", "\n")).expandtabs(4).split("\n")):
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
