"""A criterion with its frozen grader as one more property, so that its failures shrink and regress like any other."""

from collections.abc import Iterator
from contextlib import contextmanager

from evaldocket.context import Context
from evaldocket.graders.grader import Grader, load_grader
from evaldocket.rubrics.case_files import NO_FILES, Files
from evaldocket.rubrics.checks.findings import Finding, Property, stopped
from evaldocket.rubrics.criteria import ABSTAIN, ERROR
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.runner.load_target import TargetSource
from evaldocket.runner.spending import spending

CRITERION_LAYER = "criterion"


class Judged(Rubric):
    files: Files = NO_FILES  # Of the record that is checked.

    def __init__(self, rubric: Rubric, grader: Grader) -> None:
        vars(self).update(vars(rubric))
        self.grader, asked = grader, grader.criterion
        if asked.passing is None:
            raise DocketError(f'"{asked.id}" has no pass option, so it has no failure to follow.')
        self.property = Property(asked.id, CRITERION_LAYER, asked.severity, asked.owner, asked.question)
        self.properties = rubric.properties | {asked.id: self.property}

    def check(self, record: Record) -> list[Finding]:
        if stopped(findings := super().check(record)):
            return findings
        grade = self.grader.read(self.grader.call(record, self.files), record)
        said = f"{grade.grader} said {grade.verdict}: {grade.reason}"
        if grade.verdict in (ABSTAIN, ERROR):
            return [*findings, Finding(self.properties["CHECK_ERROR"], "", said)]
        return (
            findings
            if grade.verdict == self.grader.criterion.passing
            else [*findings, Finding(self.property, "", said)]
        )


def showing(rubric: Rubric, files: Files) -> Rubric:
    """The rubric for one case, whose grader is sent that case's attachments."""
    if files and isinstance(rubric, Judged):
        (rubric := Judged(rubric, rubric.grader)).files = files
    return rubric


@contextmanager
def judged_by(context: Context, rubric: Rubric, grader: TargetSource | None, criterion: str | None) -> Iterator[Rubric]:
    """With a grader, the rubric has its criterion as one more property."""
    if grader is None:
        yield rubric
        return
    asked, *others = rubric.criteria_named(criterion)
    if others:
        raise DocketError(f"{rubric.path} has several criteria. Name one with --criterion.")
    judge = load_grader(grader, asked, context.python)
    with judge.target, spending(context, judge.target):
        context.warn(f"Each reply is also graded by {judge.name}, which is one more call.")
        yield Judged(rubric, judge)
