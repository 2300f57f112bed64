"""Whether a grader can be trusted, where to label next, and how another grader compares."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.tui import keys
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.measured import FiguresScreen
from evaldocket.views.lines import Page

if TYPE_CHECKING:
    from evaldocket.calibrating.calibration import Calibrated, Calibration


class CalibrationScreen(FiguresScreen):
    FOOTER = ("work", "open", "compare", "by", "subject", "edit", "run", "filter")
    HINTS = {"open": "cases", "work": "label", "subject": "grader", "edit": "width"}
    ABOUT = (
        "A grader is trusted when the whole 95% interval of each figure clears the rubric's bar, and not trusted when "
        "one lies wholly short of it. The ceiling is how far people agree with each other: a grader cannot be shown to "
        "do better. Once the store is split, only the holdout counts.\n\n"
        "Decide how many to label before you look, since stopping when it looks good biases the figures."
    )

    def __init__(self, sitting: Sitting, chosen: Filter) -> None:
        super().__init__(sitting, chosen)
        self._width = 0.1
        self._graders: list[Calibrated] = []
        self._shown: tuple[str, str] | None = None

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.calibrating.calibration import calibrate

        by, sitting = [self.by] if self.by else [], self.sitting
        shown = partial(_among, chosen=self._shown)
        found = calibrate(sitting.store, self.filter, None, by, self._width, sitting.reviewer, shown=shown)
        return partial(self._draw, found, shown(found.graders))

    async def do_subject(self) -> None:
        choices = [Choice(each.grader, each.criterion, partial(self._choose, each)) for each in self._graders]
        await self.docket.open(Picker("Grader", choices))

    async def do_compare(self) -> None:
        if (old := self._current()) is None:
            return
        chosen = self.filter.without("criterion").plus("criterion", old.criterion)
        choices = [
            Choice(
                new.grader, "", partial(self.docket.open, BridgeScreen(self.sitting, chosen, old.grader, new.grader))
            )
            for new in self._graders
            if new.criterion == old.criterion and new is not old
        ]
        await self.docket.open(
            Picker(f"From {old.grader} to", choices, "No other grader. Run one with `evaldocket grade`.")
        )

    def do_edit(self) -> None:
        self.ask("Width to aim at", "", self._aim)

    def _aim(self, text: str) -> None:
        if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
            raise DocketError("Give a width between 0 and 1, such as 0.05.")
        self._width = float(text)
        self.measure(keep_place=True)

    def _choose(self, each: "Calibrated") -> None:
        self._shown = (each.criterion, each.grader)
        self.measure()

    def _current(self) -> "Calibrated | None":
        return _among(self._graders, self._shown)

    def _draw(self, calibration: "Calibration", shown: "Calibrated | None", page: Page) -> None:
        from evaldocket.views.calibration import draw_calibration

        self._graders = calibration.graders
        if len(self._graders) > 1:
            page.say(f"One of {len(self._graders)} graders; {keys.shown('subject')} chooses another.", "dim")
        draw_calibration(page, calibration, shown)


def _among(graders: "list[Calibrated]", chosen: tuple[str, str] | None) -> "Calibrated | None":
    named = [each for each in graders if (each.criterion, each.grader) == chosen]
    return next(iter(named or graders), None)


class BridgeScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "cases"}
    ABOUT = "Two graders on the same labels. A case is fixed if only the new one agrees with its label."

    def __init__(self, sitting: Sitting, chosen: Filter, old: str, new: str) -> None:
        super().__init__(sitting, chosen)
        self._pair = (old, new)

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.calibrating.bridging import bridge
        from evaldocket.views.calibration import draw_bridges

        return partial(draw_bridges, found=bridge(self.sitting.store, self.filter, *self._pair, self.sitting.reviewer))
