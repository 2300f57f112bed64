"""Values from Hypothesis: a user's strategy, or text for a pattern. Its process starts when it is first needed."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from random import Random

from evaldocket.campaign.generation.words import THINGS
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.workers.warm import Worker, WorkerError

_MOST = 400  # In one batch.


class DrawError(Exception):
    pass


class Supply(ExitStack):
    def __init__(self, seed: int, wanted: int) -> None:
        super().__init__()
        self._seed, self._wanted, self._batch = seed, wanted, min(wanted + 10, _MOST)
        self._worker: Worker | None = None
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
        try:
            self._worker = self._worker or self._start()
            reply = self._worker.ask(request, seconds=None, limit=-1)
        except WorkerError as error:
            self._worker = None
            raise DrawError(error.last_line or "it was ended") from None
        if "error" in reply:
            raise DrawError(reply["error"])
        return list(reply["values"])

    def _start(self) -> Worker:
        scratch = self.enter_context(tempfile.TemporaryDirectory())
        env = os.environ | {"HYPOTHESIS_STORAGE_DIRECTORY": scratch, "PYTHONHASHSEED": "0"}
        worker = Worker([sys.executable, "-P", "-m", "evaldocket.campaign.generation.worker"], env=env)
        self.callback(worker.finish)
        worker.started()
        return worker
