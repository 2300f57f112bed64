"""Applying another rubric to stored outputs. Votes stay with the question as it was asked."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from sqlalchemy import Connection, bindparam, delete, func, select, update

from evaldocket.rubrics.checks.findings import Assessment, stopped
from evaldocket.rubrics.criteria import DEFAULT_CRITERION, Criterion, fold, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redacted_checks import changed_checks
from evaldocket.rubrics.values import pack, unpack
from evaldocket.store import blocks, catalog, rows, shapes, usage, votes
from evaldocket.store.catalog import Run, RunCriterion
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import Store, upsert
from evaldocket.store.grades import ASKED, set_criteria
from evaldocket.store.ingest import add_slices, count_outputs
from evaldocket.store.labels import RULE, settle
from evaldocket.store.models import answers, bodies, field_counts, grades, outputs, runs, settings, slices, tasks
from evaldocket.store.queries import cases
from evaldocket.store.rows import GradeRow
from evaldocket.store.tasks import Placed, TaskWriter, bring_forward

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


class Adopter(NamedTuple):
    to: RunCriterion
    renamed: dict[str, str] | None  # The new options, by the old ones folded. None: it takes grades, but no votes.

    def spelling(self, verdict: str) -> str:
        return (self.renamed or {}).get(fold(verdict), verdict)


def heirs_of(held: list[RunCriterion], rubric: "Rubric") -> dict[int, Adopter]:
    """By the id of each version that has one. A log's grades name no version, so they follow the name anyway."""
    current = {name_key(each.criterion.id): each for each in held if each.current}
    heirs = {
        each.id: Adopter(to, None) for each in held if (to := current.get(name_key(each.criterion.id), each)) != each
    }
    for name, adopted in rubric.adopts.items():
        for each in held:
            for spelled in _names(each.criterion) & adopted.keys():
                if each != current[name]:
                    heirs[each.id] = Adopter(current[name], adopted[spelled])
    return heirs


def refuse_unmatched(db: Connection, run_id: int, held: list[RunCriterion], heirs: dict[int, Adopter]) -> None:
    for each in held:
        if (heir := heirs.get(each.id)) and heir.renamed is not None:
            for table, column in ((answers, answers.c.verdict), (tasks, tasks.c.label)):
                used = select(column).select_from(table.join(outputs)).where(outputs.c.run_id == run_id)
                for verdict in db.scalars(used.where(table.c.criterion_id == each.id, column.is_not(None)).distinct()):
                    if heir.to.criterion.vote(heir.spelling(verdict)) is None:
                        old, new = f"{each.criterion.id}@{each.criterion.version}", heir.to.criterion
                        raise DocketError(
                            f'{old} has votes for "{verdict}", which is no option of {new.id} now. Say which it '
                            f"becomes, as in: adopts: {{{old}: {{{verdict}: NEW_OPTION}}}}"
                        )


def carry_grades(db: Connection, heirs: dict[int, Adopter], output_ids: list[int]) -> None:
    rows = db.execute(select(grades).where(grades.c.output_id.in_(output_ids))).all() if heirs else []
    had = {(row.output_id, row.criterion_id, row.grader): row.verdict for row in rows}
    added = {}
    for row in rows:
        # A grader that was run here answered the question as it was worded then.
        made_here = row.extras and ASKED in unpack(row.extras)
        score = unpack(row.extras).get("score") if row.extras else None
        if (heir := heirs.get(row.criterion_id)) and not (made_here and heir.renamed is None):
            key, verdict = (
                (row.output_id, heir.to.id, row.grader),
                heir.to.criterion.grade(heir.spelling(row.written), score),
            )
            if key not in had:
                added[key] = GradeRow(
                    output_id=row.output_id,
                    criterion_id=heir.to.id,
                    grader=row.grader,
                    verdict=verdict,
                    written=row.written,
                    reason=row.reason,
                    extras=row.extras,
                )
            elif fold(row.written) in (heir.renamed or {}) and had[key] != verdict:  # Carried before it was renamed.
                same = zip(grades.primary_key, key, strict=True)
                db.execute(grades.update().where(*(column == value for column, value in same)).values(verdict=verdict))
    insert_rows(db, grades, list(added.values()))


def voted_on(db: Connection, heirs: dict[int, Adopter], output_ids: list[int]) -> list[tuple[int, int]]:
    """The (output, new criterion) that have something to adopt."""
    adopted = [n for n, heir in heirs.items() if heir.renamed is not None]
    said = select(tasks.c.output_id, tasks.c.criterion_id).where(
        tasks.c.output_id.in_(output_ids), tasks.c.criterion_id.in_(adopted)
    )
    some = select(answers.c.vote_id).where(answers.c.output_id == tasks.c.output_id).exists() | tasks.c.basis.is_not(
        None
    )
    return [(output_id, heirs[old].to.id) for output_id, old in db.execute(said.where(some))]


def carry_votes(db: Connection, heirs: dict[int, Adopter], output_ids: list[int]) -> None:
    """What a reviewer has already said under the new version stands."""
    for case in cases.each(db, output_ids):
        latest: dict[tuple[int, str, str | None], tuple[cases.Event, Adopter]] = {}
        for old in case.questions:
            if (heir := heirs.get(old.key.criterion_id)) and heir.renamed is not None:
                for event in [*old.answers.values(), *([old.ruling] if old.ruling else [])]:
                    key = (heir.to.id, event.act, None if event.act == RULE else event.reviewer)
                    if event.act != votes.DEFER and (key not in latest or latest[key][0].id < event.id):
                        latest[key] = (event, heir)
        for (criterion_id, act, who), (event, heir) in sorted(latest.items(), key=lambda item: item[1][0].id):
            history = next((q.history for q in case.questions if q.key.criterion_id == criterion_id), [])
            if not any(each.act == act and who in (None, each.reviewer) for each in history):
                verdict = event.verdict and heir.to.criterion.vote(heir.spelling(event.verdict))
                votes.adopt(db, event.id, criterion_id, verdict)
    sampled = select(tasks.c.output_id, tasks.c.criterion_id).where(
        tasks.c.output_id.in_(output_ids), tasks.c.position < 0
    )
    adopted = {old: heir.to.id for old, heir in heirs.items() if heir.renamed is not None}
    bring_forward(db, {(output_id, adopted[old]) for output_id, old in db.execute(sampled) if old in adopted})
    settle(db, output_ids)


def _names(criterion: Criterion) -> set[str]:
    return {name_key(criterion.id), name_key(f"{criterion.id}@{criterion.version}")}


_BATCH = 250
_CHANGED = "checks that the recheck of run {} changes"


@dataclass
class Rechecked:
    outputs: int = 0
    failing: int = 0
    redacted: int = 0
    retired: dict[str, int] = field(default_factory=dict)  # Labels on each NAME@VERSION that is no longer asked.
    adopted: dict[str, int] = field(default_factory=dict)


# Given what has changed and pages of records, it gives each page's rows with its records' assessments and shapes.
Assess: TypeAlias = Callable[
    [set[str], Iterator[tuple[Sequence[Any], list[tuple[Record, Assessment | None]]]]],
    Iterator[tuple[Sequence[Any], list[tuple[Assessment, str]]]],
]


def recheck(
    store: Store, run: Run, rubric: "Rubric", assess: Assess, progress: Callable[[str, int, int], None]
) -> Rechecked:
    """Until the last batch is in, the run is marked, and the queue skips it. Running it again finishes it."""
    with store.write() as db:
        changed = _changed_checks(db, run, rubric)
        _switch(db, run, rubric)
        total, held = count_outputs(db, run.id), catalog.criteria_of(db, run.id)
        heirs = heirs_of(held, rubric)
        refuse_unmatched(db, run.id, held, heirs)
    done = Rechecked()
    for stored, results in assess(changed, _pages(store, run, done)):
        assessed = {row.id: found for row, (found, _) in zip(stored, results, strict=True)}
        shaped = {row.id: shape for row, (_, shape) in zip(stored, results, strict=True)}
        batch, ids = [Placed.of(row, assessed[row.id].findings) for row in stored], list(assessed)
        with store.batch() as db:
            placer = TaskWriter(db)
            placer.replace_findings(batch)
            carry_grades(db, heirs, ids)
            adopting = voted_on(db, heirs, ids)
            for output in batch:
                output.voted_on = {criterion_id for output_id, criterion_id in adopting if output_id == output.id}
            placer.place(batch, new=False)
            carry_votes(db, heirs, sorted({output_id for output_id, _ in adopting}))
            db.execute(delete(slices).where(slices.c.output_id.in_(ids)))
            add_slices(db, {n: found.slices for n, found in assessed.items()})
            _replace_scores(db, assessed)
            shapes.replace(db, shaped)
            usage.add(db, {(run.id, *fact) for found in assessed.values() for fact in found.seen})
        done.outputs += len(batch)
        done.failing += sum(bool(output.findings) for output in batch)
        progress(f"Rechecking {run.name}", done.outputs, total)
    with store.write() as db:
        db.execute(update(runs).where(runs.c.id == run.id).values(rechecking=False))
        shapes.drop_unused(db)
        db.execute(delete(settings).where(settings.c.name == _CHANGED.format(run.id)))
    with store.read() as db:
        labels = (
            select(func.count())
            .select_from(tasks.join(outputs))
            .where(outputs.c.run_id == run.id, tasks.c.label.is_not(None))
        )
        for each in held:
            if not each.asked and (count := db.scalar(labels.where(tasks.c.criterion_id == each.id))):
                adopted = each.id in heirs and heirs[each.id].renamed is not None
                (done.adopted if adopted else done.retired)[f"{each.criterion.id}@{each.criterion.version}"] = count
    return done


def _pages(
    store: Store, run: Run, done: Rechecked
) -> Iterator[tuple[Sequence[Any], list[tuple[Record, Assessment | None]]]]:
    """A redacted record comes with what was found in it before."""
    after, kept = 0, select(outputs.c.id).where(outputs.c.run_id == run.id, outputs.c.purged.is_(None))
    while True:
        with store.read() as db:
            page = db.scalars(kept.where(outputs.c.id > after).order_by(outputs.c.id).limit(_BATCH))
            records = cases.records_of(db, cases.within_budget(db, list(page)))
            rows = select(outputs.c.id, outputs.c.run_id, outputs.c.import_id, outputs.c.position)
            stored = db.execute(rows.where(outputs.c.id.in_(records)).order_by(outputs.c.id)).all()
            earlier = _assessments(db, [n for n, record in records.items() if record.redacted])
        if not records:
            return
        done.redacted += len(earlier)
        after = max(records)
        yield stored, [(records[row.id], earlier.get(row.id)) for row in stored]


def _changed_checks(db: Connection, run: Run, rubric: "Rubric") -> set[str]:
    """They are kept until the recheck ends: after an interruption, the run's rubric is the new one already."""
    name, edited = _CHANGED.format(run.id), bool(usage.changed_files(db, run.id, rubric.path.parent))
    changed = changed_checks(catalog.rubric_description(db, run.id), rubric.description(), files_changed=edited)
    if edited:
        usage.forget_files(db, run.id)
    changed.update((db.scalar(select(settings.c.value).where(settings.c.name == name)) or "").split())
    db.execute(upsert(db, settings), {"name": name, "value": " ".join(sorted(changed))})
    return changed


def _assessments(db: Connection, ids: list[int]) -> dict[int, Assessment]:
    """As they are stored."""
    if not ids:
        return {}
    findings, found = cases.findings_of(db, ids), {}
    rows = select(outputs.c.id, outputs.c.repaired_valid, bodies.c.repaired).join(bodies).where(outputs.c.id.in_(ids))
    for n, valid, repaired in db.execute(rows):
        found[n] = Assessment(findings[n], repaired=repaired and unpack(repaired), repaired_valid=valid)
    for row in db.execute(select(slices).where(slices.c.output_id.in_(ids))):
        found[row.output_id].slices[row.name] = row.value
    compared = select(outputs.c.id, field_counts).where(field_counts.c.set_id == outputs.c.field_set_id)
    for row in db.execute(compared.where(outputs.c.id.in_(ids))):
        found[row.id].fields[row.field] = (row.hits, row.leaves)
    return found


def _switch(db: Connection, run: Run, rubric: "Rubric") -> None:
    held = [each for each in catalog.criteria_of(db, run.id) if each.current]
    named = {name_key(criterion.id) for criterion in rubric.criteria}
    others = [each.criterion for each in held if name_key(each.criterion.id) not in named]
    from_logs = [criterion for criterion in others if not criterion.question]
    asked = list(rubric.criteria) or from_logs or [Criterion(DEFAULT_CRITERION)]
    set_criteria(db, run.id, asked, [criterion for criterion in others if criterion not in asked], {})
    db.execute(
        update(runs).where(runs.c.id == run.id).values(rubric_id=catalog.save_rubric(db, rubric), rechecking=True)
    )


def _replace_scores(db: Connection, assessed: dict[int, Assessment]) -> None:
    set_ids = rows.set_ids(db, [each.fields for each in assessed.values()])
    scores = [
        {"n": n, "sound": not stopped(each.findings), "field_set_id": set_id, "repaired_valid": each.repaired_valid}
        for (n, each), set_id in zip(assessed.items(), set_ids, strict=True)
    ]
    db.execute(update(outputs).where(outputs.c.id == bindparam("n")), scores)
    blocks.forget(db, assessed)
    db.execute(
        update(bodies).where(bodies.c.output_id.in_(assessed), bodies.c.repaired.is_not(None)).values(repaired=None)
    )
    if copies := [
        {"n": n, "repaired": pack(each.repaired)} for n, each in assessed.items() if each.repaired is not None
    ]:
        db.execute(update(bodies).where(bodies.c.output_id == bindparam("n")), copies)
