"""Coverage as a table for each kind of feature, with what was never reached first."""

from decimal import Decimal

from evaldocket.campaign.spread import COUNTED
from evaldocket.rubrics.values import Json
from evaldocket.views.lines import Page, fit, plural


def draw_coverage(page: Page, covered: dict[str, Json]) -> None:
    rows, origins = covered["features"], list(covered["cases"])
    reached = sum(row["cases"] > 0 for row in rows)
    cases = plural(sum(covered["cases"].values()), "case")
    more = plural(covered["invalid"], "more is", "more are")
    apart = f" {more} invalid on purpose, and left out." * bool(covered["invalid"])
    page.say(f"The {cases} of {covered['run']} reach {reached} of {len(rows)} features.{apart}", "strong")
    for field in covered["fields"]:
        if field["thin"]:
            page.say(f"{field['field']} is thin: {field['thin']}.", "warning")
    _fields(page, covered["fields"])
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


def _fields(page: Page, fields: list[dict[str, Json]]) -> None:
    if not fields:
        return
    first = max(8, min(max(len(each["field"]) for each in fields) + 2, page.width - 50))
    page.add([])
    page.add([(fit("Fields", first), "heading"), (f"{'values':>9}{'distinct':>10}  spread", "dim")])
    for each in fields:
        distinct = f"{each['distinct']:,}" + "+" * (each["distinct"] == COUNTED)
        counts = (f"{each['values']:>9,}{distinct:>10}", "warning" if each["thin"] else "plain")
        page.add([(fit(each["field"], first), "plain"), counts, (f"  {_range(each)}", "dim")])


def _range(field: dict[str, Json]) -> str:
    if field["low"] is None:
        return ""
    ends = dict.fromkeys(_end(field[key]) for key in ("low", "high"))
    return " to ".join(ends) + f" {field['measure']}" * (field["measure"] in ("items", "characters"))


def _end(value: Json) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) and abs(value) < 10**9 else f"{Decimal(str(value)):.4g}"
