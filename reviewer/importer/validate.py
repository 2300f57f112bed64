"""Accepting or refusing an import's records, by their identities, names and verdicts. It writes nothing."""

import hashlib
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.formats.source import Entry
from evaldocket.importer.ahead import ReadAhead
from evaldocket.importer.prepare import Accepted, default_id
from evaldocket.importer.verdicts import Counts, RunCriteria, Tallies
from evaldocket.rubrics.criteria import UNWRITTEN, Criterion, fold, name_key
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import CONVERSATION, Record, tokens_of
from evaldocket.store import catalog, ingest, names, shrinks, usage
from evaldocket.store.database import Store
from evaldocket.store.incoming import Identity, Incoming, digests_of
from evaldocket.store.ingest import Scale, Stored
from evaldocket.store.staging import Claim, Staging

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor, Replaced
    from evaldocket.rubrics.rubric import Rubric


BATCH_RECORDS, BATCH_BYTES = 3000, 4 * 2**20  # Small enough that writing one never holds up a vote.
REPLACED = "Votes that the same reviewer's vote in a later file replaces"
_ON_STEPS = "Grades and votes on shrink steps, which are not outputs and enter no figure"
_UNNOTED = "Tags and notes on shrink steps or purged outputs, which are not listed"
_ON_PURGED = "Grades and votes that were left out because their outputs were purged"


class Fault(NamedTuple):
    source: str
    entry: Entry
    message: str


class _Item(NamedTuple):
    record: Record
    identity: Identity
    key: str  # The identity as a short text, since one is kept for each record.
    digests: tuple[bytes, bytes]
    raw: "tuple[Record, Replaced] | None"
    prepared: Incoming | None

    @property
    def content(self) -> bytes:
        return self.digests[1]


@dataclass
class RunSummary:
    """What the files hold for one run, against what the store does."""

    name: str
    number: int  # Among the import's runs.
    criteria: RunCriteria
    stored: catalog.Run | None = None
    same: int = 0
    new: int = 0
    clashes: int = 0
    steps: int = 0  # Records with `shrunk_from`, which are not outputs.
    by_default: bool = False  # Its name is only a file's stem.


@dataclass
class Validator:
    """Accepts or refuses each record of an import, and counts what the accepted ones hold."""

    store: Store | None
    rubric: "Rubric | None"
    redactor: "Redactor | None" = None
    replaced: Container[int] = ()  # Stored outputs that count as absent, since these records take their places.
    redacted: Counter[str] = field(default_factory=Counter)
    runs: dict[str, RunSummary] = field(default_factory=dict)
    records: int = 0
    unknown_keys: dict[str, None] = field(default_factory=dict)
    imports_met: Counter[int] = field(default_factory=Counter)
    tallies: Tallies = field(default_factory=dict)
    unused: Counter[str] = field(default_factory=Counter)  # Verdicts that will not count, by why.

    def __post_init__(self) -> None:
        self._staging, self._sources = Staging(), list[str]()
        self._claims: dict[str, Claim] = {}  # Those that the batch in hand touches.
        self._fingerprint = hashlib.sha256()

    def close(self) -> None:
        self._staging.close()

    @property
    def fingerprint(self) -> bytes:
        return self._fingerprint.digest()

    def take(
        self, source: str, entries: Iterator[Entry], run: str, refuse: Callable[[Fault], None], *, forced: bool
    ) -> Iterator[list[Accepted]]:
        """One file's records, in batches. `run` is for those that name none, or for all where it is `forced`."""
        self._sources.append(source)
        for batch in _batches(entries):
            items = [
                self._identify(each, each.record, f"{run}/{each.variant}" if each.variant else run, forced)
                if each.record
                else None
                for each in batch
            ]
            stored, graded = self._look_up([item for item in items if item])
            self._claims, accepted = self._staging.claims_on([item.key for item in items if item]), []
            for entry, item in zip(batch, items, strict=True):
                try:
                    if item is None:
                        raise RecordError(entry.fault)
                    old = stored.get(item.identity)
                    self.runs[item.identity[0]].criteria.check(item.record, joins=entry.joins)
                    is_new = self._admit(
                        item, source, entry.line, old, graded.get(old.id, []) if old and not old.purged else []
                    )
                except RecordError as error:
                    refuse(Fault(source, entry, str(error)))
                else:
                    accepted.append(Accepted(item.record, item.digests, is_new, item.raw, item.prepared))
                    if item.raw:
                        self.redacted += item.raw[1].counts
                    whole = f"{item.identity!a}{entry.text}{entry.joined}"
                    self._fingerprint.update(whole.encode("utf-8", "surrogatepass"))
            self._staging.keep(self._claims)
            self.records += len(accepted)
            yield accepted

    def settle(self) -> None:
        """Once every file is read, give the criteria that no rubric defines their options."""
        earlier: dict[str, tuple[int, Criterion]] = {}
        if self.store:
            with self.store.read() as db:
                earlier = {name_key(c.id): (n, c) for n, c in catalog.all_criteria(db).items() if not c.question}
        for (key, version), tally in self.tallies.items():
            if version == UNWRITTEN:
                criterion_id, criterion = earlier.get(key, (0, None))
                tally.settle(criterion, partial(self._stored_verdicts, criterion_id))

    @property
    def from_logs(self) -> dict[str, Criterion]:
        return {key: tally.criterion for (key, version), tally in self.tallies.items() if version == UNWRITTEN}

    @property
    def scales(self) -> set[Scale]:
        met = ((run.name, *each) for run in self.runs.values() for each in run.criteria.met.items())
        return {(run, key, grader) for run, key, tally in met for grader in tally.on_a_scale}

    def remarks(self) -> Iterator[str]:
        """What became of the verdicts that do not count as they were written."""
        for tally in self.tallies.values():
            yield from tally.remarks()
        yield from (f"{why}: {count:,}." for why, count in self.unused.items() if count)

    def _stored_verdicts(self, criterion_id: int) -> Counts:
        assert self.store
        with self.store.read() as db:
            return ingest.stored_verdicts(db, criterion_id)

    def run_faults(self) -> Iterator[str]:
        """Reasons why a whole run cannot be written, which skipping lines would not fix."""
        for run in self.runs.values():
            if run.stored is None:
                continue
            name = shlex.quote(run.name)
            if run.by_default and (run.new or run.clashes) and run.same < self._held(run.stored):
                yield (
                    f'The run "{run.name}" already holds other outputs. Give these their own with '
                    f"--run {shlex.quote(self._free_name(run.name))}, or add them to it with --run {name}. "
                    "An output that it has under another id would then count twice."
                )
            elif self.rubric and self._checked_otherwise(run.stored, self.rubric):
                yield (
                    f'The run "{run.name}" was not checked with this rubric. Apply it first, with '
                    f"`evaldocket recheck --rubric {shlex.quote(str(self.rubric.path))} --run {name}`."
                )
            elif not self.rubric and run.stored.rubric_id and run.new:
                yield f'The run "{run.name}" has the rubric "{run.stored.rubric_name}". Name its file with --rubric.'

    def _held(self, run: catalog.Run) -> int:
        assert self.store
        with self.store.read() as db:
            return ingest.count_outputs(db, run.id)

    def _checked_otherwise(self, run: catalog.Run, rubric: "Rubric") -> bool:
        assert self.store
        with self.store.read() as db:
            return rubric.digest != run.rubric_digest or bool(usage.changed_files(db, run.id, rubric.path.parent))

    def _identify(self, entry: Entry, record: Record, default_run: str, forced: bool) -> _Item:
        run = self._run(default_run if forced else record.run or default_run)
        run.by_default |= not forced and record.run is None
        record.run, raw = run.name, None
        if self.redactor:
            clean, replaced = self.redactor.record(record)
            record, raw = clean, (record, replaced)
        prepared = entry.prepared if isinstance(entry, ReadAhead) else None
        digests = (prepared.case_digest, prepared.content) if prepared else digests_of(record)
        if record.id is None:
            repeat = self._staging.repeat(digests[1] + f"{run.name!a}{record.attempt}".encode())
            record.id, prepared = default_id(digests[1], repeat), prepared if repeat == 1 else None
        key = f"{run.number} {record.attempt}{record.id!a}"
        return _Item(record, (run.name, record.id, record.attempt), key, digests, raw, prepared)

    def _run(self, name: str) -> RunSummary:
        if name not in self.runs:
            run = self.runs[name] = RunSummary(name, len(self.runs), RunCriteria(self.rubric, (), self.tallies))
            if self.store:
                with self.store.read() as db:
                    run.stored = catalog.run_named(db, name)
                    if run.stored:
                        run.criteria = RunCriteria(self.rubric, catalog.criteria_of(db, run.stored.id), self.tallies)
        return self.runs[name]

    def _look_up(self, items: list[_Item]) -> tuple[dict[Identity, Stored], dict[int, list[tuple[str, str, str]]]]:
        known = [item.identity for item in items if self.runs[item.identity[0]].stored]
        if not (self.store and known):
            return {}, {}
        with self.store.read() as db:
            stored = {key: each for key, each in ingest.find_stored(db, known).items() if each.id not in self.replaced}
            return stored, ingest.stored_grades(db, [each.id for each in stored.values()])

    def _admit(
        self, item: _Item, source: str, line: int, old: Stored | None, graded: list[tuple[str, str, str]]
    ) -> bool:
        record, run = item.record, self.runs[item.identity[0]]
        fix = "Give it another id or attempt, or import it under another --run."
        if (self._stored_step(run, item) or (old.content if old else item.content)) != item.content:
            run.clashes += 1
            raise RecordError(
                f'the run "{run.name}" already has the id "{record.id}", with another input or output. {fix}'
            )
        verdicts = [(grade.criterion, grade.grader, grade.verdict) for grade in record.grades]
        if graded or len(verdicts) > 1:
            _check_grades(run.criteria, [*graded, *verdicts])
        votes = [
            (vote.criterion, vote.reviewer, vote.verdict, source)
            for vote in record.votes
            if not (vote.ruling or run.criteria.is_no_vote(vote.criterion, vote.verdict))
        ]
        if len(votes) > 1:
            _check_votes(run.criteria, [], votes)
        if (first := self._claims.get(item.key)) is None:
            self._claims[item.key] = Claim(item.content, len(self._sources) - 1, line, verdicts, votes)
        if first:
            if first.content != item.content:
                where = f"{self._sources[first.source]}:{first.line}"
                raise RecordError(f'the id "{record.id}" is also at {where}, with another input or output. {fix}')
            _check_grades(run.criteria, [*first.verdicts, *verdicts])
            self.unused[REPLACED] += _check_votes(run.criteria, first.votes, votes)
            self._claims[item.key] = first._replace(verdicts=[*first.verdicts, *verdicts], votes=[*first.votes, *votes])
        elif record.shrunk_from is not None:
            run.steps += 1
        elif old:
            run.same += 1
            self.imports_met[old.import_id] += 1
        else:
            run.new += 1
        if record.shrunk_from is not None or (old and old.purged):
            self.unused[_UNNOTED] += len(record.tags) + len(record.notes)
        if record.shrunk_from is not None:
            self.unused[_ON_STEPS] += len(verdicts) + len(votes)
            return False
        if old and old.purged:
            self.unused[_ON_PURGED] += len(verdicts) + len(votes)
        run.criteria.learn(record)
        if record.extras and len(self.unknown_keys) < 1000:
            self.unknown_keys |= {
                key: None
                for key, value in record.extras.items()
                if key != "tokens" or not tokens_of(value)
                if key != CONVERSATION or key not in record.all_slices()
            }
        return not (first or old)

    def _stored_step(self, run: RunSummary, item: _Item) -> bytes | None:
        if item.record.shrunk_from is None or not (self.store and run.stored):
            return None
        with self.store.read() as db:
            return shrinks.contents(db, run.stored.id, [item.identity[1]]).get(item.identity[1:])

    def _free_name(self, name: str) -> str:
        assert self.store
        with self.store.read() as db:
            taken = {run.name for run in catalog.list_runs(db)}
        return next(free for n in range(2, len(taken) + 3) if (free := f"{name}-{n}") not in taken)


def _check_grades(criteria: RunCriteria, verdicts: list[tuple[str, str, str]]) -> None:
    first: dict[tuple[str, str], str] = {}
    for criterion, grader, verdict in verdicts:
        earlier = first.setdefault((name_key(criterion), grader), verdict)
        if fold(earlier) != fold(verdict) and not criteria.mean_the_same(criterion, earlier, verdict):
            raise RecordError(
                f'"{grader}" has already graded "{criterion}" as "{earlier}" here, and now says "{verdict}". '
                "Give a changed grader a name of its own."
            )


def _check_votes(
    criteria: RunCriteria, earlier: list[tuple[str, str, str, str]], votes: list[tuple[str, str, str, str]]
) -> int:
    """Returns how many votes of other files these replace. Within one file, nothing says which of two stands."""
    last = {(name_key(criterion), reviewer): (verdict, source) for criterion, reviewer, verdict, source in earlier}
    replaced = 0
    for criterion, reviewer, verdict, source in votes:
        before, where = last.get(key := (name_key(criterion), reviewer), (verdict, source))
        last[key] = verdict, source
        if before == verdict or fold(before) == fold(verdict) or criteria.mean_the_same(criterion, before, verdict):
            continue
        if where == source:
            raise RecordError(
                f'"{reviewer}" has two verdicts on "{criterion}" for this id, "{before}" and "{verdict}". '
                "Give each person a name of their own, or keep only the vote that stands."
            )
        replaced += 1
    return replaced


def _batches(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    batch, size = [], 0
    for entry in entries:
        batch.append(entry)
        size += len(entry.text)
        if len(batch) >= BATCH_RECORDS or size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


# Names that differ only in letter case. Left apart, each would get a part of one figure.

_REMEMBERED, _NAMED = 20_000, 5


class _Spellings(dict[str, str]):
    """The spelling to use for each one met: the store's, or else the first. Two that the store has stay apart."""

    def __init__(self, stored: Iterable[str]) -> None:
        super().__init__({name: name for name in stored})
        self._first = {name.casefold(): name for name in reversed(self)}

    def __missing__(self, name: str) -> str:
        self[name] = self._first.setdefault(name.casefold(), name)
        return self[name]


class NearNames:
    """Joins reviewers, graders and slices whose names differ only in letter case."""

    def __init__(self, store: Store | None) -> None:
        self._store, known = store, (list[str](),) * 3
        if store:
            with store.read() as db:
                known = names.reviewers(db), names.graders(db), names.slice_names(db)
        self._reviewers, self._graders, self._slices = map(_Spellings, known)
        self._sliced: set[tuple[str, str]] = set()  # Names and values that need no change.

    def joined(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if record := entry.record:
                for grade in record.grades:
                    grade.grader = self._graders[grade.grader]
                for vote in record.votes:
                    vote.reviewer = self._reviewers[vote.reviewer]
                if record.notes:
                    record.notes = [each._replace(reviewer=self._reviewers[each.reviewer]) for each in record.notes]
                if not (entry.joins or self._sliced.issuperset(record.all_slices().items())):
                    names = list(record.all_slices())
                    self._join_slices(record)
                    if isinstance(entry, ReadAhead) and names != list(record.all_slices()):
                        entry.prepared = None
            yield entry

    def remarks(self) -> Iterator[str]:
        for kind, spellings in (("reviewer", self._reviewers), ("grader", self._graders), ("slice", self._slices)):
            for written, used in spellings.items():
                if written != used:
                    yield f'The {kind} "{written}" was read as "{used}", since they differ only in case.'
        values = defaultdict(set)
        for name, value in self._sliced:
            values[name].add(value)
        for name in sorted(values):
            alike = defaultdict(set)
            for value in values[name] | self._stored_values(name):
                alike[value.casefold()].add(value)
            split = sorted(sorted(each) for each in alike.values() if len(each) > 1 and each & values[name])
            if split:
                listed = "; ".join(" and ".join(f'"{value}"' for value in each) for each in split[:_NAMED])
                yield f'Values of the slice "{name}" differ only in case, and each gets figures of its own: {listed}.'

    def _join_slices(self, record: Record) -> None:
        """A record that has both spellings means two things by them."""
        held = record.all_slices().copy()
        for name in held:
            if name in record.hidden or self._slices[name] == name or self._slices[name] in held:
                continue
            if name in record.slices:
                record.slices[self._slices[name]] = record.slices.pop(name)
            else:
                record.extras[self._slices[name]] = record.extras.pop(name)
        if len(self._sliced) < _REMEMBERED:
            self._sliced.update(record.all_slices().items())

    def _stored_values(self, name: str) -> set[str]:
        if self._store is None:
            return set()
        with self._store.read() as db:
            return set(names.values_of(db, name, 200))
