"""A titled document in sections. It is laid out from the section last jumped to, as far as it has been scrolled."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from time import monotonic
from typing import TypeAlias

from textual.strip import Strip

from evaldocket.tui.widgets.painted import Scrolling
from evaldocket.views.lines import Line, fit, width_of

Source: TypeAlias = Callable[[int], Iterable[Line]]
_SLICE_SECONDS = 0.008  # A long search gives way to keys this often.


class Pane(Scrolling):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.active = False
        self.cursor = 0  # A section, always in view.
        self._title = ""
        self._sections: Sequence[Source] = []
        self._pointing = False
        self._rest: Iterator[tuple[int, Line]] = iter([])
        self._lines: list[tuple[int, Line]] = []  # Each with its section, from section `_first` on.
        self._width = self._first = self._top = 0
        self._sought: Callable[[Line], bool] | None = None
        self._searched = 0

    def show(self, title: str, source: Source, *, keep_place: bool = False) -> None:
        self.show_sections(title, [source], None if keep_place and len(self._sections) == 1 else 0)

    def show_sections(
        self, title: str, sections: Sequence[Source], start: int | None, *, pointing: bool = False
    ) -> None:
        """With no section to start on, it keeps its place. With `pointing`, a margin shows the cursor."""
        self._title, self._sections, self._pointing, self._width, self._sought = title, sections, pointing, 0, None
        if start is not None or self.cursor >= len(sections):
            self._first, self.cursor, self._top = start or 0, start or 0, 0
        if self._first or self._top:
            self._show_from(self._top)
        self.refresh()

    def go_to(self, section: int) -> None:
        """Put the cursor on a section, and bring it to the top unless all of it is in view."""
        self._sought, self.cursor = None, section
        self._reach(self._top + self._room + 1)
        rows = [row for row, (owner, _) in enumerate(self._lines) if owner == section]
        if not rows or rows[0] < self._top or rows[-1] >= self._top + self._room:
            self._first, self._top, self._width = section, 0, 0
        self._show_from(self._top)

    def seek(self, sought: Callable[[Line], bool], *, onward: bool = False) -> None:
        """Scroll to the first such line, or the next below those in view; to the end where there is none."""
        self._sought, self._searched = sought, self._top + self._room if onward else 0
        self._search()

    def seek_in_section(self, sought: Callable[[Line], bool], *, onward: bool) -> bool:
        """The same within the cursor's section, but where there is no such line it stays."""
        for row in count(self._top + self._room * onward):
            self._reach(row + 1)
            if row >= len(self._lines) or self._lines[row][0] > self.cursor:
                break
            if self._lines[row][0] == self.cursor and sought(self._lines[row][1]):
                if row >= self._top + self._room:
                    self._show_from(row - self._room // 3)
                return True
        return False

    def move(self, lines: int) -> None:
        self._sought = None
        self._show_from(self._top + lines)

    def jump(self, *, end: bool) -> None:
        self.show_sections(self._title, self._sections, max(len(self._sections) - 1, 0) * end, pointing=self._pointing)
        if end:
            self.seek(lambda line: False)

    def on_resize(self) -> None:
        self._show_from(self._top)
        self._search()

    def render_line(self, y: int) -> Strip:
        self._reach(self._top + self._room + 1)
        if y == 0:
            return self.paint(self._title_line())
        if (row := self._top + y - 1) >= len(self._lines):
            return self.paint([])
        section, line = self._lines[row]
        return self.paint([("┃" if section == self.cursor else " ", "warning"), *line] if self._pointing else line)

    @property
    def _room(self) -> int:
        return max(self.size.height - 1, 1)

    def _title_line(self) -> Line:
        arrows = "↑" * (self._top + self._first > 0) + "↓" * (len(self._lines) > self._top + self._room)
        more: Line = [(f" {arrows} more ", "warning")] if arrows else []
        rule = "━" if self.active else "─"
        title = fit(self._title, self.size.width - width_of(more) - 4).rstrip()
        line = [(f"{rule} {title} ", "heading" if self.active else "dim")]
        return [*line, (rule * (self.size.width - width_of(line + more)), "key" if self.active else "dim"), *more]

    def _laid_out(self, first: int, end: int) -> Iterator[tuple[int, Line]]:
        width, sections = max(self._width - self._pointing, 12), self._sections
        return ((n, line) for n in range(first, end) for line in sections[n](width))

    def _reach(self, count: int) -> None:
        if self._width != self.size.width or not self._width:
            self._width, self._lines = self.size.width, []
            self._rest = self._laid_out(self._first, len(self._sections))
        self._lines += islice(self._rest, max(count - len(self._lines), 0))

    def _show_from(self, top: int) -> None:
        if not self.size.width:
            return
        self._reach(max(top, 0) + self._room)
        top = min(top, len(self._lines) - self._room)
        while top < 0 < self._first:
            self._first -= 1
            before = list(self._laid_out(self._first, self._first + 1))
            self._lines[:0], top, self._searched = before, top + len(before), self._searched + len(before)
        self._top = max(top, 0)
        if in_view := self._lines[self._top : self._top + self._room]:
            self.cursor = min(max(self.cursor, in_view[0][0]), in_view[-1][0])
        self.refresh()

    def _search(self) -> None:
        deadline = monotonic() + _SLICE_SECONDS
        while self._sought and self.size.width:
            self._reach(self._searched + 1)
            if self._searched >= len(self._lines) or self._sought(self._lines[self._searched][1]):
                self._sought = None
                if not self._top <= self._searched < self._top + self._room:
                    self._show_from(self._searched - 2 * self._room // 3)
            self._searched += 1
            if self._sought and monotonic() > deadline:
                self.set_timer(0.001, self._search)
                return
