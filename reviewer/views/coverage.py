"""Coverage as a table for each kind of feature, with what was never reached first."""

from evaldocket.rubrics.values import Json
from evaldocket.views.lines import Page, fit, plural


def draw_coverage(page: Page, covered: dict[str, Json]) -> None:
    rows, origins = covered["features"], list(covered["cases"])
    reached = sum(row["cases"] > 0 for row in rows)
    cases = plural(sum(covered["cases"].values()), "case")
    apart = f" {covered['invalid']:,} more are invalid on purpose, and left out." * bool(covered["invalid"])
    page.say(f"The {cases} of {covered['run']} reach {reached} of {len(rows)} features.{apart}", "strong")
    first = min(max((len(row["feature"]) for row in rows), default=0) + 2, page.width - 11 * len(origins))
    for kind in dict.fromkeys(row["kind"] for row in rows):
        page.add([])
        page.add(
            [(fit(kind.capitalize(), first), "heading"), *((fit(origin, 11, right=True), "dim") for origin in origins)]
        )
        for row in sorted((row for row in rows if row["kind"] == kind), key=lambda row: row["cases"] > 0):
            counts = [row["by_origin"].get(origin, 0) for origin in origins]
            cells = [(f"{count:>11,}", "plain") if count else (f"{'never':>11}", "warning") for count in counts]
            page.add([(fit(row["feature"], first), "plain"), *cells])
