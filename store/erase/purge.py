"""Erasing the text of outputs. What was counted stays: codes, verdicts and labels."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sqlalchemy import Connection, delete, select, tuple_, update

from evaldocket.rubrics.filters import Filter, FilterError
from evaldocket.rubrics.values import digest, pack, unpack
from evaldocket.store import alerts, attachments, catalog, hours, journal, search, shapes, splits
from evaldocket.store.database import Store, upsert
from evaldocket.store.erase import leftovers, tombstones
from evaldocket.store.erase.leftovers import Edit, SearchPhrases
from evaldocket.store.erase.scan import SearchPhrase, scan
from evaldocket.store.erase.tombstones import ERASED_REPLY, PURGED
from evaldocket.store.labels import settle
from evaldocket.store.models import (
    bodies,
    decisions,
    findings,
    gold_edits,
    grades,
    imported_steps,
    notes,
    outputs,
    pending_purges,
    runs,
    shrink_steps,
    shrinks,
    slices,
    step_marks,
    step_trials,
    tag_events,
    tags,
    tasks,
    traces,
    trials,
    votes,
)
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from evaldocket.store.words import words_of

_SHOWN = 5


@dataclass
class Plan:
    """What a purge would erase, and what it would leave."""

    sought: SearchPhrases
    ids: list[int] = field(default_factory=list)
    renamed: list[int] = field(default_factory=list)  # Purged before, but their ids hold the words.
    named_so: set[int] = field(default_factory=set)  # Among `ids`, those whose ids hold the words.
    digests: set[bytes] = field(default_factory=set)  # Of what must not be stored again.
    files: list[leftovers.Rewrite] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    named: str = ""  # The first few outputs.
    matches: list[tuple[str, str, str]] = field(default_factory=list)  # The output, the place in it, and the text.
    near: list[str] = field(default_factory=list)  # Other words that the sought ones are a part of.
    outside: int = 0  # Outputs and pending calls that hold the words, but that the rest of the filter leaves out.
    same_input: int = 0
    own_names: list[str] = field(default_factory=list)

    @property
    def besides(self) -> Counter[str]:
        counts = Counter([edit.what for edit in self.edits if edit.what] + ["id"] * len(self.renamed))
        return counts + Counter({"refused line": sum(each.lines for each in self.files)})


def plan(db: Connection, filter: Filter, folder: Path) -> Plan:
    """The connection reaches the holdout, whose text is erased like any other, but never shown."""
    wanted, unwanted = (
        [SearchPhrase.of(db, each) for each in filter.values(None, negated=negated)] for negated in (False, True)
    )
    if blank := [each.phrase for each in wanted + unwanted if not each.phrase.words]:
        raise FilterError(f'"{blank[0].written}" has no letter or digit to search for.')
    made, rest = Plan(SearchPhrases(db, wanted)), Filter(tuple(term for term in filter.terms if term.key))
    made.files = list(leftovers.rewrites(db, folder, filter))
    if any(is_deleted(db, name) for name in filter.values("run")):
        return made
    selection, gone = (
        Selection(db, rest, unfinished=True),
        set(db.scalars(select(outputs.c.id).where(outputs.c.purged))),
    )

    @cache
    def is_open(n: int) -> bool:
        return n not in gone and db.scalar(select(outputs.c.split).where(outputs.c.id == n)) not in splits.SEALED

    chosen = set(db.scalars(selection.ids())) if rest or not wanted else None
    in_input = None
    if wanted or unwanted:
        found = scan(db, wanted + unwanted, lambda n: (chosen is None or n in chosen) and is_open(n))
        holders = set.intersection(*found.holders[: len(wanted)]) if wanted else set()
        chosen = (holders if chosen is None else holders & chosen if wanted else chosen).difference(
            *found.holders[len(wanted) :]
        )
        in_input = found.in_input if wanted else None
        made.outside, made.renamed = len(holders - chosen - gone), _named_with(db, made.sought, holders & gone)
        shown = [match for match in found.matches if match.output_id in chosen][: _SHOWN if wanted else 0]
        made.matches = [(described(db, [n]), place, excerpt) for n, place, excerpt in shown]
        made.near = [word for near in found.near[: len(wanted)] for word, n in near.items() if n not in chosen]
    made.ids = sorted((chosen or set()) - gone)
    made.named = described(db, made.ids)
    _look_around(db, made, {run.id for name in filter.values("run") for run in catalog.find_runs(db, name)}, in_input)
    return made


def is_deleted(db: Connection, run: str) -> bool:
    """Such a run has no output to erase, but `finish` may still find some of its text in the cache and the files."""
    if run in (names := catalog.names_of(catalog.list_runs(db))):
        return False
    deleted = [entry.subject for entry in journal.entries(db) if entry.act == "delete"]
    return not names or any(subject == run or subject.startswith(f"{run} (") for subject in deleted)


def _named_with(db: Connection, sought: SearchPhrases, ids: set[int]) -> list[int]:
    names = db.execute(select(outputs.c.id, outputs.c.name).where(outputs.c.purged)) if ids else ()
    return [n for n, name in names if n in ids and sought.all_in(name) and not journal.is_alias(name)]


def _look_around(db: Connection, made: Plan, only_runs: set[int], in_input: set[int] | None) -> None:
    """`in_input` has the outputs whose inputs hold the words. It is None where the filter has no words."""
    inputs, run_ids, alike = set[bytes](), set[int](), dict[int, bytes]()
    for start in range(0, len(made.ids), 1000):
        mine = select(*outputs.c["id", "name", "case_digest", "content", "run_id", "family_id"])
        rows = db.execute(mine.where(outputs.c.id.in_(made.ids[start : start + 1000]))).all()
        inputs.update(row.case_digest for row in rows)
        made.named_so.update(row.id for row in rows if made.sought.any_in(row.name))
        made.digests.update(row.content for row in rows)
        holding = [row.id for row in rows if row.id in (in_input or ())]  # A turn's case is more than its input.
        made.digests.update(digest(case.record.input) for case in cases.each(db, holding) if not case.purged)
        made.digests.update(row.case_digest for row in rows if row.id in holding)
        run_ids.update(row.run_id for row in rows)
        kin = select(outputs.c.id, outputs.c.case_digest).where(outputs.c.purged.is_(None))
        kin = kin.where(outputs.c.family_id.in_({row.family_id for row in rows}))
        alike.update((n, case_digest) for n, case_digest in db.execute(kin) if case_digest in inputs)
    made.same_input = len(alike) - len(made.ids)
    if in_input is None:  # An input that other outputs keep is nobody's own, and may come again.
        made.digests |= inputs - {alike[n] for n in alike.keys() - set(made.ids)}
    for run_id, edit in leftovers.pending_calls(db, made.sought, inputs):
        if only_runs and run_id not in only_runs:
            made.outside += 1
        else:
            made.edits.append(edit)
    if made.sought.phrases and not made.outside:
        made.edits += [*leftovers.loose_texts(db, made.sought), *leftovers.shared_names(db, made.sought)]
        made.edits += leftovers.paths_and_patterns(db, made.sought)
        made.own_names = leftovers.own_names(db, made.sought)
    made.edits += leftovers.filters(db, made.sought, run_ids)


def described(db: Connection, output_ids: list[int]) -> str:
    named = select(runs.c.name, outputs.c.name).select_from(outputs.join(runs)).where(outputs.c.id.in_(output_ids[:10]))
    first = ", ".join(f"{name} of {run}" for run, name in db.execute(named.order_by(outputs.c.id)))
    return first + f" and {len(output_ids) - 10:,} more" * (len(output_ids) > 10)


def purge(store: Store, who: str, planned: Plan, reason: str) -> None:
    """All that needs the words is done first, so that `finish` can do the rest without them."""
    sought = planned.sought
    for rewrite in planned.files:
        leftovers.apply(rewrite)
    with store.write() as db:
        for edit in planned.edits:
            db.execute(edit.statement)
        if planned.edits:
            hours.forget_all(db)  # Their counts name fields.
        _rename(db, planned.renamed)
        tombstones.add(db, planned.digests)
        if pending := [{"output_id": n, "renamed": n in planned.named_so} for n in planned.ids]:
            db.execute(upsert(db, pending_purges), pending)
        if planned.ids or planned.besides:  # Not the filter: its words are the very text that has to go.
            subject = sought.out_of_prose(planned.named or "text outside outputs")
            journal.log(db, who, "purge", subject, sought.out_of_prose(reason), unfinished=True)
    finish(store)


def finish(store: Store) -> None:
    """Complete every purge and deletion that was begun, and only then mark them as finished."""
    with store.read() as db:
        begun = journal.unfinished(db)
    while True:
        with store.batch() as db:
            waiting = dict[int, bool](
                db.execute(select(pending_purges).order_by(pending_purges.c.output_id).limit(200)).all()
            )
            if not waiting:
                break
            some = cases.within_budget(db, list(waiting))
            erase(db, some)
            _erase_shrinks(db, some)
            _rename(db, [n for n in some if waiting[n]])
            db.execute(delete(pending_purges).where(pending_purges.c.output_id.in_(some)))
    with store.write() as db:
        leftovers.drop_unclaimed_replies(db)
        attachments.drop_unused(db)
        alerts.forget_erased_slices(db)
        search.rewrite(db)
    store.compact()
    with store.write() as db:
        journal.finish(db, begun)


def _rename(db: Connection, ids: list[int]) -> None:
    """Give these outputs an alias for an id."""
    alias_of = journal.maker(db)
    rows = select(outputs.c.id, outputs.c.name, bodies.c.record).join(bodies).where(outputs.c.id.in_(ids))
    for n, name, body in db.execute(rows).all():
        renamed = pack(unpack(body) | {"id": (alias := alias_of(name))})
        db.execute(update(outputs).where(outputs.c.id == n).values(name=alias))
        db.execute(update(bodies).where(bodies.c.output_id == n).values(record=renamed))


def erase(db: Connection, ids: list[int], kept_slices: Collection[tuple[str, str]] = ()) -> None:
    shapes.drop_rare_keys(db, ids)
    records = cases.records_of(db, ids)
    search.forget(db, [(n, words_of(record)) for n, record in records.items()])
    for n, record in records.items():
        blank = tombstones.blank(record)
        db.execute(update(bodies).where(bodies.c.output_id == n).values(record=pack(blank.body()), repaired=None))
    db.execute(update(outputs).where(outputs.c.id.in_(ids)).values(purged=True))
    db.execute(update(findings).where(findings.c.output_id.in_(ids)).values(message="", character=None, marks=None))
    db.execute(
        update(grades).where(grades.c.output_id.in_(ids)).values(written=grades.c.verdict, reason="", extras=None)
    )
    db.execute(update(votes).where(votes.c.output_id.in_(ids)).values(note=""))
    lost = [tuple_(slices.c.name, slices.c.value).not_in(kept_slices)] if kept_slices else []
    db.execute(delete(slices).where(slices.c.output_id.in_(ids), slices.c.name != "origin", *lost))
    db.execute(update(gold_edits).where(gold_edits.c.output_id.in_(ids)).values(before=pack(None), after=pack(None)))
    attachments.unlink(db, ids)
    db.execute(delete(step_marks).where(step_marks.c.output_id.in_(ids)))
    for table in (tags, tag_events, notes, traces):
        db.execute(delete(table).where(table.c.output_id.in_(ids)))
    db.execute(update(tasks).where(tasks.c.output_id.in_(ids)).values(needed=0))  # Nothing is left to ask about.
    settle(db, ids)
    alerts.forget_erased_slices(db)


def _erase_shrinks(db: Connection, ids: list[int]) -> None:
    theirs = select(shrinks.c.id).where(shrinks.c.output_id.in_(ids))
    steps = select(shrink_steps.c.id).where(shrink_steps.c.shrink_id.in_(theirs))
    tried = steps.with_only_columns(shrink_steps.c.case_digest)
    own = select(outputs.c.case_digest).where(outputs.c.id.in_(ids))
    erased = update(trials).values(reply=ERASED_REPLY, number=None)
    for keys in (tried, own, own.with_only_columns(outputs.c.content)):  # A grader's replies are kept by content.
        db.execute(erased.where(trials.c.case_digest.in_(keys)))
    db.execute(erased.where(trials.c.id.in_(select(step_trials.c.trial_id).where(step_trials.c.step_id.in_(steps)))))
    db.execute(update(step_trials).where(step_trials.c.step_id.in_(steps)).values(findings=pack([])))
    db.execute(
        update(shrink_steps)
        .where(shrink_steps.c.shrink_id.in_(theirs))
        .values(input=pack(PURGED), cut="", objection="")
    )
    db.execute(update(decisions).where(decisions.c.shrink_id.in_(theirs)).values(explanation="", excuse=""))
    db.execute(update(shrinks).where(shrinks.c.output_id.in_(ids)).values(result_id=None, cause=None, name=PURGED))
    db.execute(delete(imported_steps).where(imported_steps.c.output_id.in_(ids)))
