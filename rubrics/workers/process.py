"""Child processes under the user's own Python, and the parent's side of the protocol that protocol.py describes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

SECONDS_TO_START = 120  # An application's imports can be slow, and are no part of a call.


class WorkerError(Exception):
    """The process has ended without a whole answer."""

    def __init__(self, message: str, status: int | None = None, printed: str = "") -> None:
        super().__init__(message)
        self.status, self.last_line = status, printed.rpartition("\n")[2]


class WorkerTimeoutError(WorkerError):
    pass


class AnswerTooLongError(WorkerError):
    pass


class Worker:
    """A process in a group of its own: what it starts ends with it, and Ctrl-C does not cut a paid call short."""

    def __init__(
        self,
        command: list[str],
        folder: Path | None = None,
        *,
        stdin: IO[bytes] | int = subprocess.PIPE,
        stderr: int | None = subprocess.PIPE,
        env: dict[str, str] | None = None,
        on_stderr: Callable[[str], None] = lambda line: None,
    ) -> None:
        """With `stderr=None`, what it prints goes to our own standard error."""
        self.process = subprocess.Popen(
            command, cwd=folder, env=env, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, start_new_session=True
        )
        assert self.process.stdout
        self.out, self._owner = self.process.stdout, os.getpid()
        self._printed: deque[bytes] = deque(maxlen=4)
        self._listener = threading.Thread(target=self._listen, args=[on_stderr], daemon=True)
        self._listener.start()

    @classmethod
    def once(cls, command: list[str], folder: Path | None = None) -> dict[str, Json]:
        """The first message of a worker that is needed for nothing more."""
        worker = cls(command, folder)
        try:
            return worker.started()
        finally:
            worker.finish()

    def started(self) -> dict[str, Json]:
        """Wait for its first message."""
        return self._exchange(b"", SECONDS_TO_START, MAX_RECORD_BYTES)

    def ask(self, request: Json, seconds: float | None, limit: int = MAX_RECORD_BYTES) -> dict[str, Json]:
        """Its answer, of at most `limit` bytes unless that is -1."""
        return self._exchange(f"{json.dumps(request, default=str)}\n".encode(), seconds, limit)

    @contextmanager
    def within(self, seconds: float | None) -> Iterator[None]:
        """End it if the block takes longer."""
        late = threading.Event()

        def expire() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(seconds or 0, expire)
        timer.daemon = True
        if seconds is not None:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
        if late.is_set():
            raise WorkerTimeoutError(f"it gave no answer within {seconds:g} s, and was ended")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def finish(self) -> str:
        """End it, and give its exit status with its last words. In a fork, this leaves the parent's worker alone."""
        if os.getpid() == self._owner and not self.out.closed:
            self.kill()
            self.process.wait()
            self._listener.join(1)
            for pipe in filter(None, (self.process.stdin, self.out)):
                with suppress(OSError):
                    pipe.close()
        return f"exit status {self.process.returncode}: {self._last_words()[-500:]}".rstrip(": ")

    def _last_words(self) -> str:
        return b"".join(self._printed).decode(errors="replace").strip()

    def _exchange(self, request: bytes, seconds: float | None, limit: int) -> dict[str, Json]:
        assert self.process.stdin
        line = b""
        try:
            with self.within(seconds), suppress(BrokenPipeError):
                self.process.stdin.write(request)
                self.process.stdin.flush()
                line = self.out.readline(limit)
                while line and not request and not line.startswith(b"{"):  # A sitecustomize may print first.
                    line = self.out.readline(limit)
        finally:
            ending = "" if line.endswith(b"\n") else self.finish()
        if ending:
            kind = AnswerTooLongError if len(line) == limit else WorkerError
            raise kind(f"its process ended with {ending}", self.process.returncode, self._last_words())
        return dict(json.loads(line.decode(errors="surrogatepass")))

    def _listen(self, on_stderr: Callable[[str], None]) -> None:
        if pipe := self.process.stderr:
            with pipe:
                while line := pipe.readline(1000):
                    self._printed.append(line)
                    on_stderr(line.decode(errors="replace"))


class SharedWorker:
    """A worker that threads share, and that is started again after it ends. Each failure is an answer's "error"."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self._command, self._folder = command, folder
        self._workers: dict[int, Worker] = {}  # By process: a fork must not share its parent's.
        self._turn = threading.Lock()

    def ask(self, value: Json, seconds: float) -> dict[str, Json]:
        with self._turn:
            if os.getpid() not in self._workers and "error" in (started := self.start()):
                return started
            return self._answer(lambda worker: worker.ask(value, seconds), seconds)

    def start(self) -> dict[str, Json]:
        self._workers[os.getpid()] = worker = Worker(self._command, self._folder, stderr=None)
        weakref.finalize(self, worker.finish)
        return self._answer(Worker.started, SECONDS_TO_START)

    def _answer(self, wait: Callable[[Worker], dict[str, Json]], seconds: float) -> dict[str, Json]:
        try:
            return wait(self._workers[os.getpid()])
        except BaseException as error:
            self._workers.pop(os.getpid()).finish()
            if not isinstance(error, WorkerError):
                raise
        return {"error": f"its process ended, or gave no answer within {seconds:g} s"}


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
