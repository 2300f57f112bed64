"""Deleting a run, with all that hangs on it."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, delete, except_, func, select, update

from evaldocket.rubrics.criteria import finding_criterion
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import digest, pack, unpack
from evaldocket.store import alerts, blocks, decisions, hours, journal, search, shapes
from evaldocket.store import models as t
from evaldocket.store.catalog import Run
from evaldocket.store.columns import insert_rows
from evaldocket.store.database import Store, require_alone
from evaldocket.store.erase.tombstones import ERASED_REPLY, PURGED
from evaldocket.store.labels import INHERITED, RULING, SOURCE_LABEL
from evaldocket.store.queries import cases
from evaldocket.store.queue.holds import OUT
from evaldocket.store.votes import CAST
from evaldocket.store.words import words_of

_PAGE = 2000


class Losses(NamedTuple):
    outputs: int
    votes: int
    rulings: int
    regressions: int
    notes: int
    tags: int
    grades: int
    shrinks: int
    pending_calls: int
    in_packets: int  # Questions that are out.
    inherited: int  # Labels of later runs, which stay.


def losses(db: Connection, run: Run) -> Losses:
    own = select(t.outputs.c.id).where(t.outputs.c.run_id == run.id)

    def count(table: Table, *conditions: ColumnElement[bool]) -> int:
        mine = table.c.run_id == run.id if "run_id" in table.c else table.c.output_id.in_(own)
        return db.execute(select(func.count()).select_from(table).where(mine, *conditions)).scalar_one()

    shrinks = set(db.scalars(select(t.shrinks.c.id).where(t.shrinks.c.output_id.in_(own))))
    heirs = select(func.count()).where(t.tasks.c.source_id.in_(own), t.tasks.c.basis == INHERITED)
    return Losses(
        outputs=count(t.outputs),
        votes=count(t.answers, CAST),
        rulings=count(t.tasks, t.tasks.c.basis == RULING),
        regressions=sum(n in shrinks and each.act == decisions.CONFIRM for n, each in decisions.current(db).items()),
        notes=count(t.notes, t.notes.c.replaces_id.is_(None)) + count(t.votes, t.votes.c.note != ""),
        tags=count(t.tags),
        grades=count(t.grades),
        shrinks=len(shrinks),
        pending_calls=count(t.calls),
        in_packets=count(t.holds, t.holds.c.state == OUT),
        inherited=db.execute(heirs).scalar_one(),
    )


def delete_run(db: Connection, run: Run) -> None:
    own = select(t.outputs.c.id).where(t.outputs.c.run_id == run.id)
    for table in (t.runs, t.outputs, t.shrinks):
        journal.remember(db, table)
    heirs = update(t.tasks).where(t.tasks.c.source_id.in_(own))
    db.execute(heirs.values(inherited_label=func.coalesce(SOURCE_LABEL, t.tasks.c.inherited_label)))
    _leave_families(db, run, mine := t.outputs.c.run_id == run.id)
    _leave_index(db, mine)
    _leave_cache(db, run)
    imports = {*db.scalars(own.with_only_columns(t.outputs.c.import_id).distinct())}
    imports.update(db.scalars(select(t.imports.c.id).where(t.imports.c.fingerprint == digest(["run", run.name]))))
    for table in reversed(t.metadata.sorted_tables):
        for condition in _hanging_on(table, t.runs, t.runs.c.id == run.id):
            db.execute(delete(table).where(condition))
    for import_id in imports:
        _leave_import(db, import_id)
    _forget_field_names(db)
    alerts.forget_without_runs(db)
    _leave_log(db, run)


def take_back(store: Store, run: Run) -> None:
    """Delete a hidden run, a page at a time so that no vote waits."""
    own = select(t.outputs.c.id).where(t.outputs.c.run_id == run.id)
    while True:
        with store.batch() as db:
            if db.scalar(select(t.runs.c.importing).where(t.runs.c.id == run.id)) is None:
                return
            if not (ids := db.scalars(own.order_by(t.outputs.c.id).limit(_PAGE)).all()):
                delete_run(db, run)
                return
            journal.remember(db, t.outputs)
            page = (t.outputs.c.run_id == run.id) & t.outputs.c.id.between(ids[0], ids[-1])
            _leave_families(db, run, page)
            _leave_index(db, page)
            for table in reversed(t.metadata.sorted_tables):
                for condition in _hanging_on(table, t.outputs, page):
                    db.execute(delete(table).where(condition))


def delete_output(db: Connection, output_id: int) -> None:
    """To store another in its place. Nobody has worked on it."""
    require_alone(db)
    search.forget(db, [(n, words_of(record)) for n, record in cases.records_of(db, [output_id]).items()])
    its_strata = t.strata.c.id.in_(select(t.tasks.c.stratum_id).where(t.tasks.c.output_id == output_id))
    db.execute(update(t.strata).where(its_strata).values(size=t.strata.c.size - 1))
    blocks.forget(db, [output_id])
    hours.forget(db, [output_id])
    for table in reversed(t.metadata.sorted_tables):
        for condition in _hanging_on(table, t.outputs, t.outputs.c.id == output_id):
            db.execute(delete(table).where(condition))


def _hanging_on(table: Table, root: Table, chosen: ColumnElement[bool]) -> Iterator[ColumnElement[bool]]:
    """Each way in which a row can hang on the `chosen` of `root`. By the foreign keys, so that no table is missed."""
    if table is root:
        yield chosen
    for key in sorted(table.foreign_keys, key=lambda key: key.parent.name):
        if key.column.table is not table:
            for condition in _hanging_on(key.column.table, root, chosen):
                yield key.parent.in_(select(key.column).where(condition))


def _leave_families(db: Connection, run: Run, going: ColumnElement[bool]) -> None:
    """A family lives on if another run has it, or if it has a split, which its outputs must get should they return."""
    mine, other = select(t.outputs.c.family_id).where(going), t.outputs.alias()

    def lives_on(family: ColumnElement[int]) -> ColumnElement[bool]:
        elsewhere = select(other.c.id).where(other.c.family_id == family, other.c.run_id != run.id).exists()
        return elsewhere | select(t.splits).where(t.splits.c.family_id == family).exists()

    named = select(t.family_names).where(t.family_names.c.family_id == t.outputs.c.id).exists()
    firsts = select(t.outputs.c.id, t.outputs.c.case_digest).where(going, ~named, lives_on(t.outputs.c.id))
    after, made_up = 0, set[str]()
    while rows := db.execute(firsts.where(t.outputs.c.id > after).order_by(t.outputs.c.id).limit(2000)).all():
        names = {case_digest.hex()[:12]: n for n, case_digest in rows}  # Each goes by its first output until now.
        taken = set(db.scalars(select(t.family_names.c.name).where(t.family_names.c.name.in_(names))))
        insert_rows(db, t.family_names, [{"name": name, "family_id": names[name]} for name in names.keys() - taken])
        after = rows[-1].id
        made_up.update(names)
    alone = (
        ~select(other.c.id).where(other.c.family_id == t.family_names.c.family_id, other.c.run_id != run.id).exists()
    )
    alias, last = journal.maker(db), t.family_names.c.family_id.in_(mine) & alone & lives_on(t.family_names.c.family_id)
    for name in db.scalars(select(t.family_names.c.name).where(last)).all():  # `families.assign` knows it by its alias.
        if not journal.is_alias(name) and name not in made_up:
            db.execute(update(t.family_names).where(t.family_names.c.name == name).values(name=alias(name)))
    for table in (t.cases, t.family_names):
        db.execute(delete(table).where(table.c.family_id.in_(mine), ~lives_on(table.c.family_id)))


def _leave_index(db: Connection, going: ColumnElement[bool]) -> None:
    kept = select(t.bodies.c.output_id, t.bodies.c.record).join(t.outputs).order_by(t.bodies.c.output_id)
    kept = kept.where(going, t.outputs.c.purged.is_(None))
    for rows in db.execute(kept, execution_options={"yield_per": 100}).partitions():
        search.forget(db, [(n, words_of(Record.from_body(unpack(body)))) for n, body in rows])


def _leave_cache(db: Connection, run: Run) -> None:
    """Erase the replies that may quote the run, unless another run has the same text or the same trial."""
    shown = select(t.outputs.c.content, t.outputs.c.evidence, t.outputs.c.gold_key)
    mine = t.outputs.c.run_id == run.id
    graded = except_(shown.where(mine), shown.where(~mine)).subquery()
    tried = select(t.step_trials.c.trial_id).select_from(
        t.step_trials.join(t.shrink_steps).join(t.shrinks).join(t.outputs)
    )
    erased = update(t.trials).values(reply=ERASED_REPLY, number=None, target="")
    db.execute(erased.where(t.trials.c.case_digest.in_(select(graded.c.content))))
    db.execute(erased.where(t.trials.c.id.in_(except_(tried.where(mine), tried.where(~mine)))))


def _forget_field_names(db: Connection) -> None:
    """The keys of an output or a gold are its text too. Those that no run has any more go."""
    unused = except_(select(t.field_sets.c.id), select(t.outputs.c.field_set_id))
    db.execute(delete(t.field_counts).where(t.field_counts.c.set_id.in_(unused)))
    db.execute(delete(t.field_sets).where(t.field_sets.c.id.in_(unused)))
    shapes.drop_unused(db)
    unasked = except_(select(t.criteria.c.id).where(t.criteria.c.is_finding), select(t.tasks.c.criterion_id))
    # These rows stay, so that no id is given again while somebody still holds it.
    for n, name in db.execute(select(t.criteria.c.id, t.criteria.c.name).where(t.criteria.c.id.in_(unasked))).all():
        asked = finding_criterion(":".join([*name.split(":")[:2], ""]))
        values = {"name": asked.id, "body": pack(asdict(asked)), "digest": digest(["deleted", n])}
        db.execute(update(t.criteria).where(t.criteria.c.id == n).values(values))


def _leave_log(db: Connection, run: Run) -> None:
    """The entry of a purge names some of its outputs by their ids."""
    own = f" of {run.name}"
    for n, subject in db.execute(select(t.journal.c.id, t.journal.c.subject).where(t.journal.c.act == "purge")).all():
        named = [PURGED + each[each.index(own) :] if f"{own} " in f"{each} " else each for each in subject.split(", ")]
        db.execute(update(t.journal).where(t.journal.c.id == n).values(subject=", ".join(named)))


def _leave_import(db: Connection, import_id: int) -> None:
    """The same files, imported again, are a new import, which the queue skips until it is whole."""
    this = t.imports.c.id == import_id
    if any(
        db.scalar(select(each.c.id).where(each.c.import_id == import_id).limit(1)) for each in (t.strata, t.outputs)
    ):
        db.execute(update(t.imports).where(this).values(fingerprint=digest(["deleted in part", import_id])))
    else:
        db.execute(update(t.imports).where(t.imports.c.finished_by == import_id).values(finished_by=None))
        db.execute(delete(t.imports).where(this))
