"""evaldocket's Python API is what this module exports. Everything else is internal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evaldocket.api.docket import Docket, Task
    from evaldocket.rubrics.errors import DocketError
    from evaldocket.scoring.checking import check

__all__ = ["Docket", "DocketError", "Task", "check"]

# Imported on first use, so that `evaldocket --help` loads no database library.
_HOMES = {
    "Docket": "evaldocket.api.docket",
    "Task": "evaldocket.api.docket",
    "DocketError": "evaldocket.rubrics.errors",
    "check": "evaldocket.scoring.checking",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
