"""The trust file: each grader's measured record, which lets the gate decide in a store that has no labels."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from evaldocket.context import Context
from evaldocket.reports.holdout import after_scoring
from evaldocket.reports.labels import Outputs
from evaldocket.reports.trust import (
    EVERYTHING,
    FEWEST,
    HOLDOUT,
    NOT_TRUSTED,
    OPEN_CASES,
    WITH_UNSPLIT,
    Bar,
    Trust,
    held_to,
    measurements,
)
from evaldocket.rubrics.criteria import UNWRITTEN, Criterion, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.rubric_keys import TrustEntry
from evaldocket.rubrics.values import Json, digest
from evaldocket.rubrics.wording import clipped, plural
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.rates import wilson
from evaldocket.stats.sequential import ROUNDING
from evaldocket.stats.sheet import NONE
from evaldocket.store.catalog import Run
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection

FORMAT = 1
_LARGEST = 16 * 2**20
_AGAIN = "Write it again with `evaldocket export trust --out FILE`, from the store that has the labels."
_OF_LABELS = ({"TPR", "TNR"}, {"accuracy"}, {"Spearman"})
_UNDECIDED = {"abstention", "errors"}
_BASES = ([EVERYTHING], [OPEN_CASES], [HOLDOUT], [HOLDOUT, WITH_UNSPLIT])

_Count = Annotated[int, Field(ge=0, le=2**53)]
_Value = Annotated[float, Field(ge=-1 - ROUNDING, le=1 + ROUNDING)]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, extra="forbid", strict=True, allow_inf_nan=False)


class Figure(_Part):
    """An estimate, and the number of labels or grades that it rests on."""

    value: _Value | None
    low: _Value | None
    high: _Value | None
    count: _Count

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low is None and self.high is None:
            return self
        if self.value is None or self.low is None or self.high is None:
            raise ValueError("an interval needs a value and both limits")
        if not self.low - ROUNDING <= self.value <= self.high + ROUNDING:
            raise ValueError("the value lies outside its interval")
        return self


class Measurement(_Part):
    """A grader's figures on one part of a store, such as its holdout."""

    rests_on: str
    figures: dict[str, Figure]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if not any(self.figures.keys() == names | _UNDECIDED for names in _OF_LABELS):
            raise ValueError("a figure is missing or unknown")
        return self

    @classmethod
    def of(cls, trust: Trust) -> Self:
        figures = {
            bar.name: Figure(value=bar.figure.value, low=bar.figure.low, high=bar.figure.high, count=bar.n)
            for bar in trust.bars
        }
        return cls(rests_on=trust.rests_on, figures=figures)

    def as_trust(self) -> Trust:
        bars = [
            Bar(name=name, figure=Estimate(f.value, f.low, f.high), bar=0, n=f.count, at_most=name in _UNDECIDED)
            for name, f in self.figures.items()
        ]
        absent = Estimate.undefined("a trust file does not have it")
        return Trust(bars=bars, runs=[], rests_on=self.rests_on, examples_left_out=0, accuracy=absent, kappa=absent)


class MeasuredRun(_Part):
    """A run whose labels a record rests on. Its name is left out, since that may name a customer."""

    digest: str
    created: date


class GraderRecord(_Part):
    """How one version of a grader did on one version of a criterion."""

    criterion: str
    criterion_version: str
    threshold: float | None  # It turns scores into verdicts, and is in neither version.
    grader: str  # NAME@VERSION.
    panel: bool
    graded: _Count
    runs: list[MeasuredRun]
    measurements: list[Measurement]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if [each.rests_on for each in self.measurements] not in _BASES:
            raise ValueError("its measurements are missing, or rest on something unknown")
        for name, figure in (item for each in self.measurements for item in each.figures.items()):
            if name in ("TPR", "TNR") and figure.value is not None and figure.low is not None:
                possible = self.graded and figure.low >= -ROUNDING and figure.count <= self.graded
                if not possible or figure.low > wilson(max(figure.value, 0), self.graded, self.graded).low + ROUNDING:
                    raise ValueError(f"{plural(self.graded, 'graded output')} cannot give its {name}")
        return self

    @property
    def labels(self) -> int:
        return sum(each.count for name, each in self.measurements[0].figures.items() if name not in _UNDECIDED)

    def trust(self, bars: TrustEntry) -> Trust:
        """By the bars of the rubric in hand. The file has none, so it cannot lower them."""
        return held_to([each.as_trust() for each in self.measurements], bars, panel=self.panel)

    def rests_on_any(self, runs: Iterable[Run]) -> bool:
        return not {each.digest for each in self.runs}.isdisjoint(map(_run_digest, runs))


class _Content(_Part):
    format: Literal[1]
    written: date
    graders: list[GraderRecord]
    checksum: str

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        keys = {(name_key(each.criterion), each.criterion_version, each.grader) for each in self.graders}
        if len(keys) < len(self.graders):
            raise ValueError("a grader has two records on one criterion")
        return self


def checksum(content: dict[str, Json]) -> str:
    """Of all that a file says, whatever its layout. It shows an edit, and is no signature."""
    return digest({key: value for key, value in content.items() if key != "checksum"}).hex()


def _run_digest(run: Run) -> str:
    return digest([run.name, run.created]).hex()[:16]


@dataclass(frozen=True)
class TrustFile:
    """A trust file that has been read and found sound."""

    path: Path
    written: date
    graders: list[GraderRecord]

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                text = file.read(_LARGEST + 1).removeprefix(b"\xef\xbb\xbf")
        except OSError as error:
            raise DocketError(f"{path} could not be read: {error.strerror}. {_AGAIN}") from None
        try:
            content = _Content.model_validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            where = clipped("".join(f"/{step}" for step in first["loc"]), 120)
            what = first["msg"].removeprefix("Value error, ")
            raise DocketError(f"{path} is not a trust file{where and f', at {where}'}: {what}. {_AGAIN}") from None
        if content.checksum != checksum(json.loads(text)):
            raise DocketError(f"{path} was changed after it was written: its checksum does not match. {_AGAIN}")
        return cls(path, content.written, content.graders)

    def record_of(self, criterion: Criterion, grader: str) -> GraderRecord | str:
        """The record of these very versions, or else a sentence on why there is none."""
        named = [each for each in self.graders if name_key(each.criterion) == name_key(criterion.id)]
        asked = [each for each in named if each.criterion_version == criterion.version]
        found = next((each for each in asked if each.grader == grader), None)
        if not named:
            why = f"has no record of the criterion {criterion.id}"
        elif not asked:
            was = ", ".join(sorted({each.criterion_version for each in named}))
            why = f"was measured on another question for {criterion.id}: version {was}, and this is {criterion.version}"
        elif not found:
            why = f"has no record of {grader} on {criterion.id}, only of {', '.join(each.grader for each in asked)}"
        elif found.threshold != criterion.threshold:
            why = f"was measured with another threshold for {criterion.id}"
        elif ("TPR" in found.measurements[0].figures) != (criterion.passing is not None):
            why = f"was measured with other options for {criterion.id}"
        else:
            return found
        return f"{self.path} {why}. Measure this grader on labels, and run `evaldocket export trust` again."


def contradiction(recorded: Trust, here: Trust) -> str:
    """The figure on which a store's labels speak against a record. Empty where there is none."""
    if here.runs and here.conclusion == NOT_TRUSTED:
        return next(bar.name for bar in here.bars if bar.cleared is False)
    for bar in (each for each in here.bars if not each.at_most):
        ours, theirs = bar.figure, recorded.figure(bar.name)
        if ours.value is not None and bar.n >= FEWEST and ours.value < bar.bar:
            return bar.name
        limits = ours.low, ours.high, theirs.low, theirs.high
        if None not in limits and max(ours.low or 0, theirs.low or 0) > min(ours.high or 0, theirs.high or 0):
            return bar.name
    return ""


def trust_file_of(context: Context, criterion: str | None) -> dict[str, Json]:
    """The file's content, from all the labels of a store. A grader's first scoring on the holdout is logged."""
    store, chosen = context.store, context.filter("", criterion=criterion)
    records, scored, retired, unmeasured = list[GraderRecord](), set[str](), set[str](), list[str]()
    with store.read() as db:
        for outputs in Outputs.each(db, Selection(db, chosen, counting=True)):
            if outputs.criterion.is_finding:
                continue
            retired |= outputs.retired & outputs.sheet.grades.keys()
            for grader in outputs.graders():
                if grader in outputs.changed:
                    context.warn(f"Left out, since it has changed behind its name: {grader} on {outputs.name}.")
                    continue
                measured = measurements(outputs, grader)
                if not (runs := {run.id: run for each in measured for run in each.runs}):
                    unmeasured.append(f"{grader} on {outputs.name}")
                    continue
                if unfinished := counts.unfinished(db, list(runs)):
                    raise DocketError(f"{unfinished[0]} Nothing was written, since labels may be missing.")
                records.append(_record(outputs, grader, measured, runs.values()))
                scored.update([grader] * outputs.scored_on_holdout(grader))
    if retired:
        context.warn(f"Left out as retired: {', '.join(sorted(retired))}.")
    if unmeasured:
        context.warn(f"Left out for want of a sample of labels: {', '.join(unmeasured)}.")
    if not records:
        raise DocketError(
            "No grader has been measured in this store, so nothing was written. Run one with `evaldocket grade`, "
            "and label its outputs with `evaldocket review`."
        )
    if bare := sorted({each.grader for each in records if "@" not in each.grader}):
        context.warn(
            f"The gate cannot tell when a grader with no version changes: {', '.join(bare)}. Use NAME@VERSION."
        )
    if bare := sorted({each.criterion for each in records if each.criterion_version == UNWRITTEN}):
        context.warn(f"The gate cannot tell when a criterion with no question in a rubric changes: {', '.join(bare)}.")
    context.warn(*after_scoring(store, scored, "export trust", context.reviewer).warnings)
    if scored:
        context.warn(f"Scored on the holdout, which counts as one look for each version: {', '.join(sorted(scored))}.")
    content: dict[str, Json] = {"format": FORMAT, "written": datetime.now(UTC).date().isoformat()}
    content["graders"] = [each.model_dump(mode="json") for each in records]
    return content | {"checksum": checksum(content)}


def _record(outputs: Outputs, grader: str, measured: list[Trust], runs: Iterable[Run]) -> GraderRecord:
    return GraderRecord(
        criterion=outputs.criterion.id,
        criterion_version=outputs.criterion.version,
        threshold=outputs.criterion.threshold,
        grader=grader,
        panel=grader in outputs.panels,
        graded=int((outputs.sheet.verdicts(grader) != NONE).sum()),
        runs=[
            MeasuredRun(digest=_run_digest(run), created=datetime.fromtimestamp(run.created, UTC).date())
            for run in runs
        ],
        measurements=list(map(Measurement.of, measured)),
    )
