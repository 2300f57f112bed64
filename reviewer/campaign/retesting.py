"""Running a store's or a file's regressions, from the request to the results."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign.equipping import TargetSource, judged_by, target_at
from evaldocket.campaign.regress import FIXED, Regression, Result, regress, stored
from evaldocket.desk.files import writing
from evaldocket.desk.setting import Desk
from evaldocket.formats.junit import TestCase, write_junit
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural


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


@dataclass(frozen=True)
class Retested:
    results: list[Result]
    sealed: int  # Regressions in the holdout, which did not run.

    @property
    def fixed(self) -> int:
        return sum(result.status == FIXED for result in self.results)

    def to_json(self) -> dict[str, Json]:
        return {"regressions": [result.to_json() for result in self.results], "sealed": self.sealed}


def retest(desk: Desk, asked: RegressRequest, on_each: Callable[[Result], object]) -> Retested:
    rubric, results = desk.rubric(asked.rubric), []
    cases, sealed = (Regression.read(asked.file), 0) if asked.file else stored(desk.unsealed(asked.unseal, "regress"))
    if sealed:
        desk.warn(f"Leaving out {plural(sealed, 'regression')} in the holdout. To run all, give --unseal REASON.")
    if not cases:
        raise DocketError("There is no regression to run. Confirm a shrink first: `evaldocket review`, then S.")
    with (
        target_at(desk, asked.target, rubric) as target,
        judged_by(desk, rubric, asked.grader, asked.criterion) as checks,
    ):
        for result in regress(cases, checks, target, asked.trials):
            results.append(result)
            on_each(result)
    if asked.junit:
        with writing(asked.junit) as out:
            write_junit(f"{rubric.name} regressions", [*map(_as_test, results)], out)
    return Retested(results, sealed)


def _as_test(result: Result) -> TestCase:
    case = result.regression
    return TestCase(
        case.code, case.id, result.verdict * (result.status != FIXED), f"{case.explanation}\n{result.detail}"
    )


class Bench:
    """A rubric and a target, kept loaded while a test runner asks for one regression after another."""

    def __init__(self, desk: Desk, rubric: Path, target: Path, grader: Path | None, trials: int) -> None:
        self._desk, self._grader, self._trials = desk, grader, trials
        self._rubric = desk.rubric(rubric)
        self._target = target_at(desk, target, self._rubric)
        self.close = self._target.close

    def retest(self, case: Regression) -> Result:
        judged = any(criterion.id == case.code for criterion in self._rubric.criteria)
        with judged_by(self._desk, self._rubric, self._grader if judged else None, case.code) as checks:
            (result,) = regress([case], checks, self._target, self._trials)
        return result
