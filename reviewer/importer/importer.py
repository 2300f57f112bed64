"""The `import` command's job. Each record is read and checked once, and nothing shows until the last is accepted."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from evaldocket.context import Context
from evaldocket.events import OnProgress
from evaldocket.formats import packet_answers
from evaldocket.formats.fields import REQUIRED
from evaldocket.formats.source import Entry, ReadOptions, Source
from evaldocket.importer import packet_import
from evaldocket.importer.ahead import read_ahead
from evaldocket.importer.attachments import Attachments
from evaldocket.importer.bad_records import BadRecords
from evaldocket.importer.prepare import Accepted, prepare, prepared, redactor_for
from evaldocket.importer.sources import FieldOptions, File, Sources, narrowed, sources_of
from evaldocket.importer.validate import NearNames, Validator
from evaldocket.importer.workers import Checker, Cluster, Workers
from evaldocket.importer.writer import RunTakenError, Writer, Written
from evaldocket.results import (
    Hidden,
    Result,
)
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.criteria import ERROR, fold, is_number, name_key
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, dumps, pack, unpack
from evaldocket.rubrics.wording import clipped
from evaldocket.store import catalog, ingest
from evaldocket.store.database import NoStoreError, Store, new_salt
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
    cluster: Cluster = None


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
    options = ReadOptions(
        request.format,
        tuple(request.map),
        request.encoding,
        thresholds=tuple(request.threshold),
        sheet=request.sheet,
        schemas=rubric.schemas if rubric else (),
        private=bool(request.redact or (rubric and rubric.redact)),
        required=("output",) if request.attach else REQUIRED,  # The attachment may be all of the input.
    )
    if request.files_from and not request.files_from.is_dir():
        raise DocketError(f"--files-from {request.files_from}: there is no such folder.")
    with ExitStack() as stack:
        sources = list(narrowed(stack, sources_of(stack, request.files, request.rows, options), request.records))
        imported = None
        if returned := list(filter(None, map(packet_answers.read, sources))):
            imported = _returned(context, request, returned, len(sources))
        while imported is None:
            # Records that were accepted for a new run must be judged again once another command has made it.
            with suppress(RunTakenError), ExitStack() as attempt:
                imported = _import(context, request, rubric, sources, attempt)
    context.warn(*imported.remarks)
    return imported


def _existing(context: Context) -> Store | None:
    try:
        return context.store
    except NoStoreError:
        return None  # It is made only once there is something to put in it.


def _import(
    context: Context, request: ImportRequest, rubric: "Rubric | None", sources: list[Source], stack: ExitStack
) -> ImportResult:
    salt = store.salt if (store := _existing(context)) else new_salt()
    redactor = redactor_for(rubric, salt, request.redact)
    size = 0 if request.dry_run else sum(source.file.seek(0, 2) for source in sources)
    workers = stack.enter_context(closing(Workers(Checker(rubric, salt, redactor), size, request.cluster)))
    attached = stack.enter_context(closing(Attachments(sources[0].options, rubric, redactor, request.attach)))
    validator = stack.enter_context(closing(Validator(store, rubric, redactor)))
    refusals = stack.enter_context(closing(BadRecords(redactor)))
    intake = Sources(stack, sources, store, request.run, redactor)
    arrangement, names = FieldOptions(request.hide, request.by, request.spelling), NearNames(store)
    formats = {file.source.name: file.format + ", joined by id" * file.joins for file in intake.files}
    forced = request.run is not None
    changes = redactor or request.attach or request.threshold or request.hide or request.by or request.dry_run
    if workers and not (changes or any(file.joins for file in intake.files)):
        for file in (each for each in intake.files if each.format in ("json", "jsonl", "parquet")):
            file.source = replace(
                file.source, ahead=partial(read_ahead, workers, file.source.options, file.run, forced)
            )

    def accepted() -> Iterator[list[Accepted]]:
        """After a refusal that ends the import, it reads on only to list the others."""
        for file, entries in intake:
            whole = attached.resolved(entries, request.files_from or file.folder)
            watched = _watched(file, names.joined(arrangement.applied(whole)), context.progress)
            for batch in validator.take(file.source.name, watched, file.run, refusals.add, forced=forced):
                if request.skip_bad or not refusals.count:
                    yield batch

    opened, preview = partial(context.opened, create=True, salt=salt), Preview()
    writer = Writer(opened, validator, ", ".join(formats), attached, lambda: store is None and context.discard_store())
    stack.callback(writer.close)
    for batch in accepted() if request.dry_run else ():
        _count(preview, rubric, batch)
    for checked in () if request.dry_run else prepared(workers, accepted()):
        writer.add(checked)
    if faults := list(attached.faults()):
        raise DocketError("\n".join([*faults, "Nothing was imported."]))
    _refuse_unless_whole(validator, refusals, request.skip_bad, intake.notes)
    if faults := list(arrangement.faults()):
        raise DocketError("\n".join([*faults, "Nothing was imported."]))
    validator.settle()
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
    if refusals.count:
        imported.remarks += refusals.listing()
        if saved := ", ".join(map(str, refusals.save(opened().folder))):
            imported.remarks.append(
                f"Skipped {refusals.count:,}, and saved {'it' if refusals.count == 1 else 'them'} in {saved}."
            )
    _report(imported, writer.finish(context.progress, sampled=request.random_sample), validator)
    refusals.register(opened(), imported.runs)
    return imported


def _report(imported: ImportResult, written: Written, validator: Validator) -> None:
    for name, value in vars(written).items():
        setattr(imported, name, imported.remarks + value if name == "remarks" else value)
    imported.remarks += _remarks(validator, imported)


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
    checker = Checker(rubric, store.salt, redactor_for(rubric, store.salt))
    with (
        closing(Validator(store, rubric, checker.redactor)) as validator,
        closing(BadRecords(checker.redactor)) as refusals,
        closing(Writer(lambda: store, validator, run)) as writer,
    ):
        for batch in validator.take(run, entries, run, refusals.add, forced=True):
            writer.add(prepare(checker, batch))
        _refuse_unless_whole(validator, refusals, skip_bad=False)
        validator.settle()
        _report(imported := ImportResult(checked=rubric is not None), writer.finish(_silent), validator)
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
        has = "have" if done.runs[1:] else "has"
        page.add([(f"Nothing new: {runs} already {has} all of {plural(done.records, 'record')}.", "plain")])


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
