"""Starting a self-contained script under the user's own Python, where their application's packages import."""

import os
import shutil
import sys
from pathlib import Path

from evaldocket.rubrics.errors import DocketError

# Naming the script to Python would put its folder first on sys.path, and our modules would shadow the user's.
_START = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def interpreter(python: str | None = None) -> str:
    """The Python named (a path, a command or an environment's folder), else the active environment's, else ours."""
    if python:
        named = Path(python).expanduser()
        if found := _inside(named) or shutil.which(str(named)) or shutil.which(python):
            return found
        raise DocketError(f'there is no Python at "{python}"; give --python an interpreter or a virtual environment')
    active = os.environ.get("VIRTUAL_ENV")
    return (active and _inside(Path(active))) or sys.executable


def worker_command(script: Path, *arguments: str, python: str | None = None) -> list[str]:
    """The command that runs a script which imports nothing of ours. The working directory is on its sys.path."""
    return [interpreter(python), "-c", _START, str(script), *arguments]


def function_command(file: Path, name: str, python: str | None) -> list[str]:
    """The command that answers each line of JSON with what a user's function makes of it."""
    return worker_command(Path(__file__).with_name("function_worker.py"), str(file.absolute()), name, python=python)


def _inside(environment: Path) -> str | None:
    # Not resolved: a virtual environment's Python is a link, and following it leaves the environment.
    candidates = (environment / "bin" / "python", environment / "Scripts" / "python.exe")
    return next((str(path.absolute()) for path in candidates if path.is_file()), None)
