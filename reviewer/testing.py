"""A rubric as an assertion, for a team's own tests."""

from pathlib import Path
from typing import Any

from evaldocket.flags import PathName
from evaldocket.reports.check import check, failure_lines


def assert_passes(rubric: PathName, record: dict[str, Any], *, python: str | None = None) -> None:
    """Raises `AssertionError`, with the input, the output and each finding, unless the record has no finding."""
    __tracebackhide__ = True
    if findings := check(Path(rubric), record, python=python):
        title = f"The output does not pass {rubric}: {', '.join(dict.fromkeys(each['code'] for each in findings))}"
        raise AssertionError("\n".join([title, *failure_lines(record.get("input"), record.get("output"), findings)]))
