"""evaldocket's Python API is what this module exports, and `evaldocket.events`. Everything else is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaldocket.docket import Docket
    from evaldocket.events import Stopped
    from evaldocket.reports.check import check
    from evaldocket.results import Result
    from evaldocket.review.tasks import Task
    from evaldocket.rubrics.errors import DocketError
    from evaldocket.runner.targets.answer import Answer
    from evaldocket.testing import assert_passes

__all__ = ["Answer", "Docket", "DocketError", "Result", "Stopped", "Task", "assert_passes", "check"]

# Imported on first use, so that `evaldocket --help` loads no database library.
_HOMES = {
    "Answer": "runner.targets.answer",
    "Docket": "docket",
    "DocketError": "rubrics.errors",
    "Result": "results",
    "Stopped": "events",
    "Task": "review.tasks",
    "assert_passes": "testing",
    "check": "reports.check",
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"evaldocket.{_HOMES[name]}"), name)
