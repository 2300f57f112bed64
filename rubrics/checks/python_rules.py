"""Python rules: functions that run in this process, and what they return."""

import contextlib
import hashlib
import inspect
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from evaldocket.rubrics.checks.expressions import RuleError
from evaldocket.rubrics.checks.findings import MAX_POINTER
from evaldocket.rubrics.errors import ConfigError
from evaldocket.rubrics.file_reads import Recorder
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import clipped, nearest

POINTER = re.compile(r"(?:/(?:[^/~]|~[01])*)*")


class Complaint(NamedTuple):
    message: str = ""
    pointer: str | None = None
    code: str | None = None
    step: int | None = None


def complaints_in(answer: object, name: str, steps: int) -> list[Complaint]:
    """Raises `RuleError` for an answer of another shape."""
    if answer is True or answer is False:
        return [] if answer else [Complaint(f"{name} returned False")]
    return [_complaint(each, steps) for each in (answer if isinstance(answer, list) else [answer])]


def _complaint(said: object, steps: int) -> Complaint:
    if isinstance(said, str) and said.strip():
        return Complaint(said)
    if not (isinstance(said, dict) and said):
        kind = f"{type(said).__module__}.{type(said).__name__}".removeprefix("builtins.")
        kind = "None" if said is None else f"an empty {kind}" if isinstance(said, str | dict) else kind
        raise RuleError(f"it returned {kind}, not True or False, a message or a list of findings")
    for key, value in said.items():
        if key not in Complaint._fields:
            raise RuleError(f"it returned the key {clipped(repr(key), 40)}; use {', '.join(Complaint._fields)}")
        if key == "step" and not (type(value) is int and 0 <= value < steps):
            raise RuleError(f"it returned the step {clipped(repr(value), 40)}; give a position in steps, from 0")
        if key != "step" and not isinstance(value, str):
            raise RuleError(f"it returned a {key} that is not text")
        if key == "pointer" and (len(value) > MAX_POINTER or not POINTER.fullmatch(value)):
            raise RuleError(f"it returned the pointer {clipped(repr(value), 40)}; write it like /items/0/price")
    return Complaint(**said)


_ON_REQUEST = ("steps", "contexts")
_imported: dict[str, ModuleType] = {}  # The project's modules that rules have imported.


def split_reference(reference: str, folder: Path, example: str) -> tuple[Path, str]:
    """The file and the name in `file.py:name`."""
    file, _, name = reference.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ConfigError(f'"{reference}" does not name something in a Python file', f"write it as {example}")
    if not (folder / file).is_file():
        raise ConfigError(f"there is no file {folder / file}", "give its path from the rubric's folder")
    return folder / file, name


@dataclass(frozen=True)
class PythonRule:
    name: str
    function: Callable[..., object]
    source_digest: str
    wants: tuple[str, ...]  # The record's other fields that its signature names.
    recorder: Recorder
    source: str

    def complaints(self, record: Record, output: Json) -> list[Complaint]:
        named = {name: getattr(record, name) for name in self.wants}
        with self.recorder.listening():
            answer = call_on_copies(self.function, record.input, output, **named)
        return complaints_in(answer, self.name, len(record.steps))


class PythonFiles:
    """Runs each of a rubric's files once, however many rules it holds."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._loaded: dict[Path, tuple[ModuleType, str]] = {}
        self.recorder = Recorder(folder)

    def rule(self, reference: str) -> PythonRule:
        function, source_digest = self.function(reference, "input", "output", optional=_ON_REQUEST)
        source = (self._folder / reference.rpartition(":")[0]).read_text(errors="replace")
        return PythonRule(reference, function, source_digest, _named(function, 2, _ON_REQUEST), self.recorder, source)

    def function(
        self, reference: str, *parameters: str, optional: tuple[str, ...] = ()
    ) -> tuple[Callable[..., object], str]:
        """The function, and a digest of its file."""
        path, name = split_reference(reference, self._folder, "rules.py:function")
        if path not in self._loaded:
            self._loaded[path] = _run(path, self.recorder)
        module, source_digest = self._loaded[path]
        function, signature = getattr(module, name, None), f"{name}({', '.join(parameters)})"
        if not callable(function):
            meant = nearest(name, (key for key, value in vars(module).items() if callable(value)))
            remedy = f'did you mean "{meant}"?' if meant else f"define {signature}"
            raise ConfigError(f'{path} has no function "{name}"', remedy)
        if inspect.iscoroutinefunction(function) or not _takes(function, len(parameters), optional):
            raise ConfigError(f'"{name}" cannot be called as a rule', f"write def {signature}")
        return function, source_digest


def call_on_copies(function: Callable[..., object], *values: Json, **named: Json) -> Json:
    """Raises `RuleError` for whatever a user's function raises."""
    try:
        # Standard output may be carrying JSON, and the record must be stored as it came.
        with contextlib.redirect_stdout(sys.stderr):
            return function(*map(_copy, values), **_copy(named))
    except (Exception, SystemExit) as error:
        raise RuleError(f"it raised {_summary(error)}") from None


def _run(path: Path, recorder: Recorder) -> tuple[ModuleType, str]:
    # Left loaded, a module that an earlier rubric imported would neither be recorded nor follow an edit.
    for name in [name for name, module in _imported.items() if sys.modules.get(name) is module]:
        del sys.modules[name]
    before = set(sys.modules)
    try:
        # Run the very bytes that are hashed: the import system could pick a stale .pyc.
        source = path.read_bytes().replace(b"\r\n", b"\n")
        source_digest = hashlib.sha256(source).hexdigest()[:32]
        module = ModuleType(f"evaldocket_rules_{source_digest}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up.
        with contextlib.redirect_stdout(sys.stderr), recorder.listening():
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        remedy = "a rule's file must stand alone" if isinstance(error, ImportError) else "fix that file"
        raise ConfigError(f"{path}:{line} raised {_summary(error)}", remedy) from None
    for name in sys.modules.keys() - before - {module.__name__}:
        if recorder.has(getattr(sys.modules[name], "__file__", None) or ""):
            _imported[name] = sys.modules[name]
    return module, source_digest


def _named(function: Callable[..., object], count: int, optional: tuple[str, ...]) -> tuple[str, ...]:
    """The optional parameters that it has, after the first few, which may have any name."""
    return tuple(name for name in list(inspect.signature(function).parameters)[count:] if name in optional)


def _takes(function: Callable[..., object], count: int, optional: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count, **dict.fromkeys(_named(function, count, optional)))
    except (TypeError, ValueError):
        return False
    return True


def _summary(error: BaseException) -> str:
    return clipped(traceback.format_exception_only(error)[-1].strip(), 160)


def _copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value
