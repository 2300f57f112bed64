import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    FilterOption,
    JsonOption,
    PythonOption,
    RubricOption,
    RunOption,
    StoreOption,
    UnsealOption,
    filter_in,
    opened_store,
    reviewer_named,
    rubric_at,
)
from evaldocket.cli.output import ESCALATE, print_json, progress_bar, say, warn, warn_of_stopping

if TYPE_CHECKING:
    from evaldocket.campaign.grading.marking import Graded


def grade(
    rubric: RubricOption,
    grader: Annotated[Path, Option(metavar="FILE", help="The grader's target file.")],
    run: RunOption = None,
    criterion: CriterionOption = None,
    filter: FilterOption = "",
    fresh: Annotated[bool, Option("--fresh", help="Bypass the cache, and replace this version's grades.")] = False,
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Have a grader answer the rubric's criteria on a run, one criterion a call. The same command resumes."""
    from evaldocket.campaign.grading import marking
    from evaldocket.campaign.grading.grader import load_grader
    from evaldocket.store.engine import journal
    from evaldocket.store.groups import catalog, graders
    from evaldocket.store.queries.selection import Selection

    criteria, results = rubric_at(rubric, python).criteria_named(criterion), []
    with opened_store(store, unseal, "grade") as opened:
        with opened.read() as db:
            chosen = catalog.find_run(db, run)
            selection = Selection(db, filter_in(opened, filter).plus("run", chosen.name), counting=True)
        for each in criteria:
            judge = load_grader(grader, each, python)
            warn(*(f"Warning: {text}" for text in judge.target.warnings), *marking.version_changes(opened, judge))
            if fresh:  # Grading again until the figures please must leave a trace.
                with opened.write() as db:
                    who = reviewer_named(os.environ.get("EVALDOCKET_REVIEWER"))
                    journal.log(db, who, graders.REGRADED, judge.name, f"on {selection.filter}")
            with judge.target, progress_bar() as progress:
                done = marking.grade(opened, judge, chosen, selection, progress, warn_of_stopping, fresh=fresh)
            results.append(done)
            if not json:
                _tell(done)
            _explain(done, fresh=fresh)
    if json:
        print_json({"graded": [done.to_json() for done in results]})
    if any(done.only_errors for done in results):
        sys.exit(ESCALATE)


def _tell(done: "Graded") -> None:
    from evaldocket.views.lines import plural

    tally = ", ".join(f"{count:,} {verdict}" for verdict, count in done.verdicts.most_common())
    say(f"{done.grader} on {done.criterion}: {tally or 'no new grade'}, in {plural(done.calls, 'call')}.")


def _explain(done: "Graded", *, fresh: bool) -> None:
    from evaldocket.rubrics.filters import Filter
    from evaldocket.rubrics.inert import one_line
    from evaldocket.views.lines import plural

    for fault in done.errors:
        what = plural(fault.count, "error") if fault.answered else f"{plural(fault.count, 'call')} failed"
        warn(f"{what}: {fault.kind}.")
        if shown := fault.example:
            particulars = shown["reason"].removeprefix(fault.kind).lstrip(":. ")
            reply = f"it replied `{shown['reply']}`" + f" ({particulars})" * bool(particulars)
            said = reply if fault.answered else shown["reason"]
            warn(f"  For example, on {shown['id']}: {one_line(said, 640)}")
        else:
            warn("  There is no example, as each is in the holdout.")
    if done.unanswered:
        warn(f"Run this again to retry the calls that failed.{' Their earlier grades stand.' * fresh}")
    if done.earlier_errors:
        again = Filter().plus("criterion", done.criterion).plus("grader", done.grader).plus("grade", "error")
        errors = plural(done.earlier_errors, "error")
        warn(f"The earlier grades hold {errors}. To ask again: --fresh --filter {shlex.quote(str(again))}.")
    if done.only_errors:
        warn(f"{done.grader} gave no verdict on {done.criterion}, only errors.")
