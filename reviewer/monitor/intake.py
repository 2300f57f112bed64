"""A stream's way into the store: each batch is checked, redacted and written to its days in one transaction."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.context import Context
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.importer import prepare
from evaldocket.importer.ahead import check_ahead
from evaldocket.importer.attachments import Attachments
from evaldocket.importer.bad_records import redacted
from evaldocket.importer.prepare import Accepted, redactor_for
from evaldocket.importer.recheck import recheck_run
from evaldocket.importer.validate import Fault, NearNames, Validator
from evaldocket.importer.workers import BYTES_FOR_A_PROCESS, Checker, Workers
from evaldocket.importer.writer import begin_run
from evaldocket.monitor.files import Batch
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import seconds_of
from evaldocket.store import catalog, ingest, streams
from evaldocket.store.database import Connection, StoreError
from evaldocket.store.erase import deletion, leftovers

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric

_NAMED = 5  # Of a batch's bad records.


class Intake:
    """Stores a stream's records, and sets the bad ones aside."""

    def __init__(
        self, context: Context, stream: str, rubric: "Rubric | None", redact: Iterable[str], warn: Callable[[str], None]
    ) -> None:
        self.store, self.stream, self.rubric, self._warn = context.store, stream, rubric, warn
        self.redactor = redactor_for(rubric, self.store.salt, list(redact))
        self._checker = Checker(rubric, self.store.salt, self.redactor)
        self.added, self.repeated, self.refused, self.not_evaluated = ingest.Added(), 0, 0, 0
        self.runs: dict[str, None] = {}  # The days that were written to.
        self._names, self._attached = NearNames(self.store), Attachments(ReadOptions(), rubric, self.redactor)

    def close(self) -> None:
        self._attached.close()

    def ahead(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """The same batches. Behind a backlog, another core checks the next ones while one is being written."""
        size = 0
        for batch in batches:
            yield batch
            size += sum(len(each.text) for each in batch.entries)
            if size >= BYTES_FOR_A_PROCESS and not self.redactor:
                with closing(Workers(self._checker, size)) as workers:
                    for each, entries in check_ahead(workers, ((each, self._dated(each.entries)) for each in batches)):
                        yield each._replace(entries=entries)

    def _dated(self, entries: list[Entry]) -> list[Entry]:
        for entry in entries:
            self._give_day(entry, {})
        return entries

    def write(
        self,
        source: str,
        entries: list[Entry],
        also: Callable[[Connection], None],
        *,
        replacing: Mapping[str, tuple[int, str]] = {},
        durable: bool = False,
    ) -> None:
        """`also` runs in the same transaction, and notes how far the source has been read.

        A record whose id is among those `replacing` takes the place of that output, in that run.
        """
        self._attached.forget()
        for entry in entries:
            self._give_day(entry, replacing)
        entries = list(self._names.joined(self._attached.resolved(entries, None, live=True)))
        validator, accepted, faults = self._validated(source, entries, {n for n, _ in replacing.values()})
        prepared = sorted(next(prepare.prepared(Workers(self._checker), [accepted])), key=lambda each: each.run)
        saved = self._set_aside(faults)
        self._attached.save(self.store, prepared)

        def store(db: Connection) -> ingest.Added:
            added = ingest.Added()
            for run, items in groupby(prepared, lambda each: each.run):
                run_id, batch = begin_run(db, validator, validator.runs[run])[0], list(items)
                is_new = any(each.checked for each in batch)
                import_id = streams.import_for(db, self.stream, run_id, run) if is_new else 0
                for item in (each for each in batch if each.name in replacing):
                    deletion.delete_output(db, number := replacing[item.name][0])
                    ingest.write_batch(db, import_id, [item], ingest.Added(), first_id=number)
                rest = [each for each in batch if each.name not in replacing]
                ingest.write_batch(db, import_id, rest, added, scales=validator.scales)
                leftovers.register(db, run_id, saved)
            streams.count(db, self.stream, refused=len(faults))
            also(db)
            return added

        added = self.store.beside(store, durable=durable)
        self.runs |= dict.fromkeys(each.run for each in prepared)
        self.added.outputs += added.outputs
        self.added.grades += added.grades
        self.added.votes += added.votes
        self.refused += len(faults)
        self.repeated += sum(not each.is_new for each in accepted)
        codes = (finding.property.code for each in prepared if each.checked for finding in each.checked.findings)
        self.not_evaluated += sum(code == "CHECK_ERROR" for code in codes)
        for remark in (*validator.remarks(), *self._attached.remarks()):
            self._warn(remark)

    def refused_files(self) -> dict[str, Path]:
        """By the day on which their records came."""
        found = self.store.folder.glob(f"{self._stem}-????-??-??.refused.*")
        return {path.name[len(self._stem) + 1 :]: path for path in found}

    @property
    def _stem(self) -> str:
        return re.sub(r"[^\w.-]", "_", self.stream)[:100]

    def _give_day(self, entry: Entry, replacing: Mapping[str, tuple[int, str]]) -> None:
        if (record := entry.record) is None:
            return
        if record.shrunk_from is not None:
            entry.record, entry.fault = None, "this is a step of a shrink, and no output; import it instead"
            return
        record.time = record.time or datetime.now(UTC).isoformat(timespec="milliseconds")
        record.origin = "production" if record.origin == "unknown" else record.origin
        try:
            day = f"{self.stream}/{streams.day_of(seconds_of(record.time))}"
        except (ValueError, OverflowError, OSError):
            entry.record, entry.fault = None, f'the time "{record.time}" is on no day of the calendar; correct it'
        else:
            record.run = replacing.get(record.id or "", (0, day))[1]

    def _validated(
        self, source: str, entries: list[Entry], replaced: set[int]
    ) -> tuple[Validator, list[Accepted], list[Fault]]:
        """Verdicts that cannot be the options of one question would refuse an import. Here only their records go."""

        def validated(some: list[Entry]) -> tuple[Validator, list[Accepted], list[Fault]]:
            faults: list[Fault] = []
            with closing(Validator(self.store, self.rubric, self.redactor, replaced)) as validator:
                batches = validator.take(source, iter(some), self.stream, faults.append, forced=False)
                accepted = [each for batch in batches for each in batch]
                validator.settle()
            return validator, accepted, faults

        self._prepare_days(entries)
        try:
            return validated(entries)
        except StoreError:
            raise
        except DocketError as error:
            together = str(error)
        judged = [each for each in entries if each.record and (each.record.grades or each.record.votes)]
        alone = {id(each): _fault_of(lambda: validated([each])) for each in judged}  # noqa: B023
        for entry in judged:
            if fault := alone[id(entry)] if any(alone.values()) else together:
                entry.record, entry.fault = None, fault
        return self._validated(source, entries, replaced) if judged else validated(entries)

    def _prepare_days(self, entries: list[Entry]) -> None:
        """A day that was begun under another rubric is checked again, so that each day has one."""
        wanted, unfit = {each.record.run for each in entries if each.record} - self.runs.keys(), {}
        with self.store.read() as db:
            days = [run for name in wanted if name and (run := catalog.run_named(db, name))]
        for run in sorted(days, key=lambda each: -each.id):
            if run.stream != self.stream:
                unfit[run.name] = f'the run "{run.name}" was not made by this watch; give it another --run'
            elif self.rubric is None and run.rubric_id:
                unfit[run.name] = f'the run "{run.name}" has the rubric "{run.rubric_name}"; name it with --rubric'
            elif self.rubric and (run.rubric_digest != self.rubric.digest or run.rechecking):
                self._warn(f"{run.name} was begun under another rubric, and is checked again with this one.")
                recheck_run(self.store, run, self.rubric, lambda *_: None)
        for entry in entries if unfit else ():
            if entry.record and (fault := unfit.get(entry.record.run or "")):
                entry.record, entry.fault = None, fault

    def _set_aside(self, faults: list[Fault]) -> list[Path]:
        """Before the commit, so that a kill can repeat a line in the file but not lose one."""
        faults = [redacted(each, self.redactor) for each in faults] if self.redactor else faults
        saved = []
        for is_table, some in groupby((each for each in faults if each.entry.text), lambda f: bool(f.entry.header)):
            name = f"{self._stem}-{streams.day_of(time.time())}.refused.{'csv' if is_table else 'jsonl'}"
            entries = [each.entry for each in some]
            saved.append(path := self.store.folder / name)
            with path.open("a", encoding="utf-8", errors="surrogatepass", newline="") as file:
                header = [entries[0].header] * (is_table and not file.tell())
                file.writelines(line.rstrip("\r\n") + "\n" for line in [*header, *(each.text for each in entries)])
        for fault in faults[:_NAMED]:
            self._warn(f"{fault.source}:{fault.entry.line}: {fault.message}")
        if saved:
            self._warn(f"Records that cannot be stored are set aside in {saved[0]}.")
        return saved


def _fault_of(attempt: Callable[[], object]) -> str:
    try:
        attempt()
    except StoreError:
        raise
    except DocketError as error:
        return str(error)
    return ""
