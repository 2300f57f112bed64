"""Commands that call a model."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    EncodingOption,
    FilterOption,
    JsonOption,
    JudgeOption,
    MapOption,
    PythonOption,
    RubricOption,
    RunOption,
    StoreOption,
    TargetOption,
    UnsealOption,
    desk_at,
    run_names,
)
from evaldocket.cli.output import ESCALATE, HOLD, print_json, say, show
from evaldocket.rubrics.wording import plural
from evaldocket.views import outcomes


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
    from evaldocket.campaign.grading import commissioning

    asked, results = (
        commissioning.GradeRequest(
            rubric=rubric, grader=grader, run=run, criterion=criterion, filter=filter, fresh=fresh, unseal=unseal
        ),
        [],
    )
    with desk_at(store, python=python) as desk:
        for done in commissioning.grade(desk, asked):
            results.append(done)
            if not json:
                say(outcomes.graded(done))
    if json:
        print_json({"graded": [done.to_json() for done in results]})
    if any(done.only_errors for done in results):
        sys.exit(ESCALATE)


def improve(
    rubric: RubricOption,
    grader: Annotated[Path, Option(metavar="FILE", help="The grader's target file.")],
    budget: Annotated[int, Option(metavar="CALLS", min=1, help="The most calls in all, of the grader and the writer.")],
    out: Annotated[Path, Option(metavar="FILE", help="The new grader file.")],
    writer: Annotated[
        Path | None,
        Option("--with", metavar="TARGET", help="The model that rewrites guidance. Default: examples only."),
    ] = None,
    criterion: CriterionOption = None,
    filter: FilterOption = "",
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Make a better grader from its mistakes on train, chosen on dev. The holdout is not touched."""
    from evaldocket.campaign.improving import improver
    from evaldocket.views.improvement import draw_improved

    asked = improver.ImproveRequest(
        rubric=rubric, grader=grader, writer=writer, budget=budget, out=out, criterion=criterion, filter=filter
    )
    with desk_at(store, python=python) as desk:
        show(improver.improve(desk, asked), draw_improved, json=json)


def run(
    rubric: RubricOption,
    target: TargetOption,
    run: Annotated[str, Option(metavar="NAME", help="The run's name. The same command resumes it.")],
    generate: Annotated[int | None, Option(metavar="N", min=1, max=100_000, help="Generate this many inputs.")] = None,
    invalid: Annotated[float, Option(metavar="SHARE", min=0, max=1, help="Of those, invalid on purpose.")] = 0.1,
    seed: Annotated[int, Option(metavar="S", help="For --generate and --mutate. Default: 0.")] = 0,
    inputs: Annotated[Path | None, Option(metavar="FILE", help="Take the inputs from records without output.")] = None,
    map: MapOption = None,
    encoding: EncodingOption = "utf-8",
    from_run: Annotated[
        str | None, Option(metavar="NAME", help="Take the inputs of an earlier run.", autocompletion=run_names)
    ] = None,
    mutate: Annotated[
        int | None, Option(metavar="N", min=1, max=100_000, help="With --from-run, make this many variants.")
    ] = None,
    filter: FilterOption = "",
    repeat: Annotated[int, Option(metavar="K", min=1, max=1000, help="Calls for each input.")] = 1,
    sealed: Annotated[bool, Option("--sealed", help="Put the whole run into the holdout.")] = False,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Call a target on generated or given inputs, and check and store what it answers. Each variant is a run."""
    from evaldocket.campaign import launching
    from evaldocket.views.ran import draw_ran

    asked = launching.RunRequest(
        rubric=rubric,
        target=target,
        run=run,
        generate=generate,
        invalid=invalid,
        seed=seed,
        inputs=inputs,
        map=tuple(map or ()),
        encoding=encoding,
        from_run=from_run,
        mutate=mutate,
        filter=filter,
        repeat=repeat,
        sealed=sealed,
    )
    with desk_at(store, python=python) as desk:
        ran = launching.run(desk, asked)
    show(ran, draw_ran, json=json)
    if ran.unanswered:
        sys.exit(ESCALATE)


def coverage(
    run: RunOption = None, filter: FilterOption = "", store: StoreOption = DEFAULT_STORE, json: JsonOption = False
) -> None:
    """Say which kinds of input a run reached, and which it never did."""
    from evaldocket.campaign.coverage import coverage as measure
    from evaldocket.views.coverage import draw_coverage

    with desk_at(store) as desk:
        show(measure(desk.store, run, desk.filter(filter)), draw_coverage, json=json)


def shrink(
    rubric: RubricOption,
    target: TargetOption,
    run: RunOption = None,
    case: Annotated[str | None, Option(metavar="ID", help="Shrink only this case.")] = None,
    pin: Annotated[list[str] | None, Option(metavar="POINTER", help="Keep this part of the input. Repeatable.")] = None,
    budget: Annotated[int | None, Option(metavar="CALLS", min=1, help="Calls in all. Default: 400 a code.")] = None,
    per_code: Annotated[
        int | None, Option(metavar="N", min=1, help="Failures to take of each code. Default: until all are explained.")
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="TARGET", help="It gives the gold, so a wrong value can shrink.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Make every call anew, whatever the cache holds.")] = False,
    grader: JudgeOption = None,
    criterion: CriterionOption = None,
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Replay a run's failures, cut each down to the smallest input that shows it, and say what causes it."""
    from evaldocket.campaign.shrinking import shrinker

    asked = shrinker.ShrinkRequest(
        rubric=rubric,
        target=target,
        run=run,
        case=case,
        pin=tuple(pin or ()),
        budget=budget,
        per_code=per_code,
        reference=reference,
        fresh=fresh,
        grader=grader,
        criterion=criterion,
        unseal=unseal,
    )
    with desk_at(store, python=python) as desk:
        found = shrinker.shrink(desk, asked, lambda each: None if json else say(*outcomes.shrunk_lines(each)))
    if json:
        print_json(found.to_json())
    elif found.done:
        onward = shlex.join(["evaldocket", "review", "--rubric", str(rubric), "--target", str(target)])
        offered = any(shrunk.replayed[0] or not shrunk.replayed[1] for shrunk in found.done)
        spent = plural(sum(shrunk.calls for shrunk in found.done), "call")
        say(*outcomes.cause_lines(found.ledger))
        say(f"{spent} spent." + f" To confirm: `{onward}`, then S." * offered)


def regress(
    rubric: RubricOption,
    target: TargetOption,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="From `export regressions`. Default: the store's.")
    ] = None,
    trials: Annotated[int, Option(metavar="N", min=1, help="The most trials for one case.")] = 100,
    junit: Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    grader: JudgeOption = None,
    criterion: CriterionOption = None,
    unseal: UnsealOption = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
    json: JsonOption = False,
) -> None:
    """Run confirmed regressions against a target. Exits 3 unless all are fixed, with no new failure."""
    from evaldocket.campaign.retesting import RegressRequest, retest

    asked = RegressRequest(
        rubric=rubric,
        target=target,
        file=file,
        trials=trials,
        junit=junit,
        grader=grader,
        criterion=criterion,
        unseal=unseal,
    )
    with desk_at(store, python=python) as desk:
        done = retest(desk, asked, lambda each: None if json else say(*outcomes.regression_lines(each)))
    print_json(done.to_json()) if json else say(outcomes.retested(done))
    if done.fixed < len(done.results):
        sys.exit(HOLD)
