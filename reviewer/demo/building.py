"""Filling a store with the demo, once, and never one that holds anything else."""

import shlex
import shutil
from itertools import count
from pathlib import Path

from evaldocket import rubrics
from evaldocket.demo.outputs import RUN, make_records
from evaldocket.demo.shrinks import make_shrinks
from evaldocket.demo.voting import cast_scripted_votes
from evaldocket.desk.setting import Desk
from evaldocket.importing.importer import import_records
from evaldocket.rubrics.contract.rubric import load_rubric
from evaldocket.rubrics.errors import DocketError
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import catalog

RUBRIC = Path(rubrics.__file__).parent / "examples" / "refund" / "rubric.yaml"
_SALT = "demo"  # The salt orders the queue, so a fixed one shows everybody the same cases.
_BEGUN, _BUILT = "begun", "built"


def build(where: str | Store) -> str:
    """Build the demo, or finish one that was interrupted. One that is whole, or was added to, is left as it is.

    Returns the store's name.
    """
    with Desk(where) as desk:
        return _build(desk.opened(create=True))


def _build(store: Store) -> str:
    state = store.setting("demo")
    with store.read() as db:
        runs = {run.name for run in catalog.list_runs(db)}
    if state is None and runs:
        raise DocketError(
            f"{store.name} holds other data, and was left as it is. "
            f"Give the demo a store of its own: evaldocket demo --store {shlex.quote(_unused_name())}"
        )
    if state == _BUILT or runs - {RUN}:
        return store.name
    store.set("salt", _SALT)
    store.set("demo", _BEGUN)
    rubric = load_rubric(RUBRIC)
    import_records(store, make_records(rubric), RUN, rubric)
    cast_scripted_votes(store)
    make_shrinks(store, rubric)
    store.set("demo", _BUILT)
    return store.name


def copy_files(folder: Path) -> list[Path]:
    """Put the demo's rubric, target and grader into a folder, to be edited. Nothing there is overwritten."""
    own = [Path(__file__).with_name(name) for name in ("target.yaml", "assistant.py", "grader.yaml", "grader.py")]
    folder.mkdir(parents=True, exist_ok=True)
    new = [source for source in (RUBRIC, *own) if not (folder / source.name).exists()]
    return [Path(shutil.copyfile(source, folder / source.name)) for source in new]


def _unused_name() -> str:
    names = ("demo.db" if n == 1 else f"demo-{n}.db" for n in count(1))
    return next(name for name in names if not Path(name).exists())
