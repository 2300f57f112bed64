from pathlib import Path
from typing import Annotated

from typer import Option

from evaldocket.cli.options import DEFAULT_STORE, PythonOption, StoreOption, rubric_at
from evaldocket.cli.output import say
from evaldocket.rubrics.errors import DocketError


def init(
    schema: Annotated[str | None, Option(metavar="FILE", help="Your output's JSON Schema, or file.py:Model.")] = None,
    python: PythonOption = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Write a commented starter rubric.yaml in this folder."""
    from evaldocket.rubrics.contract.starter import starter

    path = Path("rubric.yaml")
    if path.exists():
        raise DocketError(f"{path} is already here, and was left as it is. Move it away to start anew.")
    path.write_text(starter(schema), encoding="utf-8")
    try:
        rubric_at(path, python)
    except DocketError:
        path.unlink()
        raise
    say(f"Wrote {path}. Edit it, then: evaldocket import FILE --rubric {path}")
