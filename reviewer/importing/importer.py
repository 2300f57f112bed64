"""An import from end to end. Every file is surveyed whole before the first row is written."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaldocket.desk.setting import Desk
from evaldocket.events import OnProgress
from evaldocket.formats import answers
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.importing import returning
from evaldocket.importing.arranging import Arrangement
from evaldocket.importing.joining import File, Intake, narrowed, sources_of
from evaldocket.importing.linking import link_lineages
from evaldocket.importing.near_names import NearNames
from evaldocket.importing.preparing import Accepted, redactor_for
from evaldocket.importing.preview import Preview
from evaldocket.importing.refusals import Refusals
from evaldocket.importing.spool import Spool
from evaldocket.importing.survey import Survey
from evaldocket.rubrics.checks.gold import ROUGH
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, dumps, pack, unpack
from evaldocket.store.engine import redaction
from evaldocket.store.engine.database import NoStoreError, Store, new_salt
from evaldocket.store.groups import catalog
from evaldocket.store.intake import golds, ingest, regrading

if TYPE_CHECKING:
    from evaldocket.rubrics.contract.rubric import Rubric

CORRECTED = "Outputs that were given the gold that a reviewer had set for their input: {:,}."


@dataclass(frozen=True, kw_only=True)
class ImportRequest:
    files: Sequence[str | Path] = ()  # "-" is standard input.
    rows: Iterable[Mapping[str, Any]] | None = None  # Read as the lines of a JSON Lines file named "rows".
    rubric: str | Path | None = None
    run: str | None = None
    format: str | None = None
    map: Sequence[str] = ()  # FIELD=COLUMN
    encoding: str = "utf-8"
    skip_bad: bool = False
    dry_run: bool = False
    threshold: Sequence[str] = ()  # [CRITERION=]NUMBER
    sheet: str | None = None
    random_sample: bool = False
    records: str | None = None  # The dotted path to an array in each file.
    hide: Sequence[str] = ()
    by: Sequence[str] = ()
    redact: Sequence[str] = ()  # Beside the rubric's.


@dataclass
class Imported:
    added: ingest.Added = field(default_factory=ingest.Added)
    runs: list[str] = field(default_factory=list)
    records: int = 0
    checked: bool = False  # Against a rubric.
    failing: int = 0
    broken: list[str] = field(default_factory=list)  # The first CHECK_ERROR, if there was one.
    rough: int = 0  # Outputs with a list that was too long to pair exactly.
    refused: int = 0
    formats: dict[str, str] = field(default_factory=dict)
    preview: Preview | None = None  # Of a dry run.
    warnings: list[str] = field(default_factory=list)
    redacted: dict[str, int] = field(default_factory=dict)  # By kind.
    said: list[str] = field(default_factory=list)  # What came of packets' answers.

    def to_json(self) -> dict[str, Json]:
        if self.preview:
            shown = {each.name: getattr(self.preview, each.name) for each in fields(self.preview)}
            return {"formats": self.formats, "refused": self.refused} | dict(unpack(pack(shown)))
        counts = {"runs": self.runs, "records": self.records, "refused": self.refused, "redacted": self.redacted}
        return asdict(self.added) | counts


def _silent(what: str, done: int, total: int) -> None:
    """For callers that show no progress."""


def import_outputs(desk: Desk, request: ImportRequest) -> Imported:
    rubric = desk.rubric(request.rubric) if request.rubric else None
    with ExitStack() as stack:
        imported = _import(desk, request, rubric, stack, desk.progress)
    desk.warn(*imported.warnings)
    return imported


def _import(
    desk: Desk, request: ImportRequest, rubric: "Rubric | None", stack: ExitStack, progress: OnProgress
) -> Imported:
    try:
        store = desk.store
    except NoStoreError:
        store = None  # Made only once there is something to put in it.
    salt, preview = store.salt if store else new_salt(), Preview()
    redactor = redactor_for(rubric, salt, request.redact)
    options = ReadOptions(
        request.format,
        tuple(request.map),
        request.encoding,
        thresholds=tuple(request.threshold),
        sheet=request.sheet,
        private=redactor is not None,
    )
    sources = list(narrowed(stack, sources_of(stack, request.files, request.rows, options), request.records))
    if returned := list(filter(None, map(answers.read, sources))):
        return _returned(desk, request, returned, len(sources))
    spool = stack.enter_context(closing(Spool(rubric, salt, redactor)))
    on_accepted = partial(_count, preview, rubric) if request.dry_run else spool.add
    survey = stack.enter_context(closing(Survey(store, rubric, on_accepted, redactor)))
    refusals = stack.enter_context(closing(Refusals(redactor)))
    intake, arrangement = Intake(stack, sources, store, request.run, redactor), Arrangement(request.hide, request.by)
    names = NearNames(store)
    for file, entries in intake:
        watched = _watched(file, names.joined(arrangement.applied(entries)), progress)
        for fault in survey.take(file.source.name, watched, file.run, forced=request.run is not None):
            refusals.add(fault)
    _refuse_unless_whole(survey, refusals, request.skip_bad, intake.notes)
    if faults := list(arrangement.faults()):
        raise DocketError("\n".join([*faults, "Nothing was imported."]))
    survey.settle()
    formats = {file.source.name: file.format + ", joined by id" * file.joins for file in intake.files}
    imported = Imported(checked=rubric is not None, refused=refusals.count, formats=formats, warnings=intake.notes)
    imported.warnings += arrangement.remarks(sum(run.same for run in survey.runs.values()))
    imported.warnings += map(redactor.text, names.remarks()) if redactor else names.remarks()
    if redactor:
        imported.redacted = {kind: survey.redacted[kind] for kind in redactor.kinds}
        imported.warnings.append(redactor.summary(survey.redacted))
    if request.dry_run:
        imported.warnings += [*refusals.listing(), *_remarks(survey, imported)]
        preview.match_options(survey)
        imported.preview = preview
        return imported
    store = desk.opened(create=True, salt=salt)
    if refusals.count:
        imported.warnings += refusals.listing()
        if saved := ", ".join(map(str, refusals.save(store.folder))):
            imported.warnings.append(
                f"Skipped {refusals.count:,}, and saved {'it' if refusals.count == 1 else 'them'} in {saved}."
            )
    _write(store, survey, spool, ", ".join(formats), imported, progress, request.random_sample)
    refusals.register(store, imported.runs)
    return imported


def _returned(desk: Desk, request: ImportRequest, files: list[answers.Returned], count: int) -> Imported:
    if len(files) < count:
        raise DocketError(f"{files[0].source.name} holds a packet's answers. Import those in a command of their own.")
    taken = returning.take(desk.store, files, skip_bad=request.skip_bad, dry_run=request.dry_run)
    return Imported(
        ingest.Added(votes=taken.votes), refused=len(taken.refused), warnings=taken.refused, said=taken.said
    )


def import_records(store: Store, records: Iterable[Record], run: str, rubric: "Rubric | None" = None) -> Imported:
    """Import records that were made in this process."""
    entries = (Entry(line, dumps(record.to_json()), record, None) for line, record in enumerate(records, 1))
    redactor = redactor_for(rubric, store.salt)
    with (
        closing(Spool(rubric, store.salt, redactor)) as spool,
        closing(Survey(store, rubric, spool.add, redactor)) as survey,
        closing(Refusals(redactor)) as refusals,
    ):
        for fault in survey.take(run, entries, run, forced=True):
            refusals.add(fault)
        _refuse_unless_whole(survey, refusals, skip_bad=False)
        survey.settle()
        imported = Imported(checked=rubric is not None)
        _write(store, survey, spool, run, imported, _silent, sampled=False)
        return imported


def _count(preview: Preview, rubric: "Rubric | None", accepted: list[Accepted]) -> None:
    for each in accepted:
        preview.count(
            each.record, rubric.check(each.raw[0] if each.raw else each.record) if rubric else [], each.is_new
        )


def _watched(file: File, entries: Iterator[Entry], progress: OnProgress) -> Iterator[Entry]:
    for n, entry in enumerate(entries):
        if n % 250 == 0:
            progress(f"Reading {file.source.name}", file.source.file.tell(), file.size)
        yield entry


def _refuse_unless_whole(survey: Survey, refusals: Refusals, skip_bad: bool, notes: Sequence[str] = ()) -> None:
    if faults := list(survey.run_faults()):
        raise DocketError("\n".join([*refusals.listing()[:3], *faults, "Nothing was imported."]))
    if refusals.count and not (skip_bad and survey.records):
        others = f", or take the other {survey.records:,} with --skip-bad" if survey.records else ""
        raise DocketError("\n".join([*refusals.listing(), f"Nothing was imported. Mend what is listed{others}."]))
    if not survey.records:
        raise DocketError("\n".join([*notes, "There is no record to import."]))


def _write(
    store: Store, survey: Survey, spool: Spool, sources: str, imported: Imported, progress: OnProgress, sampled: bool
) -> None:
    rubric, scales = survey.rubric, survey.scales
    import_id = _begin(store, survey, sources, imported)
    for batch in spool:
        for findings in (each.checked.findings for each in batch if each.checked and each.checked.findings):
            imported.failing += 1
            imported.rough += any(each.message.endswith(ROUGH) for each in findings)
            imported.broken = imported.broken or [f.message for f in findings if f.property.code == "CHECK_ERROR"]
        with store.batch() as db:
            ingest.write_batch(db, import_id, batch, imported.added, sampled=sampled, scales=scales)
        imported.records += len(batch)
        progress("Storing", imported.records, survey.records)
    with store.write() as db:
        for name in imported.runs:
            run_id = catalog.find_run(db, name).id
            if corrected := golds.carry_forward(db, run_id):
                imported.warnings.append(CORRECTED.format(corrected))
            if orphans := link_lineages(db, run_id, rubric):
                imported.warnings.append(
                    f"Kept until the cases that they were shrunk from are imported: {', '.join(orphans[:20])}."
                )
        ingest.finish_import(db, import_id)
    store.catch_up()
    imported.warnings += _remarks(survey, imported)


def _remarks(survey: Survey, imported: Imported) -> Iterator[str]:
    added = imported.added
    if keys := list(survey.unknown_keys):
        yield (
            f"Reviewers will see these unknown keys: {', '.join(keys[:40])}{', …' if keys[40:] else ''}. "
            "A grade or its reason is hidden only if it is mapped: "
            "--map grade.CRITERION.GRADER=KEY, --map reason.CRITERION.GRADER=KEY. "
            "A column of labels needs --map vote.CRITERION.REVIEWER=KEY. --hide KEY keeps any other out of view."
        )
    if added.erased:
        yield f"Records that were purged before, and are stored without their text: {added.erased:,}."
    if added.unchanged:
        yield (
            f"{added.unchanged:,} stored records keep the unknown keys that they were first imported with, and "
            "reviewers see those. To start afresh, import under another --run or --store."
        )
    yield from survey.remarks()
    if imported.broken:
        yield f"A check itself broke (CHECK_ERROR): {imported.broken[0]}. Mend it, then run `evaldocket recheck`."
    if imported.rough:
        yield (
            f"Outputs with over 100 wrong items in an unordered list: {imported.rough:,}. Not every pairing with the "
            "gold was tried, so their field accuracy may be too low."
        )
    if added.superseded:
        yield (
            f"Votes in the file that were changed later, where the later vote stands: {added.superseded:,}. "
            "To change one back, give it a new note."
        )


def _begin(store: Store, survey: Survey, sources: str, imported: Imported) -> int:
    with store.write() as db:
        for run in survey.runs.values():
            if not (run.new or run.same or run.steps):
                continue
            asked, unasked = run.criteria.settle(survey.from_logs)
            run_id = catalog.add_run(db, run.name, survey.rubric)
            redaction.extend(db, run_id, survey.redactor.wanted if survey.redactor else ())
            regrading.set_criteria(db, run_id, asked, unasked, run.criteria.leads)
            imported.runs.append(run.name)
            if others := [criterion.id for criterion in unasked if not criterion.question]:
                imported.warnings.append(f"Not in the rubric, so kept but not asked: {', '.join(others)}.")
        return ingest.begin_import(db, survey.fingerprint, sources, survey.imports_met)
