"""The reviewers, and the failure modes that they have tagged."""

from collections.abc import Callable

from evaldocket.tui.screens.measured import FiguresScreen
from evaldocket.views.lines import Page


class TeamScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "tagged cases"}
    ABOUT = "Each reviewer's work. `evaldocket reviewers --set-aside NAME` stops a reviewer's votes from counting."

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reviewing.team import team_of
        from evaldocket.views.status import draw_tags
        from evaldocket.views.team import draw_team

        team, counted = team_of(self.sitting.store, self.filter), self.sitting.tags(self.filter)

        def draw(page: Page) -> None:
            draw_team(page, team)
            draw_tags(page, counted)

        return draw
