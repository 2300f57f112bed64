"""What a target's version cannot cover: the files that its code reads as it runs.

A store keeps them beside the version, as a revision. Replies are reused under a revision only while each of its files
is unchanged. Where the files cannot be known, a revision belongs to one job, and ends with it.
"""

import secrets
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.file_reads import ABSENT, WRITTEN, changed, fingerprint
from evaldocket.rubrics.values import digest

if TYPE_CHECKING:
    from evaldocket.store.database import Store

_NAMED = 5
# Among a revision's files, the empty path says which job may reuse its replies.
_JOB, _ANY_JOB, _NO_JOB = "", "any job", "no job"


class TargetError(DocketError):
    """No call can succeed until something is fixed, such as a key or an address."""


class Revision:
    """The files that a loaded target has read. Safe to use from several threads."""

    def __init__(self, folder: Path, covered: Mapping[Path, str], *, declared: bool, observed: bool) -> None:
        """The version has the `covered` files. With `declared`, the user vouches for whatever cannot be `observed`."""
        self.folder, self.observed = folder, observed
        self.complete = observed or declared  # All that it reads is known.
        self.name = f".{secrets.token_hex(4)}"  # A label, which a grader's name takes in, and a random part.
        self.files: dict[str, str] = {}
        self._covered, self._declared = {path.resolve(): was for path, was in covered.items()}, declared
        self._saved: dict[str, str] = {}
        self._unsaved: dict[str, str] = {}
        self._place: tuple[Store, str] | None = None
        self._job, self._lock = _NO_JOB, threading.RLock()

    @property
    def label(self) -> str:
        return self.name.partition(".")[0]

    def note(self, read: Mapping[str, str], *, complete: bool) -> None:
        """Take in what a call read, before its reply is stored. Raises `TargetError` if a file changed in the job."""
        edited = []
        with self._lock:
            self.complete &= complete or self._declared
            for name, now in read.items():
                covered = self._covered.get((self.folder / name).resolve())
                was = covered or self.files.get(name)
                if was not in (None, WRITTEN) and now not in (was, WRITTEN):
                    edited.append(name)
                elif not covered and was not in (now, WRITTEN):
                    self.files[name] = self._unsaved[name] = now
            self._save()
        if edited:
            raise TargetError(
                f"{some_of(edited)} changed during this job, so its answers would be of two versions. Start it again. "
                "A run then needs another name."
            )

    def read(self) -> list[str]:
        """The files that it has read, and that exist."""
        return sorted(name for name, was in self.files.items() if was not in (ABSENT, WRITTEN))

    def changed(self) -> list[str]:
        """The files that are no longer as they were loaded or read."""
        covered = {str(path): was for path, was in self._covered.items()}
        return [Path(name).name for name in changed(covered, self.folder)] + changed(self.files, self.folder)

    def begin(self, store: "Store", version: str, job: str, observe: Callable[[], bool] | None = None) -> None:
        """Go on with the stored revision that the files still fit, or else begin one.

        With `observe`, which makes a call if it can, a new one is labelled by the content of its files.
        """
        known = _stored(store, version)
        fitting = {name: files for name, files in known.items() if self._fits(files)}
        reusable = [name for name, files in fitting.items() if files[_JOB] in (job, _ANY_JOB)]
        if name := next(iter(reusable or fitting), None):
            self._adopt(fitting[name])
            self.name = name if reusable else f"{name.partition('.')[0]}.{secrets.token_hex(4)}"
        elif observe:
            seen = observe()
            self.name = self._label_among(known) + self.name
            if not seen:  # The label is a guess, which must not be kept.
                return
        self._place, self._job, self._saved = (store, version), job, known.get(self.name, {})
        self._unsaved = {path: was for path, was in self.files.items() if self._saved.get(path) != was}
        self._save()

    def resume(self, store: "Store", version: str, job: str, name: str) -> list[str] | None:
        """Go on with this revision, unless some files have changed, which it gives. None where it is not known."""
        if (files := _stored(store, version).get(name)) is None:
            return None
        if edited := changed(_without_job(files), self.folder):
            return edited
        self._adopt(files)
        self.name, self._place, self._job, self._saved = name, (store, version), job, files
        return []

    def _label_among(self, known: dict[str, dict[str, str]]) -> str:
        """The same files give the same label in every store, and code that reads none gets no label."""
        present = {name: self.files[name] for name in self.read()}
        label = digest(present).hex()[:8] if present else ""
        if not any(name.partition(".")[0] == label for name in known):
            return label
        # It differs from that revision in a file which only some inputs lead to.
        paths = {path for files in known.values() for path, was in _without_job(files).items() if was != WRITTEN}
        self.files = {path: fingerprint(self.folder / path) for path in paths} | self.files
        return digest(self.files).hex()[:8]

    @property
    def is_open(self) -> bool:
        """Its stored replies may serve the job."""
        return self._saved.get(_JOB) in (self._job, _ANY_JOB)

    def finish(self) -> None:
        with self._lock:
            self._job = _NO_JOB
            if self._saved:
                self._save()

    def _fits(self, files: dict[str, str]) -> bool:
        unrecorded = not self.observed and self.files.keys() - files.keys()
        return not (unrecorded or changed(_without_job(files), self.folder))

    def _adopt(self, files: dict[str, str]) -> None:
        self.files |= _without_job(files)
        self.complete &= files[_JOB] == _ANY_JOB

    def _save(self) -> None:
        from evaldocket.store import calls

        job = _ANY_JOB if self.complete else self._job
        if self._place and (self._unsaved or self._saved.get(_JOB) != job):
            store, version = self._place
            with store.write() as db:
                calls.save(db, version, self.name, new := self._unsaved | {_JOB: job})
            self._saved |= new
            self._unsaved = {}


def _stored(store: "Store", version: str) -> dict[str, dict[str, str]]:
    from evaldocket.store import calls

    with store.read() as db:
        return calls.of_version(db, version)


def _without_job(files: dict[str, str]) -> dict[str, str]:
    return {name: was for name, was in files.items() if name != _JOB}


def some_of(names: Collection[str]) -> str:
    return ", ".join(list(names)[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
