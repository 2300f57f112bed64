"""The `grade` command's job: have a grader answer a rubric's criteria on a run, and explain any errors."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from evaldocket.context import Context
from evaldocket.graders import calls
from evaldocket.graders.calls import GradedCriterion
from evaldocket.graders.grader import Grader, is_panel, load_grader
from evaldocket.results import Result
from evaldocket.rubrics.criteria import Criterion
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.wording import plural
from evaldocket.runner.spending import at_most, spending
from evaldocket.runner.targets.target import InProcess
from evaldocket.store import catalog, graders, grades, journal, redaction
from evaldocket.store.database import Connection
from evaldocket.store.queries.selection import Selection

KEPT = "What this version has graded is not asked again."


@dataclass(frozen=True, kw_only=True)
class GradeRequest:
    rubric: Path
    grader: Path | InProcess
    run: str | None
    criterion: str | None
    filter: str
    fresh: bool
    unseal: str | None


class GradeResult(Result):
    """What a grader answered on each criterion. It is false if any got only errors."""

    graded: list[GradedCriterion]


def most_calls(db: Connection, selection: Selection, criteria: Iterable[Criterion]) -> int:
    """One for each output and criterion, and two for a pair, which is asked in both orders."""
    outputs, pairs = (grades.count(db, grades.gradable(selection).where(*only)) for only in ((), grades.IS_PAIR))
    return sum(2 * pairs if each.kind == PAIR else outputs for each in criteria)


def grade(context: Context, asked: GradeRequest) -> Iterator[GradedCriterion]:
    """One criterion after another."""
    rubric = context.rubric(asked.rubric)
    criteria, store = rubric.criteria_named(asked.criterion), context.unsealed(asked.unseal, "grade")
    with store.read() as db:
        run = catalog.find_run(db, asked.run)
        selection = Selection(db, context.filter(asked.filter, run=run.name), counting=True)
        pairs = grades.count(db, grades.gradable(selection).where(*grades.IS_PAIR))
        asked_here = {held.criterion.id for held in catalog.criteria_of(db, run.id) if held.asked}
    if rubric.redact:
        with store.write() as db:
            redaction.extend(db, run.id, rubric.redact)
    # A rubric may have questions both for single outputs and for pairs, of which a run is asked just one sort.
    fitting = [each for each in criteria if (pairs if each.kind == PAIR else not pairs or each.id in asked_here)]
    announced = False
    for each in fitting or criteria:
        if isinstance(asked.grader, Path) and is_panel(asked.grader):
            from evaldocket.graders import panel

            yield panel.grade(context, asked.grader, each, run, selection, fresh=asked.fresh)
            continue
        judge = load_grader(asked.grader, each, context.python)
        context.warn(*(f"Warning: {text}" for text in judge.target.warnings))
        if not announced:
            with store.read() as db:
                most = at_most(most_calls(db, selection, fitting or criteria), judge.target.name)
            context.warn(f"Making {most}." + f" {KEPT}" * (not asked.fresh and not judge.is_opaque))
            announced = True
        on_start = partial(_announce, context, judge, selection.filter, asked.fresh)
        with judge.target, spending(context, judge.target):
            done = calls.grade(
                store, judge, run, selection, context.progress, context.stopping, fresh=asked.fresh, on_start=on_start
            )
        yield done
        context.warn(*_troubles(done, fresh=asked.fresh))


def _announce(context: Context, judge: Grader, chosen: Filter, fresh: bool, again: bool) -> None:
    context.warn(*calls.version_changes(context.store, judge))
    if again and not fresh:
        context.warn(
            f"Nothing tells whether {judge.name} has changed, so its grades are not taken from an earlier job. "
            "To keep them, give its file `files` or a `version`."
        )
    if again:  # Grading again until the figures please must leave a trace.
        with context.store.write() as db:
            journal.log(db, context.who, graders.REGRADED, judge.name, f"on {chosen}")


def _troubles(done: GradedCriterion, *, fresh: bool) -> Iterator[str]:
    for fault in done.errors:
        what = plural(fault.count, "error") if fault.answered else f"{plural(fault.count, 'call')} failed"
        yield f"{what}: {fault.kind}."
        if shown := fault.example:
            particulars = shown["reason"].removeprefix(fault.kind).lstrip(":. ")
            reply = f"it replied `{shown['reply']}`" + f" ({particulars})" * bool(particulars)
            said = reply if fault.answered else shown["reason"]
            yield f"  For example, on {shown['id']}: {one_line(said, 640)}"
        else:
            yield "  There is no example, as each is in the holdout."
    if done.unanswered:
        yield f"Run this again to retry the calls that failed.{' Their earlier grades stand.' * fresh}"
    if done.earlier_errors:
        again = Filter().plus("criterion", done.criterion).plus("grader", done.grader).plus("grade", "error")
        errors = plural(done.earlier_errors, "error")
        yield f"The earlier grades hold {errors}. To ask again: --fresh --filter {shlex.quote(str(again))}."
    if done.only_errors:
        yield f"{done.grader} gave no verdict on {done.criterion}, only errors."


def graded(done: GradedCriterion) -> str:
    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in done.verdicts.most_common())
    return f"{done.grader} on {done.criterion}: {tally or 'no new grade'}, in {plural(done.calls, 'call')}."
