"""The places outside any one output where purged words may stand."""

import re
import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, Executable, delete, except_, select, update

from evaldocket.rubrics.contract.criteria import finding_criterion
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import digest, pack, unpack
from evaldocket.store import models as t
from evaldocket.store.engine import aliases
from evaldocket.store.engine.words import Phrase, readable
from evaldocket.store.erasing.scan import Needle, as_read, texts_of
from evaldocket.store.erasing.tombstones import ERASED_REPLY
from evaldocket.store.erasing.tombstones import PURGED as PURGED

_STREAMED = {"yield_per": 100}
# Figures are grouped and versioned by these, so a purge reports them and leaves them alone.
_OWN_NAMES: dict[str, list[Column[Any]]] = {
    "a run's name": [t.runs.c.name],
    "a rubric": [t.rubrics.c.body],
    "a reviewer's name": [t.votes.c.reviewer, t.packets.c.reviewer, t.journal.c.who],
    "a grader's name": [t.grades.c.grader],
}


class Edit(NamedTuple):
    what: str
    statement: Executable


class Sought:
    """The phrases of a purge."""

    def __init__(self, db: Connection, phrases: Sequence[Needle]) -> None:
        self.phrases, self.alias = phrases, aliases.maker(db)
        self._words = [
            Needle(Phrase(word + "*" * (p.star and word == p.words[-1])))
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


def pending_calls(db: Connection, sought: Sought, inputs: Collection[bytes]) -> Iterator[tuple[int, Edit]]:
    """With its run, each call of an interrupted run that holds the words or has one of these inputs."""
    for row in db.execute(select(t.calls), execution_options=_STREAMED):
        request = Record.from_body(unpack(row.request))
        texts = [request.id or "", as_read(row.reply), *(text for _, text in texts_of(request))]
        if digest(request.input) in inputs or sought.all_in(*texts):
            yield row.run_id, Edit("pending call", delete(t.calls).where(t.calls.c.id == row.id))


def loose_texts(db: Connection, sought: Sought) -> Iterator[Edit]:
    """For when no output that holds the words is left."""
    for row in db.execute(select(t.trials), execution_options=_STREAMED):
        if sought.all_in(as_read(row.reply), row.target):
            target = sought.out_of_prose(row.target)  # That of an imported trial is made of its id.
            erased = update(t.trials).values(reply=ERASED_REPLY, number=None, target=target)
            yield Edit("cached reply", erased.where(t.trials.c.id == row.id))
    for row in db.execute(select(t.imported_steps).where(t.imported_steps.c.output_id.is_(None))):
        if sought.all_in(as_read(row.record), row.name):
            yield Edit("shrink step", delete(t.imported_steps).where(t.imported_steps.c.id == row.id))
    for column in (t.journal.c.subject, t.journal.c.reason, t.imports.c.sources):
        what = "log entry" if column.table is t.journal else "file name"
        for text in _distinct(db, column, sought):
            yield Edit(what, update(column.table).where(column == text).values({column: sought.out_of_prose(text)}))


def paths_and_patterns(db: Connection, sought: Sought) -> Iterator[Edit]:
    """A file that goes by an alias counts as changed, which is safe."""
    for column in (t.files_read.c.path, t.run_facts.c.name):
        for text in _distinct(db, column, sought):
            alias = sought.alias(text + secrets.token_hex())
            yield Edit("file or tool name", update(column.table).where(column == text).values({column: alias}))
    for column, what in ((t.refused_files.c.path, "file name"), (t.redactions.c.wanted, "pattern to redact")):
        for text in _distinct(db, column, sought):
            if column.table is t.refused_files or text[:3].lower() == "re:":
                yield Edit(what, delete(column.table).where(column == text))


def drop_unclaimed_replies(db: Connection) -> None:
    """Delete the cached replies that are of no output and no shrink: those of `improve`, or of a deleted run."""
    claims = (select(t.outputs.c.content), select(t.shrink_steps.c.case_digest))
    loose = t.trials.c.case_digest.in_(except_(select(t.trials.c.case_digest), *claims))
    unused = except_(select(t.trials.c.id).where(loose), select(t.step_trials.c.trial_id))
    db.execute(delete(t.trials).where(t.trials.c.id.in_(unused)))


def filters(db: Connection, sought: Sought, run_ids: Collection[int]) -> Iterator[Edit]:
    """The filter that chose a run's inputs may name, in any way, whoever is purged from that run."""
    for n, body in db.execute(select(t.runs.c.id, t.runs.c.details).where(t.runs.c.details.is_not(None))).all():
        details = unpack(body)
        if (filter := details["inputs"].get("from", PURGED)) != PURGED and (n in run_ids or sought.all_in(filter)):
            details["inputs"]["from"] = PURGED
            yield Edit("stored filter", update(t.runs).where(t.runs.c.id == n).values(details=pack(details)))


def shared_names(db: Connection, sought: Sought) -> Iterator[Edit]:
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


def own_names(db: Connection, sought: Sought) -> list[str]:
    """Where the team itself has used the words."""
    found = [what for what, columns in _OWN_NAMES.items() if any(_distinct(db, each, sought) for each in columns)]
    asked = db.scalars(select(t.criteria.c.body).where(~t.criteria.c.is_finding))
    found += ["a criterion or its options"] * any(sought.all_in(as_read(body)) for body in asked)
    made = db.scalars(select(t.runs.c.details).where(t.runs.c.details.is_not(None)))
    return found + ["a run's target"] * any(sought.all_in(readable(unpack(each)["target"])) for each in made)


def _distinct(db: Connection, column: Column[Any], sought: Sought) -> list[Any]:
    values = db.scalars(select(column).distinct(), execution_options={"yield_per": 1000})
    return [each for each in values if sought.all_in(as_read(each))]
