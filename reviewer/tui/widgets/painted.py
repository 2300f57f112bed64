"""The base of every widget: lines of (text, role), drawn without passing through markup."""

from collections.abc import Callable, Iterable
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from evaldocket.rubrics.inert import inert
from evaldocket.views.lines import Line

ROLES = """
    key string number literal punctuation dim speaker heading mark error strong added removed good warning
    keycap hotkey cursor emphasis found
"""


class Painted(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = set(ROLES.split())
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._role_styles: dict[str, Style] = {}

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._role_styles.clear()

    def paint(self, line: Line, *, cursor: bool = False) -> Strip:
        # Views make text inert before they measure it. This is the net under them.
        segments = [Segment(inert(text), self._style("cursor" if cursor else role)) for text, role in line]
        return Strip(segments).adjust_cell_length(self.size.width, self._style("cursor" if cursor else "plain"))

    def _style(self, role: str) -> Style:
        if role not in self._role_styles:
            self._role_styles[role] = self.rich_style if role == "plain" else self.get_component_rich_style(role)
        return self._role_styles[role]


class Lines(Painted):
    """A few lines, as tall as they need."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._source: Callable[[int], Iterable[Line]] = lambda width: []
        self._lines: list[Line] = []
        self._width = 0

    def show(self, source: Callable[[int], Iterable[Line]]) -> None:
        before, self._source = self._lines, source
        self._lines = list(source(self._width)) if self._width else []
        if self._lines != before or not self._width:
            self.refresh(layout=len(self._lines) != len(before) or not self._width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._at(width))

    def render_line(self, y: int) -> Strip:
        lines = self._at(self.size.width)
        return self.paint(lines[y] if y < len(lines) else [])

    def _at(self, width: int) -> list[Line]:
        if width != self._width:
            self._width, self._lines = width, list(self._source(width))
        return self._lines


class Scrolling(Painted):
    """A widget that the up, down, page and end keys and the mouse wheel move through."""

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def jump(self, *, end: bool) -> None:
        raise NotImplementedError

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)
