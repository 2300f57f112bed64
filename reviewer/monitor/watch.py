"""The `watch` command's job: one loop that follows the sources, stores what is new, and does the upkeep."""

import json
import re
import signal
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from queue import Empty
from typing import TYPE_CHECKING

from evaldocket.context import Context, someone
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.formats.traces import otlp
from evaldocket.monitor import traces
from evaldocket.monitor.alerts_live import Alerting
from evaldocket.monitor.files import Batch, Follower
from evaldocket.monitor.intake import Intake
from evaldocket.monitor.notify import address_in
from evaldocket.results import Result
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import MAX_NAME, seconds_of
from evaldocket.rubrics.values import digest
from evaldocket.rubrics.wording import plural
from evaldocket.store import catalog, streams
from evaldocket.store.database import Connection, StoreError
from evaldocket.store.erase import expiry
from evaldocket.store.streams import DAY, Pace

if TYPE_CHECKING:
    from evaldocket.monitor.grading import Grading
    from evaldocket.monitor.receiver import Receiver, Request

_POLL, _TURN, _UPKEEP, _RETRY = 0.4, 0.5, 600, 5  # Seconds. A turn is how long one source may keep the others waiting.
_ALL_BAD = 20  # So many bad records, and no good one, at the start of a new stream are a mistake in the flags.
_SILENCE, _GAPS, _ENOUGH, _HALF_LIFE = 900, 3, 100, 14 * DAY


@dataclass(frozen=True, kw_only=True)
class WatchRequest:
    sources: Sequence[Path]
    run: str
    rubric: Path | None = None
    otlp: str | None = None
    once: bool = False
    keep: str | None = None
    grade: Path | None = None
    daily_budget: int | None = None
    notify: str | None = None
    options: ReadOptions = ReadOptions()  # noqa: RUF009
    redact: Sequence[str] = ()


class WatchResult(Result):
    """What a watch did until it ended."""

    run: str
    runs: list[str]  # The days that it wrote to.
    outputs: int
    grades: int
    votes: int
    repeated: int  # Records that were stored already.
    refused: int
    not_evaluated: int  # Outputs on which a rule broke, or saw only placeholders.
    late_spans: int
    traces_left_out: int  # They have no call of a model.
    expired: int


def watch(context: Context, request: WatchRequest) -> WatchResult:
    """Until it is interrupted or, if asked, until it has taken what is there."""
    _refuse_unless_sound(request)
    webhook = None if request.notify is None else address_in(request.notify)
    rubric = context.rubric(request.rubric) if request.rubric else None
    with ExitStack() as stack:
        receiver = None
        if request.otlp is not None:
            from evaldocket.monitor.receiver import Receiver

            receiver = stack.enter_context(closing(Receiver(request.otlp)))
        with context.opened(create=True).write() as db:
            streams.begin(db, request.run)
            newest = next((run for run in catalog.list_runs(db) if run.stream == request.run), None)
        if newest and newest.rubric_id and not rubric:
            raise DocketError(f'"{request.run}" has the rubric "{newest.rubric_name}". Name its file with --rubric.')
        stack.enter_context(context.store.only_one(f"watch {request.run}", _ANOTHER.format(request.run)))
        notices = _Notices(context)
        intake = stack.enter_context(closing(Intake(context, request.run, rubric, request.redact, notices.warn)))
        alerting = Alerting(context.store, request.run, webhook, notices.say, notices.warn)
        job = _Watch(context, request, intake, notices, alerting)
        job.receiver, job.is_new = receiver, newest is None
        if rubric and request.grade and request.daily_budget:
            from evaldocket.monitor.grading import Grading

            job.grading = Grading(context, request.run, rubric, request.grade, request.daily_budget)
            stack.callback(job.grading.close)
        if threading.current_thread() is threading.main_thread():  # A service manager ends it as Ctrl-C does.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        with suppress(KeyboardInterrupt), closing(alerting):
            job.run()
        with suppress(StoreError), context.store.write() as db:
            streams.close_ended_days(db, request.run)
        return job.result()


_ANOTHER = 'Another watch is writing to "{}". Give that one all of the sources, or give this one another --run.'


def _refuse_unless_sound(request: WatchRequest) -> None:
    if not (request.sources or request.otlp is not None):
        raise DocketError("Name a file or a folder to follow, or a port with --otlp 4318.")
    if not 0 < len(request.run.strip()) <= MAX_NAME - len("/2026-12-29"):
        raise DocketError(f"Name the stream with --run, in at most {MAX_NAME - 11} characters.")
    if request.once and request.otlp is not None:
        raise DocketError("--once takes what is there, and a port has nothing yet. Leave out one of --once and --otlp.")
    if (request.grade or request.daily_budget) and not (request.grade and request.daily_budget and request.rubric):
        raise DocketError("To grade a sample, give all of --rubric FILE, --grade GRADER and --daily-budget CALLS.")
    for path in request.sources:
        if not (path.exists() or (path.parent.is_dir() and not request.once)):
            raise DocketError(f"{path}: there is no such file or folder.")
    _days_in(request.keep)


def _days_in(keep: str | None) -> int | None:
    if keep is not None and not re.fullmatch(r"[1-9]\d{0,4}d", keep):
        raise DocketError(f'--keep "{keep}" is no number of days. Write it as in 30d.')
    return int(keep[:-1]) if keep else None


class _Notices:
    """Says each kind of thing at most once an hour, and remembers little, since a watch runs for months."""

    def __init__(self, context: Context) -> None:
        self._context, self._said = context, dict[str, float]()

    def warn(self, message: str) -> None:
        kind, now = re.sub(r'"[^"]*"|[\d,]+', "", message), time.monotonic()
        if now - self._said.get(kind, -3600) >= 3600:
            self._said = dict(list(self._said.items())[-200:]) | {kind: now}
            self.say(message)

    def say(self, message: str) -> None:
        self._context.warn(message)
        del self._context.warnings[:-200]


class _Source:
    """A file, a folder or the port, and the pace at which its records come."""

    def __init__(self, db: Connection, stream: str, name: str, key: bytes) -> None:
        self.name, self.key, self.heard = name, key, time.time()
        self.pace = streams.pace(db, stream, key) or Pace(began=self.heard)
        streams.set_pace(db, stream, key, self.pace)

    def with_times(self, moments: Iterable[float]) -> Pace:
        """The longest gap fades, so that one outage does not make every later silence normal."""
        _, records, latest, gap = self.pace
        for moment in sorted(each for each in moments if each < time.time() + DAY):
            if (since := moment - latest) > 0:
                gap, latest = max(gap * 0.5 ** (since / _HALF_LIFE), since) if records else 0.0, moment
            records += 1
        return self.pace._replace(records=records, latest=latest, longest_gap=gap)

    @property
    def is_silent(self) -> bool:
        usual = max(_SILENCE, _GAPS * self.pace.longest_gap)
        return self.pace.records >= _ENOUGH and time.time() - self.heard > usual


class _Watch:
    def __init__(
        self, context: Context, request: WatchRequest, intake: Intake, notices: _Notices, alerting: Alerting
    ) -> None:
        self.context, self.request, self.intake, self.notices = context, request, intake, notices
        self.store, self.stream, self.alerting = context.store, request.run, alerting
        self.receiver: Receiver | None = None
        self.grading: Grading | None = None
        self.is_new, self.expired = False, 0
        schemas = intake.rubric.schemas if intake.rubric else ()
        self.options = replace(request.options, private=intake.redactor is not None, growing=True, schemas=schemas)
        self.traces = traces.Traces(intake, self.options, notices.warn)
        with self.store.write() as db:
            self.port = _Source(db, self.stream, traces.SOURCE, digest(traces.SOURCE))
            paths = {str(each.absolute()): each for each in request.sources}
            self.sources = [_Source(db, self.stream, str(path), digest(whole)) for whole, path in paths.items()]
        self.followers: dict[_Source, Follower] = {}
        self._expiring: Iterator[int] = iter([])
        self._expired_days: set[int] = set()
        self._upkeep_at = 0.0

    def run(self) -> None:
        if self.request.once:
            self._once()
            return
        listening = [f"OTLP at {self.receiver.url}"] if self.receiver else []
        self.notices.say(f"Watching {', '.join([*map(str, self.request.sources), *listening])}. Ctrl-C ends it.")
        if self.grading:
            self.grading.start()
        while True:
            try:
                self._turn()
            except (StoreError, OSError) as error:
                self.followers.clear()  # Only the store knows whether the last batch went in.
                self.notices.warn(f"{error} The watch waits, and tries again.")
                time.sleep(_RETRY)

    def result(self) -> WatchResult:
        intake, added = self.intake, self.intake.added
        return WatchResult(
            run=self.stream,
            runs=sorted(intake.runs),
            outputs=added.outputs,
            grades=added.grades + (self.grading.grades if self.grading else 0),
            votes=added.votes,
            repeated=intake.repeated,
            refused=intake.refused,
            not_evaluated=intake.not_evaluated,
            late_spans=self.traces.late,
            traces_left_out=self.traces.left_out,
            expired=self.expired,
        )

    def _following(self) -> Iterable[tuple[_Source, Follower]]:
        for source in (each for each in self.sources if each not in self.followers):
            with self.store.read() as db:
                known = streams.places(db, self.stream, source.key)
            self.followers[source] = Follower(
                Path(source.name), self.options, known, source.pace.began, self.notices.warn
            )
        return self.followers.items()

    def _once(self) -> None:
        for source, follower in self._following():
            for batch in self.intake.ahead(follower.batches(last=True)):
                self._store_batch(source, batch)
        while self.traces.finish_due(every=True):
            pass
        if self.grading:
            self.grading.turn(last=True)
            self._report()
        self.alerting.look(now=True)
        self._upkeep()
        self.expired += sum(self._expiring)

    def _turn(self) -> None:
        started, busy = time.monotonic(), False
        for source, follower in self._following():
            until = time.monotonic() + _TURN
            for batch in self.intake.ahead(follower.batches(last=False)):
                self._store_batch(source, batch)
                busy = True
                if time.monotonic() > until:  # A long backlog must not keep the exporters waiting.
                    self._serve(0)
                    until = time.monotonic() + _TURN
        looked = time.monotonic() - started
        if time.monotonic() > self._upkeep_at:
            self._upkeep()
        self.expired += (step := next(self._expiring, 0))
        self._serve(0 if step else _POLL if busy else max(_POLL, min(4 * looked, 1.5)))
        for source in (each for each in (*self.sources, *[self.port] * bool(self.receiver)) if each.is_silent):
            self.alerting.silent(source.name, source.heard, source.pace.records)
        self.alerting.look()
        self._report()

    def _report(self) -> None:
        for message in self.grading.said() if self.grading else ():
            self.notices.warn(message)
        self.context.progress(f"Watching {self.stream}", self.intake.added.outputs, 0)

    def _serve(self, seconds: float) -> None:
        """Wait this long for requests, store all that have come, and finish the traces that are due."""
        waiting: list[Request] = []
        if self.receiver:
            with suppress(Empty):
                waiting.append(self.receiver.requests.get(timeout=seconds))
                while True:
                    waiting.append(self.receiver.requests.get_nowait())
        else:
            time.sleep(seconds)
        try:
            if waiting:
                pace = self.port.with_times([time.time()] * len(waiting))
                spans = [span for each in waiting for span in each.spans]
                self.traces.take(spans, lambda db: streams.set_pace(db, self.stream, self.port.key, pace))
                self.port.pace, self.port.heard = pace, time.time()
        except BaseException as error:
            for each in waiting:
                each.stored.set_exception(error)
            raise
        for each in waiting:
            each.stored.set_result(None)
        self.traces.finish_due()

    def _store_batch(self, source: _Source, batch: Batch) -> None:
        entries, spans = _spans_in(batch.entries) if batch.are_spans else (batch.entries, [])
        good = [each.record for each in entries if each.record]
        if self.is_new and not (good or spans) and len(entries) >= _ALL_BAD:
            raise DocketError(f"{batch.name}:{entries[0].line}: {entries[0].fault}\nNo line of it can be stored.")
        self.is_new &= not (good or spans)
        now = time.time()
        pace = source.with_times([seconds_of(each.time) if each.time else now for each in good] + [now] * bool(spans))

        def note(db: Connection) -> None:
            streams.set_pace(db, self.stream, source.key, pace)
            if batch.place:
                streams.move(db, self.stream, source.key, batch.place)

        if spans:
            self.traces.take(spans)  # Taking a span twice changes nothing, so these need not be one transaction.
        self.intake.write(batch.name, entries, note)
        source.pace, source.heard = pace, now if entries or spans else source.heard
        self._report()

    def _upkeep(self) -> None:
        self._upkeep_at = time.monotonic() + _UPKEEP
        with self.store.write() as db:
            streams.drop_traces(db, self.stream, time.time() - traces.KEPT)
            streams.forget_places(db, [key for each in self.followers.values() for key in each.gone()])
        self.store.catch_up()
        if days := _days_in(self.request.keep):
            self._expiring = self._expire(time.time() - days * DAY)

    def _expire(self, before: float) -> Iterator[int]:
        for day, path in self.intake.refused_files().items():
            if day[:10] < streams.day_of(before):
                path.unlink(missing_ok=True)
        with self.store.read() as db:
            days = expiry.days_before(db, self.stream, before)
        if time.time() % DAY < _UPKEEP:  # Once a day, look again at those whose packets were out, or that have grown.
            self._expired_days.clear()
        for run_id in (each for each in days if each not in self._expired_days):
            yield from expiry.expire(self.store, run_id, days[run_id], someone())
            self._expired_days.add(run_id)


def _spans_in(lines: list[Entry]) -> tuple[list[Entry], list[otlp.Received]]:
    """Of a collector's file: the lines that are no OTLP requests, and the spans of the others."""
    bad, spans = [], []
    for line in lines:
        try:
            found, faults = otlp.spans_in(json.loads(line.text))
        except (ValueError, RecursionError, RecordError):
            found, faults = [], ["this is no OTLP request in JSON; fix the line or remove it"]
        spans += found
        bad += [Entry(line.line, line.text, None, fault) for fault in faults[:1]]
    return bad, spans


def watched_lines(done: WatchResult) -> Iterator[str]:
    days = done.runs[0] if len(done.runs) == 1 else f"{plural(len(done.runs), 'day')} of {done.run}"
    yield f"Stored {plural(done.outputs, 'output')} in {days}." if done.runs else f"Nothing new for {done.run}."
    counts = {
        "Grades that were stored": done.grades,
        "Records that were stored already": done.repeated,
        "Records that were set aside": done.refused,
        "Outputs on which a rule was not evaluated (code:CHECK_ERROR)": done.not_evaluated,
        "Spans that came too late to join their traces": done.late_spans,
        "Traces that were left out, since no span is of a model": done.traces_left_out,
        "Old outputs whose text was dropped": done.expired,
    }
    yield from (f"{what}: {count:,}." for what, count in counts.items() if count)
