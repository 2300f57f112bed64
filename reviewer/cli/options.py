"""Options that several commands share, and what they are turned into."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reviewer.cli.output import warn
from rubrics.errors import DocketError

if TYPE_CHECKING:
    from reviewer.campaign.targets import Target
    from rubrics.rubric import Rubric

DEFAULT_STORE = "evaldocket.db"

StoreOption = Annotated[str, Option("--store", envvar="EVALDOCKET_STORE", metavar="PATH_OR_URL", help="The store.")]
ReviewerOption = Annotated[
    str | None,
    Option("--as", envvar="EVALDOCKET_REVIEWER", metavar="NAME", help="Who reviews. Default: your login name."),
]
FilterOption = Annotated[
    str, Option("--filter", metavar="EXPR", show_default=False, help="Only the outputs that match.")
]
ReasonOption = Annotated[str, Option("--reason", metavar="TEXT", show_default=False, help="Why, for the log.")]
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
RunOption = Annotated[str | None, Option("--run", metavar="NAME", help="The run. Default: the newest.")]
ByOption = Annotated[list[str] | None, Option("--by", metavar="SLICE", help="Break down by this slice. Repeatable.")]


def reviewer_named(name: str | None) -> str:
    try:
        return getpass.getuser() if name is None else name
    except (KeyError, OSError) as error:
        raise DocketError("You have no login name here. Say who reviews with --as NAME.") from error


def rubric_at(path: Path, python: str | None) -> "Rubric":
    from rubrics.rubric import load_rubric

    rubric = load_rubric(path, python)
    warn(*(f"Warning: {warning}" for warning in rubric.warnings))
    return rubric


def target_at(path: Path, rubric: "Rubric", python: str | None) -> "Target":
    from reviewer.campaign.targets import load_target

    target = load_target(path, output_schema=rubric.output_schema, python=python)
    warn(*(f"Warning: {warning}" for warning in target.warnings))
    return target
