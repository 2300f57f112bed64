"""How a parameter of a Docket method becomes a command-line flag, and the flags that several commands share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Annotated, Any, Literal, TypeAlias


@dataclass(frozen=True)
class Flag:
    """Annotates a parameter. One that comes before the `*` is an argument; one with no Flag is for Python only."""

    help: str
    metavar: str | None = None
    spelled: tuple[str, ...] = ()  # Where it is not the parameter's name.
    low: float | None = None
    high: float | None = None
    envvar: str | None = None
    names_a_run: bool = False  # The shell completes it from the store.
    absent: object = None  # What the command line passes when it is left out, if not the parameter's default.


PathName: TypeAlias = str | PathLike[str]
Names: TypeAlias = str | Iterable[str] | None  # One name does for a list of one.
TargetLike: TypeAlias = PathName | Callable[[Any], object]  # A target's file, or a function to call in this process.

DEFAULT_STORE = "evaldocket.db"

Store = Annotated[str, Flag("The store.", "PATH_OR_URL", envvar="EVALDOCKET_STORE")]
Json = Annotated[bool, Flag("Print one JSON value.")]
Reviewer = Annotated[
    str | None, Flag("Who reviews. Default: your login name.", "NAME", ("--as",), envvar="EVALDOCKET_REVIEWER")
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
Encoding = Annotated[str, Flag("For a file with no byte-order mark.", "LABEL")]
Reason = Annotated[str, Flag("Why, for the log.", "TEXT")]
Unseal = Annotated[str | None, Flag("Include the holdout. This is logged.", "REASON")]
Yes = Annotated[bool, Flag("Do not ask.")]
Scenario = Annotated[
    Literal["refund", "agent", "rag"], Flag("JSON outputs, an agent's traces, or answers from passages.")
]
DemoFiles = Annotated[PathName | None, Flag("Also copy its rubric, target and grader there.", "FOLDER")]
