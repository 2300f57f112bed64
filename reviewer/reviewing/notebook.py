"""The notes and tags under a filter: what was written, what is alike, and changing many tags at once."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from evaldocket.reviewing.browsing import gist
from evaldocket.reviewing.sight import Sight
from evaldocket.reviewing.varying import SAMPLE, texts_of
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.answers import tags
from evaldocket.store.answers.tags import Given
from evaldocket.store.engine import fulltext
from evaldocket.store.engine.database import Connection, Store
from evaldocket.store.engine.words import Phrase
from evaldocket.store.groups import slicing, splits
from evaldocket.store.queries import cases, counts, noted
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.serving import PATIENCE

STRETCH = 20  # Outputs read with no new tag, after which reading is said to turn up none.
_GROUPED, _EXAMPLES, _ALIKE = 1000, 500, 10


@dataclass(frozen=True)
class Noted:
    """A note; or, with no reviewer, an output that has none, known by its input."""

    output_id: int
    run: str
    id: str
    reviewer: str
    text: str
    pointer: str
    tags: tuple[str, ...]
    authors: frozenset[str]  # Of the note and of those tags.

    def to_json(self) -> dict[str, Json]:
        return {name: getattr(self, name) for name in ("run", "id", "reviewer", "text", "pointer", "tags")}


class Group(NamedTuple):
    words: list[str]
    notes: list[Noted]


class Saturation(NamedTuple):
    read: int
    new_at: list[int]  # For each tag, how many outputs had been read when it first came up.
    untagged: int  # Outputs since the last new tag that have a note and no tag.

    @property
    def since(self) -> int:
        return self.read - max(self.new_at, default=0)

    @property
    def saturated(self) -> bool:
        return bool(self.new_at) and self.since >= STRETCH and not self.untagged


@dataclass(frozen=True)
class Overview:
    notes: list[Noted]
    tags: dict[str, int]
    saturation: Saturation
    sealed: bool  # A holdout is left out.
    groups: tuple[Group, ...] = ()

    def to_json(self) -> dict[str, Json]:
        found = self.saturation
        return {
            "notes": [note.to_json() for note in self.notes],
            "tags": self.tags,
            "groups": [{"words": words, "notes": [note.to_json() for note in own]} for words, own in self.groups],
            "reading": found._asdict() | {"since_new_tag": found.since, "saturated": found.saturated},
        }

    def grouped(self) -> "Overview":
        """With groups proposed among the newest notes on outputs that have no tag."""
        loose = [note for note in self.notes if not note.tags][:_GROUPED]
        if len(loose) < 2:
            return self
        from evaldocket.measure.learning.likeness import groups

        found = groups([fulltext.words(note.text[:2000]) for note in loose])
        return replace(self, groups=tuple(Group(words, [loose[n] for n in members]) for members, words in found))


class Notebook:
    """Here a filter's plain words search the notes, and not the outputs."""

    def __init__(self, store: Store, reviewer: str, chosen: Filter) -> None:
        self.store, self.reviewer, self.filter = store, reviewer, chosen
        with store.read() as db:
            self._sought = [term for term in chosen.terms if term.key is None or slicing.searches_notes(db, term)]
            self.scope = Filter(tuple(term for term in chosen.terms if term not in self._sought))
            self._selection = Selection(db, self.scope)
        if empty := [each for each in self._sought if each.value != "*" and not fulltext.words(each.value).strip()]:
            raise DocketError(f'"{empty[0].value}" has no letter or digit to search for.')

    def overview(self) -> Overview:
        with self.store.read() as db:
            every, order = self._notes(db, self._selection), noted.in_reading_order(db, self._selection)
            given, first = _tags_on(db, order), dict[str, int]()
            counted, sealed = counts.tagged(db, self._selection), self._selection.hides_sealed and splits.any_sealed(db)
        for place, output_id in enumerate(order, 1):
            for each in given[output_id]:
                first.setdefault(each.tag, place)
        loose = {note.output_id for note in every if not note.tags}
        untagged = len(loose.intersection(order[max(first.values(), default=0) :]))
        phrases = [(Phrase(term.value), term.negated) for term in self._sought]
        listed = [note for note in every if all(phrase.is_in(note.text) != negated for phrase, negated in phrases)]
        return Overview(listed, counted, Saturation(len(order), sorted(first.values()), untagged), sealed)

    def count(self, tag: str) -> int:
        with self.store.read() as db:
            return Selection(db, self.scope.plus("tag", tag)).count(db)

    def examples(self, tag: str) -> list[Noted]:
        """The notes on a tag's outputs, and then those of its outputs that have none."""
        with self.store.read() as db:
            written = self._notes(db, Selection(db, self.scope.plus("tag", tag)))
            have = {note.output_id for note in written}
            bare = [n for n in noted.tagged(db, self._selection, tag, _EXAMPLES) if n not in have]
            return written + self._by_input(db, bare)

    def alike(self, tag: str) -> list[Noted]:
        """Outputs like a tag's that nobody has read, out of a random sample."""
        from evaldocket.measure.learning.likeness import nearest

        with self.store.read() as db:
            own = noted.tagged(db, self._selection, tag, _EXAMPLES)
            others = noted.unread(
                db, Selection(db, self.scope.without("tag").plus("tag", tag, negated=True)), None, SAMPLE
            )
        found = nearest(texts_of(self.store, own), texts_of(self.store, others), _ALIKE)
        with self.store.read() as db:
            return self._by_input(db, [others[n] for n in found])

    def tag(self, output_ids: Collection[int], text: str) -> int:
        """Like each change here, it is one step to undo, and returns how many outputs it changed."""
        if not (names := tags.parse(text)):
            raise DocketError("Name a tag, as in made-up-policy.")
        with self.store.write(patience=PATIENCE) as db:
            return tags.change(db, self.reviewer, [Given(n, self.reviewer, name) for n in output_ids for name in names])

    def rename(self, tag: str, text: str, only: Collection[int] | None = None) -> int:
        """To a name that is in use, it merges two tags. On `only` some outputs, it splits one."""
        if len(names := tags.parse(text)) != 1:
            raise DocketError("A tag is one word, as in made-up-policy.")
        return self._move(tag, names, only)

    def remove(self, tag: str, only: Collection[int] | None = None) -> int:
        return self._move(tag, [], only)

    def undo(self) -> int | None:
        with self.store.write(patience=PATIENCE) as db:
            return tags.undo(db, self.reviewer)

    def _move(self, tag: str, names: list[str], only: Collection[int] | None) -> int:
        with self.store.write(patience=PATIENCE) as db:
            old = [each for each in tags.named(db, tag) if only is None or each.output_id in only]
            return tags.change(db, self.reviewer, [each._replace(tag=name) for each in old for name in names], old)

    def _notes(self, db: Connection, selection: Selection) -> list[Noted]:
        # A vote that a newer question adopted has its note twice.
        written = dict.fromkeys((n.output_id, n.reviewer, n.text, n.pointer) for n in noted.written(db, selection))
        return _noted(db, list(written))

    def _by_input(self, db: Connection, output_ids: list[int]) -> list[Noted]:
        def shown(case: cases.Case) -> str:
            seen = all(Sight.of(case, question, self.reviewer).shows("input") for question in case.questions)
            return gist(case.record.input) if seen else ""

        return _noted(db, [(case.id, "", shown(case), "") for case in cases.each(db, output_ids)])


def _tags_on(db: Connection, output_ids: list[int]) -> dict[int, list[Given]]:
    given = defaultdict(list)
    for each in sorted(tags.on(db, output_ids)):
        given[each.output_id].append(each)
    return given


def _noted(db: Connection, written: list[tuple[int, str, str, str]]) -> list[Noted]:
    ids = sorted({each[0] for each in written})
    names, given = noted.names(db, ids), _tags_on(db, ids)
    return [
        Noted(n, *names[n], reviewer, text, pointer, tuple(sorted({each.tag for each in given[n]})), authors)
        for n, reviewer, text, pointer in written
        for authors in [frozenset(filter(None, [reviewer, *(each.reviewer for each in given[n])]))]
    ]
