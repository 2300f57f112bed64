"""The case in the panes, as far as the reviewer may see it."""

from dataclasses import replace

from textual.app import ComposeResult

from evaldocket.reviewing.answering import Answering, Served
from evaldocket.reviewing.sight import Sight
from evaldocket.tui.screens.tracing import TracingScreen
from evaldocket.tui.widgets.pane import Pane
from evaldocket.tui.widgets.sides import Spread
from evaldocket.views.showing.blocks import Side
from evaldocket.views.showing.exhibit import Exhibit, exhibit


class ExhibitScreen(TracingScreen):
    def __init__(self, work: Answering) -> None:
        super().__init__()
        self.work = work
        self.served: Served | None = None
        self.raw = False
        self._above = Pane("asked")  # The input, while a pair's outputs have the two sides.
        self._drawn: tuple[object, ...] = ()

    @property
    def reviewer(self) -> str:
        return self.work.reviewer

    def body(self) -> ComposeResult:
        yield self._above
        yield from super().body()

    def sight_of(self, served: Served) -> Sight:
        return Sight.of(served.case, served.question, self.reviewer)

    def arranged(self, served: Served, shown: Exhibit) -> list[tuple[Pane, Side]]:
        if len(shown.answers) > 1:
            return [*zip(self.panes, shown.answers, strict=False), (self._above, shown.asked)]
        record = served.case.record
        form = "" if not self.raw else " · raw" if isinstance(record.output, str) else " · logged already parsed"
        title = "Output" + form + ("" if record.stop == "complete" else f" · {record.stop}")
        return [(self.panes[0], shown.asked), (self.panes[1], replace(shown.answers[0], title=title))]

    def show_case(self, *, same: bool) -> None:
        """On the `same` case, the panes keep their places and folds while they hold the same evidence."""
        if (served := self.served) is None:
            self.spreads = []
            self._set_pair(False)
            return
        sight, finding = self.sight_of(served), served.question.finding
        self._set_pair(bool(sight.sides))
        before, self._drawn = self._drawn, (sight.withheld, sight.sides, self.raw, finding)
        kept = {spread.pane: spread for spread in self.spreads} if same and before[:2] == self._drawn[:2] else {}
        shown = exhibit(served.case, served.question, sight, self.work.wrong_steps_in_view(served))
        self.spreads = [
            Spread(pane, side, raw=self.raw, before=kept.get(pane)) for pane, side in self.arranged(served, shown)
        ]
        moved = not kept or before[2] != self.raw or (finding and before[3] != finding)
        sought = finding or next(iter(served.case.findings), None)
        if moved and sought and not sight.sides and (not self.raw or sought.offset is not None):
            code = sought.property.code[:8]
            self.panes[1].seek(lambda line: any(role == "mark" and code in words for words, role in line))

    def do_raw(self) -> None:
        self.raw = not self.raw
        self.show_case(same=True)

    def do_copy(self) -> None:
        if spread := self.spread:
            self.copy(spread.side.title.partition(" · ")[0].lower(), spread.side.value)
        elif self.served:
            self.copy("record", self.sight_of(self.served).record_of(self.served.case))

    def _set_pair(self, pair: bool) -> None:
        if pair != (self._above in self.panes):
            self.panes = [*self.panes, self._above] if pair else self.panes[:-1]
            self._above.display = pair
            self.activate(0)
