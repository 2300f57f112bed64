"""A list over two panes, as the shrinks and the regressions are shown."""

from textual.app import ComposeResult

from evaldocket.tui.screens.case_panes import PanesScreen
from evaldocket.tui.widgets import ScrollingWidget


class ListedScreen(PanesScreen):
    """The panes show what is under the list's cursor. The keys move the list until a pane is made active."""

    def __init__(self, rows: ScrollingWidget) -> None:
        super().__init__()
        self._rows = rows
        self._ended: object = None
        self.activate(None)

    @property
    def scrolled(self) -> ScrollingWidget:
        return self.active_pane or self._rows

    def body(self) -> ComposeResult:
        yield from (self._rows, *super().body())

    def job_ended(self) -> None:
        """A job has ended since the screen was last drawn, and may have changed what it lists."""

    def redraw_frame(self) -> None:
        super().redraw_frame()
        if (job := self.docket.job) and job.status is not None and job is not self._ended:
            self._ended = job
            self.call_later(self.job_ended)

    def do_pane(self) -> None:
        after = 0 if self.active is None else self.active + 1
        self.activate(after if after < len(self.panes) else None)

    def do_zoom(self) -> None:
        self.activate(self.active or 0)
        super().do_zoom()
        self._rows.display = not self.zoomed
