"""Values from Hypothesis: a user's strategy, or text for a pattern. Its process starts when it is first needed."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from random import Random
from typing import IO

from evaldocket.campaign.generation.words import THINGS
from evaldocket.rubrics.values import Json

_MOST = 400  # In one batch.


class DrawError(Exception):
    pass


class Supply(ExitStack):
    def __init__(self, seed: int, wanted: int) -> None:
        super().__init__()
        self._seed, self._wanted, self._batch = seed, wanted, min(wanted + 10, _MOST)
        self._pipes: tuple[IO[bytes], IO[bytes], IO[bytes]] | None = None
        self._patterns: dict[str, Iterator[str]] = {}

    def own(self, file: str, name: str) -> Iterator[Json]:
        """Ends when the strategy has no more."""
        for values in self._batches("own", file, name):
            yield from values

    def matching(self, pattern: str) -> str | None:
        """None if Hypothesis cannot write text for it."""
        return next(self._patterns.setdefault(pattern, self._texts(pattern)), None)

    def _texts(self, pattern: str) -> Iterator[str]:
        rng, texts = Random(self._seed), list[str]()
        for beyond_ascii in (False, True):
            with suppress(DrawError):
                for batch in self._batches("matching", pattern, beyond_ascii):
                    texts += batch
                    yield from rng.sample(batch, len(batch))  # Hypothesis starts with the simplest.
                    if len(texts) >= self._wanted:
                        break
            if len(set(texts)) < 5 and not pattern.endswith("$"):  # Such as a prefix, which anything may follow.
                texts += [text + thing for text in texts for thing in THINGS]
            while texts:
                yield rng.choice(texts)

    def _batches(self, kind: str, *source: Json) -> Iterator[list[Json]]:
        for n in count():
            values = self._ask({"kind": kind, "source": source, "seed": self._seed + (n << 32), "count": self._batch})
            yield values
            if len(values) < self._batch:
                return

    def _ask(self, request: dict[str, Json]) -> list[Json]:
        requests, replies, errors = self._pipes = self._pipes or self._start()
        with suppress(BrokenPipeError):
            os.write(requests.fileno(), json.dumps(request, default=str).encode() + b"\n")
        if not (line := replies.readline()):
            errors.seek(0)
            raise DrawError((errors.read().decode(errors="replace").strip().splitlines() or ["it was ended"])[-1])
        if "error" in (reply := json.loads(line)):
            raise DrawError(reply["error"])
        return list(reply["values"])

    def _start(self) -> tuple[IO[bytes], IO[bytes], IO[bytes]]:
        scratch = self.enter_context(tempfile.TemporaryDirectory())
        errors = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        env = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": scratch, "PYTHONHASHSEED": "0"}
        command = [sys.executable, "-P", "-m", "evaldocket.campaign.generation.worker"]
        pipe = subprocess.PIPE
        worker = self.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, env=env))
        self.callback(worker.kill)
        assert worker.stdin and worker.stdout
        return worker.stdin, worker.stdout, errors
