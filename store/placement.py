"""Storing findings, and putting each of an output's questions into its stratum."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from rubrics.findings import Failure, Finding, Property, finding_criterion, stopped
from rubrics.values import pack
from store import catalog
from store.catalog import RunCriterion
from store.columns import insert_rows
from store.tables import findings, grades, strata, tasks

_NEW_TASK = "output_id criterion_id stratum_id position needed votes open deferred disputed"
_MOVE = update(tasks).where(tasks.c.output_id == bindparam("output"), tasks.c.criterion_id == bindparam("criterion"))
_GROW = update(strata).where(strata.c.id == bindparam("stratum")).values(size=strata.c.size + bindparam("by"))


@dataclass(slots=True)
class Placed:
    """What decides an output's tasks."""

    id: int
    run_id: int
    import_id: int
    position: int
    findings: list[Finding]
    verdicts: dict[int, dict[str, str]] = field(default_factory=dict)  # By criterion id, then grader.
    voted_on: set[int] = field(default_factory=set)  # Like graded ones, these criteria get a task, asked or not.


class Placer:
    """Lives for one transaction, so that what it remembers of the store stays true."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self._criteria: dict[int, list[RunCriterion]] = {}
        self._properties: dict[Property, int] = {}
        self._questions: dict[str, int] = {}
        self._strata: dict[tuple[object, ...], int] = {}

    def criteria(self, run_id: int) -> list[RunCriterion]:
        if run_id not in self._criteria:
            self._criteria[run_id] = catalog.criteria_of(self.db, run_id)
        return self._criteria[run_id]

    def finding_question(self, name: str) -> int:
        if name not in self._questions:
            self._questions[name] = catalog.save_criterion(self.db, finding_criterion(name))
        return self._questions[name]

    def add_findings(self, batch: Sequence[Placed]) -> None:
        rows = []
        for output in batch:
            for place, finding in enumerate(output.findings):
                rule = finding.property
                if rule not in self._properties:
                    self._properties[rule] = catalog.save_property(self.db, rule)
                facts = (rule.code, rule.severity, finding.pointer, finding.message, finding.offset)
                rows.append((output.id, place, self._properties[rule], *facts))
        insert_rows(self.db, findings, "output_id place property_id code severity pointer message character", rows)

    def replace_findings(self, batch: Sequence[Placed]) -> None:
        self.db.execute(delete(findings).where(findings.c.output_id.in_([output.id for output in batch])))
        self.add_findings(batch)

    def place(self, batch: Sequence[Placed], *, new: bool) -> None:
        """Give each output the tasks it should have. Where it is not `new`, its grades are read from the store."""
        stored = defaultdict[int, dict[int, int | None]](dict) if new else self._stored(batch)
        added, moved, growth = [], [], Counter[int | None]()
        for output in batch:
            wanted, had = self._wanted(output), stored[output.id]
            for criterion_id, stratum_id in wanted.items():
                if criterion_id not in had:
                    added.append((output.id, criterion_id, stratum_id, output.position, 1, 0, True, False, False))
                    growth[stratum_id] += 1
            for criterion_id, was in had.items():
                if (now := wanted.get(criterion_id)) != was:
                    moved.append({"output": output.id, "criterion": criterion_id, "stratum_id": now})
                    growth.update({was: -1, now: 1})
        insert_rows(self.db, tasks, _NEW_TASK, added)
        if moved:
            self.db.execute(_MOVE, moved)
        if sizes := [{"stratum": stratum, "by": by} for stratum, by in growth.items() if stratum and by]:
            self.db.execute(_GROW, sizes)

    def _stored(self, batch: Sequence[Placed]) -> defaultdict[int, dict[int, int | None]]:
        by_id = {output.id: output for output in batch}
        given = select(grades.c.output_id, grades.c.criterion_id, grades.c.grader, grades.c.verdict)
        for output_id, criterion_id, grader, verdict in self.db.execute(given.where(grades.c.output_id.in_(by_id))):
            by_id[output_id].verdicts.setdefault(criterion_id, {})[grader] = verdict
        stored = defaultdict[int, dict[int, int | None]](dict)
        had = select(tasks.c.output_id, tasks.c.criterion_id, tasks.c.stratum_id).where(tasks.c.output_id.in_(by_id))
        for output_id, criterion_id, stratum_id in self.db.execute(had):
            stored[output_id][criterion_id] = stratum_id
        return stored

    def _wanted(self, output: Placed) -> dict[int, int | None]:
        wanted: dict[int, int | None] = dict.fromkeys([*output.voted_on, *output.verdicts])
        kinds = set()
        for finding in output.findings:
            kind = (finding.property.severity, *Failure.of(finding))
            if kind not in kinds:  # A fault repeated down a list is asked about once.
                kinds.add(kind)
                wanted[self.finding_question(finding.criterion_id())] = self._stratum(output, None, kind)
        if not stopped(output.findings):
            # Criteria that are not asked get strata too: the labels that they have still need their weights.
            for held in self.criteria(output.run_id):
                verdicts = tuple(sorted(output.verdicts.get(held.id, {}).items()))
                wanted[held.id] = self._stratum(output, held.id, verdicts)
        return wanted

    def _stratum(self, output: Placed, criterion_id: int | None, kind: tuple[object, ...]) -> int:
        key = (output.run_id, output.import_id, criterion_id, kind)
        if key not in self._strata:
            values = dict(zip(("run_id", "import_id", "criterion_id", "kind"), (*key[:3], pack(kind)), strict=True))
            found = self.db.scalar(select(strata.c.id).filter_by(**values))
            self._strata[key] = found or self.db.scalar(insert(strata).values(values).returning(strata.c.id))
        return self._strata[key]
