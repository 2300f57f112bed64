"""The Cases screen, which lists every output, and one case opened from it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from time import monotonic

from textual.app import ComposeResult

from evaldocket.review.answers import Case, ReviewQueue, Served
from evaldocket.review.blocks import Side
from evaldocket.review.case_text import history_lines, spoken
from evaldocket.review.cases import HIDDEN, PAGE, Listed, Listing
from evaldocket.review.layout import CaseLayout, answer_side
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.filters import KEYS, STATES, Filter
from evaldocket.text import Line, fit, plural
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.screens.question import GoldScreen
from evaldocket.tui.widgets import Lines, Pane, Rows


class CaseScreen(GoldScreen):
    """One case, opened from a list, with its whole history."""

    FOOTER = ("close", "right", "next", "note", "reveal", "undo", "pane", "zoom", "raw", "details", "copy")
    HINTS = {"right": "question", "next": "next case"}
    ABOUT = "A case with all of its questions and history. A digit casts your vote, or changes it."

    def __init__(self, work: ReviewQueue, step: Callable[[int], int], below: Callable[[], list[int]] = list) -> None:
        """`step` moves the list's cursor and gives the output that it is then on. `below` gives the next, if known."""
        super().__init__(work)
        self._step, self._below = step, below
        self._twin: Case | None = None
        self.panes.append(Pane("history"))

    def enter(self) -> None:
        self._open(0)

    def summary(self) -> str:
        if self.served is None:
            return ""
        visibility = self.visibility_of(self.served)
        return (
            self.reviewer if visibility.sides and not visibility.judged else f"{self.served.case.run} · {self.reviewer}"
        )

    def place(self) -> str:
        assert self.served
        questions = self.served.case.questions
        return f"{questions.index(self.served.question) + 1}/{len(questions)} " if len(questions) > 1 else ""

    def show(self, served: Served | None) -> None:
        super().show(served)
        if served and all(side_view.pane is not self.panes[2] for side_view in self.side_views):
            lines = partial(history_lines, served.case, self.reviewer, first=served.question, shown=False)
            self.panes[2].show("History", lines)

    def arranged(self, served: Served, shown: CaseLayout) -> list[tuple[Pane, Side]]:
        """Beside a twin's output, the input goes where the history was."""
        usual, visibility = super().arranged(served, shown), self.visibility_of(served)
        if not self._twin or visibility.sides:
            return usual
        (_, asked), (_, after) = usual
        before = replace(
            answer_side(self._twin, replace(visibility, revealed=False)), title=f"Before · {self._twin.run}"
        )
        after.title = after.title.replace("Output", f"After · {served.case.run}")
        return list(zip(self.panes, (before, after, asked), strict=True))

    def upcoming(self) -> Callable[[], Iterable[int]]:
        return self._below().copy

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
            for side_view in self.side_views:
                holding = (n for n, block in enumerate(side_view.blocks) if sought in block.text.casefold())
                if (found := next(holding, None)) is not None:
                    side_view.fold([found], folded=False)
                    side_view.draw(found)
                    side_view.pane.seek(partial(_holds, sought))

    def _ask(self, served: Served) -> None:
        self.show(served)
        if self.work.given_away(served.case):
            self.look()


def _holds(sought: str, line: Line) -> bool:
    return any(sought in text.casefold() for text, _ in line)


FILTER_HELP = (
    f"A filter is words that must all hold; - negates one. key:value takes {', '.join(KEYS[:-1])} or any slice. "
    f'is: takes {", ".join(STATES)}. Other words search the text: "two words" for a phrase, refund* for a beginning.'
)


class CasesScreen(BaseScreen):
    """The list of every output under a filter."""

    FOOTER = ("open", "filter", "reveal", "work", "close")
    HINTS = {"close": "back"}
    ABOUT = f"Every output. {HIDDEN} is a grade or label hidden until you vote; ↳ is inherited.\n\n{FILTER_HELP}"

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__()
        self._session, self.filter = session, chosen
        self._listing: Listing | None = None
        self._count: int | None = None
        self._revealed, self._rests_until = False, 0.0
        self._rows = Rows[Listed](self._draw)
        self._columns = Lines()

    @property
    def scrolled(self) -> Rows[Listed]:
        return self._rows

    def body(self) -> ComposeResult:
        yield from (self._columns, self._rows)

    def summary(self) -> str:
        return " · ".join(
            filter(None, ["" if self._count is None else plural(self._count, "output"), str(self.filter)])
        )

    def enter(self) -> None:
        if self._listing is None:
            self._narrow(str(self.filter))
            return
        near = slice(max(self._rows.cursor - 2 * PAGE, 0), self._rows.cursor + 2 * PAGE)
        self._listing.revealed = self._revealed
        self._rows.items[near] = self._listing.load([row.id for row in self._rows.items[near]])
        self._rows.refresh()

    def catch_up(self) -> bool:
        """New outputs come at the end of the list, so the cursor stays where it is."""
        if (listing := self._listing) is None or self._count is None or monotonic() < self._rests_until:
            return False
        started = monotonic()

        def counted(found: tuple[int, int | None]) -> None:
            self._rests_until = monotonic() + 10 * (monotonic() - started)
            if found[0] != self._count:
                self._count = found[0]
                self._rows.move(0) if self._rows.items else self._rows.jump(end=False)
                self.redraw_header()

        self._rests_until = started + 60
        self.in_background(listing.count, counted)
        return True

    def do_filter(self) -> None:
        self.tell("For example: is:failure -code:PARSE_ERROR origin:production refund", "dim")
        self.ask("Filter", str(self.filter), self._narrow)

    def do_reveal(self) -> None:
        self._revealed = not self._revealed
        self.tell("Grades and labels are shown, so your votes on these cases will not be blind." * self._revealed)
        self.enter()

    async def do_work(self) -> None:
        await self.docket.review_only(str(self.filter))

    async def do_open(self) -> None:
        if self._rows.current:
            await self.docket.open(CaseScreen(ReviewQueue(self._session, self.filter), self._step, self._below))

    async def do_close(self) -> None:
        if not await self.docket.go_back():
            self._narrow("")

    def _step(self, rows: int) -> int:
        self._rows.move(rows)
        return self._rows.items[self._rows.cursor].id

    def _below(self) -> list[int]:
        return [row.id for row in self._rows.items[self._rows.cursor + 1 : self._rows.cursor + 2]]

    def _narrow(self, text: str) -> None:
        listing = self._listing = Listing(self._session, self._session.parsed(text), revealed=self._revealed)
        self.cancel()  # The last filter's count would slow this one's page.
        why = " ".join(self._session.unknown_values(listing.filter)) or "Nothing matches."
        self.filter, self._count = listing.filter, None
        heads = Listed(
            0, "id", "run", "findings", "is it real?" if listing.about_findings else "label", "grade", "input"
        )
        self._columns.show(
            lambda width: [[(" " + "".join(text for text, _ in self._draw(heads, width - 1)), "heading")]]
        )
        change = f"{why} Press {keys.shown('filter')} to change the filter."
        self._rows.page(listing.beside, change if text else "No outputs yet. Add some with `evaldocket import FILE`.")
        self.tell("")
        self.redraw_frame()
        self.in_background(listing.count, self._show_count)

    def _show_count(self, counted: tuple[int, int | None]) -> None:
        self._count, sealed = counted
        if sealed:
            self.tell(
                f"The holdout is sealed: {sealed:,} more match there. {keys.shown('work')} labels them too.", "dim"
            )
        elif sealed == 0:
            self.tell("The holdout is sealed, and is not listed.", "dim")
        self.redraw_frame()

    def _draw(self, row: Listed, width: int) -> Line:
        wide, label = width >= 110, "↳" * row.inherited + spoken(row.label)
        cells = [(row.name, 18 if wide else 12, "strong"), *([(row.run, 14, "dim")] if wide else [])]
        cells.append((row.codes, 30 if wide else 19, "mark"))
        if self._listing and self._listing.about_findings:  # A finding has no grade, and longer answers.
            cells.append((label, 25 if wide else 14, "plain"))
        else:
            cells += [(label, 12 if wide else 6, "plain"), (row.grade, 12 if wide else 7, "plain")]
        line = [(fit(text, size) + " ", role) for text, size, role in cells]
        return [*line, (fit(row.gist, width - sum(size + 1 for _, size, _ in cells)), "dim")]
