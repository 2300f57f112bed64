"""Storing findings, and making a task of each of an output's questions, with any label that it inherits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from evaldocket.rubrics.checks.findings import Failure, Finding, Property, stopped
from evaldocket.rubrics.criteria import finding_criterion
from evaldocket.rubrics.kinds import PAIR
from evaldocket.rubrics.policy import VotePolicy, staffing_in
from evaldocket.rubrics.values import Json, pack
from evaldocket.store import blocks, catalog, hours
from evaldocket.store.catalog import RunCriterion
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import is_alone
from evaldocket.store.labels import INHERITED, UPDATE_TASK, settle
from evaldocket.store.models import criteria, findings, grades, outputs, runs, second_opinions, strata, tasks
from evaldocket.store.rows import FindingRow, TaskRow

_TWO_RUNS = select(runs.c.id).limit(2)


def label_sources(db: Connection, output_ids: list[int]) -> dict[int, dict[int, int]]:
    """By output and then by criterion, the latest earlier output with a settled label of its own.

    Two traces may end on the same words, so their steps, contexts and second outputs must be equal too.
    """
    if len(db.execute(_TWO_RUNS).all()) == 1:
        return {}
    mine = select(outputs.c.family_id, outputs.c.content).where(outputs.c.id.in_(output_ids))
    alike, earlier = mine.distinct().subquery(), outputs.alias()
    same = (earlier.c.family_id == alike.c.family_id) & (earlier.c.content == alike.c.content)
    labelled = select(
        *(earlier.c[name] for name in ("content", "evidence", "gold_key", "run_id", "id")),
        criteria.c.id,
        criteria.c.is_finding,
    )
    labelled = labelled.select_from(
        alike.join(earlier, same).join(tasks, tasks.c.output_id == earlier.c.id).join(criteria)
    )
    offers = defaultdict(list)
    own = (tasks.c.basis != INHERITED) | tasks.c.inherited_label.is_not(None)
    if not is_alone(db):  # A vote on a source must wait until it can see the heirs.
        labelled = labelled.with_for_update(read=True, of=tasks)
    for content, evidence, *offer in db.execute(
        labelled.where(tasks.c.label.is_not(None), own, ~tasks.c.open).order_by(earlier.c.id)
    ):
        offers[content, evidence].append(offer)
    found: dict[int, dict[int, int]] = defaultdict(dict)
    heirs = mine.add_columns(outputs.c.evidence, outputs.c.gold_key, outputs.c.id, outputs.c.run_id)
    by_gold = {n for n, criterion in catalog.all_criteria(db).items() if "gold" in criterion.shows} if offers else ()
    taking = db.execute(heirs).all() if offers else []
    run_ids = {row.run_id for row in taking} | {offer[1] for own in offers.values() for offer in own}
    checks = catalog.checks_digests(db, run_ids) if offers else {}
    for _, content, evidence, gold, output_id, run_id in taking:
        for other_gold, other_run, source_id, criterion_id, is_finding in offers.get((content, evidence), ()):
            if criterion_id in by_gold and other_gold != gold:
                continue
            # "The check is wrong" says nothing about a check that has since been fixed.
            if other_run < run_id and (not is_finding or checks[other_run] == checks[run_id]):
                found[output_id][criterion_id] = source_id
    return found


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

    @classmethod
    def of(cls, row: Any, findings: list[Finding]) -> Self:
        """From an output's row in the store."""
        return cls(id=row.id, run_id=row.run_id, import_id=row.import_id, position=row.position, findings=findings)


class QueuePosition(NamedTuple):
    """Where a task stands in the queue."""

    stratum_id: int | None = None
    needed: int = 1
    source_id: int | None = None


_NOWHERE = QueuePosition()


class TaskWriter:
    """Makes the tasks of outputs, each in its stratum.

    Lives for one transaction, so that what it remembers of the store stays true.
    """

    def __init__(self, db: Connection) -> None:
        self.db = db
        self._criteria: dict[int, list[RunCriterion]] = {}
        self._properties: dict[Property, int] = {}
        self._questions: dict[str, int] = {}
        self._strata: dict[tuple[object, ...], tuple[int, VotePolicy]] = {}
        self._pairs: set[int] = set()  # Those of the batch in hand that have a second output.
        self._rubrics: dict[int, dict[str, Json]] = {}

    def criteria(self, run_id: int) -> list[RunCriterion]:
        if run_id not in self._criteria:
            self._criteria[run_id] = catalog.criteria_of(self.db, run_id)
        return self._criteria[run_id]

    def finding_question(self, name: str) -> int:
        if name not in self._questions:
            self._questions[name] = catalog.save_criterion(self.db, finding_criterion(name))
        return self._questions[name]

    def add_findings(self, batch: Sequence[Placed]) -> None:
        rows: list[FindingRow] = []
        for output in batch:
            for place, finding in enumerate(output.findings):
                rule = finding.property
                if rule not in self._properties:
                    self._properties[rule] = catalog.save_property(self.db, rule)
                rows.append(
                    FindingRow(
                        output_id=output.id,
                        place=place,
                        property_id=self._properties[rule],
                        code=rule.code,
                        severity=rule.severity,
                        pointer=finding.pointer,
                        message=finding.message,
                        character=finding.offset,
                        marks=pack(finding.marks) if finding.marks else None,
                    )
                )
        insert_rows(self.db, findings, rows)

    def replace_findings(self, batch: Sequence[Placed]) -> None:
        self.db.execute(delete(findings).where(findings.c.output_id.in_([output.id for output in batch])))
        self.add_findings(batch)

    def place(self, batch: Sequence[Placed], *, new: bool) -> None:
        """Give each output the tasks it should have. Where it is not `new`, its grades are read from the store."""
        if not batch:
            return
        hours.forget(self.db, [output.id for output in batch])  # Every change to findings or grades passes here.
        stored = defaultdict[int, dict[int, QueuePosition]](dict) if new else self._stored(batch)
        if any(
            held.criterion.kind == PAIR for run_id in {each.run_id for each in batch} for held in self.criteria(run_id)
        ):
            paired = select(outputs.c.id).where(outputs.c.longer.is_not(None))
            self._pairs = set(self.db.scalars(paired.where(outputs.c.id.in_([output.id for output in batch]))))
        offered = label_sources(self.db, [output.id for output in batch])
        asked = {} if new else self._second_opinions(batch)
        added, moved, unsettled, growth = list[TaskRow](), [], set(), Counter[int | None]()
        for output in batch:
            had = stored[output.id]
            # A task inherits when it is made or never: later, that would move it between samples.
            sources = (
                offered.get(output.id, {}) | {n: place.source_id for n, place in had.items()} if had or offered else {}
            )
            wanted = self._wanted(output, sources)
            for criterion_id, needed in asked.get(output.id, ()):
                if (place := wanted.get(criterion_id)) and place.needed < needed:
                    wanted[criterion_id] = place._replace(needed=needed)
            for criterion_id, place in wanted.items():
                if criterion_id not in had:
                    added.append(
                        {
                            "output_id": output.id,
                            "criterion_id": criterion_id,
                            "stratum_id": place.stratum_id,
                            "position": output.position,
                            "needed": place.needed,
                            "source_id": place.source_id,
                            "votes": 0,
                            "open": True,
                            "deferred": False,
                            "disputed": False,
                        }
                    )
                    growth[place.stratum_id] += 1
                    if place.source_id:
                        unsettled.add(output.id)
            for criterion_id, was in had.items():
                if (now := wanted.get(criterion_id, was._replace(stratum_id=None))) != was:
                    moved.append({"output": output.id, "criterion": criterion_id} | now._asdict())
                    growth[was.stratum_id] -= 1
                    growth[now.stratum_id] += 1
                    unsettled.add(output.id)
        blocks.forget(self.db, [*(task["output_id"] for task in added), *(task["output"] for task in moved)])
        insert_rows(self.db, tasks, added)
        if moved:
            self.db.execute(UPDATE_TASK, moved)
        if sizes := [{"stratum": stratum, "by": by} for stratum, by in growth.items() if stratum and by]:
            self.db.execute(_GROW, sizes)
        if unsettled:
            settle(self.db, unsettled)

    def _second_opinions(self, batch: Sequence[Placed]) -> dict[int, list[tuple[int, int]]]:
        found, ids = defaultdict(list), [output.id for output in batch]
        for row in self.db.execute(select(second_opinions).where(second_opinions.c.output_id.in_(ids))):
            found[row.output_id].append((row.criterion_id, row.needed))
        return found

    def _stored(self, batch: Sequence[Placed]) -> defaultdict[int, dict[int, QueuePosition]]:
        by_id = {output.id: output for output in batch}
        given = select(grades.c.output_id, grades.c.criterion_id, grades.c.grader, grades.c.verdict)
        for output_id, criterion_id, grader, verdict in self.db.execute(given.where(grades.c.output_id.in_(by_id))):
            by_id[output_id].verdicts.setdefault(criterion_id, {})[grader] = verdict
        stored = defaultdict[int, dict[int, QueuePosition]](dict)
        had = select(tasks.c.output_id, tasks.c.criterion_id, *(tasks.c[name] for name in QueuePosition._fields))
        for output_id, criterion_id, *place in self.db.execute(had.where(tasks.c.output_id.in_(by_id))):
            stored[output_id][criterion_id] = QueuePosition(*place)
        return stored

    def _wanted(self, output: Placed, sources: Mapping[int, int | None]) -> dict[int, QueuePosition]:
        wanted = dict.fromkeys([*output.voted_on, *output.verdicts], _NOWHERE)
        kinds = set()
        for finding in output.findings:
            kind = (finding.property.severity, *Failure.of(finding))
            if kind not in kinds:  # A fault repeated down a list is asked about once.
                kinds.add(kind)
                question = self.finding_question(finding.criterion_id())
                # The same output may be right or wrong by another gold.
                source = None if finding.property.layer == "gold" else sources.get(question)
                wanted[question] = self._place_in_queue(output, None, kind, source)
        if not stopped(output.findings):
            # Criteria that are not asked get strata too: the labels that they have still need their weights.
            for held in self.criteria(output.run_id):
                if held.criterion.kind == PAIR and output.id not in self._pairs:
                    continue
                graded, stratum = output.verdicts.get(held.id, {}), held.criterion.answers.stratum
                verdicts = tuple([(grader, stratum(graded[grader], grader)) for grader in sorted(graded)])
                wanted[held.id] = self._place_in_queue(output, held, verdicts, sources.get(held.id))
        return wanted

    def _place_in_queue(
        self, output: Placed, held: RunCriterion | None, kind: tuple[object, ...], source: int | None
    ) -> QueuePosition:
        key = (output.run_id, output.import_id, held.id if held else None, source is not None, kind)
        if (known := self._strata.get(key)) is None:
            names = ("run_id", "import_id", "criterion_id", "inherited", "kind")
            values = dict(zip(names, (*key[:4], pack(kind)), strict=True))
            found = self.db.scalar(select(strata.c.id).filter_by(**values))
            found = found or self.db.scalar(insert(strata).values(values).returning(strata.c.id))
            if output.run_id not in self._rubrics:
                self._rubrics[output.run_id] = catalog.rubric_description(self.db, output.run_id)
            known = self._strata[key] = (
                found,
                staffing_in(self._rubrics[output.run_id], held.criterion.id if held else ""),
            )
        return QueuePosition(known[0], known[1].needed(output.position), source)


def bring_forward(db: Connection, keys: Collection[tuple[int, int]]) -> None:
    """Put these tasks before all others of their strata, in the same order among themselves."""
    if keys:
        blocks.forget(db, (output_id for output_id, _ in keys))
        forward = UPDATE_TASK.where(tasks.c.position >= 0).values(position=tasks.c.position - 2**62)
        db.execute(forward, [{"output": output_id, "criterion": criterion_id} for output_id, criterion_id in keys])
