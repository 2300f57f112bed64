"""Read, check, store. Every file is surveyed whole before the first row is written."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, TypeAlias

from reviewer.formats import Entry, ReadOptions, read
from reviewer.imported_lineages import link_lineages
from reviewer.refusals import Refusals
from reviewer.survey import Survey
from rubrics.criteria import name_key
from rubrics.errors import DocketError
from rubrics.findings import Assessment
from rubrics.record import Record
from rubrics.values import dumps
from store import catalog, ingest
from store.database import NoStoreError, Store

if TYPE_CHECKING:
    from rubrics.rubric import Rubric

Progress: TypeAlias = Callable[[str, int, int], None]  # What is being done, how much of it is, and out of what.
STDIN = "-"


@dataclass
class Imported:
    added: ingest.Added = field(default_factory=ingest.Added)
    runs: list[str] = field(default_factory=list)
    records: int = 0
    failing: int = 0
    broken: list[str] = field(default_factory=list)  # The first CHECK_ERROR, if there was one.
    refused: int = 0
    warnings: list[str] = field(default_factory=list)


def _silent(what: str, done: int, total: int) -> None:
    """For callers that show no progress."""


def import_files(
    location: str,
    names: Sequence[str],
    options: ReadOptions,
    *,
    rubric: "Rubric | None" = None,
    run: str | None = None,
    skip_bad: bool = False,
    sampled: bool = False,
    progress: Progress = _silent,
) -> Imported:
    with ExitStack() as stack:
        try:
            store = stack.enter_context(Store.open(location))
        except NoStoreError:
            store = None  # Made only once there is something to put in it.
        survey = stack.enter_context(closing(Survey(store, rubric)))
        refusals = stack.enter_context(closing(Refusals()))
        labels = ["stdin" if name == STDIN else name for name in names]
        for name, label in zip(names, labels, strict=True):
            with _opened(name) as file:
                entries = _watched(file, label, options, progress)
                for fault in survey.take(label, entries, run or Path(label).stem, forced=run is not None):
                    refusals.add(fault)
        _refuse_unless_whole(survey, refusals, skip_bad)
        store = store or stack.enter_context(Store.open(location, create=True))
        imported = Imported(refused=refusals.count)
        if refusals.count:
            saved = ", ".join(map(str, refusals.save(store.folder)))
            imported.warnings += [*refusals.listing(), f"Skipped {refusals.count:,}, and saved them in {saved}."]
        _write(store, survey, ", ".join(labels), imported, progress, sampled)
        return imported


def import_records(store: Store, records: Iterable[Record], run: str, rubric: "Rubric | None" = None) -> Imported:
    """Import records that were made in this process."""
    entries = (Entry(line, dumps(record.to_json()), record, None) for line, record in enumerate(records, 1))
    with closing(Survey(store, rubric)) as survey, closing(Refusals()) as refusals:
        for fault in survey.take(run, entries, run, forced=True):
            refusals.add(fault)
        _refuse_unless_whole(survey, refusals, skip_bad=False)
        imported = Imported()
        _write(store, survey, run, imported, _silent, sampled=False)
        return imported


@contextmanager
def _opened(name: str) -> Iterator[BinaryIO]:
    """The file, or a copy where it is a pipe: readers need to seek."""
    if name == STDIN and sys.stdin.isatty():
        raise DocketError("Name a file to import, or pipe records into `evaldocket import -`.")
    with ExitStack() as stack:
        file = sys.stdin.buffer if name == STDIN else stack.enter_context(Path(name).open("rb"))
        if name == STDIN or not file.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(file, copy)
            file = copy
        yield file


def _watched(file: BinaryIO, label: str, options: ReadOptions, progress: Progress) -> Iterator[Entry]:
    size = file.seek(0, 2)
    file.seek(0)
    for n, entry in enumerate(read(file, label, options)):
        if n % 250 == 0:
            progress(f"Reading {label}", file.tell(), size)
        yield entry


def _refuse_unless_whole(survey: Survey, refusals: Refusals, skip_bad: bool) -> None:
    if faults := list(survey.run_faults()):
        raise DocketError("\n".join([*refusals.listing()[:3], *faults, "Nothing was imported."]))
    if refusals.count and not (skip_bad and survey.records):
        others = f", or take the other {survey.records:,} with --skip-bad" if survey.records else ""
        raise DocketError("\n".join([*refusals.listing(), f"Nothing was imported. Mend what is listed{others}."]))
    if not survey.records:
        raise DocketError("There is no record to import.")


def _write(store: Store, survey: Survey, sources: str, imported: Imported, progress: Progress, sampled: bool) -> None:
    rubric, salt = survey.rubric, store.salt
    import_id = _begin(store, survey, sources, imported)
    for batch in survey.batches():
        for item, is_new in batch:
            if is_new:
                item.prepare(rubric.assess(item.record) if rubric else Assessment())
                imported.failing += bool(item.assessed.findings)
                imported.broken = imported.broken or [
                    f.message for f in item.assessed.findings if f.property.code == "CHECK_ERROR"
                ]
        with store.batch() as db:
            ingest.write_batch(db, salt, import_id, [item for item, _ in batch], imported.added, sampled=sampled)
        imported.records += len(batch)
        progress("Storing", imported.records, survey.records)
    with store.write() as db:
        for name in imported.runs:
            if orphans := link_lineages(db, catalog.find_run(db, name).id, rubric):
                imported.warnings.append(
                    f"Kept until the cases that they were shrunk from are imported: {', '.join(orphans[:20])}."
                )
        ingest.finish_import(db, import_id)
    imported.warnings += _remarks(survey, imported)


def _remarks(survey: Survey, imported: Imported) -> Iterator[str]:
    added = imported.added
    if keys := list(survey.unknown_keys):
        yield (
            f"Reviewers will see these unknown keys: {', '.join(keys[:40])}{', …' if keys[40:] else ''}. "
            "A grade or its reason is hidden only if it is mapped: "
            "--map grade.CRITERION.GRADER=KEY, --map reason.CRITERION.GRADER=KEY."
        )
    if added.unchanged:
        yield (
            f"{added.unchanged:,} stored records keep the unknown keys that they were first imported with, and "
            "reviewers see those. To start afresh, import under another --run or --store."
        )
    if added.unmatched:
        yield (
            f"{added.unmatched:,} grades match no option of their criterion, and count as grader errors; the filter "
            "grade:error lists them. If the options are wrong, mend the rubric and run `evaldocket recheck`."
        )
    if imported.broken:
        yield f"A check itself broke (CHECK_ERROR): {imported.broken[0]}. Mend it, then run `evaldocket recheck`."
    if added.superseded:
        yield f"{added.superseded:,} of the votes were changed later by their reviewers; the later ones stand."


def _begin(store: Store, survey: Survey, sources: str, imported: Imported) -> int:
    with store.write() as db:
        for run in survey.runs.values():
            if not (run.new or run.same or run.steps):
                continue
            from_logs = {name_key(each.id): each for each in catalog.all_criteria(db).values() if not each.question}
            asked, unasked = run.criteria.settle(from_logs)
            run_id = catalog.add_run(db, run.name, survey.rubric)
            catalog.set_criteria(db, run_id, asked, unasked, run.criteria.leads)
            imported.runs.append(run.name)
            if others := [criterion.id for criterion in unasked if not criterion.question]:
                imported.warnings.append(f"Not in the rubric, so kept but not asked: {', '.join(others)}.")
        return ingest.begin_import(db, survey.fingerprint, sources, survey.imports_met)
