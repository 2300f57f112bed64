"""What `run` made. A sweep is one table: the variants, then the spread that each axis causes."""

import shlex

from rich.cells import cell_len

from evaldocket.admin.status import draw_status
from evaldocket.reports.scorecard_text import cost
from evaldocket.runner.run import RunResult
from evaldocket.runner.sweep import MEASURES, Axis, SweepResult, VariantScores
from evaldocket.text import UNDEFINED, Line, Page, fit, limits, plural, share

_TITLES = {"validity": "validity", "field_accuracy": "field acc.", "score": "score", "failing": "any failure"}
_FIGURE, _INTERVAL, _USAGE = 12, 14, 10


def draw_ran(page: Page, ran: RunResult | SweepResult) -> None:
    if isinstance(ran, SweepResult):
        _draw_sweep(page, ran)
    else:
        draw_status(page, ran)


def _draw_sweep(page: Page, swept: SweepResult) -> None:
    first, table = swept.variants[0], _Table(page.width, swept)
    each_run = plural(first.card.outputs, "output")
    page.say(f"{swept.sweep}: {plural(len(swept.variants), 'variant')} on identical inputs, {each_run} each.", "strong")
    page.add([])
    page.add(table.titles())
    for tried in swept.variants:
        page.add(table.variant(tried))
    page.heading("Spread, in points from an axis's lowest variant to its highest")
    for axis in swept.axes:
        page.add(table.spread(axis))
        for level, means in axis.means.items() if swept.axes[1:] else ():
            page.add(table.level(level, means))
    page.add([])
    for note in _undefined(swept):
        page.say(note, "dim")
    if first.card.invalid_requests:
        page.say(
            f"The requests that are invalid on purpose, {first.card.invalid_requests:,} a run, are left out.", "dim"
        )
    for tried in swept.variants:
        if lost := tried.errors - tried.card.invalid_errors:
            page.say(f"{tried.name}: {plural(lost, 'call')} failed, and the figures are of the rest.", "warning")
        if crashed := tried.card.invalid_errors:
            page.say(f"{tried.name}: the call failed on {plural(crashed, 'invalid request')}.", "warning")
    if swept.variants[1:]:
        onward = shlex.join(["evaldocket", "compare", first.run, swept.variants[-1].run])
        page.say(f"Whether a difference is more than chance: `{onward}`.", "dim")


def _undefined(swept: SweepResult) -> list[str]:
    reasons = {
        name: dict.fromkeys(figure.reason for each in swept.variants if (figure := of(each.card)).value is None)
        for name, of in MEASURES.items()
        if name != "score"  # Its reasons are those of its parts.
    }
    return [f"{UNDEFINED} {name.replace('_', ' ')}: {reason}." for name in reasons for reason in reasons[name]]


class _Table:
    """A measure that no variant has is left out. Intervals are shown as far as there is room, the score's first."""

    def __init__(self, width: int, swept: SweepResult) -> None:
        cards = [each.card for each in swept.variants]
        self._shown = [name for name, of in MEASURES.items() if any(of(card).value is not None for card in cards)]
        self._priced = any(card.usage.priced for card in cards)
        self._usage = "cost" if self._priced else "tokens" if any(card.usage.tokens.outputs for card in cards) else ""
        names = [*(each.name for each in swept.variants), *(axis.axis for axis in swept.axes), "variant"]
        room = width - _FIGURE * len(self._shown) - _USAGE * bool(self._usage)
        self._name = min(max(map(cell_len, names)) + 2, room)
        by_need = sorted(self._shown, key=lambda name: name != "score")
        self._intervals = by_need[: (room - self._name) // _INTERVAL]

    def titles(self) -> Line:
        titles = self.row("variant", {name: (title, "") for name, title in _TITLES.items()}, "dim")
        return [*titles, (self._usage.rjust(_USAGE) * bool(self._usage), "dim")]

    def variant(self, tried: VariantScores) -> Line:
        figures, usage = {name: of(tried.card) for name, of in MEASURES.items()}, tried.card.usage
        cells = self.row(tried.name, {name: (share(each.value), limits(each)) for name, each in figures.items()})
        spent = cost(usage) if usage.priced else UNDEFINED
        tokens = f"{usage.tokens.input + usage.tokens.output:,}" if usage.tokens.outputs else UNDEFINED
        return [*cells, ((spent if self._priced else tokens).rjust(_USAGE) * bool(self._usage), "plain")]

    def spread(self, axis: Axis) -> Line:
        spreads = {name: figure.value for name, figure in axis.spread.items()}
        return self.row(axis.axis, {n: (UNDEFINED if v is None else f"{100 * v:.1f} ", "") for n, v in spreads.items()})

    def level(self, name: str, means: dict[str, float | None]) -> Line:
        _, *cells = self.row(name, {measure: (share(mean), "") for measure, mean in means.items()}, "dim")
        return [(f"  {fit(name, self._name - 2)}", "dim"), *cells]

    def row(self, name: str, cells: dict[str, tuple[str, str]], role: str = "strong") -> Line:
        line = [(fit(name, self._name), "plain" if role == "strong" else role)]
        for measure in self._shown:
            figure, interval = cells[measure]
            line.append((figure.rjust(_FIGURE), role))
            line.append((f" {interval}".ljust(_INTERVAL) * (measure in self._intervals), "dim"))
        return line
