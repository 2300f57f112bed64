"""Making a run, from the request to the count of what it stored."""

from dataclasses import dataclass
from pathlib import Path

from evaldocket.campaign import inputs as sources
from evaldocket.campaign.equipping import TargetSource, target_at
from evaldocket.campaign.running import Inputs, Running
from evaldocket.desk.setting import Desk
from evaldocket.formats.source import ReadOptions
from evaldocket.importing.importer import CORRECTED
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.errors import DocketError, within
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.groups import splits
from evaldocket.store.queries import counts
from evaldocket.store.queries.selection import Selection, select_from


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    rubric: Path
    target: TargetSource
    run: str
    generate: int | None
    invalid: float
    seed: int
    inputs: Path | None
    map: tuple[str, ...]
    encoding: str
    from_run: str | None
    mutate: int | None
    filter: str
    repeat: int
    sealed: bool


@dataclass(frozen=True)
class Ran:
    counted: dict[str, Json]  # As `status` counts, for this run.
    calls: int

    @property
    def unanswered(self) -> bool:
        return bool(self.counted["codes"].get("TRANSPORT_ERROR", 0) == self.counted["outputs"])

    def to_json(self) -> dict[str, Json]:
        return self.counted | {"calls": self.calls}


def run(desk: Desk, asked: RunRequest) -> Ran:
    named = [asked.generate, asked.inputs, asked.from_run]
    if named.count(None) != 2 or ((asked.mutate or asked.filter) and not asked.from_run):
        raise DocketError(
            "Name one source of inputs: --generate N, --inputs FILE, or --from-run NAME (with --mutate and --filter)."
        )
    for name, low, high in (("generate", 1, 100_000), ("mutate", 1, 100_000), ("repeat", 1, 1000), ("invalid", 0, 1)):
        within(name, getattr(asked, name), low, high)
    rubric = desk.rubric(asked.rubric)
    with target_at(desk, asked.target, rubric) as target:
        source = _inputs(desk, asked, rubric)
        running = Running(desk.opened(create=True), rubric, target, asked.run)
        running.plan(source, asked.repeat, sealed=asked.sealed)
        with desk.store.read() as db:
            discreet = asked.sealed or bool(asked.from_run and splits.any_sealed(db))
        with desk.listener.progress() as progress:
            running.run(progress, desk.listener.stopping, discreet=discreet)
    with desk.store.read() as db:
        counted = counts.status(db, Selection(db, Filter().plus("run", asked.run), counting=True))
    may_quote_holdout = asked.sealed or (asked.from_run and "holdout" in counted["splits"])
    if running.first_error and not may_quote_holdout:
        desk.warn(f"Some calls ended in an error. The first: {running.first_error}")
    if running.corrected:
        desk.warn(CORRECTED.format(running.corrected))
    if broke := counted["codes"].get("CHECK_ERROR"):
        desk.warn(f"A rule itself broke on {broke:,} of the outputs. To see why, filter by code:CHECK_ERROR.")
    own = {"splits": {}, "runs": [each for each in counted["runs"] if each["name"] == asked.run]}
    if (ran := Ran(counted | own, running.called)).unanswered:
        desk.warn(f'No call of "{asked.run}" was answered. Mend the target, and give the next run another name.')
    return ran


def _inputs(desk: Desk, asked: RunRequest, rubric: Rubric) -> Inputs:
    if asked.inputs:
        return sources.from_file(asked.inputs, ReadOptions(None, asked.map, asked.encoding))
    if count := asked.generate:
        if rubric.declares_domain(""):
            desk.warn(f"Generating {count:,} requests, {round(count * asked.invalid):,} invalid on purpose.")
        return sources.generated(rubric, count, asked.seed, asked.invalid, asked.sealed, desk.warn)
    logged = select_from(desk.store, str(desk.filter(asked.filter, run=asked.from_run)), counting=not asked.mutate)
    if asked.mutate:
        return sources.mutated(desk.store, logged, rubric, asked.mutate, asked.seed)
    return sources.from_run(desk.store, logged)
