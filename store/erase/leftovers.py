"""The places outside any one output where purged words may stand, the files of `import --skip-bad` among them."""

import csv
import json
import re
import secrets
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Executable, delete, except_, select, update

from evaldocket.rubrics.criteria import finding_criterion
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import SLICE_PREFIX, Filter, Term
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.shapes import renamed_keys
from evaldocket.rubrics.values import digest, pack, unpack
from evaldocket.store import alerts, journal, redaction
from evaldocket.store import models as t
from evaldocket.store.columns import insert_rows
from evaldocket.store.erase.scan import SearchPhrase, as_read, texts_of
from evaldocket.store.erase.tombstones import ERASED_REPLY
from evaldocket.store.erase.tombstones import PURGED as PURGED
from evaldocket.store.words import Phrase, readable

_STREAMED = {"yield_per": 100}
# Figures are grouped and versioned by these, so a purge reports them and leaves them alone.
_OWN_NAMES: dict[str, list[Column[Any]]] = {
    "a run's name": [t.runs.c.name],
    "a rubric": [t.rubrics.c.body],
    "a reviewer's name": [t.votes.c.reviewer, t.packets.c.reviewer, t.assignments.c.reviewer, t.journal.c.who],
    "a grader's name": [t.grades.c.grader],
}


class Edit(NamedTuple):
    what: str
    statement: Executable


class SearchPhrases:
    """The phrases of a purge."""

    def __init__(self, db: Connection, phrases: Sequence[SearchPhrase]) -> None:
        self.phrases, self.alias = phrases, journal.maker(db)
        self._words = [
            SearchPhrase(Phrase(word + "*" * (p.star and word == p.words[-1])))
            for each in phrases
            for p in each.phrases
            for word in p.words
        ]

    def all_in(self, *texts: str) -> bool:
        return bool(self.phrases) and all(any(map(phrase.is_in, texts)) for phrase in self.phrases)

    def any_in(self, text: str) -> bool:
        return any(phrase.is_in(text) for phrase in self.phrases)

    def out_of_prose(self, text: str) -> str:
        return self._without(text, r"[^\s,]+", lambda _: PURGED) if self.any_in(text) else text

    def out_of_pointer(self, pointer: str) -> str:
        return self._without(pointer, r"[^/]+", self.alias)

    def _without(self, text: str, piece: str, instead: Callable[[str], str]) -> str:
        return re.sub(piece, lambda m: instead(m[0]) if any(word.is_in(m[0]) for word in self._words) else m[0], text)


def pending_calls(db: Connection, sought: SearchPhrases, inputs: Collection[bytes]) -> Iterator[tuple[int, Edit]]:
    """With its run, each call of an interrupted run that holds the words or has one of these inputs."""
    for row in db.execute(select(t.calls), execution_options=_STREAMED):
        request = Record.from_body(unpack(row.request))
        texts = [request.id or "", as_read(row.reply), *(text for _, text in texts_of(request))]
        if digest(request.input) in inputs or sought.all_in(*texts):
            yield row.run_id, Edit("pending call", delete(t.calls).where(t.calls.c.id == row.id))


def loose_texts(db: Connection, sought: SearchPhrases) -> Iterator[Edit]:
    """For when no output that holds the words is left."""
    for row in db.execute(select(t.trials), execution_options=_STREAMED):
        if sought.all_in(as_read(row.reply), row.target):
            target = sought.out_of_prose(row.target)  # That of an imported trial is made of its id.
            erased = update(t.trials).values(reply=ERASED_REPLY, number=None, target=target)
            yield Edit("cached reply", erased.where(t.trials.c.id == row.id))
    for row in db.execute(select(t.imported_steps).where(t.imported_steps.c.output_id.is_(None))):
        if sought.all_in(as_read(row.record), row.name):
            yield Edit("shrink step", delete(t.imported_steps).where(t.imported_steps.c.id == row.id))
    for row in db.execute(select(t.traces), execution_options=_STREAMED):
        if sought.all_in(as_read(row.spans), row.id):
            yield Edit("trace", delete(t.traces).where(t.traces.c.stream == row.stream, t.traces.c.id == row.id))
    expired = t.slices.c.output_id.in_(select(t.outputs.c.id).where(t.outputs.c.purged))  # `--keep` leaves common ones.
    for name, value in db.execute(select(t.slices.c.name, t.slices.c.value).where(expired).distinct()).all():
        if name != "origin" and sought.all_in(name, value):
            yield Edit("slice", delete(t.slices).where(t.slices.c.name == name, t.slices.c.value == value, expired))
    for column in (t.journal.c.subject, t.journal.c.reason, t.imports.c.sources):
        what = "log entry" if column.table is t.journal else "file name"
        for text in _distinct(db, column, sought):
            yield Edit(what, update(column.table).where(column == text).values({column: sought.out_of_prose(text)}))


def paths_and_patterns(db: Connection, sought: SearchPhrases) -> Iterator[Edit]:
    """A file that goes by an alias counts as changed, which is safe."""
    for column in (t.files_read.c.path, t.run_facts.c.name):
        for text in _distinct(db, column, sought):
            alias = sought.alias(text + secrets.token_hex())
            yield Edit("file or tool name", update(column.table).where(column == text).values({column: alias}))
    for column, what in ((t.refused_files.c.path, "file name"), (t.redactions.c.wanted, "pattern to redact")):
        for text in _distinct(db, column, sought):
            if column.table is t.refused_files or text[:3].lower() == "re:":
                yield Edit(what, delete(column.table).where(column == text))
    for column in (t.assignments.c.filter, t.saved_filters.c.filter, t.saved_filters.c.name):
        for text in _distinct(db, column, sought):
            yield Edit("stored filter", delete(column.table).where(column == text))


def drop_unclaimed_replies(db: Connection) -> None:
    """Delete the cached replies that are of no output and no shrink: those of `improve`, or of a deleted run."""
    claims = (select(t.outputs.c.content), select(t.shrink_steps.c.case_digest))
    loose = t.trials.c.case_digest.in_(except_(select(t.trials.c.case_digest), *claims))
    unused = except_(select(t.trials.c.id).where(loose), select(t.step_trials.c.trial_id))
    db.execute(delete(t.trials).where(t.trials.c.id.in_(unused)))


def filters(db: Connection, sought: SearchPhrases, run_ids: Collection[int]) -> Iterator[Edit]:
    """The filter that chose a run's inputs may name, in any way, whoever is purged from that run."""
    for n, body in db.execute(select(t.runs.c.id, t.runs.c.details).where(t.runs.c.details.is_not(None))).all():
        details = unpack(body)
        if (filter := details["inputs"].get("from", PURGED)) != PURGED and (n in run_ids or sought.all_in(filter)):
            details["inputs"]["from"] = PURGED
            yield Edit("stored filter", update(t.runs).where(t.runs.c.id == n).values(details=pack(details)))


def shared_names(db: Connection, sought: SearchPhrases) -> Iterator[Edit]:
    """Families, and pointers into outputs, that are named with the words. Each gets an alias, so no count moves."""
    for name in _distinct(db, t.family_names.c.name, sought):
        alias = sought.alias(name + secrets.token_hex())  # The name may come again, and be purged again.
        yield Edit("family name", update(t.family_names).where(t.family_names.c.name == name).values(name=alias))
    for column in (t.findings.c.pointer, t.shrinks.c.pointer, t.field_counts.c.field):
        for pointer in _distinct(db, column, sought):
            renamed = update(column.table).where(column == pointer).values({column: sought.out_of_pointer(pointer)})
            yield Edit("field name", renamed)
            if column.table is t.field_counts:  # Or a later output with that field would be counted under the alias.
                for n in db.scalars(select(column.table.c.set_id).where(column == pointer)).all():
                    yield Edit(
                        "", update(t.field_sets).where(t.field_sets.c.id == n).values(digest=digest([PURGED, n]))
                    )
    for n, name in db.execute(select(t.criteria.c.id, t.criteria.c.name).where(t.criteria.c.is_finding)).all():
        if sought.all_in(pointer := name.split(":", 2)[-1]):
            asked = finding_criterion(name.removesuffix(pointer) + sought.out_of_pointer(pointer))
            values = {"name": asked.id, "body": pack(asdict(asked)), "digest": digest([PURGED, n])}
            yield Edit("", update(t.criteria).where(t.criteria.c.id == n).values(values))
    for n, kind in db.execute(select(t.strata.c.id, t.strata.c.kind).where(t.strata.c.criterion_id.is_(None))).all():
        severity, code, pointer = unpack(kind)
        if sought.all_in(pointer):
            renamed = update(t.strata).values(kind=pack([severity, code, sought.out_of_pointer(pointer)]))
            yield Edit("", renamed.where(t.strata.c.id == n))
    yield from _signals(db, sought)


def _signals(db: Connection, sought: SearchPhrases) -> Iterator[Edit]:
    """The keys that a model wrote, in shapes and in alerts."""
    for n, marks in db.execute(select(t.shapes.c.id, t.shapes.c.marks)).all():
        if sought.all_in(marks) and (now := renamed_keys(marks, sought.out_of_pointer)) != marks:
            renamed = update(t.shapes).values(marks=now, digest=digest([PURGED, n]))
            yield Edit("field name", renamed.where(t.shapes.c.id == n))
    for alert in alerts.listed(db):
        body, (kind, place, *rest) = dict(alert.body), alert.body["signal"]
        if not body["declared"] and sought.all_in(place):
            alias, (term,) = sought.out_of_pointer(place), Filter.parse(body["cases"]).terms
            body |= {"signal": [kind, alias, *rest], "cases": str(Term(term.key, alias))}
            yield Edit("alert", update(t.alerts).where(t.alerts.c.id == alert.id).values(body=pack(body)))


def own_names(db: Connection, sought: SearchPhrases) -> list[str]:
    """Where the team itself has used the words."""
    found = [what for what, columns in _OWN_NAMES.items() if any(_distinct(db, each, sought) for each in columns)]
    asked = db.scalars(select(t.criteria.c.body).where(~t.criteria.c.is_finding))
    found += ["a criterion or its options"] * any(sought.all_in(as_read(body)) for body in asked)
    made = db.scalars(select(t.runs.c.details).where(t.runs.c.details.is_not(None)))
    return found + ["a run's target"] * any(sought.all_in(readable(unpack(each)["target"])) for each in made)


def _distinct(db: Connection, column: Column[Any], sought: SearchPhrases) -> list[Any]:
    values = db.scalars(select(column).distinct(), execution_options={"yield_per": 1000})
    return [each for each in values if sought.all_in(as_read(each))]


# The files in which `import --skip-bad` saved refused lines. Their text is erased along with the store's.

_NAME = re.compile(r".+\.refused(-\d+)?(\.\w+)?")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_TABLES = (".csv", ".tsv")


class Rewrite(NamedTuple):
    path: Path
    kept: str  # With nothing to keep, the file goes.
    lines: int  # Those that go.


def register(db: Connection, run_id: int, paths: Iterable[Path]) -> None:
    """A path that would have to be redacted is left out. The file is still found beside the store."""
    redactor = redaction.of_run(db, run_id)
    known = set(db.scalars(select(t.refused_files.c.path).where(t.refused_files.c.run_id == run_id)))
    new = {str(path.resolve()) for path in paths} - known
    rows = [{"run_id": run_id, "path": each} for each in new if not redactor or redactor.text(each) == each]
    insert_rows(db, t.refused_files, rows)


def of_run(db: Connection, folder: Path, run: str) -> list[Path]:
    """The files that no other run shares."""
    return [path for path, runs in _files(db, folder).items() if runs == {run}]


def rewrites(db: Connection, folder: Path, chosen: Filter) -> Iterator[Rewrite]:
    """Each file without the lines that a filter picks. These were never read, so a key is sought with its value."""
    if all(term.negated for term in chosen.terms):
        return
    needles = {
        term: SearchPhrase.of(db, f"{(term.key or '').removeprefix(SLICE_PREFIX)} {term.value}".strip())
        for term in chosen.terms
    }

    def holds(term: Term, text: str, runs: Collection[str]) -> bool:
        if term.key == "run":  # A file of which the store has no note may be any run's.
            return term.value in runs or (not runs and not term.negated and len(needles) > 1)
        return needles[term].is_in(text)

    for path, runs in _files(db, folder).items():
        header, lines = _read(path)
        kept = [raw for raw, text in lines if not all(holds(term, text, runs) != term.negated for term in needles)]
        if len(kept) < len(lines):
            yield Rewrite(path, "".join([header, *kept]) if kept else "", len(lines) - len(kept))


def apply(rewrite: Rewrite) -> None:
    path = rewrite.path
    try:
        if rewrite.kept:
            partial = path.with_name(f".{path.name}.partial")
            partial.write_bytes(rewrite.kept.encode("utf-8", "surrogateescape"))
            shutil.copymode(path, partial)
            partial.replace(path)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise _unreachable(path, error) from error


def _files(db: Connection, folder: Path) -> dict[Path, set[str]]:
    """Each file that exists, with the names of its runs. A path from the store counts only if it has our name."""
    runs = defaultdict[Path, set[str]](set)
    for path, run in db.execute(select(t.refused_files.c.path, t.runs.c.name).join(t.runs)):
        runs[Path(path)].add(run)
    paths = {*runs, *folder.resolve().glob("*.refused*")}
    return {path: runs[path] for path in sorted(paths) if _NAME.fullmatch(path.name) and path.is_file()}


def _read(path: Path) -> tuple[str, list[tuple[str, str]]]:
    """The header, and each record as it is written and as it reads. One record may take several lines."""
    try:
        text = path.read_bytes().decode("utf-8", "surrogateescape")
    except OSError as error:
        raise _unreachable(path, error) from error
    if path.suffix.lower() in _TABLES and (table := _table(text)):
        return table
    records, at, decoder = [], 0, json.JSONDecoder()
    while line := _LINE.match(text, at):
        try:
            end = decoder.raw_decode(text, at + len(line[0]) - len(line[0].lstrip(" \t")))[1]
        except (ValueError, RecursionError):
            end = at + 1
        end = text.find("\n", end - 1) + 1 or len(text)
        records.append((text[at:end], as_read(text[at:end])))
        at = end
    return "", records


def _table(text: str) -> tuple[str, list[tuple[str, str]]] | None:
    lines = _LINE.findall(text)
    reader = csv.reader(lines, delimiter=max(",;\t|", key="".join(lines[:1]).count))
    try:
        names, rows = next(reader, []), []
        header = "".join(lines[: (start := reader.line_num)])
        for cells in reader:
            raw, start = "".join(lines[start : reader.line_num]), reader.line_num
            rows.append((raw, "\n".join([raw, *map(" ".join, zip(names, cells, strict=False))])))
    except csv.Error:
        return None
    return header, rows


def _unreachable(path: Path, error: OSError) -> DocketError:
    return DocketError(
        f"{path} holds lines that an import refused, and cannot be changed: {error.strerror}. "
        "Get access to it or remove it, then try again."
    )
