"""Writes a Pydantic model's JSON Schema to standard output. Arguments: the file, the model's name, the rubric's folder.
With a fourth, it goes on to validate each line of JSON that it reads.

This runs under the user's Python, which may be older than ours and has none of our packages.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import runpy
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import IO, Any


def load(path: Path, folder: str) -> ModuleType:
    root = path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        root = root.parent
    sys.path[:0] = [str(root), folder]
    if root != path.parent:  # Inside a package, where relative imports need the module's full name.
        parts = path.relative_to(root).with_suffix("").parts
        return importlib.import_module(".".join(part for part in parts if part != "__init__"))
    name = f"{path.stem}_" if path.stem in sys.modules else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def validators(core: Any) -> Iterator[str]:
    """The names of the user's validator functions anywhere in a core schema, nested models included."""
    if isinstance(core, dict):
        call = core.get("function")
        if str(core.get("type")).startswith("function-") and isinstance(call, dict):
            function = getattr(call["function"], "func", call["function"])
            yield from _if_own(function)
        if core.get("type") in ("model", "dataclass") and core.get("post_init"):  # It may refuse a value too.
            hook = getattr(core["cls"], "model_post_init" if core["type"] == "model" else "__post_init__", None)
            yield from _if_own(hook) if hook else ()
        core = [item for key, item in core.items() if key != "metadata"]
    if isinstance(core, (list, tuple)):
        for item in core:
            yield from validators(item)


def _if_own(function: Any) -> Iterator[str]:
    if (getattr(function, "__module__", None) or "").partition(".")[0] not in ("pydantic", "pydantic_core"):
        yield getattr(function, "__qualname__", type(function).__name__)


def describe(path: Path, name: str, folder: str) -> dict[str, Any]:
    module = load(path, folder)
    if not hasattr(module, name):
        return {"classes": [key for key, value in vars(module).items() if isinstance(value, type)]}
    from pydantic import TypeAdapter

    adapter = TypeAdapter(getattr(module, name))
    return {"schema": adapter.json_schema(), "validators": sorted(set(validators(adapter.core_schema)))}


def faults(adapter: Any, line: bytes) -> dict[str, Any]:
    from pydantic import ValidationError

    try:
        adapter.validate_json(line)
    except ValidationError as error:
        return {"faults": [[each["loc"], each["msg"][:1000]] for each in error.errors()[:100]]}
    except (Exception, SystemExit) as error:
        return {"error": f"{type(error).__name__}: {error}"[:1000]}
    return {"faults": []}


def serve(path: Path, name: str, folder: str, channel: IO[str]) -> None:
    from pydantic import TypeAdapter

    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    adapter = TypeAdapter(getattr(load(path, folder), name))
    print("{}", file=channel, flush=True)
    for line in requests:
        print(json.dumps(faults(adapter, line)), file=channel, flush=True)
    os._exit(0)


def main() -> None:
    # Whatever the user's code prints goes to standard error, so that the answer stands alone.
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    path = Path(sys.argv[1])
    # What runs must be the source that was hashed, and a cached .pyc may be a second stale.
    runpy.run_path(str(Path(__file__).with_name("function_worker.py")))["compile_project_afresh"]()
    if sys.argv[4:]:
        serve(path, sys.argv[2], sys.argv[3], channel)
    try:
        answer = json.dumps(describe(path, sys.argv[2], sys.argv[3]))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        first_line = str(error).partition("\n")[0]
        failure = {"error": f"{type(error).__name__}: {first_line}", "import": isinstance(error, ImportError)}
        answer = json.dumps({**failure, "line": lines[-1] if lines else None})
    with channel:
        channel.write(answer)
    os._exit(0)  # Threads that the application started on import must not keep us waiting.


if __name__ == "__main__":
    main()
