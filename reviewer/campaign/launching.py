"""Making a run, from the request to the count of what it stored."""

from dataclasses import dataclass, replace
from pathlib import Path

from evaldocket.campaign import inputs as sources
from evaldocket.campaign.equipping import TargetSource, variants_at
from evaldocket.campaign.running import Inputs, Running
from evaldocket.campaign.sweep import Swept, Tried
from evaldocket.campaign.targets import Target, TargetError
from evaldocket.campaign.withholding import Withheld
from evaldocket.desk.setting import Desk
from evaldocket.formats.source import ReadOptions
from evaldocket.importing.importer import CORRECTED
from evaldocket.rubrics.checks.layers import CRASH
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.inert import one_line
from evaldocket.rubrics.redaction.redactor import Redactor
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import plural
from evaldocket.scoring.scorecard import scorecard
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
        failed = sum(self.counted["codes"].get(code, 0) for code in ("TRANSPORT_ERROR", CRASH))
        return bool(failed == self.counted["outputs"])

    def to_json(self) -> dict[str, Json]:
        return self.counted | {"calls": self.calls}


def run(desk: Desk, asked: RunRequest) -> Ran | Swept:
    named = [asked.generate, asked.inputs, asked.from_run]
    if named.count(None) != 2 or ((asked.mutate or asked.filter) and not asked.from_run):
        raise DocketError(
            "Name one source of inputs: --generate N, --inputs FILE, or --from-run NAME (with --mutate and --filter)."
        )
    rubric = desk.rubric(asked.rubric)
    with variants_at(desk, asked.target, rubric) as variants:
        source, withheld = _inputs(desk, asked, rubric), None
        if rubric.redact:
            redactor = Redactor(rubric.redact, desk.opened(create=True).salt)
            withheld = Withheld(redactor, source.requests, synthetic=asked.generate is not None)
            source = replace(source, requests=withheld.requests)
        if variants[0][0]:
            return _sweep(desk, asked, rubric, source, variants, withheld)
        running = Running(desk.opened(create=True), rubric, variants[0][1], asked.run, withheld)
        running.plan(source, asked.repeat, sealed=asked.sealed)
        ran = _finish(desk, asked, running)
        running.finish()
        return ran


def _sweep(
    desk: Desk,
    asked: RunRequest,
    rubric: Rubric,
    source: Inputs,
    variants: list[tuple[dict[str, str], Target]],
    withheld: Withheld | None,
) -> Swept:
    """Every variant is planned before any is called, all from one drawing of the inputs."""
    store, names = desk.opened(create=True), ["/".join([asked.run, *levels.values()]) for levels, _ in variants]
    runs = {
        name: Running(store, rubric, target, name, withheld) for name, (_, target) in zip(names, variants, strict=True)
    }
    for running in runs.values():
        running.is_begun(source, asked.repeat, sealed=asked.sealed)  # A refusal comes before any change.
    first = sources.planned_from(store, f"{asked.run}/", source, sealed=asked.sealed)
    for name, running in runs.items():
        running.plan(sources.as_planned(store, first, source) if first else source, asked.repeat, sealed=asked.sealed)
        first = first or name
    tried = []
    for name, (levels, target) in zip(names, variants, strict=True):
        with target:  # Its workers end here, since each may hold a model in memory.
            ran = _finish(desk, replace(asked, run=name), runs[name], f"{name}: ")
        tried.append(Tried(name, levels, ran.calls, scorecard(store, Filter().plus("run", name))))
    for running in runs.values():
        running.finish()
    return Swept(asked.run, tried)


def _finish(desk: Desk, asked: RunRequest, running: Running, whose: str = "") -> Ran:
    with desk.store.read() as db:
        discreet = asked.sealed or bool(asked.from_run and splits.any_sealed(db))
    try:
        running.run(desk.progress, desk.stopping, discreet=discreet)
    except TargetError as error:  # It may quote an input.
        raise TargetError(running.withheld.redactor.text(str(error))) if running.withheld else error from None
    with desk.store.read() as db:
        counted = counts.status(db, Selection(db, Filter().plus("run", asked.run), counting=True))
    may_quote_holdout = asked.sealed or (asked.from_run and "holdout" in counted["splits"])
    if withheld := running.withheld:
        desk.warn(whose + withheld.redactor.summary(withheld.counts))
        withheld.counts.clear()
        running.first_error = withheld.redactor.text(running.first_error)
    if running.first_error and not may_quote_holdout:
        desk.warn(f"{whose}Some calls ended in an error. The first: {one_line(running.first_error, 600)}")
    if running.purged:
        desk.warn(f"{whose}Left out {plural(running.purged, 'request')} whose input was purged.")
    if erased := running.added.erased:
        desk.warn(f"{whose}Stored {plural(erased, 'output')} without text, since the very same was purged before.")
    if running.corrected:
        desk.warn(CORRECTED.format(running.corrected))
    if broke := counted["codes"].get("CHECK_ERROR"):
        desk.warn(f"{whose}A rule itself broke on {broke:,} of the outputs. To see why, filter by code:CHECK_ERROR.")
    own = {"splits": {}, "runs": [each for each in counted["runs"] if each["name"] == asked.run]}
    if (ran := Ran(counted | own, running.called)).unanswered:
        desk.warn(f'No call of "{asked.run}" was answered. Fix the target, and give the next run another name.')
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
