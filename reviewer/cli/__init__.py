"""The command line. It makes a command of each Docket method that is marked as one: parse, call, print."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from evaldocket import docket, flags
from evaldocket.cli.commands import OWN_COMMANDS
from evaldocket.cli.output import Terminal, fail, print_error_as_json, print_result
from evaldocket.docket import GROUPS, Docket
from evaldocket.flags import DEFAULT_STORE, Option, options_of
from evaldocket.project import Project, find_project
from evaldocket.rubrics.errors import DocketError

COMMANDS = dict(sorted((OWN_COMMANDS | docket.COMMANDS).items(), key=lambda each: GROUPS.index(each[1].group)))
_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")
_STORE = Option(Parameter("store", Parameter.KEYWORD_ONLY, default=DEFAULT_STORE, annotation=flags.Store))
_JSON = Option(Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=flags.Json))


def main() -> None:
    words = sys.argv[1:]
    # By default, collecting takes a tenth of an import and of the app's start. But a long export would pile up garbage.
    gc.set_threshold(5000 if words[:1] == ["export"] else 50_000, 20, 100)
    atexit.register(gc.freeze)  # Nor need the last collection look through every module.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # In an ASCII locale, a name with an accent must not end the command.
            stream.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Under nohup it is ignored, and stays so.
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))  # So that the store is closed.
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"evaldocket {version('evaldocket')}")
        return
    if not words or (words[0].startswith("-") and words[0] not in _OWN_OPTIONS):
        words = ["review", *words]
    alone = words[0] in COMMANDS and "_EVALDOCKET_COMPLETE" not in os.environ
    try:
        listing = words[0] in _OWN_OPTIONS
        project = Project() if listing else find_project()
        defaults = {name: project.defaults_for(name) for name in COMMANDS}  # A flag and the environment outrank these.
        app = application(words[:1] if alone else COMMANDS, listing=listing)
        app(words, prog_name="evaldocket", default_map=defaults)
    except DocketError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def application(names: Iterable[str] = COMMANDS, *, listing: bool = False) -> typer.Typer:
    """For a `listing`, the commands have their descriptions and no options, which take long to build."""
    app = typer.Typer(
        cls=_Commands,
        help="Check LLM outputs against a contract, review them, and learn how far their grader can be trusted.\n\n"
        "With no command, opens the review screen. New here? Try `evaldocket demo`.",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)  # Without one, a lone command would take the place of the whole.
    for name in names:
        about = COMMANDS[name].about
        summary = about.partition(". ")[0].removesuffix(".") + "."  # Left to itself, the list cuts it short.
        app.command(name, help=about, short_help=summary)((lambda: None) if listing else _callback(name))
    return app


class _Commands(TyperGroup):
    """Lists the commands by task, and says a mistake in the flags as JSON too."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            if hasattr(error, "format_message"):
                print_error_as_json(error.format_message())
            raise

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for group in GROUPS:
            listed = [(name, each) for name, each in self.commands.items() if COMMANDS[name].group == group]
            with formatter.section(group):
                formatter.write_dl([(name.ljust(width), each.short_help) for name, each in listed])


def _callback(name: str) -> Callable[..., None]:
    """What Typer calls. Its signature is the method's flags, then --store, and --json where there is a result."""
    function, prints_result = COMMANDS[name].function, name not in OWN_COMMANDS
    own = options_of(function)

    def call(**given: Any) -> None:
        store, json = given.pop("store"), given.pop("json") if prints_result else False
        arguments: list[Any] = []
        for each in own:
            # An export that goes to no file is part of the JSON.
            if given[each.name] is None and not (json and each.name == "out"):
                given[each.name] = each.flag.absent
            if each.parameter.kind is not Parameter.KEYWORD_ONLY:
                value = given.pop(each.name)
                arguments += value if each.parameter.kind is Parameter.VAR_POSITIONAL else [value]
        with Terminal(quiet=json) as terminal, Docket(store, on_event=terminal) as opened:
            result = function(opened, *arguments, **given)
        if prints_result:
            print_result(result, json=json)

    offered = [*own, _STORE, *[_JSON] * prints_result]
    call.__signature__ = Signature([_for_typer(each) for each in offered])  # type: ignore[attr-defined]
    return call


def _for_typer(option: Option) -> Parameter:
    flag, default = option.flag, option.parameter.default if option.flag.absent is None else None
    settings: dict[str, Any] = {"help": flag.help, "metavar": flag.metavar, "min": flag.low, "max": flag.high}
    settings |= {"envvar": flag.envvar, "autocompletion": _run_names if flag.names_a_run else None}
    if option.spelled:
        setting = typer.Option(option.spelled, show_default=default != "", **settings)
    else:
        setting = typer.Argument(**settings)
    annotation = Annotated[option.kind | None if default is None else option.kind, setting]  # type: ignore[valid-type]
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _run_names(ctx: typer.Context) -> list[str]:
    """For the shell to complete."""
    with suppress(DocketError, OSError), Docket(ctx.params.get("store") or find_project().store) as opened:
        return opened.run_names()
    return []
