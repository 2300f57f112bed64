from pathlib import Path
from typing import Annotated

from typer import Option

from reviewer.cli.options import (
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
    rubric_at,
)
from reviewer.cli.output import print_json, progress_bar, say, warn, warn_of_stopping


def grade(
    rubric: RubricOption,
    grader: Annotated[Path, Option(metavar="FILE", help="The grader's target file.")],
    run: RunOption = None,
    criterion: CriterionOption = None,
    filter: FilterOption = "",
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Have a grader answer the rubric's criteria on a run, one criterion a call. The same command resumes."""
    from reviewer.campaign.grading import running
    from reviewer.campaign.grading.grader import load_grader
    from reviewer.views.lines import plural
    from store import catalog, splits
    from store.selection import Selection

    criteria, results = rubric_at(rubric, python).criteria_named(criterion), []
    with opened_store(store, unseal, "grade") as opened:
        with opened.read() as db:
            chosen = catalog.find_run(db, run)
            selection = Selection(db, filter_in(opened, filter).plus("run", chosen.name), counting=True)
            may_quote_holdout = splits.any_sealed(db) and not unseal
        for each in criteria:
            judge = load_grader(grader, each, python)
            with judge.target, progress_bar() as progress:
                results.append(done := running.grade(opened, judge, chosen, selection, progress, warn_of_stopping))
            if done.unanswered:
                why = done.first_error.partition(":")[0] if may_quote_holdout else done.first_error
                warn(f"{plural(done.unanswered, 'call')} failed; run this again to retry. The first: {why}")
            if not json:
                tally = ", ".join(f"{count:,} {verdict}" for verdict, count in done.verdicts.most_common())
                say(f"{done.grader} on {done.criterion}: {tally or 'no new grade'}, in {plural(done.calls, 'call')}.")
    if json:
        print_json(
            {"graded": [{key: value for key, value in vars(done).items() if key != "first_error"} for done in results]}
        )
