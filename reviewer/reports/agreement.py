"""Grader-human agreement for a store: which criteria, graders and slices there are, and the figures of each."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from evaldocket.reports.holdout import after_scoring
from evaldocket.reports.labels import Outputs
from evaldocket.results import (
    AsObject,
    Caveats,
    DumpedAs,
    Hidden,
    IfSet,
    Inline,
    Model,
    Result,
    Slice,
    computed,
)
from evaldocket.rubrics.criteria import Criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import ANY, Filter, slice_key
from evaldocket.rubrics.kinds import NUMBER, PAIR
from evaldocket.rubrics.values import Json
from evaldocket.stats.agreement import Agreement, agreement, pass_rate
from evaldocket.stats.alpha import Pair, Reviewers
from evaldocket.stats.alt_test import EPSILON, AltTest, Contests
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.scores import level_of, suggested_threshold
from evaldocket.stats.sheet import NONE, Ints, distinct, where
from evaldocket.store.database import Store
from evaldocket.store.queries import counts, labels
from evaldocket.store.queries.selection import Selection
from evaldocket.store.splits import Holdout

NO_VALUE = "(none)"
FEWEST_TO_RANK = 3  # Labelled families. Many labels on the variants of one case say little about its slice.


@dataclass(frozen=True)
class Row:
    """The figures of one grader, or of people alone, on all outputs in scope or on one slice of them."""

    grader: str | None
    slice: tuple[str, str] | None
    filter: Filter  # Lists the outputs that the row is about.
    outputs: int
    labels: int
    pass_rate: Estimate
    agreement: Agreement | None
    examples: int = 0  # Outputs left out, as of one family with an example that the grader was given.
    level: Estimate | None = None  # By people's labels: a pair's win rate, or a number's mean.
    threshold: float | None = None  # The lowest passing score that would serve best.
    threshold_moves: bool = False  # Adopting it would change a labelled output's grade.
    stand_in: AltTest | None = None  # With three reviewers or more.
    families: int = 0  # Of the labelled outputs that the grader, if there is one, gave an answer on.


@dataclass
class Subject:
    """One version of one criterion."""

    criterion: Criterion
    name: str  # As a filter knows it.
    asked: bool
    run: str  # The run that the estimates describe.
    runs: int  # How many the plain figures describe.
    bases: Counter[str]
    reviewers: Reviewers
    option: str | None  # For one option of several.
    sides: str
    rows: list[Row] = field(default_factory=list)

    @property
    def title(self) -> str:
        return f"{self.name}: {self.option}" if self.option else self.name


_NO_GRADER = Estimate.undefined("no grader")


class Metrics(Model):
    """The figures that are given both as labelled and as estimated."""

    accuracy: Estimate = _NO_GRADER
    kappa: Estimate = _NO_GRADER
    tpr: Estimate = _NO_GRADER
    tnr: Estimate = _NO_GRADER
    spearman: Estimate = _NO_GRADER
    mae: Estimate = _NO_GRADER
    auc: Estimate = _NO_GRADER


class EstimatedMetrics(Metrics):
    """The figures for a whole run, estimated from its sample."""

    run: IfSet[str | None] = None
    pass_rate: Estimate
    win_rate: IfSet[Estimate | None] = None
    mean: IfSet[Estimate | None] = None
    sample: IfSet[int | None] = None
    outputs: IfSet[int | None] = None
    pairs: Inline[dict[str, Estimate]] = Field(default_factory=dict)  # The figures that only a pair has.


class GraderMetrics(Metrics):
    """One grader's figures on the labelled outputs."""

    grader: str | None
    n: int = 0
    with_score: IfSet[int | None] = None
    abstained: int = 0
    errors: int = 0
    confusion: dict[str, dict[str, int]] = Field(default_factory=dict)  # By label, then by grade.
    macro_f1: Estimate = _NO_GRADER
    ac1: IfSet[Estimate | None] = None
    estimated: EstimatedMetrics

    @classmethod
    def of(cls, found: Agreement | None, of_run: dict[str, Any], **fields: Any) -> Self:
        if found:
            fields |= vars(found) | found.scored
            of_run = vars(found.estimated) | found.estimated.scored | of_run
        return cls.model_validate(fields | {"estimated": of_run})


class CriterionVersion(Model):
    """What a figure is about: one version of a criterion, or one option of it."""

    criterion: str
    version: str
    option: IfSet[str | None]


def _stand_in(test: AltTest) -> dict[str, Json]:
    return test._asdict() | {"passes": test.passes} | ({"reason": test.reason} if test.reason else {})


class GraderAgreement(GraderMetrics, CriterionVersion):
    """How well one grader agrees with people on one criterion, over all outputs or one slice."""

    slice: Slice | None
    outputs: int
    labels: int
    threshold: float | None
    stand_in: IfSet[Annotated[AltTest | None, DumpedAs(_stand_in)]]
    bases: IfSet[dict[str, int] | None] = None
    examples_left_out: IfSet[int | None] = None


class ReviewerAgreement(CriterionVersion):
    """How well reviewers agree with each other on one criterion."""

    alpha: Estimate
    pairs: list[Pair]


class AgreementResult(Result):
    """How well each grader agrees with people, and they with each other."""

    filter: Hidden[Filter]
    subjects: Hidden[list[Subject]]
    caveats: Caveats
    holdout: AsObject[Holdout | None]

    @computed
    def graders(self) -> list[GraderAgreement]:
        return [_grader_agreement(subject, row) for subject in self.subjects for row in subject.rows]

    @computed
    def reviewers(self) -> list[ReviewerAgreement]:
        return [ReviewerAgreement(**_names(each), **vars(each.reviewers)) for each in self.subjects]


def measure_agreement(
    store: Store,
    chosen: Filter,
    grader: str | None = None,
    by: Sequence[str] = (),
    who: str | None = None,
    *,
    epsilon: float = EPSILON,
    shown: Callable[[list[Subject]], tuple[str, str | None] | None] | None = None,
) -> AgreementResult:
    """A front that shows one criterion and grader says which with `shown`. Only that is a look at the holdout."""
    with store.read() as db:
        slices = dict(labels.slice_members(db, name) for name in by)
        subjects, scored, left_open = [], set[tuple[str, str]](), set[str]()
        for outputs in Outputs.each(db, Selection(db, chosen, counting=True), by_option=True):
            subject = subject_of(outputs)
            subject.rows = list(rows_of(outputs, chosen, grader, slices, epsilon))
            of_a_log = (
                not outputs.criterion.question and outputs.sheet.grades and outputs.held[outputs.newest.id].current
            )
            if subject.rows and (subject.asked or outputs.columns.votes or of_a_log):
                subjects.append(subject)
                left_open.update(outputs.left_open() if outputs.streams else ())
                scored |= {(outputs.name, name) for name in outputs.graders(grader) if outputs.scored_on_holdout(name)}
        if grader and not subjects:
            raise no_such_grader(grader)
        subjects.sort(key=lambda subject: (not subject.bases, not subject.asked))
        unfinished = counts.unfinished(db) + sorted(left_open)
    if shown:
        scored &= {shown(subjects)}
    looked = after_scoring(store, {name for _, name in scored}, "agreement", who)
    return AgreementResult(
        filter=chosen, subjects=subjects, caveats=unfinished + looked.warnings, holdout=looked.holdout
    )


def no_such_grader(name: str) -> DocketError:
    return DocketError(f'No grader "{name}" has graded these outputs. `evaldocket status` lists the graders.')


def subject_of(outputs: Outputs) -> Subject:
    return Subject(
        criterion=outputs.criterion,
        name=outputs.name,
        asked=outputs.asked,
        run=outputs.described,
        runs=len(outputs.runs),
        bases=outputs.bases(),
        reviewers=outputs.among_reviewers(),
        option=outputs.option,
        sides=outputs.sides,
    )


def rows_of(
    outputs: Outputs, chosen: Filter, only: str | None, slices: dict[str, dict[str, Ints]], epsilon: float = EPSILON
) -> Iterator[Row]:
    chosen = chosen.without("criterion").plus("criterion", outputs.name)
    size = len(outputs.sheet)
    parts = [part for name, members in slices.items() for part in parts_of(name, members, size, outputs.rows)]
    graders: list[str | None] = [*outputs.graders(only)]
    for grader in graders or ([] if only else [None]):
        unseen = outputs.unseen_by(grader or "")  # It was told the answers to its examples.
        row_of = partial(_row, outputs, grader, outputs.contests(grader) if grader else None, epsilon)
        whole = row_of(None, chosen, None if unseen.all() else where(unseen))
        if grader in outputs.sheet.scores:
            in_view = where(unseen if outputs.holdout is None else unseen & ~outputs.holdout)
            if (bar := suggested_threshold(sample_of(sheet := outputs.take(in_view), grader))) is not None:
                said, scores = sheet.grades[grader], sheet.scores[grader]
                moves = ~np.isnan(scores) & ((said < 0) | ((scores >= bar) != (said == sheet.passing)))
                whole = replace(whole, threshold=bar, threshold_moves=bool(moves.any()))
        yield replace(whole, examples=int((~unseen).sum()))
        left = [(part, rows[unseen[rows]]) for part, rows in parts if unseen[rows].any()]
        yield from sorted((row_of(part, in_part(chosen, part), rows) for part, rows in left), key=_worst_first)


def parts_of(
    name: str, members: dict[str, Ints], size: int, rows_among: Callable[[Ints], Ints]
) -> Iterator[tuple[tuple[str, str], Ints]]:
    """Each value of a slice with its rows, and last the rows that have none."""
    rest = np.ones(size, bool)
    for value, ids in members.items():
        if len(rows := rows_among(ids)):
            rest[rows] = False
            yield (name, value), rows
    if rest.any():
        yield (name, NO_VALUE), np.flatnonzero(rest)


def in_part(chosen: Filter, part: tuple[str, str]) -> Filter:
    name, value = part
    return chosen.plus(slice_key(name), ANY, negated=True) if value is NO_VALUE else chosen.plus(slice_key(name), value)


def _row(
    outputs: Outputs,
    grader: str | None,
    contests: Contests | None,
    epsilon: float,
    part: tuple[str, str] | None,
    chosen: Filter,
    rows: Ints | None,
) -> Row:
    """Of these rows, or of all."""
    # Estimates describe a named stream, or else the newest run in scope; but in a slice by run, each run itself.
    described = rows
    if len(outputs.runs) > 1 and not outputs.streams and not (part and part[0] == "run"):
        described = outputs.of_run(outputs.newest.id, rows)
    run = labelled = outputs.take(rows)
    if (described := outputs.sampled(described)) is not None and len(described) < len(labelled):
        run = outputs.take(described)
    figures = agreement(labelled, run, grader) if grader else None
    rate = figures.estimated.pass_rate if figures else pass_rate(run)
    level = level_of(sample_of(run, run.lead)) if run.kind in (NUMBER, PAIR) else None
    labels = int((labelled.label != NONE).sum())
    stand_in = None
    if contests and len(contests.rows):
        stand_in = contests.test(np.isin(contests.rows, contests.rows if rows is None else rows), epsilon)
    about = (grader, part, chosen.plus("grader", grader), len(labelled), labels)
    counted = labelled.label != NONE
    if grader and figures and not figures.with_score:
        counted &= labelled.verdicts(grader) >= 0
    families = distinct(labelled.family[counted])
    return Row(*about, rate, figures, level=level, stand_in=stand_in, families=families)


def leading(row: Row) -> Estimate:
    """The figure that a row is ranked by: estimated where it can be, and otherwise as labelled."""
    if row.agreement is None:
        return row.level or row.pass_rate
    name = led_by(row)
    estimate, plain = (each.scored.get(name, each.accuracy) for each in (row.agreement.estimated, row.agreement))
    return plain if estimate.value is None else estimate


def led_by(row: Row) -> str:
    """A grader with scores is judged by them where it has no verdicts to match, or too few to speak for it."""
    figures = row.agreement
    if figures is None or (figures.confusion and 2 * figures.n >= figures.with_score):
        return "accuracy"
    return "auc" if figures.confusion else "spearman"


def _worst_first(row: Row) -> tuple[str, float, str]:
    assert row.slice
    value = leading(row).value
    return row.slice[0], 2.0 if value is None else value, row.slice[1]


def _names(subject: Subject) -> dict[str, Any]:
    return {"criterion": subject.criterion.id, "version": subject.criterion.version, "option": subject.option or None}


def _grader_agreement(subject: Subject, row: Row) -> GraderAgreement:
    run = row.slice[1] if row.slice and row.slice[0] == "run" else subject.run
    level = "win_rate" if subject.criterion.kind == PAIR else "mean"
    whole = {} if row.slice else {"bases": subject.bases, "examples_left_out": row.examples}
    of_run = {"run": run, "pass_rate": row.pass_rate, level: row.level}
    return GraderAgreement.of(row.agreement, of_run, **_names(subject), **vars(row), **whole)
