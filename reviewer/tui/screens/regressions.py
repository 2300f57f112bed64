"""The confirmed regressions, each with its last result. They are run and retired here."""

import time
from collections.abc import Iterator

from textual import events

from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.shrink import review
from evaldocket.shrink.regress import FAILING, FIXED, FLAKY, NEW_FAILURE
from evaldocket.shrink.review import Confirmed
from evaldocket.text import Line, clip, fit, plural, wrap
from evaldocket.tui import keys
from evaldocket.tui.documents import response_lines
from evaldocket.tui.screens.listed import ListedScreen
from evaldocket.tui.shrink_text import diff_lines
from evaldocket.tui.widgets import Rows

_NONE = "No regressions yet. Go back, and confirm a shrink: it then becomes one."
_ROLES = {FIXED: "good", FAILING: "error", FLAKY: "error", NEW_FAILURE: "error"}
_STATE_WIDTH = 15


class RegressionsScreen(ListedScreen):
    """A row for each regression, over the input and the failing output of the one under the cursor."""

    FOOTER = ("replay", "untag", "undo", "pane", "close")
    ABOUT = (
        "A regression is a confirmed shrink, kept as a test. Running them opens the form of `regress`. A retired one "
        "is no longer run or exported, and can be brought back."
    )

    def __init__(self, session: ReviewSession) -> None:
        self.session = session
        self._list = Rows[Confirmed](self._draw, "regressions", moved=self._show_case)
        super().__init__(self._list)
        self._changed: list[Confirmed] = []  # Each as it was before it was retired or brought back.

    @property
    def HINTS(self) -> dict[str, str]:  # type: ignore[override]
        retired = self._list.current and self._list.current.retired
        return {"replay": "run all", "untag": "bring back" if retired else "retire", "close": "shrinks"}

    def enter(self) -> None:
        place = self._list.cursor
        self._list.show(review.confirmed(self.session.store), _NONE)
        self._list.move(place)

    job_ended = enter

    def summary(self) -> str:
        kept = [each for each in self._list.items if not each.retired]
        fixed = sum(each.step.last_result is not None and each.step.last_result.status == FIXED for each in kept)
        return f"{plural(len(kept), 'regression')} · {fixed:,} fixed"

    def decides(self, event: events.Key) -> bool:
        return super().decides(event) or event.character in keys.keys_of("untag")

    def question_lines(self, width: int) -> Iterator[Line]:
        if (case := self._list.current) is None:
            return
        who = f" · {'retired' if case.retired else 'confirmed'} by {case.decision.reviewer}"
        yield from clip(wrap([(case.decision.explanation, "strong"), (who, "dim")], width), 2, width)
        said = "It has not been run."
        if last := case.step.last_result:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(last.time))
            said = f"Last run on {last.target}, {when}: {last.verdict}."
        yield from clip(wrap([(said, "plain")], width), 2, width)

    async def do_replay(self) -> None:
        if all(each.retired for each in self._list.items):
            raise DocketError("There is no regression to run.")
        await self.docket.take("regress")

    def do_untag(self) -> None:
        if case := self._list.current:
            self._set_retired(case, not case.retired)
            self._changed.append(case)

    def do_undo(self) -> None:
        if not self._changed:
            raise DocketError("Nothing to undo.")
        self._set_retired(self._changed[-1], self._changed[-1].retired)
        self._changed.pop()

    async def do_close(self) -> None:
        await self.docket.go_back()

    def _set_retired(self, case: Confirmed, retired: bool) -> None:
        review.set_retired(self.session.store, self.session.reviewer, case.id, retired)
        self.enter()
        self.tell(
            f"{'Retired' if retired else 'Brought back'} {case.id}. If you keep a file of them, export it again.",
            lines=2,
        )

    def _draw(self, case: Confirmed, width: int) -> Line:
        last = case.step.last_result
        state = "retired" if case.retired else last.status if last else "not run yet"
        code = fit(str(case.shrink.failure), min(width // 3, 40))
        about = fit(f"{code} {case.decision.explanation}", width - _STATE_WIDTH)
        return [(fit(state, _STATE_WIDTH), _ROLES.get(state, "dim")), (about, "dim" if case.retired else "plain")]

    def _show_case(self) -> None:
        step = self._list.current.step if self._list.current else None
        shown = step.shown if step else None
        self.panes[0].show("Input", lambda width: diff_lines(step.input, step.input, width) if step else ())
        self.panes[1].show(
            "Output, when it failed", lambda width: response_lines(shown.output, width, [], raw=False) if shown else ()
        )
        self.redraw_question()
        self.redraw_frame()
