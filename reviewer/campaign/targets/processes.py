"""Targets that are child processes: a command, started for each call, and a Python function in a warm worker."""

import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO

from evaldocket.campaign.targets.answer import Answer
from evaldocket.campaign.targets.target import CallError, CrashError, TargetError, failure, reported
from evaldocket.campaign.targets.target_file import TargetEntry
from evaldocket.campaign.targets.versions import Revision
from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json
from evaldocket.rubrics.workers.function_worker import TRANSPORT_CLASSES
from evaldocket.rubrics.workers.starting import function_command

_TOO_MUCH = f"its response is over the limit of {MAX_RECORD_BYTES // 2**20} MiB"
_START_SECONDS = 120  # An application's imports can be slow, and are no part of a call.
_RAISED = re.compile(r"(?:\w+\.)*(?P<name>\w*(?:Error|Exception|Timeout|Expired|error|Exceeded|Disconnected))\b:?(.*)")
_STATUS = re.compile(r"(?:HTTP Error|[Ee]rror code|[Ss]tatus(?:[ _]code)?|error '|^)[:= ]*([45]\d\d)\b")
_NO_CONNECTION = re.compile(
    r"\b(ECONN(REFUSED|RESET)|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)\b|\bdial tcp\b"
    r"|^curl: \((6|7|28|35|52|55|56)\)|^curl: \(22\).* (408|429|5\d\d)\b"
)


class Child:
    """A process in a group of its own: what it starts ends with it, and Ctrl-C does not cut a paid call short."""

    def __init__(self, command: list[str], folder: Path, stdin: IO[bytes] | int) -> None:
        try:
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise TargetError(f'"{command[0]}" cannot be run: {error.strerror}. Check the target file.') from None
        assert self.process.stdout
        self.out = self.process.stdout
        self.blames_transport = False  # By the last error that it printed, or that error's causes.
        self._complaints: deque[bytes] = deque(maxlen=4)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        late = threading.Event()

        def expire() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(seconds, expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
        if late.is_set():
            raise CallError(f"it gave no answer within {seconds:g} s, and was ended")

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)

    def finish(self) -> str:
        """End it, and give its exit status with its last words."""
        self.kill()
        status = self.process.wait()
        self._listener.join(1)
        for pipe in (self.process.stdin, self.out):
            with suppress(OSError):
                pipe and pipe.close()
        return f"exit status {status}: {b''.join(self._complaints).decode(errors='replace').strip()[-500:]}".rstrip(
            ": "
        )

    def _listen(self) -> None:
        assert self.process.stderr
        with self.process.stderr as pipe:
            chained = False
            while line := pipe.readline(1000):
                self._complaints.append(line)
                text = line.decode(errors="replace")
                if text.startswith("Traceback ("):
                    self.blames_transport, chained = self.blames_transport and chained, False
                chained |= text.startswith(("During handling of the above", "The above exception was"))
                self.blames_transport |= _is_transport(text)


def _is_transport(line: str) -> bool:
    """A command's exceptions are known only by the lines that it prints."""
    if raised := _RAISED.match(line):
        if status := _STATUS.search(raised[2].strip()):
            return status[1] in ("408", "429") or status[1] >= "500"
        if TRANSPORT_CLASSES.search(raised["name"]):
            return True
    return bool(_NO_CONNECTION.search(line))


class _Children:
    def __init__(self, command: list[str], entry: TargetEntry, revision: Revision) -> None:
        self._command, self._folder, self._timeout, self._revision = command, revision.folder, entry.timeout, revision
        self._read: Callable[[str], Answer] = reported if entry.returns == "record" else Answer
        self._alive: set[Child] = set()

    def close(self) -> None:
        for child in list(self._alive):
            child.kill()

    def _start(self, stdin: IO[bytes] | int) -> Child:
        self._alive.add(child := Child(self._command, self._folder, stdin))
        return child

    def _finish(self, child: Child) -> str:
        self._alive.discard(child)
        return child.finish()


class Command(_Children):
    def call(self, input: Json) -> Answer:
        with _unwritten() as request:  # Not a pipe: a command that never reads it cannot block us.
            request.write(f"{safe_dumps(input)}\n".encode())
            request.seek(0)
            child = self._start(request)
        try:
            with child.within(self._timeout):
                if len(response := child.out.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
                    raise CrashError(_TOO_MUCH, retry=False)
                status = child.process.wait()
        finally:
            ending = self._finish(child)
        self._revision.note({}, complete=False)
        if status:
            raise (CallError if status == os.EX_TEMPFAIL or child.blames_transport else CrashError)(ending)
        return self._read(response.decode(errors="surrogateescape"))


class Function(_Children):
    def __init__(
        self, file: Path, name: str, entry: TargetEntry, revision: Revision, models: list[str], python: str | None
    ) -> None:
        given = [entry.returns, json.dumps(entry.parameters), json.dumps(models)]
        super().__init__([*function_command(file, name, python), *given], entry, revision)
        self._idle: SimpleQueue[Child] = SimpleQueue()
        self._reference = f"{file}:{name}"

    def call(self, input: Json) -> Answer:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = self._load()
        answer = self._exchange(worker, f"{safe_dumps(input)}\n".encode(), self._timeout)
        self._idle.put(worker)
        if "error" in answer:
            raise failure(answer)
        return self._read(answer["text"])

    def close(self) -> None:
        super().close()
        with suppress(Empty):
            while True:
                self._finish(self._idle.get_nowait())

    def _load(self) -> Child:
        worker = self._start(subprocess.PIPE)
        try:
            if fault := self._exchange(worker, b"", _START_SECONDS).get("error"):
                self._finish(worker)
                raise CallError(fault)
        except CallError as error:
            advice = "If it needs your project's packages, name that environment with --python."
            raise TargetError(f"{self._reference} did not load: {error}. {advice}") from None
        return worker

    def _exchange(self, worker: Child, request: bytes, seconds: float) -> dict[str, Json]:
        assert worker.process.stdin
        line = b""
        try:
            with worker.within(seconds), suppress(BrokenPipeError):
                worker.process.stdin.write(request)
                worker.process.stdin.flush()
                line = worker.out.readline(MAX_RECORD_BYTES)
        finally:
            ending = "" if line.endswith(b"\n") else self._finish(worker)
        if ending:
            self._revision.note({}, complete=False)  # It never said what it had read.
            raise CrashError(_TOO_MUCH if len(line) == MAX_RECORD_BYTES else f"its process ended with {ending}")
        answer = dict(json.loads(line.decode(errors="surrogatepass")))
        try:
            self._revision.note(answer["read"], complete=answer["complete"])
        except BaseException:
            self._finish(worker)
            raise
        return answer


def _unwritten() -> IO[bytes]:
    """An input may hold what a rubric redacts, so it stays off the disk where the system allows."""
    return os.fdopen(os.memfd_create("input"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
