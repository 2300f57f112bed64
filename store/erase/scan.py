"""Searching all the text that a purge would erase with an output, in every encoding that can hide a word."""

import base64
import html
import quopri
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self
from urllib.parse import unquote_to_bytes

from sqlalchemy import Connection, Select, select

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import FINDERS, Redactor
from evaldocket.rubrics.values import Json, unpack
from evaldocket.store import models as t
from evaldocket.store import redaction
from evaldocket.store.words import BREAK, Phrase, readable, spaced, words

_DEPTH = 3  # Encodings within encodings, as of a URL that is a parameter of another.
_PERCENTS = re.compile(r"(?:%[0-9a-fA-F]{2})+")
_QUOTED_PRINTABLE = re.compile(r"(?:=[0-9A-F]{2}|=\r?\n)+")
_UNITS = re.compile(r"(?:[\\%]u[0-9a-fA-F]{4})+")
_HEX_BYTES = re.compile(r"(?:\\x[0-9a-fA-F]{2})+")
_SPACES = re.compile(r"\\[nrt]")
_TAG = re.compile(r"</?[A-Za-z][^<>]{0,200}>")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{7,}+(?:\r?\n[A-Za-z0-9+/]{2,}+)*+")
_WORDLIKE = re.compile(r"(?:[A-Z]?[a-z]++[/_-]?)++|[\d/+-]++")
_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _percents(text: str) -> str:
    return _PERCENTS.sub(lambda found: _decoded(unquote_to_bytes(found[0])), text)


def _quoted_printable(text: str) -> str:
    return _QUOTED_PRINTABLE.sub(lambda found: _decoded(quopri.decodestring(found[0].encode())), text)


def _escapes(text: str) -> str:
    """Those of JSON, JavaScript and Python, wherever they stand."""
    if "\\" not in text and "%u" not in text:
        return text
    text = _UNITS.sub(lambda found: _hex(found[0]).decode("utf-16-be", "replace"), text)
    return _SPACES.sub(" ", _HEX_BYTES.sub(lambda found: _decoded(_hex(found[0])), text))


def _hex(escaped: str) -> bytes:
    return bytes.fromhex(re.sub(r"[\\%ux]", "", escaped))


def _markup(text: str) -> str:
    return _TAG.sub(" ", text)


def _base64(text: str) -> str:
    """What each run of such letters stands for, where that is text. A run may be one part of a path, or a line."""
    runs = [run for run in _BASE64.findall(text) if not _WORDLIKE.fullmatch(run)]
    found = []
    for run in runs:
        if whole := _from_base64(run):
            found.append(whole)
        elif len(parts := re.split(r"[/_\s-]+", run)) > 1:
            found += filter(None, (_from_base64(part) for part in parts if len(part) > 6))
    return "\n".join(found) or text


def _from_base64(run: str) -> str:
    try:
        text = base64.b64decode(run.translate(_URL_SAFE) + "==").decode()
    except ValueError:
        return ""
    return text if "".join(text.split()).isprintable() else ""


_DECODERS: tuple[Callable[[str], str], ...] = (_percents, html.unescape, _escapes, _quoted_printable, _markup, _base64)


def readings(text: str) -> Iterator[str]:
    """The text, and then each other text that it gives when it is decoded."""
    yield text
    seen, level = {text}, [text]
    for _ in range(_DEPTH):
        level = [each for each in dict.fromkeys(way(one) for one in level for way in _DECODERS) if each not in seen]
        seen.update(level)
        yield from level


# Reading all the text that a purge would erase with an output. The search index holds only a part of it.

Text = tuple[str, str]  # Where it stands, and what it says.
_SHOWN, _NEAR = 50, 5
_GAP = re.compile(r'[\s",.]')


def _beside(table: Any, *columns: str) -> Select[Any]:
    return select(table.c.output_id, *(table.c[name] for name in columns))


def _of_shrinks(rows: Any, table: Any, *columns: str) -> Select[Any]:
    return select(t.shrinks.c.output_id, *(table.c[name] for name in columns)).select_from(rows)


_STEPS = t.shrinks.join(t.shrink_steps, t.shrink_steps.c.shrink_id == t.shrinks.c.id)
_BESIDE: list[tuple[str, Select[Any]]] = [
    ("id", select(t.outputs.c.id, t.outputs.c.name)),
    ("repaired copy", _beside(t.bodies, "repaired").where(t.bodies.c.repaired.is_not(None))),
    ("slice", _beside(t.slices, "name", "value").where(t.slices.c.name != "origin")),
    ("finding", _beside(t.findings, "pointer", "message", "marks")),
    ("grade", _beside(t.grades, "reason", "extras")),
    ("grade", _beside(t.grades, "written").where(t.grades.c.written != t.grades.c.verdict)),
    ("note", _beside(t.votes, "note").where(t.votes.c.note != "")),
    ("note", _beside(t.notes, "text", "pointer")),
    ("tag", _beside(t.tags, "tag")),
    ("tag", _beside(t.tag_events, "tag")),
    ("edit of the gold", _beside(t.gold_edits, "before", "after")),
    ("marked step", _beside(t.step_marks, "pointer", "tool")),
    ("shrink", _beside(t.shrinks, "name", "pointer", "cause")),
    ("shrink", _of_shrinks(_STEPS, t.shrink_steps, "input", "cut", "objection")),
    ("shrink", _of_shrinks(_STEPS.join(t.step_trials), t.step_trials, "findings")),
    ("shrink", _of_shrinks(t.shrinks.join(t.decisions), t.decisions, "explanation", "excuse")),
    ("shrink", _beside(t.imported_steps, "name", "record").where(t.imported_steps.c.output_id.is_not(None))),
]


class SearchPhrase(NamedTuple):
    """A phrase that a purge seeks, in any encoding."""

    phrase: Phrase
    stand_ins: tuple[Phrase, ...] = ()  # The same decoded, or with the placeholders of a redacted run.

    @classmethod
    def of(cls, db: Connection, written: str) -> Self:
        salt = db.execute(select(t.settings.c.value).where(t.settings.c.name == "salt")).scalar_one()
        redactors = (Redactor(list(FINDERS), salt), redaction.of_run(db, None))
        others = {each.text(written) for each in redactors if each} | {*readings(written)}
        phrases = (Phrase(each, accents=True) for each in sorted(others - {written}))
        return cls(Phrase(written, accents=True), tuple(each for each in phrases if each.words))

    @property
    def phrases(self) -> tuple[Phrase, ...]:
        return self.phrase, *self.stand_ins

    def is_in(self, text: str) -> bool:
        return any(phrase.is_in(each) for each in readings(text) for phrase in self.phrases)


class Match(NamedTuple):
    output_id: int
    place: str
    excerpt: str


@dataclass
class Scanned:
    holders: list[set[int]]  # For each phrase, the outputs that hold it.
    in_input: set[int] = field(default_factory=set)  # Those whose input holds any.
    matches: list[Match] = field(default_factory=list)  # Some of them, for the first phrase.
    near: list[dict[str, int]] = field(default_factory=list)  # For each, a few other words that hold it, and where.


def texts_of(record: Record) -> Iterator[Text]:
    """What came from the user. The names of the record's own fields, and words such as its origin, did not."""
    said: list[tuple[str, Json]] = [("input", record.input), ("output", record.output)]
    said += [("step", value) for step in record.steps for key, value in step.items() if key != "kind"]
    said += [("context", each) for each in record.contexts]
    said += [("second output", each) for each in (record.versus or {}).values()]
    said += [("slice", record.slices), ("extra key", record.extras), ("hidden field", record.hidden)]
    said += [(name, getattr(record, name)) for name in ("gold", "repaired", "provenance", "family", "shrunk_from")]
    return ((place, readable(value)) for place, value in said if value is not None and value != {})


def as_read(value: str | bytes | None) -> str:
    return readable(unpack(value) if isinstance(value, bytes) else value) if value else ""


def scan(db: Connection, needles: Sequence[SearchPhrase], may_show: Callable[[int], bool]) -> Scanned:
    found = Scanned([set() for _ in needles], near=[{} for _ in needles])
    sought = [(n, phrase, " ".join(phrase.words)) for n, needle in enumerate(needles) for phrase in needle.phrases]
    for output_id, written in _everything(db):
        texts = [(place, each) for place, text in written for each in readings(text)]
        listed = spaced(f" {BREAK} ".join([words(text) for _, text in texts]))
        for number, phrase, core in sought:
            if core not in listed or output_id in found.holders[number]:
                continue
            if held := next((each for each in texts if phrase.is_in(each[1])), None):
                found.holders[number].add(output_id)
                if held[0] == "input":
                    found.in_input.add(output_id)
                if not number and len(found.matches) < _SHOWN and may_show(output_id):
                    found.matches.append(Match(output_id, held[0], _excerpt(held[1], phrase)))
            elif len(found.near[number]) < _NEAR and may_show(output_id):
                for _, text in texts:
                    if core in spaced(words(text)):
                        found.near[number].setdefault(_excerpt(text, phrase, around=0), output_id)
    return found


def _everything(db: Connection) -> Iterator[tuple[int, list[Text]]]:
    streamed = {"yield_per": 100}
    for output_id, body in db.execute(select(t.bodies.c.output_id, t.bodies.c.record), execution_options=streamed):
        yield output_id, list(texts_of(Record.from_body(unpack(body))))
    for place, rows in _BESIDE:
        for row in db.execute(rows, execution_options={"yield_per": 500}):
            if texts := [(place, as_read(value)) for value in tuple(row)[1:] if value]:
                yield row[0], texts


def _excerpt(text: str, phrase: Phrase, around: int = 30) -> str:
    """Folding changes a text's length, so the place is found by halving: the shortest start that holds the words."""
    core = " ".join(phrase.words)

    def least(size: int, enough: Callable[[int], bool]) -> int:
        return bisect_left(range(size), True, key=enough)

    sought = f" {core}" if around else core
    end = least(len(text), lambda n: sought in spaced(words(text[:n])))
    start = end - least(end, lambda n: core in spaced(words(text[end - n : end])))
    if not around:  # The whole of the words that it is a part of.
        before, after = _GAP.split(text[max(start - 20, 0) : start])[-1], _GAP.split(text[end : end + 20])[0]
        return before + text[start:end] + after
    shown = " ".join(text[max(start - around, 0) : end + around].split())
    return "…" * (start > around) + shown + "…" * (end + around < len(text))
