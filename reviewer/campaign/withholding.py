"""A run under a rubric that redacts. The target and the checks get the raw text, which stays in memory."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from evaldocket.importing.preparing import Accepted
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction.redactor import Redactor
from evaldocket.rubrics.values import Json, digest
from evaldocket.store.intake.incoming import digests_of


class Withheld:
    def __init__(self, redactor: Redactor, requests: Callable[[], Iterable[Record]], *, synthetic: bool) -> None:
        """Inputs that are `synthetic` are nobody's, and a placeholder would put them outside their schema."""
        self.redactor, self._requests, self._synthetic = redactor, requests, synthetic
        self.counts = Counter[str]()
        self._raw: dict[bytes, Record] | None = {} if synthetic else None
        self._reading = threading.Lock()

    def requests(self) -> Iterator[Record]:
        """As they may be stored."""
        return (each if self._synthetic else self.redactor.record(each)[0] for each in self._requests())

    def raw(self, body: dict[str, Json]) -> Record:
        """The request that a stored one was made from. The inputs are read again, so a resumed run has them too."""
        stored = Record.from_body(body)
        with self._reading:
            if self._raw is None:
                pairs = ((self.redactor.record(each)[0], each) for each in self._requests())
                self._raw = {_key(clean): each for clean, each in pairs if clean is not each}
        return replace(self._raw.get(_key(stored), stored), run=stored.run, attempt=stored.attempt)

    def accepted(self, raw: Record) -> Accepted:
        clean, replaced = self.redactor.record(replace(raw, input=None, gold=None) if self._synthetic else raw)
        clean = replace(clean, input=raw.input, gold=raw.gold) if self._synthetic else clean
        self.counts += replaced.counts
        return Accepted(clean, digests_of(clean), raw=(raw, replaced))


def _key(request: Record) -> bytes:
    return digest([request.id, request.input])
