"""One case, opened from a list, with its whole history."""

from collections.abc import Callable
from functools import partial

from evaldocket.reviewing.answering import Answering, Case, Served
from evaldocket.rubrics.values import Json, as_text
from evaldocket.tui.screens.correcting import GoldScreen
from evaldocket.tui.widgets.pane import Pane
from evaldocket.tui.widgets.sides import show_input, show_output
from evaldocket.views.case import history_lines
from evaldocket.views.lines import Line


class CaseScreen(GoldScreen):
    FOOTER = ("close", "right", "next", "note", "reveal", "undo", "pane", "zoom", "raw", "details", "copy")
    HINTS = {"right": "question", "next": "next case"}
    ABOUT = "A case with all of its questions and history. A digit casts your vote, or changes it."

    def __init__(self, work: Answering, step: Callable[[int], int]) -> None:
        """`step` moves the list's cursor and gives the output that it is then on."""
        super().__init__(work)
        self._step = step
        self._twin: Case | None = None
        self.panes.append(Pane("history"))

    def enter(self) -> None:
        self._open(0)

    def summary(self) -> str:
        return f"{self.served.case.run} · {self.reviewer}" if self.served else ""

    def place(self) -> str:
        assert self.served
        questions = self.served.case.questions
        return f"{questions.index(self.served.question) + 1}/{len(questions)} " if len(questions) > 1 else ""

    def show(self, served: Served | None) -> None:
        super().show(served)
        if served and not self._twin:
            lines = partial(history_lines, served.case, self.reviewer, first=served.question, shown=False)
            self.panes[2].show("History", lines)

    def show_case(self, served: Served) -> None:
        """Beside a twin's output, the input goes where the history was."""
        super().show_case(served)
        if self._twin:
            show_output(self.panes[0], self._twin, raw=self.raw, title=f"Before · {self._twin.run}")
            show_input(self.panes[2], served.case)

    def output_title(self, served: Served) -> str:
        return f"After · {served.case.run}" if self._twin else "Output"

    def shown_values(self, served: Served) -> list[tuple[str, Json]]:
        usual = super().shown_values(served)
        return [("earlier output", self._twin.record.output), usual[1], usual[0]] if self._twin else usual

    def move_on(self, served: Served, verdict: str | None, seconds: float) -> None:
        self.reload()

    def gold_changed(self, output_id: int) -> None:
        self._open(0)

    async def do_reveal(self) -> None:
        self.look()

    def do_left(self) -> None:
        self._turn(-1)

    def do_right(self) -> None:
        self._turn(1)

    def do_previous(self) -> None:
        self._open(-1)

    def do_next(self) -> None:
        self._open(1)

    async def do_close(self) -> None:
        await self.docket.go_back()

    def _turn(self, step: int) -> None:
        if self.served:
            case = self.served.case
            self._ask(
                Served(case, case.questions[(case.questions.index(self.served.question) + step) % len(case.questions)])
            )

    def _open(self, step: int) -> None:
        served, self._twin = self.work.open(self._step(step))
        self.tell("")
        self._ask(served)
        for word in self.work.filter.values(None)[:1]:
            sought = word.rstrip("*").casefold().split()[0]
            for pane, value in zip(self.panes, (served.case.record.input, served.case.record.output), strict=False):
                if sought in as_text(value).casefold():
                    pane.seek(partial(_holds, sought))

    def _ask(self, served: Served) -> None:
        self.show(served)
        if self.work.given_away(served.case):
            self.look()


def _holds(sought: str, line: Line) -> bool:
    return any(sought in text.casefold() for text, _ in line)
