"""Writing outputs with their grades and votes, a short batch at a time."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from evaldocket.rubrics.checks.findings import FINDING_PREFIX
from evaldocket.rubrics.criteria import ERROR, Criterion, finding_criterion, fold, is_missing, is_number, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Note, Record
from evaldocket.rubrics.values import dumps, pack, pointer, steps, unpack
from evaldocket.store import (
    attachments,
    catalog,
    conversations,
    journal,
    notes,
    redaction,
    search,
    shapes,
    shrinks,
    splits,
    usage,
    votes,
)
from evaldocket.store import rows as stored_rows
from evaldocket.store.columns import insert_rows, rows_with
from evaldocket.store.database import require_alone
from evaldocket.store.erase import tombstones
from evaldocket.store.families import OlderDataError
from evaldocket.store.incoming import Checked, Identity, Incoming, digests_of
from evaldocket.store.labels import settle
from evaldocket.store.models import (
    answers,
    bodies,
    criteria,
    field_counts,
    grades,
    imports,
    outputs,
    runs,
    slices,
    tasks,
)
from evaldocket.store.models import votes as votes_table
from evaldocket.store.queries import cases, counts
from evaldocket.store.rows import BodyRow, GradeRow, OutputRow, SliceRow
from evaldocket.store.tasks import Placed, TaskWriter, bring_forward

Scale: TypeAlias = tuple[str, str, str]  # A run, a criterion's `name_key`, and a grader that gives it scores.

_ADD_REASON = update(grades).where(
    grades.c.output_id == bindparam("output"),
    grades.c.criterion_id == bindparam("criterion"),
    grades.c.grader == bindparam("by"),
    grades.c.reason == "",
)


class Stored(NamedTuple):
    id: int
    run_id: int
    import_id: int
    position: int
    content: bytes
    purged: bool | None


@dataclass
class Added:
    outputs: int = 0
    grades: int = 0
    votes: int = 0
    steps: int = 0
    unmatched: int = 0  # Grades that match no option.
    unchanged: int = 0  # Stored records whose unknown keys differ from the file's, and stay as they are.
    superseded: int = 0  # Votes in the file that their reviewers have since changed.
    tags: int = 0
    notes: int = 0
    rulings: int = 0
    erased: int = 0  # Outputs that were purged before, and are stored without their text.


def find_stored(db: Connection, identities: Sequence[Identity]) -> dict[Identity, Stored]:
    names = defaultdict(set)
    found: dict[Identity, Stored] = {}
    for run, name, _ in identities:
        names[run].add(name)
    for run, run_id in db.execute(select(runs.c.name, runs.c.id).where(runs.c.name.in_(names))).all():
        columns = f"name attempt {' '.join(Stored._fields)}"
        purged = journal.of_names(db, outputs.c.name, names[run])
        rows = rows_with(db, outputs, columns, {*names[run], *purged}, f"run_id = {run_id}")
        found |= {
            (run, name if name in names[run] else purged[name], attempt): Stored(*rest) for name, attempt, *rest in rows
        }
    return found


class Named(NamedTuple):
    id: int
    run: str
    attempt: int


def named(db: Connection, names: Collection[str]) -> dict[str, list[Named]]:
    """The outputs with each of these ids, in any run."""
    rows = select(outputs.c.name, outputs.c.id, runs.c.name, outputs.c.attempt).select_from(outputs.join(runs))
    rows, found = rows.where(outputs.c.purged.is_(None), runs.c.importing.is_(None)), defaultdict(list)
    for name, *rest in db.execute(rows.where(outputs.c.name.in_(names))):
        found[name].append(Named(*rest))
    return found


def stored_grades(db: Connection, output_ids: list[int]) -> dict[int, list[tuple[str, str, str]]]:
    """Each output's (criterion, grader, verdict as written)."""
    found = defaultdict(list)
    columns = select(grades.c.output_id, criteria.c.name, grades.c.grader, grades.c.written).join(criteria)
    for output_id, criterion, grader, written in db.execute(columns.where(grades.c.output_id.in_(output_ids))):
        found[output_id].append((criterion, grader, written))
    return found


def stored_verdicts(db: Connection, criterion_id: int) -> tuple[Counter[str], Counter[str]]:
    """How many current votes each option has, and how many grades each text."""

    def counted(text: ColumnElement[str], *conditions: ColumnElement[bool]) -> Counter[str]:
        return Counter(dict(db.execute(select(text, func.count()).where(*conditions).group_by(text)).all()))

    return (
        counted(answers.c.verdict, answers.c.criterion_id == criterion_id, votes.CAST),
        counted(grades.c.written, grades.c.criterion_id == criterion_id),
    )


def count_outputs(db: Connection, run_id: int) -> int:
    return db.execute(select(func.count()).where(outputs.c.run_id == run_id)).scalar_one()


def begin_import(db: Connection, fingerprint: bytes, sources: str, met: dict[int, int]) -> int:
    """The import to write under: an earlier one of the same records, an unfinished one that they cover, or a new one.

    `met` counts, for each earlier import, how many of its outputs are among these records.
    """
    if same := db.scalar(select(imports.c.id).where(imports.c.fingerprint == fingerprint)):
        found = int(same)
    else:
        row = {"fingerprint": fingerprint, "sources": sources, "started": time.time()}
        found = db.execute(insert(imports).values(row).returning(imports.c.id)).scalar_one()
    left = select(imports.c.id).where(~imports.c.complete, imports.c.id != found, imports.c.owner.is_(None))
    for import_id in db.scalars(left).all():
        if met.get(import_id, 0) == db.scalar(select(func.count()).where(outputs.c.import_id == import_id)):
            db.execute(update(imports).where(imports.c.id == import_id).values(finished_by=found))
    return found


def set_sources(db: Connection, import_id: int, sources: str) -> None:
    db.execute(update(imports).where(imports.c.id == import_id), {"sources": sources})


def finish_import(db: Connection, import_id: int) -> None:
    mine = (imports.c.id == import_id) | (imports.c.finished_by == import_id)
    db.execute(update(imports).where(mine, ~imports.c.complete).values(complete=True))


def write_batch(
    db: Connection,
    import_id: int,
    batch: Sequence[Incoming],
    added: Added,
    *,
    sampled: bool = False,
    scales: Collection[Scale] = (),
    first_id: int | None = None,
) -> None:
    """Store what is new in the batch. Its runs and their criteria are in the store already.

    Votes that were `sampled` at random go to the front of the sampling order, where estimates use them.
    No number from one of the `scales` is a verdict, not even 1 or 0. A lone output may take a `first_id` that is free.
    """
    placer, known = TaskWriter(db), find_stored(db, [item.identity for item in batch if not item.is_step])
    if known or any(item.is_step for item in batch):
        require_alone(db)
    for item in (each for each in batch if not each.is_step and each.identity in known):
        if known[item.identity].content != item.content:
            raise DocketError(
                f'Another command has just given the run "{item.run}" the id "{item.name}", with another input or '
                "output. Run this one again to see what clashes."
            )
    batch, erased = _without_purged_text(db, whole := batch, known.keys())
    tried = [item for item in batch if item.is_step]
    for run in {item.run for item in tried}:
        added.steps += shrinks.add(db, catalog.find_run(db, run).id, [s for s in tried if s.run == run])
    findings = cases.findings_of(db, [stored.id for stored in known.values()])
    old = {key: Placed.of(stored, findings[stored.id]) for key, stored in known.items() if not stored.purged}
    fresh = [(item, item.checked) for item in batch if item.checked and item.identity not in known]
    new = _add_outputs(db, import_id, fresh, first_id)
    placer.add_findings(list(new.values()))
    judged = _Judgements(db, placer, [output.id for output in old.values()], scales)
    for item in batch:
        if not item.is_step and (output := new.get(item.identity) or old.get(item.identity)):
            judged.take(item, output, erased=item.identity in erased)
    insert_rows(db, grades, judged.grades)
    placer.place(list(new.values()), new=True)
    unfinished = catalog.unfinished_imports(db) if old else ()  # Their outputs may have no tasks yet.
    placer.place([o for o in old.values() if o.verdicts or o.voted_on or o.import_id in unfinished], new=False)
    stored = redaction.rows(db, votes_table, [vote._asdict() for vote in judged.votes])
    judged.votes = [votes.Imported(**row) for row in stored]  # So that they are compared with the history as it is.
    added.rulings += len(votes.new_rulings(db, judged.votes))
    cast, superseded = votes.import_votes(db, judged.votes)
    added.tags += notes.import_tags(db, judged.tags)
    added.notes += notes.import_notes(db, judged.notes)
    if blank := [new[identity].id for identity in erased if identity in new]:
        db.execute(update(outputs).where(outputs.c.id.in_(blank)).values(purged=True))
        db.execute(update(tasks).where(tasks.c.output_id.in_(blank)).values(needed=0))
        settle(db, blank)
        added.erased += len(blank)
    if sampled:
        bring_forward(db, {(vote.output_id, vote.criterion_id) for vote in judged.votes})
    if judged.reasons:
        db.execute(_ADD_REASON, judged.reasons)
    regraded = {old[item.identity].id: item for item in batch if item.identity in old and item.grades and item.body}
    for n, record in cases.records_of(db, regraded).items():
        added.unchanged += record.extras.keys() != unpack(regraded[n].body).get("extras", {}).keys()
    if erased and (unused := {name for item in whole if item.checked for name in item.checked.attachments}):
        attachments.drop_unused(db, unused)
    added.unmatched += judged.unmatched
    added.outputs += len(new)
    added.grades += len(judged.grades)
    added.votes += cast
    added.superseded += superseded


def write_new(
    db: Connection,
    import_id: int,
    batch: Sequence[Incoming],
    added: Added,
    may_change: Callable[[int], bool],
    *,
    graded: bool,
) -> range:
    """Store outputs that may be taken back, and give their ids. If they are `graded`, with their grades and tasks.

    Raises OlderDataError for one that was purged before, or that would change a family which `may_change` denies.
    """
    if _purged_among(db, batch):
        raise OlderDataError
    fresh, placer = [(item, item.checked) for item in batch if item.checked], TaskWriter(db)
    new = list(_add_outputs(db, import_id, fresh, None, may_change).values())
    placer.add_findings(new)
    if graded:
        judged = _Judgements(db, placer, [], ())
        for (item, _), output in zip(fresh, new, strict=True):
            judged.take_grades(item, output)
        insert_rows(db, grades, judged.grades)
        placer.place(new, new=True)
        added.grades += len(judged.grades)
        added.unmatched += judged.unmatched
    added.outputs += len(new)
    return range(new[0].id, new[-1].id + 1)


def place_again(db: Connection, ids: range) -> None:
    """Give these outputs the tasks of criteria that their runs have got since."""
    rows = select(*outputs.c["id", "run_id", "import_id", "position"]).where(outputs.c.purged.is_(None))
    stored = db.execute(rows.where(outputs.c.id.between(ids[0], ids[-1]))).all()
    findings = cases.findings_of(db, list(ids))
    TaskWriter(db).place([Placed.of(row, findings[row.id]) for row in stored], new=False)


def _purged_among(db: Connection, batch: Sequence[Incoming]) -> set[bytes]:
    gone = tombstones.among(db, (each for item in batch for each in (item.case_digest, item.content)))
    return gone | _purged_when_redacted(db, batch)


def _without_purged_text(
    db: Connection, batch: Sequence[Incoming], stored: Collection[Identity]
) -> tuple[Sequence[Incoming], set[Identity]]:
    """The batch with each record that was purged before as a purge leaves it, and the identities of those."""
    if not (gone := _purged_among(db, batch)):
        return batch, set()
    alias, kept, erased = journal.maker(db), [], set()
    # An id or a key may hold the purged words. Those that the store still has do not.
    pointers = [*db.scalars(select(criteria.c.name).where(criteria.c.is_finding))]
    pointers += db.scalars(select(field_counts.c.field).distinct())
    keys = {step for each in pointers for step in steps(each)}
    rubrics = {run.name: dumps(catalog.rubric_description(db, run.id)) for run in catalog.list_runs(db)}

    def safe(place: str, run: str) -> str:
        return pointer(s if s in keys or s.isdecimal() or dumps(s) in rubrics[run] else alias(s) for s in steps(place))

    def had(column: ColumnElement[str], name: str) -> bool:
        return db.scalar(select(column).where(column == name).limit(1)) is not None

    for item in batch:
        if item.identity in stored or gone.isdisjoint((item.case_digest, item.content)):
            kept.append(item)
        elif not item.is_step:
            name = item.name if had(outputs.c.name, item.name) else alias(item.name)
            checked = item.checked and item.checked._replace(
                findings=[
                    replace(each, pointer=safe(each.pointer, item.run), message="", offset=None, marks=())
                    for each in item.checked.findings
                ],
                fields={safe(place, item.run): counts for place, counts in item.checked.fields.items()},
                slices={"origin": item.checked.slices["origin"]},
                repaired=None,
                family=None,
                turn=None,
                words="",
                seen=(),
                attachments=[],
                shape=None,
            )
            blank = item._replace(
                name=name,
                body=pack(replace(tombstones.blank(Record.from_body(unpack(item.body))), id=name).body()),
                checked=checked,
                grades=[replace(each, reason="") for each in item.grades],
                votes=[replace(each, note="") for each in item.votes if not each.criterion.startswith(FINDING_PREFIX)],
                tags=[],
                notes=[],
            )
            kept.append(blank)
            erased.add(blank.identity)
    return kept, erased


def _purged_when_redacted(db: Connection, batch: Sequence[Incoming]) -> set[bytes]:
    """The contents among these that were purged from a run which held them with placeholders."""
    if not tombstones.exist(db):
        return set()
    redactors, run_ids = redaction.in_use(db), {run.name: run.id for run in catalog.list_runs(db, hidden=True)}
    became = defaultdict(set)
    for redactor in set(redactors.values()):
        for item in batch:
            if not item.is_step and redactors.get(run_ids[item.run]) is not redactor:
                record = Record.from_body(unpack(item.body))
                for each in digests_of(redactor.record(Record(record.input, record.output))[0]):
                    became[each].add(item.content)
    return {content for each in tombstones.among(db, became) for content in became[each]}


def _add_outputs(
    db: Connection,
    import_id: int,
    fresh: list[tuple[Incoming, Checked]],
    first_id: int | None,
    may_change: Callable[[int], bool] | None = None,
) -> dict[Identity, Placed]:
    if not fresh:
        return {}
    named = select(runs.c.name, runs.c.id).where(runs.c.name.in_({item.run for item, _ in fresh}))
    run_ids, first = dict(db.execute(named).all()), first_id or journal.take_ids(db, outputs, len(fresh))
    numbered = [(n, item, checked) for n, (item, checked) in enumerate(fresh, first)]
    assigned = (turns := conversations.Turns(db, numbered)).families(may_change)
    members = [(run_ids[item.run], each.family_id) for (item, _), each in zip(fresh, assigned, strict=True)]
    set_ids = stored_rows.set_ids(db, [checked.fields for _, checked in fresh])
    shape_ids = shapes.ids_for(db, [checked.shape for _, checked in fresh])
    placed, rows = {}, list[OutputRow]()
    for (n, item, checked), (family_id, repeats), split, set_id, shape_id in zip(
        numbered, assigned, splits.for_new_outputs(db, members, first), set_ids, shape_ids, strict=True
    ):
        run_id = run_ids[item.run]
        placed[item.identity] = Placed(
            id=n, run_id=run_id, import_id=import_id, position=checked.facts["position"], findings=checked.findings
        )
        rows.append(
            {
                "id": n,
                "run_id": run_id,
                "name": item.name,
                "attempt": item.attempt,
                "import_id": import_id,
                "case_digest": turns.case_of(n),
                "content": item.content,
                "family_id": family_id,
                "split": split,
                "field_set_id": set_id,
                "shape_id": shape_id,
                "repeats": repeats or None,
                **checked.facts,
                "evidence": turns.evidence_of(n),
            }
        )
    insert_rows(db, outputs, rows)
    turns.settle()
    usage.add(db, {(run_ids[item.run], *fact) for item, checked in fresh for fact in checked.seen})
    insert_rows(db, bodies, [BodyRow(output_id=n, record=item.body, repaired=c.repaired) for n, item, c in numbered])
    attachments.link(db, {n: checked.attachments for n, _, checked in numbered if checked.attachments})
    add_slices(db, {n: checked.slices for n, _, checked in numbered})
    search.index(db, [(n, checked.words) for n, _, checked in numbered if checked.words])
    counts.add_cached(db, {n: item.body for n, item, checked in numbered if checked.facts["tokens_in"]})
    return placed


def add_slices(db: Connection, sliced: dict[int, dict[str, str]]) -> None:
    rows: list[SliceRow] = [
        {"name": name, "value": value, "output_id": n} for n, own in sliced.items() for name, value in own.items()
    ]
    insert_rows(db, slices, rows)


class _Judgements:
    """A batch's new grades, and its votes, matched to their runs' criteria."""

    def __init__(self, db: Connection, placer: TaskWriter, old_ids: list[int], scales: Collection[Scale]) -> None:
        self.grades: list[GradeRow] = []
        self.reasons: list[dict[str, Any]] = []  # For stored grades that came without one.
        self.votes: list[votes.Imported] = []
        self.tags: list[tuple[int, str]] = []
        self.notes: list[tuple[int, Note]] = []
        self._placer, self._scales = placer, scales
        self._verdicts: dict[tuple[int, str], str] = {}
        self._by_name: dict[int, dict[str, tuple[int, Criterion]]] = {}
        had = select(grades.c.output_id, grades.c.criterion_id, grades.c.grader).where(grades.c.output_id.in_(old_ids))
        self._graded = {tuple(row) for row in db.execute(had)}

    @property
    def unmatched(self) -> int:
        return sum(row["verdict"] == ERROR and fold(row["written"]) != ERROR for row in self.grades)

    def take(self, item: Incoming, output: Placed, *, erased: bool) -> None:
        if item.tags or item.notes:
            self.tags += [(output.id, tag) for tag in item.tags]
            self.notes += [(output.id, note) for note in item.notes]
        self.take_grades(item, output, erased=erased)
        self._take_votes(item, output)

    def take_grades(self, item: Incoming, output: Placed, *, erased: bool = False) -> None:
        for grade in item.grades:
            name, grader, written = grade.criterion, grade.grader, grade.verdict
            criterion_id, criterion = self._criterion(output.run_id, name)
            if (key := (output.id, criterion_id, grader)) not in self._graded:
                self._graded.add(key)
                if criterion.takes_scores:
                    verdict: str | None = criterion.grade(written, grade.extras.get("score"))
                elif (verdict := self._verdicts.get((criterion_id, written))) is None:
                    verdict = self._verdicts[criterion_id, written] = criterion.grade(written)
                assert verdict
                if self._scales and (item.run, name_key(name), grader) in self._scales:
                    is_score = is_number(fold(written)) and fold(written) not in dict(criterion.renamed)
                    verdict = ERROR if is_score else verdict
                output.verdicts.setdefault(criterion_id, {})[grader] = verdict
                self.grades.append(
                    {
                        "output_id": output.id,
                        "criterion_id": criterion_id,
                        "grader": grader,
                        "verdict": verdict,
                        "written": verdict if erased else written,
                        "reason": grade.reason,
                        "extras": pack(grade.extras) if grade.extras and not erased else None,
                    }
                )
            elif grade.reason:
                self.reasons.append(
                    {"output": output.id, "criterion": criterion_id, "by": grader, "reason": grade.reason}
                )

    def _take_votes(self, item: Incoming, output: Placed) -> None:
        for vote in item.votes:
            criterion_id, criterion = self._criterion(output.run_id, vote.criterion)
            if (option := criterion.vote(vote.verdict)) is None:
                assert is_missing(vote.verdict), "votes are matched to their options before anything is written"
                self.notes.append((output.id, Note(vote.reviewer, vote.note)))
                continue
            output.voted_on.add(criterion_id)
            self.votes.append(
                votes.Imported(
                    output_id=output.id,
                    criterion_id=criterion_id,
                    reviewer=vote.reviewer,
                    verdict=option,
                    note=vote.note,
                    ruling=vote.ruling,
                    blind=vote.blind,
                )
            )

    def _criterion(self, run_id: int, name: str) -> tuple[int, Criterion]:
        if name.startswith(FINDING_PREFIX):
            return self._placer.finding_question(name), finding_criterion(name)
        if run_id not in self._by_name:
            current = (held for held in self._placer.criteria(run_id) if held.current)
            self._by_name[run_id] = {name_key(held.criterion.id): (held.id, held.criterion) for held in current}
        return self._by_name[run_id][name_key(name)]
