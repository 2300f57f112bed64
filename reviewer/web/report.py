"""The report as a web page with no script: the release decision, how far to trust each grader, and the figures."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evaldocket import text
from evaldocket.context import Context
from evaldocket.files import writing
from evaldocket.monitor import charts
from evaldocket.reports import agreement_text, scorecard_text
from evaldocket.reports.agreement import AgreementResult, Row, Subject, led_by, measure_agreement
from evaldocket.reports.calibration import CalibrationResult, GraderCalibration, calibrate
from evaldocket.reports.calibration_text import bar_in_words, trust_basis
from evaldocket.reports.gate import gate
from evaldocket.reports.gate_text import plain_reasons, without_commands
from evaldocket.reports.holdout import holdout_in_words
from evaldocket.reports.scorecard import ReportResult
from evaldocket.reports.trust import HOLDOUT
from evaldocket.rubrics.errors import DocketError
from evaldocket.text import plural, resting_on
from evaldocket.web import pages, plots


@dataclass(frozen=True)
class GraderSection:
    """One grader on one question."""

    subject: Subject
    row: Row
    calibrated: GraderCalibration
    names: dict[str, str]  # What the page calls an answer, where that is not the answer itself.

    @property
    def bars(self) -> list[tuple[bool | None, str]]:
        """Whether each bar is cleared, and its sentence. What it catches matters most, so that comes first."""
        bars = sorted(self.calibrated.trust.bars, key=lambda bar: bar.name != "TNR")
        return [(bar.cleared, bar_in_words(bar, of_option=bool(self.subject.option))) for bar in bars]

    @property
    def counted(self) -> str:
        """The rates that a reader gets by counting in the table, and why they are not the ones that lead."""
        trust, counts = self.calibrated.trust, self.row.agreement
        if counts is None:
            return ""
        plain = {"TNR": counts.tnr.value, "TPR": counts.tpr.value, "accuracy": counts.accuracy.value}
        led = {bar.name: bar.figure.value for bar in trust.bars}
        rates = {name: value for name, value in plain.items() if name in led and value is not None}
        if all((own := led[name]) is not None and abs(own - value) < 0.005 for name, value in rates.items()):
            return ""
        said = " and ".join(f"{name} {text.percent(value)}" for name, value in rates.items())
        if all(led[name] is None for name in rates):
            return f"Counting the labelled outputs gives {said}, but these are no fair sample, so that may be far off."
        why = []
        if counts.estimated.sample < counts.estimated.outputs:
            why.append(
                "weight each label by the outputs that it stands for, since the grader's verdicts are not all "
                "checked equally often"
            )
        why += ["use only the holdout"] * (trust.rests_on == HOLDOUT)
        why += ["draw on other runs"] * ([run.name for run in trust.runs] != [self.subject.run])
        because = ", and ".join(why) or "use only the labels that make a fair sample"
        return f"Simply counting the labelled outputs gives {said}. The figures above differ because they {because}."


def write_web_page(context: Context, card: ReportResult, by: Sequence[str], path: Path) -> None:
    by = [name for name in by if name not in card.periods]
    sliced = by or [name for name in card.slices if name not in card.periods]
    measured = measure_agreement(context.store, card.filter, by=sliced)
    try:  # Production is no candidate for release.
        decided, refusal = None if card.stream else gate(context.store, card.filter, None, None), ""
    except DocketError as error:  # Such as runs with different checks, whose figures can still be shown.
        decided, refusal = None, str(error)
    calibration = calibrate(context.store, card.filter, None, by)
    holdout, looks = calibration.holdout, ""
    if holdout and card.holdout and (new := holdout.scored - card.holdout.scored):
        versions = plural(new, "grader version")
        looks = f"Making this page scored {versions} on the holdout for the first time. That is logged."
    warnings = [each for each in dict.fromkeys([*measured.caveats, *calibration.caveats]) if each not in card.caveats]
    helpers = (led_by, resting_on, holdout_in_words, plural, trust_basis, without_commands)
    page = pages.rendered(
        "report.html",
        **{each.__name__: each for each in helpers},
        text=text,
        plots=plots,
        scorecard_text=scorecard_text,
        agreement_text=agreement_text,
        card=card,
        charts=charts,
        over_time=charts.charts_for(context.store, card),
        measured=measured,
        decision=None if decided is None else decided.decision,
        reasons=None if decided is None else plain_reasons(decided),
        refusal=refusal,
        graders=list(_graders(card, measured, calibration)),
        holdout=holdout,
        looks=looks,
        warnings=[*card.caveats, *warnings],
        made=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
        style=pages.source("look.css", "report.css"),
    )
    with writing(path) as file:
        file.write(page)
    for message in filter(None, [*warnings, looks, f"Wrote {path}."]):
        context.warn(message)


def _graders(card: ReportResult, measured: AgreementResult, calibration: CalibrationResult) -> Iterator[GraderSection]:
    found = {(each.criterion, each.option, each.grader): each for each in calibration.graders}
    for subject in measured.subjects:
        sides = next((each.sides for each in card.criteria if each.criterion == subject.criterion), {})
        names = {"pass": "yes", "fail": "no"} if subject.option else sides
        for row in subject.rows:
            if row.slice is None and (calibrated := found.get((subject.name, subject.option, row.grader or ""))):
                yield GraderSection(subject, row, calibrated, names)
