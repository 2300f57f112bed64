"""Installed as the module `reviewer`, the name that the API had in the first release.

A project's own `reviewer` comes first, wherever it stands on the path.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

__all__ = ["Docket", "DocketError", "Task", "check"]  # noqa: F822


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("evaldocket"), name)


def _another() -> ModuleSpec | None:
    here = Path(__file__).resolve().parent  # A second installation on the path has this module too.
    elsewhere = [
        entry for entry in sys.path if Path(entry).resolve() != here and not any(Path(entry).glob("evaldocket-*-info"))
    ]
    found = (finder.find_spec("reviewer", elsewhere if finder is PathFinder else None) for finder in sys.meta_path)
    return next((spec for spec in found if spec and spec.origin != __file__), None)


if __name__ == "__main__":
    import_module("evaldocket.cli").main()
elif __name__ == "reviewer" and (_theirs := _another()):
    if _theirs.loader:
        sys.modules[__name__] = module_from_spec(_theirs)
        _theirs.loader.exec_module(sys.modules[__name__])
    else:  # A folder with no __init__.py may be a package or just a folder, so this serves as both.
        __path__ = list(_theirs.submodule_search_locations or ())
