"""The app. It wires the screens together, and hands each key to the one in front before looking at the next."""

import string
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from time import monotonic
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from textual import events, on
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App
from textual.keys import Keys
from textual.message import Message

from evaldocket.project import Project, save_reviewer
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.orders import QUEUE, VARIED
from evaldocket.review.review_session import StoreError
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Line, wrap
from evaldocket.tui import keys
from evaldocket.tui.repeats import Repeats
from evaldocket.tui.screens.base import BaseScreen, Reader
from evaldocket.tui.screens.case_panes import PanesScreen
from evaldocket.tui.screens.review import ReviewScreen
from evaldocket.tui.tabs import Following, TabCounts

if TYPE_CHECKING:
    from evaldocket.tui.jobs import Job

# Escape followed at once by another key, as a fast typist or a slow link delivers it, is two keys.
#
# Textual reads the pair as one Alt key and drops the Escape, so a cancelled note would swallow the next vote.

_NOT_KEYS = "[O]P_bf"  # These begin terminals' own sequences; b and f are the word moves of macOS's Option key.


def split_escaped_keys() -> None:
    table = cast(dict[str, Any], ANSI_SEQUENCES_KEYS)  # Private, so a test in a real terminal holds it in place.
    for character in set(string.ascii_letters + string.digits + string.punctuation) - set(_NOT_KEYS):
        table[f"\x1b{character}"] = (Keys.Escape, SimpleNamespace(value=character))


_MODULES = {"report": "reports"}  # Other tabs have one of their name.

# These may store something under the reviewer's name, so a forgotten --as is asked about before the first of them.
_SIGNED = (
    *keys.DECIDING,
    "options",
    "note",
    "note_at",
    "tag",
    "reveal",
    "edit",
    "fields",
    "wrong",
    "rename",
    "untag",
    "promote",
)


class _JobChanged(Message):
    pass


class DocketApp(App[str], inherit_bindings=False):
    """The Textual app: its tabs, and the routing of keys to the screen in front."""

    CSS_PATH = "app.tcss"
    TITLE = "evaldocket"
    ENABLE_COMMAND_PALETTE = False  # Textual's searches in the background, so Enter can overtake what was typed.

    def __init__(
        self,
        work: ReviewQueue,
        start: tuple[str, Filter] | None = None,
        theme: str = "textual-dark",
        *,
        project: Project | None = None,
        job: "Job | None" = None,
        named: bool = True,
    ) -> None:
        """Jobs run on the `project`'s store, and their forms begin with its files. `job` is the last that ran.

        A reviewer who is not `named` has only a login name, which a whole team may share.
        """
        self._repeats = Repeats()
        super().__init__(ansi_color=theme.startswith("ansi") or None)  # With NO_COLOR, Textual's themes turn grey.
        self.theme = theme
        split_escaped_keys()
        self.session = work.session
        self.counts = TabCounts(self, self.session, self._counts_changed)
        self.review = ReviewScreen(work)
        self.tab = "review"
        self._tabs: dict[str, BaseScreen] = {"review": self.review}
        self._failed_at = 0.0
        self._start, self._named = start, named
        self.project, self.job = project or Project(self.session.store.name), job
        self._asked_from: BaseScreen | None = None  # The screen that waits for the job's result.

    @property
    def front(self) -> BaseScreen:
        assert isinstance(self.screen, BaseScreen)
        return self.screen

    async def on_mount(self) -> None:
        self.install_screen(self.review, "review")
        await self.push_screen(self.review)
        Following(self, self.session, self.counts, self._catch_up)
        try:
            if self._start and self._start[0] != "review":
                await self.go_to(*self._start)
            else:
                self.review.enter()
                if self._start and self.review.served is None and self.review.work.is_whole_queue:
                    await self.go_to("home")
            if not self._named and (self.session.is_scratch or self.review.work.reading):
                self._ask_name()
        except DocketError as error:
            self.front.tell(str(error), "error")

    def on_unmount(self) -> None:
        self.counts.close()

    def _catch_up(self) -> bool:
        with suppress(DocketError):  # The next key says what is wrong with the store.
            return not self._exit and self.front.catch_up()
        return False

    def _counts_changed(self) -> None:
        for screen in self.screen_stack:
            if isinstance(screen, BaseScreen):
                screen.redraw_header()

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
        elif self._needs_name(event):
            self._ask_name()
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
        view, tab = tab, keys.TAB_OF.get(tab, tab)
        while self.front not in self._tabs.values():
            await self.pop_screen()
        if tab not in self._tabs:
            # Loaded on first use, since the first case needs none of them. Each takes a session and a filter.
            kind = getattr(import_module(f"evaldocket.tui.screens.{_MODULES.get(tab, tab)}"), f"{tab.title()}Screen")
            self._tabs[tab] = kind(self.session, chosen or Filter())
            self.install_screen(self._tabs[tab], tab)
        self.front.leave()
        self.tab = tab
        self._tabs[tab].turn_to(view)
        await self.switch_screen(self._tabs[tab])
        self.front.redraw_frame()
        self.front.enter()

    async def review_only(self, chosen: str) -> None:
        self.review.work = self.review.work.reordered(QUEUE)  # These labels are wanted for a figure.
        await self.go_to("review")
        self.review.narrow(chosen)
        if self.review.served is None:
            self.review.do_work()

    async def read_on(self) -> None:
        await self.go_to("review")
        self.review.reorder(VARIED)

    async def do_help(self) -> None:
        await self.open(Reader("Help", partial(self._help_lines, self.front)))

    async def list_cases(self, chosen: str) -> None:
        from evaldocket.tui.screens.cases import CasesScreen

        await self.open(CasesScreen(self.session, self.session.parsed(chosen)))

    async def do_palette(self) -> None:
        await self.take("palette")

    async def take(self, action: str) -> None:
        from evaldocket.tui import palette

        await palette.take(self, action)

    def _needs_name(self, event: events.Key | events.Paste) -> bool:
        if self._named or not isinstance(event, events.Key) or self.front.prompt.display:
            return False
        action, _ = keys.action_for(event.key, event.character) or ("", 0)
        in_panes = isinstance(self.front, PanesScreen)
        zooms = action == "untag" and isinstance(self.front, PanesScreen) and self.front.page is not None
        signs = action in _SIGNED and (action != "open" or in_panes) and not zooms
        return signs and self.front.handler(action) is not None and not isinstance(self.front, Reader)

    def _ask_name(self) -> None:
        def keep(text: str) -> None:
            if (name := text.strip()).isdecimal():  # Answers that were typed ahead.
                raise DocketError("No answer is saved yet. Type your name first, or just press enter.")
            with suppress(OSError, RuntimeError):  # With no folder to keep it in, it is asked again next time.
                save_reviewer(name or self.session.reviewer)
            self.review_as(name or self.session.reviewer)

        self.front.ask(f"Who is reviewing? [{self.session.reviewer}]", "", keep)
        self.front.tell("Your answers will carry this name. It is asked once.", "strong")

    def review_as(self, name: str) -> None:
        if not name.strip():
            raise DocketError("Type the name that the votes should carry, or press esc.")
        if name.strip() == self.session.reviewer:
            self._named = True
            self.front.tell(f"You review as {self.session.reviewer}.")
            return
        self._refuse_while_running()
        self._close(name.strip())

    def start_job(self, words: list[str]) -> None:
        from evaldocket.tui.jobs import Job

        self._refuse_while_running()
        changed = lambda: self.post_message(_JobChanged())  # noqa: E731
        width = min(self.size.width, 100) - 4
        self.job = Job(words, store=self.project.store, session=self.session, width=width, changed=changed)
        self._asked_from = self.front
        self.front.redraw_frame()

    def job_changed(self) -> None:
        self.front.redraw_frame()
        if self.front.is_tab and not isinstance(self.front, PanesScreen):
            self._asked_from = self.front
            if self.tab == "home":
                self.front.enter()

    @on(_JobChanged)
    async def _follow_job(self) -> None:
        """A result opens by itself only on the screen that waits for it. Elsewhere it could take a vote's key."""
        self.front.redraw_frame()
        if self.job is None or self.job.status is None or self._asked_from is None:
            return
        asked_from, self._asked_from = self._asked_from, None
        self.review.recount()
        if self.session.is_scratch and Path(self.project.store).exists():
            self._close(self.session.reviewer)  # The job has made the store, and the app opens again on that.
        elif self.front is asked_from:
            if self.front.is_tab:
                self.front.enter()
            await self.take("result")
        else:
            self.front.tell(f"{self.job.state}. To read what it said: {keys.shown('palette')} then result.", "strong")
            if self.front is self.review and self.review.served is None:
                self.review.enter()

    def _refuse_while_running(self) -> None:
        if self.job and self.job.status is None:
            raise DocketError(
                f"{self.job.words[0]} is still running. Wait, or stop it: {keys.shown('palette')} then stop."
            )

    async def do_team(self) -> None:
        from evaldocket.tui.screens.reports import TeamScreen

        if not isinstance(self.front, TeamScreen):
            await self.open(TeamScreen(self.session, Filter()))

    def do_theme(self) -> None:
        self.theme = (
            self.theme.replace("dark", "light") if self.current_theme.dark else self.theme.replace("light", "dark")
        )

    def do_quit(self) -> None:
        if self.job and self.job.status is None and not self.job.stopping:
            self.job.stop()
            raise DocketError(f"Stopping {self.job.words[0]}, which can be resumed. {keys.shown('quit')} again quits.")
        self._close(None)

    def _close(self, reopen_as: str | None) -> None:
        self.review.work.queue.close()
        if self.session.shrink_context:
            self.session.shrink_context.target.close()  # Ends calls in flight, which would hold up the exit.
        self.exit(reopen_as)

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
