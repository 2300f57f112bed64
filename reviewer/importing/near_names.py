"""Names that differ only in letter case. Left apart, each would get a part of one figure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from evaldocket.formats.source import Entry
from evaldocket.rubrics.record import Record
from evaldocket.store.engine.database import Store
from evaldocket.store.groups import naming, slicing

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
    def __init__(self, store: Store | None) -> None:
        self._store, known = store, (list[str](),) * 3
        if store:
            with store.read() as db:
                known = naming.reviewers(db), naming.graders(db), slicing.slice_names(db)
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
                    self._join_slices(record)
            yield entry

    def remarks(self) -> Iterator[str]:
        for kind, names in (("reviewer", self._reviewers), ("grader", self._graders), ("slice", self._slices)):
            for written, used in names.items():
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
            return set(slicing.values_of(db, name, 200))
