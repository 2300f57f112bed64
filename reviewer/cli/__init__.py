"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

import gc
import io
import sys

import typer

from reviewer.cli import (
    agreement,
    backup,
    calibration,
    check,
    close,
    compare,
    coverage,
    demo,
    export,
    gate,
    grade,
    import_,
    init,
    log,
    purge,
    recheck,
    regress,
    report,
    review,
    reviewers,
    run,
    shrink,
    split,
    status,
)
from reviewer.cli.output import fail
from rubrics.errors import DocketError

app = typer.Typer(
    help="Check LLM outputs against a contract, review them, and learn how far their grader can be trusted.\n\n"
    "With no command, opens the review screen. New here? Try `evaldocket demo`.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    init.init,
    import_.import_,
    recheck.recheck,
    review.review,
    status.status,
    agreement.agreement,
    report.report,
    compare.compare,
    gate.gate,
    check.check,
    grade.grade,
    calibration.calibration,
    calibration.bridge,
    split.split,
    run.run,
    coverage.coverage,
    shrink.shrink,
    regress.regress,
    export.export,
    reviewers.reviewers,
    close.close,
    backup.backup,
    backup.restore,
    purge.purge,
    log.log,
):
    app.command(command.__name__.rstrip("_"))(command)

_OWN_OPTIONS = ("-h", "--help", "--install-completion", "--show-completion")


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # By default, collecting takes a tenth of an import and of the app's start.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # In an ASCII locale, a name with an accent must not end the command.
            stream.reconfigure(errors="backslashreplace")
    words = sys.argv[1:]
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"evaldocket {version('evaldocket')}")
        return
    if not words or (words[0].startswith("-") and words[0] not in _OWN_OPTIONS):
        words = ["review", *words]
    try:
        app(words, prog_name="evaldocket")
    except DocketError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
