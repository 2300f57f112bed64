"""A list with a cursor, which holds only a window of its items and asks for more at either end."""

from collections.abc import Callable
from typing import Generic, TypeVar

from textual import events
from textual.strip import Strip

from evaldocket.tui.widgets.painted import Scrolling
from evaldocket.views.lines import Line, wrap

T = TypeVar("T")
_WINDOW = 1000


class Rows(Scrolling, Generic[T]):
    def __init__(
        self, draw: Callable[[T, int], Line], id: str | None = None, moved: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(id)
        self.items: list[T] = []
        self.cursor = self._top = 0
        self._draw, self._moved = draw, moved
        self._empty = ""
        self._beside: Callable[[T | None, bool], list[T]] = lambda item, after: []

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: list[T], empty: str) -> None:
        self.page(lambda item, after: [] if item is not None else list(items), empty)

    def page(self, beside: Callable[[T | None, bool], list[T]], empty: str) -> None:
        """`beside` gives some items after or before one; with None, the first or the last ones."""
        self._beside, self._empty = beside, empty
        self.jump(end=False)

    def jump(self, *, end: bool) -> None:
        self.items = self._beside(None, not end)
        self.cursor, self._top = len(self.items) - 1 if end else 0, 0
        self.move(0)

    def move(self, lines: int) -> None:
        room = max(self.size.height, 1)
        self.cursor += lines
        while self.items and self.cursor + room > len(self.items) and (more := self._beside(self.items[-1], True)):
            self._replace(self.items + more, -max(0, min(self._top, self.cursor - _WINDOW)))
        while self.items and self.cursor < room and (more := self._beside(self.items[0], False)):
            self._replace(more + self.items[:_WINDOW], len(more))
        self.cursor = max(0, min(self.cursor, len(self.items) - 1))
        self._top = max(0, min(self._top, self.cursor, len(self.items) - room), self.cursor - room + 1)
        self.refresh()
        self._moved()

    def on_resize(self) -> None:
        self.move(0)

    def on_click(self, event: events.Click) -> None:
        self.move(self._top + event.y - self.cursor)

    def render_line(self, y: int) -> Strip:
        if not self.items:
            lines = [[], *wrap([(self._empty, "plain")], self.size.width)]
            return self.paint(lines[y] if y < len(lines) else [])
        if (row := self._top + y) >= len(self.items):
            return self.paint([])
        here = row == self.cursor
        return self.paint(
            [("›" if here else " ", "plain"), *self._draw(self.items[row], self.size.width - 1)], cursor=here
        )

    def _replace(self, items: list[T], shift: int) -> None:
        self.items = items[max(0, -shift) :]
        self.cursor += shift
        self._top += shift
