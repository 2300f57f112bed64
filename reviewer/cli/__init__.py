"""The command line. Only the command that runs is loaded, and it imports what it needs then, so that it starts fast."""

import gc
import io
import os
import signal
import sys
from collections.abc import Iterable
from importlib import import_module

import typer

from evaldocket.cli.output import fail
from evaldocket.rubrics.errors import DocketError

# In the order of the help, each with the module that has the function of that name.
COMMANDS = {
    "demo": "demo",
    "init": "keeping",
    "import": "import_",
    "recheck": "keeping",
    "review": "review",
    "notes": "review",
    "status": "keeping",
    "agreement": "calibrating",
    **dict.fromkeys(["report", "compare", "pair", "gate", "check"], "scoring"),
    "grade": "campaign",
    **dict.fromkeys(["calibration", "discover", "bridge", "split"], "calibrating"),
    **dict.fromkeys(["improve", "run", "coverage", "shrink", "regress"], "campaign"),
    "export": "exporting",
    **dict.fromkeys(["reviewers", "close", "backup", "restore", "purge", "delete", "log"], "keeping"),
}
_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")


def application(names: Iterable[str] = COMMANDS, *, listing: bool = False) -> typer.Typer:
    """For a `listing`, the commands have their descriptions and no options, which take long to build."""
    app = typer.Typer(
        help="Check LLM outputs against a contract, review them, and learn how far their grader can be trusted.\n\n"
        "With no command, opens the review screen. New here? Try `evaldocket demo`.",
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(lambda: None)  # Without one, a lone command would take the place of the whole.
    for name in names:
        spelled = "import_" if name == "import" else name
        command = getattr(import_module(f"evaldocket.cli.{COMMANDS[name]}"), spelled)
        summary = command.__doc__.partition(". ")[0].removesuffix(".") + "."  # Left to itself, the list cuts it short.
        app.command(name, help=command.__doc__, short_help=summary)((lambda: None) if listing else command)
    return app


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # By default, collecting takes a tenth of an import and of the app's start.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # In an ASCII locale, a name with an accent must not end the command.
            stream.reconfigure(errors="backslashreplace")
    if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # Under nohup it is ignored, and stays so.
        signal.signal(signal.SIGHUP, lambda number, _: sys.exit(128 + number))  # So that the store is closed.
    words = sys.argv[1:]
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
