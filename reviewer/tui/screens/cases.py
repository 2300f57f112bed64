"""Every output, in a list that pages from the store."""

from textual.app import ComposeResult

from evaldocket.reviewing.answering import Answering
from evaldocket.reviewing.browsing import HIDDEN, PAGE, Listed, Listing
from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.filters import KEYS, STATES, Filter
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.screens.case import CaseScreen
from evaldocket.tui.widgets.painted import Lines
from evaldocket.tui.widgets.rows import Rows
from evaldocket.views.case import spoken
from evaldocket.views.lines import Line, fit, plural

FILTER_HELP = (
    f"A filter is words that must all hold; - negates one. key:value takes {', '.join(KEYS[:-1])} or any slice. "
    f'is: takes {", ".join(STATES)}. Other words search the text: "two words" for a phrase, refund* for a beginning.'
)


class CasesScreen(BaseScreen):
    FOOTER = ("open", "filter", "reveal", "work", "close", "palette")
    HINTS = {"close": "back"}
    ABOUT = f"Every output. {HIDDEN} is a grade or label hidden until you vote; ↳ is inherited.\n\n{FILTER_HELP}"

    def __init__(self, sitting: Sitting, chosen: Filter) -> None:
        super().__init__()
        self._sitting, self._filter = sitting, chosen
        self._listing: Listing | None = None
        self._count: int | None = None
        self._revealed = False
        self._rows = Rows[Listed](self._draw)
        self._columns = Lines()

    @property
    def scrolled(self) -> Rows[Listed]:
        return self._rows

    def body(self) -> ComposeResult:
        yield from (self._columns, self._rows)

    def summary(self) -> str:
        return " · ".join(
            filter(None, ["" if self._count is None else plural(self._count, "output"), str(self._filter)])
        )

    def enter(self) -> None:
        if self._listing is None:
            self._narrow(str(self._filter))
            return
        near = slice(max(self._rows.cursor - 2 * PAGE, 0), self._rows.cursor + 2 * PAGE)
        self._listing.revealed = self._revealed
        self._rows.items[near] = self._listing.load([row.id for row in self._rows.items[near]])
        self._rows.refresh()

    def do_filter(self) -> None:
        self.tell("For example: is:failure -code:PARSE_ERROR origin:production refund", "dim")
        self.ask("Filter", str(self._filter), self._narrow)

    def do_reveal(self) -> None:
        self._revealed = not self._revealed
        self.tell("Grades and labels are shown, so your votes on these cases will not be blind." * self._revealed)
        self.enter()

    async def do_work(self) -> None:
        await self.docket.review_only(str(self._filter))

    async def do_open(self) -> None:
        if self._rows.current:
            await self.docket.open(CaseScreen(Answering(self._sitting, self._filter), self._step))

    async def do_close(self) -> None:
        if not await self.docket.go_back():
            self._narrow("")

    def _step(self, rows: int) -> int:
        self._rows.move(rows)
        return self._rows.items[self._rows.cursor].id

    def _narrow(self, text: str) -> None:
        listing = self._listing = Listing(self._sitting, Filter.parse(text), revealed=self._revealed)
        self.call_off()  # The last filter's count would slow this one's page.
        why = " ".join(self._sitting.unknown_values(listing.filter)) or "Nothing matches."
        self._filter, self._count = listing.filter, None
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
