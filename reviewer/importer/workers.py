"""Where batches are checked: in this process, on the machine's other cores, or on a Dask cluster.

All three run the same functions, and give their results in the order of the batches.
"""

import gc
import os
import pickle
import signal
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar
from uuid import uuid4

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json, pack
from evaldocket.store.incoming import pickled

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor
    from evaldocket.rubrics.rubric import Rubric

Kept = TypeVar("Kept")
Item = TypeVar("Item")
Done = TypeVar("Done")
Cluster: TypeAlias = str | Executor | None  # A Dask scheduler's address, or any executor.

BYTES_FOR_A_PROCESS = 2 * 2**20  # Less is checked sooner than a process starts.
_EACH = 6  # Batches that are sent ahead for each worker, so that none is idle while one is being written.
_PATIENCE = 20  # Seconds for which a cluster may have no worker.


class Checker(NamedTuple):
    """What a function that checks is given beside its items."""

    rubric: "Rubric | None"
    salt: str
    redactor: "Redactor | None" = None


class _Job(NamedTuple):
    """A checker as it is sent. Each worker loads the rubric for itself."""

    id: str
    rubric: tuple[Path, str | None, str, Json] | None  # Its path, interpreter, digest and content.
    salt: str
    redactor: "Redactor | None"


class _OtherRubricError(DocketError):
    """A worker does not have the very same rubric."""


class Workers:
    """The executor of one import or recheck."""

    def __init__(self, checker: Checker, size: int = 0, cluster: Cluster = None) -> None:
        """`size` is about how many bytes there are to check."""
        self.checker, self._stack, rubric = checker, ExitStack(), checker.rubric
        loading = (rubric.path.absolute(), rubric.python, rubric.digest, rubric.description()) if rubric else None
        self._job, self._is_local = _Job(uuid4().hex, loading, checker.salt, checker.redactor), cluster is None
        self._executor: Executor | None = None
        self._count = 0
        self._alive: Callable[[], object] = lambda: None
        if cluster is not None and checker.redactor:
            raise DocketError(
                "--cluster cannot be used with redaction, since its workers see the raw text and may write it to disk. "
                "Leave it out, and this machine's cores do the checks."
            )
        if isinstance(cluster, str):
            self._connect(cluster)
        elif cluster is not None:
            self._executor, self._count = cluster, _cores()
        elif count := min(_cores() - 1, size // BYTES_FOR_A_PROCESS):
            from loky import (
                ProcessPoolExecutor,  # Unlike Python's own, it neither forks nor runs the user's script again.
            )

            pool = self._executor = ProcessPoolExecutor(count, initializer=_settle_in, initargs=[os.getpid()])
            self._stack.callback(pool.shutdown, kill_workers=True)
            self._count = count
        self._started = self._submit(_nothing, ()) if self._executor and self._is_local else None

    def __bool__(self) -> bool:
        return self._executor is not None

    def close(self) -> None:
        self._stack.close()

    def map(
        self, work: Callable[[Checker, Sequence[Item]], list[Done]], batches: Iterable[tuple[Kept, Sequence[Item]]]
    ) -> Iterator[tuple[Kept, list[Done]]]:
        """Each batch's items go through `work`. While this process would only wait for a core, it takes one itself."""
        queue, rest = deque[tuple[Kept, Sequence[Item], Future[bytes] | list[Done]]](), iter(batches)
        while True:
            sent = sum(isinstance(each, Future) and not each.done() for *_, each in queue)
            has_room = self._is_ready() and sent < _EACH * self._count
            waits = not queue or (isinstance(first := queue[0][2], Future) and not first.done())
            feeds = has_room and queue and isinstance(queue[-1][2], Future)
            wanted = feeds or (waits and (has_room or self._is_local))
            if wanted and len(queue) <= 2 * _EACH * self._count and (batch := next(rest, None)):
                kept, items = batch
                queue.append(
                    (kept, items, self._submit(work, items) if has_room and items else work(self.checker, items))
                )
            elif queue:
                kept, items, done = queue.popleft()
                yield kept, self._result(done, work, items) if isinstance(done, Future) else done
            else:
                return

    def _is_ready(self) -> bool:
        """Never, if the other cores could not load the same rubric, as when its file was edited meanwhile."""
        started = self._started
        return self._executor is not None and (started is None or (started.done() and not started.exception()))

    def _submit(self, work: Callable[..., Any], items: Sequence[Any]) -> Future[bytes]:
        assert self._executor
        try:
            return self._executor.submit(_work, self._job, pickled((work, items)))
        except BrokenExecutor:
            raise _ended() from None

    def _result(self, future: Future[bytes], work: Callable[..., list[Done]], items: Sequence[Any]) -> list[Done]:
        while True:
            try:
                done: list[Done] = pickle.loads(future.result(1))
            except TimeoutError:
                self._alive()
            except _OtherRubricError:
                if not self._is_local:
                    raise
                return work(self.checker, items)
            except (BrokenExecutor, CancelledError):
                raise _ended() from None
            except DocketError:
                raise
            except Exception as error:
                if self._is_local:
                    raise
                raise DocketError(
                    f"The cluster could not check a batch: {type(error).__name__}: {error}\n"
                    "Its scheduler and its workers need this same version of evaldocket[dask]."
                ) from None
            else:
                return done

    def _connect(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise DocketError("--cluster needs the dask extra: install evaldocket[dask].") from None
        try:
            client: Any = Client(address, timeout=10, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError, AssertionError) as error:
            raise DocketError(
                f"--cluster {address}: no Dask scheduler answers there ({error}). Give the address that "
                "`dask scheduler` prints, as in tcp://HOST:8786."
            ) from None
        self._stack.callback(client.close)
        last_seen = time.monotonic()

        def alive() -> None:
            nonlocal last_seen
            with suppress(OSError, RuntimeError):
                if threads := sum(client.nthreads().values()):
                    last_seen, self._count = time.monotonic(), threads
            if time.monotonic() - last_seen > _PATIENCE:
                raise DocketError(f"The cluster at {address} has no worker. Start one with `dask worker {address}`.")

        self._executor, self._count, self._alive = client.get_executor(pure=False), 1, alive
        alive()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _ended() -> DocketError:
    return DocketError("A process that checks outputs ended. Does a Python rule crash, or is memory short?")


# The rest runs in the workers.

_loaded = threading.local()  # A Dask worker has several threads, and a rubric is for one.


def _settle_in(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # What a Python rule prints must not get into --json.
    gc.set_threshold(50_000, 20, 100)  # A batch is many objects and no circles.
    threading.Thread(target=end_with_parent, daemon=True).start()


def _nothing(checker: Checker, items: Sequence[Any]) -> list[Any]:
    return []


def _work(job: _Job, sent: bytes) -> bytes:
    if getattr(_loaded, "id", None) != job.id:
        _loaded.checker, _loaded.id = Checker(job.rubric and _same_rubric(*job.rubric), job.salt, job.redactor), job.id
    work, items = pickle.loads(sent)
    return pickled(work(_loaded.checker, items))


def _same_rubric(path: Path, python: str | None, digest: str, content: Json) -> "Rubric":
    """From its file where the worker has that. Otherwise from its content, which is enough if it names no Python."""
    from evaldocket.rubrics.rubric import load_rubric

    with suppress(DocketError, OSError):
        if (rubric := load_rubric(path, python)).digest == digest:
            return rubric
    with suppress(DocketError), tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "rubric.json")).write_bytes(pack(content))
        if (rubric := load_rubric(copy, python)).digest == digest:
            return rubric
    raise _OtherRubricError(
        f"A worker does not have the same {path} as this machine. A rubric that names Python must be at the same path "
        "on every worker, with the files that it reads."
    )
