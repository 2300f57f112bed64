"""The project modules that a user's Python file imports."""

from pathlib import Path

from evaldocket.rubrics.errors import Mistake
from evaldocket.rubrics.wording import clipped
from evaldocket.rubrics.workers.starting import worker_command
from evaldocket.rubrics.workers.warm import Worker, WorkerError

_WORKER = Path(__file__).with_name("import_worker.py")
_REMEDY = "name your project's environment with --python"


def project_imports(file: Path, folder: Path, python: str | None) -> dict[str, Path]:
    """Each module's file, by a name such as `billing/rates.py`, for a process that starts in `folder`."""
    command = worker_command(_WORKER, str(file.absolute()), python=python)
    try:
        found = Worker.once(command, folder)
    except (OSError, WorkerError) as error:
        why = error.strerror if isinstance(error, OSError) else clipped(error.last_line, 200) or str(error)
        raise Mistake(f"{command[0]} could not list what {file} imports: {why}", _REMEDY) from None
    return {name: Path(found[name]) for name in sorted(found)}
