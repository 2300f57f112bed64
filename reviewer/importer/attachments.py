"""Finding a record's images and PDFs, and putting their names in their places. Their bytes wait here for the store."""

import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.formats.fields import OBJECTS, field_named
from evaldocket.formats.mapping import list_in
from evaldocket.formats.source import Entry, ReadOptions
from evaldocket.importer.ahead import ReadAhead
from evaldocket.rubrics import attachments
from evaldocket.rubrics.attachments import ENCODED, KEY, MAX_BYTES, NAME
from evaldocket.rubrics.case_files import joined_to
from evaldocket.rubrics.errors import DocketError, RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MISSING, Json
from evaldocket.rubrics.wording import brief, choose_from
from evaldocket.store import attachments as stored
from evaldocket.store.database import Store
from evaldocket.store.incoming import Incoming

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor
    from evaldocket.rubrics.rubric import Rubric

_GIVEN = ("input", "contexts", "gold", "hidden")
_WRITTEN = ("output", "steps", "versus", "repaired")  # A model may have written these.
_ESCAPED = re.compile(r"\$+\$file")  # An export doubles the sign of a $file that was never honoured.
_URL = re.compile(r"[a-z][a-z0-9+.-]*://", re.IGNORECASE)
_BY_MODEL = 'Values of "$file" that a model may have written, and were kept as they are, since they name no digest'
_LIVE = 'Values of "$file" that were kept as they are, since only an imported file may name other files'
NOT_KEPT = "Images and PDFs that are not stored, since they cannot be redacted (`keep_attachments: true` keeps them)"


class Attachments:
    """One job's attachments. Under `redact` none is kept, unless the rubric says so."""

    def __init__(
        self, options: ReadOptions, rubric: "Rubric | None", redactor: "Redactor | None", columns: Sequence[str] = ()
    ) -> None:
        """`columns` are those of `--attach`."""
        self._columns = {_fold(name): name for name in columns}
        self._redactor = None if rubric and rubric.keep_attachments else redactor
        self._fields = _fields_of(self._columns, options.maps)
        self._unmet, self._seen = set(self._columns), dict[str, None]()
        self._scratch = replace(options, private=False).scratch()
        self._places: dict[str, tuple[int, int] | Path] = {}  # By name: in the scratch file, or a file of its own.
        self._names: dict[Path, str] = {}
        self._counts = Counter[str]()

    def close(self) -> None:
        self._scratch.close()

    def resolved(self, entries: Iterable[Entry], folder: Path | None, *, live: bool = False) -> Iterator[Entry]:
        """`folder` is where "$file" may lead. In what is `live`, it leads nowhere."""
        for entry in entries:
            # Most records have none, and this is far quicker than looking through them.
            plain = entry.joins or type(entry) is ReadAhead
            if entry.record and not plain and (self._columns or attachments.may_hold_one(entry.text + entry.joined)):
                try:
                    self.resolve(entry.record, folder, live=live)
                except RecordError as error:
                    entry.record, entry.fault = None, str(error)
                else:  # An import is known again by its text, and a file may have changed behind the same path.
                    entry.joined += "".join(entry.record.attachments)
            yield entry

    def resolve(self, record: Record, folder: Path | None, *, live: bool = False) -> None:
        """Raises RecordError."""
        declared, names = self._declare(record), dict[str, None]()
        for field in (*_GIVEN, *_WRITTEN):
            if value := getattr(record, field):
                trusted = field in _GIVEN or field in declared
                change = partial(self._changed, names, None if live else folder or MISSING, trusted)
                setattr(record, field, attachments.rewritten(value, change))
        record.attachments = list(names)

    def reader(self, name: str) -> Callable[[], bytes]:
        """One that still works once this is closed."""
        return (
            partial(self.content, name) if isinstance(self._places[name], Path) else partial(bytes, self.content(name))
        )

    def content(self, name: str) -> bytes:
        if not isinstance(place := self._places[name], Path):
            self._scratch.flush()
            return os.pread(self._scratch.fileno(), *place)
        if attachments.name_of(content := _read(place)) != name:
            raise DocketError(f"{place} changed while it was being read. Run the same command again.")
        return content

    def save(self, store: Store, batch: Iterable[Incoming]) -> None:
        """Call it before the batch is written."""
        stored.add(store, (name for each in batch if each.checked for name in each.checked.attachments), self.content)

    def forget(self) -> None:
        """All that it has met, which a job that never ends must not go on holding."""
        self._places.clear()
        self._counts.clear()
        self._scratch.truncate(self._scratch.seek(0))

    def faults(self) -> Iterator[str]:
        for key in sorted(self._unmet):
            advice = choose_from(self._columns[key], self._seen) if self._seen else "leave it out"
            yield f'--attach "{self._columns[key]}" names no column that holds a path; {advice}.'

    def remarks(self) -> Iterator[str]:
        yield from (f"{what}: {count:,}." for what, count in self._counts.items())

    def _declare(self, record: Record) -> set[str]:
        """Turn the paths under `--attach` into "$file". A column that feeds no field joins the input."""
        declared = set()
        self._seen |= dict.fromkeys(record.extras) if len(self._seen) < 100 else {}
        for key, column in self._columns.items():
            field, _, inner = self._fields.get(key, "").partition(".")
            if field and not inner:
                setattr(record, field, _as_files(getattr(record, field)))
            elif field and isinstance(holder := getattr(record, field), dict) and inner in holder:
                holder[inner] = _as_files(holder[inner])
            elif own := _key_like(record.extras, key):
                if files := _as_files(record.extras.pop(own)):
                    record.input = joined_to(record.input, own, files)
            elif own := _key_like(record.input, key):
                record.input[own] = _as_files(record.input[own])
            else:
                continue
            self._unmet.discard(_fold(column))
            declared.add(field)
        return declared

    def _changed(self, names: dict[str, None], folder: Json, trusted: bool, value: Json) -> Json:
        """`folder` is None in a live record, and MISSING where the records came from no file."""
        if (path := attachments.path_in(value)) is not None:
            name = None if _URL.match(path) else self._of_file(path, folder, trusted)
        elif (text := attachments.encoded_in(value)) is not None:
            name = self._of_text(text, trusted)
        elif folder is not None and trusted and type(value) is dict and len(value) == 1:
            ((key, item),) = value.items()
            return {key[1:]: item} if _ESCAPED.fullmatch(key) else MISSING
        else:
            return MISSING
        if name is None:
            return value
        if self._redactor:
            self._counts[NOT_KEPT] += 1
            return self._redactor.attachment(name)
        names[name] = None
        return {KEY: name}

    def _of_file(self, written: str, folder: Json, trusted: bool) -> str | None:
        own = written.rpartition("/")[2]
        if folder is None or not (trusted or (NAME.fullmatch(own) and own != written and folder is not MISSING)):
            self._counts[_LIVE if folder is None else _BY_MODEL] += 1
            return None
        about = f"the attachment {brief(written, 200)}"
        if folder is MISSING:
            raise RecordError(f"{about} has no folder to be read from; name one with --files-from")
        try:
            if not (path := (folder / written).resolve()).is_relative_to(folder.resolve()):
                raise RecordError(f"it lies outside {folder.absolute()}; move it, or name its folder with --files-from")
            if path not in self._names:
                self._names[path] = self._checked(_read(path), path)
        except (RecordError, OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or "that is no path"
            said = str(error) if isinstance(error, RecordError) else f"{why}; paths start at {folder.absolute()}"
            raise RecordError(f"{about} cannot be taken: {said}") from None
        if not trusted and self._names[path] != own:
            raise RecordError(f"{about} is not the file that was exported under that name; export it again")
        return self._names[path]

    def _of_text(self, text: str, trusted: bool) -> str | None:
        """Bytes of another kind, such as a sound or an SVG, stay text. So does a broken image that a model made."""
        if not ENCODED.match(text[:200]):
            return None
        try:
            if (content := attachments.decoded(text)) is None:
                raise RecordError("its base64 is damaged; encode it again")
            return self._checked(content, None) if attachments.kind_of(content) else None
        except RecordError as error:
            if trusted:
                raise RecordError(f"an attachment cannot be taken: {error}") from None
            return None

    def _checked(self, content: bytes, path: Path | None) -> str:
        from evaldocket.formats import pages

        if (name := attachments.name_of(content)) not in self._places:
            pages.require_sound(content)
            self._places[name] = path or (len(content), self._scratch.tell())
            if not (path or self._redactor):
                self._scratch.write(content)
        return name


def _read(path: Path) -> bytes:
    from evaldocket.formats.pages import TOO_LARGE

    if not stat.S_ISREG((found := path.stat()).st_mode):
        raise RecordError("it is no ordinary file; name the image or the PDF itself")
    if found.st_size > MAX_BYTES:
        raise RecordError(TOO_LARGE)
    return path.read_bytes()


def _fold(name: str) -> str:
    return " ".join(name.casefold().split())


def _fields_of(columns: Iterable[str], maps: Sequence[str]) -> dict[str, str]:
    """The field that each of these columns feeds, if it is the input, the output or the gold, or a key of one."""
    fed = {name: name for name in columns} | {
        _fold(column): field for field, _, column in (m.partition("=") for m in maps)
    }
    named = {column: field_named(field) or "" for column, field in fed.items()}
    return {column: field for column, field in named.items() if field.partition(".")[0] in OBJECTS}


def _key_like(holder: Json, key: str) -> str | None:
    return next((own for own in holder if _fold(own) == key), None) if isinstance(holder, dict) else None


def _as_files(cell: Json) -> Json:
    """A cell holds one path, or a list of them. A URL stays text."""
    if isinstance(listed := list_in(cell), list):
        return [_as_files(each) for each in listed]
    if not isinstance(cell, str) or not cell.strip() or _URL.match(cell.strip()) or attachments.encoded_in(cell):
        return cell
    return {KEY: cell.strip().replace("\\", "/")}
