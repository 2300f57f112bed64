"""JSON as logs hold it: parsed leniently, within the limits, and scanned a value at a time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TextIO

from evaldocket.formats.source import CHUNK, TOO_LARGE, Source
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import MAX_INTEGER_DIGITS, MAX_NESTING, MAX_RECORD_BYTES, Json, dumps, nested_deeper

TOO_DEEP = f"nesting is over the limit of {MAX_NESTING} levels; flatten the value, or store it as text"
_TOO_LONG = f"an integer is over the limit of {MAX_INTEGER_DIGITS:,} digits; store it as text"

# What the encoder leaves bare, though a terminal acts on it or UTF-8 cannot hold it.
_UNSAFE = re.compile("[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def parse(text: str) -> Json:
    """The value of a text. Raises JSONDecodeError where it is not JSON, and RecordError where it is refused."""
    try:
        value = _LENIENT.decode(text)
    except RecursionError:
        raise RecordError(TOO_DEEP) from None
    if text.count("[") + text.count("{") > MAX_NESTING and nested_deeper(value):
        raise RecordError(TOO_DEEP)
    return value


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_INTEGER_DIGITS:
        raise RecordError(_TOO_LONG)
    return int(digits)


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise RecordError(f"the key {quoted(key)} appears twice in one object; remove or rename one")
    return value


_LENIENT = json.JSONDecoder(strict=False, parse_int=_integer, object_pairs_hook=_object)


def syntax_fault(error: json.JSONDecodeError) -> str:
    """What the parser met, in words that can follow "not JSON: "."""
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if not after or error.msg.startswith("Unterminated"):
        return "the record stops before its end"
    if before == "," and after in "}]":
        return f'a comma stands before the closing "{after}"'
    if error.msg == "Extra data":
        return "more text follows the record"
    return f"{error.msg[0].lower()}{error.msg[1:]} at {quoted(error.doc[error.pos : error.pos + 20])}"


def safe_dumps(value: Json) -> str:
    """One line of JSON that any UTF-8 stream can take and no terminal acts on."""
    text = dumps(value)
    if text.isascii() and "\x7f" not in text:
        return text
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def quoted(value: Json, limit: int = 60) -> str:
    """A value, short enough for a message."""
    text = safe_dumps(value)
    return text if len(text) <= limit else text[:limit] + "…"


def write_json_array(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Like `write_jsonl`, as one array, which is also YAML."""
    count = 0
    for count, row in enumerate(rows, 1):
        out.write(("[\n" if count == 1 else ",\n") + safe_dumps(row))
    out.write("\n]\n" if count else "[]\n")
    return count


def write_jsonl(rows: Iterable[dict[str, Json]], out: TextIO) -> int:
    """Writes a line for each row, and returns how many."""
    count = 0
    for row in rows:
        out.write(safe_dumps(row) + "\n")
        count += 1
    return count


_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_STRING_OR_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{]+)|(?P<close>[\]}]+)', re.DOTALL)
_LONGEST_TOKEN = 16  # A parser that stops this near the end of the text read so far may only want the rest.
_SNIFFED = 32  # Chunks.
_FOLLOWED = 2**18  # Characters of a value that is far too deep. Past them the file is refused, not just the record.
# Finds where a value ends. Numbers stay text, since their limits are for the parser proper to name.
_skim = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


def first_keys(source: Source) -> set[str]:
    """The keys of the file's first object, as far as its opening shows them. Tools' logs are known by these."""
    keys = set(opening_keys(source))
    return set() if {"input", "output"} <= keys else keys


def opening_keys(source: Source) -> list[str]:
    """Those keys in their order, even where the object is a plain record."""
    if source.keys is None:
        scanner, source.keys = Scanner(source, _SNIFFED), []
        with suppress(DocketError):
            if scanner.peek() == "[":
                scanner.take(1)
            for key in scanner.members():
                source.keys.append(key)
                scanner.skip()
    return source.keys


class Scanner:
    """A window on the text that holds about one record, and knows its line."""

    def __init__(self, source: Source, chunks: int | None = None) -> None:
        self.source = source
        self.line = 1
        self._chunks = islice(source.chunks(), chunks)
        self._text = ""
        self._at = 0

    def top_level(self) -> Iterator[tuple[int, str]]:
        """The line and text of each value in the file, with an array's items in place of the array."""
        while mark := self.peek():
            yield from (self.value() for _ in self.items()) if mark == "[" else [self.value()]

    def items(self) -> Iterator[None]:
        """Stops before each item of the array that comes next, which the caller then takes or skips."""
        return self._inside("[", "]")

    def members(self) -> Iterator[str]:
        """Like `items`, for an object, giving each key."""
        for _ in self._inside("{", "}"):
            if self.peek() != '"' or (key := self.parsed()) is None or self.peek() != ":":
                raise self._broken('a key in quotes and a ":" must come here')
            self.take(1)
            yield key

    def parsed(self) -> Json:
        self.peek()
        line, text = self.value()
        try:
            return parse(text)
        except (json.JSONDecodeError, RecordError) as error:
            raise self.source.error(line, str(error)) from None

    def without(self, unwanted: Collection[str]) -> dict[str, Json]:
        """The object that comes next, less some members, which may be of any size."""
        kept = {}
        for key in self.members():
            if key in unwanted:
                self.skip()
            else:
                kept[key] = self.parsed()
        return kept

    def only(self, wanted: Collection[str]) -> dict[str, Json]:
        """Some members of the object that comes next. The others may be of any size."""
        if self.peek() == "{" and self._end_of_value() is not None:  # It is all in the window, so this is quicker.
            return {key: value for key, value in json.loads(self.value()[1]).items() if key in wanted}
        kept = {}
        for key in self.members():
            if key in wanted:
                kept[key] = self.parsed()
            else:
                self.skip()
        return kept

    def skip(self, depth: int = 0) -> None:
        if (mark := self.peek()) not in ("[", "{") or self._end_of_value() is not None:
            self.value()
        elif depth > MAX_NESTING:
            raise self.source.error(self.line, TOO_DEEP)
        else:
            for _ in self.items() if mark == "[" else self.members():
                self.skip(depth + 1)

    def expect_end(self) -> None:
        if self.peek():
            raise self._broken("more text follows the document")

    def _inside(self, opening: str, closing: str) -> Iterator[None]:
        if self.peek() != opening:
            raise self._broken(f'a "{opening}" must come here')
        self.take(1)
        while (mark := self.peek()) != closing:
            if not mark:
                raise self.cut_off()
            yield
            if (mark := self.peek()) == ",":
                self.take(1)
            elif mark != closing:
                raise self._broken(f'a "," or "{closing}" must follow a record')
        self.take(1)

    def _broken(self, what: str) -> Exception:
        return self.source.error(self.line, f"not JSON: {what}; fix the file here") if self.peek() else self.cut_off()

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end of the file."""
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space
            self.take(len(space[0]))
            if len(self._text) - self._at > _LONGEST_TOKEN or not self._widen():
                return self._text[self._at : self._at + 1]

    def take(self, length: int) -> str:
        taken = self._text[self._at : self._at + length]
        self._at += length
        self.line += taken.count("\n")
        return taken

    def value(self) -> tuple[int, str]:
        """The line and the text of the next value."""
        while (end := self._end_of_value()) is None:
            if len(self._text) - self._at > MAX_RECORD_BYTES:
                raise self.source.error(self.line, TOO_LARGE)
            if not self._widen():
                raise self.cut_off()
        return self.line, self.take(end - self._at)

    def cut_off(self) -> Exception:
        return self.source.error(self.line, "the file is cut off: its JSON is never closed; copy or export it again")

    def _end_of_value(self) -> int | None:
        try:
            return _skim(self._text, self._at)[1]
        except RecursionError:
            return self._matching_bracket()
        except json.JSONDecodeError as error:
            rest = self._text[error.pos : error.pos + _LONGEST_TOKEN]
            if error.msg.startswith("Unterminated") or (len(rest) < _LONGEST_TOKEN and self._may_go_on(rest)):
                return None
            # Past a mistake nobody can say where the next record starts, so none of the file is taken.
            line = self.line + self._text.count("\n", self._at, error.pos)
            raise self.source.error(line, f"not JSON: {syntax_fault(error)}; fix the file here") from None

    @staticmethod
    def _may_go_on(rest: str) -> bool:
        return not any(mark in rest for mark in "]}")

    def _matching_bracket(self) -> int:
        """Where a value that is too deep for the decoder ends. It reads on, so that `skip` never goes inside."""
        while True:
            depth = 0
            for token in _STRING_OR_BRACKETS.finditer(self._text, self._at):
                depth += len(token["open"] or "") - len(token["close"] or "")
                if depth <= 0:
                    return token.end() + depth
            if len(self._text) - self._at > _FOLLOWED or not self._widen():
                raise self.source.error(self.line, TOO_DEEP)

    def _widen(self) -> bool:
        """Doubles the window, so that a large record is skimmed a few times and not once for each chunk."""
        kept = self._text[self._at :]
        parts, added = [kept], 0
        for chunk in self._chunks:
            parts.append(chunk)
            added += len(chunk)
            if added >= min(len(kept), MAX_RECORD_BYTES + CHUNK - len(kept)):
                break
        self._text, self._at = "".join(parts), 0
        return added > 0
