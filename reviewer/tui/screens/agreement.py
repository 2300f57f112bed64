"""How far a grader agrees with people, overall and by slice."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.filters import Filter
from evaldocket.tui import keys
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.measured import FiguresScreen
from evaldocket.views.lines import Page

if TYPE_CHECKING:
    from evaldocket.calibrating.agreement import Measured, Subject


class AgreementScreen(FiguresScreen):
    FOOTER = ("open", "by", "subject", "run", "filter", "work")
    HINTS = {"open": "cases", "work": "label"}
    ABOUT = (
        "People are taken as the truth. TPR is the share of their passes that the grader passes, and TNR the share of "
        "their fails that it catches. Kappa is agreement beyond chance: 0 is none, 1 is perfect. Brackets and bars are "
        "95% intervals, in which variants of one case do not count as independent.\n\nThe queue shows failures more "
        "often than they occur, so figures “as labelled” can be far off. Estimates undo that, for the whole run."
    )

    def __init__(self, sitting: Sitting, chosen: Filter) -> None:
        super().__init__(sitting, chosen)
        self._measured: Measured | None = None
        self._shown: tuple[str, str | None] | None = None  # The criterion and the grader.

    async def do_subject(self) -> None:
        choices = [Choice(pair[0], pair[1] or "no grader", partial(self._choose, pair)) for pair in self._pairs()]
        await self.docket.open(Picker("Criterion and grader", choices))

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.calibrating.agreement import measure_agreement

        by = [self.by] if self.by else self.sitting.likely_slices()
        shown = partial(_among, chosen=self._shown)
        found = measure_agreement(self.sitting.store, self.filter, by=by, who=self.sitting.reviewer, shown=shown)
        return partial(self._draw, found, shown(found.subjects))

    def _pairs(self) -> list[tuple[str, str | None]]:
        return _pairs(self._measured.subjects if self._measured else [])

    def _choose(self, pair: tuple[str, str | None]) -> None:
        self._shown = pair
        self.measure()

    def show(self, draw: Callable[[Page], None], *, keep_place: bool) -> None:
        super().show(draw, keep_place=keep_place)
        if self.report.page.lines and len(pairs := self._pairs()) > 1:
            self.tell(
                f"One of {len(pairs)} pairs of criterion and grader; {keys.shown('subject')} chooses another.", "dim"
            )

    def _draw(self, measured: "Measured", shown: tuple[str, str | None] | None, page: Page) -> None:
        from evaldocket.views.agreement import draw_agreement

        self._measured, only = measured, None
        if shown:
            name, grader = shown
            only = (next(subject for subject in measured.subjects if subject.name == name), grader)
        draw_agreement(page, measured, only)


def _pairs(subjects: "list[Subject]") -> list[tuple[str, str | None]]:
    return [(subject.name, row.grader) for subject in subjects for row in subject.rows if row.slice is None]


def _among(subjects: "list[Subject]", chosen: tuple[str, str | None] | None) -> tuple[str, str | None] | None:
    pairs = _pairs(subjects)
    return chosen if chosen in pairs else next(iter(pairs), None)
