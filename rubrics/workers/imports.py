"""The project modules that a user's Python file imports."""

import json
import subprocess
from pathlib import Path

from evaldocket.rubrics.errors import Mistake
from evaldocket.rubrics.wording import clipped
from evaldocket.rubrics.workers.starting import worker_command

_WORKER = Path(__file__).with_name("import_worker.py")
_SECONDS = 120
_REMEDY = "name your project's environment with --python"


def project_imports(file: Path, folder: Path, python: str | None) -> dict[str, Path]:
    """Each module's file, by a name such as `billing/rates.py`, for a process that starts in `folder`."""
    command = worker_command(_WORKER, str(file.absolute()), python=python)
    try:
        done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        why = error.strerror if isinstance(error, OSError) else f"it took over {_SECONDS} seconds"
        raise Mistake(f"{command[0]} could not list what {file} imports: {why}", _REMEDY) from None
    try:
        found = json.loads(done.stdout.splitlines()[-1])  # A sitecustomize may have printed first.
        return {name: Path(found[name]) for name in sorted(found)}
    except (ValueError, IndexError, TypeError):
        last_words = clipped(done.stderr.decode(errors="replace").strip().rpartition("\n")[2], 200)
        why = last_words or f"it ended with status {done.returncode}"
        raise Mistake(f"{command[0]} could not list what {file} imports: {why}", _REMEDY) from None
