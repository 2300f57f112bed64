"""Targets that are child processes: a command, started for each call, and a Python function in a warm worker."""

import json
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any

from evaldocket.formats.json_text import safe_dumps
from evaldocket.rubrics.case_files import Files
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json
from evaldocket.rubrics.workers.function_worker import TRANSPORT_CLASSES
from evaldocket.rubrics.workers.process import (
    AnswerTooLongError,
    Worker,
    WorkerError,
    WorkerTimeoutError,
    function_command,
)
from evaldocket.runner.targets.answer import Answer
from evaldocket.runner.targets.config import TargetEntry
from evaldocket.runner.targets.target import CallError, CrashError, TargetError, failure, for_a_program, reported
from evaldocket.runner.targets.versions import Revision

_TOO_MUCH = f"its response is over the limit of {MAX_RECORD_BYTES // 2**20} MiB"
_RAISED = re.compile(r"(?:\w+\.)*(?P<name>\w*(?:Error|Exception|Timeout|Expired|error|Exceeded|Disconnected))\b:?(.*)")
_STATUS = re.compile(r"(?:HTTP Error|[Ee]rror code|[Ss]tatus(?:[ _]code)?|error '|^)[:= ]*([45]\d\d)\b")
_NO_CONNECTION = re.compile(
    r"\b(ECONN(REFUSED|RESET)|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EHOSTUNREACH|ENETUNREACH)\b|\bdial tcp\b"
    r"|^curl: \((6|7|28|35|52|55|56)\)|^curl: \(22\).* (408|429|5\d\d)\b"
)


class _Blame:
    """Whether the last error that a command printed, or one of that error's causes, is a transport error."""

    def __init__(self) -> None:
        self.on_transport = self._chained = False

    def read(self, line: str) -> None:
        if line.startswith("Traceback ("):
            self.on_transport, self._chained = self.on_transport and self._chained, False
        self._chained |= line.startswith(("During handling of the above", "The above exception was"))
        self.on_transport |= _is_transport(line)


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
        self._alive: set[Worker] = set()

    def call(self, input: Json, files: Files) -> Answer:
        with for_a_program(input, files) as given:
            return self._call(given)

    def _call(self, input: Json) -> Answer:
        raise NotImplementedError

    def close(self) -> None:
        for child in list(self._alive):
            child.kill()

    def _start(self, **options: Any) -> Worker:
        try:
            self._alive.add(child := Worker(self._command, self._folder, **options))
        except OSError as error:
            raise TargetError(f'"{self._command[0]}" cannot be run: {error.strerror}. Check the target file.') from None
        return child

    def _finish(self, child: Worker) -> str:
        self._alive.discard(child)
        return child.finish()


class Command(_Children):
    def _call(self, input: Json) -> Answer:
        with _unwritten() as request:  # Not a pipe: a command that never reads it cannot block us.
            request.write(f"{safe_dumps(input)}\n".encode())
            request.seek(0)
            child = self._start(stdin=request, on_stderr=(blame := _Blame()).read)
        try:
            with child.within(self._timeout):
                if len(response := child.out.read(MAX_RECORD_BYTES + 1)) > MAX_RECORD_BYTES:
                    raise CrashError(_TOO_MUCH, retry=False)
                status = child.process.wait()
        except WorkerTimeoutError as error:
            raise CallError(str(error)) from None
        finally:
            ending = self._finish(child)
        self._revision.note({}, complete=False)
        if status:
            raise (CallError if status == os.EX_TEMPFAIL or blame.on_transport else CrashError)(ending)
        return self._read(response.decode(errors="surrogateescape"))


class Function(_Children):
    """A target that is a Python function, called in a worker."""

    def __init__(
        self, file: Path, name: str, entry: TargetEntry, revision: Revision, models: list[str], python: str | None
    ) -> None:
        given = [entry.returns, json.dumps(entry.parameters), json.dumps(models)]
        super().__init__([*function_command(file, name, python), *given], entry, revision)
        self._idle: SimpleQueue[Worker] = SimpleQueue()
        self._reference = f"{file}:{name}"

    def _call(self, input: Json) -> Answer:
        try:
            worker = self._idle.get_nowait()
        except Empty:
            worker = self._load()
        answer = self._answer(worker, lambda: worker.ask(input, self._timeout))
        self._idle.put(worker)
        if "error" in answer:
            raise failure(answer)
        return self._read(answer["text"])

    def close(self) -> None:
        super().close()
        with suppress(Empty):
            while True:
                self._finish(self._idle.get_nowait())

    def _load(self) -> Worker:
        worker = self._start()
        try:
            if fault := self._answer(worker, worker.started).get("error"):
                self._finish(worker)
                raise CallError(fault)
        except CallError as error:
            advice = "If it needs your project's packages, name that environment with --python."
            raise TargetError(f"{self._reference} did not load: {error}. {advice}") from None
        return worker

    def _answer(self, worker: Worker, wait: Callable[[], dict[str, Json]]) -> dict[str, Json]:
        try:
            answer = wait()
            self._revision.note(answer["read"], complete=answer["complete"])
        except BaseException as error:
            self._finish(worker)
            if isinstance(error, WorkerTimeoutError):
                raise CallError(str(error)) from None
            if isinstance(error, WorkerError):
                self._revision.note({}, complete=False)  # It never said what it had read.
                raise CrashError(_TOO_MUCH if isinstance(error, AnswerTooLongError) else str(error)) from None
            raise
        return answer


def _unwritten() -> IO[bytes]:
    """An input may hold what a rubric redacts, so it stays off the disk where the system allows."""
    return os.fdopen(os.memfd_create("input"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
