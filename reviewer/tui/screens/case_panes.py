"""A case in two panes, as far as the reviewer may see it, with its steps, folds and search."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.containers import Container

from evaldocket.review.answers import ReviewQueue, Served
from evaldocket.review.blocks import CALLS, TURNS, Block, Part, Side
from evaldocket.review.layout import CaseLayout, lay_out
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.attachments import found_in, short_name
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import Json
from evaldocket.text import Line, plural
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen, Choice, Done, Picker
from evaldocket.tui.widgets import Lines, Pane, ScrollingWidget, SideView

if TYPE_CHECKING:  # Its libraries are large, and most cases have no attachment.
    from evaldocket.tui.page_pane import PagePane

_OF_THE_PAGE = {"tick": "zoom in", "untag": "out", "step": "next page"}  # What these keys' hints are there.


class PanesScreen(BaseScreen):
    """Two panes side by side, with a question under them. Where there is an image or a PDF, they go beside its page."""

    def __init__(self) -> None:
        super().__init__()
        self.panes = [Pane("input"), Pane("output")]  # Any further one goes under these two.
        self.active: int | None = 0
        self.zoomed = False
        self._sides = Container(*self.panes, id="panes")
        self._question = Lines("question")
        self.panes[0].active = True
        self.page: PagePane | None = None  # While there is one, it is the last of the panes.
        self._page: PagePane | None = None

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
        self._sides.set_class(width < (200 if self.page else 100 if self.roomy else 80), "stacked")
        self.set_class(self.roomy, "roomy")

    def activate(self, active: int | None) -> None:
        self.active = 0 if active is None and self.zoomed else active
        for n, pane in enumerate(self.panes):
            pane.active = n == self.active
            pane.display = pane.active or not self.zoomed
            pane.set_class(self.zoomed, "zoomed")
            pane.refresh()
        self._sides.display = self.panes[self.active or 0] in (*self.panes[:2], self.page) or not self.zoomed

    def show_files(self, files: Mapping[str, str], *, same: bool = False) -> None:
        """Attachments' names, each with where it stands. On the `same` case, the page keeps its place."""
        if files and self._page is None:
            from evaldocket.tui.page_pane import PagePane

            self._page = PagePane(self.docket.session.pages, self.in_background)
            self._sides.mount(self._page)
        if self._page is None:
            return
        self._page.show_files(files, same=same)
        if bool(files) != bool(self.page):
            self.page, self._page.display = self._page if files else None, bool(files)
            self.panes = [*self.panes, self._page] if files else self.panes[:-1]
            self._suit(self.app.size.width)
            self.activate(None if self.active is None else len(self.panes) - 1 if files else 0)
            self.redraw_frame()

    def handler(self, action: str) -> Callable[..., Done] | None:
        if page := self.page:
            own: dict[str, Callable[[], Done]] = {"viewer": self._open_viewer}
            own |= {"tick": partial(self._on_page, page.zoom, 1), "untag": partial(self._on_page, page.zoom, -1)}
            if page.active or not super().handler("step"):
                own |= {
                    "step": partial(self._on_page, page.turn, 1),
                    "step_back": partial(self._on_page, page.turn, -1),
                }
            if action in own:
                return own[action]
        return super().handler(action)

    async def press(self, event: events.Key | events.Paste) -> None:
        """The arrows pan a page that is zoomed in on. The same actions' letters still go back and forward."""
        sideways = isinstance(event, events.Key) and not self._submit and {"left": -1, "right": 1}.get(event.key)
        if sideways and self.page and self.page.active and self.page.is_magnified:
            self.page.sideways(sideways)
        else:
            await super().press(event)

    def footer_actions(self) -> tuple[str, ...]:
        return (*self._page_actions(), *super().footer_actions())

    def hint_of(self, action: str) -> str:
        return _OF_THE_PAGE.get(action, "") * (action in self._page_actions()) or super().hint_of(action)

    def _page_actions(self) -> tuple[str, ...]:
        turns = self.page and self.page.active and self.page.has_others
        return ("tick", "untag", *["step"] * bool(turns), "viewer") if self.page else ()

    def _on_page(self, act: Callable[[int], None], step: int) -> None:
        self.activate(len(self.panes) - 1)
        self.tell("")
        act(step)
        self.redraw_frame()

    def _open_viewer(self) -> None:
        from evaldocket.tui.viewer import open_in_viewer

        assert self.page
        name, pages = self.page.file, self.docket.session.pages
        self.tell("Opening your viewer…", "dim")
        self.in_background(lambda: open_in_viewer(pages.content(name)), self.tell, "viewer")

    def on_click(self, event: events.Click) -> None:
        if self.page and self.page.region.contains(*event.screen_offset):
            self.activate(len(self.panes) - 1)

    def copy(self, what: str, value: Json) -> None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
        self.app.copy_to_clipboard(text.encode(errors="backslashreplace").decode())
        self.tell(f"Sent the {what} to your terminal's clipboard.")

    def do_pane(self) -> None:
        self.activate(((self.active or 0) + 1) % len(self.panes))
        if self.page:
            self.redraw_question()
            self.redraw_frame()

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
            self.show_files({})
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
        self._show_attachments(served, same=bool(kept))
        moved = not kept or before[2] != self.raw or (finding and before[3] != finding)
        sought = finding or next(iter(served.case.findings), None)
        if moved and sought and not visibility.sides and (not self.raw or sought.offset is not None):
            code = sought.property.code[:8]
            self.panes[1].seek(lambda line: any(role == "mark" and code in words for words, role in line))

    def upcoming(self) -> Callable[[], Iterable[int]]:
        """Something that guesses, on another thread, which outputs may be shown next."""
        return list

    def _show_attachments(self, served: Served, *, same: bool) -> None:
        """Only those that stand in what is shown, so that one which the question keeps back stays so."""
        own = {name for record in (served.case.record, *served.case.earlier) for name in record.attachments}
        files = dict[str, str]()
        for side_view in self.side_views if own else ():
            for name in attachments_in([part.value for block in side_view.blocks for part in block.parts], own):
                files.setdefault(name, side_view.side.title.partition(" · ")[0])
        self.show_files(files, same=same)
        if not self.page:
            return
        if self.page.active and self.trace and not same:  # Its steps come first, and each brings up its own file.
            self.activate(self.panes.index(self.trace.pane))
        pages, upcoming, shown_in = self.docket.session.pages, self.upcoming(), self.side_views
        self.page.on_loaded = self.redraw_frame
        self.call_after_refresh(self.in_background, lambda: pages.prepare(upcoming()), lambda _: None, "prepare")
        pdfs = [name for name in files if name.endswith(".pdf")]

        def add_texts(texts: list[list[str]]) -> None:
            if self.side_views is shown_in:
                self._add_texts(dict(zip(pdfs, texts, strict=True)))

        if len(known := [found for name in pdfs if (found := pages.known_texts(name))]) == len(pdfs):
            add_texts(known)
        else:
            self.in_background(lambda: [pages.texts(name) for name in pdfs], add_texts, "texts")

    def _add_texts(self, by_name: Mapping[str, list[str]]) -> None:
        """A PDF's own text goes under the input, where it is searched and folded as the rest is."""
        blocks = [
            Block("page", f"text of {short_name(name)}{f', page {n}' * (len(texts) > 1)}", "", [Part(text, "")])
            for name, texts in by_name.items()
            for n, text in enumerate(texts, 1)
            if text
        ]
        if blocks:
            asked = next(each for each in self.side_views if each.side.title.startswith("Input"))
            asked.blocks += blocks
            asked.draw()
            self.texts_came()
            self.redraw_question()

    def texts_came(self) -> None:
        """The input's pane has got the text of its PDFs."""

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
        if self._page:
            self.panes[0].styles.max_height = self._most_rows_of_input()

    def _most_rows_of_input(self) -> int | None:
        """Beside a page, an input that only names it leaves its rows to the output."""
        if self.zoomed or not self.page or not self._sides.has_class("stacked") or self._above.display:
            return None
        return self.panes[0].rows_needed(self.app.size.width // 2, self.app.size.height)

    def _rows_above(self) -> int:
        """A pair's input takes the rows that it needs, up to a third, and beyond that what the outputs leave."""
        width, height = self.app.size
        rows = (
            (height - 4 - len(list(self.question_lines(width))))
            * (7 if len(self.panes) - bool(self.page) > 3 else 10)
            // 10
        )
        if self.page:
            return min(self._above.rows_needed(width, rows), max(rows // 4, 2))
        stacked = self._sides.has_class("stacked")
        below = max(pane.rows_needed(width if stacked else width // 2 - 1, rows) for pane in self.panes[:2])
        return min(self._above.rows_needed(width, rows), max(rows - below * (1 + stacked), rows // 3, 2))

    def _set_pair(self, pair: bool) -> None:
        if pair != (self._above in self.panes):
            rest = [pane for pane in self.panes if pane not in (self._above, self.page)]
            self.panes = [*rest, *[self._above] * pair, *filter(None, [self.page])]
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
        return tuple(dict.fromkeys([*self._page_actions(), *filter(self.handler, reading), *super().footer_actions()]))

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
            if self.page:
                self.page.find(sought, onward=True)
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
        if self.page:
            self.page.find(sought)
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
        if self.page:
            self.page.go_to_file(name for part in side_view.blocks[n].parts for _, name in found_in(part.value))


def attachments_in(value: Json, own: Collection[str]) -> Iterator[str]:
    """A name that is not among an output's `own` may have been written by a model."""
    return (name for _, name in found_in(value) if name in own)


def _holds(sought: re.Pattern[str], block: Block) -> bool:
    return bool(sought.search(block.title) or sought.search(block.text))


def _is_lit(line: Line) -> bool:
    return any(role == "found" for _, role in line)
