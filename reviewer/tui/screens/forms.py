"""Forms that start a job. Their fields are the flags of its Docket method, and they show the equal command."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult

from evaldocket.docket import COMMANDS, ESCALATE, HOLD
from evaldocket.flags import Option, options_of
from evaldocket.formats import columns
from evaldocket.formats.fields import field_named
from evaldocket.formats.source import ReadOptions
from evaldocket.review.planned_calls import JOBS, planned_calls
from evaldocket.rubrics.criteria import fold, is_missing
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.sanitize import one_line
from evaldocket.text import Line, clip, fit, wrap
from evaldocket.tui.jobs import Job
from evaldocket.tui.screens.base import BaseScreen, Choice, Done, Picker
from evaldocket.tui.widgets import Lines, Rows

_NAME_WIDTH, _VALUE_WIDTH = 18, 24
_CALLS = ("run", "grade", "shrink", "regress", "improve")


class Field(NamedTuple):
    name: str
    value: str
    about: str
    chosen: Callable[[], Done]
    role: str = "plain"


class FormScreen(BaseScreen):
    """A command's flags, one to a row, under a row that starts it."""

    FOOTER = ("open", "down", "close")
    HINTS = {"open": "change, or start", "close": "cancel"}
    ABOUT = "Each row is a flag of the command that is shown below. The job runs in the background, while you go on."

    def __init__(self, command: str, given: dict[str, str], last: Job | None = None) -> None:
        """After the `last` job has failed or was stopped, its form comes back as it was filled in."""
        super().__init__()
        self.command = command
        self.options = [each for each in options_of(COMMANDS[command].function) if each.spelled != "--as"]
        self.values = {each.name: given.get(each.name, "") for each in self.options}
        self.needed = {each.name for each in self.options if each.required or given.get(each.name) == ""}
        if last and last.words[0] == command and last.status not in (None, 0, HOLD, ESCALATE):
            self.values |= last.filled_in
        self._rows, self._equal = Rows[Field](self._draw, moved=self._explain), Lines("question")

    @property
    def scrolled(self) -> Rows[Field]:
        return self._rows

    def body(self) -> ComposeResult:
        yield from (self._rows, self._equal)

    def summary(self) -> str:
        return self.command

    def enter(self) -> None:
        self.redraw(onward=True)

    def words(self) -> list[str]:
        flags, arguments = [], []
        for each in self.options:
            if value := self.values[each.name]:
                items = _split(value) if each.kind == list[str] else [value]
                if each.spelled is None:
                    arguments += items
                else:
                    flags += (
                        [each.spelled] if each.kind is bool else [w for item in items for w in (each.spelled, item)]
                    )
        dashed = any(each.startswith("-") for each in arguments)
        return [self.command, *flags, "--", *arguments] if dashed else [self.command, *arguments, *flags]

    def fields(self) -> Iterator[Field]:
        calls = " It calls your model, which may cost money." * (self.command in _CALLS)
        about = COMMANDS[self.command].about.partition(". ")[0].removesuffix(".")
        yield Field("Start", "", f"{about}.{calls}", self.start, "good")
        yield from self.flag_fields()

    def flag_fields(self) -> Iterator[Field]:
        for each in sorted(self.options, key=lambda each: each.name not in self.needed):
            value = self.values[each.name]
            missing = not value and each.name in self.needed
            name = each.spelled or each.name.replace("rows", "file")
            yield Field(
                name,
                value or "(needed)" * missing,
                each.flag.help,
                partial(self._edit, each),
                "warning" if missing else "plain",
            )

    def redraw(self, *, onward: bool = False) -> None:
        """Going `onward`, the cursor moves to the first field that is still needed, or else to the top."""
        fields, place = list(self.fields()), self._rows.cursor
        self._rows.show(fields, "")
        self._rows.move(next((n for n, each in enumerate(fields) if each.role == "warning"), 0) if onward else place)
        command = shlex.join(["evaldocket", *self.words()])
        calls = self._calls()
        self._equal.show(
            lambda width: [*clip(wrap(calls, width), 3, width), *clip(wrap([(command, "key")], width, 2), 4, width)]
        )

    def _calls(self) -> Line:
        """How many calls the job may make, or why they cannot be counted yet."""
        if self.command not in JOBS:
            return []
        if not all(self.values[name] for name in self.needed):
            return [("Its calls are counted once all that is needed is given.", "dim")]
        try:
            return [(self._count(), "strong")]
        except DocketError as error:
            return [(str(error), "warning")]

    def _count(self) -> str:
        return planned_calls(self.docket.session.context(), self.command, self.values)

    async def start(self) -> None:
        self.refuse_unless_filled()
        if self.command in JOBS:
            self._count()  # A job whose calls cannot be stated does not start.
        self.docket.start_job(self.words())
        if self.docket.job:
            self.docket.job.filled_in = self.values
        await self.docket.go_back()
        self.docket.job_changed()

    def refuse_unless_filled(self) -> None:
        if missing := next((each for each in self.fields() if each.role == "warning"), None):
            self.redraw(onward=True)
            raise DocketError(f"Give {missing.name} first.")

    def do_open(self) -> Done:
        return self._rows.current.chosen() if self._rows.current else None

    async def do_close(self) -> None:
        await self.docket.go_back()

    async def _edit(self, option: Option) -> None:
        def keep(text: str) -> None:
            if option.kind == list[str]:
                _split(text)
            onward = option.name in self.needed and not self.values[option.name]
            self.values[option.name] = text.strip()
            self.redraw(onward=onward)

        if option.kind is bool:
            keep("" if self.values[option.name] else "yes")
        elif names := list(option.choices) or (self.docket.session.runs() if option.flag.names_a_run else []):
            choices = [Choice(name or "(none)", "", partial(keep, name)) for name in [*names, ""]]
            await self.docket.open(Picker(option.name, choices))
        else:
            self.ask(option.flag.metavar or option.name, self.values[option.name], keep)

    def _explain(self) -> None:
        if self._rows.current:
            self.tell(self._rows.current.about, "dim", lines=2)

    def _draw(self, field: Field, width: int) -> Line:
        name = (fit(field.name, _NAME_WIDTH - 1) + " ", "good" if field.role == "good" else "strong")
        value = (fit(field.value, _VALUE_WIDTH - 1) + " ", field.role)
        return [name, value, (fit(field.about, width - _NAME_WIDTH - _VALUE_WIDTH), "dim")]


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise DocketError(
            f"{error}. Part several values with spaces, and put quotes around one that has a space."
        ) from None


_ATTACH = "attachment"
_ROLES = {
    "input": "What was asked. Several columns make one object.",
    _ATTACH: "The path of an image or a PDF, which joins the input.",
    "output": "What your system answered.",
    "versus": "A second answer, to set beside the first.",
    "gold": "The right answer.",
    "vote": "A person's verdict.",
    "grade": "A model grader's verdict.",
    "slice": "A way to break the figures down.",
    "id": "The case's name.",
    "": "Keep it under its own name.",
}

_NO_ANSWER = "The grader gave no answer."
_OF_ONE = {
    "pass": "The output is acceptable.",
    "fail": "It is not.",
    "abstain": _NO_ANSWER,
    "": "Read it as it is written.",
}
_OF_PAIRS = {
    "a": "The output is better.",
    "b": "The second answer is better.",
    "tie": "Neither is.",
    "abstain": _NO_ANSWER,
    "": _OF_ONE[""],
}
_MOST_VERDICTS = 8
_IMPORTED = (".csv", ".tsv", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".eval")


class ImportScreen(FormScreen):
    """The form of `import`, with a row for each of the file's columns, on which its field is chosen."""

    def __init__(self, file: Path, given: dict[str, str]) -> None:
        super().__init__("import", given | {"rows": shlex.quote(str(file))})
        self.options = [each for each in self.options if each.name != "dry_run"]
        try:
            self._columns = columns.first_rows(file, ReadOptions())
        except OSError as error:
            raise DocketError(f"{file}: {error.strerror}.") from error
        attached = columns.holding_paths(self._columns, file.parent)
        self._roles = columns.guessed([name for name in self._columns if name not in attached or field_named(name)])
        self._roles |= dict.fromkeys(attached, _ATTACH)
        self._criterion = "better" if "versus" in self._roles.values() else "acceptable"
        self._meanings: dict[str, str] = {}

    def fields(self) -> Iterator[Field]:
        yield Field("Preview", "", "See what would be imported. Nothing is written.", self._preview, "good")
        yield Field("Import", "", "Check the outputs, and store them with their grades and votes.", self.start, "good")
        for name, cells in self._columns.items():
            role = self._roles.get(name) or field_named(name)
            shown = " · ".join(one_line(cell, 40) for cell in cells[:3])
            yield Field(name, f"→ {role}" if role else "", shown, partial(self._choose, name))
        if {"vote", "grade"} & set(self._roles.values()):
            about = "The name of the question that the votes and grades answer, as the rubric has it if there is one."
            yield Field(
                "criterion",
                self._criterion,
                about,
                lambda: self.ask("Criterion", self._criterion, self._keep_criterion),
            )
        for word in self._verdicts():
            about = "What this verdict means. Enter chooses an option for it."
            meant = self._meanings.get(word)
            yield Field(f"verdict {word}", f"→ {meant}" if meant else "", about, partial(self._choose_meaning, word))
        yield from self.flag_fields()

    def _verdicts(self) -> list[str]:
        """Those in the first rows of the columns of votes and grades, unless they are too many to be options."""
        judged = (cells for name, cells in self._columns.items() if self._roles.get(name) in ("vote", "grade"))
        found = sorted({fold(cell) for cells in judged for cell in cells if not is_missing(cell)})
        return [each for each in found if each not in _OF_ONE | _OF_PAIRS] if len(found) <= _MOST_VERDICTS else []

    async def _choose_meaning(self, word: str) -> None:
        def keep(option: str) -> None:
            self._meanings[word] = option.strip()
            self.redraw()

        meanings = _OF_PAIRS if "versus" in self._roles.values() else _OF_ONE
        choices = [Choice(option or "(as it is)", about, partial(keep, option)) for option, about in meanings.items()]
        other = Choice("(another)", "Type the option's name.", partial(self.ask, f"{word} means", "", keep))
        await self.docket.open(Picker(f"{one_line(word, 30)} means", [*choices, other]))

    def words(self) -> list[str]:
        command, *rest = super().words()
        at = rest.index("--") if "--" in rest else len(rest)
        own = [word for each in self._maps() for word in ("--map", each)]
        own += [word for name, role in self._roles.items() if role == _ATTACH for word in ("--attach", name)]
        for word in filter(self._meanings.get, self._verdicts()):
            own += ["--spelling", f"{word}={self._meanings[word]}"]
        return [command, *rest[:at], *own, *rest[at:]]

    def _maps(self) -> Iterator[str]:
        roles = {name: role for name in self._columns if (role := self._roles.get(name) or field_named(name))}
        roles = {name: role if role != _ATTACH else field_named(name) or "" for name, role in roles.items()}
        for name, role in roles.items():
            key = name.replace(".", "_").replace("=", "_")
            if role in ("input", "output", "gold") and list(roles.values()).count(role) > 1:
                yield f"{role}.{key}={name}"
            elif role in ("vote", "grade"):
                yield f"{role}.{self._criterion}.{key}={name}"
            elif role and self._roles.get(name):
                yield f"slices.{key}={name}" if role == "slice" else f"{role}={name}"

    def _preview(self) -> None:
        command, *rest = self.words()
        self.docket.start_job([command, "--dry-run", *rest])

    async def _choose(self, column: str) -> None:
        def keep(role: str) -> None:
            self._roles[column] = role
            self.redraw()

        choices = [Choice(role or "(as it is)", about, partial(keep, role)) for role, about in _ROLES.items()]
        await self.docket.open(Picker(one_line(column, 30), choices))

    def _keep_criterion(self, text: str) -> None:
        if not text.strip() or set(text) & set(".="):
            raise DocketError("Name it with a word, such as helpful.")
        self._criterion = text.strip()
        self.redraw()


def files_to_import() -> list[Path]:
    """Those in this folder and the ones just below it, and folders of Parquet files, newest first."""
    found = [
        path
        for pattern in ("*", "[!.]*/*")
        for path in Path().glob(pattern)
        if path.suffix.lower() in _IMPORTED and path.is_file()
    ]
    shards = ("*.parquet", "*=*/**/*.parquet")
    found += [path for path in Path().glob("[!.]*/") if any(any(path.glob(each)) for each in shards)]
    return sorted(found, key=lambda path: -path.stat().st_mtime)
