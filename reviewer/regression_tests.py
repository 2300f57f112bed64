"""Confirmed regressions as pytest's tests."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from evaldocket.context import Context
from evaldocket.flags import DEFAULT_STORE
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.sanitize import one_line
from evaldocket.shrink.regress import FIXED, Regression, RegressionRunner, unfixed_lines

_RUNNER = pytest.StashKey[RegressionRunner]()


class RegressionFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        for name in ("evaldocket_rubric", "evaldocket_target"):
            if not _setting(self.config, name):
                raise self.CollectError(f"Set {name} too, in pytest's configuration.")
        try:
            cases = Regression.read(self.path)
        except DocketError as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            name = f"{case.code}[{case.lineage.get('case') or case.id}-{case.id.rpartition('-')[2]}]"
            yield RegressionTest.from_parent(self, name=one_line(name, 200).replace("::", ":"), case=case)


class RegressionTest(pytest.Item):
    def __init__(self, *, case: Regression, **node: Any) -> None:
        super().__init__(**node)
        self.case = case

    def runtest(self) -> None:
        try:
            result = _bench(self.config).retest(self.case)
        except DocketError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if result.status != FIXED:
            pytest.fail("\n".join(unfixed_lines(result)), pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def _setting(config: pytest.Config, name: str) -> Path | None:
    folder = config.inipath.parent if config.inipath else config.rootpath
    return folder / given if (given := config.getini(name)) else None


def _bench(config: pytest.Config) -> RegressionRunner:
    """One for each process, so that the target is loaded once."""
    if _RUNNER not in config.stash:
        rubric, target, grader = (_setting(config, f"evaldocket_{name}") for name in ("rubric", "target", "grader"))
        assert rubric and target
        if not (trials := str(config.getini("evaldocket_trials") or 100)).isdecimal():
            raise DocketError(f'evaldocket_trials is "{trials}". Give a whole number.')
        config.stash[_RUNNER] = RegressionRunner(
            Context(DEFAULT_STORE, python=sys.executable), rubric, target, grader, int(trials)
        )
        config.add_cleanup(config.stash[_RUNNER].close)
    return config.stash[_RUNNER]
