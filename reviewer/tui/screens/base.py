"""What every screen has (a header, a status line, a prompt and a footer), and the two dialogs."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from inspect import isawaitable
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from rich.cells import cell_len
from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen

from evaldocket.review.review_session import CancellableQuery, ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.sanitize import one_line
from evaldocket.text import Line, clip, fit, flow, width_of, wrap
from evaldocket.tui import keys
from evaldocket.tui.tabs import TabCounts, tab_bar
from evaldocket.tui.widgets import Lines, Pane, Prompt, Rows, ScrollingWidget

if TYPE_CHECKING:
    from evaldocket.tui.jobs import Job

_ONE_LINE = 124  # Columns for the tabs and the summary. It is fixed, so that a new count never moves the case.
T = TypeVar("T")
Done: TypeAlias = Awaitable[None] | None


class Host(Protocol):
    """What a screen may ask of the app."""

    tab: str
    session: ReviewSession
    counts: TabCounts
    job: "Job | None"

    async def open(self, screen: "BaseScreen") -> None: ...
    async def go_back(self) -> bool: ...
    async def go_to(self, tab: str) -> None: ...
    async def review_only(self, chosen: str) -> None: ...
    async def read_on(self) -> None: ...
    async def take(self, action: str) -> None: ...
    def start_job(self, words: list[str]) -> None: ...
    def job_changed(self) -> None: ...


class BaseScreen(Screen[None]):
    """A screen with a header, a status line, a prompt and a footer.

    An action of `keys.ACTIONS` is the method `do_NAME`, on the screen or else on the app.
    """

    AUTO_FOCUS = ""
    FOOTER: ClassVar[tuple[str, ...]] = ()
    ALWAYS: ClassVar[tuple[str, ...]] = ("help", "quit")  # These keep their place however narrow the footer is.
    HINTS: ClassVar[Mapping[str, str]] = {}  # Shorter or more exact words for an action on this screen.
    ABOUT: ClassVar[str] = ""

    def __init__(self) -> None:
        super().__init__()
        self.header, self.status, self.footer = Lines("header"), Lines("status"), Lines("footer")
        self.prompt = Prompt()
        self._submit: Callable[[str], Done] | None = None
        self._completions: Sequence[str] = ()
        self._jobs = dict[str, CancellableQuery]()

    @property
    def docket(self) -> Host:
        return cast(Host, self.app)

    @property
    def is_tab(self) -> bool:
        return self.app.is_screen_installed(self)

    @property
    def scrolled(self) -> ScrollingWidget:
        """The widget that the up and down keys move."""
        raise NotImplementedError

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def summary(self) -> str:
        """The right-hand side of the header."""
        return ""

    def footer_actions(self) -> tuple[str, ...]:
        return self.FOOTER

    def hint_of(self, action: str) -> str:
        return self.HINTS.get(action, keys.ACTIONS[action].hint)

    def prompt_hints(self) -> list[tuple[str, str]]:
        return [("enter", "done"), ("esc", "cancel")]

    def turn_to(self, view: str) -> None:
        """A tab is about to be entered by this action. One with several views has an action for each."""

    def enter(self) -> None:
        """The screen has come to the front, and the store may have changed meanwhile."""

    def catch_up(self) -> bool:
        """A watch has stored something. It must not move what is being read. False to be asked again later."""
        return True

    def leave(self) -> None:
        """Another tab is about to take its place."""

    def compose(self) -> ComposeResult:
        yield self.header
        with Vertical(id="body"):
            yield from self.body()
        yield from (self.status, self.prompt, self.footer)
        self.tell("")
        self.redraw_frame()

    def redraw_frame(self) -> None:
        """Whatever changes a screen's summary may have changed the tabs' counts too."""
        self.redraw_header()
        self.footer.show(self._footer_lines)
        self.docket.counts.recount()

    def redraw_header(self) -> None:
        self.header.show(self._header_lines)

    def tell(self, message: str | Line, role: str = "plain", *, lines: int = 1) -> None:
        pieces = [(message, role)] if isinstance(message, str) else message
        self.status.show(lambda width: clip(wrap(pieces, width), 4 if role == "error" else lines, width))

    def ask(self, label: str, text: str, submit: Callable[[str], Done], completions: Sequence[str] = ()) -> None:
        """Open the prompt. If `submit` refuses what is typed, it stays open with the text."""
        self._submit, self._completions = submit, completions
        self.prompt.open(label, text)
        self._complete(take=False)
        self.redraw_frame()

    def in_background(
        self, work: Callable[[], T], then: Callable[[T], None], kind: str = "", *, writes: bool = False
    ) -> None:
        """Do slow work off the keys' path. Of each kind, only the latest job's result is used.

        An earlier one is cancelled, unless it `writes`.
        """
        self.cancel(kind)
        self._jobs[kind] = job = CancellableQuery()

        def finish(step: Callable[[], None]) -> None:
            if not job.cancelled:
                step()

        def run() -> None:
            try:
                self.call_later(finish, partial(then, work() if writes else job.run(work)))
            except DocketError as error:
                self.call_later(finish, partial(self.tell, str(error), "error"))

        self.run_worker(run, thread=True)

    def cancel(self, kind: str = "") -> None:
        if kind in self._jobs:
            self._jobs.pop(kind).cancel()

    def on_screen_resume(self, event: events.ScreenResume) -> None:
        if not self.stack_updates:  # The first time, its widgets have only just been styled.
            event.refresh_styles = False

    def on_unmount(self) -> None:
        for kind in list(self._jobs):
            self.cancel(kind)

    def handler(self, action: str) -> Callable[..., Done] | None:
        if action in keys.TABS:
            return partial(self.docket.go_to, action)
        return getattr(self, f"do_{action}", None) or getattr(self.docket, f"do_{action}", None)

    def decides(self, event: events.Key) -> bool:
        """Whether this key may save or take back an answer."""
        if self._submit:
            return event.key == "enter"
        action, _ = keys.action_for(event.key, event.character) or ("", 0)
        return action in keys.DECIDING

    async def press(self, event: events.Key | events.Paste) -> None:
        if self._submit:
            await self.typed(event)
        elif isinstance(event, events.Key):
            action, place = keys.action_for(event.key, event.character) or ("", 0)
            if action and (handler := self.handler(action)):
                await settled(handler(place % 10) if action == "answer" else handler())

    async def typed(self, event: events.Key | events.Paste) -> None:
        key, submit = event.key if isinstance(event, events.Key) else "", self._submit
        if key not in ("enter", "escape", "ctrl+c"):
            await self.prompt.edit(event)
            self._complete(take=key == "tab")
            return
        self._submit = None
        try:
            if submit and key == "enter":
                await settled(submit(self.prompt.text))
        except DocketError:
            self._submit = submit
            raise
        if self._submit is None and self.is_attached:
            self.prompt.close()
            self.redraw_frame()

    def _complete(self, *, take: bool) -> None:
        if self._completions:
            *before, word = self.prompt.typed.lower().split(" ")
            fitting = [each for each in self._completions if each.startswith(word) and each not in before]
            if take and fitting:
                self.prompt.replace(" ".join([*before, fitting[0], ""]))
                self._complete(take=False)
            else:
                self.tell(f"tab: {'  '.join(fitting[:30])}" if fitting else "", "dim")

    def do_up(self) -> None:
        self.scrolled.move(-1)

    def do_down(self) -> None:
        self.scrolled.move(1)

    def do_page_up(self) -> None:
        self.scrolled.move(-max(self.scrolled.size.height - 2, 2))

    def do_page_down(self) -> None:
        self.scrolled.move(max(self.scrolled.size.height - 2, 2))

    def do_top(self) -> None:
        self.scrolled.jump(end=False)

    def do_bottom(self) -> None:
        self.scrolled.jump(end=True)

    def _header_lines(self, width: int) -> Iterator[Line]:
        """The summary has a line of its own where it would be cut short beside the tabs."""
        line = tab_bar(self.docket.tab, self.docket.counts.waiting, width)
        if width < _ONE_LINE:
            yield line
            line = []
        job = self.docket.job
        summary = " · ".join(filter(None, [job.state if job and job.status is None else "", self.summary()]))
        yield [*line, (" " + fit(summary, width - width_of(line) - 2, right=True), "plain")]

    def _footer_lines(self, width: int) -> Iterator[Line]:
        def hint(key: str, words: str) -> Line:
            return [(key, "heading"), (f" {words}", "plain")]

        if self._submit:
            yield next(flow([hint(*each) for each in self.prompt_hints()], width))
            return
        bound = filter(keys.keys_of, self.footer_actions())
        hints = [hint(keys.shown(name), self.hint_of(name)) for name in bound]
        jobs = keys.JOBS_OF.get(self.docket.tab, ())[:2] if self.is_tab and self.docket.tab != "review" else ()
        if jobs and keys.keys_of("palette"):
            hints.insert(3, hint(keys.shown("palette"), ", ".join(jobs) + "…"))
        last = [hint(keys.shown(name), name) for name in self.ALWAYS]
        always = next(flow(last, width))
        yield next(flow(hints, width - width_of(always))) + always


async def settled(result: Done) -> None:
    if isawaitable(result):
        await result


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
    """A dialog with a list to choose from. Typing narrows the list, and Enter takes the choice under the cursor."""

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
