"""Shrinks and their steps: every input that was tried, the cut that made it, and what came of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from sqlalchemy import Connection, case, func, insert, select, update

from evaldocket.rubrics.checks.findings import Failure, Finding, Property
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json, digest, pack, unpack
from evaldocket.store import calls, catalog, families, journal, redaction
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import upsert
from evaldocket.store.incoming import Incoming
from evaldocket.store.models import (
    decisions,
    imported_steps,
    outputs,
    properties,
    runs,
    shrink_steps,
    shrinks,
    step_trials,
    trials,
)
from evaldocket.store.queries.selection import Selection
from evaldocket.store.rows import StepRow

INSIDE, OUTSIDE, UNDECLARED = "inside", "outside", "undeclared"
SHRUNK, IMPORTED, MET = "shrunk", "imported", "met"
EDITED = "edited"  # In place of a cut, for an input that a reviewer wrote.


class Outcome(NamedTuple):
    """One trial of a step."""

    hit: bool | None  # None for a transport error.
    fresh: bool
    output: Json
    findings: list[list[Json]]  # Code, pointer, message, offset and, since format 2, marks.


class LastResult(NamedTuple):
    """What `regress` last made of a confirmed step. It holds no text of the case."""

    status: str
    verdict: str
    target: str
    time: float


@dataclass(eq=False)
class Step:
    """One input that was tried in a shrink, with its trials."""

    id: int
    parent_id: int | None
    case_digest: bytes
    input: Json
    size: int
    cut: str
    accepted: bool
    domain: str
    objection: str
    last_result: LastResult | None = None
    outcomes: list[Outcome] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.case_digest.hex()[:12]

    @property
    def shown(self) -> Outcome | None:
        """The latest trial that failed; without one, the latest."""
        return next(
            (each for each in reversed(self.outcomes) if each.hit), self.outcomes[-1] if self.outcomes else None
        )

    def tally(self, *, fresh: bool = False) -> tuple[int, int]:
        """Hits and trials, transport errors aside."""
        counted = [each.hit for each in self.outcomes if each.hit is not None and (each.fresh or not fresh)]
        return sum(counted), len(counted)


class Cause(NamedTuple):
    """The counts are of the shrink's run, as it was then."""

    condition: str  # CEL over `input`.
    matters: dict[str, str]  # For the pointer of each value that is left: needed or free.
    explains: int
    of: int  # The failures of that code.
    passing: int  # Outputs that satisfy it, and do not have the failure.


@dataclass
class Shrink:
    id: int
    name: str
    run: str
    output_id: int
    failure: Failure
    property: Property
    source: str
    versions: dict[str, Json]
    result_id: int
    result_digest: bytes
    cause: Cause | None


def begin(
    db: Connection, output_id: int, name: str, failure: Failure, rule: Property, source: str, versions: dict[str, Json]
) -> int:
    """The id of the shrink with just these facts, new or resumed."""
    row = {"output_id": output_id, "name": name, "code": failure.code, "pointer": failure.pointer, "source": source}
    row |= {
        "digest": digest([row, versions]),
        "versions": pack(versions),
        "property_id": catalog.save_property(db, rule),
    }
    if source == IMPORTED:  # A recheck may find that the lineage is about another failure. Only the latest is shown.
        earlier = update(shrinks).where(shrinks.c.output_id == output_id, shrinks.c.source == IMPORTED)
        db.execute(earlier.where(shrinks.c.id.not_in(select(decisions.c.shrink_id))).values(result_id=None))
    return catalog.find_or_add(db, shrinks, "digest", row | {"id": journal.next_id(db, shrinks)})


def versions_tried(db: Connection, output_id: int, failure: Failure) -> list[dict[str, Json]]:
    same = (shrinks.c.output_id == output_id, shrinks.c.code == failure.code, shrinks.c.pointer == failure.pointer)
    return [unpack(body) for body in db.scalars(select(shrinks.c.versions).where(*same))]


def count_sealed(db: Connection, shrink_ids: Collection[int]) -> int:
    """How many of these `finished` leaves out, because their outputs are in the holdout."""
    done = select(func.count()).where(shrinks.c.id.in_(shrink_ids), shrinks.c.result_id.is_not(None))
    shown = done.where(*Selection(db, Filter()).holds(shrinks.c.output_id))
    return db.execute(done).scalar_one() - db.execute(shown).scalar_one()


def edited(db: Connection, shrink_id: int, input: Json) -> Json:
    """An input that a reviewer wrote, as it may be stored. Every other step is made of text that is stored already."""
    output_id = db.execute(select(shrinks.c.output_id).where(shrinks.c.id == shrink_id)).scalar_one()
    return redaction.value_for(db, output_id, input)


def save_step(
    db: Connection, shrink_id: int, parent_id: int | None, input: Json, cut: str, domain: tuple[str, str]
) -> int:
    key = {"shrink_id": shrink_id, "parent_id": parent_id, "case_digest": digest(input)}
    facts = {
        "input": pack(edited(db, shrink_id, input) if cut == EDITED else input),
        "cut": cut,
        "accepted": parent_id is None,
        "domain": domain[0],
        "objection": domain[1],
    }
    found = db.scalar(select(shrink_steps.c.id).filter_by(**key))
    return int(found or db.scalar(insert(shrink_steps).returning(shrink_steps.c.id), key | facts))


def save_outcome(
    db: Connection, step_id: int, trial_id: int, hit: bool | None, findings: list[Finding], *, fresh: bool
) -> None:
    of_step = select(outputs.c.run_id).select_from(shrink_steps.join(shrinks).join(outputs))
    if findings and (redactor := redaction.of_run(db, db.scalar(of_step.where(shrink_steps.c.id == step_id)))):
        from evaldocket.rubrics.redaction import Replaced

        reply, replaced = calls.raw_reply(db, trial_id) or {}, Replaced()
        redactor.value(reply, replaced)  # A message may quote a part of any value in it.
        findings = (
            redactor.findings(findings, reply.get("text", ""), replaced)
            if reply
            else [replace(each, message=redactor.text(each.message)) for each in findings]
        )
    found = pack([(each.property.code, each.pointer, each.message, each.offset, each.marks) for each in findings])
    row = {"step_id": step_id, "trial_id": trial_id, "hit": hit, "fresh": fresh, "findings": found}
    db.execute(upsert(db, step_trials), row)


def set_accepted(db: Connection, step_id: int, accepted: bool) -> None:
    db.execute(update(shrink_steps).where(shrink_steps.c.id == step_id).values(accepted=accepted))


def set_domain(db: Connection, step_id: int, domain: tuple[str, str]) -> None:
    db.execute(update(shrink_steps).where(shrink_steps.c.id == step_id), {"domain": domain[0], "objection": domain[1]})


def set_last_result(db: Connection, step_id: int, result: LastResult) -> None:
    db.execute(update(shrink_steps).where(shrink_steps.c.id == step_id).values(last_result=pack(result)))


def set_versions(db: Connection, shrink_id: int, versions: dict[str, Json]) -> None:
    db.execute(update(shrinks).where(shrinks.c.id == shrink_id).values(versions=pack(versions)))


def set_confirmed(db: Connection, shrink_id: int, confirmed: bool) -> None:
    db.execute(update(shrinks).where(shrinks.c.id == shrink_id).values(confirmed_by_replay=confirmed))


def set_cause(db: Connection, shrink_id: int, cause: Cause) -> None:
    db.execute(update(shrinks).where(shrinks.c.id == shrink_id).values(cause=pack(cause)))


def finish(db: Connection, shrink_id: int, result_id: int) -> None:
    still = case(
        (shrinks.c.result_id == result_id, shrinks.c.cause)
    )  # A cause belongs to the result that it came from.
    ended = update(shrinks).where(shrinks.c.id == shrink_id).values(result_id=result_id, cause=still)
    output_id = db.execute(ended.returning(shrinks.c.output_id)).scalar_one()
    kept = select(shrink_steps.c.case_digest).where(shrink_steps.c.shrink_id == shrink_id, shrink_steps.c.accepted)
    families.adopt(db, output_id, set(db.scalars(kept)))


def finished(db: Connection) -> list[Shrink]:
    rows = db.execute(
        select(shrinks, runs.c.name.label("run"), properties.c.body, shrink_steps.c.case_digest)
        .select_from(shrinks.join(outputs).join(runs).join(properties))
        .join(shrink_steps, shrink_steps.c.id == shrinks.c.result_id)
        .where(*Selection(db, Filter()).holds(shrinks.c.output_id))
        .order_by(runs.c.id.desc(), shrinks.c.id)
    )
    return [
        Shrink(
            *(
                row.id,
                row.name,
                row.run,
                row.output_id,
                Failure(row.code, row.pointer),
                catalog.read_property(row.body),
            ),
            *(row.source, unpack(row.versions), row.result_id, row.case_digest),
            Cause(*unpack(row.cause)) if row.cause else None,
        )
        for row in rows
    ]


def steps_of(db: Connection, shrink_id: int) -> dict[int, Step]:
    """By id, in the order tried."""
    mine = shrink_steps.c.shrink_id == shrink_id
    steps = {
        row.id: Step(
            *(row.id, row.parent_id, row.case_digest, unpack(row.input), len(row.input)),
            *(row.cut, row.accepted, row.domain, row.objection),
            LastResult(*unpack(row.last_result)) if row.last_result else None,
        )
        for row in db.execute(select(shrink_steps).where(mine).order_by(shrink_steps.c.id))
    }
    outcomes = select(step_trials, trials.c.reply).select_from(step_trials.join(trials).join(shrink_steps))
    for row in db.execute(outcomes.where(mine).order_by(trials.c.id)):
        steps[row.step_id].outcomes.append(Outcome(row.hit, row.fresh, unpack(row.reply)["text"], unpack(row.findings)))
    return steps


def ancestry(steps: dict[int, Step], step_id: int | None) -> list[Step]:
    """From the original down to this step."""
    line = []
    while step_id is not None:
        line.append(steps[step_id])
        step_id = line[-1].parent_id
    return line[::-1]


# Records with `shrunk_from`. They are trials made elsewhere, so they are kept apart from the outputs.


def contents(db: Connection, run_id: int, names: Collection[str]) -> dict[tuple[str, int], bytes]:
    rows = select(imported_steps.c.name, imported_steps.c.attempt, imported_steps.c.content)
    found = db.execute(rows.where(imported_steps.c.run_id == run_id, imported_steps.c.name.in_(names)))
    return {(name, attempt): content for name, attempt, content in found}


def add(db: Connection, run_id: int, given: Sequence[Incoming]) -> int:
    """Store those of these that are new, and say how many."""
    known = contents(db, run_id, {step.name for step in given})
    rows = [
        StepRow(run_id=run_id, name=step.name, attempt=step.attempt, content=step.content, record=step.body)
        for key, step in {(step.name, step.attempt): step for step in given}.items()
        if key not in known
    ]
    insert_rows(db, imported_steps, rows)
    return len(rows)


def of_run(db: Connection, run_id: int) -> list[tuple[int, int | None, dict[str, object]]]:
    rows = select(imported_steps.c.id, imported_steps.c.output_id, imported_steps.c.record)
    found = db.execute(rows.where(imported_steps.c.run_id == run_id).order_by(imported_steps.c.id))
    return [(step_id, output_id, unpack(record)) for step_id, output_id, record in found]


def roots(db: Connection, run_id: int, names: Collection[str]) -> dict[str, int]:
    """The first attempt of each of these ids that is an output."""
    rows = select(outputs.c.name, outputs.c.id).where(outputs.c.run_id == run_id, outputs.c.name.in_(names))
    return dict(db.execute(rows.order_by(outputs.c.attempt.desc())).all())


def attach(db: Connection, step_ids: list[int], output_id: int) -> None:
    db.execute(update(imported_steps).where(imported_steps.c.id.in_(step_ids)).values(output_id=output_id))
