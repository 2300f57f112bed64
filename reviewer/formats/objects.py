"""From the JSON texts of a file to its entries."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from evaldocket.formats.fields import MissingFieldError, record_from
from evaldocket.formats.json_text import parse, syntax_fault
from evaldocket.formats.mapping import Mapping, missing_fields, paths_in
from evaldocket.formats.source import Entry, IncompleteError, Source
from evaldocket.formats.spellings import TimeColumn
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.values import Json

_PATIENCE = 100  # Records at the start of a file that may lack a field before the whole file is said to.


def entries(source: Source, texts: Callable[[], Iterable[tuple[int, str]]], *, live: bool = False) -> Iterator[Entry]:
    """An entry for each line number and text. A file that needs --map gets one error, not one for each record.

    Unless they are `live`, `texts` is called again if a time needs the other records to be understood.
    """
    mapping = Mapping(source)

    def every_time() -> Iterator[Json]:
        for _, text in () if live else texts():
            with suppress(json.JSONDecodeError, RecordError):
                if isinstance(value := parse(text), dict):
                    yield (mapping.apply(value) if mapping.maps else value).get("time")

    times = TimeColumn(every_time, source.note)
    opening = _Opening(source.options.required)
    for line, text in texts():
        source.check_size(line, text)
        try:
            written = value = parse(text)
            if mapping.maps and isinstance(value, dict):
                value = mapping.apply(value)
            entry = Entry(line, text, record_from(times.settled(value), source.options.required))
        except json.JSONDecodeError as error:
            entry = Entry(line, text, None, f"not JSON: {syntax_fault(error)}; mend the line or remove it")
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

    def release(self, source: Source, mapping: Mapping) -> list[Entry]:
        self.over = True
        if self._lacking and 2 * len(self._lines) > len(self.held) and not self.held[-1].record:
            mapping.check_all_found(self._lacking)
            raise source.error(
                self._lines[0], missing_fields(self._lacking, list(self._paths), "field"), IncompleteError
            )
        return self.held
