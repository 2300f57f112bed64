"""The `alerts` command's job, a person's acts on an alert, and what charts and other jobs need of alerts."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from evaldocket.context import Context
from evaldocket.flags import review_command
from evaldocket.monitor.alerts_replay import Point, Raised, Replay, runs_of
from evaldocket.monitor.signals import FAIL, Kind, Signal
from evaldocket.results import Hidden, IfSet, Model, Result, Slice
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter, Term, slice_key
from evaldocket.rubrics.shapes import MOST_FIELDS
from evaldocket.rubrics.wording import plural
from evaldocket.stats.detector import FEWEST, Count
from evaldocket.stats.estimate import Estimate
from evaldocket.store import alerts, catalog, hours
from evaldocket.store.alerts import ACCEPT, ACKNOWLEDGE, Stored
from evaldocket.store.database import Connection, Store
from evaldocket.store.hours import HOUR
from evaldocket.text import Page, share

__all__ = ["ACCEPT", "ACKNOWLEDGE", "Alert", "AlertsResult", "Point", "Series", "Signal"]

State = Literal["open", "acknowledged", "accepted"]
_STATES: dict[str, State] = {ACKNOWLEDGE: "acknowledged", ACCEPT: "accepted"}
_ALERTED, _TOO_EARLY = 3, 4  # Exit statuses.


class Alert(Model):
    """A signal that has got worse."""

    id: str
    run: str  # The stream, or a run that is in none.
    signal: Kind
    pointer: str | None
    name: IfSet[str | None] = None  # A finding's code, an enum's value, a criterion, or a source.
    grader: IfSet[str | None] = None
    began: str
    raised: str
    before: Estimate
    after: Estimate
    slice: Slice | None  # Where most of the change is, if one slice has it.
    filter: str
    state: State
    by: str | None  # Who acted on it last.
    text: str  # All of that, in a sentence.
    public_text: Hidden[str]  # The same, with no text of any case.
    key: Hidden[Signal]


class AlertsResult(Result):
    """The alerts, the open ones first. It is true only when none is open, and there is enough history to tell."""

    signals: int
    alerts: list[Alert]
    too_little_history: list[str]  # The streams or runs in which no rate can raise an alert yet.
    too_many_fields: IfSet[list[str] | None] = None  # Those that have fields which are not watched.

    @property
    def status(self) -> int:
        is_open = any(each.state == "open" for each in self.alerts)
        return _ALERTED if is_open else _TOO_EARLY if self.too_little_history else 0


def scopes_named(db: Connection, name: str | None) -> list[str]:
    """A stream's day stands for its stream. With no name: every stream, or else the newest run."""
    streams = sorted({run.stream for run in catalog.list_runs(db) if run.stream})
    if streams and (name is None or name in streams):
        return streams if name is None else [name]
    return [(run := catalog.find_run(db, name)).stream or run.name]


def evaluate(store: Store, run: str | None = None) -> AlertsResult:
    """Bring the alerts up to date with the outputs."""
    with store.read() as db:
        replays = [Replay(store, scope) for scope in scopes_named(db, run)]
    for each in replays:
        each.evaluate()
    return AlertsResult(
        signals=sum(len(each.watched) for each in replays),
        alerts=in_order(alert for each in replays for alert in each.alerts.values()),
        too_little_history=[each.scope for each in replays if not each.has_history],
        too_many_fields=[each.scope for each in replays if each.too_many_fields] or None,
    )


def open_alerts(store: Store) -> list[Alert]:
    """As the last evaluation left them. It is quick, and writes nothing."""
    with store.read() as db:
        return in_order(each for each in alerts.listed(db) if not each.acts)


def act(context: Context, alert: Alert | str, what: str) -> None:
    wanted = alert if isinstance(alert, str) else alert.id
    if not (who := context.who.strip()):
        raise DocketError("Say who you are with --as NAME.")
    with context.store.write() as db:
        if (stored := next((each for each in alerts.listed(db) if each.id == wanted), None)) is None:
            raise DocketError(f'There is no alert "{wanted}". `evaldocket alerts` lists them, each with its id.')
        if stored.acts and (last := stored.acts[-1]).act in (what, ACCEPT):
            context.warn(f"{last.reviewer} has already {_STATES[last.act]} the alert {wanted}.")
            return
        run_ids, now = [run.id for run in runs_of(db, stored.scope)], int(time.time() // HOUR)
        raised = Raised.read(stored.body).hour
        latest = hours.latest(db, run_ids, now if raised <= now else None)  # One wrong time must not put it off.
        alerts.act(db, stored, what, who, max(latest or raised, raised))


class Series(NamedTuple):
    """A signal by the hour, as people read it: validity, accuracy and a falling share have thresholds below them."""

    signal: Signal
    title: str
    points: list[Point]
    filter: Filter  # Of its outputs, those that count against it.
    alerts: list[Alert]


def series(store: Store, run: str | None = None) -> list[Series]:
    """Every signal that a stream, or a run with times, has now. It evaluates the alerts too."""
    with store.read() as db:
        replay = Replay(store, scopes_named(db, run)[0], charted=True)
    replay.evaluate()
    raised, found = in_order(replay.alerts.values()), []
    for signal, watched in replay.watched.items():
        if points := (replay.points or {}).get(signal):
            if signal.falls:
                points = [Point(at, n - k, n, None if q is None else 1 - q) for at, k, n, q in points]
            own = [each for each in raised if each.key == signal]
            found.append(Series(signal, title_of(signal), points, watched.cases, own))
    return found


def raise_grader_alert(
    store: Store, stream: str, *, grader: str, criterion: str, began: float, before: Count, after: Count
) -> Alert | None:
    """For a grader that changed behind its name. The counts are of its agreement with the labels of fixed cases.

    `began` is when it last graded them as before. Returns None while such an alert is open, or was raised for that
    time already. A watch prints and posts it with its other alerts.
    """
    signal, cases = Signal("grader", None, criterion, grader), Filter().plus("criterion", criterion)
    raised = Raised(signal, began, time.time(), before, after, str(cases.plus("grader", grader)))
    return _raise_once(store, raised.stored(stream, None, began), while_open=False)


def raise_silence_alert(store: Store, stream: str, source: str, since: float, records: int) -> Alert | None:
    """Once for each silence, which is known by how many records came before it."""
    raised = Raised(Signal("silence", None, source), since, time.time())
    return _raise_once(store, raised.stored(stream, None, records), while_open=True)


def _raise_once(store: Store, new: Stored, *, while_open: bool) -> Alert | None:
    with store.write() as db:
        for each in alerts.listed(db, new.scope):
            if each.id == new.id or not (while_open or each.acts or each.body["signal"] != new.body["signal"]):
                return None
        alerts.save(db, new)
    return alert_of(new)


def in_order(stored: Iterable[Stored]) -> list[Alert]:
    return [alert_of(each) for each in sorted(stored, key=lambda e: (bool(e.acts), e.body["raised"], e.id))]


def alert_of(stored: Stored) -> Alert:
    raised = Raised.read(stored.body)
    signal = raised.signal
    before, after = (
        (Count(each.n - each.k, each.n) if signal.falls else each).figure() for each in (raised.before, raised.after)
    )
    if signal.kind == "silence":
        before = after = Estimate.undefined("silence is no rate")
    since = _iso(raised.began - HOUR if signal.kind == "silence" else raised.began)
    public = raised._replace(
        signal=signal._replace(pointer=signal.pointer if raised.declared else "a field"), slice=None
    )
    return Alert(
        id=stored.id,
        run=stored.scope,
        signal=signal.kind,
        pointer=signal.pointer,
        name=signal.name or None,
        grader=signal.grader or None,
        began=_iso(raised.began),
        raised=_iso(raised.raised),
        before=before,
        after=after,
        slice=raised.slice,
        filter=str(Filter().plus("run", stored.scope).plus("since", since) + Filter.parse(raised.cases)),
        state=_STATES[stored.acts[-1].act] if stored.acts else "open",
        by=stored.acts[-1].reviewer if stored.acts else None,
        text=_sentence(raised, before, after),
        public_text=_sentence(public, before, after) + " Most of the change is in one slice." * bool(raised.slice),
        key=signal,
    )


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(moment // 1, UTC).isoformat().replace("+00:00", "Z")


def title_of(signal: Signal) -> str:
    pointer, name, grader = signal.pointer or "the output", signal.name, signal.grader
    return {
        "validity": "Validity",
        "finding": name,
        "extra_fields": "Extra fields",
        "refusal": "Refusals",
        "truncated": "Cut-offs",
        "null": f"Nulls in {pointer}",
        "empty": f"Empty values in {pointer}",
        "missing": f"Outputs without {pointer}",
        "share": f'The share of "{name}" in {pointer}',
        "accuracy": f"Accuracy of {pointer}",
        "grade": f"{'Fails' if signal.way == FAIL else 'Abstentions'} by {grader} on {name}",
        "grader": f"The agreement of {grader} with the labels of fixed cases of {name}",
        "silence": name,
    }[signal.kind]


def _sentence(raised: Raised, before: Estimate, after: Estimate) -> str:
    title, since = title_of(raised.signal), _iso(raised.began)[:16].replace("T", " ") + " UTC"
    if raised.signal.kind == "silence":
        return f"Nothing has come from {title} since {since}."
    if raised.critical:
        return f"The critical finding {title} occurred at {since}."
    way = "went" if raised.signal.kind == "grader" else "fell" if raised.signal.falls else "rose"
    was = "" if before.value is None else f" from {share(before.value)}"
    where = f", mostly in {Term(slice_key(raised.slice[0]), raised.slice[1])}" if raised.slice else ""
    return f"{title} {way}{was} to {share(after.value)} since {since}{where}."


def not_all_watched(scope: str) -> str:
    return (
        f"{scope} has more than {MOST_FIELDS} fields, so not all of them are watched. To choose which are, give the "
        "rubric an output_schema, and list the others under alerts: {ignore: [...]}."
    )


def draw_alerts(page: Page, found: AlertsResult, store: str | None = None) -> None:
    count, several = sum(each.state == "open" for each in found.alerts), len({each.run for each in found.alerts}) > 1
    if count:
        page.say(f"{plural(count, 'open alert')}, among {plural(found.signals, 'signal')}.", "error")
    elif not found.too_little_history:
        page.say(f"No open alert, among {plural(found.signals, 'signal')}.", "good")
    for name in found.too_little_history:
        needs = f'a day of records that have a "time", and at least {FEWEST} of them'
        page.say(f"{name} has too little history to tell a change: that takes {needs}.", "warning")
    for name in found.too_many_fields or ():
        page.say(not_all_watched(name), "warning")
    for alert in found.alerts:
        page.add([])
        state = alert.state + f" by {alert.by}" * bool(alert.by) + f", in {alert.run}" * several
        page.say(
            f"{alert.id}  {state}, raised {alert.raised[:16].replace('T', ' ')} UTC", "dim" if alert.by else "strong"
        )
        page.say(alert.text, link=alert.filter)
        if alert.state == "open":
            page.add([(review_command(alert.filter, store), "key")])
    if count:
        page.add([])
        page.say("`evaldocket alerts --acknowledge ID` silences one at its present level.", "dim")
        page.say("`evaldocket alerts --accept ID` makes that level the reference.", "dim")
