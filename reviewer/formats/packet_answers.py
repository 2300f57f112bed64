"""What comes back from a packet: the file that its page saves, or its sheet filled in."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from itertools import islice
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from evaldocket.formats import table, workbook
from evaldocket.formats.json_text import parse
from evaldocket.formats.source import Source
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import MAX_RECORD_BYTES, Json, as_text

MARK, KEY, LEFT, RIGHT = "evaldocket_answers", "packet row", "left", "right"
_ROW_KEY = re.compile(r"(p[0-9a-f]{12})-(\d{1,9})-(\d{1,9})")


class Answer(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    question: int
    at: float  # When it was given, in milliseconds. A later one replaces an earlier.
    verdict: str | list[str] | None = None
    skipped: bool = False  # Seen, and left.
    takes_back: float = 0  # With no verdict, it erases an answer that was given up to this time, and no later one.
    note: str = ""
    seconds: float | None = None
    tags: str | None = None
    wrong: tuple[str, str, str] | None = None  # A step's pointer, kind and tool; all empty for none.
    gold: dict[str, Literal[True] | str] = {}  # By a field's pointer: that it is right, or what was typed for it.
    line: int = 1


@dataclass
class PacketAnswers:
    source: Source
    store: str | None  # A sheet does not say.
    packets: dict[str, list[Answer]] = field(default_factory=dict)  # By token.
    is_sheet: bool = False  # Its answers have no times of their own.
    saved: float | None = None  # When a workbook says that it was saved, in milliseconds.


def read(source: Source) -> PacketAnswers | None:
    """None for any other file."""
    if source.options.format or source.options.maps:
        return None
    if source.is_zip:
        return _from_workbook(source) if workbook.recognises(source) else None
    head = ""
    with suppress(DocketError):  # The readers say better what is wrong with a file that is not text.
        head = source.head
    if head.startswith('<!doctype html>\n<html lang="en" id="evaldocket-packet">'):
        raise source.error(1, "this is the packet itself; press Save answers in it, and import the file that it saves")
    if re.match(rf'\s*\{{\s*"{MARK}"', head):
        return _from_page(source)
    if KEY in head.lower() and (found := next((each for each in table.candidates(source) if _heads(each.cells)), None)):
        return _from_rows(source, found.cells, table.rows(source, found), None)
    return None


def _from_page(source: Source) -> PacketAnswers:
    if source.file.seek(0, 2) > MAX_RECORD_BYTES:
        raise source.error(
            1, f"a file of answers may be {MAX_RECORD_BYTES // 2**20} MiB; save it from the packet again"
        )
    try:
        whole = parse("".join(source.chunks()))
        if whole[MARK] != 1:
            raise source.error(1, "a newer evaldocket made this packet; upgrade to import its answers")
        answers = [
            Answer.model_validate(_undone(each) | each | {"note": each.get("note") or ""}) for each in whole["answers"]
        ]
        return PacketAnswers(source, as_text(whole["store"]), {as_text(whole["packet"]): answers})
    except (ValueError, LookupError, TypeError, AttributeError, RecordError, ValidationError):
        raise source.error(1, "these answers are cut off or were edited; save them from the packet again") from None


def _undone(entry: dict[str, Json]) -> dict[str, Json]:
    """The pages of packets that format 2 sent out mark an undone answer only by a null verdict."""
    return {"takes_back": entry["at"]} if entry.get("verdict", "") is None and not entry.get("skipped") else {}


def _heads(cells: list[str] | None) -> bool:
    return {KEY, "verdict"} <= {cell.strip().lower() for cell in cells or ()}


def _from_workbook(source: Source) -> PacketAnswers | None:
    with workbook.opened(source) as books:
        for title in books[0].sheetnames:
            rows = workbook.rows_of(source, [book[title] for book in books])
            top = workbook.rows_of(source, [books[0][title]] * 2)
            if found := next((row for row in islice(top, table.SEARCHED) if _heads(row[2])), None):
                facts = books[0].properties  # Some programs leave the time as it was when the sheet was sent.
                stamped = facts.modified and facts.modified != facts.created
                saved = 1000 * facts.modified.replace(tzinfo=UTC).timestamp() if stamped else None
                return _from_rows(source, found[2] or [], islice(rows, found[0], None), saved)
    return None


def _from_rows(source: Source, heads: list[str], rows: Iterator[table.Row], saved: float | None) -> PacketAnswers:
    """A blank row counts as seen and skipped if an answer follows it, both in the order sent and in this one."""
    names, places = [cell.strip().lower() for cell in heads], dict[int, int]()
    found = PacketAnswers(source, None, is_sheet=True, saved=saved)
    for line, _, cells in rows:
        if cells is not None and (not any(map(str.strip, cells)) or _heads(cells)):
            continue
        row = dict(zip(names, cells or (), strict=False))
        if not (key := _ROW_KEY.fullmatch(row.get(KEY, "").strip().lower())):
            if cells is not None and not row.get("verdict", "").strip():
                continue
            raise source.error(line, f'this row has lost its "{KEY}"; copy that from the sheet as it was sent')
        said: dict[str, Json] = {
            "verdict": row.get("verdict", "").strip() or None,
            "note": row.get("note", "").strip(),
            "tags": row.get("tags"),
        }
        answer = Answer(question=int(key[2]), at=0, line=line, **said)
        found.packets.setdefault(key[1], []).append(answer)
        places[line] = int(key[3])
    for answers in found.packets.values():
        given = [each.line for each in answers if each.verdict]
        last, furthest = max(given, default=0), max((places[line] for line in given), default=0)
        for each in answers:
            each.skipped = not each.verdict and each.line < last and places[each.line] < furthest
    return found
