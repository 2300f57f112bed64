"""Dialogs: a text to read, and a list to pick from."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical

from evaldocket.rubrics.inert import one_line
from evaldocket.tui.screens.base import BaseScreen, Done, settled
from evaldocket.tui.widgets.pane import Pane
from evaldocket.tui.widgets.rows import Rows
from evaldocket.views.lines import Line, fit


class Dialog(BaseScreen):
    ALWAYS = ()

    def compose(self) -> ComposeResult:
        with Vertical(id="body"):
            yield from self.body()
            yield self.footer
        self.redraw_frame()

    def handler(self, action: str) -> Callable[..., Done] | None:
        return getattr(self, f"do_{action}", None)

    async def do_close(self) -> None:
        await self.app.pop_screen()


class Reader(Dialog):
    FOOTER = ("down", "close")

    def __init__(self, title: str, source: Callable[[int], Iterable[Line]]) -> None:
        super().__init__()
        self._pane = Pane("text")
        self._pane.active = True
        self._pane.show(title, source)

    @property
    def scrolled(self) -> Pane:
        return self._pane

    def body(self) -> ComposeResult:
        yield self._pane

    def handler(self, action: str) -> Callable[..., Done] | None:
        # The keys that open a reader also close it.
        closing = ("open", "reason", "reveal", "details", "help", "quit")
        return self.do_close if action in closing else super().handler(action)


class Choice(NamedTuple):
    name: str
    about: str
    chosen: Callable[[], Done]


class Picker(Dialog):
    """Typing narrows the list, and Enter takes the choice under the cursor."""

    def __init__(self, title: str, choices: Sequence[Choice], otherwise: str = "Nothing matches.") -> None:
        super().__init__()
        self._title, self._choices, self._otherwise = title, choices, otherwise
        self._name_width = min(max((cell_len(one_line(choice.name)) for choice in choices), default=0), 50) + 2
        self._rows = Rows[Choice](self._draw)

    @property
    def scrolled(self) -> Rows[Choice]:
        return self._rows

    def body(self) -> ComposeResult:
        yield from (self.prompt, self._rows)

    def enter(self) -> None:
        self.ask(self._title, "", lambda text: None)
        self._narrow()

    async def typed(self, event: events.Key | events.Paste) -> None:
        key = event.key if isinstance(event, events.Key) else ""
        if key in ("enter", "escape", "ctrl+c"):
            choice = self._rows.current if key == "enter" else None
            await self.do_close()
            await settled(choice.chosen() if choice else None)
        elif step := {"up": -1, "down": 1, "pageup": -10, "pagedown": 10}.get(key):
            self._rows.move(step)
        else:
            await self.prompt.edit(event)
            self._narrow()

    def _narrow(self) -> None:
        typed = self.prompt.text.casefold()
        found = [c for c in self._choices if all(word in f"{c.name} {c.about}".casefold() for word in typed.split())]
        found.sort(
            key=lambda c: (
                c.name.casefold() != typed,
                not c.name.casefold().startswith(typed),
                typed not in c.name.casefold(),
            )
        )
        self._rows.show(found, self._otherwise)

    def _draw(self, choice: Choice, width: int) -> Line:
        return [(fit(choice.name, self._name_width), "strong"), (fit(choice.about, width - self._name_width), "dim")]
