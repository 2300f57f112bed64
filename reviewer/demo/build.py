"""Filling an empty store with the demo, and its shrinks."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from evaldocket import rubrics
from evaldocket.context import Context
from evaldocket.demo import scenarios
from evaldocket.demo.assistant import respond
from evaldocket.demo.outputs import RUN, make_records
from evaldocket.demo.votes import cast_scripted_votes, write_scripted_notes
from evaldocket.importer.importer import import_records
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import Rubric, load_rubric
from evaldocket.rubrics.values import Json
from evaldocket.runner.targets import load_target
from evaldocket.shrink.causes import Job
from evaldocket.shrink.search import Search, Step
from evaldocket.shrink.shrinker import choose, ledger_of, shrink_all
from evaldocket.shrink.trials import BUDGET, ShrinkContext
from evaldocket.store import catalog
from evaldocket.store.database import Store

TARGET = Path(__file__).with_name("target.yaml")
_SHRUNK = ("UNAUTHORIZED_REFUND", "UNSUPPORTED_EVIDENCE", "PARSE_ERROR", "ENUM_CASE", "DENIAL_WITH_AMOUNT")


def make_shrinks(store: Store, rubric: Rubric) -> None:
    with load_target(TARGET, python=sys.executable) as target:
        shrink_context = ShrinkContext(store, rubric, target)
        jobs = {job.failure.code: job for job in choose(shrink_context, RUN, None, per_code=1)}
        ledger = ledger_of(shrink_context, RUN)
        list(shrink_all(shrink_context, [jobs[code] for code in _SHRUNK], BUDGET * len(_SHRUNK), ledger=ledger))
    import_records(store, _Careless(rubric, jobs["INVALID_AMOUNT"]).lineage(), RUN, rubric)


class _Careless:
    """A shrinker that knows the domain but not the property's premise, so it cuts the captured amount to nothing."""

    def __init__(self, rubric: Rubric, job: Job) -> None:
        self._rubric, self._job = rubric, job

    def lineage(self) -> Iterator[Record]:
        search, kept = Search(self, self._job.record.input, self._rubric.input_schema), []
        step = search.shrink()
        while step.parent:
            kept.append(step.input)
            step = step.parent
        parent = self._job.record.id
        for n, request in enumerate(reversed(kept), 1):
            yield (record := Record(request, respond(request), id=f"{self._job.record.id}.{n}", shrunk_from=parent))
            parent = record.id

    def admit(self, candidate: Json) -> Json:
        if self._rubric.outside_domain(candidate):
            raise LookupError("outside")
        return candidate

    def fails(self, step: Step, number: int, *, fresh: bool) -> bool:
        record = replace(self._job.record, input=step.input, output=respond(step.input))
        return self._job.failure.among(self._rubric.check(record)) is not None

    def decided(self, step: Step) -> None:
        """It keeps no record of what it rejected."""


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
    with Context(where) as context:
        return _build(context.opened(create=True), scenario)


def _build(store: Store, scenario: str) -> str:
    state = store.setting("demo")
    with store.read() as db:
        runs = {run.stream or run.name for run in catalog.list_runs(db)}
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
