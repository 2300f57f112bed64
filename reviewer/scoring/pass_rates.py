"""A frame's criteria: what people would say, and what each grader did."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from evaldocket.calibrating.sheets import Outputs
from evaldocket.measure.agreement import pass_rate
from evaldocket.measure.figure import Figure
from evaldocket.measure.rates import rate
from evaldocket.measure.sampling import sample_of
from evaldocket.measure.scored import level_of
from evaldocket.measure.sheet import ABSTAINED, ERRED, NONE, Ints, Sheet
from evaldocket.rubrics.contract.criteria import ABSTAIN, ERROR, Criterion
from evaldocket.rubrics.contract.kinds import CHOICE, NUMBER, PAIR
from evaldocket.rubrics.filters import Filter, Term
from evaldocket.rubrics.values import Json
from evaldocket.scoring.frame import Frame, Measure
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups.catalog import all_criteria
from evaldocket.store.queries import twins
from evaldocket.store.queries.judged import all_scores
from evaldocket.store.queries.selection import Selection

_UNNAMED = {"a": "the main output", "b": "its rival"}


@dataclass(frozen=True)
class Graded:
    passes: Measure  # Of the outputs that it decided.
    abstained: int
    errors: int
    mean: Figure | None = None  # Of its scores, where it gives any.
    scored: int = 0


@dataclass(frozen=True)
class Judged:
    criterion: Criterion
    filter: Filter
    pass_rate: Figure  # Estimated from the labels.
    labels: Measure | None  # Where every output has one, so that they can be paired.
    bases: Counter[str]
    graders: dict[str, Graded]  # In the order in which they came, the retired aside.
    sheet: Sheet
    level: Figure | None  # By the labels: a pair's win rate, or a number's mean.
    sides: dict[str, str]  # Of a pair: what `a` and `b` are called, by their runs where those are known.

    def to_json(self) -> dict[str, Json]:
        graders = {
            name: {"pass_rate": each.passes.figure.to_json(), "abstained": each.abstained, "errors": each.errors}
            | ({"mean": each.mean.to_json(), "scored": each.scored} if each.mean else {})
            for name, each in self.graders.items()
        }
        return {
            "version": self.criterion.version,
            "pass_rate": self.pass_rate.to_json(),
            "bases": self.bases,
            "graders": graders,
        } | ({"win_rate" if self.criterion.kind == PAIR else "mean": self.level.to_json()} if self.level else {})


def criteria_of(db: Connection, selection: Selection, frame: Frame) -> Iterator[Judged]:
    for outputs in Outputs.each(db, selection):
        held, rows = outputs.held.get(frame.runs[0].id), outputs.rows(frame.facts.ids)
        if held and held.current and len(rows):
            judged = _judged(db, outputs, rows, frame)
            if held.criterion.question or judged.graders or judged.bases:
                yield judged


def _mean(db: Connection, outputs: Outputs, rows: Ints, grader: str) -> tuple[Figure | None, int]:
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
        return Figure(low), int(used.sum())
    share = rate(outputs.sheet.family[rows][used], (scores[used] - low) / span)
    return Figure(low + span * share.value, low + span * share.low, low + span * share.high), int(used.sum())


def _judged(db: Connection, outputs: Outputs, rows: Ints, frame: Frame) -> Judged:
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
            apart = int((verdicts == ABSTAINED).sum()), int((verdicts == ERRED).sum())
            graders[name] = Graded(measure, *apart, *_mean(db, outputs, rows, name))
    whole = passing is not None and (sheet.label >= 0).any() and (sheet.label[sheet.batch != NONE] >= 0).all()
    labels = passes(criterion.id, sheet.label, scope.plus("is", "unlabelled", negated=True), "label") if whole else None
    level = level_of(sample_of(sheet, sheet.lead)) if criterion.kind in (NUMBER, PAIR) else None
    sides = _UNNAMED | twins.sides_of(db, frame.runs[0].id) if criterion.kind == PAIR else {}
    facts = (pass_rate(sheet), labels, outputs.bases(), graders, sheet, level, sides)
    return Judged(criterion, frame.filter + scope, *facts)
