"""A Pydantic model as a JSON Schema. The model is the user's application, so it loads in a worker process."""

import json
import subprocess
from pathlib import Path

from evaldocket.rubrics.checks.functions import split_reference
from evaldocket.rubrics.errors import DocketError, Mistake
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import clipped, nearest
from evaldocket.rubrics.workers.starting import worker_command

SECONDS_TO_LOAD = 120
_WORKER = Path(__file__).with_name("model_worker.py")
_OTHER_PYTHON = "activate your application's virtual environment, or name it with --python"


def model_schema(reference: str, folder: Path, python: str | None) -> tuple[Json, list[str]]:
    """The schema of `file.py:Model`, and the names of the model's validators, which no schema can express."""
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
    return answer["schema"], answer["validators"]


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
