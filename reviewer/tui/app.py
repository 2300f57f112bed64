"""The app. It wires the screens together, and hands each key to the one in front before looking at the next."""

import string
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from time import monotonic
from types import SimpleNamespace
from typing import Any, cast

from textual import events
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App
from textual.keys import Keys
from textual.message import Message

from evaldocket.review.answers import ReviewQueue
from evaldocket.review.orders import QUEUE, VARIED
from evaldocket.review.review_session import StoreError
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Line, wrap
from evaldocket.tui import keys
from evaldocket.tui.repeats import Repeats
from evaldocket.tui.screens.base import BaseScreen, Choice, Picker, Reader
from evaldocket.tui.screens.review import ReviewScreen

# Escape followed at once by another key, as a fast typist or a slow link delivers it, is two keys.
#
# Textual reads the pair as one Alt key and drops the Escape, so a cancelled note would swallow the next vote.

_NOT_KEYS = "[O]P_bf"  # These begin terminals' own sequences; b and f are the word moves of macOS's Option key.


def split_escaped_keys() -> None:
    table = cast(dict[str, Any], ANSI_SEQUENCES_KEYS)  # Private, so a test in a real terminal holds it in place.
    for character in set(string.ascii_letters + string.digits + string.punctuation) - set(_NOT_KEYS):
        table[f"\x1b{character}"] = (Keys.Escape, SimpleNamespace(value=character))


_MODULES = dict.fromkeys(["agreement", "calibration", "report"], "reports")  # Other tabs have one of their name.


class DocketApp(App[None], inherit_bindings=False):
    """The Textual app: its tabs, and the routing of keys to the screen in front."""

    CSS_PATH = "app.tcss"
    TITLE = "evaldocket"
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so Enter can overtake what was typed.

    def __init__(self, work: ReviewQueue, start: tuple[str, Filter] | None = None, theme: str = "textual-dark") -> None:
        self._repeats = Repeats()
        super().__init__(ansi_color=theme.startswith("ansi") or None)  # With NO_COLOR, Textual's themes turn grey.
        self.theme = theme
        split_escaped_keys()
        self.session = work.session
        self.review = ReviewScreen(work)
        self.tab = "review"
        self._tabs: dict[str, BaseScreen] = {"review": self.review}
        self._failed_at = 0.0
        self._start = start

    @property
    def front(self) -> BaseScreen:
        assert isinstance(self.screen, BaseScreen)
        return self.screen

    async def on_mount(self) -> None:
        self.install_screen(self.review, "review")
        await self.push_screen(self.review)
        try:
            if self._start and self._start[0] != "review":
                await self.go_to(*self._start)
            else:
                self.review.enter()
        except DocketError as error:
            self.front.tell(str(error), "error")

    def post_message(self, message: Message) -> bool:
        if isinstance(message, events.Key):
            self._repeats.arrived(message)
        return super().post_message(message)

    async def on_event(self, event: events.Event) -> None:
        # Textual sends a key through several widgets' queues, where a later one can overtake it.
        if not isinstance(event, events.Key | events.Paste):
            await super().on_event(event)
        elif isinstance(event, events.Key) and await self._repeats.is_repeat(event, matters=self.front.decides(event)):
            self.front.tell("A key that is held down counts once. Let go, and press it again.", "warning")
        elif event.time > self._failed_at and not self._exit:
            try:
                await self.front.press(event)
            except DocketError as error:
                self.front.tell(str(error), "error")
                if isinstance(error, StoreError):  # Keys typed ahead were meant for cases that never came.
                    self._failed_at = monotonic()

    async def open(self, screen: BaseScreen) -> None:
        await self.push_screen(screen)
        screen.enter()

    async def go_back(self) -> bool:
        """Close the screen in front, unless it is a tab."""
        if self.front in self._tabs.values():
            return False
        await self.pop_screen()
        self.front.enter()
        return True

    async def go_to(self, tab: str, chosen: Filter | None = None) -> None:
        while self.front not in self._tabs.values():
            await self.pop_screen()
        if tab not in self._tabs:
            # Loaded on first use, since the first case needs none of them. Each takes a session and a filter.
            kind = getattr(import_module(f"evaldocket.tui.screens.{_MODULES.get(tab, tab)}"), f"{tab.title()}Screen")
            self._tabs[tab] = kind(self.session, chosen or Filter())
            self.install_screen(self._tabs[tab], tab)
        self.front.leave()
        self.tab = tab
        await self.switch_screen(self._tabs[tab])
        self.front.redraw_frame()
        self.front.enter()

    async def review_only(self, chosen: str) -> None:
        self.review.work = self.review.work.reordered(QUEUE)  # These labels are wanted for a figure.
        await self.go_to("review")
        self.review.narrow(chosen)

    async def read_on(self) -> None:
        await self.go_to("review")
        self.review.reorder(VARIED)

    async def do_help(self) -> None:
        await self.open(Reader("Help", partial(self._help_lines, self.front)))

    async def do_palette(self) -> None:
        choices = [
            Choice(action.hint, f"{action.description} ({keys.shown(name)})", handler)
            for name, action in keys.ACTIONS.items()
            if name not in ("answer", "palette") and (handler := self.front.handler(name))
        ]
        await self.open(Picker("Command", choices, "Not here. To import or export, see `evaldocket --help`."))

    async def do_team(self) -> None:
        from evaldocket.tui.screens.reports import TeamScreen

        if not isinstance(self.front, TeamScreen):
            await self.open(TeamScreen(self.session, Filter()))

    def do_theme(self) -> None:
        self.theme = (
            self.theme.replace("dark", "light") if self.current_theme.dark else self.theme.replace("light", "dark")
        )

    def do_quit(self) -> None:
        self.review.work.queue.close()
        if self.session.shrink_context:
            self.session.shrink_context.target.close()  # Ends calls in flight, which would hold up the exit.
        self.exit()

    def _help_lines(self, screen: BaseScreen, width: int) -> Iterator[Line]:
        yield from wrap([(screen.ABOUT, "plain")], width)
        yield []
        for name, action in keys.ACTIONS.items():
            if screen.handler(name):
                yield from wrap(
                    [(keys.shown(name, every=True).ljust(17), "heading"), (action.description, "plain")], width, 17
                )

    def _fatal_error(self) -> None:
        from rich.traceback import Traceback

        self.panic(Traceback(show_locals=False))  # Textual's own prints local variables, which hold users' data.
