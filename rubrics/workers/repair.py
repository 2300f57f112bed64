"""Production's repair function. It is the user's application, so it runs in a worker under their Python."""

import json
import os
import subprocess
import threading
import weakref
from contextlib import suppress
from pathlib import Path

from evaldocket.rubrics.checks.functions import split_reference
from evaldocket.rubrics.errors import DocketError, Mistake
from evaldocket.rubrics.values import MAX_RECORD_BYTES, digest
from evaldocket.rubrics.workers.starting import function_command

SECONDS, _SECONDS_TO_LOAD = 10, 120


class Repair:
    def __init__(self, reference: str, folder: Path, python: str | None) -> None:
        path, name = split_reference(reference, folder, "app.py:repair")
        self.digest = digest([name, path.read_text(errors="replace")]).hex()
        self._folder = folder
        self._workers: dict[int, subprocess.Popen[bytes]] = {}  # By process: a fork must not share its parent's.
        try:
            self._command = function_command(path, name, python)
            fault = self._start().get("error")
        except (DocketError, OSError) as error:
            fault = str(error)
        if fault:
            raise Mistake(f"{reference} did not load: {fault}", "if it needs your packages, name them with --python")

    def __call__(self, raw: str) -> str | None:
        """None where the function raises, hangs or returns None: production would have had nothing either."""
        if os.getpid() not in self._workers:
            self._start()
        text = self._exchange(f"{json.dumps(raw)}\n".encode(), SECONDS).get("text")
        return None if text == "null" else text

    def _start(self) -> dict[str, str]:
        worker = subprocess.Popen(self._command, cwd=self._folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._workers[os.getpid()] = worker
        weakref.finalize(self, _end, worker, os.getpid())
        return self._exchange(b"", _SECONDS_TO_LOAD)

    def _exchange(self, request: bytes, seconds: float) -> dict[str, str]:
        worker, line = self._workers[os.getpid()], b""
        assert worker.stdin and worker.stdout
        timer = threading.Timer(seconds, worker.kill)
        timer.start()
        try:
            with suppress(BrokenPipeError):
                worker.stdin.write(request)
                worker.stdin.flush()
                line = worker.stdout.readline(MAX_RECORD_BYTES)
        finally:
            timer.cancel()
        if line.endswith(b"\n"):
            return dict(json.loads(line.decode(errors="surrogatepass")))
        _end(self._workers.pop(os.getpid()), os.getpid())
        return {"error": "its process ended"}


def _end(worker: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:
        with suppress(BrokenPipeError), worker:
            worker.kill()
