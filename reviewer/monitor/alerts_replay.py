"""A stream's hours, in order, through a detector for each signal. The same records always give the same alerts."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple, Self

from evaldocket.monitor.signals import FALL, Counts, Plan, Signal, Watched
from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.stats.detector import Count, Detector
from evaldocket.store import alerts, catalog, hours, shapes, signals
from evaldocket.store.alerts import ACCEPT, ACKNOWLEDGE, Stored
from evaldocket.store.catalog import Run
from evaldocket.store.database import Connection, Store
from evaldocket.store.errors import ReadOnlyError
from evaldocket.store.hours import HOUR, Hour

_LATE = 48  # Hours. A record that is later than this has every hour gone through again.
_LOOKED_AT, _LOOKED_BACK = 20_000, 7 * 24  # The most outputs on each side of a change, and hours before it.


class Raised(NamedTuple):
    """An alert, as it is stored. Times are seconds since 1970, and counts are of the rate that should not rise."""

    signal: Signal
    began: float
    raised: float
    before: Count = Count()
    after: Count = Count()
    cases: str = ""
    slice: tuple[str, str] | None = None
    critical: bool = False
    declared: bool = True  # Its pointer is the schema's, and so no output's text.
    sliced_until: int = 0  # The hour before which its slice was sought.

    @classmethod
    def read(cls, body: dict[str, Json]) -> Self:
        found = cls(**body)
        parts = Signal(*found.signal), Count(*found.before), Count(*found.after)
        return found._replace(
            signal=parts[0], before=parts[1], after=parts[2], slice=body["slice"] and (*body["slice"],)
        )

    @property
    def hour(self) -> int:
        return int(self.raised // HOUR)

    def stored(self, scope: str, run_id: int | None, key: Json) -> Stored:
        return Stored(digest([scope, self.signal, key]).hex()[:8], scope, run_id, unpack(pack(self._asdict())))


class Point(NamedTuple):
    """One hour of a signal. A family counts once, so the counts may be fractions."""

    time: float
    k: float
    n: float
    threshold: float | None


@dataclass
class _Tracker:
    """One signal's detector, and the alert that it raised last."""

    detector: Detector
    hour: float = -math.inf
    alert: str | None = None
    applied: int = 0  # Of that alert's acts.
    critical_at: float = -math.inf


@dataclass
class _Checkpoint:
    hour: int | None = None  # The first that the trackers have yet to see.
    stamp: int = 0
    basis: object = None
    trackers: dict[Signal, _Tracker] = field(default_factory=dict)


def runs_of(db: Connection, scope: str) -> list[Run]:
    return [run for run in catalog.list_runs(db) if scope == (run.stream or run.name)]


class Replay:
    """Of one stream, or of a run that is in none. Kept between evaluations, it goes through the last two days only."""

    def __init__(self, store: Store, scope: str, *, charted: bool = False) -> None:
        self.store, self.scope = store, scope
        self.alerts: dict[str, Stored] = {}
        self.points: dict[Signal, list[Point]] | None = defaultdict(list) if charted else None
        self.watched: dict[Signal, Watched] = {}  # By the latest rubric.
        self.has_history = False
        self.too_many_fields = False  # In its latest run, for all to be watched.
        self._checkpoint, self._plans = _Checkpoint(), dict[object, Plan]()

    def evaluate(self) -> None:
        shapes.fill(self.store)
        with self.store.read() as db:
            runs = runs_of(db, self.scope)
            was = {each.id: each for each in alerts.listed(db, self.scope)}
            self.alerts, self._counted = dict(was), dict[Hour, bytes]()
            checkpoint = self._replay(db, runs) if runs else _Checkpoint()
        changed = [each for each in self.alerts.values() if each != was.get(each.id)]
        if self._counted or changed or was.keys() - self.alerts.keys():
            with suppress(ReadOnlyError), self.store.write(durable=bool(changed)) as db:
                hours.keep(db, self._counted)
                alerts.withdraw(db, was.keys() - self.alerts.keys())
                meanwhile = [each.body["signal"] for each in alerts.listed(db, self.scope) if each.id not in was]
                for alert in changed:
                    if alert.body["signal"] in meanwhile:  # Another process raised it first.
                        checkpoint = _Checkpoint()
                    else:
                        alerts.save(db, alert)
                self.alerts = {each.id: each for each in alerts.listed(db, self.scope)}
        self._checkpoint = checkpoint

    def _replay(self, db: Connection, runs: list[Run]) -> _Checkpoint:
        plans, stamp, start = self._plans_of(db, runs), hours.latest_stamp(db), self._checkpoint
        late = start.hour is not None and any(each < start.hour for each in hours.changed(db, plans, start.stamp))
        if late or start.basis != _basis(plans, start.basis):
            start = _Checkpoint()
        trackers, rows = _copied(start.trackers), hours.since(db, plans, start.hour)
        until = min(rows[-1].hour if rows else 0, int(time.time() // HOUR)) - _LATE
        kept, reached, self.too_many_fields = start, dict[str, Watched](), False
        self._stored = defaultdict[Signal, list[tuple[Raised, str]]](list)
        for alert in sorted(self.alerts.values(), key=lambda alert: alert.body["raised"]):
            self._stored[(read := Raised.read(alert.body)).signal].append((read, alert.id))
        for row, counts in self._counts(db, plans, rows):
            if kept is start and row.hour >= until:
                kept = _Checkpoint(row.hour, stamp, _basis(plans, None), _copied(trackers))
            plan = plans[row.run_id]
            watched = plan.watched(counts)
            self.too_many_fields |= row.run_id == rows[-1].run_id and plan.leaves_fields_out(counts)
            for each in watched:
                k, n = counts.of(each)
                if n:
                    if (tracker := trackers.get(each.signal)) is None:
                        tracker = trackers[each.signal] = _Tracker(Detector())
                    tracker.detector.configure(plan.policy.margin, plan.policy.days)
                    if raised := self._step(tracker, each, row.hour, counts, k, n, len(watched)):
                        self._raise(plan, row, each, tracker, raised)
                    if tracker.alert:
                        reached[tracker.alert] = each
        self.watched = {each.signal: each for each in plans[rows[-1].run_id].signals} if rows else {}
        self.has_history = any(
            trackers[each].detector.threshold(0) is not None for each in self.watched if each in trackers
        )
        for alert_id, each in reached.items():
            self._seek_slice(db, plans, alert_id, each, rows[-1].hour)
        if start.hour is None and len(plans) == len(runs):  # After a recheck, an alert's check may be gone.
            self.alerts = {n: own for n, own in self.alerts.items() if n in reached or own.acts or not own.run_id}
        return kept

    def _plans_of(self, db: Connection, runs: list[Run]) -> dict[int, Plan]:
        """By run. One that is being checked again has none, since its findings are of two rubrics."""
        criteria, known, self._plans = catalog.all_criteria(db), self._plans, {}
        for run in {each.rubric_id: each for each in runs}.values():
            description = catalog.rubric_description(db, run.id)
            usual = frozenset() if description.get("output_schema") is not None else shapes.usual(db, run)
            key = (run.rubric_id, usual, tuple(criteria))
            self._plans[key] = known.get(key) or Plan(description, usual, criteria)
        by_rubric = {key[0]: plan for key, plan in self._plans.items() if isinstance(key, tuple)}
        return {run.id: by_rubric[run.rubric_id] for run in runs if not run.rechecking}

    def _counts(self, db: Connection, plans: dict[int, Plan], rows: list[Hour]) -> Iterator[tuple[Hour, Counts]]:
        for (run_id, _), together in groupby(rows, lambda row: (row.run_id, row.hour // 6)):
            plan = plans[run_id]
            known = {row: row.counts and Counts(*unpack(row.counts)) for row in together}
            if stale := [row for row, counts in known.items() if not counts or counts.basis != plan.basis]:
                by_hour = defaultdict(list)
                for each in signals.between(db, run_id, stale[0].hour * HOUR, (stale[-1].hour + 1) * HOUR):
                    by_hour[int(each.moment // HOUR)].append(each)
                for row in stale:
                    known[row] = plan.count(by_hour[row.hour]) if by_hour[row.hour] else None
                    if known[row]:
                        self._counted[row] = pack(known[row])
            yield from ((row, counts) for row, counts in known.items() if counts)

    def _step(
        self, tracker: _Tracker, watched: Watched, hour: int, counts: Counts, k: float, n: float, many: int
    ) -> Raised | None:
        signal, detector = watched.signal, tracker.detector
        alert = self.alerts.get(tracker.alert) if tracker.alert else None
        for act in alert.acts[tracker.applied :] if alert else ():
            if alert and act.hour < hour:
                (detector.accept if act.act == ACCEPT else detector.acknowledge)(int(alert.body["began"] // HOUR))
                tracker.applied += 1
        was_open, change, raised = detector.alarmed, detector.step(hour, k, n, many), None
        if self.points is not None:
            self.points[signal].append(Point(hour * HOUR, k, n, detector.threshold(hour)))
        if signal.kind == "finding" and (first := counts.critical.get(signal.name)) is not None:
            again = alert and alert.acts and alert.acts[-1].act == ACKNOWLEDGE and hour > tracker.critical_at + 24
            if not was_open and (alert is None or again):
                raised = Raised(signal, first, first, detector.before(hour), Count(k, n), critical=True)
            tracker.critical_at = hour
        if change and not raised:
            raised = Raised(signal, change.began * HOUR, counts.last, change.before, change.after)
        if stored := self._stored.get(signal):
            for each, alert_id in stored:
                if tracker.hour < each.hour <= hour:  # It stands, whatever has come since.
                    tracker.alert, tracker.applied, detector.alarmed = alert_id, 0, True
                    raised = raised if each.hour == hour and not self.alerts[alert_id].acts else None
                elif raised and each.hour > hour and each.began < (hour + 24) * HOUR:  # Late records show it sooner.
                    raised, detector.alarmed = None, True
        tracker.hour = hour
        return raised

    def _raise(self, plan: Plan, row: Hour, watched: Watched, tracker: _Tracker, raised: Raised) -> None:
        """While its hour lasts, a stored alert's figures are brought up to date."""
        same_hour = [each for each in self._stored.get(raised.signal, ()) if each[0].hour == row.hour]
        if not same_hour or same_hour[0][0].after != raised.after:
            pointer = raised.signal.pointer
            raised = raised._replace(
                cases=str(watched.cases),
                declared=not pointer or pointer in plan.shaper.fields,
            )
            new = raised.stored(self.scope, row.run_id, row.hour)
            new = self.alerts[same_hour[0][1]]._replace(body=new.body) if same_hour else new
            self.alerts[new.id], tracker.alert = new, new.id
        tracker.applied, tracker.detector.alarmed = 0, True

    def _seek_slice(self, db: Connection, plans: dict[int, Plan], alert_id: str, watched: Watched, now: int) -> None:
        """Again each hour for a day, since it takes more outputs to place a change than to notice it."""
        if (alert := self.alerts.get(alert_id)) and not (raised := Raised.read(alert.body)).critical:
            until = max(min(now, raised.hour + 24), raised.hour + 1)
            if until != raised.sliced_until:
                part = _slice_of(db, plans, watched, int(raised.began // HOUR), until)
                found = {"slice": part and list(part), "sliced_until": until}
                self.alerts[alert_id] = alert._replace(body=alert.body | found)


def _basis(plans: dict[int, Plan], earlier: object) -> dict[int, str]:
    """How each run is counted. Given an earlier one, only for its runs, since a new day changes nothing before it."""
    return {n: plan.basis for n, plan in plans.items() if not isinstance(earlier, dict) or n in earlier}


def _copied(trackers: dict[Signal, _Tracker]) -> dict[Signal, _Tracker]:
    return {signal: replace(each, detector=each.detector.copy()) for signal, each in trackers.items()}


def _slice_of(
    db: Connection, plans: dict[int, Plan], watched: Watched, began: int, until: int
) -> tuple[str, str] | None:
    """The slice that has most of the rise, and far more than its share. One that was always worse has none of it."""
    rows = hours.since(db, plans, began - _LOOKED_BACK)
    was_whole, was = _by_slice(db, plans, watched, rows, began - _LOOKED_BACK, began)
    whole, now = _by_slice(db, plans, watched, rows, began, until)
    rise, found = whole.k - whole.n * was_whole.rate, []
    for part, own in now.items():
        before = was.get(part, Count())
        excess = own.k - own.n * (before.k + 20 * was_whole.rate) / (before.n + 20)
        share = own.n / whole.n
        if own.n >= 10 and share <= 0.8 and rise > 0 and excess >= 0.7 * rise:
            found.append(((excess - share * rise) / math.sqrt(whole.k * share * (1 - share)), part))
    return max(found)[1] if found and max(found)[0] >= 2.5 else None


def _by_slice(
    db: Connection, plans: dict[int, Plan], watched: Watched, rows: Sequence[Hour], start: int, end: int
) -> tuple[Count, dict[tuple[str, str], Count]]:
    values, met = dict[int, float](), set[tuple[int, float]]()
    for run_id in dict.fromkeys(each.run_id for each in reversed(rows) if start <= each.hour < end):
        room = _LOOKED_AT - len(values)
        for each in signals.between(db, run_id, start * HOUR, end * HOUR, room) if room > 0 else ():
            own, once = plans[run_id].values(each.outcome).get(watched.among), (each.family, each.moment // HOUR)
            if own is not None and once not in met:
                met.add(once)
                values[each.id] = 1 - own.get(watched.key, 0) if watched.signal.way == FALL else own.get(watched.key, 0)
    parts = defaultdict(list)
    for n, name, value in signals.slices_of(db, list(values)):
        parts[name, value].append(values[n])
    return _count(values.values()), {part: _count(own) for part, own in parts.items()}


def _count(values: Iterable[float]) -> Count:
    return Count.total((value, 1) for value in values)
