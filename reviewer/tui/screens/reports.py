"""The Report screen, the comparison of two runs, and the Team screen."""

from collections.abc import Callable
from functools import partial

from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Page
from evaldocket.tui.screens.base import Choice, Picker
from evaldocket.tui.screens.figures import FiguresScreen


class ReportScreen(FiguresScreen):
    FOOTER = ("open", "by", "run", "compare", "filter", "work")
    HINTS = {"open": "cases", "work": "label"}
    ABOUT = (
        "Validity is the share of answered calls whose output fits the schema. Field accuracy is the share of gold "
        "fields that valid outputs get right, and the score is the two multiplied. Brackets and bars are 95% "
        "intervals, in which variants of one case do not count as independent. Each row opens the cases against it."
    )

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.monitor.charts import charts_for, drawing
        from evaldocket.reports.scorecard import scorecard

        card = scorecard(self.session.store, self.filter, [self.by] if self.by else [])
        return drawing(card, charts_for(self.session.store, card))

    def slices(self) -> list[str]:
        return list(dict.fromkeys([*super().slices(), "day", "hour", "week"]))

    async def do_compare(self) -> None:
        shown, rest = self.session.run_under(self.filter), self.filter.without("run")
        choices = [
            Choice(run, "", partial(self.docket.open, CompareScreen(self.session, rest, run, shown)))
            for run in self.session.runs()
            if run != shown
        ]
        none = "No other run. `evaldocket run --from-run` gives another system the same inputs."
        await self.docket.open(Picker(f"Baseline for {shown}", choices, none))


class CompareScreen(FiguresScreen):
    FOOTER = ("close", "open", "right", "by", "filter")
    HINTS = {"open": "cases side by side", "right": "fixed"}
    ABOUT = "Two runs on identical inputs. A count under broke or fixed opens those cases, with both outputs."

    def __init__(self, session: ReviewSession, chosen: Filter, baseline: str, candidate: str) -> None:
        super().__init__(session, chosen)
        self._names = [baseline, candidate]

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.compare import compare, draw_comparisons

        by = [self.by] if self.by else []
        return partial(draw_comparisons, found=compare(self.session.store, self._names, self.filter.without("run"), by))


class TeamScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "tagged cases"}
    ABOUT = "Each reviewer's work. `evaldocket reviewers --set-aside NAME` stops a reviewer's votes from counting."

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.review.team import draw_team, team_of
        from evaldocket.text import draw_tags

        team, counted = team_of(self.session.store, self.filter), self.session.tags(self.filter)

        def draw(page: Page) -> None:
            draw_team(page, team)
            draw_tags(page, counted)

        return draw
