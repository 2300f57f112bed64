"""The widgets: a page of figures, a document pane, a prompt and a paged list. Each draws lines of (text, role)."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import count, islice
from time import monotonic
from typing import ClassVar, Generic, TypeAlias, TypeVar

from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget
from textual.widgets import Input, Label

from evaldocket.review.blocks import Block, Side
from evaldocket.rubrics.sanitize import sanitize
from evaldocket.text import Line, Link, Page, fit, width_of, wrap
from evaldocket.tui.documents import block_lines, lit, lit_across

ROLES = """
    key string number literal punctuation dim speaker heading mark error strong added removed good warning
    keycap hotkey cursor emphasis found
"""


class LineWidget(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = set(ROLES.split())
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._role_styles: dict[str, Style] = {}

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._role_styles.clear()

    def paint(self, line: Line, *, cursor: bool = False) -> Strip:
        # Text is sanitized before it is measured. This catches any that was not.
        segments = [Segment(sanitize(text), self._style("cursor" if cursor else role)) for text, role in line]
        return Strip(segments).adjust_cell_length(self.size.width, self._style("cursor" if cursor else "plain"))

    def _style(self, role: str) -> Style:
        if role not in self._role_styles:
            self._role_styles[role] = self.rich_style if role == "plain" else self.get_component_rich_style(role)
        return self._role_styles[role]


class Lines(LineWidget):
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


class ScrollingWidget(LineWidget):
    """A widget that the up, down, page and end keys and the mouse wheel move through."""

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def jump(self, *, end: bool) -> None:
        raise NotImplementedError

    def on_mouse_scroll_down(self) -> None:
        self.move(3)

    def on_mouse_scroll_up(self) -> None:
        self.move(-3)


class Report(ScrollingWidget):
    """A page of figures, with a cursor over those that lead to cases."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._draw: Callable[[Page], None] = lambda page: None
        self._page = Page(0)
        self._top = self._cursor = 0

    @property
    def page(self) -> Page:
        if self._page.width != (width := max(self.size.width or self.app.size.width, 40) - 1):
            self._page = Page(width)
            self._draw(self._page)
        return self._page

    @property
    def link(self) -> Link | None:
        links = self.page.links
        return links[min(self._cursor, len(links) - 1)] if links else None

    def show(self, draw: Callable[[Page], None], *, keep_place: bool = False) -> None:
        self._draw, self._page = draw, Page(0)
        if not keep_place:
            self._top = self._cursor = 0
        self.refresh()

    def move(self, lines: int) -> None:
        """A line at a time goes to the next link that is in or near view; more scroll, and take the cursor along."""
        links, here, room = self.page.links, self.link, self.size.height
        ahead = [n for n, link in enumerate(links) if here and (link.row - here.row) * lines > 0]
        if here and ahead and abs(lines) == 1:
            row = links[ahead[0 if lines > 0 else -1]].row
            self._cursor = min(
                (n for n in ahead if links[n].row == row), key=lambda n: abs(links[n].pieces.start - here.pieces.start)
            )
            self._show_from(max(min(self._top, row - 1), row - room + 2))
            return
        self._show_from(self._top + lines)
        in_view = [n for n, link in enumerate(links) if self._top <= link.row < self._top + room]
        if in_view and self._cursor not in in_view:
            self._cursor = in_view[0 if lines > 0 else -1]

    def sideways(self, step: int) -> None:
        links, to = self.page.links, self._cursor + step
        if 0 <= to < len(links) and self.link and links[to].row == self.link.row:
            self._cursor = to
            self.refresh()

    def go_to(self, heading: str) -> None:
        """Bring the section that starts like this to the top, with the cursor on its first link."""
        row = next((n for n, line in enumerate(self.page.lines) if line and line[0][0].startswith(heading)), 0)
        self._cursor = next((n for n, link in enumerate(self.page.links) if link.row > row), self._cursor)
        self._show_from(row)

    def jump(self, *, end: bool) -> None:
        self._cursor = max(len(self.page.links) - 1, 0) if end else 0
        self._show_from(len(self.page.lines) if end else 0)

    def render_line(self, y: int) -> Strip:
        lines, row, link = self.page.lines, self._top + y, self.link
        if row >= len(lines):
            return self.paint([])
        lit = link.pieces if link and link.row == row else range(0)
        margin = "›" if lit else "↓" if y == self.size.height - 1 and row + 1 < len(lines) else " "
        return self.paint(
            [(margin, "key"), *((text, "cursor" if n in lit else role) for n, (text, role) in enumerate(lines[row]))]
        )

    def _show_from(self, top: int) -> None:
        self._top = max(0, min(top, len(self.page.lines) - self.size.height))
        self.refresh()


# A titled document in sections. It is laid out from the section last jumped to, as far as it has been scrolled.

Source: TypeAlias = Callable[[int], Iterable[Line]]
_SLICE_SECONDS = 0.008  # A long search gives way to keys this often.


class Pane(ScrollingWidget):
    """A titled, scrolling document in sections."""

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
        self._met: tuple[Callable[[Line], bool], int] | None = None  # The last search, and the top where it ended.

    def show(self, title: str, source: Source, *, keep_place: bool = False) -> None:
        self.show_sections(title, [source], None if keep_place and len(self._sections) == 1 else 0)

    def show_sections(
        self, title: str, sections: Sequence[Source], start: int | None, *, pointing: bool = False
    ) -> None:
        """With no section to start on, it keeps its place. With `pointing`, a margin shows the cursor."""
        self._title, self._sections, self._pointing, self._width, self._sought = title, sections, pointing, 0, None
        self._met = None
        if start is not None or self.cursor >= len(sections):
            self._first, self.cursor, self._top = start or 0, start or 0, 0
        if self._first or self._top:
            self._show_from(self._top)
        self.refresh()

    def go_to(self, section: int) -> None:
        """Put the cursor on a section, and bring it to the top unless all of it is in view."""
        self._sought, self._met, self.cursor = None, None, section
        self._reach(self._top + self._room + 1)
        rows = [row for row, (owner, _) in enumerate(self._lines) if owner == section]
        if not rows or rows[0] < self._top or rows[-1] >= self._top + self._room:
            self._first, self._top, self._width = section, 0, 0
        self._show_from(self._top)

    def rows_needed(self, width: int, most: int) -> int:
        """To show all of it and its title, at this width."""
        lines = (line for section in self._sections for line in section(max(width - self._pointing, 12)))
        return 1 + sum(1 for _ in islice(lines, max(most, 0)))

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
        """What a search has found stays in view, unless the reviewer has scrolled since."""
        if self._met and self._met[1] == self._top and not self._sought:
            self._sought, self._searched = self._met[0], self._top if self._width == self.size.width else 0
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
                sought, self._sought = self._sought, None
                if not self._top <= self._searched < self._top + self._room:
                    self._show_from(self._searched - 2 * self._room // 3)
                self._met = sought, self._top
            self._searched += 1
            if self._sought and monotonic() > deadline:
                self.set_timer(0.001, self._search)
                return


# One line of typing. The screen hands it each key itself, so none can overtake another.

_EDITS = {
    key: binding.action
    for binding in Input.BINDINGS
    if isinstance(binding, Binding) and binding.action not in ("submit", "copy")
    for key in binding.key.split(",")
}


class Prompt(Horizontal):
    """One line of typing."""

    def __init__(self) -> None:
        super().__init__()
        self._label = Label()
        self._input = Input(compact=True, select_on_focus=False)
        self._input.cursor_blink = False  # Over SSH, a blink is traffic.
        self._input.can_focus = False

    @property
    def text(self) -> str:
        return self._input.value.strip()

    @property
    def typed(self) -> str:
        return self._input.value

    def compose(self) -> ComposeResult:
        yield self._label
        yield self._input

    def open(self, label: str, text: str) -> None:
        self._label.update(Content(label))
        self.replace(text)
        self.display = self._input.can_focus = True
        self.screen.set_focus(self._input)

    def replace(self, text: str) -> None:
        self._input.value = sanitize(" ".join(text.splitlines()))
        self._input.action_end()

    def close(self) -> None:
        self.screen.set_focus(None)
        self.display = self._input.can_focus = False

    async def edit(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self._input.replace(sanitize(" ".join(event.text.splitlines())), *self._input.selection)
        elif event.is_printable and event.character:
            self._input.replace(event.character, *self._input.selection)
        elif event.key in _EDITS:
            await self._input.run_action(_EDITS[event.key])


T = TypeVar("T")
_WINDOW = 1000


class Rows(ScrollingWidget, Generic[T]):
    """A list with a cursor, which holds only a window of its items."""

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


class SideView:
    """One side of a case in a pane, with what the reviewer has folded."""

    def __init__(self, pane: Pane, side: Side, *, raw: bool, before: "SideView | None" = None) -> None:
        """`before` is this side as it was last drawn, whose place and folds are kept."""
        self.pane, self.side, self.blocks, self._raw = pane, side, side.blocks, raw
        self.has_steps = any(block.number for block in self.blocks)
        self.sought: re.Pattern[str] | None = before.sought if before else None
        self._folds: dict[int, bool] = before._folds if before else {}
        self.draw(None if before else side.start)

    @property
    def current(self) -> Block | None:
        return self.blocks[self.pane.cursor] if self.blocks else None

    def draw(self, start: int | None = None) -> None:
        sections = [partial(self._lines, n) for n in range(len(self.blocks))]
        pointing = self.has_steps or any(block.role == "passage" for block in self.blocks)
        self.pane.show_sections(self.side.title, sections, start, pointing=pointing)

    def folded(self, n: int) -> bool:
        return self._folds[n] if n in self._folds else self.blocks[n].folded

    def fold(self, which: list[int], *, folded: bool) -> None:
        self._folds |= {n: folded for n in which if self.blocks[n].title}
        self.draw(self.pane.cursor)

    def _lines(self, n: int, width: int) -> Iterator[Line]:
        lines = block_lines(self.blocks[n], width, folded=self.folded(n), raw=self._raw)
        if self.sought and self.blocks[n].role == "page":
            return lit_across(list(lines), self.sought)
        return map(partial(lit, sought=self.sought), lines) if self.sought else lines
