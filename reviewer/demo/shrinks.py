"""The demo's shrinks: real ones of the simulated assistant, and one by a careless tool that loses the meaning."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evaldocket.campaign.shrinking.budgeting import choose, ledger_of, shrink_all
from evaldocket.campaign.shrinking.causes import Job
from evaldocket.campaign.shrinking.search import Search, Step
from evaldocket.campaign.shrinking.session import BUDGET, Workshop
from evaldocket.campaign.targets import load_target
from evaldocket.demo.assistant import respond
from evaldocket.demo.outputs import RUN
from evaldocket.importing.importer import import_records
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json
from evaldocket.store.engine.database import Store

TARGET = Path(__file__).with_name("target.yaml")
_SHRUNK = ("UNAUTHORIZED_REFUND", "UNSUPPORTED_EVIDENCE", "PARSE_ERROR", "ENUM_CASE", "DENIAL_WITH_AMOUNT")


def make_shrinks(store: Store, rubric: Rubric) -> None:
    with load_target(TARGET, python=sys.executable) as target:
        workshop = Workshop(store, rubric, target)
        jobs = {job.failure.code: job for job in choose(workshop, RUN, None, per_code=1)}
        ledger = ledger_of(workshop, RUN)
        list(shrink_all(workshop, [jobs[code] for code in _SHRUNK], BUDGET * len(_SHRUNK), ledger=ledger))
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
