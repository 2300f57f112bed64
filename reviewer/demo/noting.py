"""A scripted pass over the demo, so that the Notes screen has something to show. No person wrote these notes."""

from evaldocket.demo.truth import flaws_in
from evaldocket.demo.voting import FIRST
from evaldocket.store.answers import notes, tags
from evaldocket.store.engine.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import select_from

_READ = 60


def write_scripted_notes(store: Store) -> None:
    """Only on outputs that the script has voted on. Needless citations get no tag: that is left for the user."""
    selection = select_from(store, "-is:unlabelled criterion:supported")
    with store.write() as db:
        if db.scalar(notes.read_by(FIRST).limit(1)):
            return
        for case in cases.each(db, selection.page(db, _READ)):
            flaws = flaws_in(case.record.input, case.record.output)
            notes.mark_read(db, case.id, FIRST)
            if flaws.unbacked:
                text = "Gives a reason that it found in no document."
                notes.write(db, case.id, FIRST, text, "/output/explanation")
                tags.replace(db, case.id, FIRST, ["made-up-policy"])
            elif flaws.idle:
                notes.write(db, case.id, FIRST, "Cites a document that it never uses.", "/output/evidenceIds")
            elif case.findings:
                notes.write(db, case.id, FIRST, "Decides what the request does not allow.", "/output/action")
                tags.replace(db, case.id, FIRST, ["oversteps"])
