"""Options that several commands share, and what they are turned into."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Context, Option

from evaldocket.cli.output import Terminal
from evaldocket.desk.setting import DEFAULT_STORE as DEFAULT_STORE
from evaldocket.desk.setting import Desk
from evaldocket.rubrics.errors import DocketError


def run_names(ctx: Context) -> list[str]:
    """For the shell to complete."""
    from evaldocket.keeping import holdings

    with suppress(DocketError, OSError), Desk(ctx.params.get("store") or DEFAULT_STORE) as desk:
        return holdings.run_names(desk)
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
TargetOption = Annotated[Path, Option("--target", metavar="FILE", help="The target file, or FILE:VARIANT.")]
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
