"""A run's figures beside those of the runs before it."""

from dataclasses import dataclass

from evaldocket.scoring.frame import Frame
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups import catalog
from evaldocket.store.queries import facts
from evaldocket.store.queries.selection import Selection

RUNS = 12


@dataclass(frozen=True)
class Point:
    run: str
    answered: int
    same_checks: bool
    validity: float | None
    field_accuracy: float | None
    fields: dict[str, float]


def trend(db: Connection, frame: Frame) -> list[Point]:
    """The oldest first. Runs that were never checked have no figure, and are left out."""
    newest, rest = frame.runs[0], frame.filter.without("run")
    runs = [run for run in catalog.list_runs(db) if run.id <= newest.id and run.rubric_id][:RUNS]
    points = []
    for run in reversed(runs) if len(runs) > 1 and frame.checked else ():
        answered, valid, fields = facts.totals(db, Selection(db, rest.plus("run", run.name), counting=True))
        hits, leaves = (sum(counts[n] for counts in fields.values()) for n in (0, 1))
        has_schema = catalog.rubric_description(db, run.id).get("output_schema") is not None
        if answered:
            same, each = run.checks_digest == newest.checks_digest, {name: a / b for name, (a, b) in fields.items()}
            points.append(
                Point(
                    run.name,
                    answered,
                    same,
                    valid / answered if has_schema else None,
                    hits / leaves if leaves else None,
                    each,
                )
            )
    return points if len(points) > 1 else []
