"""Each criterion's pass rate, by people and by each grader.

It also says whether the labels settle it, and whether two runs' rates can be compared.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from evaldocket.reports.frame import Frame, Measure
from evaldocket.reports.labels import Outputs
from evaldocket.reports.trust import NOT_TRUSTED, TRUSTED, trust_in
from evaldocket.reports.trust_file import TrustFile, contradiction
from evaldocket.results import Hidden, IfSet, Model, OnlyWith, computed
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, Criterion, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter, Term
from evaldocket.rubrics.kinds import CHOICE, NUMBER, PAIR
from evaldocket.rubrics.policy import check_differences, grader_of_record, trust_bars
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.stats.agreement import pass_rate
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import rate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import level_of
from evaldocket.stats.sequential import Limits, Stratum, corrected, strata_of
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Ints, Sheet
from evaldocket.store import catalog, usage
from evaldocket.store.catalog import Run, all_criteria
from evaldocket.store.database import Connection
from evaldocket.store.names import graders_meant
from evaldocket.store.queries import samples
from evaldocket.store.queries.labels import all_scores
from evaldocket.store.queries.selection import Selection

_UNNAMED = {"a": "the main output", "b": "its rival"}


class GraderRates(Model):
    """What one grader said of a run, on one criterion."""

    passes: Hidden[Measure]  # Of the outputs that it decided.
    abstained: int
    errors: int
    mean: IfSet[Estimate | None]  # Of its scores, where it gives any.
    scored: Annotated[int, OnlyWith("mean")]

    @computed
    def pass_rate(self) -> Estimate:
        return self.passes.figure


class CriterionRates(Model):
    """A run's pass rate on one criterion, by people and by each grader."""

    criterion: Hidden[Criterion]
    filter: Hidden[Filter]
    pass_rate: Estimate  # Estimated from the labels.
    labels: Hidden[Measure | None]  # Where every output has one, so that they can be paired.
    bases: Counter[str]
    graders: dict[str, GraderRates]  # In the order in which they came, the retired aside.
    sheet: Hidden[Sheet]
    win_rate: IfSet[Estimate | None]  # Of a pair, by the labels.
    mean: IfSet[Estimate | None]  # Of a number, by the labels.
    left_open: Hidden[list[str]]  # Sentences on the days that the estimates leave out.
    sides: Hidden[dict[str, str]]  # Of a pair: what `a` and `b` are called, by their runs where those are known.

    @computed
    def version(self) -> str:
        return self.criterion.version

    @property
    def level(self) -> Estimate | None:
        return self.win_rate or self.mean


def criteria_of(db: Connection, selection: Selection, frame: Frame) -> Iterator[CriterionRates]:
    for outputs in Outputs.each(db, selection):
        held, rows = outputs.held.get(frame.runs[0].id), outputs.rows(frame.facts.ids)
        if held and held.current and len(rows):
            judged = _judged(db, outputs, rows, frame)
            if held.criterion.question or judged.graders or judged.bases:
                yield judged


def _mean(db: Connection, outputs: Outputs, rows: Ints, grader: str) -> tuple[Estimate | None, int]:
    """A grader's mean score, and of how many. The interval is a rate's, stretched over the range of the scores."""
    criterion, ids = outputs.criterion, outputs.columns.ids
    if criterion.kind not in (CHOICE, NUMBER):
        return None, 0
    numeric = criterion.takes_scores
    criterion_id = next(n for n, each in all_criteria(db).items() if each == criterion)
    if not (found := all_scores(db, criterion_id, grader, ids[rows], numeric=numeric)):
        return None, 0
    by_id = np.full(int(ids.max()) + 1, np.nan)
    for score, own in found.items():
        by_id[own] = score
    scores, ends = by_id[ids[rows]], criterion.range
    used = ~np.isnan(scores)
    if criterion.kind == NUMBER:  # A score outside a rubric's range is the grader's error.
        used &= outputs.sheet.verdicts(grader)[rows] >= 0
    if not used.any():
        return None, 0
    low, high = float(scores[used].min()), float(scores[used].max())
    ends = ends if ends and criterion.question else (0, 1) if 0 <= low <= high <= 1 else (low, high)
    low, span = min(low, ends[0]), max(high, ends[1]) - min(low, ends[0])
    if not span:
        return Estimate(low), int(used.sum())
    share = rate(
        outputs.sheet.family[rows][used], (scores[used] - low) / span, outputs.grade_weights(grader, rows[used])
    )
    return Estimate(low + span * share.value, low + span * share.low, low + span * share.high), int(used.sum())


def _judged(db: Connection, outputs: Outputs, rows: Ints, frame: Frame) -> CriterionRates:
    sheet, criterion, places = outputs.take(rows), outputs.criterion, frame.rows(outputs.columns.ids[rows])
    scope, passing = Filter().plus("criterion", outputs.name), criterion.passing

    def passes(name: str, column: Ints, among: Filter, key: str) -> Measure:
        here = (column >= 0) & (passing is not None)
        bad = Term(key, passing or "", negated=True)
        found = Measure("criterion", name, places[here], sheet.family[here], column[here] == sheet.passing, among, bad)
        return replace(found, otherwise="it decided none" if passing else "the criterion has no pass option")

    graders = {}
    for name in outputs.first_graders(frame.runs[0].id):
        if ((verdicts := sheet.verdicts(name)) != NONE).any():
            decided = scope.plus("grader", name).plus("grade", ABSTAIN, negated=True).plus("grade", ERROR, negated=True)
            measure = passes(f"{criterion.id} by {name}", verdicts, decided, "grade")
            if len(measure.rows):
                measure = replace(measure, weights=outputs.grade_weights(name, rows[verdicts >= 0]))
            abstained, errors = int((verdicts == ABSTAINED).sum()), int((verdicts == ERRED).sum())
            mean, scored = _mean(db, outputs, rows, name)
            graders[name] = GraderRates(passes=measure, abstained=abstained, errors=errors, mean=mean, scored=scored)
    whole = passing is not None and (sheet.label >= 0).any() and (sheet.label[sheet.batch != NONE] >= 0).all()
    labels = passes(criterion.id, sheet.label, scope.plus("is", "unlabelled", negated=True), "label") if whole else None
    ended = sheet if (closed := outputs.sampled(rows)) is rows else outputs.take(closed)
    level = level_of(sample_of(ended, ended.lead)) if criterion.kind in (NUMBER, PAIR) else None
    sides = _UNNAMED | samples.sides_of(db, frame.runs[0].id) if criterion.kind == PAIR else {}
    return CriterionRates(
        criterion=criterion,
        filter=frame.filter + scope,
        pass_rate=pass_rate(ended),
        left_open=outputs.left_open(rows),
        labels=labels,
        bases=outputs.bases(),
        graders=graders,
        sheet=sheet,
        win_rate=level if criterion.kind == PAIR else None,
        mean=level if criterion.kind == NUMBER else None,
        sides=sides,
    )


@dataclass(frozen=True)
class OfRecord:
    name: str
    conclusion: str
    passed: Estimate  # The share of what it decided, as it stands.
    decided: int
    failed: Filter
    corrected: Limits | None  # Where it may stand in for labels.
    looked: bool  # Its trust is a score on the holdout.
    recorded: str = ""  # Where its known errors come from, if that is a trust file.
    objection: str = ""  # Why a trust file does not vouch for it.


@dataclass(frozen=True)
class Judgement:
    name: str
    filter: Filter
    failed: Filter
    outputs: int
    disputes: int
    closed: bool  # The queue does not serve its run.
    estimate: Estimate
    strata: list[Stratum]
    grader: OfRecord | None
    missing_grader: str | None  # The rubric names it, and it has graded nothing here or is retired.


def graders_of_record(judged: CriterionRates, description: dict[str, Json]) -> list[str]:
    """The first stands. A grader that is tried later changes nothing until the rubric names it or the first retires."""
    named = grader_of_record(description, judged.criterion.id)
    return list(judged.graders) if named is None else graders_meant(named, judged.graders)


def judgement_of(
    db: Connection, judged: CriterionRates, frame: Frame, description: dict[str, Json], trust: TrustFile | None = None
) -> Judgement:
    sheet, passing = judged.sheet, judged.criterion.passing
    strata = strata_of(sample_of(sheet, sheet.lead)) if passing else []
    first = graders_of_record(judged, description)[:1]
    return Judgement(
        name=judged.criterion.id,
        filter=judged.filter,
        failed=judged.filter.plus("label", passing, negated=True).plus("is", "unlabelled", negated=True),
        outputs=sum(each.size for each in strata),
        disputes=Selection(db, judged.filter.plus("is", "disputed"), counting=True).count(db),
        closed=any(run.closed for run in frame.runs),
        estimate=judged.pass_rate,
        strata=strata,
        grader=_of_record(db, judged, frame, description, first[0], trust) if first and strata else None,
        missing_grader=None if first else grader_of_record(description, judged.criterion.id),
    )


def _of_record(
    db: Connection,
    judged: CriterionRates,
    frame: Frame,
    description: dict[str, Json],
    grader: str,
    trust: TrustFile | None,
) -> OfRecord:
    scope = Filter().plus("criterion", judged.filter.values("criterion")[-1])
    outputs = next(Outputs.each(db, Selection(db, scope, counting=True)))
    bars, passes = trust_bars(description, judged.criterion.id), judged.graders[grader].passes
    here = trust_in(outputs, grader, bars)
    # It stands in on labels from elsewhere. Those of this run would be tested twice, and again after each new one.
    elsewhere = trust_in(outputs, grader, bars, ~np.isin(outputs.columns.ids, frame.facts.ids))
    rate = None
    if elsewhere.conclusion == TRUSTED:
        rate = corrected(judged.sheet, grader, elsewhere.figure("TPR"), elsewhere.figure("TNR"))
    own = passes.figure, len(passes.rows), passes.cases(frame.filter)
    found = OfRecord(grader, here.conclusion, *own, rate, outputs.scored_on_holdout(grader))
    if trust is None or here.changed:  # A file that was written before the change cannot vouch for it.
        return found
    if isinstance(record := trust.record_of(judged.criterion, grader), str):
        return replace(found, objection=record)
    subject, recorded = f"{grader} on {judged.criterion.id}", record.trust(bars)
    labels = plural(record.labels, "label")
    if record.rests_on_any(frame.runs):
        return replace(found, objection=f"{trust.path} was not used for {subject}: it rests on this run's own labels.")
    if recorded.conclusion != TRUSTED:
        short = ", ".join(bar.name for bar in recorded.bars if not bar.cleared)
        why = f"it does not clear the bar for {short}" if short else f"it was measured on {recorded.rests_on} only"
        found = replace(found, objection=f"{trust.path} does not vouch for {subject}: {why} ({labels}).")
        return replace(found, conclusion=NOT_TRUSTED, corrected=None) if recorded.conclusion == NOT_TRUSTED else found
    if figure := contradiction(recorded, elsewhere):
        objection = f"The labels in this store contradict {trust.path} on the {figure} of {subject}."
        return replace(found, corrected=None, objection=objection)
    by_file = corrected(judged.sheet, grader, recorded.figure("TPR"), recorded.figure("TNR"))
    if by_file and rate:  # The store vouches for it too, so a decision must hold by both.
        by_file = Limits(by_file.value, min(by_file.low, rate.low), max(by_file.high, rate.high))
    return replace(
        found,
        conclusion=NOT_TRUSTED if here.runs and here.conclusion == NOT_TRUSTED else TRUSTED,
        corrected=by_file,
        recorded=f"{labels} in {trust.path}, written on {trust.written}",
    )


# Which of a run's gated criteria have labels enough, so that a reviewer can stop.


def refuse_other_checks(db: Connection, runs: Sequence[Run]) -> None:
    newest = max(runs, key=lambda run: (run.rubric_id is not None, run.id))
    for run in runs:
        if run.rubric_id is None and newest.rubric_id:
            raise _refused(newest, run, f'only "{newest.name}" was checked')
        if run.checks_digest != newest.checks_digest:
            differing = check_differences(*(catalog.rubric_description(db, each.id) for each in (run, newest)))
            raise _refused(newest, run, f"their checks differ in {', '.join(differing)}")
    ours = usage.files_of(db, newest.id)
    for run in runs if ours else ():
        if edited := sorted(name for name, was in usage.files_of(db, run.id).items() if ours.get(name, was) != was):
            raise _refused(newest, run, f"their checks read {', '.join(edited[:5])}, which changed between them")


def refuse_other_criteria(db: Connection, runs: Sequence[Run]) -> None:
    def written(run: Run) -> dict[str, str]:
        asked = (held.criterion for held in catalog.criteria_of(db, run.id) if held.asked and held.criterion.question)
        return {name_key(criterion.id): criterion.version for criterion in asked}

    newest = max(runs, key=lambda run: run.id)
    for run in runs:
        ours, theirs = written(newest), written(run)
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise _refused(
                newest, run, f"they were not asked the same question as the criterion {', '.join(differing)}"
            )


def refuse_other_graders(sides: Sequence[tuple[Run, list[CriterionRates]]]) -> None:
    *others, (newest, ours) = sides
    graders = {name_key(each.criterion.id): each.graders.keys() for each in ours}
    for run, theirs in others:
        for each in theirs:
            if each.graders and (named := graders.get(name_key(each.criterion.id))) and not named & each.graders.keys():
                raise DocketError(
                    f'"{each.criterion.id}" was graded by {", ".join(each.graders)} in "{run.name}", but by '
                    f'{", ".join(named)} in "{newest.name}", so they cannot be compared. '
                    "Grade either with the other's version, as in "
                    f"`evaldocket grade --rubric FILE --grader FILE --run {shlex.quote(run.name)}`."
                )


def _refused(newest: Run, other: Run, why: str) -> DocketError:
    return DocketError(
        f'The runs "{other.name}" and "{newest.name}" cannot be compared: {why}. Give "{other.name}" the other\'s '
        f"rubric: `evaldocket recheck --rubric FILE --run {shlex.quote(other.stream or other.name)}`."
        + f" Or leave out the older days, as with --filter since:{newest.name[-10:]}."
        * bool(other.stream)
    )
