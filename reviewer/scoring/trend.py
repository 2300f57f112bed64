"""A run's figures beside those of the runs before it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import takewhile

from evaldocket.scoring.frame import Frame
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups import catalog
from evaldocket.store.queries import facts
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import calls

RUNS = 12


@dataclass(frozen=True)
class Point:
    run: str
    answered: int
    same_checks: bool
    validity: float | None
    field_accuracy: float | None
    fields: dict[str, float]


def variants_of(db: Connection, runs: list[catalog.Run]) -> dict[int, str]:
    """By run, the variant that it is: of a sweep, or of the several that one import held under one name.

    A sweep ends the names of both its runs and its targets with their levels. A slash alone, as in nightly/monday,
    makes no variant.
    """
    found, together = dict[int, str](), defaultdict(list)
    for run in (run for run in runs if "/" in run.name):
        if details := calls.details_of(db, run.id):
            ends = (name.split("/")[:0:-1] for name in (run.name, details["target"]["name"]))
            levels = [level for level, _ in takewhile(lambda pair: pair[0] == pair[1], zip(*ends, strict=False))]
            found |= {run.id: "/".join(levels[::-1])} if levels else {}
        else:
            together[run.name.partition("/")[0], facts.first_import(db, run.id)].append(run)
    for group in together.values():
        found |= {run.id: run.name.partition("/")[2] for run in group if len(group) > 1}
    return found


def trend(db: Connection, frame: Frame) -> list[Point]:
    """The oldest first. Runs that were never checked have no figure, and are left out.

    Variants that were run side by side are no change over time, so a variant is shown only with its own earlier runs.
    """
    newest, rest = frame.runs[0], frame.filter.without("run")
    variants = variants_of(db, every := catalog.list_runs(db))
    alike = (run for run in every if variants.get(run.id) == variants.get(newest.id))
    runs = [run for run in alike if run.id <= newest.id and run.rubric_id][:RUNS]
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
