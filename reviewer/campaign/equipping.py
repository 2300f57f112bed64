"""The target and the checks that a job works with."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from evaldocket.campaign.grading.as_property import Judged
from evaldocket.campaign.grading.grader import load_grader
from evaldocket.campaign.targets import Target, load_target
from evaldocket.campaign.targets.in_process import InProcess
from evaldocket.campaign.targets.loading import models_in, target_in
from evaldocket.campaign.targets.variants import variants_in
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.errors import DocketError

TargetSource: TypeAlias = Path | InProcess


def target_at(desk: Desk, source: TargetSource, rubric: Rubric) -> Target:
    if isinstance(source, InProcess):
        return _in_process(source, rubric)
    target = load_target(source, output_schema=rubric.output_schema, python=desk.python)
    desk.warn(*(f"Warning: {warning}" for warning in target.warnings))
    return target


def _in_process(source: InProcess, rubric: Rubric) -> Target:
    return replace(source, models=tuple(models_in(rubric.output_schema))).target()


@contextmanager
def variants_at(desk: Desk, source: TargetSource, rubric: Rubric) -> Iterator[list[tuple[dict[str, str], Target]]]:
    """Each variant's levels and target. All are loaded first, so that a mistake in the last costs no call."""
    with ExitStack() as stack:
        if isinstance(source, InProcess):
            yield [({}, stack.enter_context(_in_process(source, rubric)))]
            return
        loaded = [
            (each.levels, stack.enter_context(target_in(each.file, rubric.output_schema, desk.python)))
            for each in variants_in(source)
        ]
        desk.warn(*dict.fromkeys(f"Warning: {warning}" for _, target in loaded for warning in target.warnings))
        yield loaded


@contextmanager
def judged_by(desk: Desk, rubric: Rubric, grader: TargetSource | None, criterion: str | None) -> Iterator[Rubric]:
    """With a grader, the rubric has its criterion as one more property."""
    if grader is None:
        yield rubric
        return
    asked, *others = rubric.criteria_named(criterion)
    if others:
        raise DocketError(f"{rubric.path} has several criteria. Name one with --criterion.")
    judge = load_grader(grader, asked, desk.python)
    with judge.target:
        desk.warn(f"Each reply is also graded by {judge.name}, which is one more call.")
        yield Judged(rubric, judge)
