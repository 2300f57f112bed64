"""The Home screen: what is left, where the release stands, and what to do next."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from evaldocket.monitor.alerts import ACCEPT, ACKNOWLEDGE, Alert, act
from evaldocket.review.next_steps import NextStep, next_steps
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Page
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Choice, Picker
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.screens.figures import FiguresScreen

_EMPTY = [
    NextStep(
        "Start", "There is no output here yet. Import a file: a spreadsheet, JSON, or a tool's log.", "strong", "import"
    )
]
_MORE = [
    NextStep("More", "Import another file.", "plain", "import"),
    NextStep("More", "Export the labels as a calibration set.", "plain", "calibration set"),
    NextStep("More", "Run your system, grade, shrink, make a packet…", "plain", "palette"),
]


class HomeScreen(FiguresScreen):
    """The next steps, a line each. Enter takes the one under the cursor."""

    FOOTER = ("open", "down", "palette")
    HINTS = {"open": "do it", "defer": "acknowledge"}
    ABOUT = (
        "What is left to do, and where the newest run stands. Nothing on this screen uses up the holdout. An alert "
        "opens its cases. Acknowledged, it is silent at its present level; accepted, that level is the new reference."
    )

    _steps: Sequence[NextStep] = ()

    def summary(self) -> str:
        return f"Home · {self.session.reviewer}"

    def footer_actions(self) -> tuple[str, ...]:
        return (
            ("open", "defer", "accept", "down", "palette") if any(each.alert for each in self._steps) else self.FOOTER
        )

    def handler(self, action: str) -> Callable[..., object] | None:  # type: ignore[override]
        return None if action in ("filter", "by", "run", "work", "left", "right") else super().handler(action)

    def figures(self) -> Callable[[Page], None]:
        steps = [*next_steps(self.session), *_MORE] if self.session.runs() else _EMPTY
        if job := self.docket.job:
            about = (
                f"{job.state}. Read what it said." if job.status is not None else f"{job.words[0]} is running. Stop it."
            )
            steps = [*steps, NextStep("Last job", about, "plain", "stop" if job.status is None else "result")]
        return partial(self._draw, steps)

    def _draw(self, steps: list[NextStep], page: Page) -> None:
        """A line's link is its place among the steps."""
        self._steps = steps
        self.call_later(self.footer.show, self._footer_lines)
        for heading, under in groupby(enumerate(steps), lambda each: each[1].heading):
            page.heading(heading)
            for place, step in under:
                page.say(step.text, step.role, str(place) if step.action else None)

    async def do_open(self) -> None:
        if link := self.report.link:
            step = self._steps[int(link.filter)]
            if step.alert:
                await self.docket.open(CasesScreen(self.session, Filter.parse(step.alert.filter)))
                return
            self.session.grader_shown = step.grader or self.session.grader_shown
            await (self.docket.go_to(step.action) if step.action in keys.TABS else self.docket.take(step.action))

    def do_defer(self) -> None:
        self._act(self._alert(), ACKNOWLEDGE)

    async def do_accept(self) -> None:
        """It asks first, since this cannot be undone."""
        accept = partial(self._act, self._alert(), ACCEPT)
        choices = [Choice("Accept", "Its present level becomes the reference. This cannot be undone.", accept)]
        await self.docket.open(Picker("Accept this alert?", [*choices, Choice("Leave it", "", lambda: None)]))

    def _alert(self) -> Alert:
        if (link := self.report.link) and (alert := self._steps[int(link.filter)].alert):
            return alert
        raise DocketError("This key is for an alert, and the cursor is on none.")

    def _act(self, alert: Alert, what: str) -> None:
        act(self.session.context(), alert, what)
        self.redraw_frame()
        self.measure(keep_place=True)
