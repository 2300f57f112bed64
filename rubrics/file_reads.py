"""Records the project's files that Python code reads, from the interpreter's audit events.

It also runs under the user's Python, so it imports nothing of ours.
"""

from __future__ import annotations

import hashlib
import os
import re
import stat
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

# In place of a hash. A file that the code writes is its own state, such as a log or a cache, and is not compared.
ABSENT, WRITTEN = "absent", "written"

_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "os.fork")
_UNSEEN = {*_STARTS_A_PROGRAM, "sqlite3.connect"}  # What these go on to read raises no event.
_EVENTS = {"open", "os.rename", "os.remove", "os.listdir", "os.scandir", *_UNSEEN}
_SYSTEM = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64", "/run", "/System", "/Library")
_ASKS_THE_SYSTEM = {"platform", "ctypes", "uuid"}  # These modules start programs such as uname.
_CHANGES_BY_ITSELF = re.compile(r"\..*|__pycache__|.*\.db(-\w+)?")  # Among a folder's names. A store is one.
_HASHED_UP_TO = 256 * 2**20  # A larger file, such as a model's weights, is known by its size and time.
_OURS = Path(__file__).with_name("workers")


def fingerprint(path: str | Path) -> str:
    """A hash of a file's content, or of the names in a folder."""
    try:
        facts = Path(path).stat()
        if stat.S_ISDIR(facts.st_mode):
            names = sorted(each.name for each in Path(path).iterdir() if not _CHANGES_BY_ITSELF.fullmatch(each.name))
            return hashlib.sha256(ascii(names).encode()).hexdigest()[:16]
        if not stat.S_ISREG(facts.st_mode):
            return WRITTEN
        if facts.st_size > _HASHED_UP_TO:
            return f"{facts.st_size}-{facts.st_mtime_ns}"
        if facts.st_size < 2**16:  # Quick to read, and may be edited within one tick of the file system's clock.
            return _hashed.__wrapped__(str(path), ())
        return _hashed(str(path), (facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
    except (OSError, ValueError):
        return ABSENT


@lru_cache(maxsize=4096)
def _hashed(path: str, stamp: tuple[int, ...]) -> str:
    found = hashlib.sha256()
    with Path(path).open("rb") as file:
        while part := file.read(2**20):
            found.update(part)
    return found.hexdigest()[:16]


def changed(files: Mapping[str, str], folder: Path) -> list[str]:
    """Those that no longer have their hash. Their paths start at the folder."""
    return sorted(name for name, was in files.items() if was != WRITTEN and fingerprint(folder / name) != was)


class Recorder:
    """What was read so far: each file's hash as it was when last opened, by its path from the folder."""

    def __init__(self, folder: str | Path) -> None:
        self.files: dict[str, str] = {}
        self.complete = True  # False once the code has started a program or opened a database.
        self._folder, self._new = Path(folder).resolve(), dict[str, str]()
        self._busy = threading.local()

    def take(self) -> dict[str, str]:
        """What is new since it was last asked."""
        new, self._new = self._new, {}
        return new

    def has(self, path: str) -> bool:
        return bool(path) and os.path.relpath(path, self._folder) in self.files

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and not getattr(self._busy, "now", False):
            self._busy.now = True  # Hashing opens files too.
            try:
                self._note(event, arguments)
            finally:
                self._busy.now = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        """In this thread alone, for code that runs inside evaldocket."""
        _install_hook()
        _current.recorder = self
        try:
            yield
        finally:
            _current.recorder = None

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _UNSEEN:
            self.complete &= arguments[:1] == (":memory:",) or not _ASKS_THE_SYSTEM.isdisjoint(_calling_packages())
        elif event == "open":
            self._add(arguments[0], written=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in ("os.rename", "os.remove"):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                self._add(path, written=True)
        elif not _is_import_system(sys._getframe(2)):
            self._add(arguments[0] or ".", written=False)

    def _add(self, given: Any, *, written: bool) -> None:
        if isinstance(given, int):  # A descriptor, which was opened by its path before.
            return
        path = Path(os.path.normpath(Path(os.fsdecode(given)).absolute()))  # Not resolved: a link may be moved.
        if path.parent.name == "__pycache__":
            if written:
                return
            with suppress(ValueError):
                path = Path(source_from_cache(str(path)))
        if self._in_project(path) and self.files.get(name := os.path.relpath(path, self._folder)) != WRITTEN:
            found = WRITTEN if written else fingerprint(path)
            if found != self.files.get(name):
                self.files[name] = self._new[name] = found

    def _in_project(self, path: Path) -> bool:
        inside = {path, *path.parents}
        if {"site-packages", "dist-packages"} & set(path.parts) or not inside.isdisjoint(_installed()):
            return False
        if self._folder in inside:
            return True
        for scratch in inside & _scratch():  # A project may lie there too, in a folder of its own.
            return path != scratch and scratch / path.relative_to(scratch).parts[0] in self._folder.parents
        hidden = any(each.parent == Path.home() and each.name.startswith(".") for each in inside)
        return not hidden and not any(str(each) in _SYSTEM for each in inside)


@cache
def _installed() -> set[Path]:
    standard = Path(os.__file__).parent
    return {standard, standard.resolve(), _OURS, _OURS.resolve()}


@cache
def _scratch() -> set[Path]:
    return {Path(each).resolve() for each in (tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm")}


def _calling_packages() -> Iterator[str]:
    frame: Any = sys._getframe()
    while frame := frame.f_back:
        yield str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_import_system(frame: Any) -> bool:
    """It lists every folder on the path, and the project's changes with each file that is saved there."""
    while frame.f_globals is globals():
        frame = frame.f_back
    return str(frame.f_globals.get("__name__")).startswith(("importlib", "_frozen_importlib", "pkg_resources"))


_current = threading.local()


@cache
def _install_hook() -> None:
    """A hook cannot be removed, so one serves every recorder."""

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS and (recorder := getattr(_current, "recorder", None)):
            recorder.hear(event, arguments)

    sys.addaudithook(hear)
