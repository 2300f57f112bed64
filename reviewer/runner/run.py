"""The `run` command's job: choose the inputs, call the target on each, and count what was stored."""

import hashlib
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from evaldocket.admin.status import StatusResult
from evaldocket.context import Context
from evaldocket.formats.readers import format_of, read_as, sources_at
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.importer.attachments import NOT_KEPT, Attachments
from evaldocket.importer.bad_records import LISTED
from evaldocket.importer.writer import CORRECTED
from evaldocket.reports.scorecard import scorecard
from evaldocket.results import IfSet
from evaldocket.rubrics.attachments import found_in
from evaldocket.rubrics.checks.layers import CRASH
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import Redactor
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import digest
from evaldocket.rubrics.wording import plural
from evaldocket.runner.calls import Inputs, RunCalls, RunRedaction
from evaldocket.runner.load_target import TargetSource, target_at, variants_at
from evaldocket.runner.reference import Reference
from evaldocket.runner.spending import spending
from evaldocket.runner.sweep import SweepResult, VariantScores
from evaldocket.runner.targets import Target, TargetError
from evaldocket.runner.targets.target import InProcess
from evaldocket.runner.targets.versions import some_of
from evaldocket.store import calls, catalog, ingest, splits
from evaldocket.store.database import Store
from evaldocket.store.queries import counts, exports
from evaldocket.store.queries.selection import Selection, select_from

ONE_SOURCE = "Name one source of inputs: --generate N, --inputs FILE, or --from-run NAME (with --mutate and --filter)."
_PARENTS = 2000  # Mutations are drawn from at most this many logged cases.


def reading(maps: tuple[str, ...], encoding: str, attach: Sequence[str]) -> ReadOptions:
    """An attachment may be all of the input."""
    return ReadOptions(None, maps, encoding, required=() if attach else ("input",))


def from_file(
    path: Path,
    options: ReadOptions,
    attached: Attachments,
    folder: Path | None = None,
    warn: Callable[[str], object] = lambda said: None,
) -> Inputs:
    """The whole file is checked here, before a call is paid for or a store is made."""

    def entries() -> Iterator[tuple[str, Entry]]:
        with ExitStack() as stack:
            for source in sources_at(stack, path, options):
                for entry in attached.resolved(read_as(source, format_of(source)), folder or Path(source.name).parent):
                    yield source.name, entry

    def requests() -> Iterator[Record]:
        faults, lacking, places, repeats = [], [], dict[str, tuple[str, int]](), Counter[str]()
        for file, entry in entries():
            if (record := entry.record) is None:
                faults.append(f"{file}:{entry.line}: {entry.fault}")
                continue
            if not options.required and record.input is None:
                lacking.append(f"{file}:{entry.line}: it has no input and no file; add one, or remove it")
                continue
            if record.id is None:
                repeats[name := digest(record.input).hex()[:12]] += 1
                record.id = name + f"-{repeats[name]}" * (repeats[name] > 1)
            if (first := places.setdefault(record.id, (file, entry.line))) != (file, entry.line):
                where = f"line {first[1]}" + f" of {first[0]}" * (first[0] != file)
                faults.append(f'{file}:{entry.line}: the id "{record.id}" is also on {where}. Change one.')
            yield _with_own(replace(_request(record), contexts=record.contexts, hidden=record.hidden))
        if faults := faults or list(attached.faults()) or lacking:
            raise DocketError("\n".join([*faults[:LISTED], "Nothing was run."]))

    content, unknown = hashlib.sha256(), dict[str, None]()
    for request in requests():
        content.update(digest(request.body()))
        unknown |= dict.fromkeys(request.extras) if len(unknown) < LISTED else {}
    if unknown:
        warn(f"Reviewers will see these unknown keys: {', '.join(unknown)}. Remove any that holds an earlier answer.")
    return Inputs({"file": content.hexdigest()[:16]}, requests, attached.content)


def from_run(store: Store, selection: Selection) -> Inputs:
    return Inputs({"from": str(selection.filter)}, lambda: _logged(store, selection))


def mutated(store: Store, selection: Selection, rubric: Rubric, count: int, seed: int) -> Inputs:
    def requests() -> list[Record]:
        from evaldocket.runner.generation import mutate

        parents = [record for record, _ in zip(_logged(store, selection), range(_PARENTS), strict=False)]
        return [*map(_with_own, mutate(rubric, parents, count, seed))]

    return Inputs({"from": str(selection.filter), "mutate": count, "seed": seed}, requests)


def generated(
    rubric: Rubric, count: int, seed: int, invalid_share: float, sealed: bool, warn: Callable[[str], None]
) -> Inputs:
    def requests() -> list[Record]:
        from evaldocket.runner.generation import generate

        return generate(rubric, count, seed, invalid_share, sealed=sealed, warn=warn)

    return Inputs({"generate": count, "seed": seed, "invalid": invalid_share}, requests)


def as_planned(store: Store, run: str, inputs: Inputs) -> Inputs:
    """The very requests that a run was given from these inputs, which another draw or a later read might not give."""

    def requests() -> Iterator[Record]:
        with store.read() as db:
            run_id = catalog.find_run(db, run).id
            selection = Selection(db, Filter().plus("run", run), counting=True)
            stored = _logged(store, selection) if ingest.count_outputs(db, run_id) else iter(())
        seen = set()
        for request in chain(stored, _pending(store, run_id, answered=True), _pending(store, run_id, answered=False)):
            if request.id not in seen:
                seen.add(request.id)
                yield request

    return inputs if "file" in inputs.source else Inputs(inputs.source, requests)  # A file is known by its content.


def planned_from(store: Store, prefix: str, inputs: Inputs, *, sealed: bool) -> str | None:
    """The oldest run of a sweep that was begun on these inputs. It may be of a variant that the file has lost."""
    with store.read() as db:
        for run in (each for each in reversed(catalog.list_runs(db)) if each.name.startswith(prefix)):
            was = calls.details_of(db, run.id) or {}
            paid = ingest.count_outputs(db, run.id) or calls.count(db, run.id)[1]
            if paid and (was.get("inputs"), was.get("sealed")) == (inputs.source, sealed):
                return run.name
    return None


def _pending(store: Store, run_id: int, *, answered: bool) -> Iterator[Record]:
    return (Record.from_body(call.request) for call in calls.every(store, run_id, answered=answered))


def _logged(store: Store, selection: Selection) -> Iterator[Record]:
    seen = set()
    for case, context in exports.every_case(store, selection):
        if case.record.id not in seen:  # Further attempts are the same request.
            seen.add(case.record.id)
            request = replace(
                _request(case.record),
                family=case.record.family or context.family,
                extras={},
                slices=replace(case.record, hidden={}).all_slices(),
                # Other hidden fields, such as a reward, may be about the earlier answer, as its steps and contexts are.
                hidden={k: v for k, v in case.record.hidden.items() if k.partition(".")[0] in ("input", "gold")},
            )
            yield _with_own(request)
    if not seen:
        raise DocketError(f"No output matches {selection.filter}, so there is nothing to run.")


def _request(record: Record) -> Record:
    """What belongs to the case, without what belonged to an earlier answer."""
    kept = ("id", "family", "origin", "provenance", "gold", "intended_valid", "slices", "extras", "attachments")
    return Record(record.input, None, **{name: getattr(record, name) for name in kept})


def _with_own(request: Record) -> Record:
    """Without the attachments of parts that it no longer has."""
    if not request.attachments:
        return request
    held = {name for _, name in found_in([request.input, request.gold, request.contexts, request.hidden])}
    return replace(request, attachments=[name for name in request.attachments if name in held])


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
    reference: TargetSource | None = None
    attach: tuple[str, ...] = ()
    files_from: Path | None = None


class RunResult(StatusResult):
    """What a run stored, as `status` counts it. It is false if the target, or the reference, answered no call."""

    calls: int
    without_gold: IfSet[int | None] = None  # With a reference, the outputs for which it gave none.

    @property
    def unanswered(self) -> bool:
        return sum(self.codes.get(code, 0) for code in ("TRANSPORT_ERROR", CRASH)) == self.outputs

    @property
    def has_no_gold(self) -> bool:
        return self.without_gold == self.outputs


def make_run(context: Context, asked: RunRequest) -> RunResult | SweepResult:
    named = [asked.generate, asked.inputs, asked.from_run]
    if named.count(None) != 2 or ((asked.mutate or asked.filter) and not asked.from_run):
        raise DocketError(ONE_SOURCE)
    if (asked.attach or asked.files_from) and not asked.inputs:
        raise DocketError("--attach and --files-from are for --inputs. Leave them out.")
    if asked.files_from and not asked.files_from.is_dir():
        raise DocketError(f"--files-from {asked.files_from}: there is no such folder.")
    rubric, options = context.rubric(asked.rubric), reading(asked.map, asked.encoding, asked.attach)
    with (
        closing(Attachments(options, rubric, None, asked.attach)) as attached,
        variants_at(context, asked.target, rubric) as variants,
        target_at(context, asked.reference, rubric) if asked.reference else nullcontext() as gives_gold,
        spending(context, *(target for _, target in variants), gives_gold),
    ):
        reference = Reference(gives_gold, free_text=rubric.output_schema is None) if gives_gold else None
        source = (
            from_file(asked.inputs, options, attached, asked.files_from, context.warn)
            if asked.inputs
            else _inputs(context, asked, rubric)
        )
        redacting = None
        if rubric.redact:
            redactor = Redactor(rubric.redact, context.opened(create=True).salt)
            redacting = RunRedaction(
                redactor, source, synthetic=asked.generate is not None, keeps_attachments=rubric.keep_attachments
            )
            source = replace(source, requests=redacting.requests)
        if variants[0][0]:
            return _sweep(context, asked, rubric, source, variants, redacting, reference)
        target, command = variants[0][1], _command(context, asked, redacting)
        running = RunCalls(context.opened(create=True), rubric, target, asked.run, command, redacting, reference)
        running.plan(source, asked.repeat, sealed=asked.sealed)
        _announce(context, running.left(), target.name, reference)
        ran = _finish(context, asked, running)
        running.finish()
        return ran


def _command(context: Context, asked: RunRequest, redacting: RunRedaction | None) -> str:
    """What to type to resume the run."""
    if not isinstance(asked.target, Path) or isinstance(asked.reference, InProcess):
        return f"`docket.run(run={asked.run!r}, …)`"
    usual = {"invalid": 0.1, "seed": 0, "encoding": "utf-8", "repeat": 1, "filter": "", "sealed": False}
    words = ["evaldocket", "run"]
    for name, value in (vars(asked) | {"python": context.python}).items():
        if value is not None and value != usual.get(name):
            for item in value if isinstance(value, tuple) else [value]:
                words += [f"--{name.replace('_', '-')}", *[str(item)] * (item is not True)]
    return f"`{shlex.join(map(redacting.redactor.text, words) if redacting else words)}`"


def _announce(context: Context, left: int, whom: str, reference: Reference | None) -> None:
    if left:
        gold = f", and one for each input to {reference.target.name}" if reference else ""
        context.warn(f"Making {plural(left, 'call')} to {whom}{gold}.")


def _sweep(
    context: Context,
    asked: RunRequest,
    rubric: Rubric,
    source: Inputs,
    variants: list[tuple[dict[str, str], Target]],
    redacting: RunRedaction | None,
    reference: Reference | None,
) -> SweepResult:
    """Every variant is planned before any is called, all from one drawing of the inputs."""
    store, names = context.opened(create=True), ["/".join([asked.run, *levels.values()]) for levels, _ in variants]
    runs = {
        name: RunCalls(store, rubric, target, name, _command(context, asked, redacting), redacting, reference)
        for name, (_, target) in zip(names, variants, strict=True)
    }
    for running in runs.values():
        running.is_begun(source, asked.repeat, sealed=asked.sealed)  # A refusal comes before any change.
    first = planned_from(store, f"{asked.run}/", source, sealed=asked.sealed)
    for name, running in runs.items():
        running.plan(as_planned(store, first, source) if first else source, asked.repeat, sealed=asked.sealed)
        first = first or name
    _announce(context, sum(each.left() for each in runs.values()), plural(len(runs), "variant"), reference)
    tried = []
    for name, (levels, target) in zip(names, variants, strict=True):
        with target:  # Its workers end here, since each may hold a model in memory.
            ran = _finish(context, replace(asked, run=name), runs[name], f"{name}: ")
        scores = VariantScores.of(name, levels, ran.calls, scorecard(store, Filter().plus("run", name)))
        tried.append(scores._replace(without_gold=ran.without_gold))
    for running in runs.values():
        running.finish()
    return SweepResult(sweep=asked.run, variants=tried)


def _finish(context: Context, asked: RunRequest, running: RunCalls, whose: str = "") -> RunResult:
    with context.store.read() as db:
        discreet = asked.sealed or bool(asked.from_run and splits.any_sealed(db))
    try:
        running.run(context.progress, context.stopping, discreet=discreet)
    except TargetError as error:  # It may quote an input.
        raise TargetError(running.redacting.redactor.text(str(error))) if running.redacting else error from None
    with context.store.read() as db:
        counted = counts.status(db, Selection(db, Filter().plus("run", asked.run), counting=True))
    may_quote_holdout = asked.sealed or (asked.from_run and "holdout" in counted["splits"])
    if redacting := running.redacting:
        context.warn(whose + redacting.redactor.summary(redacting.counts))
        if lost := redacting.counts[NOT_KEPT]:
            context.warn(f"{whose}{NOT_KEPT}: {lost:,}.")
        redacting.counts.clear()
        running.first_error = redacting.redactor.text(running.first_error)
    if running.first_error and not may_quote_holdout:
        context.warn(f"{whose}Some calls ended in an error. The first: {one_line(running.first_error, 600)}")
    if running.purged:
        context.warn(f"{whose}Left out {plural(running.purged, 'request')} whose input was purged.")
    if erased := running.added.erased:
        context.warn(f"{whose}Stored {plural(erased, 'output')} without text, since the very same was purged before.")
    if running.corrected:
        context.warn(CORRECTED.format(running.corrected))
    if broke := counted["codes"].get("CHECK_ERROR"):
        context.warn(f"{whose}A rule itself broke on {broke:,} of the outputs. To see why, filter by code:CHECK_ERROR.")
    counted |= {"splits": {}, "runs": [each for each in counted["runs"] if each["name"] == asked.run]}
    lacking = _without_gold(context, asked.run, running, whose, discreet=bool(may_quote_holdout))
    if (ran := RunResult(**counted, calls=running.called, without_gold=lacking)).unanswered:
        context.warn(f'No call of "{asked.run}" was answered. Fix the target, and give the next run another name.')
    return ran


def _without_gold(context: Context, run: str, running: RunCalls, whose: str, *, discreet: bool) -> int | None:
    """How many outputs the reference gave no gold for, before a resumption too. They are named, unless `discreet`."""
    if (reference := running.reference) is None:
        return None
    with context.store.read() as db:
        ids = calls.without_gold(db, catalog.find_run(db, run).id)
    if ids:
        why = running.redacting.redactor.text(reference.first_failure) if running.redacting else reference.first_failure
        named = f": {one_line(some_of(dict.fromkeys(ids)), 600)}." + f" The first failure: {one_line(why, 600)}" * bool(
            why
        )
        said = f"{whose}The reference {reference.target.name} gave no gold for {plural(len(ids), 'output')}"
        context.warn(said + ("." if discreet else named))
    return len(ids)


def _inputs(context: Context, asked: RunRequest, rubric: Rubric) -> Inputs:
    if count := asked.generate:
        if rubric.declares_domain(""):
            context.warn(f"Generating {count:,} requests, {round(count * asked.invalid):,} invalid on purpose.")
        return generated(rubric, count, asked.seed, asked.invalid, asked.sealed, context.warn)
    logged = select_from(
        context.store, str(context.filter(asked.filter, run=asked.from_run)), counting=not asked.mutate
    )
    if asked.mutate:
        return mutated(context.store, logged, rubric, asked.mutate, asked.seed)
    return from_run(context.store, logged)
