"""A Pydantic model's schema and validators. It is the user's application, so it loads in a worker process."""

import hashlib
import json
import subprocess
from pathlib import Path

from evaldocket.rubrics.checks.functions import split_reference
from evaldocket.rubrics.checks.schemas import Violation
from evaldocket.rubrics.errors import DocketError, Mistake, Place
from evaldocket.rubrics.values import MISSING, Json, at, digest
from evaldocket.rubrics.wording import clipped, nearest
from evaldocket.rubrics.workers.imports import project_imports
from evaldocket.rubrics.workers.starting import worker_command
from evaldocket.rubrics.workers.warm import Warm

SECONDS_TO_LOAD, SECONDS_TO_VALIDATE = 120, 10
_WORKER = Path(__file__).with_name("model_worker.py")
_OTHER_PYTHON = "activate your application's virtual environment, or name it with --python"


class Validators:
    """A model's own, which no schema can express."""

    def __init__(self, worker: Warm, names: list[str], sources: list[Path]) -> None:
        self._worker, self.names = worker, names
        hashes = [hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for path in sources]
        self.digest = digest(hashes).hex()

    def __call__(self, value: Json) -> list[Violation]:
        answer = self._worker.ask(value, SECONDS_TO_VALIDATE)
        if "error" in answer:
            return [Violation("CHECK_ERROR", (), f"a validator of the model broke: {clipped(answer['error'], 200)}")]
        return [
            Violation("SCHEMA_VIOLATION", _in_value(location, value), clipped(said.removeprefix("Value error, "), 200))
            for location, said in answer["faults"]
        ]


def _in_value(location: list[str | int], value: Json) -> Place:
    """Pydantic's locations also name the members of a union, which are no keys."""
    path: Place = ()
    for step in location:
        if at(value, (*path, step)) is not MISSING:
            path = (*path, step)
    return path


def load_model(reference: str, folder: Path, python: str | None) -> tuple[Json, Validators | None]:
    """The schema of `file.py:Model`, and its validators if it has any."""
    path, name = split_reference(reference, folder, "models.py:Model")
    try:
        command = worker_command(_WORKER, str(path.resolve()), name, str(folder.resolve()), python=python)
    except DocketError as error:
        raise Mistake(f"{reference} cannot be loaded", str(error)) from None
    answer = _ask(command, path)
    if "classes" in answer:
        meant = nearest(name, answer["classes"])
        raise Mistake(f'{path} has no model "{name}"', f'did you mean "{meant}"?' if meant else "check the name")
    if "error" in answer:
        where = f"{path}:{answer['line']}" if answer["line"] else reference
        what = f"under {command[0]}, {where} raised {clipped(answer['error'], 200)}"
        raise Mistake(what, _OTHER_PYTHON if answer["import"] else "it must load as a Pydantic 2 model")
    if not answer["validators"]:
        return answer["schema"], None
    sources = [path, *project_imports(path, folder, python).values()]
    return answer["schema"], Validators(Warm([*command, "serve"], Path.cwd()), answer["validators"], sources)


def _ask(command: list[str], path: Path) -> Json:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS_TO_LOAD)
    except subprocess.TimeoutExpired:
        what = f"importing {path} took over {SECONDS_TO_LOAD} seconds"
        raise Mistake(what, "move the model to a file that does no work on import") from None
    except OSError as error:
        raise Mistake(f"{command[0]} did not start ({error.strerror})", _OTHER_PYTHON) from None
    try:
        return json.loads(done.stdout.splitlines()[-1])  # A sitecustomize may have printed before the worker began.
    except (ValueError, IndexError):
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        what = f"{command[0]} ended with status {done.returncode} while loading {path}. {clipped(last_words, 200)}"
        raise Mistake(what.rstrip(". "), _OTHER_PYTHON) from None
