"""The Home screen: what is left, where the release stands, and what to do next."""

from collections.abc import Callable
from functools import partial
from itertools import groupby

from evaldocket.review.next_steps import NextStep, next_steps
from evaldocket.text import Page
from evaldocket.tui import keys
from evaldocket.tui.screens.reports import FiguresScreen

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
    HINTS = {"open": "do it"}
    ABOUT = "What is left to do, and where the newest run stands. Nothing on this screen uses up the holdout."

    def summary(self) -> str:
        return f"Home · {self.session.reviewer}"

    def handler(self, action: str) -> Callable[..., object] | None:  # type: ignore[override]
        return None if action in ("filter", "by", "run", "work", "left", "right") else super().handler(action)

    def figures(self) -> Callable[[Page], None]:
        steps = [*next_steps(self.session), *_MORE] if self.session.runs() else _EMPTY
        if job := self.docket.job:
            about = (
                f"{job.state}. Read what it said." if job.status is not None else f"{job.words[0]} is running. Stop it."
            )
            steps = [*steps, NextStep("Last job", about, "plain", "stop" if job.status is None else "result")]
        return partial(_draw, steps)

    async def do_open(self) -> None:
        if link := self.report.link:
            await (self.docket.go_to(link.filter) if link.filter in keys.TABS else self.docket.take(link.filter))


def _draw(steps: list[NextStep], page: Page) -> None:
    for heading, under in groupby(steps, lambda step: step.heading):
        page.heading(heading)
        for step in under:
            page.say(step.text, step.role, step.action or None)
