"""Calls a user's function for each line of JSON. It runs under their Python, so it imports nothing of ours."""

import dataclasses
import importlib.util
import inspect
import json
import os
import runpy
import sys
import traceback
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

# By its path, since this package need not be installed in their environment.
_imports = runpy.run_path(str(Path(__file__).with_name("import_worker.py")))


def compile_project_afresh() -> None:
    """A .pyc is trusted if its source has the same size and second, so it may be older than what was hashed."""
    cached = SourceFileLoader.get_code

    def get_code(self: SourceFileLoader, fullname: str) -> Any:
        path = self.get_filename(fullname)
        return (
            self.source_to_code(self.get_data(path), path) if _imports["in_project"](path) else cached(self, fullname)
        )

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]


def load(file: Path) -> ModuleType:
    compile_project_afresh()
    root, package = _imports["place_of"](file)  # A module inside a package needs its full name for relative imports.
    sys.path.insert(0, str(root))
    spec = importlib.util.spec_from_file_location(".".join([*package, file.stem]), file)
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules.setdefault(spec.name, module)
    # From the source, which is what the target's version is a hash of: a cached .pyc may be a second stale.
    exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    return module


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if hasattr(value, "model_dump_json"):
        return str(value.model_dump_json())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    return json.dumps(value, ensure_ascii=False)


def as_record(value: Any) -> str:
    """For a function that reports more than its response. What it gave is judged on the other side."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if not (isinstance(value, dict) and "output" in value):
        return as_text(value)
    return json.dumps({**value, "output": as_text(value["output"])}, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    """A step may hold an SDK's own objects, or an exception."""
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


@cache
def event_loop() -> Any:
    import asyncio  # Most of a worker's start, which a plain function need not wait for.

    return asyncio.new_event_loop()


def main(file: str, name: str, returns: str = "response", parameters: str = "{}") -> None:
    # Keep the pipes for ourselves: whatever the function prints or reads must not touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(**answer: str) -> None:
        replies.write(json.dumps(answer, ensure_ascii=False).encode(errors="surrogatepass") + b"\n")
        replies.flush()

    def complain(error: BaseException) -> None:
        send(error=traceback.format_exception_only(type(error), error)[-1].strip()[:1000])

    try:
        function = getattr(load(Path(file)), name)
    except Exception as error:
        return complain(error)
    send()
    written = as_record if returns == "record" else as_text
    for line in requests:
        try:
            value = function(json.loads(line), **json.loads(parameters))
            send(text=written(event_loop().run_until_complete(value) if inspect.isawaitable(value) else value))
        except Exception as error:
            complain(error)
    return None


if __name__ == "__main__":
    main(*sys.argv[1:])
