"""The app. It wires the screens together, and hands each key to the one in front before looking at the next."""

import os
import string
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from textual import events, on
from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.app import App
from textual.keys import Keys
from textual.message import Message

from evaldocket.docket import Docket
from evaldocket.flags import PathName
from evaldocket.project import Project, find_project
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.orders import QUEUE, VARIED
from evaldocket.review.review_session import NoStoreError, StoreError
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Line, wrap
from evaldocket.tui import keys
from evaldocket.tui.repeats import Repeats
from evaldocket.tui.screens.base import BaseScreen, Choice, Picker, Reader
from evaldocket.tui.screens.review import ReviewScreen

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


_MODULES = dict.fromkeys(["agreement", "calibration", "report"], "reports")  # Other tabs have one of their name.

# What the palette offers beside the keys.
_JOBS = {
    "import": "Import a file: a spreadsheet, JSON, or another tool's log",
    "run": "Call your system on generated or given inputs",
    "grade": "Have a grader answer the rubric's criteria",
    "shrink": "Cut failures down to small cases, and find their causes",
    "regress": "Run the confirmed regressions",
    "recheck": "Apply a changed rubric to stored outputs",
    "split": "Divide the cases into train, dev and a sealed holdout",
    "gate": "Decide: ship, hold or escalate",
    "calibration set": "Export the labels, for a grader's author",
    "packet": "Make a web page of cases for somebody else to label",
    "export": "Write out records, votes, a sheet, examples or regressions",
    "delete": "Delete a run for good, as after a wrong import",
    "reviewer": "Go on under another name",
    "stop": "Stop the job that is running",
    "result": "Read what the last job said",
}
_PRESETS = {  # The command, and what its form begins with. An empty value must be filled in.
    "calibration set": ("export", {"what": "calibration", "out": "labels.csv"}),
    "packet": ("export", {"what": "packet", "reviewer": "", "count": "50", "out": "packet.html"}),
    "export": ("export", {"out": ""}),
}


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
    ) -> None:
        """Jobs run on the `project`'s store, and their forms begin with its files. `job` is the last that ran."""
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
        self.project, self.job = project or Project(self.session.store.name), job
        self._asked_from: BaseScreen | None = None  # The screen that waits for the job's result.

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
                if self._start and self.review.served is None and self.review.work.is_whole_queue:
                    await self.go_to("home")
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
        running = self.job is not None and self.job.status is None
        left_out = {"result"} if running else {"stop"} if self.job else {"stop", "result"}
        choices += [
            Choice(name, about, partial(self.take, name)) for name, about in _JOBS.items() if name not in left_out
        ]
        await self.open(Picker("Command", choices, "Not here. `evaldocket --help` lists every command."))

    async def take(self, action: str) -> None:
        """Do one of `_JOBS`. Most open their form."""
        from evaldocket.tui.screens import forms

        if action == "palette":
            await self.do_palette()
        elif action == "stop" and self.job:
            self.job.stop()
            self.job_changed()
        elif action == "result" and self.job:
            text = f"$ {self.job.command}\n\n{self.job.output}"
            await self.open(Reader(self.job.state, lambda width: wrap([(text, "plain")], width)))
        elif action == "reviewer":
            self.front.ask("Review as", "", self._switch_reviewer)
        elif action == "import":
            found = [Choice(str(path), "", partial(self._import, path)) for path in forms.files_to_import()]
            other = partial(self.front.ask, "File", "", lambda text: self._import(Path(text.strip()).expanduser()))
            await self.open(Picker("Import", [*found, Choice("(another file)", "Type its path", other)]))
        else:
            command, given = _PRESETS.get(action, (action, {}))
            await self.open(forms.FormScreen(command, self.project.defaults_for(command) | given))

    async def _import(self, file: Path) -> None:
        from evaldocket.tui.screens.forms import ImportScreen

        await self.open(ImportScreen(file, self.project.defaults_for("import")))

    def _switch_reviewer(self, name: str) -> None:
        if not name.strip():
            raise DocketError("Type the name that the votes should carry, or press esc.")
        self._refuse_while_running()
        self._close(name.strip())

    def start_job(self, words: list[str]) -> None:
        from evaldocket.tui.jobs import Job

        self._refuse_while_running()
        changed = lambda: self.post_message(_JobChanged())  # noqa: E731
        width = min(self.size.width, 100) - 4
        self.job = Job(words, store=self.project.store, reviewer=self.session.reviewer, width=width, changed=changed)
        self._asked_from = self.front
        self.front.redraw_frame()

    def job_changed(self) -> None:
        self.front.redraw_frame()
        if self.tab == "home" and self.front in self._tabs.values():
            self._asked_from = self.front
            self.front.enter()

    @on(_JobChanged)
    async def _follow_job(self) -> None:
        """A result opens by itself only on the screen that waits for it. Elsewhere it could take a vote's key."""
        self.front.redraw_frame()
        if self.job is None or self.job.status is None or self._asked_from is None:
            return
        asked_from, self._asked_from = self._asked_from, None
        if self.session.is_scratch and Path(self.project.store).exists():
            self._close(self.session.reviewer)  # The job has made the store, and the app opens again on that.
        elif self.front is asked_from:
            if self.tab == "home":
                self._tabs["home"].enter()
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


def run_app(
    docket: Docket,
    reviewer: str,
    files: dict[str, PathName | None],
    screen: str,
    filter: str,
    order: str,
    *,
    practice: bool,
    unseal: str | None,
    python: str | None,
) -> int:
    """Run it until the user quits, and give the exit status. `files` are the rubric and the target that were named."""
    found, theme, job = find_project(), keys.apply_settings(), None
    named: dict[str, Any] = {name: os.fspath(file) for name, file in files.items() if file}
    project = replace(found, store=docket.location or "", **named)
    while True:
        with ExitStack() as stack:
            opened = partial(docket.review_session, reviewer=reviewer, unseal=unseal, python=python, **named)
            try:
                session = stack.enter_context(opened())
            except NoStoreError:
                if project.store != found.store or "://" in found.store:  # More likely a slip than a new project.
                    raise
                # An empty store stands in, so that opening the app in the wrong folder leaves nothing there.
                folder = stack.enter_context(TemporaryDirectory())
                scratch = stack.enter_context(Docket.open(Path(folder, "empty.db"), create=True))
                session = stack.enter_context(scratch.review_session(reviewer=reviewer))
                session.is_scratch = True
            chosen = session.checked(Filter.parse(filter))
            work = ReviewQueue(session, chosen if screen == "review" else None, practice=practice, order=order)
            app = DocketApp(work, (screen, chosen), theme, project=project, job=job)
            again_as, job = app.run(), app.job
        if again_as is None:
            if job:
                job.wait()
            return app.return_code or 0
        reviewer, screen = again_as, "home" if session.is_scratch else screen
