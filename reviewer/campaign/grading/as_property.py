"""A criterion with its frozen grader as one more property, so that its failures shrink and regress like any other."""

from reviewer.campaign.grading.grader import Grader
from rubrics.criteria import ABSTAIN, ERROR
from rubrics.errors import DocketError
from rubrics.findings import Finding, Property, stopped
from rubrics.record import Record
from rubrics.rubric import Rubric

CRITERION_LAYER = "criterion"


class Judged(Rubric):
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
        grade = self.grader.read(self.grader.call(record), record)
        said = f"{grade.grader} said {grade.verdict}: {grade.reason}"
        if grade.verdict in (ABSTAIN, ERROR):
            return [*findings, Finding(self.properties["CHECK_ERROR"], "", said)]
        return (
            findings
            if grade.verdict == self.grader.criterion.passing
            else [*findings, Finding(self.property, "", said)]
        )
