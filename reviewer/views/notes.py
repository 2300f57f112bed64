"""Notes, their groups and tags, and whether reading still turns up new ones."""

from evaldocket.reviewing.notebook import STRETCH, Group, Noted, Overview, Saturation
from evaldocket.reviewing.noting import place_of
from evaldocket.views.lines import Line, Page, fit, plural, wrap
from evaldocket.views.status import draw_tags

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
        return [*line, (f"The last {found.since:,} turned up no new tag.", "good")]
    if found.since >= STRETCH:
        return [*line, (f"Of the last {found.since:,}, {found.untagged:,} with notes still need a tag.", "warning")]
    return [*line, ("Reading still turns up new tags.", "warning")]


def group_name(group: Group) -> str:
    return f"{plural(len(group.notes), 'note')} alike: {', '.join(group.words)}"


def note_pieces(note: Noted) -> Line:
    place, names = place_of(note.pointer), "".join(f"#{name} " for name in note.tags)
    return [(place and f"{place} ", "key"), (note.text + " ", "plain" if note.reviewer else "dim"), (names, "literal")]


def note_row(note: Noted, width: int) -> Line:
    who, names = 14 if width >= 110 else 0, " ".join(f"#{name}" for name in note.tags)
    tagged = min(len(names) + 1, width // 3) if names else 0
    text = f"{place_of(note.pointer)} {note.text}".strip()
    return [
        (fit(note.id, 12) + " ", "strong"),
        (fit(note.reviewer, who), "dim"),
        (fit(text, width - 13 - who - tagged), "plain" if note.reviewer else "dim"),
        (fit(names, tagged, right=True), "literal"),
    ]


def whole_note(note: Noted) -> Line:
    return [(f"{note.id} ", "strong"), (note.reviewer and f"{note.reviewer}: ", "dim"), *note_pieces(note)]


def draw_notes(page: Page, found: Overview) -> None:
    page.lines += wrap(saturation_line(found.saturation), page.width)
    if found.sealed:
        page.say(SEALED, "dim")
    draw_tags(page, found.tags)
    grouped = {note for group in found.groups for note in group.notes}
    rest = [note for note in found.notes if note not in grouped]
    sections = [(group_name(group), group.notes) for group in found.groups]
    for title, notes in [*sections, (plural(len(rest), "other note" if grouped else "note"), rest)]:
        if notes:
            page.heading(title)
        for note in notes:
            page.lines += wrap([("  ", "plain"), *whole_note(note)], page.width, 4)
    if not found.notes:
        page.heading(NO_NOTES)
