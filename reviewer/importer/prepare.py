"""The stage between a record and the store: check it, redact it, and spool it until every file has been read."""

import gc
import io
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from evaldocket.rubrics.checks.findings import Assessment
from evaldocket.rubrics.checks.layers import unchecked
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Grade, Record, Vote
from evaldocket.rubrics.redacted_checks import as_far_as_possible
from evaldocket.rubrics.shapes import Shaper
from evaldocket.store.incoming import Checked, Incoming, facts_of, facts_of_files

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor, Replaced
    from evaldocket.rubrics.rubric import Rubric


# The one stage between a record and the store. Nothing is spooled or written that has not been through it.


class Accepted(NamedTuple):
    """A record whose identity is settled."""

    record: Record
    digests: tuple[bytes, bytes]
    is_new: bool = True  # One that the store has already is not checked again.
    raw: "tuple[Record, Replaced] | None" = None  # Where it was redacted: what the checks see. It stays in memory.


def prepare(
    batch: Iterable[Accepted], rubric: "Rubric | None", salt: str, redactor: "Redactor | None" = None
) -> list[Incoming]:

    def check(record: Record) -> Assessment:
        if rubric is None:
            return unchecked(record)
        return as_far_as_possible(rubric, record) if record.redacted else rubric.assess(record)

    def assess(each: Accepted) -> Assessment:
        return redactor.assessment(check(each.raw[0]), *each.raw) if redactor and each.raw else check(each.record)

    assessed = [(each, assess(each) if each.is_new else None) for each in batch]
    files, told = facts_of_files(rubric.files_read()) if rubric else [], set()
    for each, found in assessed:
        if found and (each.record.steps or each.record.contexts):
            found.seen = tuple(set(facts_of(each.record)))
        if found and files and each.record.run not in told and each.record.shrunk_from is None:
            found.seen += tuple(files)
            told.add(each.record.run)
    shape = (rubric.shaper if rubric else Shaper({})).shape  # Of the record as it is stored, so after redaction.
    return [
        Incoming.of(record, digests, Checked.of(record, found, shape(record), salt) if found else None)
        for (record, digests, *_), found in assessed
    ]


def redactor_for(rubric: "Rubric | None", salt: str, also: Sequence[str] = ()) -> "Redactor | None":
    if not (wanted := [*(rubric.redact if rubric else ()), *also]):
        return None
    from evaldocket.rubrics.redaction import Redactor

    return Redactor(wanted, salt)


# Prepared records wait on disk until every file has been read. In a large import, a second process prepares them.
#
# That process is a new interpreter, which loads the rubric for itself. A fork is unsafe beside threads, and
# `multiprocessing` would run the user's script again.

_WORTH_A_PROCESS = 3000  # Records met so far.
_WAITING = 8  # Batches that wait in memory for the second process. The first prepares any more itself.
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    f"from {__name__} import serve; serve(int(sys.argv[1]), int(sys.argv[2]))"
)


class _Span(NamedTuple):
    """Where a batch lies."""

    descriptor: int  # A file has the same one in both processes.
    length: int
    offset: int


class Spool:
    def __init__(self, rubric: "Rubric | None", salt: str, redactor: "Redactor | None" = None) -> None:
        self._rubric, self._salt, self._redactor, self._records = rubric, salt, redactor, 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._spans: list[_Span | Future[_Span]] = []
        self._worker: _Worker | None = None

    def add(self, batch: list[Accepted]) -> None:
        self._records += len(batch)
        if self._worker is None and self._records >= _WORTH_A_PROCESS and sys.executable:
            self._worker = _Worker(self._rubric, self._salt, self._redactor)
        if self._worker and self._worker.is_free():
            self._spans.append(self._worker.submit(batch))
        else:
            self._spans.append(_append(self._file, prepare(batch, self._rubric, self._salt, self._redactor)))

    def __iter__(self) -> Iterator[list[Incoming]]:
        for span in self._spans:
            # Both processes share a file's position, so a read must not move it.
            yield pickle.loads(os.pread(*(span.result() if isinstance(span, Future) else span)))

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        self._file.close()


class _Worker:
    def __init__(self, rubric: "Rubric | None", salt: str, redactor: "Redactor | None") -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._pipe, theirs = Pipe()
        with theirs:
            shared = (theirs.fileno(), self._file.fileno())
            command = [sys.executable, "-c", _START, *map(str, shared), *map(str, sys.path)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, pass_fds=shared
            )
        self._sender = ThreadPoolExecutor(1)
        self._sent: list[Future[_Span]] = []
        loading = rubric and (rubric.path.absolute(), rubric.python)
        self._loaded = self._sender.submit(self._ask, pickle.dumps((loading, salt, redactor)))
        self._digest = rubric and rubric.digest

    def is_free(self) -> bool:
        """Never, if it could not load the very same rubric, as when the file was edited meanwhile."""
        ready = self._loaded.done() and not self._loaded.exception() and self._loaded.result() == self._digest
        self._sent = [each for each in self._sent if not each.done()]
        return ready and len(self._sent) < _WAITING

    def submit(self, batch: list[Accepted]) -> Future[_Span]:
        self._sent.append(self._sender.submit(self._ask, _pickled(batch)))
        return self._sent[-1]

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._sender.shutdown(cancel_futures=True)
        self._pipe.close()
        self._file.close()

    def _ask(self, question: bytes) -> Any:
        try:
            self._pipe.send_bytes(question)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            answer = DocketError("The process that checks outputs ended. Does a Python rule crash, or is memory short?")
        if isinstance(answer, Exception):
            raise answer
        return answer


def serve(pipe_descriptor: int, file_descriptor: int) -> None:
    """The second process. It ends when the import does, or if it cannot load the rubric."""
    from evaldocket.rubrics.rubric import load_rubric

    for descriptor in (pipe_descriptor, file_descriptor):
        os.set_inheritable(descriptor, False)
    pipe, file = Connection(pipe_descriptor), os.fdopen(file_descriptor, "wb")
    with suppress(EOFError, OSError, DocketError):
        loading, salt, redactor = pipe.recv()
        rubric = load_rubric(*loading) if loading else None
        gc.freeze()
        gc.set_threshold(50_000, 20, 100)  # A batch is many objects and no circles.
        pipe.send(rubric and rubric.digest)
        while True:
            prepared = prepare(pipe.recv(), rubric, salt, redactor)
            try:
                pipe.send(_append(file, prepared))
            except OSError as error:
                pipe.send(error)


def _append(file: IO[bytes], batch: list[Incoming]) -> _Span:
    offset, length = file.seek(0, os.SEEK_END), file.write(_pickled(batch))
    file.flush()
    return _Span(descriptor=file.fileno(), length=length, offset=offset)


def _by_its_fields(kind: Any) -> Callable[[Any], Any]:
    """Pickle's own way with these classes takes several times as long."""
    values = attrgetter(*kind.__match_args__)
    return lambda each: (kind, values(each))


_REDUCERS: dict[type, Any] = {kind: _by_its_fields(kind) for kind in (Accepted, Record, Grade, Vote, Incoming, Checked)}


def _pickled(batch: list[Accepted] | list[Incoming]) -> bytes:
    pickler = pickle.Pickler(written := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(batch)
    return written.getvalue()
