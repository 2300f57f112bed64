"""A page of figures, with a cursor over those that lead to cases."""

from collections.abc import Callable

from textual.strip import Strip

from evaldocket.tui.widgets.painted import Scrolling
from evaldocket.views.lines import Link, Page


class Report(Scrolling):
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
