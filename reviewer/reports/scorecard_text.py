"""A scorecard as text."""

from collections.abc import Callable

from evaldocket.reports.agreement_text import level_in_words, means_in_words
from evaldocket.reports.holdout import draw_holdout
from evaldocket.reports.pass_rates import CriterionRates
from evaldocket.reports.scorecard import UNCHECKED, Point, ReportResult, Row, Scores, Usage
from evaldocket.rubrics.criteria import ABSTAIN, ERROR
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import CHOICE
from evaldocket.stats.estimate import Estimate
from evaldocket.text import Line, Page, bar, figure_line, fit, limits, plural, resting_on, share, share_cells


def heading(usage: Usage) -> str:
    return "Tokens and cost" if usage.priced else "Tokens"


def dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 or not amount else f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def cost(usage: Usage) -> str:
    return "≤" * bool(usage.unpriced) + dollars(usage.dollars)


def usage_rows(usage: Usage, outputs: int) -> list[tuple[str, str, str]]:
    """A name, a total, and the rate behind it. A total that leaves out some outputs says so."""

    def among(counted: int) -> str:
        return f", in {counted:,} of {plural(outputs, 'output')}" * (counted < outputs)

    taken, metered = usage.tokens, usage.tokens.outputs
    rows = [
        (name, f"{total:,}", f"{total / metered:,.0f} each{among(metered)}")
        for name, total in (("input tokens", usage.tokens.input), ("output tokens", usage.tokens.output))
        if metered
    ]
    for name, total in (("cache reads", taken.cache_read), ("cache writes", taken.cache_write + taken.cache_write_1h)):
        if total:
            rows.append((name, f"{total:,}", f"{total / taken.input:.0%} of the input tokens"))
    if usage.unpriced:
        missing = f"the target has no price for {' or '.join(usage.unpriced)}"
        rows.append(("cost at most", dollars(usage.dollars), missing + among(usage.priced)))
        rows.append(("cost at least", dollars(usage.at_least), "at the lowest price that cached tokens can have"))
    elif usage.priced:
        rate = dollars(1000 * usage.dollars / usage.priced)
        rows.append(("cost", dollars(usage.dollars), f"{rate} a thousand outputs{among(usage.priced)}"))
    return rows


def draw_usage(page: Page, usage: Usage, outputs: int, name_width: int) -> None:
    if rows := usage_rows(usage, outputs):
        page.heading(heading(usage))
    for name, total, rate in rows:
        page.add([(fit(name, name_width), "plain"), (f"{total:>10}", "strong"), (f" {rate}", "dim")])


SECTIONS = {
    "faults": "Faults: the share of outputs that have each",
    "properties": "Failure rate by property",
    "owners": "Failure rate by owner",
    "severities": "Failure rate by severity",
}
WRONG_STEPS = "First wrong step, in the outputs where a reviewer marked one"
LISTED = 40


def title(card: ReportResult) -> str:
    narrowed = card.filter.without("run")
    return " · ".join(filter(None, [", ".join(card.names[:5]), str(narrowed), plural(card.outputs, "output")]))


def meaning(card: ReportResult) -> list[str]:
    whole = card.whole
    valid, right = (share(row.figure.value) for row in (whole.validity, whole.field_accuracy))
    said = []
    if card.unchecked:
        which = "these outputs" if whole.failing.figure.value is None else plural(card.unchecked, "output")
        said.append(f"Nothing checked {which}: no schema, rule or gold was applied.")
        said.append("`evaldocket recheck --rubric FILE` applies a rubric that has some.")
    if whole.field_accuracy.figure.value is not None and whole.score.value is not None:
        said.append(f"{valid} valid × {right} of fields right = a score of {share(whole.score.value)}.")
    if apart := card.outputs - whole.outputs:
        said.append(f"Left out of these figures: {plural(apart, 'request')} that are invalid on purpose.")
    if card.accepted and (unjudged := card.invalid_requests - card.accepted.of):
        said.append(
            f"Neither refused nor accepted: {plural(unjudged, 'invalid request')} whose call failed or was stopped, "
            "whose output is invalid, or on which a rule broke."
        )
    elif card.invalid_errors:
        said.append(f"The call failed on {card.invalid_errors:,} of them.")
    if card.copies:
        said.append(f"Left out: {plural(card.copies, 'output')} that a later run has too, with the same id and time.")
    if card.golds_by_reviewers:
        said.append(f"Reviewers set the gold of {plural(card.golds_by_reviewers, 'output')}, with an output in view.")
    return said


def headline(card: ReportResult) -> list[tuple[Row, str]]:
    """Each row, with the word for what its count counts. On free text, only those that apply."""
    whole = card.whole
    rows = [(whole.validity, "invalid"), *([(card.repaired, "invalid")] if card.repaired else [])]
    rows += [(whole.field_accuracy, "outputs"), (Row(name="score", figure=whole.score, filter=whole.filter), "")]
    if weighted := card.weighted:
        figures = {"weighted validity": weighted.validity, "weighted score": weighted.score}
        rows += [(Row(name=name, figure=figure, filter=whole.filter), "") for name, figure in figures.items()]
    rows.append((whole.failing, ""))
    rows += [(card.accepted, "")] if card.accepted else []
    return [(row, word) for row, word in rows if row.figure.value is not None or not card.free_text]


def sections(card: ReportResult) -> dict[str, list[Row]]:
    """The failure rates by heading, without those that nothing measured."""
    kept = {name: [row for row in rows if row.figure.reason != UNCHECKED] for name, rows in card.sections.items()}
    return {heading: kept[name] for name, heading in SECTIONS.items() if kept[name]}


def counted(row: Row, word: str) -> str:
    """A field's rate is over leaves, so its count of outputs is said in another way."""
    if word == "outputs":
        return f"wrong in {row.count:,} of {row.of:,}"
    return f"{row.count:,} of {row.of:,} {word}" * bool(row.of)


def weights_in_words(card: ReportResult) -> str:
    if card.weighted is None:
        return ""
    weights = card.weighted.weights
    shares = ", ".join(f"{value} {each:g}" for value, each in weights.shares.items())
    return f"Weights by {weights.slice} ({shares}), from {weights.source}, {weights.window}."


def wrong_steps(card: ReportResult) -> list[tuple[str, str]]:
    return [(each.tool or f"({each.kind})", plural(each.outputs, "output")) for each in card.wrong_steps]


def draw_report(page: Page, card: ReportResult, charts: Callable[[Page], None] | None = None) -> None:
    for warning in card.caveats:
        page.say(warning, "warning")
    page.heading(title(card))
    if not card.outputs:
        page.say("No output is here. Import some, or loosen the filter.")
        return
    for n, sentence in enumerate(meaning(card)):
        page.say(sentence, "dim" if n else "plain")
    for row, word in headline(card):
        _row(page, row, word)
    if card.weighted:
        page.say(weights_in_words(card), "dim")
    for name, parts in card.slices.items():
        _slices(page, name, parts)
    if charts:
        charts(page)
    _rows(page, "Accuracy by gold field, worst first", card.fields, "outputs")
    for heading, rows in sections(card).items():
        _rows(page, heading, rows, "")
    if card.wrong_steps:
        page.heading(WRONG_STEPS)
    for name, outputs in wrong_steps(card):
        page.add([(fit(name, _name_width(page)), "plain"), (f" {outputs}", "strong")])
    if card.latency:
        page.heading("Latency, 95th percentile")
    for row in card.latency:
        spread = limits(row.figure, lambda value: f"{value:,.0f}") or row.figure.reason
        line = [(fit(row.name, _name_width(page)), "plain"), (f"{row.figure.value:>7,.0f} ms", "strong")]
        page.add([*line, (f" {spread} · {plural(row.of, 'call')}", "dim")], str(row.filter))
    draw_usage(page, card.usage, card.outputs, _name_width(page))
    for judged in card.criteria:
        _criterion(page, judged)
    _trend(page, card.trend, card.filter.without("run"))
    draw_holdout(page, card.holdout)


def _name_width(page: Page) -> int:
    return 24 if page.width < 110 else 44


def _row(page: Page, row: Row, word: str) -> None:
    line: Line = [(fit(row.name or "(the whole output)", _name_width(page)), "plain")]
    if row.figure.value is None:
        figure_line(page, row.name, row.figure, link=str(row.filter), name_width=_name_width(page))
    else:
        line += [*share_cells(row.figure), *bar(row.figure, 11 if page.width < 110 else 31)]
        page.add([*line, (f" {counted(row, word)}", "dim")], str(row.filter))


def _rows(page: Page, heading: str, rows: list[Row], word: str) -> None:
    if rows:
        page.heading(heading)
    for row in rows[:LISTED]:
        _row(page, row, word)
    if len(rows) > LISTED:
        page.say(f"… and {len(rows) - LISTED:,} more, which `evaldocket report --json` lists.", "dim")


def columns_of(parts: list[Scores]) -> dict[str, list[Estimate]]:
    """Those that say something."""
    columns = {
        "validity": [each.validity.figure for each in parts],
        "fields": [each.field_accuracy.figure for each in parts],
        "score": [each.score for each in parts],
        "any failure": [each.failing.figure for each in parts],
    }
    return {name: figures for name, figures in columns.items() if any(each.value is not None for each in figures)}


def _slices(page: Page, name: str, parts: list[Scores]) -> None:
    page.heading(f"By {name}")
    columns = columns_of(parts)
    first = min(max((len(each.name) for each in parts), default=0) + 1, 20 if page.width < 110 else 30)
    spare = (page.width - first - 9 - 9 * len(columns)) // 15  # So many columns have room for their intervals.
    full = sorted(columns, key=("score", "validity", "any failure", "fields").index)[: max(spare, 1)]
    heads = "".join(f" {each:>8}".ljust(24) if each in full else f" {each.removeprefix('any '):>8}" for each in columns)
    page.add([(f"{'':{first}}{'outputs':>9}{heads}", "dim")])
    for n, part in enumerate(parts):
        line: Line = [(fit(part.name, first), "plain"), (f"{part.outputs:>9,}", "plain")]
        for each, figures in columns.items():
            line += [("  ", "plain"), *share_cells(figures[n], interval=each in full)]
        page.add(line, str(part.filter))


def _criterion(page: Page, judged: CriterionRates) -> None:
    if judged.criterion.kind != CHOICE:
        page.heading(judged.criterion.id)
        for sentence in means_in_words(judged):
            page.say(sentence, link=str(judged.filter))
        page.say(level_in_words(judged), link=str(judged.filter))
        return
    page.heading(f"Pass rate of {judged.criterion.id}")
    _row(page, Row(name="true, from labels", figure=judged.pass_rate, filter=judged.filter), "")
    for grader, graded in judged.graders.items():
        passes, theirs = graded.passes, judged.filter.plus("grader", grader)
        _row(
            page,
            Row(
                name=grader,
                figure=passes.figure,
                count=passes.against,
                of=len(passes.rows),
                filter=passes.cases(theirs),
            ),
            "failed",
        )
        apart = [(ABSTAIN, graded.abstained, "abstention"), (ERROR, graded.errors, "grader error")]
        cells = [
            ((f" {plural(n, noun)} ", "plain"), str(theirs.plus("grade", verdict)) if n else None)
            for verdict, n, noun in apart
        ]
        page.add_cells([(("  counted apart:", "dim"), None), *cells])
    for sentence in means_in_words(judged):
        page.say(sentence, link=str(judged.filter))
    if judged.bases:
        page.say(f"Labels: {resting_on(judged.bases)}.", "dim")


def series_of(points: list[Point]) -> dict[str, list[float | None]]:
    fields = sorted(points[-1].fields, key=points[-1].fields.__getitem__)[:LISTED] if points else []
    series = {
        "validity": [each.validity for each in points],
        "field accuracy": [each.field_accuracy for each in points],
    }
    series |= {name: [each.fields.get(name) for each in points] for name in fields}
    return {name: values for name, values in series.items() if any(value is not None for value in values)}


def _trend(page: Page, points: list[Point], chosen: Filter) -> None:
    points = points[-((page.width - 20) // 11) :]
    if not (series := series_of(points)):
        return
    page.heading("Trend, the oldest run first")
    size = min(max(len(each.run) for each in points) + 2, (page.width - 20) // len(points))
    size = max(size, 11)
    names = [
        (each.run if len(each.run) < size - 1 else f"…{each.run[3 - size :]}") + "*" * (not each.same_checks)
        for each in points
    ]
    heads = [
        ((fit(name, size, right=True), "key"), str(chosen.plus("run", each.run)))
        for name, each in zip(names, points, strict=True)
    ]
    page.add_cells([((" " * 20, "plain"), None), *heads])
    page.add([(fit("answered", 20) + "".join(f"{each.answered:>{size},}" for each in points), "dim")])
    for name, values in series.items():
        page.add([(fit(name, 20), "plain"), ("".join(share(value).rjust(size) for value in values), "strong")])
    other = " * had other checks." * any(not each.same_checks for each in points)
    page.say(f"Point values; `evaldocket compare` says whether a change is more than noise.{other}", "dim")
