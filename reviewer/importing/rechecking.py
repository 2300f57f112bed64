"""Applying another rubric to stored outputs."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evaldocket.desk.setting import Desk
from evaldocket.importing.linking import link_lineages
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.wording import plural
from evaldocket.store.groups import catalog
from evaldocket.store.intake.recheck import recheck as apply
from evaldocket.store.queries.selection import Selection


@dataclass(frozen=True)
class RecheckedRun:
    run: str
    outputs: int
    failing: int
    adopted: dict[str, int]  # Labels, by the earlier criterion.


def recheck(desk: Desk, rubric: Path, run: str | None) -> Iterator[RecheckedRun]:
    contract, store = desk.rubric(rubric), desk.store
    with store.read() as db:
        named = catalog.find_run(db, run)  # It also refuses a store with no run.
        runs = [named] if run else catalog.list_runs(db)[::-1]  # Labels pass forward.
    for each in runs:
        done = apply(store, each, contract, desk.progress)
        with store.write() as db:
            link_lineages(db, each.id, contract, again=True)
        with store.read() as db:
            broken = Filter().plus("run", each.name).plus("code", "CHECK_ERROR")
            if count := Selection(db, broken, counting=True).count(db):
                desk.warn(f"A rule was not evaluated on {plural(count, 'output')}. To see why, filter by {broken}.")
        if contract.redact and not done.redacted:
            desk.warn(f"A recheck redacts nothing that is stored. To redact {each.name}, import its file as a new run.")
        for name, labels in done.retired.items():
            desk.warn(
                f"{name} is no longer asked, and keeps its {plural(labels, 'label')}. If a criterion still means "
                f"the same, give it `adopts: [{name}]` and recheck."
            )
        yield RecheckedRun(each.name, done.outputs, done.failing, dict(done.adopted))
