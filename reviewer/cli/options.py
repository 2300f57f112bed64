"""Options that several commands share, and what they are turned into."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

from evaldocket.cli.output import Terminal, warn
from evaldocket.desk.identity import reviewer_named as reviewer_named
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError

if TYPE_CHECKING:
    from evaldocket.campaign.targets import Target
    from evaldocket.rubrics.contract.rubric import Rubric
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.engine.database import Store

DEFAULT_STORE = "evaldocket.db"


def run_names(ctx: Context) -> list[str]:
    """For the shell to complete."""
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import catalog

    with (
        suppress(DocketError, OSError),
        Store.open(ctx.params.get("store") or DEFAULT_STORE) as opened,
        opened.read() as db,
    ):
        return [run.name for run in catalog.list_runs(db)]
    return []


StoreOption = Annotated[str, Option("--store", envvar="EVALDOCKET_STORE", metavar="PATH_OR_URL", help="The store.")]
ReviewerOption = Annotated[
    str | None,
    Option("--as", envvar="EVALDOCKET_REVIEWER", metavar="NAME", help="Who reviews. Default: your login name."),
]
FilterOption = Annotated[
    str, Option("--filter", metavar="EXPR", show_default=False, help="Only the outputs that match.")
]
ReasonOption = Annotated[str, Option("--reason", metavar="TEXT", show_default=False, help="Why, for the log.")]
UnsealOption = Annotated[str | None, Option("--unseal", metavar="REASON", help="Include the holdout. This is logged.")]
CriterionOption = Annotated[str | None, Option("--criterion", metavar="NAME", help="Only this criterion.")]
JudgeOption = Annotated[
    Path | None, Option("--grader", metavar="FILE", help="Also follow a failed criterion, by this grader.")
]
JsonOption = Annotated[bool, Option("--json", help="Print one JSON value.")]
RubricOption = Annotated[Path, Option("--rubric", metavar="FILE", help="The rubric.")]
MaybeRubricOption = Annotated[Path | None, Option("--rubric", metavar="FILE", help="The rubric.")]
PythonOption = Annotated[
    str | None,
    Option("--python", metavar="PATH", help="The interpreter for your own code. Default: the active environment's."),
]
TargetOption = Annotated[Path, Option("--target", metavar="FILE", help="The target file.")]
MapOption = Annotated[
    list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="Feed a field from a column. Repeatable.")
]
EncodingOption = Annotated[str, Option("--encoding", metavar="LABEL", help="For a file with no byte-order mark.")]
RunOption = Annotated[
    str | None, Option("--run", metavar="NAME", help="The run. Default: the newest.", autocompletion=run_names)
]
ByOption = Annotated[list[str] | None, Option("--by", metavar="SLICE", help="Break down by this slice. Repeatable.")]


def desk_at(store: str, reviewer: str | None = None, python: str | None = None) -> Desk:
    return Desk(store, Terminal(), reviewer=reviewer, python=python)


def opened_store(location: str, unseal: str | None, command: str, reviewer: str | None = None) -> "Store":
    from evaldocket.store.engine.database import Store
    from evaldocket.store.groups import splits

    if unseal is not None and not unseal.strip():
        raise DocketError('Say why the holdout is read, as in --unseal "final check of judge-3".')
    store = Store.open(location)
    return splits.unseal(store, reviewer_named(reviewer), command, unseal) if unseal else store


def filter_in(store: "Store", text: str) -> "Filter":
    from evaldocket.rubrics.filters import Filter
    from evaldocket.store.groups.slicing import unknown_values

    chosen = Filter.parse(text)
    with store.read() as db:
        warn(*unknown_values(db, chosen))
    return chosen


def rubric_at(path: Path, python: str | None) -> "Rubric":
    from evaldocket.rubrics.contract.rubric import load_rubric

    rubric = load_rubric(path, python)
    warn(*(f"Warning: {warning}" for warning in rubric.warnings))
    return rubric


@contextmanager
def judged_by(rubric: "Rubric", grader: Path | None, criterion: str | None, python: str | None) -> Iterator["Rubric"]:
    if grader is None:
        yield rubric
        return
    from evaldocket.campaign.grading.as_property import Judged
    from evaldocket.campaign.grading.grader import load_grader

    asked, *others = rubric.criteria_named(criterion)
    if others:
        raise DocketError(f"{rubric.path} has several criteria. Name one with --criterion.")
    judge = load_grader(grader, asked, python)
    with judge.target:
        warn(f"Each reply is also graded by {judge.name}, which is one more call.")
        yield Judged(rubric, judge)


def target_at(path: Path, rubric: "Rubric", python: str | None) -> "Target":
    from evaldocket.campaign.targets import load_target

    target = load_target(path, output_schema=rubric.output_schema, python=python)
    warn(*(f"Warning: {warning}" for warning in target.warnings))
    return target
