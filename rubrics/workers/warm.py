"""A worker that stays up, and answers each line of JSON with one."""

import json
import os
import subprocess
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json

_SECONDS_TO_LOAD = 120


class Warm:
    """An answer with an "error" is a call that failed. A worker that has ended is started again for the next."""

    def __init__(self, command: list[str], folder: Path) -> None:
        self._command, self._folder = command, folder
        self._workers: dict[int, subprocess.Popen[bytes]] = {}  # By process: a fork must not share its parent's.
        self._turn = threading.Lock()

    def ask(self, value: Json, seconds: float) -> dict[str, Json]:
        with self._turn:
            if os.getpid() not in self._workers and "error" in (started := self.start()):
                return started
            return self._exchange(f"{json.dumps(value)}\n".encode(), seconds)

    def start(self) -> dict[str, Json]:
        worker = subprocess.Popen(self._command, cwd=self._folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._workers[os.getpid()] = worker
        weakref.finalize(self, _end, worker, os.getpid())
        return self._exchange(b"", _SECONDS_TO_LOAD)

    def _exchange(self, request: bytes, seconds: float) -> dict[str, Json]:
        worker, line = self._workers[os.getpid()], b""
        assert worker.stdin and worker.stdout
        timer = threading.Timer(seconds, worker.kill)
        timer.start()
        try:
            with suppress(BrokenPipeError):
                worker.stdin.write(request)
                worker.stdin.flush()
                line = worker.stdout.readline(MAX_RECORD_BYTES)
                while line and not request and not line.startswith(b"{"):  # A sitecustomize may print first.
                    line = worker.stdout.readline(MAX_RECORD_BYTES)
        finally:
            timer.cancel()
        if line.endswith(b"\n"):
            return dict(json.loads(line.decode(errors="surrogatepass")))
        _end(self._workers.pop(os.getpid()), os.getpid())
        return {"error": f"its process ended, or gave no answer within {seconds:g} s"}


def _end(worker: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(BrokenPipeError), worker:
            worker.kill()
