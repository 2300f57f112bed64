"""The attachments of a file of rows, such as regressions or a grader's examples. They lie in a folder beside it."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from evaldocket.files import replacing
from evaldocket.formats.source import ReadOptions, Source
from evaldocket.importer.attachments import Attachments
from evaldocket.rubrics import attachments
from evaldocket.rubrics.attachments import KEY
from evaldocket.rubrics.case_files import Files, escaped, files_of, with_files
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import MISSING, Json, dumps

_GIVEN = ("input", "contexts", "gold", "hidden", "original")
_READ = ("input", "output", "steps", "contexts", "gold", "versus")


def resolved(source: Source, line: int, row: dict[str, Json]) -> dict[str, Json]:
    """The row with the files that it names, which are taken by the rules of an import."""
    if '$file"' not in dumps(row):
        return row
    record = Record(row.get("input"), row.get("output"), **{name: row[name] for name in _READ[2:] if name in row})
    with closing(Attachments(ReadOptions(), None, None)) as found:
        try:
            found.resolve(record, Path(source.name).parent)
        except RecordError as error:
            raise source.error(line, str(error).removesuffix(", or name its folder with --files-from")) from None
        files = {name: found.reader(name) for name in record.attachments}
    return with_files(row | {name: getattr(record, name) for name in _READ if name in row}, files)


class FilesBeside:
    """Writes each row's attachments as the row goes by. With no file to stand beside, it only counts them."""

    def __init__(self, out: Path | None) -> None:
        self.folder = out.with_suffix(".files") if out else None
        self.names: set[str] = set()

    def rows(self, rows: Iterable[dict[str, Json]]) -> Iterator[dict[str, Json]]:
        return map(self.row, rows)

    def row(self, row: dict[str, Json]) -> dict[str, Json]:
        if '$file"' not in dumps(row):
            return row
        own = files_of(row)
        return {key: attachments.rewritten(item, partial(self._changed, own, key)) for key, item in row.items()}

    def _changed(self, own: Files, field: str, value: Json) -> Json:
        if (name := attachments.name_in(value)) and name in own:
            return {KEY: self._written(name, own)}
        return escaped(value) if field in _GIVEN else MISSING

    def _written(self, name: str, own: Files) -> str:
        if self.folder and name not in self.names:
            with replacing(self.folder / name) as partial_file:
                self.folder.mkdir(exist_ok=True)
                partial_file.write_bytes(own[name]())
        self.names.add(name)
        return f"{self.folder.name}/{name}" if self.folder else name
