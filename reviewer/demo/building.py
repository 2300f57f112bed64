"""Filling a store with the demo, once, and never one that holds anything else."""

import shlex
import shutil
from itertools import count
from pathlib import Path

from evaldocket import rubrics
from evaldocket.demo import scenarios
from evaldocket.demo.noting import write_scripted_notes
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
REFUND = "refund"
_SALT = "demo"  # The salt orders the queue, so a fixed one shows everybody the same cases.
_BEGUN, _BUILT = "begun", "built"


def build(where: str | Store, scenario: str = REFUND) -> str:
    """Build the demo, or finish one that was interrupted. One that is whole, or was added to, is left as it is.

    Returns the store's name.
    """
    if scenario != REFUND and scenario not in scenarios.SCRIPTS:
        raise DocketError(f'There is no scenario "{scenario}". Use one of: {", ".join([REFUND, *scenarios.SCRIPTS])}.')
    with Desk(where) as desk:
        return _build(desk.opened(create=True), scenario)


def _build(store: Store, scenario: str) -> str:
    state = store.setting("demo")
    with store.read() as db:
        runs = {run.name for run in catalog.list_runs(db)}
    if runs and (state is None or (store.setting("scenario") or REFUND) != scenario):
        flag = f" --scenario {scenario}" * (scenario != REFUND)
        raise DocketError(
            f"{store.name} holds other data, and was left as it is. "
            f"Give the demo a store of its own: evaldocket demo{flag} --store {shlex.quote(_unused_name())}"
        )
    if state == _BUILT or runs - {RUN, f"simulated-{scenario}"}:
        return store.name
    store.set("salt", _SALT)
    store.set("demo", _BEGUN)
    store.set("scenario", scenario)
    if scenario == REFUND:
        rubric = load_rubric(RUBRIC)
        import_records(store, make_records(rubric), RUN, rubric)
        cast_scripted_votes(store)
        write_scripted_notes(store)
        make_shrinks(store, rubric)
    else:
        scenarios.fill(store, scenario)
    store.set("demo", _BUILT)
    return store.name


def copy_files(folder: Path, scenario: str = REFUND) -> list[Path]:
    """Put the demo's rubric, target and grader into a folder, to be edited. Nothing there is overwritten."""
    own = {name: Path(__file__).with_name(name) for name in ("target.yaml", "assistant.py", "grader.yaml", "grader.py")}
    sources = {"rubric.yaml": RUBRIC} | own
    if scenario != REFUND:
        rubric, script = (scenarios.file_of(scenario, suffix) for suffix in (".yaml", ".py"))
        sources = {"rubric.yaml": rubric, "grader.yaml": own["grader.yaml"], "grader.py": script}
    folder.mkdir(parents=True, exist_ok=True)
    new = [name for name in sources if not (folder / name).exists()]
    return [Path(shutil.copyfile(sources[name], folder / name)) for name in new]


def _unused_name() -> str:
    names = ("demo.db" if n == 1 else f"demo-{n}.db" for n in count(1))
    return next(name for name in names if not Path(name).exists())
