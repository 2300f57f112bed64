"""Writes reference.md from the commands and the table of keys. Run by `make docs`."""

import inspect
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from typer.core import TyperCommand
from typer.main import get_command

from evaldocket.cli import COMMANDS, application
from evaldocket.tui import keys

PAGE = Path(__file__).with_suffix(".md")
OPENING = """\
# Commands and keys

<!-- Written by `make docs`. -->

With no command, `evaldocket` runs `review`. Exit codes: 0 done, 2 bad input or usage, 3 hold, 4 escalate.
Results go to standard output; progress, warnings and errors to standard error.
With `--json`, an error is also on standard output, as `{"error": {"message", "where", "hint"}}`.
`evaldocket --install-completion` sets up shell completion.
"""
KEYS_OPENING = """\
## Keys

A key means the same on every screen that has it, and [can be changed](reviewing.md#change-keys-and-colours).
"""


def choices_in(annotation: object) -> tuple[str, ...]:
    return get_args(annotation) if get_origin(annotation) is Literal else ()


def command_lines(name: str, command: TyperCommand) -> Iterator[str]:
    yield f"### {name}\n\n{inspect.cleandoc(command.help)}\n\n| Argument | Meaning |\n|---|---|"
    for each in command.params:
        choices = ", ".join(choices_in(each.type_descriptor.annotation))
        value = "" if getattr(each, "is_flag", False) else each.metavar or each.name.upper()
        spelled = f"{each.opts[0]} {value}".strip() if each.opts[0].startswith("-") else value
        remarks = [choices and f"One of: {choices}.", each.envvar and f"Or set `{each.envvar}`."]
        remarks.append(each.default and f"Default: `{each.default}`.")
        yield f"| `{spelled}` | {' '.join(filter(None, [each.help, *remarks]))} |"
    yield ""


def lines() -> Iterator[str]:
    yield OPENING
    commands = get_command(application()).commands
    for group, names in groupby(commands, lambda name: COMMANDS[name].group):
        yield f"## {group}\n"
        for name in names:
            yield from command_lines(name, commands[name])
    yield KEYS_OPENING
    yield "| Key | Action | Does |\n|---|---|---|"
    for name, action in keys.ACTIONS.items():
        spelled = " ".join(f"`{key}`" for key in keys.shown(name, every=True).split())
        yield f"| {spelled} | `{name}` | {action.description} |"


def page() -> str:
    return "\n".join(lines()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
