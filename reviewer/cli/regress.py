import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaldocket.cli.options import (
    DEFAULT_STORE,
    CriterionOption,
    JsonOption,
    JudgeOption,
    PythonOption,
    RubricOption,
    StoreOption,
    TargetOption,
    UnsealOption,
    judged_by,
    opened_store,
    rubric_at,
    target_at,
)
from evaldocket.cli.output import HOLD, print_json, say, warn
from evaldocket.rubrics.errors import DocketError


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
    from evaldocket.campaign.regress import FIXED, Regression, stored
    from evaldocket.campaign.regress import regress as run_all
    from evaldocket.desk.files import writing
    from evaldocket.formats.junit import TestCase, write_junit
    from evaldocket.views.lines import plural

    contract = rubric_at(rubric, python)
    if file:
        cases, sealed = Regression.read(file), 0
    else:
        with opened_store(store, unseal, "regress") as opened:
            cases, sealed = stored(opened)
    if sealed:
        warn(f"Leaving out {plural(sealed, 'regression')} in the holdout. To run all, give --unseal REASON.")
    if not cases:
        raise DocketError("There is no regression to run. Confirm a shrink first: `evaldocket review`, then S.")
    results, tests = [], []
    with target_at(target, contract, python) as system, judged_by(contract, grader, criterion, python) as checks:
        for result in run_all(cases, checks, system, trials):
            case, verdict = result.regression, result.verdict
            results.append(result)
            tests.append(
                TestCase(case.code, case.id, verdict * (result.status != FIXED), f"{case.explanation}\n{result.detail}")
            )
            if not json:
                say(f"{verdict:<30} {case.id}", *(f"    {line}" for line in (case.explanation, result.detail) if line))
    if junit:
        with writing(junit) as out:
            write_junit(f"{contract.name} regressions", tests, out)
    fixed = sum(result.status == FIXED for result in results)
    if json:
        print_json({"regressions": [result.to_json() for result in results], "sealed": sealed})
    else:
        say(f"{fixed} of {len(results)} fixed." + f" {sealed} more, in the holdout, did not run." * bool(sealed))
    if fixed < len(results):
        sys.exit(HOLD)
