"""The pytest plugin.

Pytest loads it in every project that has evaldocket installed, so it imports nothing more until it is set up."""

from pathlib import Path

import pytest

SETTINGS = {
    "evaldocket_rubric": "The rubric that regressions are checked against.",
    "evaldocket_target": "The target file of the system that they are run on.",
    "evaldocket_grader": "The grader file, for regressions of a criterion.",
    "evaldocket_trials": "The most trials for one regression. Default: 100.",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for name, meaning in SETTINGS.items():
        parser.addini(name, meaning, default="")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.name.endswith("regressions.jsonl"):
        return None
    if not (parent.config.getini("evaldocket_rubric") or parent.config.getini("evaldocket_target")):
        return None
    from evaldocket.regression_tests import RegressionFile

    return RegressionFile.from_parent(parent, path=file_path)
