"""What the screens of figures share: a page that is measured in the background, a filter and a slice."""

import math
from collections.abc import Callable
from functools import partial
from time import monotonic

from textual.app import ComposeResult

from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Page
from evaldocket.tui.screens.base import BaseScreen, Choice, Picker
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.widgets import Report


class FiguresScreen(BaseScreen):
    """A page of figures that is measured in the background, whose rows open their cases."""

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__()
        self.report = Report()
        self.report.show(lambda page: page.say("Counting…", "dim"))
        self.session, self.filter = session, chosen
        self.by: str | None = None
        self._rests_until = 0.0

    @property
    def scrolled(self) -> Report:
        return self.report

    def body(self) -> ComposeResult:
        yield self.report

    def summary(self) -> str:
        return str(self.filter)

    def figures(self) -> Callable[[Page], None]:
        """Work the figures out, and give what draws them. It runs in the background, so it may import NumPy."""
        raise NotImplementedError

    def measure(self, *, keep_place: bool = False) -> None:
        self.tell("Counting…", "dim")
        self._count(partial(self.show, keep_place=keep_place))

    def catch_up(self) -> bool:
        """It rests ten times as long as it worked, to leave the machine to the watch."""
        if is_rested := monotonic() > self._rests_until:
            self._count(partial(self.report.show, keep_place=True))
        return is_rested

    def _count(self, show: Callable[[Callable[[Page], None]], None]) -> None:
        started, self._rests_until = monotonic(), math.inf

        def counted(draw: Callable[[Page], None]) -> None:
            self._rests_until = monotonic() + 10 * (monotonic() - started)
            show(draw)

        self.in_background(self._figures_or_why_not, counted)

    def _figures_or_why_not(self) -> Callable[[Page], None]:
        try:
            if unknown := self.session.unknown_values(self.filter):
                raise DocketError(" ".join(unknown))
            return self.figures()
        except DocketError as error:
            return partial(Page.say, text=str(error), role="warning")

    def show(self, draw: Callable[[Page], None], *, keep_place: bool) -> None:
        self.report.show(draw, keep_place=keep_place)
        if self.by and not keep_place:
            self.report.go_to("By ")
        self.tell("")

    async def do_close(self) -> None:
        await self.docket.go_back()

    def enter(self) -> None:
        self.measure(keep_place=True)

    def leave(self) -> None:
        self.cancel()  # It counts afresh when it comes back.

    def do_left(self) -> None:
        self.report.sideways(-1)

    def do_right(self) -> None:
        self.report.sideways(1)

    async def do_open(self) -> None:
        if self.report.link:
            await self.docket.open(CasesScreen(self.session, Filter.parse(self.report.link.filter)))

    async def do_work(self) -> None:
        if self.report.link:
            await self.docket.review_only(self.report.link.filter)

    def do_filter(self) -> None:
        self.ask("Count only", str(self.filter), lambda text: self._narrow(self.session.parsed(text)))

    def slices(self) -> list[str]:
        return self.session.slices()

    async def do_by(self) -> None:
        names = self.slices()
        choices = [Choice(name, "failure type" * (name == "code"), partial(self._slice_by, name)) for name in names]
        await self.docket.open(Picker("Slice by", choices))

    async def do_run(self) -> None:
        names, rest = self.session.runs(), self.filter.without("run")
        choices = [
            Choice(name or "(all)", "", partial(self._narrow, rest.plus("run", name))) for name in [*names, None]
        ]
        await self.docket.open(Picker("Run", choices))

    def _slice_by(self, name: str) -> None:
        self.by = name
        self.measure()

    def _narrow(self, chosen: Filter) -> None:
        self.filter = self.session.checked(chosen)
        self.redraw_frame()
        self.measure()
