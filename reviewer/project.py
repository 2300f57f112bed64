"""The project file, `evaldocket.toml`, and a person's own configuration folder. Reading either runs no code."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from evaldocket.flags import DEFAULT_STORE
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.wording import choose_from

PROJECT_FILE = "evaldocket.toml"
_KEYS = ("store", "rubric", "target", "graders")
# The commands that take each file from the project. `review` takes none: loading one would run the project's code.
_TAKEN_BY = {
    "rubric": ("import", "recheck", "check", "grade", "improve", "run", "shrink", "regress", "gate", "watch"),
    "target": ("run", "shrink", "regress"),
    "grader": ("grade", "improve"),
}


@dataclass(frozen=True)
class Project:
    """What the project file names, with paths as seen from the current folder."""

    store: str = DEFAULT_STORE
    rubric: str | None = None
    target: str | None = None
    graders: tuple[str, ...] = ()

    def defaults_for(self, command: str) -> dict[str, str]:
        """By parameter. Of several graders, none is chosen for the user."""
        files = {
            "rubric": self.rubric,
            "target": self.target,
            "grader": self.graders[0] if len(self.graders) == 1 else None,
        }
        return {"store": self.store} | {
            name: file for name, file in files.items() if file and command in _TAKEN_BY[name]
        }


def find_project() -> Project:
    """The project of the current folder, or of one above it in the same git repository. With none, an empty one."""
    folders = [here := Path.cwd(), *here.parents]
    top = next((n for n, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    found = next((folder for folder in folders[: top + 1] if (folder / PROJECT_FILE).is_file()), None)
    return Project() if found is None else _read(Path(os.path.relpath(found / PROJECT_FILE)))


def _read(file: Path) -> Project:
    try:
        written = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise DocketError(f'{file}: {error}; write TOML in UTF-8, as in rubric = "rubric.yaml"') from None
    for key in written.keys() - set(_KEYS):
        raise DocketError(f'{file}: unknown key "{key}"; {choose_from(key, _KEYS)}')

    def located(key: str, value: object) -> str:
        if not (isinstance(value, str) and value.strip()):
            raise DocketError(f"{file}: {key} must name a file; write its path in quotes")
        return value if "://" in value else os.path.normpath(file.parent / Path(value).expanduser())

    graders = written.get("graders", [])
    rubric, target = (located(key, written[key]) if key in written else None for key in ("rubric", "target"))
    listed = tuple(located("graders", each) for each in (graders if isinstance(graders, list) else [graders]))
    return Project(located("store", written.get("store", DEFAULT_STORE)), rubric, target, listed)


def config_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "evaldocket"


def saved_reviewer() -> str | None:
    """The name that this person gave when the app asked."""
    try:
        return (config_folder() / "reviewer").read_text(encoding="utf-8-sig").strip() or None
    except (OSError, RuntimeError, ValueError):  # As with no home folder.
        return None


def save_reviewer(name: str) -> None:
    config_folder().mkdir(parents=True, exist_ok=True)
    (config_folder() / "reviewer").write_text(f"{name}\n", encoding="utf-8", errors="replace")
