"""The `import` command's job. Every file is validated whole before anything is written."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from evaldocket.context import Context
from evaldocket.events import OnProgress
from evaldocket.formats import packet_answers
from evaldocket.formats.fields import REQUIRED
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.importer import packet_import
from evaldocket.importer.attachments import Attachments
from evaldocket.importer.bad_records import BadRecords
from evaldocket.importer.prepare import Accepted, Spool, redactor_for
from evaldocket.importer.shrinks import link_lineages
from evaldocket.importer.sources import FieldOptions, File, Sources, narrowed, sources_of
from evaldocket.importer.validate import NearNames, RunSummary, Validator
from evaldocket.results import (
    Hidden,
    Result,
)
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.checks.gold import ROUGH
from evaldocket.rubrics.criteria import ERROR, Criterion, fold, is_number, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, dumps, pack, unpack
from evaldocket.rubrics.wording import clipped
from evaldocket.store import catalog, gold, grades, ingest, redaction
from evaldocket.store.database import Connection, NoStoreError, Store, new_salt
from evaldocket.text import Page, plural

if TYPE_CHECKING:
    from evaldocket.rubrics.rubric import Rubric


@dataclass
class Preview:
    runs: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    grades: dict[str, dict[str, Counter[str]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(Counter))
    )
    votes: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    codes: Counter[str] = field(default_factory=Counter)
    first: dict[str, Json] | None = None

    def __post_init__(self) -> None:
        self._written_votes = Counter[tuple[str, str, str]]()

    def count(self, record: Record, findings: list[Finding], is_new: bool) -> None:
        """The text of an output that is stored already is not shown: it may be the holdout's."""
        if self.first is None:
            self.first = {
                key: value
                for key, value in record.to_json().items()
                if is_new or key in ("run", "id", "grades", "votes")
            }
        tally = self.runs[record.run or ""]
        if record.shrunk_from is not None:
            tally["shrink steps"] += 1
            return
        tally.update(
            [
                "new outputs" if is_new else "stored already",
                *{record.stop} - {"complete"},
                *["with gold"] * (record.gold is not None),
            ]
        )
        for grade in record.grades:
            self.grades[grade.criterion][grade.grader][grade.verdict] += 1
        for vote in record.votes:
            self._written_votes[vote.criterion, vote.reviewer, vote.verdict] += 1
        self.codes.update({each.property.code for each in findings})

    def match_options(self, validator: Validator) -> None:
        """Turn the verdicts as written into those that would be stored."""
        tallies = {key: tally for (key, _), tally in validator.tallies.items()}
        for name, by_grader in self.grades.items():
            tally = tallies[name_key(name)]
            for grader, written in by_grader.items():
                by_grader[grader], scored = Counter(), grader in tally.on_a_scale
                for text, times in written.items():
                    by_grader[grader][ERROR if scored and is_number(fold(text)) else tally.criterion.grade(text)] += (
                        times
                    )
        for (name, reviewer, text), times in self._written_votes.items():
            if tallies[name_key(name)].criterion.vote(text):
                self.votes[name][reviewer] += times


# An import from end to end. Every file is surveyed whole before the first row is written.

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
    spelling: Sequence[str] = ()  # WORD=OPTION
    sheet: str | None = None
    random_sample: bool = False
    records: str | None = None  # The dotted path to an array in each file.
    attach: Sequence[str] = ()
    files_from: Path | None = None
    hide: Sequence[str] = ()
    by: Sequence[str] = ()
    redact: Sequence[str] = ()  # Beside the rubric's.


class ImportResult(Result, ingest.Added):
    """What an import added. After a dry run nothing was, and `preview` says what would be."""

    runs: list[str] = Field(default_factory=list)
    records: int = 0
    refused: int = 0
    redacted: dict[str, int] = Field(default_factory=dict)  # By kind.
    checked: Hidden[bool] = False  # Against a rubric.
    failing: Hidden[int] = 0
    broken: Hidden[list[str]] = Field(default_factory=list)  # The first CHECK_ERROR, if there was one.
    rough: Hidden[int] = 0  # Outputs with a list that was too long to pair exactly.
    formats: Hidden[dict[str, str]] = Field(default_factory=dict)
    preview: Hidden[Preview | None] = None
    remarks: Hidden[list[str]] = Field(default_factory=list)  # They become the job's warnings.
    said: Hidden[list[str]] = Field(default_factory=list)  # What came of packets' answers.

    def _arranged(self, data: dict[str, Any]) -> dict[str, Any]:
        if self.preview is None:
            return data
        shown = {each.name: getattr(self.preview, each.name) for each in fields(self.preview)}
        return {"formats": self.formats, "refused": self.refused} | dict(unpack(pack(shown)))


def _silent(what: str, done: int, total: int) -> None:
    """For callers that show no progress."""


def import_outputs(context: Context, request: ImportRequest) -> ImportResult:
    rubric = context.rubric(request.rubric) if request.rubric else None
    with ExitStack() as stack:
        imported = _import(context, request, rubric, stack, context.progress)
    context.warn(*imported.remarks)
    return imported


def _import(
    context: Context, request: ImportRequest, rubric: "Rubric | None", stack: ExitStack, progress: OnProgress
) -> ImportResult:
    try:
        store = context.store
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
        required=("output",) if request.attach else REQUIRED,  # The attachment may be all of the input.
    )
    if request.files_from and not request.files_from.is_dir():
        raise DocketError(f"--files-from {request.files_from}: there is no such folder.")
    attached = stack.enter_context(closing(Attachments(options, rubric, redactor, request.attach)))
    sources = list(narrowed(stack, sources_of(stack, request.files, request.rows, options), request.records))
    if returned := list(filter(None, map(packet_answers.read, sources))):
        return _returned(context, request, returned, len(sources))
    spool = stack.enter_context(closing(Spool(rubric, salt, redactor)))
    on_accepted = partial(_count, preview, rubric) if request.dry_run else spool.add
    validator = stack.enter_context(closing(Validator(store, rubric, on_accepted, redactor)))
    refusals = stack.enter_context(closing(BadRecords(redactor)))
    intake, arrangement = (
        Sources(stack, sources, store, request.run, redactor),
        FieldOptions(request.hide, request.by, request.spelling),
    )
    names = NearNames(store)
    for file, entries in intake:
        whole = attached.resolved(entries, request.files_from or file.folder)
        watched = _watched(file, names.joined(arrangement.applied(whole)), progress)
        for fault in validator.take(file.source.name, watched, file.run, forced=request.run is not None):
            refusals.add(fault)
    if faults := list(attached.faults()):
        raise DocketError("\n".join([*faults, "Nothing was imported."]))
    _refuse_unless_whole(validator, refusals, request.skip_bad, intake.notes)
    if faults := list(arrangement.faults()):
        raise DocketError("\n".join([*faults, "Nothing was imported."]))
    validator.settle()
    formats = {file.source.name: file.format + ", joined by id" * file.joins for file in intake.files}
    imported = ImportResult(checked=rubric is not None, refused=refusals.count, formats=formats, remarks=intake.notes)
    imported.remarks += attached.remarks()
    imported.remarks += arrangement.remarks(sum(run.same for run in validator.runs.values()))
    imported.remarks += map(redactor.text, names.remarks()) if redactor else names.remarks()
    if redactor:
        imported.redacted = {kind: validator.redacted[kind] for kind in redactor.kinds}
        imported.remarks.append(redactor.summary(validator.redacted))
    if request.dry_run:
        imported.remarks += [*refusals.listing(), *_remarks(validator, imported)]
        preview.match_options(validator)
        imported.preview = preview
        return imported
    store = context.opened(create=True, salt=salt)
    if refusals.count:
        imported.remarks += refusals.listing()
        if saved := ", ".join(map(str, refusals.save(store.folder))):
            imported.remarks.append(
                f"Skipped {refusals.count:,}, and saved {'it' if refusals.count == 1 else 'them'} in {saved}."
            )
    _write(store, validator, spool, ", ".join(formats), imported, progress, request.random_sample, attached)
    refusals.register(store, imported.runs)
    return imported


def _returned(
    context: Context, request: ImportRequest, files: list[packet_answers.PacketAnswers], count: int
) -> ImportResult:
    if len(files) < count:
        raise DocketError(f"{files[0].source.name} holds a packet's answers. Import those in a command of their own.")
    taken = packet_import.take(context.store, files, skip_bad=request.skip_bad, dry_run=request.dry_run)
    return ImportResult(votes=taken.votes, refused=len(taken.refused), remarks=taken.refused, said=taken.said)


def import_records(store: Store, records: Iterable[Record], run: str, rubric: "Rubric | None" = None) -> ImportResult:
    """Import records that were made in this process."""
    entries = (Entry(line, dumps(record.to_json()), record, None) for line, record in enumerate(records, 1))
    redactor = redactor_for(rubric, store.salt)
    with (
        closing(Spool(rubric, store.salt, redactor)) as spool,
        closing(Validator(store, rubric, spool.add, redactor)) as validator,
        closing(BadRecords(redactor)) as refusals,
    ):
        for fault in validator.take(run, entries, run, forced=True):
            refusals.add(fault)
        _refuse_unless_whole(validator, refusals, skip_bad=False)
        validator.settle()
        imported = ImportResult(checked=rubric is not None)
        _write(store, validator, spool, run, imported, _silent, sampled=False)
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


def _refuse_unless_whole(validator: Validator, refusals: BadRecords, skip_bad: bool, notes: Sequence[str] = ()) -> None:
    if validator.store:
        with validator.store.read() as db:
            for name in validator.runs:
                catalog.refuse_streams(db, name)
    if faults := list(validator.run_faults()):
        raise DocketError("\n".join([*refusals.listing()[:3], *faults, "Nothing was imported."]))
    if refusals.count and not (skip_bad and validator.records):
        others = f", or take the other {validator.records:,} with --skip-bad" if validator.records else ""
        raise DocketError("\n".join([*refusals.listing(), f"Nothing was imported. Fix what is listed{others}."]))
    if not validator.records:
        raise DocketError("\n".join([*notes, "There is no record to import."]))


def _write(
    store: Store,
    validator: Validator,
    spool: Spool,
    sources: str,
    imported: ImportResult,
    progress: OnProgress,
    sampled: bool,
    attached: Attachments | None = None,
) -> None:
    rubric, scales = validator.rubric, validator.scales
    import_id = _begin(store, validator, sources, imported)
    for batch in spool:
        for findings in (each.checked.findings for each in batch if each.checked and each.checked.findings):
            imported.failing += 1
            imported.rough += any(each.message.endswith(ROUGH) for each in findings)
            imported.broken = imported.broken or [f.message for f in findings if f.property.code == "CHECK_ERROR"]
        if attached:
            attached.save(store, batch)
        with store.batch() as db:
            ingest.write_batch(db, import_id, batch, imported, sampled=sampled, scales=scales)
        imported.records += len(batch)
        progress("Storing", imported.records, validator.records)
    with store.write() as db:
        for name in imported.runs:
            run_id = catalog.find_run(db, name).id
            if corrected := gold.carry_forward(db, run_id):
                imported.remarks.append(CORRECTED.format(corrected))
            if orphans := link_lineages(db, run_id, rubric):
                imported.remarks.append(
                    f"Kept until the cases that they were shrunk from are imported: {', '.join(orphans[:20])}."
                )
        ingest.finish_import(db, import_id)
    store.catch_up()
    imported.remarks += _remarks(validator, imported)


def _remarks(validator: Validator, imported: ImportResult) -> Iterator[str]:
    if keys := list(validator.unknown_keys):
        yield (
            f"Reviewers will see these unknown keys: {', '.join(keys[:40])}{', …' if keys[40:] else ''}. "
            "A grade or its reason is hidden only if it is mapped: "
            "--map grade.CRITERION.GRADER=KEY, --map reason.CRITERION.GRADER=KEY. "
            "A column of labels needs --map vote.CRITERION.REVIEWER=KEY. --hide KEY keeps any other out of view."
        )
    if imported.erased:
        yield f"Records that were purged before, and are stored without their text: {imported.erased:,}."
    if imported.unchanged:
        yield (
            f"{imported.unchanged:,} stored records keep the unknown keys that they were first imported with, and "
            "reviewers see those. To start afresh, import under another --run or --store."
        )
    yield from validator.remarks()
    if imported.broken:
        yield f"A check itself broke (CHECK_ERROR): {imported.broken[0]}. Fix it, then run `evaldocket recheck`."
    if imported.rough:
        yield (
            f"Outputs with over 100 wrong items in an unordered list: {imported.rough:,}. Not every pairing with the "
            "gold was tried, so their field accuracy may be too low."
        )
    if imported.superseded:
        yield (
            f"Votes in the file that were changed later, where the later vote stands: {imported.superseded:,}. "
            "To change one back, give it a new note."
        )


def _begin(store: Store, validator: Validator, sources: str, imported: ImportResult) -> int:
    with store.write() as db:
        for run in validator.runs.values():
            if not (run.new or run.same or run.steps):
                continue
            _, unasked = begin_run(db, validator, run)
            imported.runs.append(run.name)
            if others := [criterion.id for criterion in unasked if not criterion.question]:
                imported.remarks.append(f"Not in the rubric, so kept but not asked: {', '.join(others)}.")
        return ingest.begin_import(db, validator.fingerprint, sources, validator.imports_met)


def begin_run(db: Connection, validator: Validator, run: RunSummary) -> tuple[int, list[Criterion]]:
    """Make the run if it is new, and settle its criteria. Gives its id, and those that it keeps but does not ask."""
    asked, unasked = run.criteria.settle(validator.from_logs)
    run_id = catalog.add_run(db, run.name, validator.rubric)
    redaction.extend(db, run_id, validator.redactor.wanted if validator.redactor else ())
    grades.set_criteria(db, run_id, asked, unasked, run.criteria.leads)
    return run_id, unasked


def draw_imported(page: Page, done: ImportResult) -> None:
    runs = ", ".join(done.runs)
    if done.said:
        page.say("\n".join(done.said))
    elif done.preview:
        _draw_preview(page, done.formats, done.preview)
    elif done.outputs or done.grades or done.votes or done.rulings or done.steps or done.tags or done.notes:
        counts = f"{plural(done.outputs, 'output')}, {plural(done.grades, 'grade')} and {plural(done.votes, 'vote')}"
        checked = (
            f"Outputs with findings: {done.failing:,}." if done.checked else "With no rubric, nothing was checked."
        )
        others = {"ruling": done.rulings, "shrink step": done.steps, "tag": done.tags, "note": done.notes}
        beside = " and ".join(plural(count, noun) for noun, count in others.items() if count)
        steps = beside and f", with {beside},"
        page.add([(f"Added {counts}{steps} to {runs}." + f" {checked}" * bool(done.outputs), "plain")])
    else:
        page.add([(f"Nothing new: {runs} already has all of {plural(done.records, 'record')}.", "plain")])


def _draw_preview(page: Page, formats: dict[str, str], preview: Preview) -> None:
    page.say("A dry run: nothing was stored.", "strong")
    for name, kind in formats.items():
        page.say(f"{name}: {kind}")
    graded = {
        f"{criterion}, by {grader}": each for criterion, by in preview.grades.items() for grader, each in by.items()
    }
    findings = {"outputs": preview.codes} if preview.codes else {}
    for heading, tallies in (
        ("Runs", preview.runs),
        ("Grades", graded),
        ("Votes, by reviewer", preview.votes),
        ("Findings", findings),
    ):
        if tallies:
            page.heading(heading)
        for name, tally in tallies.items():
            page.say(f"{name}: {_counted(tally)}")
    page.heading("The first record")
    for key, value in (preview.first or {}).items():
        page.say(f"{key}: {clipped(json.dumps(value, ensure_ascii=False), 600)}")


def _counted(tally: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in tally.most_common())
