"""Finding one's way in a long case: its steps, folds, search and outline."""

import re
from collections.abc import Callable
from functools import partial

from evaldocket.rubrics.inert import one_line
from evaldocket.tui import keys
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.panes import PanesScreen
from evaldocket.tui.widgets.sides import Spread
from evaldocket.views.lines import Line, plural
from evaldocket.views.showing.blocks import CALLS, TURNS, Block


class TracingScreen(PanesScreen):
    def __init__(self) -> None:
        super().__init__()
        self.spreads: list[Spread] = []

    @property
    def trace(self) -> Spread | None:
        return next((spread for spread in self.spreads if spread.has_steps), None)

    @property
    def spread(self) -> Spread | None:
        return next((spread for spread in self.spreads if spread.pane is self.active_pane), None)

    def footer_actions(self) -> tuple[str, ...]:
        reading = ("step", "turn", "call", "fold", "find", "outline", "wrong") if self.trace else ()
        return (*filter(self.handler, reading), *super().footer_actions())

    def do_step(self) -> None:
        self._onward(self.spread, "step", lambda block: block.role != "remark", 1)

    def do_step_back(self) -> None:
        self._onward(self.spread, "step", lambda block: block.role != "remark", -1)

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

        if sum(block.marked for spread in self.spreads for block in spread.blocks) > 1 or self.trace:
            self._visit(lambda block: block.marked, marked)
        elif holder := next((each for each in self.spreads if any(block.marked for block in each.blocks)), None):
            holder.pane.seek(marked, onward=True)

    def do_fold(self) -> None:
        if (spread := self.spread) and spread.current:
            spread.fold([spread.pane.cursor], folded=not spread.folded(spread.pane.cursor))

    def do_fold_all(self) -> None:
        if spread := self.spread:
            every = list(range(len(spread.blocks)))
            spread.fold(every, folded=not any(map(spread.folded, every)))

    def do_find(self) -> None:
        if self.spreads:
            self.ask("Find in this case", "", self._find)

    def do_find_next(self) -> None:
        if self.spreads and (sought := self.spreads[0].sought):
            self._visit(partial(_holds, sought), _is_lit)
        else:
            self.do_find()

    async def do_outline(self) -> None:
        choices = [
            Choice(name, one_line(block.text, 200), partial(self._go_to_block, spread, n))
            for spread in self.spreads
            for n, block in enumerate(spread.blocks)
            if block.role != "remark"
            for name in [f"{block.number or ''} {block.title or block.role}{' ✗ error' * block.failed}".strip()]
        ]
        if choices:
            await self.docket.open(Picker("Go to", choices))

    def _find(self, text: str) -> None:
        sought = re.compile(f"({re.escape(text)})", re.IGNORECASE) if text else None
        for spread in self.spreads:
            spread.sought = sought
            spread.draw()
        if sought is None:
            self.tell("")
        elif places := sum(_holds(sought, block) for spread in self.spreads for block in spread.blocks):
            self._visit(partial(_holds, sought), _is_lit, afresh=True)
            self.tell(f"“{text}” is in {plural(places, 'part')} of this case; {keys.shown('find_next')} goes on.")
        else:
            self.tell(f"“{text}” is not in this case.", "warning")

    def _visit(self, holds: Callable[[Block], bool], shows: Callable[[Line], bool], *, afresh: bool = False) -> None:
        """Go to the next such line: further down this block, or else in the next block that holds one."""
        if not afresh and (here := self.spread) and here.pane.seek_in_section(shows, onward=True):
            return
        if found := self._round(holds, afresh=afresh):
            spread, n = found
            self._go_to_block(spread, n)
            if spread.folded(n):
                spread.fold([n], folded=False)
            spread.pane.seek_in_section(shows, onward=False)

    def _round(self, wanted: Callable[[Block], bool], *, afresh: bool = False) -> tuple[Spread, int] | None:
        """The next such block on any side, starting over at the end."""
        places = [(spread, n) for spread in self.spreads for n in range(len(spread.blocks))]
        here = self.spread
        after = places.index((here, here.pane.cursor)) + (not afresh) if here and here.blocks else 0
        return next(((spread, n) for spread, n in places[after:] + places[:after] if wanted(spread.blocks[n])), None)

    def _onward(self, spread: Spread | None, noun: str, wanted: Callable[[Block], bool], way: int) -> None:
        ahead = range(spread.pane.cursor + way, len(spread.blocks) if way > 0 else -1, way) if spread else ()
        found = next((n for n in ahead if spread and wanted(spread.blocks[n])), None)
        if spread and found is not None:
            self._go_to_block(spread, found)
        self.tell(f"There is no {'later' if way > 0 else 'earlier'} {noun}." * (found is None))

    def _go_to_block(self, spread: Spread, n: int) -> None:
        self.activate(self.panes.index(spread.pane))
        spread.pane.go_to(n)


def _holds(sought: re.Pattern[str], block: Block) -> bool:
    return bool(sought.search(block.title) or sought.search(block.text))


def _is_lit(line: Line) -> bool:
    return any(role == "found" for _, role in line)
