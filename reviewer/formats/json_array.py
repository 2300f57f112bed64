"""A JSON array of records, or records written one after another over several lines each. Both are streamed."""

import json
import re
from collections.abc import Iterator

from reviewer.formats.json_text import syntax_fault
from reviewer.formats.objects import entries
from reviewer.formats.source import CHUNK, TOO_LARGE, Entry, Source
from rubrics.values import MAX_RECORD_BYTES

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_UNFINISHED_LINE = re.compile(r"^[ \t]*(\{.*[^}\s]|\{)[ \t\r]*\n", re.MULTILINE)
_LONGEST_TOKEN = 16  # A parser that stops this near the end of the text read so far may only want the rest.

# Finds where a value ends. Numbers stay text, since their limits are for the parser proper to name.
_skim = json.JSONDecoder(strict=False, parse_int=str, parse_float=str).raw_decode


def recognises(source: Source) -> bool:
    head = source.head.lstrip()
    if head.startswith("["):
        lines_follow = re.match(r"\[.*\]\s*\n\s*\{", head)
        return not lines_follow and (source.suffix == ".json" or bool(re.match(r"\[\s*([{\]]|$)", head)))
    if not head.startswith("{") or not (unfinished := _UNFINISHED_LINE.search(head)):
        return False
    # Either a record that goes on below, or a damaged line of JSON Lines, which can be skipped on its own.
    try:
        json.JSONDecoder().raw_decode(head, unfinished.start(1))
    except (ValueError, RecursionError):
        return bool(re.match(r"\{\s*\n\s*[^\s{]", head))
    return True


def read(source: Source) -> Iterator[Entry]:
    return entries(source, _values(_Scanner(source)))


def _values(scanner: "_Scanner") -> Iterator[tuple[int, str]]:
    while mark := scanner.peek():
        if mark == "[":
            yield from _elements(scanner)
        else:
            yield scanner.value()


def _elements(scanner: "_Scanner") -> Iterator[tuple[int, str]]:
    scanner.take(1)
    while (mark := scanner.peek()) != "]":
        if not mark:
            raise scanner.cut_off()
        yield scanner.value()
        if (mark := scanner.peek()) == ",":
            scanner.take(1)
        elif mark not in ("]", ""):
            raise scanner.source.error(scanner.line, 'not JSON: a "," or "]" must follow a record; mend the file here')
    scanner.take(1)


class _Scanner:
    """A window on the text that holds about one record, and knows its line."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.line = 1
        self._chunks = source.chunks()
        self._text = ""
        self._at = 0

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
            raise self.source.error(line, f"not JSON: {syntax_fault(error)}; mend the file here") from None

    @staticmethod
    def _may_go_on(rest: str) -> bool:
        return not any(mark in rest for mark in "]}")

    def _matching_bracket(self) -> int | None:
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(self._text, self._at):
            depth += (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                return token.end()
        return None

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
