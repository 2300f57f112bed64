"""The `shrink` command's job: shrink a run's failures within one budget of calls."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path
from typing import Annotated

from evaldocket.context import Context
from evaldocket.graders.as_property import Judged, judged_by
from evaldocket.importer.shrinks import Domain
from evaldocket.results import DumpedAs, Hidden, Model, Result, computed
from evaldocket.rubrics.checks.findings import SEVERITIES, Failure
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.criteria import FAIL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json, dumps, pack
from evaldocket.rubrics.wording import clipped, plural
from evaldocket.runner.load_target import TargetSource, target_at
from evaldocket.runner.spending import at_most, spending
from evaldocket.runner.targets.versions import some_of
from evaldocket.shrink.causes import CauseCounts, CauseSummary, Job, Skipped
from evaldocket.shrink.trials import BUDGET, ShrinkContext, TrialRunner
from evaldocket.store import calls, catalog, names, shrinks
from evaldocket.store.database import Store
from evaldocket.store.queries import cases, samples
from evaldocket.store.queries.selection import Selection
from evaldocket.store.shrinks import INSIDE, MET, SHRUNK, UNDECLARED

_CLAIMS = {"critical": 4, "major": 2, "minor": 1}  # On a budget that will not do for all.
_WORTHWHILE = 80  # A budget is not spread thinner than this: a few finished shrinks beat many begun.


class ShrunkFailure(Model):
    """One failure, and the smallest input that was found to show it."""

    job: Hidden[Job]
    code: str
    pointer: str
    id: str | None
    input: Json
    shrunk: Json
    calls: int
    in_domain: bool | None  # None where the rubric declares no domain.
    objection: Hidden[str]
    replayed: tuple[int, int]  # The original's hits and trials.
    reproduced: tuple[int, int]  # The result's.
    exhausted: bool
    met: list[str]  # Ids of the different failures that were met on the way.
    unchecked: Annotated[list[str], DumpedAs(len)]  # What stopped each replay that never reached the check.
    noise: bool
    condition: str | None  # The cause, as CEL over `input`.
    matters: dict[str, str]  # For the pointer of each value that is left: needed or free.


def unshrinkable(shrink_context: ShrinkContext) -> dict[str, str]:
    return {
        code: why for code, why in samples.UNSHRINKABLE.items() if not (shrink_context.reference and code in GOLD_CODES)
    }


def ledger_of(
    shrink_context: ShrinkContext, run_name: str | None, only: Collection[str] | None = None, grader: str | None = None
) -> CauseCounts:
    with shrink_context.store.read() as db:
        run = catalog.find_run(db, run_name)
        if run.rubric_id is None:
            raise DocketError(f'The run "{run.name}" was never checked. Run `evaldocket recheck --rubric FILE` first.')
        codes = [code for code in samples.codes_in(db, run.id) if code not in unshrinkable(shrink_context)]
    return CauseCounts(shrink_context.store, run.id, codes if only is None else sorted(only), grader)


def in_turn(shrink_context: ShrinkContext, ledger: CauseCounts, per_code: int | None) -> Iterator[Job]:
    """The codes of one severity take turns until they have no more, before a lesser one gets a call.

    Within a severity, every valid input comes before any that is invalid on purpose or outside the domain.
    """
    rules = shrink_context.rubric.properties

    def is_valid(job: Job) -> bool:
        record, code = job.record, job.failure.code
        return record.intended_valid and not (
            code in rules and shrink_context.rubric.outside_domain(record.input, code)
        )

    for severity, wanted in product(SEVERITIES, (is_valid, lambda job: True)):
        codes = [
            code for code in ledger.codes if (rules[code].severity if code in rules else SEVERITIES[0]) == severity
        ]
        while codes:
            if job := ledger.next(code := codes.pop(0), per_code, wanted):
                codes.append(code)
                yield job


def choose(shrink_context: ShrinkContext, run_name: str | None, case: str | None, per_code: int) -> list[Job]:
    with shrink_context.store.read() as db:
        run = catalog.find_run(db, run_name)
        if run.rubric_id is None:
            raise DocketError(f'The run "{run.name}" was never checked. Run `evaldocket recheck --rubric FILE` first.')
        if isinstance(judged := shrink_context.rubric, Judged):
            if not (case or judged.grader.name in names.graders(db)):
                raise DocketError(f"{judged.grader.name} has graded nothing. Run `evaldocket grade` first.")
            failed = Filter().plus("run", run.name).plus("criterion", judged.property.code).plus("id", case)
            failed = failed if case else failed.plus("grader", judged.grader.name).plus("grade", FAIL)
            by_family = {
                each.family_id: each for each in cases.each(db, Selection(db, failed).page(db, 50)) if not each.purged
            }
            if not by_family:
                raise DocketError(f"{judged.grader.name} has failed no such output. Run `evaldocket grade` first.")
            return [Job(each.id, each.record, Failure(judged.property.code, "")) for each in by_family.values()][
                :per_code
            ]
        if case is None:
            return list(in_turn(shrink_context, ledger_of(shrink_context, run_name), per_code))
        for met in shrinks.finished(db):
            if (met.source, met.run, met.name) == (MET, run.name, case):
                root = next(iter(shrinks.steps_of(db, met.id).values()))
                record = cases.records_of(db, [met.output_id])[met.output_id]
                return [Job(met.output_id, replace(record, id=case, input=root.input), met.failure)]
        if not (attempts := samples.named(db, run.id, case)):
            raise DocketError(
                f'The run "{run.name}" has no case "{case}", or it is sealed. The Cases screen lists them.'
            )
    jobs = {Failure.of(f): Job(each.id, each.record, Failure.of(f)) for each in attempts[::-1] for f in each.findings}
    if not (shrinkable := [job for job in jobs.values() if job.failure.code not in unshrinkable(shrink_context)]):
        why = " ".join(dict.fromkeys(samples.UNSHRINKABLE[each.code] for each in jobs))
        raise DocketError(
            f'The case "{case}" has no failure to shrink. {why or "Filter by is:failure to find one that has."}'
        )
    return shrinkable


def passed_over(shrink_context: ShrinkContext, run_name: str | None) -> list[str]:
    """The run's codes that cannot be shrunk, and why."""
    with shrink_context.store.read() as db:
        in_run = Filter().plus("run", catalog.find_run(db, run_name).name)
        found = [code for code in unshrinkable(shrink_context) if Selection(db, in_run.plus("code", code)).page(db, 1)]
    return [f"Leaving out {' and '.join(codes)}. {why}" for why, codes in groupby(found, samples.UNSHRINKABLE.get)]


def target_changes(shrink_context: ShrinkContext, run_name: str | None) -> list[str]:
    """That the target is not the one that made the run, where only its imports show it."""
    with shrink_context.store.read() as db:
        run = catalog.find_run(db, run_name)
        details = calls.details_of(db, run.id)
    why = shrink_context.target.why_changed(details["target"]) if details else ""
    return [f'{shrink_context.target.name} is not the version that made the run "{run.name}". {why}'] * bool(why)


def shrink_all(
    shrink_context: ShrinkContext,
    jobs: Iterable[Job],
    budget: int,
    pins: Sequence[str] = (),
    on_call: Callable[[TrialRunner], None] = lambda runner: None,
    *,
    ledger: CauseCounts | None = None,
    expected: Sequence[str] = (),
    even_noise: bool = False,
) -> Iterator[ShrunkFailure]:
    """With a `ledger`, each result is explained. `expected` has a code for each job that shares the budget."""
    rules, waiting, known = shrink_context.rubric.properties, list(expected), set[Failure]()

    def claim(code: str) -> int:
        return _CLAIMS[rules[code].severity] if code in rules else 1

    shrink_context.begin(f"shrink {ledger.run_id if ledger else ''}")
    unfinished = False
    for job in jobs:
        if (code := job.failure.code) in waiting:
            waiting.remove(code)
        share = max(budget * claim(code) // (claim(code) + sum(map(claim, waiting))), min(budget, _WORTHWHILE))
        runner = TrialRunner(shrink_context, 0, job.record, job.failure, pins, share, on_call)
        runner.shrink_id, known = _begin(shrink_context, job, SHRUNK, pins), known | {job.failure}
        result, root, cause = runner.shrink(even_noise=even_noise), runner.search.root, None
        runner.budget = min(budget, runner.calls + share)  # Explaining has a share of its own.
        if ledger and (explained := runner.explain(ledger.inputs)) and (cause := ledger.add(job, *explained)):
            with shrink_context.store.write() as db:
                shrinks.set_cause(db, runner.shrink_id, cause)
        if ledger and result is not root and not (cause and cause.explains > 1):
            ledger.stands_alone(job)
        budget, unfinished = budget - runner.calls, unfinished or runner.search.exhausted
        known |= {each for each in runner.met if each.code in expected and not each.pointer}
        met = [_keep(shrink_context, job, failure, runner) for failure in runner.met if failure not in known]
        known |= runner.met.keys()
        domain, objection = runner.domain.verdict(result.input)
        yield ShrunkFailure(
            job=job,
            code=code,
            pointer=job.failure.pointer,
            id=job.record.id,
            input=job.record.input,
            shrunk=result.input,
            calls=runner.calls,
            in_domain=None if domain == UNDECLARED else domain == INSIDE,
            objection=objection,
            replayed=(sum(root.fresh), len(root.fresh)),
            reproduced=(sum(result.fresh), len(result.fresh)),
            exhausted=runner.search.exhausted,
            met=[name for name in met if name],
            unchecked=runner.unchecked,
            noise=runner.search.noise,
            condition=cause.condition if cause else None,
            matters=cause.matters if cause else {},
        )
        if budget <= 0:
            return
    if not unfinished:
        shrink_context.finish()


def _begin(shrink_context: ShrinkContext, job: Job, source: str, pins: Sequence[str] = ()) -> int:
    versions = shrink_context.versions | ({"pins": sorted(pins)} if pins else {})
    if (reference := shrink_context.reference) and job.failure.code in GOLD_CODES:
        versions |= {"reference": f"{reference.name}@{reference.key}"}
        versions |= {"free_text": True} if shrink_context.rubric.output_schema is None else {}
    rule = shrink_context.rubric.properties[job.failure.code]
    with shrink_context.store.write() as db:
        # Trials that bypass the cache get a lineage of their own, so that they are never tallied with the old ones.
        tried = shrinks.versions_tried(db, job.output_id, job.failure)
        latest = max((each.get("fresh", 0) for each in tried if versions | each == each), default=0)
        if number := latest + (shrink_context.fresh_after is not None):
            versions |= {"fresh": number}
        return shrinks.begin(db, job.output_id, job.record.id or "", job.failure, rule, source, versions)


def _keep(shrink_context: ShrinkContext, job: Job, failure: Failure, runner: TrialRunner) -> str | None:
    """Offer a different failure as a shrink of its own, unless the original had it too."""
    input, trial_id, findings = runner.met[failure]
    if input is job.record.input:
        return None
    name = f"{job.record.id}~{failure.code}"
    shrink_id = _begin(shrink_context, Job(job.output_id, replace(job.record, id=name), failure), MET)
    domain = Domain(shrink_context.rubric, failure.code, input, job.record.intended_valid).verdict(input)
    with shrink_context.store.write() as db:
        step_id = shrinks.save_step(db, shrink_id, None, input, "", domain)
        shrinks.save_outcome(db, step_id, trial_id, True, findings, fresh=False)
        shrinks.finish(db, shrink_id, step_id)
    return name


_USUAL = 2  # Shrinks of each code that the default budget allows for.


def default_budget(
    store: Store, run_name: str | None, case: str | None, per_code: int | None, *, grader: bool, reference: bool
) -> int:
    """The most that `shrink` allows itself with no --budget. It needs neither the rubric nor the target."""
    each, left_out = per_code or _USUAL, samples.UNSHRINKABLE.keys() - set(GOLD_CODES if reference else ())
    with store.read() as db:
        run = catalog.find_run(db, run_name)
        if grader:
            return BUDGET * (1 if case else each)
        if case:
            found = {Failure.of(finding) for attempt in samples.named(db, run.id, case) for finding in attempt.findings}
            return BUDGET * max(sum(failure.code not in left_out for failure in found), 1)
        codes = set(samples.codes_in(db, run.id)) - left_out
        return BUDGET * sum(min(each, len(set(samples.with_code(db, run.id, code).values()))) for code in codes)


@dataclass(frozen=True, kw_only=True)
class ShrinkRequest:
    rubric: Path
    target: TargetSource
    run: str | None
    case: str | None
    pin: tuple[str, ...]
    budget: int | None
    per_code: int | None
    reference: TargetSource | None
    fresh: bool
    grader: TargetSource | None
    criterion: str | None
    unseal: str | None


class ShrinkResult(Result):
    """The failures that were shrunk, and the causes that explain them."""

    shrinks: list[ShrunkFailure]
    left: int  # Failures that the budget did not reach.
    skipped: list[Skipped]
    causes: list[CauseSummary]
    unexplained_by_code: Hidden[dict[str, int]]

    @computed
    def unexplained(self) -> int:
        return sum(self.unexplained_by_code.values())


def shrink(context: Context, asked: ShrinkRequest, on_each: Callable[[ShrunkFailure], object]) -> ShrinkResult:
    rubric, store = context.rubric(asked.rubric), context.unsealed(asked.unseal, "shrink")
    with (
        target_at(context, asked.target, rubric) as target,
        judged_by(context, rubric, asked.grader, asked.criterion) as checks,
        target_at(context, asked.reference, rubric) if asked.reference else nullcontext() as reference,
        spending(context, target, reference),
    ):
        with store.read() as db:
            shrink_context = ShrinkContext(store, checks, target, calls.last_id(db) if asked.fresh else None, reference)
        jobs, ledger, expected = _plan(context, shrink_context, asked)
        most, done = BUDGET * len(expected) if asked.budget is None else asked.budget, list[ShrunkFailure]()
        if expected:
            context.warn(*target_changes(shrink_context, asked.run))
            calling = at_most(most, *(each.name for each in (target, reference) if each))
            context.warn(f"Shrinking failures of {plural(len(set(expected)), 'code')} with {calling}.")
        else:
            context.warn("Nothing was shrunk: the run has no finding that can be, dismissed and sealed ones aside.")

        def show(runner: TrialRunner) -> None:
            context.progress(f"{runner.failure} in {runner.record.id}", runner.calls, runner.budget)

        named = asked.case is not None
        for shrunk in shrink_all(
            shrink_context,
            jobs if most else (),
            most,
            asked.pin,
            show,
            ledger=ledger,
            expected=expected,
            even_noise=named,
        ):
            if shrunk.job.record.redacted and not any(each.job.record.redacted for each in done):
                context.warn("Some cases were redacted. The target is sent the placeholders, and may pass on them.")
            done.append(shrunk)
            on_each(shrunk)
    if left := sum(1 for _ in jobs):
        again = "Without --fresh, the" if asked.fresh else "The"
        context.warn(
            f"The budget is spent, with {plural(left, 'failure')} left. {again} same command goes on from here."
        )
    return ShrinkResult(
        shrinks=done,
        left=left,
        skipped=[*ledger.skipped.values()],
        causes=ledger.listed(),
        unexplained_by_code=+ledger.unexplained,
    )


def _plan(
    context: Context, shrink_context: ShrinkContext, asked: ShrinkRequest
) -> tuple[Iterator[Job], CauseCounts, list[str]]:
    """The jobs, each chosen only when the one before is explained, and a code for each that is expected."""
    each = asked.per_code or _USUAL
    if asked.case or asked.grader:
        jobs = choose(shrink_context, asked.run, asked.case, each)
        codes = [job.failure.code for job in jobs]
        grader = shrink_context.versions.get("grader")
        return iter(jobs), ledger_of(shrink_context, asked.run, set(codes), grader), codes
    ledger = ledger_of(shrink_context, asked.run)
    context.warn(*passed_over(shrink_context, asked.run))
    if shrink_context.reference and {*ledger.codes}.isdisjoint(GOLD_CODES):
        context.warn(
            "--reference was not used: it shrinks outputs that differ from their `gold`, and this run has none."
        )
    expected = [code for code in ledger.codes for _ in range(min(each, ledger.families(code)))]
    return in_turn(shrink_context, ledger, asked.per_code), ledger, expected


def shrunk_lines(shrunk: ShrunkFailure) -> Iterator[str]:
    job, (hits, trials) = shrunk.job, shrunk.replayed
    yield f"{job.failure} in {job.record.id}"
    if shrunk.in_domain is False:
        yield f"  Not shrunk, as it is outside the domain: {shrunk.objection}"
    elif shrunk.noise:
        yield f"  Seen in only {hits} of {trials} calls, so left as noise. To shrink it: --case '{job.record.id}'."
    elif not hits and shrunk.unchecked:
        stops = ", ".join(dict.fromkeys(shrunk.unchecked))
        yield f"  Not checked: {len(shrunk.unchecked)} of {trials} replies never reached the check, because of {stops}."
    elif not hits and trials >= 5:
        yield f"  Not reproduced in {trials} calls."
    elif not hits:
        why = "the budget allowed no more" if shrunk.exhausted else "then the calls failed"
        yield f"  Not seen in {trials}; {why}."
    else:
        for name, value, limit in (("before", job.record.input, 400), ("after", shrunk.shrunk, 2000)):
            yield f"  {name:<6} {len(pack(value)):>6,} B  {clipped(dumps(value), limit)}"
        domain = shrunk.objection or ("in the domain" if shrunk.in_domain else "domain not declared")
        tallies = f"replayed {hits} of {trials}; the result reproduces {shrunk.reproduced[0]} of {shrunk.reproduced[1]}"
        yield f"  {shrunk.calls} calls; {tallies}; {domain}." + " The budget ended it early." * shrunk.exhausted
        if shrunk.condition:
            yield f"  cause  {clipped(shrunk.condition, 2000)}"
    yield from (f"  A different failure turned up. Shrink it with --case '{name}'." for name in shrunk.met)
    yield ""


def shrinks_lines(found: ShrinkResult, review: str) -> Iterator[str]:
    """`review` is the command that opens the app on them."""
    if found.shrinks:
        offered = any(shrunk.replayed[0] or not shrunk.replayed[1] for shrunk in found.shrinks)
        yield from cause_lines(found)
        yield from [f"To confirm: `{review}`, then S."] * offered


def _likeness(skipped: Skipped) -> tuple[str, str]:
    return skipped.code, skipped.like or ""


def cause_lines(found: ShrinkResult) -> Iterator[str]:
    for each in found.causes:
        wide = f" It also holds for {plural(each.passing, 'passing output')}." * bool(each.passing)
        failure = f"{each.code} {each.pointer}".strip()
        yield f"{failure}: {plural(each.explains, 'failure')} where {clipped(each.condition, 2000)}.{wide}"
    for (code, like), alike in groupby(sorted(found.skipped, key=_likeness), _likeness):
        ids = [each.id or "" for each in alike]
        yield (
            f"Skipped {plural(len(ids), 'failure')} of {code} with nearly the same input as {like}: {some_of(ids)}. "
            "To shrink one, give --case."
        )
    if left := found.unexplained_by_code:
        yield f"No cause explains: {', '.join(f'{count:,} of {code}' for code, count in left.items())}."
