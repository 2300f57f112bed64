"""An import's way into the store. A small one is a single transaction, and a large one is written as it is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from evaldocket.events import OnProgress
from evaldocket.importer import validate
from evaldocket.importer.attachments import Attachments
from evaldocket.importer.shrinks import link_lineages
from evaldocket.importer.validate import RunSummary, Validator
from evaldocket.rubrics.checks.gold import ROUGH
from evaldocket.rubrics.criteria import Criterion, fold, is_number, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import NUMBER
from evaldocket.store import catalog, gold, grades, hours, ingest, redaction
from evaldocket.store.database import Connection, Store
from evaldocket.store.incoming import Incoming
from evaldocket.store.pending import Pending, sweep

CORRECTED = "Outputs that were given the gold that a reviewer had set for their input: {:,}."


class RunTakenError(DocketError):
    """Another command made a run while this import was reading records for it."""


@dataclass
class Written(ingest.Added):
    runs: list[str] = field(default_factory=list)
    records: int = 0
    failing: int = 0
    broken: list[str] = field(default_factory=list)
    rough: int = 0
    remarks: list[str] = field(default_factory=list)


class Writer:
    """Takes an import's batches. Until `finish`, all that it has written is hidden, and `close` takes it back."""

    def __init__(
        self,
        opened: Callable[[], Store],
        validator: Validator,
        sources: str,
        attached: Attachments | None = None,
        discard: Callable[[], bool] = lambda: False,
    ) -> None:
        """The store is `opened` for the first write. If it was made for this import, `discard` removes it."""
        self._opened, self._validator, self._sources, self._attached = opened, validator, sources, attached
        self._discard, self._done = discard, Written()
        self._held: list[Incoming] = []
        self._pending: Pending | None = None
        self._criteria: Sequence[Criterion] = ()  # Those that hidden runs are given.
        self._graded: list[range] = []  # The hidden outputs that have their tasks.
        self._waiting, self._all_wait = 0, False

    def add(self, batch: list[Incoming]) -> None:
        self._count(batch)
        if self._pending is None:
            size = sum(len(item.body) for item in (*self._held, *batch))
            if self._done.records <= validate.BATCH_RECORDS and size <= validate.BATCH_BYTES:
                self._held += batch
                return
            self._pending = Pending(self._opened(), self._sources)
            self._criteria = self._known_criteria()
            self._put(self._pending, self._held)
            self._held = []
        self._put(self._pending, batch)

    def finish(self, progress: OnProgress, *, sampled: bool = False) -> Written:
        """Call it once the last record is accepted."""
        store, validator, pending = self._opened(), self._validator, self._pending

        def write(import_id: int, batch: list[Incoming], db: Connection) -> None:
            ingest.write_batch(db, import_id, batch, self._done, sampled=sampled, scales=validator.scales)

        if pending is None:
            sweep(store)
            self._save_attachments(self._held)
            with store.write() as db:
                self._refuse_taken(db)
                self._begin_runs(db)
                import_id = ingest.begin_import(db, validator.fingerprint, self._sources, validator.imports_met)
                write(import_id, self._held, db)
                self._end(db, import_id)
        else:
            with store.write() as db:
                self._refuse_taken(db)
                import_id = pending.accept(db, validator.fingerprint, validator.imports_met)
                self._begin_runs(db)
            for ids in self._graded if self._has_other_criteria() else ():
                with store.batch() as db:
                    ingest.place_again(db, ids)
            stored = 0
            for batch in pending.kept():
                self._save_attachments(batch)
                store.beside(partial(write, import_id, batch))
                progress("Storing", stored := stored + len(batch), self._waiting)
            with store.write() as db:
                self._end(db, import_id)
        store.catch_up()
        return self._done

    def close(self) -> None:
        if pending := self._pending:
            try:
                if not (pending.is_all_there_is() and self._discard()):
                    pending.clear()
            finally:
                pending.close()

    def _count(self, batch: list[Incoming]) -> None:
        done = self._done
        done.records += len(batch)
        for findings in (each.checked.findings for each in batch if each.checked and each.checked.findings):
            done.failing += 1
            done.rough += any(each.message.endswith(ROUGH) for each in findings)
            done.broken = done.broken or [f.message for f in findings if f.property.code == "CHECK_ERROR"]

    def _put(self, pending: Pending, batch: list[Incoming]) -> None:
        """Once a batch has had to wait, all later ones do, so that the outputs stay in the file's order."""
        new = [item for item in batch if item.checked]
        self._all_wait = self._all_wait or not all(map(self._can_be_hidden, batch))
        if new and not self._all_wait:
            redactor = self._validator.redactor
            for name in dict.fromkeys(item.run for item in new):
                pending.hide_run(name, self._validator.rubric, redactor.wanted if redactor else (), self._criteria)
            graded = self._can_be_graded(new)
            if (ids := pending.write(new, self._done, graded=graded)) is None:
                self._all_wait = True
            else:
                self._graded += [ids] * graded
                batch = list(_left_to_do(batch, graded))
        if batch:
            pending.keep(batch)
            self._waiting += len(batch)

    def _can_be_hidden(self, item: Incoming) -> bool:
        if item.is_step or self._validator.runs[item.run].stored:
            return False
        return not (item.checked and (item.checked.attachments or item.checked.turn))

    def _known_criteria(self) -> Sequence[Criterion]:
        """The rubric's, unless the whole file has a say in one, or storing it would change an older run's."""
        written = self._validator.rubric.criteria if self._validator.rubric else ()
        with self._opened().read() as db:
            stored = {(each.id, each.version): each for each in catalog.all_criteria(db).values()}
        return written if all(c.kind != NUMBER and stored.get((c.id, c.version), c) == c for c in written) else ()

    def _can_be_graded(self, batch: list[Incoming]) -> bool:
        """Whether a grader's 1 is a pass or a point on a scale shows only in all of its grades."""
        verdicts = {grade.verdict for item in batch for grade in item.grades}
        return not (self._has_other_criteria() or any(is_number(fold(each)) for each in verdicts))

    def _has_other_criteria(self) -> bool:
        own = {name_key(each.id) for each in self._criteria}
        return not own or any(
            key not in own and not tally.criterion.is_finding for (key, _), tally in self._validator.tallies.items()
        )

    def _save_attachments(self, batch: list[Incoming]) -> None:
        if self._attached:
            self._attached.save(self._opened(), batch)

    def _refuse_taken(self, db: Connection) -> None:
        new = {name for name, run in self._validator.runs.items() if run.stored is None}
        if taken := new & {run.name for run in catalog.list_runs(db)}:
            raise RunTakenError(f'Another command has made the run "{min(taken)}" meanwhile. Run this one again.')

    def _begin_runs(self, db: Connection) -> None:
        for run in self._validator.runs.values():
            if run.new or run.same or run.steps:
                _, unasked = begin_run(db, self._validator, run)
                self._done.runs.append(run.name)
                if others := [criterion.id for criterion in unasked if not criterion.question]:
                    self._done.remarks.append(f"Not in the rubric, so kept but not asked: {', '.join(others)}.")

    def _end(self, db: Connection, import_id: int) -> None:
        was_hidden = self._pending or self._validator.imports_met.keys() & catalog.unfinished_imports(db)
        for name in self._done.runs:
            run_id = catalog.find_run(db, name).id
            if was_hidden:  # Its hours may have been counted without these outputs.
                hours.forget_run(db, run_id)
            if corrected := gold.carry_forward(db, run_id):
                self._done.remarks.append(CORRECTED.format(corrected))
            if orphans := link_lineages(db, run_id, self._validator.rubric):
                self._done.remarks.append(
                    f"Kept until the cases that they were shrunk from are imported: {', '.join(orphans[:20])}."
                )
        ingest.finish_import(db, import_id)


def _left_to_do(batch: list[Incoming], graded: bool) -> Iterator[Incoming]:
    """What is said of outputs that are now stored. One that has no tasks yet gets them when this is written."""
    for item in batch:
        if item.checked is None or not graded:
            yield item._replace(checked=None, body=b"")
        elif item.votes or item.tags or item.notes:
            yield item._replace(checked=None, body=b"", grades=[])


def begin_run(db: Connection, validator: Validator, run: RunSummary) -> tuple[int, list[Criterion]]:
    """Make the run if it is new, and settle its criteria. Gives its id, and those that it keeps but does not ask."""
    asked, unasked = run.criteria.settle(validator.from_logs)
    run_id = catalog.add_run(db, run.name, validator.rubric)
    redaction.extend(db, run_id, validator.redactor.wanted if validator.redactor else ())
    grades.set_criteria(db, run_id, asked, unasked, run.criteria.leads)
    return run_id, unasked
