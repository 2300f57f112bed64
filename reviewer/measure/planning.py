"""About how many more labels would narrow the pass rate's interval to a given width."""

import math
from dataclasses import replace

from evaldocket.measure.fourfold import Cells, Fourfold, Side
from evaldocket.measure.rates import Rate, wilson


def labels_to_reach(table: Fourfold, width: float) -> int | None:
    """If the rates stay as they are, and labels go where the queue sends them. None if not even all would do."""
    groups = table.passed + table.others
    deferrals = _width(table) - _width(_grown(table, 0))  # More labels do not settle what was passed over.
    low, high = 0.0, math.sqrt(max(size for size, _ in groups))
    if _width(table) <= width:
        return 0
    if _width(_grown(table, high)) + deferrals > width:
        return None
    for _ in range(30):
        level = (low + high) / 2
        low, high = (level, high) if _width(_grown(table, level)) + deferrals > width else (low, level)
    return math.ceil(sum(_labels(size, found.n, high) - found.n for size, found in groups))


def _labels(size: int, has: int, level: float) -> float:
    return min(size, max(has, level * math.sqrt(size)))


def _grown(table: Fourfold, level: float) -> Fourfold:
    def grown(q: Rate, labels: float) -> Rate:
        found = wilson(q.value, q.effective_n * labels / q.n, round(labels))
        return found.allowing_for_rare(round(q.value * labels), round((1 - q.value) * labels))

    def side(groups: Side) -> Side:
        return [(size, grown(q, _labels(size, q.n, level))) for size, q in groups]

    return replace(table, passed=side(table.passed), others=side(table.others))


def _width(table: Fourfold) -> float:
    figure = table.figure(Cells.pass_rate)
    return (figure.high or 0) - (figure.low or 0)
