"""Calling a grader on outputs. Each reply is cached raw before it is read, and each kind of error is counted."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing

from pydantic import Field

from evaldocket.events import OnProgress
from evaldocket.graders.grader import Grader
from evaldocket.results import (
    Hidden,
    Model,
    computed,
)
from evaldocket.rubrics.criteria import ERROR, Criterion, is_number
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import NUMBER, PAIR
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.values import Json, digest
from evaldocket.rubrics.wording import clipped
from evaldocket.runner.concurrency import CircuitBreaker, in_parallel
from evaldocket.runner.targets import Reply
from evaldocket.runner.targets.versions import some_of
from evaldocket.store import calls, case_files, catalog, graders, grades, names, splits
from evaldocket.store.catalog import Run
from evaldocket.store.database import Connection, Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection


class Fault(Model):
    """One kind of error of a grader, with its count and an example."""

    kind: str
    answered: bool  # The grader replied, and its grade is `error`. Otherwise the call failed, and there is no grade.
    count: int = 0
    example: dict[str, Json] | None = None  # None where every such output is sealed.

    def show(self, case: str | None, reason: str, reply: str) -> None:
        self.example = {"id": case, "reason": clipped(reason, 300), "reply": clipped(reply, 300)}


def kind_of(reason: str) -> str:
    """A reason up to its particulars, which differ from case to case and may quote one."""
    return clipped(re.split(r"[:.](?:\s|$)", reason, maxsplit=1)[0], 100)


# Grading a run. Each reply is cached raw before it is read, so that stopping loses nothing.

_Job = tuple[int, bytes, Record]

_AFTER_FAILING = "Fix the grader; or, if those outputs are at fault, leave them out with --filter."


class GradedCriterion(Model):
    """What a grader answered on one criterion."""

    criterion: str
    grader: str
    verdicts: Counter[str] = Field(default_factory=Counter)
    calls: int = 0
    unanswered: int = 0  # Calls that ended in a transport error. Their outputs stay ungraded.
    faults: Hidden[dict[str, Fault]] = Field(default_factory=dict)
    earlier: int = 0  # Outputs that had this grade already, and were not asked again.
    earlier_errors: int = 0
    ungraded: int = 0  # By a panel, as a member had not graded them.

    @property
    def only_errors(self) -> bool:
        return self.verdicts.total() + self.earlier == self.verdicts[ERROR] + self.earlier_errors

    @computed
    def errors(self) -> list[Fault]:
        return sorted(self.faults.values(), key=lambda fault: (-fault.count, fault.kind))


def version_changes(store: Store, grader: Grader) -> list[str]:
    """That this is a new version of a stored grader, where a file that its own does not name may be the reason."""
    if not (files := [*grader.target.imports, *(grader.target.revision.read() if grader.target.revision else ())]):
        return []
    with store.read() as db:
        known = names.versions_of(grader.target.name, names.graders(db))
    if not known or grader.name in known:
        return []
    return [f"{grader.name} is a new version, and grades anew. A version covers the files it reads: {some_of(files)}."]


def identify(store: Store, grader: Grader, job: str, content: bytes, sample: Record) -> int:
    """Settle the grader's name, and give the calls that this took. Their replies are cached like any other."""
    if grader.cannot_see(sample):  # Any call shows which files its code reads.
        return int(grader.identify(store, job, Record("", "")) is not None)
    reply = grader.identify(store, job, sample)
    if reply and reply.stop != "error":
        with store.write() as db:
            calls.add(db, grader.key, content, grader.cache_number(sample), reply.to_json())
    return int(reply is not None)


def replies_to(store: Store, grader: Grader, content: bytes, record: Record, stale: int = 0) -> tuple[list[Reply], int]:
    """The replies on one output, up to the first that failed, and how many were paid for."""
    if grader.cannot_see(record):
        return [Reply("")], 0
    replies, paid, files = [], 0, case_files.of(store, record)
    for number, asked in enumerate(grader.orders(record), grader.cache_number(record)):
        with store.read() as db:
            cached = calls.find(db, grader.key, content, number, stale, redacted=True)
        replies.append(reply := Reply.from_json(cached[1]) if cached else grader.call(asked, files))
        paid += not cached
        if reply.stop == "error":
            break
        if not cached:
            with store.write() as db:
                calls.add(db, grader.key, content, number, reply.to_json())
    return replies, paid


def _read_again(store: Store, grader: Grader, run: Run, selection: Selection, criterion_id: int) -> Counter[str]:
    """Replace the errors whose cached replies hold a verdict after all, and count the verdicts. It makes no call."""
    verdicts, after = Counter[str](), 0
    while True:
        given = []
        with store.read() as db:
            if not (page := grades.page(db, grades.in_error(selection, criterion_id, grader.name), after)):
                return verdicts
            for n, record in cases.records_of(db, page).items():
                asked = enumerate(grader.orders(record), grader.cache_number(record))
                cached = [calls.find(db, grader.key, page[n], number, 0, redacted=True) for number, _ in asked]
                replies = [Reply.from_json(each[1]) for each in cached if each]
                if all(cached) and (read := grader.read_all(replies, record)).verdict != ERROR:
                    given.append((n, read))
        if given:
            with store.batch() as db:
                grades.add(db, run.id, criterion_id, given, replacing=True)
        verdicts.update(_counted_as(grader.criterion, each) for _, each in given)
        after = max(page)


def _counted_as(criterion: Criterion, given: Grade) -> str:
    return "scored" if criterion.kind == NUMBER and is_number(given.verdict) else given.verdict


def asked_in(db: Connection, run: Run, criterion: Criterion) -> int:
    """The store's id for this version of a criterion, which the run must have."""
    for each in catalog.criteria_of(db, run.id):
        if each.current and (each.criterion.id, each.criterion.version) == (criterion.id, criterion.version):
            return each.id
    raise DocketError(
        f'The run "{run.name}" is not asked this "{criterion.id}". `evaldocket recheck` applies the rubric.'
    )


def refuse_sealed_examples(db: Connection, grader: Grader) -> None:
    if not splits.is_unsealed(db) and splits.sealed_among(db, graders.cases_of(db, grader.examples)):
        raise DocketError(
            "Some of the grader's examples are in the holdout. Export them anew, or give --unseal REASON."
        )


def grade(
    store: Store,
    grader: Grader,
    run: Run,
    selection: Selection,
    progress: OnProgress,
    on_stop: Callable[[int], None],
    *,
    fresh: bool = False,
    on_start: Callable[[bool], None] = lambda again: None,
) -> GradedCriterion:
    """With `fresh`, no earlier reply is used, and the new grades replace those of the same version.

    `on_start` is called once the grader's name is known, and is told whether grades will be replaced.
    """
    criterion = grader.criterion
    only = grades.IS_PAIR if criterion.kind == PAIR else ()
    with store.read() as db:
        criterion_id = asked_in(db, run, criterion)
        refuse_sealed_examples(db, grader)
        if not (matching := grades.count(db, grades.gradable(selection).where(*only))):
            raise DocketError(
                f"There is nothing to grade: no answered output that fits its schema matches {selection.filter}."
                " `evaldocket status` shows what the run holds."
            )
        first, content = next(iter(grades.page(db, grades.gradable(selection).where(*only), 0).items()))
        sample, stale = cases.records_of(db, [first])[first], calls.last_id(db) if fresh else 0
    paid = identify(store, grader, f"grade {digest(str(selection.filter)).hex()}", content, sample)
    with store.read() as db:
        if grader.name in graders.changed(db):  # Its new grades would be pooled with the old.
            raise DocketError(graders.why_changed(grader.name))
    done, replacing = GradedCriterion(criterion=criterion.id, grader=grader.name, calls=paid), fresh or grader.is_opaque
    if not replacing:
        done.verdicts = _read_again(store, grader, run, selection, criterion_id)
    with store.read() as db:
        ungraded = grades.ungraded(selection, criterion_id, grader.name).where(*only)
        lacking = grades.gradable(selection).where(*only) if replacing else ungraded
        total, again = grades.count(db, lacking), fresh or (replacing and grades.count(db, ungraded) < matching)
        # A version that has graded before is known to work, and what is left may be just the outputs that fail.
        at_stake, discreet = total * (total == matching), splits.any_sealed(db)
        opening = CircuitBreaker(grader.target.name, at_stake, _AFTER_FAILING, discreet=discreet)
        if total < matching:
            done.earlier = matching - total - done.verdicts.total()
            done.earlier_errors = grades.count(db, grades.in_error(selection, criterion_id, grader.name))

    on_start(again)
    if grader.examples:
        with store.write() as db:
            graders.keep_examples(db, grader.name, graders.cases_of(db, grader.examples))

    def jobs() -> Iterator[_Job]:
        after = 0
        while True:
            with store.read() as db:
                page = grades.page(db, lacking, after)
                records = cases.records_of(db, page)
            if not page:
                return
            yield from ((n, content, records[n]) for n, content in page.items())
            after = max(page)

    def call(job: _Job) -> tuple[_Job, list[Reply], int]:
        return job, *replies_to(store, grader, *job[1:], stale)

    def keep() -> None:
        with store.batch() as db:
            grades.add(db, run.id, criterion_id, waiting, replacing=replacing)
        waiting.clear()

    def note(output_id: int, record: Record, reason: str, reply: Reply) -> None:
        kind = kind_of(reason)
        fault = done.faults.setdefault(kind, Fault(kind=kind, answered=reply.stop != "error"))
        fault.count += 1
        if fault.example is None:
            with store.read() as db:
                if not cases.load(db, [output_id])[0].sealed:  # A reply or an error may quote its case.
                    fault.show(record.id, reason, reply.text)

    waiting: list[tuple[int, Grade]] = []
    kept_at = time.monotonic()
    with closing(in_parallel(grader.target, call, jobs(), on_stop, opening.passed)) as replies:
        for n, ((output_id, _, record), answers, paid) in enumerate(replies, 1):
            done.calls += paid
            if not grader.cannot_see(record):
                opening.note(answers[-1], output_id)
            if (reply := answers[-1]).stop == "error":
                done.unanswered += 1
                note(output_id, record, reply.error, reply)
            else:
                waiting.append((output_id, given := grader.read_all(answers, record)))
                done.verdicts[_counted_as(criterion, given)] += 1
                if given.verdict == ERROR:
                    note(output_id, record, given.reason, reply)
            progress(f"Grading {criterion.id}", n, total)
            if len(waiting) >= 200 or time.monotonic() > kept_at + 2:
                keep()
                kept_at = time.monotonic()
    keep()
    if grader.target.revision and not done.unanswered:
        grader.target.revision.finish()
    return done
