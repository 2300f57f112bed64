"""One side of a case in a pane, with what the reviewer has folded and is looking for."""

import re
from collections.abc import Iterator
from functools import partial

from evaldocket.tui.documents.painting import block_lines, lit
from evaldocket.tui.widgets.pane import Pane
from evaldocket.views.lines import Line
from evaldocket.views.showing.blocks import Block, Side


class Spread:
    def __init__(self, pane: Pane, side: Side, *, raw: bool, before: "Spread | None" = None) -> None:
        """`before` is this side as it was last drawn, whose place and folds are kept."""
        self.pane, self.side, self.blocks, self._raw = pane, side, side.blocks, raw
        self.has_steps = any(block.number for block in self.blocks)
        self.sought: re.Pattern[str] | None = before.sought if before else None
        self._folds: dict[int, bool] = before._folds if before else {}
        self.draw(None if before else side.start)

    @property
    def current(self) -> Block | None:
        return self.blocks[self.pane.cursor] if self.blocks else None

    def draw(self, start: int | None = None) -> None:
        sections = [partial(self._lines, n) for n in range(len(self.blocks))]
        pointing = self.has_steps or any(block.role == "passage" for block in self.blocks)
        self.pane.show_sections(self.side.title, sections, start, pointing=pointing)

    def folded(self, n: int) -> bool:
        return self._folds[n] if n in self._folds else self.blocks[n].folded

    def fold(self, which: list[int], *, folded: bool) -> None:
        self._folds |= {n: folded for n in which if self.blocks[n].title}
        self.draw(self.pane.cursor)

    def _lines(self, n: int, width: int) -> Iterator[Line]:
        lines = block_lines(self.blocks[n], width, folded=self.folded(n), raw=self._raw)
        return map(partial(lit, sought=self.sought), lines) if self.sought else lines
