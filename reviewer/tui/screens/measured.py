"""What the screens of figures have in common: a page whose rows lead to their cases."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.store.groups import catalog
from evaldocket.store.groups.slicing import slice_names, unknown_values
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.widgets.page import Report
from evaldocket.views.lines import Page

if TYPE_CHECKING:
    from evaldocket.tui.app import DocketApp


class FiguresScreen(BaseScreen):
    @classmethod
    def tab(cls, app: "DocketApp", chosen: Filter) -> BaseScreen:
        return cls(chosen)

    def __init__(self, chosen: Filter | None = None) -> None:
        super().__init__()
        self.report = Report()
        self.report.show(lambda page: page.say("Counting…", "dim"))
        self.filter = chosen or Filter()
        self.by: str | None = None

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
        self.in_background(self._figures_or_why_not, partial(self.show, keep_place=keep_place))

    def _figures_or_why_not(self) -> Callable[[Page], None]:
        try:
            with self.docket.store.read() as db:
                if unknown := unknown_values(db, self.filter):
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

    def do_left(self) -> None:
        self.report.sideways(-1)

    def do_right(self) -> None:
        self.report.sideways(1)

    async def do_open(self) -> None:
        if self.report.link:
            await self.docket.open(CasesScreen(Filter.parse(self.report.link.filter)))

    async def do_work(self) -> None:
        if self.report.link:
            await self.docket.review_only(self.report.link.filter)

    def do_filter(self) -> None:
        self.ask("Count only", str(self.filter), lambda text: self._narrow(Filter.parse(text)))

    async def do_by(self) -> None:
        with self.docket.store.read() as db:
            names = dict.fromkeys([*slice_names(db), *counts.BUILT_IN_SLICES])
        choices = [Choice(name, "failure type" * (name == "code"), partial(self._slice_by, name)) for name in names]
        await self.docket.open(Picker("Slice by", choices))

    async def do_run(self) -> None:
        with self.docket.store.read() as db:
            names = [run.name for run in catalog.list_runs(db)]
        rest = self.filter.without("run")
        choices = [
            Choice(name or "(all)", "", partial(self._narrow, rest.plus("run", name))) for name in [*names, None]
        ]
        await self.docket.open(Picker("Run", choices))

    def _slice_by(self, name: str) -> None:
        self.by = name
        self.measure()

    def _narrow(self, chosen: Filter) -> None:
        with self.docket.store.read() as db:
            self.filter = Selection(db, chosen).filter
        self.redraw_frame()
        self.measure()
