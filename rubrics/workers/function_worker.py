"""Calls a user's function for each line of JSON. It runs under their Python, so it imports nothing of ours."""

import dataclasses
import enum
import errno
import importlib.util
import inspect
import json
import re
import runpy
import sys
import traceback
from collections import deque
from collections.abc import Collection, Iterator
from functools import cache, partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

# By its path, since this package need not be installed in their environment.
_imports = runpy.run_path(str(Path(__file__).with_name("import_worker.py")))
serve = runpy.run_path(str(Path(__file__).with_name("protocol.py")))["serve"]

# By name, since each HTTP client and SDK has classes of its own.
TRANSPORT_CLASSES = re.compile(
    r"Time[dD]?[oO]ut|DeadlineExceeded|Connect(ion)?\w*(Error|Closed)|Disconnected|NetworkError|TransportError|gaierror"
    r"|URLError|SSL\w*Error|ProtocolError|IncompleteRead|ChunkedEncodingError|RateLimit|Throttl|ServiceUnavailable"
)
_UNREACHABLE = (errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTDOWN, errno.EHOSTUNREACH)
_SERVERS = ("fastapi", "starlette", "werkzeug")  # The status in one of their exceptions is the application's own.


def start_recording(folder: str) -> Any:
    """A `Recorder` of all that this process reads from now on."""
    module = ModuleType("file_reads")
    module.__file__ = str(source := Path(__file__).parents[1] / "file_reads.py")
    exec(compile(source.read_bytes(), source, "exec"), vars(module))
    sys.addaudithook((recorder := module.Recorder(folder)).hear)
    return recorder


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


def as_text(value: Any, models: Collection[str] = ()) -> str:
    """An instance of one of the `models`, which the output schema was made from, is written as that model reads it."""
    if isinstance(value, str):
        return value
    if hasattr(value, "model_dump_json") and not _is_one_of(value, models):
        return str(value.model_dump_json())
    separators = (",", ":") if hasattr(value, "model_dump_json") else None
    return json.dumps(value, ensure_ascii=False, separators=separators, default=partial(_as_json, models))


def as_record(value: Any, models: Collection[str] = ()) -> str:
    """For a function that reports more than its response. What it gave is judged on the other side."""
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if not (isinstance(value, dict) and "output" in value):
        return as_text(value)
    return json.dumps({**value, "output": as_text(value["output"], models)}, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    """A step may hold an SDK's own objects, or an exception."""
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else str(value)


def _is_one_of(value: Any, models: Collection[str]) -> bool:
    title = getattr(value, "model_config", {}).get("title")
    return title in models or any(each.__name__ in models for each in type(value).__mro__)


def _as_json(models: Collection[str], value: Any) -> Any:
    if hasattr(value, "__pydantic_serializer__"):
        dump = partial(value.__pydantic_serializer__.to_python, value, mode="json")
        if _is_one_of(value, models):
            return with_input_names(value, dump(by_alias=False, round_trip=True))
        return dump(by_alias=None)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if "pydantic_core" in sys.modules and not isinstance(value, Iterator):  # Dates, decimals, sets and the like.
        return sys.modules["pydantic_core"].to_jsonable_python(value)
    raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")


def with_input_names(value: Any, dumped: Any) -> Any:
    """A dump by field name, with the keys that validation looks for. Pydantic's `by_alias` gives those for output."""
    if getattr(value, "__pydantic_root_model__", False):
        return with_input_names(value.root, dumped)
    fields = getattr(type(value), "__pydantic_fields__", None) or getattr(type(value), "model_fields", None)
    if fields and isinstance(dumped, dict):
        config = getattr(value, "model_config", None) or getattr(value, "__pydantic_config__", {})
        keys = {name: _input_name(name, each) for name, each in fields.items() if config.get("validate_by_alias", True)}
        hidden = {name for name, each in fields.items() if each.is_required()} - dumped.keys()
        dumped = dumped | {name: json.loads(as_text([getattr(value, name)]))[0] for name in sorted(hidden)}
        return {keys.get(name, name): with_input_names(getattr(value, name, None), dumped[name]) for name in dumped}
    if dataclasses.is_dataclass(value) and isinstance(dumped, dict):
        return {name: with_input_names(getattr(value, name, None), item) for name, item in dumped.items()}
    if isinstance(value, dict) and isinstance(dumped, dict) and len(value) == len(dumped):
        owns = iter(value.values())
        return {key: with_input_names(next(owns), item) for key, item in dumped.items()}
    lists = (list, tuple, set, frozenset, deque)
    if isinstance(value, lists) and isinstance(dumped, lists) and len(value) == len(dumped):
        return list(map(with_input_names, value, dumped))
    return dumped


def _input_name(name: str, field: Any) -> str:
    """The first choice that is a plain key, as in the model's JSON Schema."""
    alias = field.validation_alias or field.alias or name
    paths = (getattr(each, "path", [each]) for each in getattr(alias, "choices", [alias]))
    return next((str(path[0]) for path in paths if len(path) == 1), name)


def failure_of(error: BaseException) -> dict[str, Any]:
    """What went wrong, and whether that is the code's own fault. A crash ends with the place that raised it."""
    said = f"{type(error).__name__}: {error}".rstrip(": ")[:1000]
    if any(map(_is_transport, _causes(error))):
        return {"error": said, "crash": False}
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [each for each in frames if _imports["in_project"](each.filename) and each.filename != __file__]
    place = "".join(f"\nat {Path(at.filename).name}:{at.lineno}" for at in own[-1:])
    return {"error": said + place, "crash": True} | _bodies(error)


def _bodies(error: BaseException) -> dict[str, Any]:
    """The providers' errors among the causes, as JSON text. An SDK's message leaves out their codes."""
    bodies = [body for each in _causes(error) if isinstance(body := getattr(each, "body", None), dict)]
    try:
        return {"bodies": json.dumps(bodies, default=str)} if bodies else {}
    except (TypeError, ValueError, RecursionError):
        return {}


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set()
    while waiting:
        if isinstance(each := waiting.pop(), BaseException) and id(each) not in seen:
            seen.add(id(each))
            yield each
            grouped = getattr(each, "exceptions", None)
            waiting += [cause for cause in (each.__cause__, each.__context__) if cause is not None]
            waiting += grouped if isinstance(grouped, (list, tuple)) else ()


def _is_transport(error: BaseException) -> bool:
    if type(error).__module__.partition(".")[0] in _SERVERS or isinstance(error, SystemExit):
        return False
    response = getattr(error, "response", None)
    keys = ("status_code", "status", "http_status", "code")
    statuses = [getattr(holder, key, None) for holder in (error, response) for key in keys]
    if isinstance(response, dict):  # From botocore.
        statuses.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
    if status := next((each for each in statuses if isinstance(each, int) and 400 <= each < 600), None):
        return status in (408, 429) or status >= 500
    named = any(TRANSPORT_CLASSES.search(each.__name__) for each in type(error).__mro__)
    return named or (isinstance(error, OSError) and error.errno in _UNREACHABLE)


@cache
def event_loop() -> Any:
    import asyncio  # Most of a worker's start, which a plain function need not wait for.

    return asyncio.new_event_loop()


def answers(
    requests: Iterator[Any], file: str, name: str, returns: str = "response", parameters: str = "{}", models: str = "[]"
) -> Iterator[dict[str, Any]]:
    recorder = start_recording(".")

    def with_reads(**answer: Any) -> dict[str, Any]:
        return dict(answer, read=recorder.take(), complete=recorder.complete)

    try:
        function = getattr(load(Path(file)), name)
    except Exception as error:
        yield with_reads(error=traceback.format_exception_only(type(error), error)[-1].strip()[:1000])
        return
    yield with_reads()
    written = partial(as_record if returns == "record" else as_text, models=json.loads(models))
    for request in requests:
        try:
            value = function(request, **json.loads(parameters))
            answer = {"text": written(event_loop().run_until_complete(value) if inspect.isawaitable(value) else value)}
        except Exception as error:
            answer = failure_of(error)
        yield with_reads(**answer)


if __name__ == "__main__":
    arguments = sys.argv[1:]
    serve(lambda requests: answers(requests, *arguments))
