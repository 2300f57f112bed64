"""One case, opened from a list, with its whole history."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from evaldocket.reviewing.answering import Answering, Case, Served
from evaldocket.tui.screens.correcting import GoldScreen
from evaldocket.tui.widgets.pane import Pane
from evaldocket.views.case import history_lines
from evaldocket.views.lines import Line
from evaldocket.views.showing.blocks import Side
from evaldocket.views.showing.exhibit import Exhibit, answer_side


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
        if self.served is None:
            return ""
        sight = self.sight_of(self.served)
        return self.reviewer if sight.sides and not sight.judged else f"{self.served.case.run} · {self.reviewer}"

    def place(self) -> str:
        assert self.served
        questions = self.served.case.questions
        return f"{questions.index(self.served.question) + 1}/{len(questions)} " if len(questions) > 1 else ""

    def show(self, served: Served | None) -> None:
        super().show(served)
        if served and all(spread.pane is not self.panes[2] for spread in self.spreads):
            lines = partial(history_lines, served.case, self.reviewer, first=served.question, shown=False)
            self.panes[2].show("History", lines)

    def arranged(self, served: Served, shown: Exhibit) -> list[tuple[Pane, Side]]:
        """Beside a twin's output, the input goes where the history was."""
        usual, sight = super().arranged(served, shown), self.sight_of(served)
        if not self._twin or sight.sides:
            return usual
        (_, asked), (_, after) = usual
        before = replace(answer_side(self._twin, replace(sight, unveiled=False)), title=f"Before · {self._twin.run}")
        after.title = after.title.replace("Output", f"After · {served.case.run}")
        return list(zip(self.panes, (before, after, asked), strict=True))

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
            for spread in self.spreads:
                holding = (n for n, block in enumerate(spread.blocks) if sought in block.text.casefold())
                if (found := next(holding, None)) is not None:
                    spread.fold([found], folded=False)
                    spread.draw(found)
                    spread.pane.seek(partial(_holds, sought))

    def _ask(self, served: Served) -> None:
        self.show(served)
        if self.work.given_away(served.case):
            self.look()


def _holds(sought: str, line: Line) -> bool:
    return any(sought in text.casefold() for text, _ in line)
