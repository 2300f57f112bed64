"""Settling split votes, one ruling at a time."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from evaldocket.review import case_text as words
from evaldocket.review.answers import Question, ReviewQueue, Served
from evaldocket.review.disputes import DisputeQueue, Ruling
from evaldocket.review.review_session import ReviewSession, StoreError
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Line, wrap
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Done
from evaldocket.tui.screens.question import QuestionScreen
from evaldocket.tui.widgets import Pane


class DisputesScreen(QuestionScreen):
    """One dispute at a time, with the votes and grades on it."""

    FOOTER = ("next", "undo", "reveal", "more", "filter", "tag", "pane", "zoom", "raw", "details")
    UNSURE = "unclear question"
    HINTS = {"next": "skip", "reveal": "names", "more": "vs grader"}
    ABOUT = (
        "Split votes and “can't tell”. A digit and a reason make a ruling, which becomes the label; you may also "
        "rule that the question itself is unclear. A later vote against a ruling brings the case back here."
    )

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__(ReviewQueue(session, chosen))
        self.panes.append(Pane("history"))
        self._names = self._against_grader = False
        self._left: int | None = None
        self._undone: list[Ruling] = []

    @property
    def _settling(self) -> DisputeQueue:
        return DisputeQueue(self.work, self._against_grader)

    def handler(self, action: str) -> Callable[..., Done] | None:
        return None if action in ("note", "reason") else super().handler(action)

    def enter(self) -> None:
        self._go(self.served, 0)

    def summary(self) -> str:
        left = "" if self._left is None else f"{self._left:,} to settle"
        return " · ".join(filter(None, [left, "with grader" * self._against_grader, str(self.work.filter)]))

    def show(self, served: Served | None) -> None:
        super().show(served)
        if served:
            title = (
                "Reopened by a later vote"
                if served.question.ruling and served.question.disputed
                else "Votes and grades"
            )
            self.panes[2].show(title, partial(words.dispute_lines, served.question, self.reviewer, names=self._names))
            return
        more = f"{keys.shown('more')} adds the labels that contradict the grader." * (not self._against_grader)
        none = "No dispute is open. Split votes and “can't tell” come here; `overlap` in a rubric gets second votes."
        for pane, title, text in zip(self.panes, ("Done", "Next", ""), (none, more, ""), strict=True):
            pane.show(title, partial(wrap, [(text, "plain")]))

    def upcoming(self) -> Callable[[], Iterable[int]]:
        after = partial(self._settling.beside, self.served, 1)
        return lambda: [found.case.id] if (found := after()) else []

    def chosen(self, question: Question) -> str | None:
        return None

    def history_lines(self, served: Served, width: int) -> Iterator[Line]:
        return words.dispute_lines(served.question, self.reviewer, width, names=self._names)

    def answer(self, verdict: str | None) -> None:
        assert self.served
        verdict = None if verdict == CANT_TELL else verdict
        self.ask(
            f"Why {self.called(self.served, verdict or 'unclear')}?", "", partial(self._rule, self.served, verdict)
        )

    def take_back(self) -> None:
        """A digit has only asked for the reason, so there is nothing to undo."""

    def do_undo(self) -> None:
        if undone := self._settling.undo():
            self._undone.append(undone)
            self.show(undone.served)
            self._count()
        self.tell("Undid your ruling." if undone else "Nothing to undo.")

    def do_redo(self) -> None:
        if not self._undone:
            raise DocketError("Nothing to redo.")
        self._rule(*self._undone[-1])
        self._undone.pop()

    async def do_reveal(self) -> None:
        self._names = not self._names
        self.show(self.served)

    def do_more(self) -> None:
        self._against_grader ^= True
        self.enter()

    def do_filter(self) -> None:
        self.ask("Settle only", str(self.work.filter), self._narrow)

    def do_next(self) -> None:
        self._go(self.served, 1)

    def do_previous(self) -> None:
        self._go(self.served, -1)

    do_right, do_defer, do_left = do_next, do_next, do_previous

    def _narrow(self, text: str) -> None:
        self.work = self.work.narrowed(text)
        self._go(None, 1)

    def _rule(self, served: Served, verdict: str | None, reason: str) -> None:
        try:
            saved = self._settling.rule(Ruling(served, verdict, reason))
        except StoreError as error:
            raise StoreError(f"Your ruling was NOT saved; press enter to retry. {error}") from error
        if not saved:
            self.reload()
            self.tell(
                "Somebody ruled on this meanwhile, so yours was NOT saved. Rule again to replace theirs.", "error"
            )
            return
        self.tell(f"✓ Ruled {self.called(served, verdict or 'unclear')} on {served.case.record.id}", "good")
        self._go(served, 1)

    def _go(self, start: Served | None, step: int) -> None:
        self.show(found := self._settling.beside(start, step))
        self._count()
        if found:
            self.look()

    def _count(self) -> None:
        def counted(left: int) -> None:
            self._left = left
            self.redraw_frame()

        self.in_background(self._settling.count, counted)
