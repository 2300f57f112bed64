"""The notes and tags under a filter, their groups, and whether reading still turns up new tags."""

from collections import defaultdict
from collections.abc import Collection

from pydantic import ConfigDict, Field

from evaldocket.results import (
    Hidden,
    Model,
    Result,
    computed,
)
from evaldocket.review.answers import place_of
from evaldocket.review.cases import gist
from evaldocket.review.orders import SAMPLE, texts_of
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import NOTE, Filter
from evaldocket.store import names, notes, splits
from evaldocket.store.database import Connection, Store
from evaldocket.store.notes import GivenTag
from evaldocket.store.queries import cases, counts
from evaldocket.store.queries import notes as stored_notes
from evaldocket.store.queries.selection import Selection
from evaldocket.store.queue.queue import PATIENCE
from evaldocket.store.words import Phrase, words
from evaldocket.text import Line, Page, draw_tags, fit, plural, wrap

STRETCH = 20  # Outputs read with no new tag, after which reading is said to turn up none.
_GROUPED, _EXAMPLES, _ALIKE = 1000, 500, 10


class ListedNote(Model):
    """A note; or, with no reviewer, an output that has none, known by its input."""

    model_config = ConfigDict(frozen=True)

    output_id: Hidden[int]
    run: str
    id: str
    reviewer: str
    text: str
    pointer: str
    tags: tuple[str, ...]
    authors: Hidden[frozenset[str]]  # Of the note and of those tags.


class Group(Model):
    """Notes that are alike, and the words that they share."""

    words: list[str]
    notes: list[ListedNote]


class Saturation(Model):
    """Whether reading more outputs still turns up new tags."""

    read: int
    new_at: list[int]  # For each tag, how many outputs had been read when it first came up.
    untagged: int  # Outputs since the last new tag that have a note and no tag.

    @computed
    def since_new_tag(self) -> int:
        return self.read - max(self.new_at, default=0)

    @computed
    def saturated(self) -> bool:
        return bool(self.new_at) and self.since_new_tag >= STRETCH and not self.untagged


class NotesResult(Result):
    """The notes and tags under a filter, with groups of like notes."""

    notes: list[ListedNote]
    tags: dict[str, int]
    saturation: Saturation = Field(serialization_alias="reading")
    sealed: Hidden[bool]  # A holdout is left out.
    groups: tuple[Group, ...] = ()

    def grouped(self) -> "NotesResult":
        """With groups proposed among the newest notes on outputs that have no tag."""
        loose = [note for note in self.notes if not note.tags][:_GROUPED]
        if len(loose) < 2:
            return self
        from evaldocket.stats.similarity import groups

        found = groups([words(note.text[:2000]) for note in loose])
        return self._replace(
            groups=tuple(Group(words=shared, notes=[loose[n] for n in members]) for members, shared in found)
        )


class Notebook:
    """Here a filter's plain words search the notes, and not the outputs."""

    def __init__(self, store: Store, reviewer: str, chosen: Filter) -> None:
        self.store, self.reviewer, self.filter = store, reviewer, chosen
        with store.read() as db:
            self._sought = [term for term in chosen.terms if term.key is None or names.own_key(db, term) == NOTE]
            self.scope = Filter(tuple(term for term in chosen.terms if term not in self._sought))
            self._selection = Selection(db, self.scope)
        if empty := [each for each in self._sought if each.value != "*" and not words(each.value).strip()]:
            raise DocketError(f'"{empty[0].value}" has no letter or digit to search for.')

    def overview(self) -> NotesResult:
        with self.store.read() as db:
            every, order = self._notes(db, self._selection), stored_notes.in_reading_order(db, self._selection)
            given, first = _tags_on(db, order), dict[str, int]()
            counted, sealed = counts.tagged(db, self._selection), self._selection.hides_sealed and splits.any_sealed(db)
        for place, output_id in enumerate(order, 1):
            for each in given[output_id]:
                first.setdefault(each.tag, place)
        loose = {note.output_id for note in every if not note.tags}
        untagged = len(loose.intersection(order[max(first.values(), default=0) :]))
        phrases = [(Phrase(term.value), term.negated) for term in self._sought]
        listed = [note for note in every if all(phrase.is_in(note.text) != negated for phrase, negated in phrases)]
        return NotesResult(
            notes=listed,
            tags=counted,
            saturation=Saturation(read=len(order), new_at=sorted(first.values()), untagged=untagged),
            sealed=sealed,
        )

    def count(self, tag: str) -> int:
        with self.store.read() as db:
            return Selection(db, self.scope.plus("tag", tag)).count(db)

    def examples(self, tag: str) -> list[ListedNote]:
        """The notes on a tag's outputs, and then those of its outputs that have none."""
        with self.store.read() as db:
            written = self._notes(db, Selection(db, self.scope.plus("tag", tag)))
            have = {note.output_id for note in written}
            bare = [n for n in stored_notes.tagged(db, self._selection, tag, _EXAMPLES) if n not in have]
            return written + self._by_input(db, bare)

    def alike(self, tag: str) -> list[ListedNote]:
        """Outputs like a tag's that nobody has read, out of a random sample."""
        from evaldocket.stats.similarity import nearest

        with self.store.read() as db:
            own = stored_notes.tagged(db, self._selection, tag, _EXAMPLES)
            others = stored_notes.unread(
                db, Selection(db, self.scope.without("tag").plus("tag", tag, negated=True)), None, SAMPLE
            )
        found = nearest(texts_of(self.store, own), texts_of(self.store, others), _ALIKE)
        with self.store.read() as db:
            return self._by_input(db, [others[n] for n in found])

    def tag(self, output_ids: Collection[int], text: str) -> int:
        """Like each change here, it is one step to undo, and returns how many outputs it changed."""
        if not (names := notes.typed_tags(text)):
            raise DocketError("Name a tag, as in made-up-policy.")
        with self.store.write(patience=PATIENCE) as db:
            return notes.change_tags(
                db, self.reviewer, [GivenTag(n, self.reviewer, name) for n in output_ids for name in names]
            )

    def rename(self, tag: str, text: str, only: Collection[int] | None = None) -> int:
        """To a name that is in use, it merges two tags. On `only` some outputs, it splits one."""
        if len(names := notes.typed_tags(text)) != 1:
            raise DocketError("Give one name, as in made-up-policy.")
        return self._move(tag, names, only)

    def remove(self, tag: str, only: Collection[int] | None = None) -> int:
        return self._move(tag, [], only)

    def undo(self) -> int | None:
        with self.store.write(patience=PATIENCE) as db:
            return notes.undo_tags(db, self.reviewer)

    def _move(self, tag: str, names: list[str], only: Collection[int] | None) -> int:
        with self.store.write(patience=PATIENCE) as db:
            old = [each for each in notes.tagged_with(db, tag) if only is None or each.output_id in only]
            return notes.change_tags(
                db, self.reviewer, [each._replace(tag=name) for each in old for name in names], old
            )

    def _notes(self, db: Connection, selection: Selection) -> list[ListedNote]:
        # A vote that a newer question adopted has its note twice.
        written = dict.fromkeys(
            (n.output_id, n.reviewer, n.text, n.pointer) for n in stored_notes.written(db, selection)
        )
        return _noted(db, list(written))

    def _by_input(self, db: Connection, output_ids: list[int]) -> list[ListedNote]:
        def shown(case: cases.Case) -> str:
            seen = all(Visibility.of(case, question, self.reviewer).shows("input") for question in case.questions)
            return gist(case.record.input) if seen else ""

        return _noted(db, [(case.id, "", shown(case), "") for case in cases.each(db, output_ids)])


def _tags_on(db: Connection, output_ids: list[int]) -> dict[int, list[GivenTag]]:
    given = defaultdict(list)
    for each in sorted(notes.tags_on(db, output_ids)):
        given[each.output_id].append(each)
    return given


def _noted(db: Connection, written: list[tuple[int, str, str, str]]) -> list[ListedNote]:
    ids = sorted({each[0] for each in written})
    names, given = stored_notes.names(db, ids), _tags_on(db, ids)
    return [
        ListedNote(
            output_id=n,
            run=names[n][0],
            id=names[n][1],
            reviewer=reviewer,
            text=text,
            pointer=pointer,
            tags=tuple(sorted({each.tag for each in given[n]})),
            authors=authors,
        )
        for n, reviewer, text, pointer in written
        for authors in [frozenset(filter(None, [reviewer, *(each.reviewer for each in given[n])]))]
    ]


NO_NOTES = "There is no note here. `evaldocket review --order varied` serves outputs to read and write about."
SEALED = "The holdout is sealed, and is left out."
_STRETCHES = 8


def saturation_line(found: Saturation) -> Line:
    if not found.read:
        return [("Nobody has read an output here yet.", "dim")]
    if not found.new_at:
        return [(f"{plural(found.read, 'output')} read, and none of them tagged yet.", "plain")]
    size = 10 * -(-found.read // (10 * _STRETCHES))
    new = [sum(start < place <= start + size for place in found.new_at) for start in range(0, found.read, size)]
    line = [(f"{plural(found.read, 'output')} read. New tags in each {size}: {' '.join(map(str, new))}. ", "plain")]
    if found.saturated:
        return [*line, (f"The last {found.since_new_tag:,} turned up no new tag.", "good")]
    if found.since_new_tag >= STRETCH:
        return [
            *line,
            (f"Of the last {found.since_new_tag:,}, {found.untagged:,} with notes still need a tag.", "warning"),
        ]
    return [*line, ("Reading still turns up new tags.", "warning")]


def group_name(group: Group) -> str:
    return f"{plural(len(group.notes), 'note')} alike: {', '.join(group.words)}"


def note_pieces(note: ListedNote) -> Line:
    place, names = place_of(note.pointer), "".join(f"#{name} " for name in note.tags)
    return [(place and f"{place} ", "key"), (note.text + " ", "plain" if note.reviewer else "dim"), (names, "literal")]


def note_row(note: ListedNote, width: int) -> Line:
    who, names = 14 if width >= 110 else 0, " ".join(f"#{name}" for name in note.tags)
    tagged = min(len(names) + 1, width // 3) if names else 0
    text = f"{place_of(note.pointer)} {note.text}".strip()
    return [
        (fit(note.id, 12) + " ", "strong"),
        (fit(note.reviewer, who), "dim"),
        (fit(text, width - 13 - who - tagged), "plain" if note.reviewer else "dim"),
        (fit(names, tagged, right=True), "literal"),
    ]


def whole_note(note: ListedNote) -> Line:
    return [(f"{note.id} ", "strong"), (note.reviewer and f"{note.reviewer}: ", "dim"), *note_pieces(note)]


def draw_notes(page: Page, found: NotesResult) -> None:
    page.lines += wrap(saturation_line(found.saturation), page.width)
    if found.sealed:
        page.say(SEALED, "dim")
    draw_tags(page, found.tags)
    grouped = {note for group in found.groups for note in group.notes}
    rest = [note for note in found.notes if note not in grouped]
    sections = [(group_name(group), group.notes) for group in found.groups]
    for title, listed in [*sections, (plural(len(rest), "other note" if grouped else "note"), rest)]:
        if listed:
            page.heading(title)
        for note in listed:
            page.lines += wrap([("  ", "plain"), *whole_note(note)], page.width, 4)
    if not found.notes:
        page.heading(NO_NOTES)
