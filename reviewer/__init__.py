"""evaldocket's Python API is what this module exports. Everything else is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reviewer.checking import check
    from reviewer.docket import Docket, Task
    from rubrics.errors import DocketError

__all__ = ["Docket", "DocketError", "Task", "check"]

# Imported on first use, so that `evaldocket --help` loads no database library.
_HOMES = {
    "Docket": "reviewer.docket",
    "Task": "reviewer.docket",
    "DocketError": "rubrics.errors",
    "check": "reviewer.checking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
