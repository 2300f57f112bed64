"""What a store holds and what was done to it, and which of its runs are in the queue."""

from evaldocket.desk.setting import Desk
from evaldocket.rubrics.values import Json
from evaldocket.store.engine import journal
from evaldocket.store.groups import catalog
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection


def status(desk: Desk, filter: str) -> dict[str, Json]:
    chosen = desk.filter(filter)
    with desk.store.read() as db:
        return counts.status(db, Selection(db, chosen, counting=True))


def log(desk: Desk) -> dict[str, Json]:
    with desk.store.read() as db:
        return {"log": [entry._asdict() for entry in journal.entries(db)]}


def run_names(desk: Desk) -> list[str]:
    with desk.store.read() as db:
        return [run.name for run in catalog.list_runs(db)]


def close_run(desk: Desk, run: str, *, reopen: bool) -> None:
    with desk.store.write() as db:
        catalog.set_closed(db, catalog.find_run(db, run), not reopen)
        journal.log(db, desk.who, "reopen" if reopen else "close", run)
