"""Running confirmed regressions against a target, with enough trials that a flaky bug is not called fixed."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel, ValidationError

from reviewer.campaign.targets import Target
from reviewer.formats.json_lines import values_in
from reviewer.formats.source import ReadOptions, Source
from reviewer.measure.rates import rate
from rubrics.errors import DocketError
from rubrics.findings import Failure, stopped
from rubrics.record import Record
from rubrics.rubric import Rubric
from rubrics.values import Json

FIXED, FAILING, FLAKY, NOT_SEEN, NOT_CHECKED = "fixed", "still failing", "flaky", "not seen", "not checked"
_RISK = 0.05  # Of calling a bug fixed that is still there.
_TO_TELL_FLAKY = 5
_UNUSABLE = 3


class Regression(BaseModel):
    id: str
    code: str
    pointer: str = ""
    input: Json
    explanation: str = ""
    intended_valid: bool = True
    reproduced: tuple[int, int] = (0, 0)

    @classmethod
    def read(cls, path: Path) -> list[Self]:
        found = []
        with path.open("rb") as file:
            for line, value in values_in(Source(file, str(path), ReadOptions())):
                try:
                    found.append(cls.model_validate(value))
                except ValidationError as error:
                    fault = error.errors()[0]
                    what = f"{'.'.join(map(str, fault['loc'])) or 'the line'}: {fault['msg']}"
                    raise DocketError(f"{path}:{line}: {what}. Name a file from `export regressions`.") from error
        return found

    @property
    def passes_needed(self) -> int:
        """The straight passes that a bug as rare as this one may be would give only one time in twenty."""
        hits, trials = self.reproduced
        hits, trials = max(hits, 1), max(trials, hits, 1)  # It was seen at least once, or nobody would have kept it.
        lowest = rate(np.arange(trials), np.arange(trials) < hits).low
        return math.ceil(math.log(_RISK) / math.log(1 - lowest))


@dataclass(frozen=True)
class Result:
    regression: Regression
    status: str
    hits: int
    trials: int
    detail: str

    def to_json(self) -> dict[str, Json]:
        facts = {name: getattr(self, name) for name in ("status", "hits", "trials", "detail")}
        return {"id": self.regression.id, "code": self.regression.code} | facts


def regress(regressions: Sequence[Regression], rubric: Rubric, target: Target, most: int) -> Iterator[Result]:
    if unknown := sorted({each.code for each in regressions} - rubric.properties.keys()):
        raise DocketError(f"{rubric.path} has no property {', '.join(unknown)}. For a criterion, give --grader.")
    pool = ThreadPoolExecutor(target.concurrency)
    try:
        yield from pool.map(partial(_try, rubric, target, most), regressions)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _try(rubric: Rubric, target: Target, most: int, regression: Regression) -> Result:
    failure, needed = Failure(regression.code, regression.pointer), regression.passes_needed
    hits = trials = unusable = 0
    detail = ""
    while trials < min(most, _TO_TELL_FLAKY if hits else needed):
        reply = target.call(regression.input)
        findings = rubric.check(reply.record(Record(regression.input, None, intended_valid=regression.intended_valid)))
        if finding := failure.among(findings):
            hits, detail = hits + 1, finding.message
        elif obstacle := next((f for f in findings if stopped([f]) or f.property.code == "CHECK_ERROR"), None):
            # The check was never reached, or the output is broken another way. That is no pass.
            if (unusable := unusable + 1) >= _UNUSABLE + trials:
                why = f"{Failure.of(obstacle)}: {reply.error or obstacle.message}"
                return Result(regression, FLAKY if hits else NOT_CHECKED, hits, trials, why)
            continue
        trials += 1
    if hits:
        return Result(regression, FAILING if hits == trials else FLAKY, hits, trials, detail)
    if trials < needed:
        return Result(regression, NOT_SEEN, 0, trials, f"{needed} straight passes would make it fixed")
    return Result(regression, FIXED, 0, trials, "")
