"""The alerts that were raised, and what people did about them. Acts are only appended."""

import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, insert, select, update

from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store import journal
from evaldocket.store.models import alert_acts, alerts, runs
from evaldocket.store.names import in_slice

ACKNOWLEDGE, ACCEPT = "acknowledge", "accept"


class Act(NamedTuple):
    act: str
    reviewer: str
    time: float
    hour: int  # The last that had outputs by then. The act applies to those after it.


class Stored(NamedTuple):
    id: str
    scope: str  # A stream, or a run that is in none.
    run_id: int | None
    body: dict[str, Json]
    acts: tuple[Act, ...] = ()
    posted: bool = False


def listed(db: Connection, scope: str | None = None) -> list[Stored]:
    mine, acts = [] if scope is None else [alerts.c.scope == scope], defaultdict(list)
    done = select(alert_acts.c.alert_id, *(alert_acts.c[name] for name in Act._fields)).join(alerts).where(*mine)
    for alert_id, *act in db.execute(done.order_by(alert_acts.c.id)):
        acts[alert_id].append(Act(*act))
    rows = db.execute(select(alerts).where(*mine).order_by(alerts.c.id))
    return [Stored(r.id, r.scope, r.run_id, unpack(r.body), tuple(acts[r.id]), r.posted) for r in rows]


def save(db: Connection, alert: Stored) -> None:
    if not db.execute(update(alerts).where(alerts.c.id == alert.id).values(body=pack(alert.body))).rowcount:
        row = {"id": alert.id, "scope": alert.scope, "run_id": alert.run_id, "posted": False}
        db.execute(insert(alerts), row | {"body": pack(alert.body)})


def withdraw(db: Connection, ids: Collection[str]) -> None:
    """Those that nobody has acted on."""
    db.execute(delete(alerts).where(alerts.c.id.in_(ids), alerts.c.id.not_in(select(alert_acts.c.alert_id))))


def forget_without_runs(db: Connection) -> None:
    """Those of a stream whose last day was deleted. An alert that a run's outputs raised goes with that run."""
    gone = select(alerts.c.id).where(alerts.c.scope.not_in(select(func.coalesce(runs.c.stream, runs.c.name))))
    db.execute(delete(alert_acts).where(alert_acts.c.alert_id.in_(gone)))
    db.execute(delete(alerts).where(alerts.c.id.in_(gone)))


def forget_erased_slices(db: Connection) -> None:
    for alert in listed(db):
        if alert.body["slice"] and db.scalar(in_slice(*alert.body["slice"]).limit(1)) is None:
            save(db, alert._replace(body=alert.body | {"slice": None}))


def act(db: Connection, alert: Stored, what: str, reviewer: str, hour: int) -> None:
    db.execute(insert(alert_acts), Act(what, reviewer, time.time(), hour)._asdict() | {"alert_id": alert.id})
    journal.log(db, reviewer, what, f"alert {alert.id} of {alert.scope}")


def mark_posted(db: Connection, alert_id: str) -> None:
    db.execute(update(alerts).where(alerts.c.id == alert_id).values(posted=True))
