"""Every output, in a list that pages from the store."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from evaldocket.rubrics.filters import KEYS, STATES, Filter
from evaldocket.rubrics.inert import one_line
from evaldocket.rubrics.values import Json, dumps, walk
from evaldocket.store.answers.labels import INHERITED
from evaldocket.store.groups import splits
from evaldocket.store.groups.slicing import unknown_values
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.serving import Queue
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.screens.case import CaseScreen
from evaldocket.tui.widgets.painted import Lines
from evaldocket.tui.widgets.rows import Rows
from evaldocket.views.case import spoken
from evaldocket.views.lines import Line, fit, plural

if TYPE_CHECKING:
    from evaldocket.tui.app import DocketApp

_PAGE = 50
_HIDDEN = "•"
FILTER_HELP = (
    f"A filter is words that must all hold; - negates one. key:value takes {', '.join(KEYS[:-1])} or any slice. "
    f'is: takes {", ".join(STATES)}. Other words search the text: "two words" for a phrase, refund* for a beginning.'
)


@dataclass(frozen=True)
class Listed:
    id: int
    name: str
    run: str
    codes: str
    label: str
    grade: str
    gist: str


class CasesScreen(BaseScreen):
    FOOTER = ("open", "filter", "reveal", "work", "close", "palette")
    HINTS = {"close": "back"}
    ABOUT = f"Every output. {_HIDDEN} is a grade or label hidden until you vote; ↳ is inherited.\n\n{FILTER_HELP}"

    @classmethod
    def tab(cls, app: "DocketApp", chosen: Filter) -> BaseScreen:
        return cls(chosen)

    def __init__(self, chosen: Filter | None = None) -> None:
        super().__init__()
        self._filter = chosen or Filter()
        self._selection: Selection | None = None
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
        if self._selection is None:
            self._narrow(str(self._filter))
            return
        near = slice(max(self._rows.cursor - 2 * _PAGE, 0), self._rows.cursor + 2 * _PAGE)
        self._rows.items[near] = self._load([row.id for row in self._rows.items[near]])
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
            await self.docket.open(CaseScreen(Queue(self.docket.store, self.docket.reviewer, self._filter), self._step))

    async def do_close(self) -> None:
        if not await self.docket.go_back():
            self._narrow("")

    def _step(self, rows: int) -> int:
        self._rows.move(rows)
        return self._rows.items[self._rows.cursor].id

    def _narrow(self, text: str) -> None:
        with self.docket.store.read() as db:
            selection = self._selection = Selection(db, Filter.parse(text))
            why = " ".join(unknown_values(db, selection.filter)) or "Nothing matches."
        self._filter, self._count = selection.filter, None
        heads = Listed(
            0, "id", "run", "findings", "is it real?" if selection.about_findings else "label", "grade", "input"
        )
        self._columns.show(
            lambda width: [[(" " + "".join(text for text, _ in self._draw(heads, width - 1)), "heading")]]
        )
        change = f"{why} Press {keys.shown('filter')} to change the filter."
        self._rows.page(self._beside, change if text else "No outputs yet. Add some with `evaldocket import FILE`.")
        self.tell("")
        self.redraw_frame()
        self.in_background(partial(self._counted, selection), self._show_count)

    def _counted(self, selection: Selection) -> tuple[int, str]:
        with self.docket.store.read() as db:
            count, said = selection.count(db), ""
            if selection.hides_sealed and splits.any_sealed(db):
                said = "The holdout is sealed, and is not listed."
                if more := Selection(db, selection.filter, counting=True).count(db) - count:
                    said = f"The holdout is sealed: {more:,} more match there. {keys.shown('work')} labels them too."
        return count, said

    def _show_count(self, counted: tuple[int, str]) -> None:
        self._count, said = counted
        if said:
            self.tell(said, "dim")
        self.redraw_frame()

    def _beside(self, row: Listed | None, after: bool) -> list[Listed]:
        assert self._selection
        with self.docket.store.read() as db:
            if after:
                ids = self._selection.page(db, _PAGE, after=row.id if row else 0)
            else:
                ids = self._selection.page(db, _PAGE, before=row.id if row else 2**31 - 1)
        return self._load(ids)

    def _load(self, ids: list[int]) -> list[Listed]:
        with self.docket.store.read() as db:
            return [self._listed(case) for case in cases.each(db, ids)]

    def _listed(self, case: cases.Case) -> Listed:
        assert self._selection
        question = self._selection.first_question(case)
        label = spoken(question.label or question.basis or ("split" if question.votes else ""))
        label = "↳" * (question.basis == INHERITED) + label
        grade = " ".join(each.verdict for each in question.grades)
        if self._revealed or self._filter.gives_away:
            self.docket.exposed.add(case.id)
        elif not question.revealed_to(self.docket.reviewer):
            label, grade = label and _HIDDEN, grade and _HIDDEN
        codes = " ".join(dict.fromkeys(finding.property.code for finding in case.findings))
        return Listed(case.id, case.record.id or "", case.run, codes, label, grade, _gist(case.record.input))

    def _draw(self, row: Listed, width: int) -> Line:
        wide = width >= 110
        cells = [(row.name, 18 if wide else 12, "strong"), *([(row.run, 14, "dim")] if wide else [])]
        cells.append((row.codes, 30 if wide else 19, "mark"))
        if self._selection and self._selection.about_findings:  # A finding has no grade, and longer answers.
            cells.append((row.label, 25 if wide else 14, "plain"))
        else:
            cells += [(row.label, 12 if wide else 6, "plain"), (row.grade, 12 if wide else 7, "plain")]
        line = [(fit(text, size) + " ", role) for text, size, role in cells]
        return [*line, (fit(row.gist, width - sum(size + 1 for _, size, _ in cells)), "dim")]


def _gist(value: Json) -> str:
    """The first sentence-like text of an input: what a person would recognise it by."""
    early = [item for (_, item), _ in zip(walk(value), range(200), strict=False)]
    if asked := [
        item["content"] for item in early if isinstance(item, dict) and item.get("role") == "user" and "content" in item
    ]:
        return _gist(asked[-1])  # In a chat, the first text is a system prompt that every case shares.
    text = next((item for item in early if isinstance(item, str) and (" " in item or not item.isascii())), None)
    return one_line(text or (value if isinstance(value, str) else dumps(value)), 200)
