"""Reviewers' changes to gold. Each is kept, and the output is compared again at once."""

import time
from collections import defaultdict
from dataclasses import replace

from sqlalchemy import Connection, insert, select, update

from evaldocket.rubrics.checks.gold import GOLD_CODES, Compared, as_value
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.policy import gold_in, properties_in
from evaldocket.rubrics.values import Json, canonical, pack, unpack
from evaldocket.store import blocks, catalog, redaction, rows
from evaldocket.store.incoming import gold_key
from evaldocket.store.models import bodies, gold_edits, outputs
from evaldocket.store.queries import cases
from evaldocket.store.queries.cases import Case
from evaldocket.store.tasks import Placed, TaskWriter


def compared(db: Connection, case: Case) -> Compared:
    """The case against its gold, by the rubric that its run was checked with."""
    description = catalog.rubric_description(db, case.run_id)
    if not (description and case.sound):
        return Compared()
    return gold_in(description).compare(case.record.gold, as_value(case.record.output))


def sharing(db: Connection, case: Case) -> list[int]:
    """The outputs with this input and this gold. Were only one corrected, runs would seem to differ."""
    digest = select(outputs.c.case_digest).where(outputs.c.id == case.id).scalar_subquery()
    alike = select(outputs.c.id).where(
        outputs.c.family_id == case.family_id, outputs.c.case_digest == digest, outputs.c.purged.is_(None)
    )
    was = canonical(case.record.gold)
    found = [each.id for each in cases.each(db, list(db.scalars(alike))) if canonical(each.record.gold) == was]
    if case.id not in found:
        raise DocketError("This case was changed meanwhile, so your gold was NOT saved. Open it again.")
    return found


def carry_forward(db: Connection, run_id: int) -> int:
    """Repeat reviewers' corrections in a new run that still has the gold that they replaced. Says in how many."""
    edited = select(outputs.c.family_id, outputs.c.case_digest, gold_edits).select_from(gold_edits.join(outputs))
    replaced, latest = defaultdict(set), {}
    for edit in db.execute(edited.where(outputs.c.purged.is_(None)).order_by(gold_edits.c.id)):
        replaced[edit.case_digest].add(gold_key(unpack(edit.before)))
        latest[edit.case_digest] = edit
    count, unedited = 0, outputs.c.id.not_in(select(gold_edits.c.output_id))
    for case_digest, edit in latest.items():
        gold, same = unpack(edit.after), (outputs.c.family_id == edit.family_id, outputs.c.case_digest == case_digest)
        stale = replaced[case_digest] - {gold_key(gold)}
        found = db.execute(select(outputs.c.id, outputs.c.gold_key).where(*same, outputs.c.run_id == run_id, unedited))
        if output_ids := [n for n, key in found if key in stale]:
            change(db, output_ids, edit.reviewer, gold)
            count += len(output_ids)
    return count


def change(db: Connection, output_ids: list[int], reviewer: str, given: Json) -> None:
    placer = TaskWriter(db)
    blocks.forget(db, output_ids)
    for case in (each for each in cases.each(db, output_ids) if not each.purged):
        gold = redaction.value_for(db, case.id, given)
        edit = {"output_id": case.id, "reviewer": reviewer, "time": time.time()}
        db.execute(insert(gold_edits), edit | {"before": pack(case.record.gold), "after": pack(gold)})
        case.record = replace(case.record, gold=gold)
        db.execute(update(bodies).where(bodies.c.output_id == case.id).values(record=pack(case.record.body())))
        now = compared(db, case)
        findings = [each for each in case.findings if each.property.code not in GOLD_CODES]
        findings += now.findings(properties_in(catalog.rubric_description(db, case.run_id)))
        row = (
            update(outputs)
            .where(outputs.c.id == case.id)
            .values(field_set_id=rows.set_ids(db, [now.counts()])[0], gold_key=gold_key(gold))
        )
        import_id, position = db.execute(row.returning(outputs.c.import_id, outputs.c.position)).one()
        placed = [Placed(case.id, case.run_id, import_id, position, findings)]
        placer.replace_findings(placed)
        placer.place(placed, new=False)
