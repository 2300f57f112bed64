"""A case in two panes, as far as the reviewer may see it, with its steps, folds and search."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.containers import Container

from evaldocket.review.answers import ReviewQueue, Served
from evaldocket.review.blocks import CALLS, TURNS, Block, Side
from evaldocket.review.layout import CaseLayout, lay_out
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import Json
from evaldocket.text import Line, plural
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen, Choice, Picker
from evaldocket.tui.widgets import Lines, Pane, ScrollingWidget, SideView


class PanesScreen(BaseScreen):
    """Two panes side by side, with a question under them."""

    def __init__(self) -> None:
        super().__init__()
        self.panes = [Pane("input"), Pane("output")]  # Any further one goes under these two.
        self.active: int | None = 0
        self.zoomed = False
        self._sides = Container(*self.panes, id="panes")
        self._question = Lines("question")
        self.panes[0].active = True

    @property
    def active_pane(self) -> Pane | None:
        return None if self.active is None else self.panes[self.active]

    @property
    def scrolled(self) -> ScrollingWidget:
        return self.panes[self.active or 0]

    @property
    def roomy(self) -> bool:
        return self.app.size.height >= 36

    def body(self) -> ComposeResult:
        self._suit(self.app.size.width)  # Once the widgets are mounted, a new class has them all styled again.
        yield from (self._sides, *self.panes[2:], self._question)

    def question_lines(self, width: int) -> Iterator[Line]:
        raise NotImplementedError

    def redraw_question(self) -> None:
        self._question.show(self.question_lines)

    def on_resize(self, event: events.Resize) -> None:
        self._suit(event.size.width)
        self.redraw_question()

    def _suit(self, width: int) -> None:
        # Two columns show more of a case than two half-height panes, until the window is tall for its width.
        self._sides.set_class(width < (100 if self.roomy else 80), "stacked")
        self.set_class(self.roomy, "roomy")

    def activate(self, active: int | None) -> None:
        self.active = 0 if active is None and self.zoomed else active
        for n, pane in enumerate(self.panes):
            pane.active = n == self.active
            pane.display = pane.active or not self.zoomed
            pane.set_class(self.zoomed, "zoomed")
            pane.refresh()
        self._sides.display = (self.active or 0) < 2 or not self.zoomed

    def copy(self, what: str, value: Json) -> None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
        self.app.copy_to_clipboard(text.encode(errors="backslashreplace").decode())
        self.tell(f"Sent the {what} to your terminal's clipboard.")

    def do_pane(self) -> None:
        self.activate(((self.active or 0) + 1) % len(self.panes))

    def do_zoom(self) -> None:
        self.zoomed = not self.zoomed
        self.activate(self.active)
        self.redraw_question()


class CaseViewScreen(PanesScreen):
    """A case in the panes, with the keys that move through its steps, fold them and search them."""

    def __init__(self, work: ReviewQueue) -> None:
        super().__init__()
        self.work = work
        self.served: Served | None = None
        self.side_views: list[SideView] = []
        self.raw = False
        self._above = Pane("asked")  # The input, while a pair's outputs have the two sides.
        self._drawn: tuple[object, ...] = ()

    @property
    def reviewer(self) -> str:
        return self.work.reviewer

    def body(self) -> ComposeResult:
        yield self._above
        yield from super().body()

    def visibility_of(self, served: Served) -> Visibility:
        return Visibility.of(served.case, served.question, self.reviewer)

    def arranged(self, served: Served, shown: CaseLayout) -> list[tuple[Pane, Side]]:
        if len(shown.answers) > 1:
            return [*zip(self.panes, shown.answers, strict=False), (self._above, shown.asked)]
        record = served.case.record
        form = "" if not self.raw else " · raw" if isinstance(record.output, str) else " · logged already parsed"
        title = "Output" + form + ("" if record.stop == "complete" else f" · {record.stop}")
        return [(self.panes[0], shown.asked), (self.panes[1], replace(shown.answers[0], title=title))]

    def show_case(self, *, same: bool) -> None:
        """On the `same` case, the panes keep their places and folds while they hold the same evidence."""
        if (served := self.served) is None:
            self.side_views = []
            self._set_pair(False)
            return
        visibility, finding = self.visibility_of(served), served.question.finding
        self._set_pair(bool(visibility.sides))
        before, self._drawn = self._drawn, (visibility.hidden, visibility.sides, self.raw, finding)
        kept = (
            {side_view.pane: side_view for side_view in self.side_views}
            if same and before[:2] == self._drawn[:2]
            else {}
        )
        shown = lay_out(served.case, served.question, visibility, self.work.wrong_steps_in_view(served))
        self.side_views = [
            SideView(pane, side, raw=self.raw, before=kept.get(pane)) for pane, side in self.arranged(served, shown)
        ]
        moved = not kept or before[2] != self.raw or (finding and before[3] != finding)
        sought = finding or next(iter(served.case.findings), None)
        if moved and sought and not visibility.sides and (not self.raw or sought.offset is not None):
            code = sought.property.code[:8]
            self.panes[1].seek(lambda line: any(role == "mark" and code in words for words, role in line))

    def do_raw(self) -> None:
        self.raw = not self.raw
        self.show_case(same=True)

    def do_copy(self) -> None:
        if side_view := self.side_view:
            self.copy(side_view.side.title.partition(" · ")[0].lower(), side_view.side.value)
        elif self.served:
            self.copy("record", self.visibility_of(self.served).record_of(self.served.case))

    def redraw_question(self) -> None:
        super().redraw_question()
        if self._above.display and self.served:
            self._above.styles.height = None if self.zoomed else self._rows_above()

    def _rows_above(self) -> int:
        """A pair's input takes the rows that it needs, up to a third, and beyond that what the outputs leave."""
        width, height = self.app.size
        rows = (height - 4 - len(list(self.question_lines(width)))) * (7 if len(self.panes) > 3 else 10) // 10
        stacked = self._sides.has_class("stacked")
        below = max(pane.rows_needed(width if stacked else width // 2 - 1, rows) for pane in self.panes[:2])
        return min(self._above.rows_needed(width, rows), max(rows - below * (1 + stacked), rows // 3, 2))

    def _set_pair(self, pair: bool) -> None:
        if pair != (self._above in self.panes):
            self.panes = [*self.panes, self._above] if pair else self.panes[:-1]
            self._above.display = pair
            self.activate(0)

    @property
    def trace(self) -> SideView | None:
        return next((side_view for side_view in self.side_views if side_view.has_steps), None)

    @property
    def side_view(self) -> SideView | None:
        return next((side_view for side_view in self.side_views if side_view.pane is self.active_pane), None)

    def footer_actions(self) -> tuple[str, ...]:
        reading = ("step", "turn", "call", "fold", "find", "outline", "wrong") if self.trace else ()
        return (*filter(self.handler, reading), *super().footer_actions())

    def do_step(self) -> None:
        self._onward(self.side_view, "step", lambda block: block.role != "remark", 1)

    def do_step_back(self) -> None:
        self._onward(self.side_view, "step", lambda block: block.role != "remark", -1)

    def do_turn(self) -> None:
        self._onward(self.trace, "turn", lambda block: block.role in TURNS, 1)

    def do_turn_back(self) -> None:
        self._onward(self.trace, "turn", lambda block: block.role in TURNS, -1)

    def do_call(self) -> None:
        self._onward(self.trace, "tool call", lambda block: block.role in CALLS, 1)

    def do_call_back(self) -> None:
        self._onward(self.trace, "tool call", lambda block: block.role in CALLS, -1)

    def do_error(self) -> None:
        if found := self._round(lambda block: block.failed):
            self._go_to_block(*found)
        self.tell("" if found else "No step of this case has an error.")

    def do_mark(self) -> None:
        def marked(line: Line) -> bool:
            return any(role == "mark" for _, role in line)

        if sum(block.marked for side_view in self.side_views for block in side_view.blocks) > 1 or self.trace:
            self._visit(lambda block: block.marked, marked)
        elif holder := next((each for each in self.side_views if any(block.marked for block in each.blocks)), None):
            holder.pane.seek(marked, onward=True)

    def do_fold(self) -> None:
        if (side_view := self.side_view) and side_view.current:
            side_view.fold([side_view.pane.cursor], folded=not side_view.folded(side_view.pane.cursor))

    def do_fold_all(self) -> None:
        if side_view := self.side_view:
            every = list(range(len(side_view.blocks)))
            side_view.fold(every, folded=not any(map(side_view.folded, every)))

    def do_find(self) -> None:
        if self.side_views:
            self.ask("Find in this case", "", self._find)

    def do_find_next(self) -> None:
        if self.side_views and (sought := self.side_views[0].sought):
            self._visit(partial(_holds, sought), _is_lit)
        else:
            self.do_find()

    async def do_outline(self) -> None:
        choices = [
            Choice(name, one_line(block.text, 200), partial(self._go_to_block, side_view, n))
            for side_view in self.side_views
            for n, block in enumerate(side_view.blocks)
            if block.role != "remark"
            for name in [f"{block.number or ''} {block.title or block.role}{' ✗ error' * block.failed}".strip()]
        ]
        if choices:
            await self.docket.open(Picker("Go to", choices))

    def _find(self, text: str) -> None:
        sought = re.compile(f"({re.escape(text)})", re.IGNORECASE) if text else None
        for side_view in self.side_views:
            side_view.sought = sought
            side_view.draw()
        if sought is None:
            self.tell("")
        elif places := sum(_holds(sought, block) for side_view in self.side_views for block in side_view.blocks):
            self._visit(partial(_holds, sought), _is_lit, afresh=True)
            self.tell(f"“{text}” is in {plural(places, 'part')} of this case; {keys.shown('find_next')} goes on.")
        else:
            self.tell(f"“{text}” is not in this case.", "warning")

    def _visit(self, holds: Callable[[Block], bool], shows: Callable[[Line], bool], *, afresh: bool = False) -> None:
        """Go to the next such line: further down this block, or else in the next block that holds one."""
        if not afresh and (here := self.side_view) and here.pane.seek_in_section(shows, onward=True):
            return
        if found := self._round(holds, afresh=afresh):
            side_view, n = found
            self._go_to_block(side_view, n)
            if side_view.folded(n):
                side_view.fold([n], folded=False)
            side_view.pane.seek_in_section(shows, onward=False)

    def _round(self, wanted: Callable[[Block], bool], *, afresh: bool = False) -> tuple[SideView, int] | None:
        """The next such block on any side, starting over at the end."""
        places = [(side_view, n) for side_view in self.side_views for n in range(len(side_view.blocks))]
        here = self.side_view
        after = places.index((here, here.pane.cursor)) + (not afresh) if here and here.blocks else 0
        return next(
            ((side_view, n) for side_view, n in places[after:] + places[:after] if wanted(side_view.blocks[n])), None
        )

    def _onward(self, side_view: SideView | None, noun: str, wanted: Callable[[Block], bool], way: int) -> None:
        ahead = range(side_view.pane.cursor + way, len(side_view.blocks) if way > 0 else -1, way) if side_view else ()
        found = next((n for n in ahead if side_view and wanted(side_view.blocks[n])), None)
        if side_view and found is not None:
            self._go_to_block(side_view, found)
        self.tell(f"There is no {'later' if way > 0 else 'earlier'} {noun}." * (found is None))

    def _go_to_block(self, side_view: SideView, n: int) -> None:
        self.activate(self.panes.index(side_view.pane))
        side_view.pane.go_to(n)


def _holds(sought: re.Pattern[str], block: Block) -> bool:
    return bool(sought.search(block.title) or sought.search(block.text))


def _is_lit(line: Line) -> bool:
    return any(role == "found" for _, role in line)
