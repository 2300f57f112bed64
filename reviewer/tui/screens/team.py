"""The reviewers, and the failure modes that they have tagged."""

from collections.abc import Callable

from reviewer.tui.screens.figures import FiguresScreen
from reviewer.views.lines import Page
from store import tags
from store.selection import Selection


class TeamScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "tagged cases"}
    ABOUT = "Each reviewer's work. `evaldocket reviewers --set-aside NAME` stops a reviewer's votes from counting."

    def figures(self) -> Callable[[Page], None]:
        from reviewer.team import members
        from reviewer.views.status import draw_tags
        from reviewer.views.team import draw_team

        team = members(self.docket.store, self.filter)
        with self.docket.store.read() as db:
            counted = tags.counted(db, Selection(db, self.filter, counting=True))

        def draw(page: Page) -> None:
            draw_team(page, team)
            draw_tags(page, counted)

        return draw
