"""--hide and --by: which of a record's fields reviewers see, and which of them figures are broken down by."""

from collections.abc import Iterator, Sequence

from evaldocket.formats.mapping import find, paths_in, without
from evaldocket.formats.source import Entry
from evaldocket.rubrics.record import MAX_NAME, Record
from evaldocket.rubrics.values import Json, as_text
from evaldocket.rubrics.wording import choose_from

_OBJECTS = ("input", "gold", "provenance")


class Arrangement:
    def __init__(self, hide: Sequence[str], by: Sequence[str]) -> None:
        self._hide, self._by = ([name.strip() for name in names] for names in (hide, by))
        self._unmet = {"--hide": set(self._hide), "--by": set(self._by)}
        self._paths: list[str] = []
        self._unsliced = dict.fromkeys(self._by, 0)
        self._unchecked: set[str] = set()

    def applied(self, entries: Iterator[Entry]) -> Iterator[Entry]:
        return map(self._apply, entries) if self._hide or self._by else entries

    def faults(self) -> Iterator[str]:
        """A slip of the hand must not leave the answer in view."""
        for name in sorted(self._unmet["--hide"]):
            yield (
                f'--hide "{name}" names no unknown key, no slice, and nothing in the input or the gold; '
                f"{choose_from(name, self._paths) if self._paths else 'leave it out'}."
            )
        for name in sorted(self._unmet["--by"]):
            yield (
                f'--by "{name}" names no field that holds a number, a boolean or a line of text; '
                f"{choose_from(name, self._paths) if self._paths else 'leave it out'}."
            )

    def remarks(self, stored: int) -> Iterator[str]:
        for name, count in self._unsliced.items():
            if count:
                yield f'Records that have no plain value for "{name}", and so are in no slice of it: {count:,}.'
        if self._unchecked:
            yield f"Rules, gold checks and targets will not see these either: {', '.join(sorted(self._unchecked))}."
        if stored and (self._hide or self._by):
            yield (
                f"--hide and --by do not change the {stored:,} records that were stored already. "
                "To start afresh, import under another --run or --store."
            )

    def _apply(self, entry: Entry) -> Entry:
        if (record := entry.record) is None or entry.joins:
            return entry
        self._paths = self._paths or paths_in(record.extras | record.slices | _objects(record))
        for name in self._hide:
            if self._hidden(record, name):
                self._unmet["--hide"].discard(name)
        for name in self._by:
            if _sliced(record, name):
                self._unmet["--by"].discard(name)
            else:
                self._unsliced[name] += 1
        return entry

    def _hidden(self, record: Record, name: str) -> bool:
        """Every field that the name can mean is hidden."""
        if found := find(record.extras, name):
            record.extras, record.hidden[name] = without(record.extras, found[0]) or {}, found[1]
        if name in ("tags", "notes") and getattr(record, name):
            record.hidden[name] = record.to_json()[name]
            setattr(record, name, [])
        bare = name.removeprefix("slices.").removeprefix("metadata.")  # A tool's metadata have become slices.
        if in_slices := bare in record.slices:
            record.hidden.setdefault(bare, record.slices.pop(bare))
        for path in (name, f"input.{name}"):
            if (found := find(_objects(record), path)) and path != "input":
                field, *inside = found[0]
                left = without(getattr(record, str(field)), tuple(inside))
                setattr(record, str(field), {} if left is None and field == "input" else left)
                record.hidden[path] = found[1]
                self._unchecked |= {path} if field != "provenance" else set()
        return in_slices or any(find(record.hidden, path) for path in (name, f"input.{name}"))


def _objects(record: Record) -> dict[str, Json]:
    return {name: value for name in _OBJECTS if (value := getattr(record, name)) is not None}


def _sliced(record: Record, written: str) -> bool:
    """A slice of what is hidden is hidden too."""
    name = written.removeprefix("input.")
    for fields, kept in ((_objects(record) | record.extras | record.slices, record.slices), (record.hidden,) * 2):
        found = find(fields, f"input.{name}") or find(fields, written)
        if found and isinstance(found[1], str | int | float):
            text = as_text(found[1]).strip()
            if 0 < len(text) <= MAX_NAME and "\n" not in text:
                kept.setdefault(name, text)
                return True
    return False
