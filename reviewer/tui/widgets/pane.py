"""A titled document that is laid out only as far as it has been scrolled."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from time import monotonic

from textual.strip import Strip

from evaldocket.tui.widgets.painted import Scrolling
from evaldocket.views.lines import Line, fit, width_of

_SLICE_SECONDS = 0.008  # A long search gives way to keys this often.


class Pane(Scrolling):
    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.active = False
        self._title = ""
        self._source: Callable[[int], Iterable[Line]] = lambda width: []
        self._rest: Iterator[Line] = iter([])
        self._lines: list[Line] = []
        self._width = self._top = 0
        self._sought: Callable[[Line], bool] | None = None
        self._searched = 0

    def show(self, title: str, source: Callable[[int], Iterable[Line]], *, keep_place: bool = False) -> None:
        self._title, self._source, self._width, self._sought = title, source, 0, None
        self._top = self._top if keep_place else 0
        self.refresh()

    def seek(self, sought: Callable[[Line], bool], *, onward: bool = False) -> None:
        """Scroll to the first such line, or the next below those in view; to the end where there is none."""
        self._sought, self._searched = sought, self._top + self._room if onward else 0
        self._search()

    def move(self, lines: int) -> None:
        self._sought = None
        self._show_from(self._top + lines)

    def jump(self, *, end: bool) -> None:
        self.move(-self._top)
        if end:
            self.seek(lambda line: False)

    def on_resize(self) -> None:
        self._show_from(self._top)
        self._search()

    def render_line(self, y: int) -> Strip:
        self._reach(self._top + self._room + 1)
        if y == 0:
            return self.paint(self._title_line())
        row = self._top + y - 1
        return self.paint(self._lines[row] if row < len(self._lines) else [])

    @property
    def _room(self) -> int:
        return max(self.size.height - 1, 1)

    def _title_line(self) -> Line:
        arrows = "↑" * (self._top > 0) + "↓" * (len(self._lines) > self._top + self._room)
        more: Line = [(f" {arrows} more ", "warning")] if arrows else []
        rule = "━" if self.active else "─"
        title = fit(self._title, self.size.width - width_of(more) - 4).rstrip()
        line = [(f"{rule} {title} ", "heading" if self.active else "dim")]
        return [*line, (rule * (self.size.width - width_of(line + more)), "key" if self.active else "dim"), *more]

    def _reach(self, count: int) -> None:
        if self._width != self.size.width:
            self._width, self._lines = self.size.width, []
            self._rest = iter(self._source(max(self._width, 12)))
        self._lines += islice(self._rest, max(count - len(self._lines), 0))

    def _show_from(self, top: int) -> None:
        if self.size.width:
            self._reach(top + self._room)
            self._top = max(0, min(top, len(self._lines) - self._room))
            self.refresh()

    def _search(self) -> None:
        deadline = monotonic() + _SLICE_SECONDS
        while self._sought and self.size.width:
            self._reach(self._searched + 1)
            if self._searched >= len(self._lines) or self._sought(self._lines[self._searched]):
                self._sought = None
                if not self._top <= self._searched < self._top + self._room:
                    self._show_from(self._searched - 2 * self._room // 3)
            self._searched += 1
            if self._sought and monotonic() > deadline:
                self.set_timer(0.001, self._search)
                return
