"""How a parameter of a Docket method becomes a command-line flag, and the flags that several commands share."""

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, Union, get_args, get_origin


@dataclass(frozen=True)
class Flag:
    """Annotates a parameter. One that comes before the `*` is an argument; one with no Flag is for Python only."""

    help: str
    metavar: str | None = None
    spelled: str | None = None  # Where it is not the parameter's name.
    low: float | None = None
    high: float | None = None
    envvar: str | None = None
    names_a_run: bool = False  # The shell completes it from the store.
    absent: object = None  # What the command line passes when it is left out, if not the parameter's default.


class Option(NamedTuple):
    """A parameter that has a Flag, as it is typed at a command line or into a form."""

    parameter: Parameter

    @property
    def name(self) -> str:
        return self.parameter.name

    @property
    def flag(self) -> Flag:
        flag: Flag = self.parameter.annotation.__metadata__[0]
        return flag

    @property
    def spelled(self) -> str | None:
        """None for an argument."""
        named = self.parameter.kind is Parameter.KEYWORD_ONLY
        return self.flag.spelled or (f"--{self.name.replace('_', '-')}" if named else None)

    @property
    def required(self) -> bool:
        return self.parameter.default is Parameter.empty

    @property
    def kind(self) -> Any:
        """Of the types that Python may pass, the one that can be typed: a list of words, a path, or else the first."""
        kind = get_args(self.parameter.annotation)[0]
        kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        origins = [get_origin(each) for each in kinds]
        if self.parameter.kind is Parameter.VAR_POSITIONAL or Iterable in origins:
            return list[str]
        return Path if PathLike in origins else kinds[0]

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind) if get_origin(self.kind) is Literal else ()


def options_of(function: Callable[..., Any]) -> list[Option]:
    return [
        Option(each) for each in signature(function).parameters.values() if get_origin(each.annotation) is Annotated
    ]


PathName: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Iterable[str] | None  # One name does for a list of one.
TargetLike: TypeAlias = PathName | Callable[[Any], object]  # A target's file, or a function to call in this process.

DEFAULT_STORE = "evaldocket.db"
MOST_TRIALS = 100  # Of one regression, by default.


def review_command(filter: str, store: str | None, screen: str = "cases") -> str:
    """What to type to open these cases."""
    # A URL is left to EVALDOCKET_STORE: without its password it would not work, and with it, it must not be printed.
    named = ["--store", store] if store and store != DEFAULT_STORE and "://" not in store else []
    return shlex.join(["evaldocket", "review", *named, "--screen", screen, "--filter", filter])


Store = Annotated[str, Flag("The store.", "PATH_OR_URL", envvar="EVALDOCKET_STORE")]
Json = Annotated[bool, Flag("Print one JSON value.")]
Reviewer = Annotated[
    str | None,
    Flag(
        "Who reviews. Default: the name that you gave the app, or your login name.",
        "NAME",
        "--as",
        envvar="EVALDOCKET_REVIEWER",
    ),
]
Python = Annotated[str | None, Flag("The interpreter for your own code. Default: the active environment's.", "PATH")]
Filter = Annotated[str, Flag("Only the outputs that match.", "EXPR")]
Run = Annotated[str | None, Flag("The run. Default: the newest.", "NAME", names_a_run=True)]
NamedRun = Annotated[str, Flag("The run.", "NAME", names_a_run=True)]
By = Annotated[Names, Flag("Break down by this slice. Repeatable.", "SLICE")]
Criterion = Annotated[str | None, Flag("Only this criterion.", "NAME")]
GraderName = Annotated[str | None, Flag("Only this grader.", "NAME")]
Rubric = Annotated[PathName, Flag("The rubric.", "FILE")]
MaybeRubric = Annotated[PathName | None, Flag("The rubric.", "FILE")]
Target = Annotated[TargetLike, Flag("The target file, or FILE:VARIANT.", "FILE")]
AlsoGrader = Annotated[TargetLike | None, Flag("Also follow a failed criterion, by this grader.", "FILE")]
Map = Annotated[Names | dict[str, str], Flag("Feed a field from a column. Repeatable.", "FIELD=COLUMN")]
Redact = Annotated[Names, Flag("Replace email, phone, card, iban, ip, secret or re:PATTERN. Repeatable.", "KIND")]
Attach = Annotated[Names, Flag("This column holds the paths of images or PDFs. Repeatable.", "COLUMN")]
Cluster = Annotated[
    str | Any | None, Flag("Check on the Dask cluster with this scheduler.", "ADDRESS")
]  # Or an executor.
FilesFrom = Annotated[
    PathName | None, Flag("Where attachments lie. Default: beside the file that names them.", "FOLDER")
]
Encoding = Annotated[str, Flag("For a file with no byte-order mark.", "LABEL")]
Reason = Annotated[str, Flag("Why, for the log.", "TEXT")]
Unseal = Annotated[str | None, Flag("Include the holdout. This is logged.", "REASON")]
Yes = Annotated[bool, Flag("Do not ask.")]
Scenario = Annotated[
    Literal["refund", "agent", "rag", "watch", "invoices"],
    Flag("JSON outputs, an agent's traces, answers from passages, a month with an alert, or scans and PDFs."),
]
DemoFiles = Annotated[PathName | None, Flag("Also copy its rubric, target and grader there.", "FOLDER")]
