"""Two panes side by side, with a question under them."""

import json
from collections.abc import Iterator

from textual import events
from textual.app import ComposeResult
from textual.containers import Container

from evaldocket.rubrics.values import Json
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.widgets.painted import Lines, Scrolling
from evaldocket.tui.widgets.pane import Pane
from evaldocket.views.lines import Line


class PanesScreen(BaseScreen):
    def __init__(self) -> None:
        super().__init__()
        self.panes = [Pane("input"), Pane("output")]  # Any further one goes under these two.
        self.active: int | None = 0
        self.zoomed = False
        self._sides = Container(*self.panes, id="panes")
        self._question = Lines("question")
        self.panes[0].active = True

    @property
    def active_pane(self) -> Pane | None:
        return None if self.active is None else self.panes[self.active]

    @property
    def scrolled(self) -> Scrolling:
        return self.panes[self.active or 0]

    @property
    def roomy(self) -> bool:
        return self.app.size.height >= 36

    def body(self) -> ComposeResult:
        self._suit(self.app.size.width)  # Once the widgets are mounted, a new class has them all styled again.
        yield from (self._sides, *self.panes[2:], self._question)

    def question_lines(self, width: int) -> Iterator[Line]:
        raise NotImplementedError

    def redraw_question(self) -> None:
        self._question.show(self.question_lines)

    def on_resize(self, event: events.Resize) -> None:
        self._suit(event.size.width)
        self.redraw_question()

    def _suit(self, width: int) -> None:
        # Two columns show more of a case than two half-height panes, until the window is tall for its width.
        self._sides.set_class(width < (100 if self.roomy else 80), "stacked")
        self.set_class(self.roomy, "roomy")

    def activate(self, active: int | None) -> None:
        self.active = 0 if active is None and self.zoomed else active
        for n, pane in enumerate(self.panes):
            pane.active = n == self.active
            pane.display = pane.active or not self.zoomed
            pane.set_class(self.zoomed, "zoomed")
            pane.refresh()
        self._sides.display = (self.active or 0) < 2 or not self.zoomed

    def copy(self, what: str, value: Json) -> None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
        self.app.copy_to_clipboard(text.encode(errors="backslashreplace").decode())
        self.tell(f"Sent the {what} to your terminal's clipboard.")

    def do_pane(self) -> None:
        self.activate(((self.active or 0) + 1) % len(self.panes))

    def do_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.activate(self.active)
        self.redraw_question()
