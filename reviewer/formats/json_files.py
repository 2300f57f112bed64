"""Records as JSON: JSON Lines, an array, or dictionaries from Python."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date, time
from typing import IO, Any

from evaldocket.formats.fields import MissingFieldError, record_from
from evaldocket.formats.json_text import Scanner, parse, syntax_fault
from evaldocket.formats.mapping import FieldMap, missing_fields, paths_in
from evaldocket.formats.source import Entry, IncompleteError, ReadOptions, Source
from evaldocket.formats.spellings import TimeColumn
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import choose_from

_PATIENCE = 100  # Records at the start of a file that may lack a field before the whole file is said to.


def entries(source: Source, texts: Callable[[], Iterable[tuple[int, str]]], *, live: bool = False) -> Iterator[Entry]:
    """An entry for each line number and text. A file that needs --map gets one error, not one for each record.

    Unless they are `live`, `texts` is called again if a time needs the other records to be understood.
    """
    mapping = FieldMap(source)

    def every_time() -> Iterator[Json]:
        for _, text in () if live else texts():
            with suppress(json.JSONDecodeError, RecordError):
                if isinstance(value := parse(text), dict):
                    yield (mapping.apply(value) if mapping.maps else value).get("time")

    times = TimeColumn(every_time, source.note)
    opening = _Opening(source.options.required)
    opening.over = source.options.growing
    for entry in source.ahead(texts()) if source.ahead else (Entry(line, text, None) for line, text in texts()):
        line, text = entry.line, entry.text
        source.check_size(line, text)
        if entry.record and opening.over and mapping.has_found_all:
            yield entry
            continue
        try:
            written = value = parse(text)
            if mapping.maps and isinstance(value, dict):
                value = mapping.apply(value)
            entry = Entry(line, text, record_from(times.settled(value), source.options.required))
        except json.JSONDecodeError as error:
            entry = Entry(line, text, None, f"not JSON: {syntax_fault(error)}; fix the line or remove it")
        except MissingFieldError as error:
            entry = Entry(line, text, None, str(error))
            if not opening.over:
                opening.lacks(line, error.fields, paths_in(written))
        except RecordError as error:
            entry = Entry(line, text, None, str(error))
        if opening.over:
            yield entry
            continue
        opening.held.append(entry)
        if entry.record or len(opening.held) == _PATIENCE:
            yield from opening.release(source, mapping)
    if not opening.over:
        yield from opening.release(source, mapping)
    mapping.check_all_found()


class _Opening:
    """The faults before a file's first good record, held back in case they are all one fault of the file."""

    def __init__(self, required: tuple[str, ...]) -> None:
        self.held: list[Entry] = []
        self.over = False
        self._lines: list[int] = []
        self._lacking = list(required)
        self._paths: dict[str, None] = {}

    def lacks(self, line: int, fields: list[str], paths: list[str]) -> None:
        self._lines.append(line)
        self._lacking = [name for name in self._lacking if name in fields]
        self._paths |= dict.fromkeys(paths)

    def release(self, source: Source, mapping: FieldMap) -> list[Entry]:
        self.over = True
        if self._lacking and 2 * len(self._lines) > len(self.held) and not self.held[-1].record:
            mapping.check_all_found(self._lacking)
            raise source.error(
                self._lines[0], missing_fields(self._lacking, list(self._paths), "field"), IncompleteError
            )
        return self.held


# A JSON array of records, or records written one after another over several lines each. Both are streamed.

_NAMED = 40  # Paths that are kept, to suggest one.
_UNFINISHED_LINE = re.compile(r"^[ \t]*(\{.*[^}\s]|\{)[ \t\r]*\n", re.MULTILINE)


def is_array(source: Source) -> bool:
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


def read_array(source: Source) -> Iterator[Entry]:
    return entries(source, lambda: Scanner(source).top_level())


def narrowed(source: Source, path: str, scratch: IO[bytes]) -> Source:
    """The array at a dotted path, as a file of its own in which every record is still on its line."""
    if source.is_zip or not source.head.lstrip().startswith(("{", "[")):
        raise source.error(1, "--records is for JSON, and this file is not; leave it out")
    scanner, met, line, opening = Scanner(source), dict[str, bool](), 1, "["
    while scanner.peek():
        for at, text in _items_at(scanner, path, "", met):
            scratch.write((opening + "\n" * (at - line) + text).encode("utf-8", "surrogatepass"))
            line, opening = at + text.count("\n"), ","
    if not met.get(path):
        arrays = [name for name, is_array in met.items() if is_array]
        advice = choose_from(path, arrays or met) if met else "leave it out"
        raise source.error(1, f'--records "{path}" names no array in this file; {advice}')
    scratch.write(b"]" if opening == "," else b"[]")
    return Source(scratch, source.name, replace(source.options, encoding="utf-8"))


def _items_at(scanner: Scanner, path: str, here: str, met: dict[str, bool]) -> Iterator[tuple[int, str]]:
    """`met` gains each path on the way, and whether it holds an array."""
    mark = scanner.peek()
    if here and (len(met) < _NAMED or here == path):
        met[here] = met.get(here) or mark == "["
    if here == path and mark == "[":
        yield from (scanner.value() for _ in scanner.items())
    elif mark in ("{", "[") and (not here or path.startswith(f"{here}.")):
        for key in scanner.members() if mark == "{" else (str(n) for n, _ in enumerate(scanner.items())):
            yield from _items_at(scanner, path, f"{here}.{key}" if here else key or ".", met)
    else:
        scanner.skip()


_OBJECT = re.compile(r'\s*\{\s*["}]')


def is_lines(source: Source) -> bool:
    if _OBJECT.match(source.head) or source.suffix in (".jsonl", ".ndjson", ".json"):
        return True
    # A log may open with a banner or half a line.
    lines = source.head.strip().split("\n")
    return source.suffix not in (".csv", ".tsv") and 2 * sum(bool(_OBJECT.match(line)) for line in lines) >= len(lines)


def read_lines(source: Source) -> Iterator[Entry]:
    return entries(source, lambda: _lines(source.lines()))


def read_live(source: Source, lines: Iterable[bytes]) -> Iterator[Entry]:
    """Each line as soon as it is there. A byte that is not UTF-8 is kept, and is then a PARSE_ERROR in an output."""
    return entries(source, lambda: _lines(line.decode(errors="surrogateescape") for line in lines), live=True)


def _lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        # Files that were joined with `cat` keep their byte-order marks.
        text = line.rstrip("\r\n").removeprefix("\ufeff")
        if text and not text.isspace():
            yield number, text


def values_in(source: Source) -> Iterator[tuple[int, Json]]:
    """Each line's number and value, for a file in which one bad line spoils the whole."""
    for number, text in _lines(source.lines()):
        source.check_size(number, text)
        try:
            yield number, parse(text)
        except json.JSONDecodeError as error:
            raise source.error(number, f"not JSON: {syntax_fault(error)}; fix the line or remove it") from None
        except RecordError as error:
            raise source.error(number, str(error)) from None


# Dictionaries from Python. They are written as JSON Lines, so that they are read exactly as a file would be.

ROWS = "rows"


def as_source(rows: Iterable[Mapping[str, Any]], scratch: IO[bytes], options: ReadOptions) -> Source:
    """Row n is line n."""
    source, encode = Source(scratch, ROWS, replace(options, encoding="utf-8")), json.JSONEncoder(default=_plain).encode
    for line, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise source.error(line, f"the row is of type {type(row).__name__}; give a list of dictionaries")
        try:
            scratch.write(f"{encode(row)}\n".encode())
        except (TypeError, ValueError, RecursionError) as error:
            raise source.error(line, f"the row is not JSON ({error}); use text, numbers, lists and dicts") from None
    if not scratch.tell():
        raise DocketError("There is no row to import.")
    return source


def _plain(value: object) -> Json:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}")
