"""A run's scorecard, and how it compares with another's."""

from collections.abc import Callable
from functools import partial

from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.filters import Filter
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.measured import FiguresScreen
from evaldocket.views.lines import Page


class ReportScreen(FiguresScreen):
    FOOTER = ("open", "by", "run", "compare", "filter", "work")
    HINTS = {"open": "cases", "work": "label"}
    ABOUT = (
        "Validity is the share of answered calls whose output fits the schema. Field accuracy is the share of gold "
        "fields that valid outputs get right, and the score is the two multiplied. Brackets and bars are 95% "
        "intervals, in which variants of one case do not count as independent. Each row opens the cases against it."
    )

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.scoring.scorecard import scorecard
        from evaldocket.views.report import draw_report

        return partial(draw_report, card=scorecard(self.sitting.store, self.filter, [self.by] if self.by else []))

    async def do_compare(self) -> None:
        shown, rest = self.sitting.run_under(self.filter), self.filter.without("run")
        choices = [
            Choice(run, "", partial(self.docket.open, CompareScreen(self.sitting, rest, run, shown)))
            for run in self.sitting.runs()
            if run != shown
        ]
        none = "No other run. `evaldocket run --from-run` gives another system the same inputs."
        await self.docket.open(Picker(f"Baseline for {shown}", choices, none))


class CompareScreen(FiguresScreen):
    FOOTER = ("close", "open", "right", "by", "filter")
    HINTS = {"open": "cases side by side", "right": "fixed"}
    ABOUT = "Two runs on identical inputs. A count under broke or fixed opens those cases, with both outputs."

    def __init__(self, sitting: Sitting, chosen: Filter, baseline: str, candidate: str) -> None:
        super().__init__(sitting, chosen)
        self._names = [baseline, candidate]

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.scoring.comparing import compare
        from evaldocket.views.compare import draw_comparisons

        by = [self.by] if self.by else []
        return partial(draw_comparisons, found=compare(self.sitting.store, self._names, self.filter.without("run"), by))
