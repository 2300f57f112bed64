"""What a rubric asks of a worker: a Pydantic model's schema, a file's imports, and production's repair function."""

import hashlib
import json
import re
from pathlib import Path

from evaldocket.rubrics.checks.python_rules import split_reference
from evaldocket.rubrics.checks.schemas import Violation
from evaldocket.rubrics.errors import ConfigError, DocketError, Place
from evaldocket.rubrics.values import MISSING, Json, at, digest
from evaldocket.rubrics.wording import clipped, nearest
from evaldocket.rubrics.workers.process import (
    SECONDS_TO_START,
    SharedWorker,
    Worker,
    WorkerError,
    WorkerTimeoutError,
    function_command,
    worker_command,
)

_IMPORT_WORKER = Path(__file__).with_name("import_worker.py")
_REMEDY = "name your project's environment with --python"


def project_imports(file: Path, folder: Path, python: str | None) -> dict[str, Path]:
    """Each module's file, by a name such as `billing/rates.py`, for a process that starts in `folder`."""
    command = worker_command(_IMPORT_WORKER, str(file.absolute()), python=python)
    try:
        found = Worker.once(command, folder)
    except (OSError, WorkerError) as error:
        why = error.strerror if isinstance(error, OSError) else clipped(error.last_line, 200) or str(error)
        raise ConfigError(f"{command[0]} could not list what {file} imports: {why}", _REMEDY) from None
    return {name: Path(found[name]) for name in sorted(found)}


# A Pydantic model as a schema. It is the user's application, so it loads in a worker process.

SECONDS_TO_VALIDATE = 10
_MODEL_WORKER = Path(__file__).with_name("model_worker.py")
_OTHER_PYTHON = "activate your application's virtual environment, or name it with --python"
_CODES = {
    "OUT_OF_RANGE": re.compile(r"(greater|less)_than.*|.*too_(short|long)|date(time)?_(past|future)"),
    "FORMAT_VIOLATION": re.compile(r"url_.*|uuid_.*|timezone_.*|ip_.*|.*_parsing|string_pattern_mismatch"),
}
_MAY_BE_OWN_FORM = ("FORMAT_VIOLATION", "SCHEMA_VIOLATION")


class Model:
    """A Pydantic model, which has the last word on what its JSON Schema cannot express."""

    def __init__(self, worker: SharedWorker, described: dict[str, Json], sources: list[Path]) -> None:
        """`sources` are the files of its own validators, if it has any."""
        self._worker, self._has_validators = worker, bool(sources)
        self.schema: Json = described["schema"]
        self.decimals: Json = described["decimals"]  # The schema again, with {"decimal": true} for each Decimal.
        self.files: dict[str, str] = described["read"]  # All that it has read, with the hashes.
        hashes = [hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for path in sources]
        beyond = hashes or described["constraints"]
        self.digest = digest(beyond).hex() if beyond else None

    @property
    def data_files(self) -> dict[str, str]:
        """Those that its validators may go by, and that its digest does not cover."""
        return {name: was for name, was in self.files.items() if self._has_validators and not name.endswith(".py")}

    def __call__(self, value: Json, found: list[Violation]) -> list[Violation]:
        """The value's violations, given those that its JSON Schema has `found`."""
        doubted = all(each.code in _MAY_BE_OWN_FORM for each in found)
        answer = self._worker.ask([json.dumps(value), [each.path for each in found if doubted]], SECONDS_TO_VALIDATE)
        self.files |= answer.get("read", {})
        if "error" in answer:
            broke = Violation("CHECK_ERROR", (), f"a validator of the model broke: {clipped(answer['error'], 200)}")
            return found or [broke]
        if "own" in answer:
            return [each for each, own in zip(found, answer["own"], strict=True) if not own]
        refused = [
            Violation(
                _code_of(kind),
                _in_value(location, value),
                clipped(said.removeprefix("Value error, ").rstrip(", "), 200),
            )
            for location, kind, said in answer["faults"]
        ]
        # Beside a misfit, the rest of what Pydantic says is mostly that misfit again, once for each member of a union.
        places = {each.path for each in found}
        return found + [each for each in refused if not found or (each.code in _CODES and each.path not in places)]


def _code_of(kind: str) -> str:
    return next((code for code, kinds in _CODES.items() if kinds.fullmatch(kind)), "SCHEMA_VIOLATION")


def _in_value(location: list[str | int], value: Json) -> Place:
    """Pydantic's locations also name the members of a union, which are no keys."""
    path: Place = ()
    for step in location:
        if at(value, (*path, step)) is not MISSING:
            path = (*path, step)
    return path


def load_model(reference: str, folder: Path, python: str | None) -> Model:
    """From `file.py:Model`."""
    path, name = split_reference(reference, folder, "models.py:Model")
    try:
        command = worker_command(_MODEL_WORKER, str(path.resolve()), name, str(folder.resolve()), python=python)
    except DocketError as error:
        raise ConfigError(f"{reference} cannot be loaded", str(error)) from None
    answer = _ask(command, path)
    if "classes" in answer:
        meant = nearest(name, answer["classes"])
        raise ConfigError(f'{path} has no model "{name}"', f'did you mean "{meant}"?' if meant else "check the name")
    if "error" in answer:
        where = f"{path}:{answer['line']}" if answer["line"] else reference
        what = f"under {command[0]}, {where} raised {clipped(answer['error'], 200)}"
        raise ConfigError(what, _OTHER_PYTHON if answer["import"] else "it must load as a Pydantic 2 model")
    sources = [path, *project_imports(path, folder, python).values()] if answer["validators"] else []
    return Model(SharedWorker(command, Path.cwd()), answer, sources)


def _ask(command: list[str], path: Path) -> Json:
    try:
        return Worker.once(command)
    except WorkerTimeoutError:
        what = f"importing {path} took over {SECONDS_TO_START} seconds"
        raise ConfigError(what, "move the model to a file that does no work on import") from None
    except OSError as error:
        raise ConfigError(f"{command[0]} did not start ({error.strerror})", _OTHER_PYTHON) from None
    except WorkerError as error:
        what = f"{command[0]} ended with status {error.status} while loading {path}. {clipped(error.last_line, 200)}"
        raise ConfigError(what.rstrip(". "), _OTHER_PYTHON) from None


# Production's repair function. It is the user's application, so it runs in a worker under their Python.

SECONDS = 10


class Repair:
    def __init__(self, reference: str, folder: Path, python: str | None) -> None:
        path, name = split_reference(reference, folder, "app.py:repair")
        self.digest = digest([name, path.read_text(errors="replace")]).hex()
        try:
            self._worker = SharedWorker(function_command(path, name, python), folder)
            started = self._worker.start()
            fault, self.files = started.get("error"), dict[str, str](started.get("read", {}))
        except (DocketError, OSError) as error:
            fault = str(error)
        if fault:
            raise ConfigError(
                f"{reference} did not load: {fault}", "if it needs your packages, name them with --python"
            )

    def __call__(self, raw: str) -> str | None:
        """None where the function raises, hangs or returns None: production would have had nothing either."""
        answer = self._worker.ask(raw, SECONDS)
        self.files |= answer.get("read", {})
        text: str | None = answer.get("text")
        return None if text == "null" else text
