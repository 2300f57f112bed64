"""The `regress` command's job: run confirmed regressions against a target, with enough trials to mean something."""

import math
import secrets
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, Field, PrivateAttr, ValidationError

from evaldocket.context import Context
from evaldocket.files import writing
from evaldocket.formats.json_files import values_in
from evaldocket.formats.junit import TestCase, write_junit
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.graders.as_property import judged_by, showing
from evaldocket.importer import files_beside
from evaldocket.reports.check import failure_lines, finding_json
from evaldocket.results import (
    DumpedAs,
    Hidden,
    Model,
    Result,
    computed,
)
from evaldocket.rubrics.case_files import Files, among, files_of
from evaldocket.rubrics.checks.findings import Failure, Finding, Property, stopped
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import Redactor, Replaced
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import Json, any_position
from evaldocket.rubrics.wording import plural
from evaldocket.runner.load_target import TargetSource, target_at
from evaldocket.runner.spending import at_most, spending
from evaldocket.runner.targets import Reply, Target
from evaldocket.shrink import review
from evaldocket.shrink.trials import obstacle
from evaldocket.stats.rates import rate
from evaldocket.store import decisions, shrinks
from evaldocket.store.database import Store
from evaldocket.store.errors import ReadOnlyError
from evaldocket.store.queries.selection import select_from

FIXED, FAILING, FLAKY, NOT_SEEN, NOT_CHECKED = "fixed", "still failing", "flaky", "not seen", "not checked"
NEW_FAILURE = "new failure"
_RISK = 0.05  # Of calling a bug fixed that is still there.
_TO_TELL_FLAKY = 5
_UNUSABLE = 3


class Regression(BaseModel):
    id: str
    code: str
    pointer: str = ""
    input: Json
    gold: Json = None  # From the reference that it was shrunk with.
    explanation: str = ""
    intended_valid: bool = True
    reproduced: tuple[int, int] = (0, 0)
    lineage: dict[str, Json] = {}
    _files: Files = PrivateAttr(default_factory=dict)

    @classmethod
    def of(cls, row: Json) -> Self:
        (regression := cls.model_validate(row))._files = dict(files_of(row))
        return regression

    @property
    def files(self) -> Files:
        return self._files

    @classmethod
    def read(cls, path: Path) -> list[Self]:
        found = []
        with path.open("rb") as file:
            for line, value in values_in(source := Source(file, str(path), ReadOptions())):
                try:
                    found.append(cls.of(files_beside.resolved(source, line, value) if type(value) is dict else value))
                except ValidationError as error:
                    fault = error.errors()[0]
                    what = f"{'.'.join(map(str, fault['loc'])) or 'the line'}: {fault['msg']}"
                    raise DocketError(f"{path}:{line}: {what}. Name a file from `export regressions`.") from error
        return found

    def is_shown_by(self, finding: Finding) -> bool:
        """A rubric's own rule is the same wherever its `at` now points."""
        code, pointer = Failure.of(finding)
        return code == self.code and (code not in BUILT_IN or pointer == any_position(self.pointer))

    @property
    def passes_needed(self) -> int:
        """The straight passes that a bug as rare as this one may be would give only one time in twenty."""
        hits, trials = self.reproduced
        hits, trials = max(hits, 1), max(trials, hits, 1)  # It was seen at least once, or nobody would have kept it.
        lowest = rate(np.arange(trials), np.arange(trials) < hits).low
        return math.ceil(math.log(_RISK) / math.log(1 - lowest))


class RegressionOutcome(Model):
    """How one regression did against the target."""

    regression: Hidden[Regression]
    status: str
    hits: int = 0
    trials: int = 0
    detail: str
    # Critical and major findings other than the regression's own.
    violates: tuple[Annotated[Finding, DumpedAs(finding_json)], ...] = ()
    errors: int = 0  # Calls that got no response. They are no trials.
    output: Hidden[str | None] = None  # The response that shows most: one with the old failure, if any had it.
    findings: Hidden[list[dict[str, Json]]] = Field(default_factory=list)  # Its findings.

    @computed
    def id(self) -> str:
        return self.regression.id

    @computed
    def code(self) -> str:
        return self.regression.code

    @property
    def verdict(self) -> str:
        if self.status == NEW_FAILURE:
            return f"{NEW_FAILURE}: {_codes(self.violates)}"
        return f"{self.status}, failed {self.hits} of {self.trials}"


@dataclass
class _Tally:
    """What the calls on one regression have shown."""

    hits: int = 0
    trials: int = 0
    errors: int = 0
    unusable: int = 0  # Calls that say nothing of the old failure, errors among them.
    message: str = ""  # Of the old failure.
    error: str = ""
    doubt: str = ""  # Why some response could not be checked in full.
    others: dict[Failure, Finding] = field(default_factory=dict)
    shown: tuple[tuple[bool, bool], str, list[Finding]] | None = None

    def add(self, regression: Regression, rule: Property, reply: Reply, findings: list[Finding]) -> None:
        own = [each for each in findings if regression.is_shown_by(each)]
        if reply.stop == "error" and not own:
            self.errors, self.unusable = self.errors + 1, self.unusable + 1
            self.error = f"TRANSPORT_ERROR: {reply.error or findings[0].message}"
            return
        if self.shown is None or (bool(own), bool(findings)) > self.shown[0]:
            self.shown = (bool(own), bool(findings)), reply.text or reply.error, findings
        for finding in (each for each in findings if each not in own):
            broke = finding.property.code == "CHECK_ERROR"
            if broke or stopped([finding]):
                self.doubt = f"{Failure.of(finding)}: {finding.message}"
            if not broke and finding.property.severity != "minor":
                self.others.setdefault(Failure.of(finding), finding)
        if own:
            self.hits, self.trials, self.message = self.hits + 1, self.trials + 1, own[0].message
        elif obstacle(rule, findings):
            self.unusable += 1
        else:
            self.trials += 1

    def conclude(self, needed: int) -> tuple[str, str]:
        """The status, and why. Only a case that gives no other reason is fixed."""
        others = "; ".join(f"{failure} ({finding.message})" for failure, finding in self.others.items())
        if self.hits:
            status = FAILING if self.hits == self.trials else FLAKY
            return status, self.message + f". It also violates {others}." * bool(others)
        if others and self.trials:
            old = "is gone" if self.trials >= needed else f"was not seen in {self.trials}"
            return NEW_FAILURE, f"The old failure {old}, but the case now violates {others}."
        if self.doubt or self.unusable >= _UNUSABLE + self.trials:
            return NOT_CHECKED, f"It now violates {others}." if others else self.doubt or self.error
        if self.trials < needed:
            return NOT_SEEN, f"{needed} straight passes would make it fixed"
        return FIXED, f"Not counting {self.errors} that got no response. {self.error}" * bool(self.errors)


def stored(store: Store) -> tuple[list[Regression], int]:
    """The store's regressions, and how many more the holdout's seal hides."""
    found = [Regression.of(row) for row in review.regressions(store, select_from(store, ""))]
    with store.read() as db:
        confirmed = [n for n, decision in decisions.current(db).items() if decision.act == decisions.CONFIRM]
        return found, shrinks.count_sealed(db, confirmed)


def most_calls(regressions: Sequence[Regression], most: int) -> int:
    """Calls that are no trial, such as those without a response, are made again and come on top."""
    return sum(min(most, max(each.passes_needed, _TO_TELL_FLAKY)) for each in regressions)


def regress(
    regressions: Sequence[Regression], rubric: Rubric, target: Target, most: int
) -> Iterator[RegressionOutcome]:
    pool = ThreadPoolExecutor(target.concurrency)
    try:
        yield from pool.map(partial(_try, rubric, target, most), regressions)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _try(rubric: Rubric, target: Target, most: int, regression: Regression) -> RegressionOutcome:
    if why := _cannot_show(rubric, regression.code, regression.gold):
        return RegressionOutcome(regression=regression, status=NOT_CHECKED, detail=why)
    seen, needed, rubric = _Tally(), regression.passes_needed, showing(rubric, regression.files)
    redactor = Redactor(rubric.redact, secrets.token_hex()) if rubric.redact else None
    request = Record(regression.input, None, gold=regression.gold, intended_valid=regression.intended_valid)
    while seen.trials < min(most, _TO_TELL_FLAKY if seen.hits else needed) and seen.unusable < _UNUSABLE + seen.trials:
        reply = target.call(regression.input, among(regression.files, regression.input))
        findings = rubric.check(reply.record(request))
        if redactor:  # Results go into files and logs.
            replaced = Replaced()
            text, error = (redactor.text(each, replaced) for each in (reply.text, reply.error))
            findings = redactor.findings(findings, reply.text, replaced)
            reply = replace(reply, text=text, error=error)
        seen.add(regression, rubric.properties[regression.code], reply, findings)
    status, detail = seen.conclude(needed)
    result = RegressionOutcome(
        regression=regression,
        status=status,
        hits=seen.hits,
        trials=seen.trials,
        detail=detail,
        violates=tuple(seen.others.values()),
        errors=seen.errors,
    )
    return result._replace(output=seen.shown[1], findings=[*map(finding_json, seen.shown[2])]) if seen.shown else result


def _cannot_show(rubric: Rubric, code: str, gold: Json) -> str:
    """Why no output could have this finding, in which case its absence would prove nothing."""
    if code not in rubric.properties:
        if any(criterion.id == code for criterion in rubric.criteria):
            return f'"{code}" is a criterion, and needs its grader: give --grader FILE --criterion {shlex.quote(code)}.'
        return f"{rubric.path} has no property or criterion {code}. Name the rubric that found it."
    if code in GOLD_CODES and gold is None:
        return (
            "This regression has no gold to compare with. Shrink it with --reference, or write the fault as a property."
        )
    if rubric.properties[code].layer in ("parse", "schema") and rubric.output_schema is None:
        return f"{rubric.path} has no output_schema, so it cannot find {code}. Name the rubric that found it."
    return ""


def _codes(findings: Sequence[Finding]) -> str:
    return ", ".join(dict.fromkeys(each.property.code for each in findings))


@dataclass(frozen=True, kw_only=True)
class RegressRequest:
    rubric: Path
    target: TargetSource
    file: Path | None
    trials: int
    junit: Path | None
    grader: TargetSource | None
    criterion: str | None
    unseal: str | None


class RegressResult(Result):
    """How each regression did. It is true only if all are fixed."""

    regressions: list[RegressionOutcome]
    sealed: int  # Regressions in the holdout, which did not run.

    @property
    def fixed(self) -> int:
        return sum(result.status == FIXED for result in self.regressions)


def retest(context: Context, asked: RegressRequest, on_each: Callable[[RegressionOutcome], object]) -> RegressResult:
    rubric, results = context.rubric(asked.rubric), []
    store = None if asked.file else context.unsealed(asked.unseal, "regress")
    cases, sealed = stored(store) if store else (Regression.read(asked.file or Path()), 0)
    if sealed:
        context.warn(f"Leaving out {plural(sealed, 'regression')} in the holdout. To run all, give --unseal REASON.")
    if not cases:
        raise DocketError(f"There is no regression to run. {review.HOW_TO_GET_SOME}")
    with (
        target_at(context, asked.target, rubric) as target,
        judged_by(context, rubric, asked.grader, asked.criterion) as checks,
        spending(context, target),
    ):
        most = at_most(most_calls(cases, asked.trials), target.name)
        context.warn(f"Making {most}, for {plural(len(cases), 'regression')}.")
        steps = {each.id: each.step.id for each in review.confirmed(store)} if store else {}
        for result in regress(cases, checks, target, asked.trials):
            results.append(result)
            if store and result.id in steps:
                _keep(store, steps[result.id], result, target)
            on_each(result)
    if asked.junit:
        with writing(asked.junit) as out:
            write_junit(f"{rubric.name} regressions", [*map(_as_test, results)], out)
    return RegressResult(regressions=results, sealed=sealed)


def _keep(store: Store, step_id: int, result: RegressionOutcome, target: Target) -> None:
    last = shrinks.LastResult(result.status, result.verdict, f"{target.name}@{target.version}", time.time())
    with suppress(ReadOnlyError), store.write() as db:  # A backup's regressions can be run too.
        shrinks.set_last_result(db, step_id, last)


def _as_test(result: RegressionOutcome) -> TestCase:
    case = result.regression
    return TestCase(
        case.code, case.id, result.verdict * (result.status != FIXED), f"{case.explanation}\n{result.detail}"
    )


class RegressionRunner:
    """A rubric and a target, kept loaded while a test runner asks for one regression after another."""

    def __init__(self, context: Context, rubric: Path, target: Path, grader: Path | None, trials: int) -> None:
        self._context, self._grader, self._trials = context, grader, trials
        self._rubric = context.rubric(rubric)
        self._target = target_at(context, target, self._rubric)
        self.close = self._target.close

    def retest(self, case: Regression) -> RegressionOutcome:
        judged = any(criterion.id == case.code for criterion in self._rubric.criteria)
        with judged_by(self._context, self._rubric, self._grader if judged else None, case.code) as checks:
            (result,) = regress([case], checks, self._target, self._trials)
        return result


def regression_lines(result: RegressionOutcome) -> Iterator[str]:
    yield f"{result.verdict:<30} {result.regression.id}"
    yield from (f"    {line}" for text in (result.regression.explanation, result.detail) for line in text.splitlines())


def unfixed_lines(result: RegressionOutcome) -> Iterator[str]:
    case = result.regression
    yield one_line(f"{case.code}: {result.verdict}. {case.explanation}".rstrip(), 600)
    yield from failure_lines(case.input, "(no response)" if result.output is None else result.output, result.findings)
    if result.detail not in (each["message"] for each in result.findings):
        yield f"  {one_line(result.detail, 2000)}"


def retested(done: RegressResult) -> str:
    unrun = f" {done.sealed} more, in the holdout, did not run." * bool(done.sealed)
    return f"{done.fixed} of {len(done.regressions)} fixed.{unrun}"
