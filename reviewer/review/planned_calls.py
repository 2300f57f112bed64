"""The most calls that a job could make, from the store and the YAML files alone. None of the user's code runs."""

import shlex
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path

from evaldocket.context import Context
from evaldocket.flags import MOST_TRIALS
from evaldocket.graders import grade
from evaldocket.graders.grader import is_panel
from evaldocket.importer.attachments import Attachments
from evaldocket.rubrics.criteria import name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import as_text, at
from evaldocket.rubrics.wording import plural
from evaldocket.runner.run import ONE_SOURCE, from_file, reading
from evaldocket.runner.spending import at_most
from evaldocket.runner.targets.config import variants_in
from evaldocket.shrink import regress, review, shrinker
from evaldocket.store import catalog
from evaldocket.store.queries.selection import Selection

Flags = Mapping[str, str]  # By parameter, as typed into a form. One that is not given is empty.


def planned_calls(context: Context, command: str, given: Flags) -> str:
    """A sentence or two. Raises `DocketError` where the flags do not let the calls be counted."""
    try:
        said = JOBS[command](context, given)
    except OSError as error:
        raise DocketError(f"{error.filename}: {error.strerror}.") from error
    if given.get("unseal") and command != "shrink":
        said += " Those for the holdout come on top: counting them would be a look at it."
    return said


def _run(context: Context, given: Flags) -> str:
    if sum(bool(given[name]) for name in ("generate", "inputs", "from_run")) != 1:
        raise DocketError(ONE_SOURCE)
    if given["inputs"]:
        attach, folder = shlex.split(given.get("attach", "")), given.get("files_from")
        options = reading(tuple(shlex.split(given["map"])), given["encoding"] or "utf-8", attach)
        with closing(Attachments(options, None, None, attach)) as attached:
            source = from_file(Path(given["inputs"]), options, attached, Path(folder) if folder else None)
            inputs = sum(1 for _ in source.requests())
    elif not (inputs := _number(given, "generate") or _number(given, "mutate") or 0):
        with context.store.read() as db:
            inputs = Selection(db, context.filter(given["filter"], run=given["from_run"]), counting=True).count(db)
    calls = inputs * (_number(given, "repeat") or 1) * len(variants_in(Path(given["target"])))
    gold = f", and {at_most(inputs, _name(given['reference']))}" if given["reference"] else ""
    return f"Makes {at_most(calls, _name(given['target']))}{gold}."


def _grade(context: Context, given: Flags) -> str:
    if is_panel(Path(given["grader"])):
        return "Makes no call: a panel weighs stored grades."
    with context.store.read() as db:
        run = catalog.find_run(db, given["run"] or None)
        selection = Selection(db, context.filter(given["filter"], run=run.name), counting=True)
        criteria = [each.criterion for each in catalog.criteria_of(db, run.id) if each.current]
        named = [each for each in criteria if name_key(each.id) == name_key(given["criterion"])]
        calls = grade.most_calls(db, selection, named or criteria)
    return f"Makes {at_most(calls, _name(given['grader']))}." + f" {grade.KEPT}" * (not given["fresh"])


def _shrink(context: Context, given: Flags) -> str:
    if (calls := _number(given, "budget")) is None:
        how = {name: bool(given[name]) for name in ("grader", "reference")}
        calls = shrinker.default_budget(
            context.store, given["run"] or None, given["case"] or None, _number(given, "per_code"), **how
        )
        if given["unseal"]:
            raise DocketError(
                "With --unseal, give --budget too: counting the holdout's failures would be a look at it."
            )
    names = [_name(given[each]) for each in ("target", "reference") if given[each]]
    return f"Makes {at_most(calls, *names)}. --budget sets that.{_graded(given)}"


def _regress(context: Context, given: Flags) -> str:
    cases, sealed = (
        (regress.Regression.read(Path(given["file"])), 0) if given["file"] else regress.stored(context.store)
    )
    if not (cases or (sealed and given["unseal"])):
        raise DocketError(f"There is no regression to run. {review.HOW_TO_GET_SOME}")
    calls = regress.most_calls(cases, _number(given, "trials") or MOST_TRIALS)
    return f"Makes {at_most(calls, _name(given['target']))}, for {plural(len(cases), 'regression')}.{_graded(given)}"


JOBS: dict[str, Callable[[Context, Flags], str]] = {
    "run": _run,
    "grade": _grade,
    "shrink": _shrink,
    "regress": _regress,
}


def _graded(given: Flags) -> str:
    return f" Each reply is also graded by {_name(given['grader'])}, in one more call." if given["grader"] else ""


def _name(file: str) -> str:
    first, *others = variants_in(Path(file))
    if others:
        return f"the {len(others) + 1} variants of {file}"
    content = first.file.content
    said = (at(content, path) for path in (["openai", "model"], ["anthropic", "model"], ["model"]))
    model = next((each for each in said if isinstance(each, str)), "")
    name = content.get("name") if isinstance(content, dict) else None
    return as_text(name or file) + f" ({model})" * bool(model)


def _number(given: Flags, name: str) -> int | None:
    if given[name] and not (given[name].isdecimal() and len(given[name]) < 10):
        raise DocketError(f'--{name.replace("_", "-")} is "{given[name]}". Give a whole number.')
    return int(given[name]) if given[name] else None
