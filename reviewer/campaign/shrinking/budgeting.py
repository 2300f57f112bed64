"""Shrinking a run's failures within one budget."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from evaldocket.campaign.grading.as_property import Judged
from evaldocket.campaign.shrinking.causes import Job, Ledger
from evaldocket.campaign.shrinking.session import Session, Workshop
from evaldocket.importing.domain import Domain
from evaldocket.rubrics.checks.findings import SEVERITIES, Failure
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.contract.criteria import FAIL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.groups import catalog, naming
from evaldocket.store.queries import cases, failures
from evaldocket.store.queries.selection import Selection
from evaldocket.store.trials import calls, lineages
from evaldocket.store.trials.lineages import INSIDE, MET, SHRUNK, UNDECLARED, Cause

_CLAIMS = {"critical": 4, "major": 2, "minor": 1}  # On a budget that will not do for all.
_WORTHWHILE = 80  # A budget is not spread thinner than this: a few finished shrinks beat many begun.


@dataclass(frozen=True)
class Shrunk:
    job: Job
    shrunk: Json
    calls: int
    in_domain: bool | None  # None where the rubric declares no domain.
    objection: str
    replayed: tuple[int, int]  # The original's hits and trials.
    reproduced: tuple[int, int]  # The result's.
    exhausted: bool
    met: list[str]  # Ids of the different failures that were met on the way.
    unchecked: list[str]  # What stopped each replay that never reached the check.
    noise: bool
    cause: Cause | None

    def to_json(self) -> dict[str, Json]:
        job, names = self.job, ("shrunk", "calls", "in_domain", "reproduced", "replayed", "exhausted", "met")
        given = {
            "code": job.failure.code,
            "pointer": job.failure.pointer,
            "id": job.record.id,
            "input": job.record.input,
        }
        cause = {"matters": self.cause.matters, "condition": self.cause.condition} if self.cause else {}
        more = {"unchecked": len(self.unchecked), "noise": self.noise, "matters": {}, "condition": None} | cause
        return given | {name: getattr(self, name) for name in names} | more


def unshrinkable(workshop: Workshop) -> dict[str, str]:
    return {code: why for code, why in failures.UNSHRINKABLE.items() if not (workshop.reference and code in GOLD_CODES)}


def ledger_of(
    workshop: Workshop, run_name: str | None, only: Collection[str] | None = None, grader: str | None = None
) -> Ledger:
    with workshop.store.read() as db:
        run = catalog.find_run(db, run_name)
        if run.rubric_id is None:
            raise DocketError(f'The run "{run.name}" was never checked. Run `evaldocket recheck --rubric FILE` first.')
        codes = [code for code in failures.codes_in(db, run.id) if code not in unshrinkable(workshop)]
    return Ledger(workshop.store, run.id, codes if only is None else sorted(only), grader)


def in_turn(workshop: Workshop, ledger: Ledger, per_code: int | None) -> Iterator[Job]:
    """The codes of one severity take turns until they have no more, before a lesser one gets a call."""
    rules = workshop.rubric.properties
    for severity in SEVERITIES:
        codes = [
            code for code in ledger.codes if (rules[code].severity if code in rules else SEVERITIES[0]) == severity
        ]
        while codes:
            if job := ledger.next(code := codes.pop(0), per_code):
                codes.append(code)
                yield job


def choose(workshop: Workshop, run_name: str | None, case: str | None, per_code: int) -> list[Job]:
    with workshop.store.read() as db:
        run = catalog.find_run(db, run_name)
        if run.rubric_id is None:
            raise DocketError(f'The run "{run.name}" was never checked. Run `evaldocket recheck --rubric FILE` first.')
        if isinstance(judged := workshop.rubric, Judged):
            if not (case or judged.grader.name in naming.graders(db)):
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
            return list(in_turn(workshop, ledger_of(workshop, run_name), per_code))
        for met in lineages.finished(db):
            if (met.source, met.run, met.name) == (MET, run.name, case):
                root = next(iter(lineages.steps_of(db, met.id).values()))
                record = cases.records_of(db, [met.output_id])[met.output_id]
                return [Job(met.output_id, replace(record, id=case, input=root.input), met.failure)]
        if not (attempts := failures.named(db, run.id, case)):
            raise DocketError(
                f'The run "{run.name}" has no case "{case}", or it is sealed. The Cases screen lists them.'
            )
    jobs = {Failure.of(f): Job(each.id, each.record, Failure.of(f)) for each in attempts[::-1] for f in each.findings}
    if not (shrinkable := [job for job in jobs.values() if job.failure.code not in unshrinkable(workshop)]):
        why = " ".join(dict.fromkeys(failures.UNSHRINKABLE[each.code] for each in jobs))
        raise DocketError(
            f'The case "{case}" has no failure to shrink. {why or "Filter by is:failure to find one that has."}'
        )
    return shrinkable


def passed_over(workshop: Workshop, run_name: str | None) -> list[str]:
    """The run's codes that cannot be shrunk, and why."""
    with workshop.store.read() as db:
        in_run = Filter().plus("run", catalog.find_run(db, run_name).name)
        found = [code for code in unshrinkable(workshop) if Selection(db, in_run.plus("code", code)).page(db, 1)]
    return [f"Leaving out {' and '.join(codes)}. {why}" for why, codes in groupby(found, failures.UNSHRINKABLE.get)]


def target_changes(workshop: Workshop, run_name: str | None) -> list[str]:
    """That the target is not the one that made the run, where only its imports show it."""
    with workshop.store.read() as db:
        run = catalog.find_run(db, run_name)
        details = calls.details_of(db, run.id)
    why = workshop.target.why_changed(details["target"]) if details else ""
    return [f'{workshop.target.name} is not the version that made the run "{run.name}". {why}'] * bool(why)


def shrink_all(
    workshop: Workshop,
    jobs: Iterable[Job],
    budget: int,
    pins: Sequence[str] = (),
    on_call: Callable[[Session], None] = lambda session: None,
    *,
    ledger: Ledger | None = None,
    expected: Sequence[str] = (),
    even_noise: bool = False,
) -> Iterator[Shrunk]:
    """With a `ledger`, each result is explained. `expected` has a code for each job that shares the budget."""
    rules, waiting, known = workshop.rubric.properties, list(expected), set[Failure]()

    def claim(code: str) -> int:
        return _CLAIMS[rules[code].severity] if code in rules else 1

    workshop.begin(f"shrink {ledger.run_id if ledger else ''}")
    unfinished = False
    for job in jobs:
        if (code := job.failure.code) in waiting:
            waiting.remove(code)
        share = max(budget * claim(code) // (claim(code) + sum(map(claim, waiting))), min(budget, _WORTHWHILE))
        session = Session(workshop, 0, job.record, job.failure, pins, share, on_call)
        session.shrink_id, known = _begin(workshop, job, SHRUNK, pins), known | {job.failure}
        result, root, cause = session.shrink(even_noise=even_noise), session.search.root, None
        session.budget = min(budget, session.calls + share)  # Explaining has a share of its own.
        if ledger and (explained := session.explain(ledger.inputs)) and (cause := ledger.add(job, *explained)):
            with workshop.store.write() as db:
                lineages.set_cause(db, session.shrink_id, cause)
        budget, unfinished = budget - session.calls, unfinished or session.search.exhausted
        known |= {each for each in session.met if each.code in expected and not each.pointer}
        met = [_keep(workshop, job, failure, session) for failure in session.met if failure not in known]
        known |= session.met.keys()
        domain, objection = session.domain.verdict(result.input)
        yield Shrunk(
            job,
            result.input,
            session.calls,
            None if domain == UNDECLARED else domain == INSIDE,
            objection,
            (sum(root.fresh), len(root.fresh)),
            (sum(result.fresh), len(result.fresh)),
            session.search.exhausted,
            [name for name in met if name],
            session.unchecked,
            session.search.noise,
            cause,
        )
        if budget <= 0:
            return
    if not unfinished:
        workshop.finish()


def _begin(workshop: Workshop, job: Job, source: str, pins: Sequence[str] = ()) -> int:
    versions = workshop.versions | ({"pins": sorted(pins)} if pins else {})
    if (reference := workshop.reference) and job.failure.code in GOLD_CODES:
        versions |= {"reference": f"{reference.name}@{reference.key}"}
        versions |= {"free_text": True} if workshop.rubric.output_schema is None else {}
    rule = workshop.rubric.properties[job.failure.code]
    with workshop.store.write() as db:
        # Trials that bypass the cache get a lineage of their own, so that they are never tallied with the old ones.
        tried = lineages.versions_tried(db, job.output_id, job.failure)
        latest = max((each.get("fresh", 0) for each in tried if versions | each == each), default=0)
        if number := latest + (workshop.fresh_after is not None):
            versions |= {"fresh": number}
        return lineages.begin(db, job.output_id, job.record.id or "", job.failure, rule, source, versions)


def _keep(workshop: Workshop, job: Job, failure: Failure, session: Session) -> str | None:
    """Offer a different failure as a shrink of its own, unless the original had it too."""
    input, trial_id, findings = session.met[failure]
    if input is job.record.input:
        return None
    name = f"{job.record.id}~{failure.code}"
    shrink_id = _begin(workshop, Job(job.output_id, replace(job.record, id=name), failure), MET)
    domain = Domain(workshop.rubric, failure.code, input, job.record.intended_valid).verdict(input)
    with workshop.store.write() as db:
        step_id = lineages.save_step(db, shrink_id, None, input, "", domain)
        lineages.save_outcome(db, step_id, trial_id, True, findings, fresh=False)
        lineages.finish(db, shrink_id, step_id)
    return name
