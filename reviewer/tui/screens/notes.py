"""Notes and tags: a list to search and tick, and one tag with its examples."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from textual.app import ComposeResult

from evaldocket.review import notes as words
from evaldocket.review.answers import ReviewQueue
from evaldocket.review.notes import ListedNote, Notebook, NotesResult
from evaldocket.review.promote import PromoteResult, promote
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Line, clip, fit, plural, wrap
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen
from evaldocket.tui.screens.cases import CaseScreen
from evaldocket.tui.widgets import Lines, Rows


class Row(NamedTuple):
    """A note; a tag; or a heading, which stands for the notes under it."""

    notes: tuple[ListedNote, ...] = ()
    title: str = ""
    tag: str = ""

    @property
    def outputs(self) -> set[int]:
        return {note.output_id for note in self.notes}


def _section(title: str, notes: list[ListedNote]) -> list[Row]:
    return [Row(tuple(notes), title), *(Row((note,)) for note in notes)] if notes else []


class ListOfNotes(BaseScreen):
    """A list of notes that can be ticked and tagged."""

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__()
        self.session, self.book = session, Notebook(session.store, session.reviewer, chosen)
        self.ticked: set[int] = set()
        self.rows, self.above, self._below = Rows[Row](self._draw, moved=self._moved), Lines(), Lines("question")

    @property
    def scrolled(self) -> Rows[Row]:
        return self.rows

    @property
    def tag(self) -> str:
        """The tag in hand."""
        if not (self.rows.current and self.rows.current.tag):
            raise DocketError("Put the cursor on a tag first.")
        return self.rows.current.tag

    def body(self) -> ComposeResult:
        yield from (self.above, self.rows, self._below)

    def fill(self, rows: list[Row], empty: str) -> None:
        """The cursor stays on its row, if that is still there."""
        here, place = self.rows.current, self.rows.cursor
        self.rows.show(rows, empty)
        self.rows.move(rows.index(here) if here in rows else max(place, 0))

    def in_hand(self) -> set[int]:
        if chosen := self.ticked or (self.rows.current.outputs if self.rows.current else set()):
            return set(chosen)
        raise DocketError(f"Put the cursor on a note or a group, or tick some with {keys.shown('tick')}.")

    def changed(self, said: str, count: int) -> None:
        self.ticked.clear()
        self.enter()
        undo = keys.shown("undo")
        self.tell(f"✓ {said} on {plural(count, 'output')}; {undo} undoes it." if count else "Nothing changed.", "good")

    def do_tick(self) -> None:
        own = self.rows.current.outputs if self.rows.current else set()
        self.ticked = self.ticked - own if own <= self.ticked else self.ticked | own
        self.rows.move(1)
        self.tell(f"{plural(len(self.ticked), 'output')} ticked." * bool(self.ticked))

    def do_tag(self) -> None:
        chosen = self.in_hand()
        self.ask_tag(
            f"Tag {plural(len(chosen), 'output')}", lambda text: self.changed("Tagged", self.book.tag(chosen, text))
        )

    def ask_tag(self, label: str, submit: Callable[[str], None]) -> None:
        self.ask(label, "", submit, [f"{tag}," for tag in self.session.tags()])

    def do_rename(self) -> None:
        tag = self.tag
        self.ask_tag(f"Rename or merge {tag} to", lambda text: self.changed("Renamed", self.book.rename(tag, text)))

    def do_untag(self) -> None:
        self.changed(f"Removed {self.tag}", self.book.remove(self.tag))

    def do_undo(self) -> None:
        count = self.book.undo()
        self.enter()
        self.tell("Nothing to undo." if count is None else f"The tags of {plural(count, 'output')} are as they were.")

    def do_promote(self) -> None:
        self.tell("Ask it so that a good output passes. The tagged outputs will be labelled “fail”.", "dim")
        self.ask(f"Question for {self.tag}", "", partial(self._ask_file, self.tag))

    def _ask_file(self, tag: str, question: str) -> None:
        if not question:
            raise DocketError("Write the question, so that a good output passes it.")
        self.tell("It is added to this file, which is created if the run has no rubric yet.", "dim")
        self.ask("Rubric file", str(self.session.rubric or "rubric.yaml"), partial(self._promote, tag, question))

    def _promote(self, tag: str, question: str, name: str) -> None:
        def done(made: PromoteResult) -> None:
            self.session.rubric = path
            said = f"✓ {tag} is a criterion in {path}, with {plural(made.labels, 'label')} picked by hand."
            self.tell(" ".join([said, *made.remarks]), "good", lines=4)

        path = Path(name).expanduser()
        self.tell("Writing the rubric, and applying it…", "dim")
        work = partial(promote, self.session.context(), self.book.scope, tag, question, path)
        self.in_background(work, done, "promote", writes=True)

    async def do_open(self) -> None:
        if (row := self.rows.current) and row.notes and not row.title:
            await self.docket.open(CaseScreen(ReviewQueue(self.session, self.book.scope), self._step))

    def _step(self, way: int) -> int:
        rows, here = self.rows.items, self.rows.cursor
        ahead = range(here + way, len(rows) if way > 0 else -1, way) if way else ()
        self.rows.move(next((n for n in ahead if not rows[n].title), here) - here)
        return rows[self.rows.cursor].notes[0].output_id

    def _moved(self) -> None:
        row = self.rows.current
        pieces = words.whole_note(self._shown(row.notes[0])) if row and not row.title else []
        self._below.show(lambda width: [*clip(wrap(pieces, width), 2, width), []][:2])

    def _draw(self, row: Row, width: int) -> Line:
        tick = ("✓" if row.notes and row.outputs <= self.ticked else " ", "good")
        if row.title:
            return [tick, (fit(row.title, width - 1), "plain" if row.tag else "heading")]
        (note,) = row.notes
        return [tick, (" ", "plain"), *words.note_row(self._shown(note), width - 2)]

    def _shown(self, note: ListedNote) -> ListedNote:
        if note.authors - {self.session.reviewer} or self.book.filter.gives_away:
            self.session.exposed.add(note.output_id)
        return note


class NotesScreen(ListOfNotes):
    """All notes and tags under a filter."""

    FOOTER = ("open", "filter", "tick", "tag", "rename", "promote", "undo", "work", "untag")
    HINTS = {"filter": "search", "work": "read more"}
    ABOUT = (
        "Every tag and note, with groups proposed among the notes that have no tag. Tag a note, a whole group, or all "
        "that you have ticked. A filter's plain words search the notes. Once someone else's note or tag on a case has "
        "been shown here, your vote on that case is not blind."
    )

    def summary(self) -> str:
        return str(self.book.filter)

    def enter(self) -> None:
        self.in_background(self.book.overview, self._list_and_group)

    def do_filter(self) -> None:
        self.tell("For example: policy -tag:* run:nightly", "dim")
        self.ask("Search notes", str(self.book.filter), self._narrow)

    async def do_open(self) -> None:
        if self.rows.current and self.rows.current.tag:
            await self.docket.open(TagScreen(self.session, self.book.scope, self.tag))
        else:
            await super().do_open()

    async def do_work(self) -> None:
        await self.docket.read_on()

    def do_close(self) -> None:
        self._narrow("")

    def _narrow(self, text: str) -> None:
        self.book = Notebook(self.session.store, self.session.reviewer, self.session.parsed(text))
        self.ticked.clear()
        self.rows.show([], "")
        self.tell("")
        self.redraw_frame()
        self.enter()

    def _list_and_group(self, found: NotesResult) -> None:
        self._list(found)
        self.in_background(found.grouped, self._list)

    def _list(self, found: NotesResult) -> None:
        said = [*words.saturation_line(found.saturation), (f" {words.SEALED}" * found.sealed, "dim")]
        self.above.show(lambda width: wrap(said, width))
        searching = self.book.filter != self.book.scope
        rows = [
            Row(title=f"#{tag} · {plural(count, 'output')}", tag=tag)
            for tag, count in found.tags.items()
            if not searching
        ]
        for group in found.groups:
            rows += _section(words.group_name(group), group.notes)
        grouped = {note for group in found.groups for note in group.notes}
        rest = [note for note in found.notes if note not in grouped]
        rows += _section(plural(len(rest), "other note" if grouped else "note"), rest)
        self.fill(
            rows, "No note matches." if self.book.filter else f"No note yet. {keys.shown('work')} starts reading."
        )


class TagScreen(ListOfNotes):
    """One tag, with its examples."""

    FOOTER = ("close", "open", "tick", "tag", "rename", "untag", "promote", "undo")
    HINTS = {"close": "back", "rename": "split"}
    ABOUT = (
        "One tag: its outputs, and outputs like them that nobody has read. To split it, tick some of its outputs and "
        "give them another name."
    )

    def __init__(self, session: ReviewSession, chosen: Filter, tag: str) -> None:
        super().__init__(session, chosen)
        self._tag = tag

    @property
    def tag(self) -> str:
        return self._tag

    def summary(self) -> str:
        return f"#{self._tag}"

    def enter(self) -> None:
        self.in_background(lambda: (self.book.count(self._tag), self.book.examples(self._tag)), self._list)

    async def do_close(self) -> None:
        await self.docket.go_back()

    def do_rename(self) -> None:
        chosen = self.in_hand()
        label = f"Move {plural(len(chosen), 'output')} to"
        self.ask_tag(label, lambda text: self.changed("Changed the tag", self.book.rename(self._tag, text, chosen)))

    def do_untag(self) -> None:
        self.changed(f"Removed {self._tag}", self.book.remove(self._tag, self.in_hand()))

    def _list(self, found: tuple[int, list[ListedNote]]) -> None:
        def with_alike(alike: list[ListedNote]) -> None:
            self.fill(rows + _section("Like these, and read by nobody", alike), empty)
            said = f"{plural(len(alike), 'unread output')} like these; {keys.shown('bottom')} goes to them."
            self.above.show(lambda width: wrap([(said if alike else "No unread output is like these.", "dim")], width))

        rows, empty = _section(f"{plural(found[0], 'output')} tagged {self._tag}", found[1]), "No output has this tag."
        self.fill(rows, empty)
        self.above.show(lambda width: [[("Looking for unread outputs like these…", "dim")]])
        self.in_background(partial(self.book.alike, self._tag), with_alike)
