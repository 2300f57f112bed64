"""Refusing to set side by side what was measured in different ways."""

import shlex
from collections.abc import Sequence

from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.contract.policy import check_differences
from evaldocket.rubrics.errors import DocketError
from evaldocket.scoring.pass_rates import Judged
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups import catalog, facts
from evaldocket.store.groups.catalog import Run


def refuse_other_checks(db: Connection, runs: Sequence[Run]) -> None:
    newest = max(runs, key=lambda run: (run.rubric_id is not None, run.id))
    for run in runs:
        if run.rubric_id is None and newest.rubric_id:
            raise _refused(newest, run, f'only "{newest.name}" was checked')
        if run.checks_digest != newest.checks_digest:
            differing = check_differences(*(catalog.rubric_description(db, each.id) for each in (run, newest)))
            raise _refused(newest, run, f"their checks differ in {', '.join(differing)}")
    ours = facts.files_of(db, newest.id)
    for run in runs if ours else ():
        if edited := sorted(name for name, was in facts.files_of(db, run.id).items() if ours.get(name, was) != was):
            raise _refused(newest, run, f"their checks read {', '.join(edited[:5])}, which changed between them")


def refuse_other_criteria(db: Connection, runs: Sequence[Run]) -> None:
    def written(run: Run) -> dict[str, str]:
        asked = (held.criterion for held in catalog.criteria_of(db, run.id) if held.asked and held.criterion.question)
        return {name_key(criterion.id): criterion.version for criterion in asked}

    newest = max(runs, key=lambda run: run.id)
    for run in runs:
        ours, theirs = written(newest), written(run)
        if differing := [name for name in ours | theirs if ours.get(name) != theirs.get(name)]:
            raise _refused(
                newest, run, f"they were not asked the same question as the criterion {', '.join(differing)}"
            )


def refuse_other_graders(sides: Sequence[tuple[Run, list[Judged]]]) -> None:
    *others, (newest, ours) = sides
    graders = {name_key(each.criterion.id): each.graders.keys() for each in ours}
    for run, theirs in others:
        for each in theirs:
            if each.graders and (named := graders.get(name_key(each.criterion.id))) and not named & each.graders.keys():
                raise DocketError(
                    f'"{each.criterion.id}" was graded by {", ".join(each.graders)} in "{run.name}", but by '
                    f'{", ".join(named)} in "{newest.name}", so they cannot be compared. '
                    "Grade either with the other's version, as in "
                    f"`evaldocket grade --rubric FILE --grader FILE --run {shlex.quote(run.name)}`."
                )


def _refused(newest: Run, other: Run, why: str) -> DocketError:
    return DocketError(
        f'The runs "{other.name}" and "{newest.name}" cannot be compared: {why}. Give "{other.name}" the other\'s '
        f"rubric: `evaldocket recheck --rubric FILE --run {shlex.quote(other.name)}`."
    )
