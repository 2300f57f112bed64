"""The command line. It makes a command of each Docket method that is marked as one: parse, call, print."""

import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import Parameter, Signature, cleandoc, signature
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from typer.core import TyperGroup

from evaldocket import docket, flags
from evaldocket.cli.commands import OWN_COMMANDS
from evaldocket.cli.output import Terminal, fail, print_result
from evaldocket.docket import GROUPS, Docket
from evaldocket.flags import DEFAULT_STORE, Flag
from evaldocket.rubrics.errors import DocketError

COMMANDS = dict(sorted((OWN_COMMANDS | docket.COMMANDS).items(), key=lambda each: GROUPS.index(each[1].group)))
_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")
_STORE = Parameter("store", Parameter.KEYWORD_ONLY, default=DEFAULT_STORE, annotation=flags.Store)
_JSON = Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=flags.Json)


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
        application(words[:1] if alone else COMMANDS, listing=words[0] in _OWN_OPTIONS)(words, prog_name="evaldocket")
    except DocketError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def application(names: Iterable[str] = COMMANDS, *, listing: bool = False) -> typer.Typer:
    """For a `listing`, the commands have their descriptions and no options, which take long to build."""
    app = typer.Typer(
        cls=_ByTask,
        help="Check LLM outputs against a contract, review them, and learn how far their grader can be trusted.\n\n"
        "With no command, opens the review screen. New here? Try `evaldocket demo`.",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)  # Without one, a lone command would take the place of the whole.
    for name in names:
        about = cleandoc(COMMANDS[name].function.__doc__ or "").partition("\n\n")[0]  # The rest is for Python.
        summary = about.partition(". ")[0].removesuffix(".") + "."  # Left to itself, the list cuts it short.
        app.command(name, help=about, short_help=summary)((lambda: None) if listing else _callback(name))
    return app


class _ByTask(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for group in GROUPS:
            listed = [(name, each) for name, each in self.commands.items() if COMMANDS[name].group == group]
            with formatter.section(group):
                formatter.write_dl([(name.ljust(width), each.short_help) for name, each in listed])


def _callback(name: str) -> Callable[..., None]:
    """What Typer calls. Its signature is the method's flags, then --store, and --json where there is a result."""
    function = COMMANDS[name].function
    own = [each for each in signature(function).parameters.values() if get_origin(each.annotation) is Annotated]
    prints_result = name not in (*OWN_COMMANDS, "export")
    offered = [*own, _STORE, *[_JSON] * prints_result]

    def call(**given: Any) -> None:
        store, json = given.pop("store"), given.pop("json") if prints_result else False
        arguments: list[Any] = []
        for each in own:
            if given[each.name] is None:
                given[each.name] = _flag(each).absent
            if each.kind is not Parameter.KEYWORD_ONLY:
                value = given.pop(each.name)
                arguments += value if each.kind is Parameter.VAR_POSITIONAL else [value]
        with Terminal(quiet=json) as terminal, Docket(store, on_event=terminal) as opened:
            result = function(opened, *arguments, **given)
        if prints_result:
            print_result(result, json=json)

    call.__signature__ = Signature([_for_typer(each) for each in offered])  # type: ignore[attr-defined]
    return call


def _flag(parameter: Parameter) -> Flag:
    flag: Flag = parameter.annotation.__metadata__[0]
    return flag


def _for_typer(parameter: Parameter) -> Parameter:
    flag, kind, default = _flag(parameter), _typed_as(parameter), parameter.default
    settings: dict[str, Any] = {"help": flag.help, "metavar": flag.metavar, "min": flag.low, "max": flag.high}
    settings |= {"envvar": flag.envvar, "autocompletion": _run_names if flag.names_a_run else None}
    if flag.absent is not None:
        default = None
    if parameter.kind is Parameter.KEYWORD_ONLY or flag.spelled:
        spelled = flag.spelled or [f"--{parameter.name.replace('_', '-')}"]
        setting = typer.Option(*spelled, show_default=default != "", **settings)
    else:
        setting = typer.Argument(**settings)
    annotation = Annotated[kind | None if default is None else kind, setting]  # type: ignore[valid-type]
    return Parameter(parameter.name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _typed_as(parameter: Parameter) -> Any:
    """Of the types that Python may pass, the one that can be typed: a list of words, a path, or else the first."""
    kind = get_args(parameter.annotation)[0]
    kinds = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
    origins = [get_origin(each) for each in kinds]
    if parameter.kind is Parameter.VAR_POSITIONAL or Iterable in origins:
        return list[str]
    return Path if os.PathLike in origins else kinds[0]


def _run_names(ctx: typer.Context) -> list[str]:
    """For the shell to complete."""
    with suppress(DocketError, OSError), Docket(ctx.params.get("store") or DEFAULT_STORE) as opened:
        return opened.run_names()
    return []
