"""Spans that arrive apart, gathered into traces. Each is stored as it comes, and its trace becomes one output."""

import io
import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable

from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.formats.traces import otlp
from evaldocket.formats.traces.common import PARTS
from evaldocket.monitor.intake import Intake
from evaldocket.rubrics.record import PLACEHOLDER
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json, dumps
from evaldocket.store import streams
from evaldocket.store.database import Connection
from evaldocket.store.erase import expiry
from evaldocket.store.streams import Trace

SOURCE = "otlp"
_AFTER_ROOT, _WITHOUT_ROOT = 1.0, 120.0  # Seconds without a new span, after which a trace is taken as it is.
KEPT = 3600  # Seconds in which a late span still joins its trace.
_AT_ONCE, _RAW_BYTES = 300, 2**26


class Traces:
    """Takes spans in any order, any number of times."""

    def __init__(self, intake: Intake, options: ReadOptions, warn: Callable[[str], None]) -> None:
        self._intake, self._options, self._warn = intake, options, warn
        self._store, self._stream, self._redactor = intake.store, intake.stream, intake.redactor
        self.late, self.left_out = 0, 0
        # Under `redact`, the checks see these. Where they have been lost, the checks see what the store has.
        self._raw: OrderedDict[tuple[str, str], tuple[Json, int]] = OrderedDict()
        self._raw_bytes = 0

    def take(self, spans: Iterable[otlp.Received], also: Callable[[Connection], None] = lambda db: None) -> None:
        """They are on disk when this returns."""
        by_trace, now = defaultdict[str, dict[str, Json]](dict), time.time()
        for each in spans:
            by_trace[each.trace_id][each.span_id] = each.span
        with self._store.read() as db:
            known = streams.traces_named(db, self._stream, by_trace)
            stored = streams.outputs_named(db, self._stream, by_trace.keys() - known.keys())
        changed, late = {}, 0
        for id, given in by_trace.items():
            trace = known.get(id) or Trace({}, now)
            new = {key: span for key, span in given.items() if key not in trace.spans}
            if id in stored or (new and len(dumps([trace.spans, new])) > MAX_RECORD_BYTES and trace.spans):
                late += len(new)  # The rest of its trace is no longer at hand, or has no room for more.
            elif new:
                whole = trace.spans | {key: self._for_disk(id, key, span) for key, span in new.items()}
                wait = _AFTER_ROOT if otlp.has_root(whole.values()) else _WITHOUT_ROOT
                changed[id] = Trace(whole, now, now + wait, trace.output_id)

        def note(db: Connection) -> None:
            streams.count(db, self._stream, late_spans=late)
            also(db)

        # Raw text does not outlive the process, so under `redact` a trace is checked before it is acknowledged.
        ready = {id for id, each in changed.items() if self._redactor and otlp.has_root(each.spans.values())}
        self._write(changed, ready, note)
        self.late += late

    def finish_due(self, *, every: bool = False) -> list[float]:
        """Make outputs of some of the traces that have waited long enough. Gives the time of each."""
        with self._store.read() as db:
            due = streams.due_traces(db, self._stream, time.time() + every * _WITHOUT_ROOT, _AT_ONCE)
            found = streams.traces_named(db, self._stream, due)
        if found:
            self._write(found, set(found), lambda db: None)
        return [each.arrived for each in found.values()]

    def _write(self, traces: dict[str, Trace], ready: set[str], also: Callable[[Connection], None]) -> None:
        """A trace that is an output already takes its place, unless somebody has worked on that."""
        with self._store.read() as db:
            earlier = streams.outputs_named(db, self._stream, ready)
            free = expiry.replaceable(db, [n for n, _ in earlier.values()])
        fixed = {id for id in ready if id in earlier and earlier[id][0] not in free}
        entries = [entry for id in sorted(ready - fixed) for entry in self._entries(id, traces[id])]

        def note(db: Connection) -> None:
            made = streams.outputs_named(db, self._stream, ready)
            done = {id: traces[id]._replace(due=None, output_id=made[id][0] if id in made else None) for id in ready}
            streams.keep_traces(db, self._stream, traces | done)
            streams.count(db, self._stream, late_spans=len(fixed))
            also(db)

        replacing = {id: place for id, place in earlier.items() if id not in fixed}
        self._intake.write(SOURCE, entries, note, replacing=replacing, durable=True)
        self.late += len(fixed)

    def _entries(self, id: str, trace: Trace) -> list[Entry]:
        spans = [self._raw.get((id, key), (span,))[0] for key, span in trace.spans.items()]
        source = Source(io.BytesIO(), SOURCE, self._options)
        entries = list(otlp.entries_of(source, [(1, {"id": id, PARTS: spans})]))
        self.left_out += not entries
        for note in source.notes:
            self._warn(note)
        for entry in entries:
            if entry.record and self._redactor:
                entry.record.redacted = sorted({each[1:].partition("-")[0] for each in PLACEHOLDER.findall(entry.text)})
        return entries

    def _for_disk(self, id: str, key: str, span: Json) -> Json:
        if self._redactor is None:
            return span
        self._raw[id, key] = span, (size := len(dumps(span)))
        self._raw_bytes += size
        while self._raw_bytes > _RAW_BYTES:
            self._raw_bytes -= self._raw.popitem(last=False)[1][1]
        return otlp.with_content(span, self._redactor.value)
