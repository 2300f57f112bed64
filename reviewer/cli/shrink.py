import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    JsonOption,
    JudgeOption,
    PythonOption,
    RubricOption,
    RunOption,
    StoreOption,
    TargetOption,
    UnsealOption,
    judged_by,
    opened_store,
    rubric_at,
    target_at,
)
from evaldocket.cli.output import print_json, progress_bar, say, warn

if TYPE_CHECKING:
    from evaldocket.campaign.shrinking.budgeting import Shrunk


def shrink(
    rubric: RubricOption,
    target: TargetOption,
    run: RunOption = None,
    case: Annotated[str | None, Option(metavar="ID", help="Shrink only this case.")] = None,
    pin: Annotated[list[str] | None, Option(metavar="POINTER", help="Keep this part of the input. Repeatable.")] = None,
    budget: Annotated[int | None, Option(metavar="CALLS", min=1, help="Calls in all. Default: 200 a failure.")] = None,
    per_code: Annotated[int, Option(metavar="N", min=1, help="Failures to take of each code.")] = 2,
    fresh: Annotated[bool, Option("--fresh", help="Make every call anew, whatever the cache holds.")] = False,
    grader: JudgeOption = None,
    criterion: CriterionOption = None,
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Replay a run's failures, and cut each down to the smallest input that still shows it."""
    from evaldocket.campaign.shrinking.budgeting import choose, passed_over, shrink_all, target_changes
    from evaldocket.campaign.shrinking.session import BUDGET, Session, Workshop
    from evaldocket.store.trials import cache
    from evaldocket.views.lines import plural

    contract = rubric_at(rubric, python)
    with (
        opened_store(store, unseal, "shrink") as opened,
        target_at(target, contract, python) as system,
        judged_by(contract, grader, criterion, python) as checks,
    ):
        with opened.read() as db:
            workshop = Workshop(opened, checks, system, cache.last_id(db) if fresh else None)
        jobs = choose(workshop, run, case, per_code)
        if not (case or grader):
            warn(*passed_over(workshop, run))
        most = budget or BUDGET * len(jobs)
        if jobs:
            warn(*target_changes(workshop, run))
            warn(f"Shrinking {plural(len(jobs), 'failure')} with at most {plural(most, 'call')} to {system.name}.")
        else:
            warn("Nothing was shrunk: the run has no finding that can be, dismissed and sealed ones aside.")
        done = []
        with progress_bar() as progress:

            def show(session: Session) -> None:
                progress(f"{session.failure} in {session.record.id}", session.calls, session.budget)

            for shrunk in shrink_all(workshop, jobs, most, pin or [], show):
                done.append(shrunk)
                if not json:
                    _tell(shrunk)
    if left := len(jobs) - len(done):
        again = "Without --fresh, the" if fresh else "The"
        warn(f"The budget is spent, with {plural(left, 'failure')} left. {again} same command goes on from here.")
    if json:
        print_json({"shrinks": [shrunk.to_json() for shrunk in done], "left": left})
    elif done:
        onward = shlex.join(["evaldocket", "review", "--rubric", str(rubric), "--target", str(target)])
        offered = any(shrunk.replayed[0] or not shrunk.replayed[1] for shrunk in done)
        spent = plural(sum(shrunk.calls for shrunk in done), "call")
        say(f"{spent} spent." + f" To confirm: `{onward}`, then S." * offered)


def _tell(shrunk: "Shrunk") -> None:
    from evaldocket.rubrics.values import dumps, pack
    from evaldocket.rubrics.wording import clipped

    job, (hits, trials) = shrunk.job, shrunk.replayed
    say(f"{job.failure} in {job.record.id}")
    if shrunk.in_domain is False:
        say(f"  Not shrunk, as it is outside the domain: {shrunk.objection}")
    elif not hits and shrunk.unchecked:
        stops = ", ".join(dict.fromkeys(shrunk.unchecked))
        say(f"  Not checked: {len(shrunk.unchecked)} of {trials} replies never reached the check, because of {stops}.")
    elif not hits and trials >= 5:
        say(f"  Not reproduced in {trials} calls.")
    elif not hits:
        say(f"  Not seen in {trials}; {'the budget allowed no more' if shrunk.exhausted else 'then the calls failed'}.")
    else:
        for name, value, limit in (("before", job.record.input, 400), ("after", shrunk.shrunk, 2000)):
            say(f"  {name:<6} {len(pack(value)):>6,} B  {clipped(dumps(value), limit)}")
        domain = shrunk.objection or ("in the domain" if shrunk.in_domain else "domain not declared")
        tallies = f"replayed {hits} of {trials}; the result reproduces {shrunk.reproduced[0]} of {shrunk.reproduced[1]}"
        say(f"  {shrunk.calls} calls; {tallies}; {domain}." + " The budget ended it early." * shrunk.exhausted)
    say(*(f"  A different failure turned up. Shrink it with --case '{name}'." for name in shrunk.met), "")
