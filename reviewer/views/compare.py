"""Comparisons as a page."""

from itertools import groupby

from evaldocket.scoring.comparing import Compared, Comparisons, Difference
from evaldocket.views.figures import UNDEFINED, limits, points, share
from evaldocket.views.holdout import draw_holdout
from evaldocket.views.lines import Page, Piece, fit, plural

_HEADINGS = {
    "score": "Overall",
    "fault": "Counted apart",
    "field": "Accuracy by gold field",
    "property": "Failure rates",
    "criterion": "Pass rate",
}


def draw_comparisons(page: Page, found: Comparisons) -> None:
    for warning in found.warnings:
        page.say(warning, "warning")
    if found.spread:
        _spread(page, found)
    for each in found.pairs:
        _compared(page, each)
    page.add([])
    page.say(
        "Changes are in points, with 95% intervals. Better and worse ask for more than an interval that "
        "excludes zero, since so many rows were tested.",
        "dim",
    )
    draw_holdout(page, found.holdout)


def _compared(page: Page, each: Compared) -> None:
    page.heading(f"From {each.baseline} to {each.candidate}")
    alone = f"{each.only[0]:,} only in the baseline, {each.only[1]:,} only in the candidate"
    if each.paired:
        page.say(f"Paired on {plural(each.shared, 'identical input')}. Did not pair: {alone}.")
    else:
        page.say(
            f"UNPAIRED: {plural(each.shared, 'input')} in common, {alone}. A change may come from the inputs, and "
            "not from the system.",
            "warning",
        )
    if not each.differences:
        page.say("They have no figure in common. Check both with a rubric, or grade both.")
    first = min(max(page.width - 57, 22), 50)
    for kind, rows in groupby(each.differences, lambda row: row.kind):
        page.add([])
        heads = f"{'before':>7}{'after':>7}{'change':>7}{'':23}" + f"{'broke':>6}{'fixed':>6}" * each.paired
        page.add([(fit(_HEADINGS.get(kind, kind), first + 1), "heading"), (heads[1:], "dim")])
        for row in rows:
            _difference(page, row, first)


def _difference(page: Page, row: Difference, first: int) -> None:
    change = UNDEFINED if row.change.value is None else points(row.change.value)
    pieces: list[Piece] = [
        (f"{share(row.before.value):>7}{share(row.after.value):>7}", "plain"),
        (change.rjust(7), "strong"),
        (f" {limits(row.change, points)}".ljust(17), "dim"),
        (row.verdict.ljust(6), "good" if row.verdict == "better" else "error"),
    ]
    name = (fit(row.name or "(the whole output)", first), "plain")
    if row.n is None:
        page.add([name, *pieces], str(row.filters[0]))
    else:
        counts = zip((row.broke, row.fixed), row.filters, strict=True)
        cells = [((f"{n:>6,}", "plain" if n else "dim"), str(cases) if n else None) for n, cases in counts]
        page.add_cells([*((piece, None) for piece in (name, *pieces)), *cells])


def _spread(page: Page, found: Comparisons) -> None:
    on = (
        "UNPAIRED, each on its own inputs"
        if found.common is None
        else f"on the {plural(found.common, 'input')} that all have"
    )
    page.heading(f"{len(found.names)} runs, {on}")
    page.say("  ".join(f"{n}: {name}" for n, name in enumerate(found.names, 1)))
    first = min(max(page.width - 8 * len(found.names) - 8, 16), 40)
    for kind, rows in groupby(found.spread, lambda row: row.kind):
        heads = "".join(f"{n:>8}" for n in range(1, len(found.names) + 1))
        page.add([(fit(_HEADINGS[kind], first), "heading"), (f"{heads}{'spread':>8}", "dim")])
        for row in rows:
            values = "".join(share(figure.value).rjust(8) for figure in row.figures)
            width = UNDEFINED if row.width is None else f"{100 * row.width:.1f}"
            page.add([(fit(row.name, first), "plain"), (values, "plain"), (width.rjust(8), "strong")])


def draw_compared(page: Page, found: Comparisons) -> None:
    """Outside the app, it ends with the way to the cases."""
    draw_comparisons(page, found)
    if any(each.paired for each in found.pairs):
        page.say("To see the cases side by side: `evaldocket review --screen report`, then =.")
