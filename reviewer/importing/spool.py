"""Accepted records wait on disk until every file has been read. Meanwhile, a second process checks them."""

import marshal
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from multiprocessing.connection import Connection
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any

from evaldocket.importing.survey import Accepted
from evaldocket.rubrics.checks.layers import unchecked
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Grade, Record, Vote
from evaldocket.store.intake.incoming import Checked, Incoming

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric

Span = tuple[int, int]  # A batch's offset and length in a file.
_FIELDS = attrgetter(*list(Record.__dataclass_fields__)[:-3])  # All before the grades, votes and extras.
_GRADE, _VOTE = attrgetter(*Grade.__dataclass_fields__), attrgetter(*Vote.__dataclass_fields__)
_UNSHARED = 2  # The version of marshal that does not look for shared values, and takes half as long.
_WORTH_A_PROCESS = 500  # Records in a batch.


class Spool:
    def __init__(self, rubric: "Rubric | None", salt: str) -> None:
        self._assess, self._salt = rubric.assess if rubric else unchecked, salt
        self._records, self._results = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self._spans: list[tuple[Span, bool]] = []  # Each with whether the worker has it.
        self._done: deque[Span] = deque()
        self._worker: multiprocessing.process.BaseProcess | None = None

    def add(self, batch: Accepted) -> None:
        span = _append(self._records, marshal.dumps([(_plain(record), *rest) for record, *rest in batch], _UNSHARED))
        # A rubric cannot be sent to another process, so that must be a fork, which only Linux makes safely.
        if self._worker is None and sys.platform == "linux" and len(batch) >= _WORTH_A_PROCESS:
            self._pipe, theirs = multiprocessing.Pipe()
            self._worker = multiprocessing.get_context("fork").Process(target=self._work, args=(theirs,), daemon=True)
            self._worker.start()
            theirs.close()
        self._spans.append((span, self._worker is not None))
        if self._worker:
            while self._pipe.poll():
                self._receive()
            with suppress(OSError):  # If it has ended, the next answer that is waited for says so.
                self._pipe.send(span)

    def __iter__(self) -> Iterator[list[tuple[Incoming, Checked | None]]]:
        """It can be read once. A record that is not new is not checked."""
        for span, sent in self._spans:
            if sent and not self._done:
                self._receive()
            results = pickle.loads(_read(self._results, self._done.popleft())) if sent else self._prepared(span)
            yield [(Incoming._make(item), checked and Checked._make(checked)) for item, checked in results]

    def close(self) -> None:
        if self._worker:
            self._worker.kill()
            self._worker.join()
            self._pipe.close()
        self._records.close()
        self._results.close()

    def _prepared(self, span: Span) -> list[Any]:
        found = []
        for (fields, grades, votes, extras), digests, is_new in marshal.loads(_read(self._records, span)):
            record = Record(*fields)
            record.grades, record.votes, record.extras = [*starmap(Grade, grades)], [*starmap(Vote, votes)], extras
            checked = tuple(Checked.of(record, self._assess(record), self._salt)) if is_new else None
            found.append((tuple(Incoming.of(record, digests)), checked))
        return found

    def _receive(self) -> None:
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            answer = DocketError("The process that checks outputs ended. Does a Python rule crash, or is memory short?")
        if isinstance(answer, Exception):
            raise answer
        self._done.append(answer)

    def _work(self, pipe: Connection) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(EOFError, ConnectionError):  # The import has ended, or was killed.
            while span := pipe.recv():
                results = pickle.dumps(self._prepared(span))
                try:
                    answer: Span | OSError = _append(self._results, results)
                except OSError as error:
                    answer = error
                pipe.send(answer)


def _plain(record: Record) -> tuple[Any, ...]:
    """As built-in values, which are written ten times faster than objects."""
    return _FIELDS(record), [*map(_GRADE, record.grades)], [*map(_VOTE, record.votes)], record.extras


def _append(file: IO[bytes], data: bytes) -> Span:
    offset = file.seek(0, os.SEEK_END)
    file.write(data)
    file.flush()
    return offset, len(data)


def _read(file: IO[bytes], span: Span) -> bytes:
    return os.pread(
        file.fileno(), span[1], span[0]
    )  # Both processes share the file's position, so neither may move it.
