"""An export's attachments, which go into a folder beside it under the names that an import reads back."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from evaldocket.context import Context
from evaldocket.files import replacing
from evaldocket.rubrics import attachments
from evaldocket.rubrics.attachments import KEY
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MISSING, Json, dumps
from evaldocket.store import attachments as stored

_SIGNED = re.compile(r"\$+file")
_GIVEN = ("input", "contexts", "gold", "hidden", "original")


def content_of(context: Context, name: str) -> bytes:
    with context.store.read() as db:
        if (content := stored.content(db, name)) is None:
            raise DocketError(f'The store has no attachment "{name}". Give the name that stands under "$file".')
    return content


class Exporting:
    """Writes each row's attachments as the row goes by. With no file to stand beside, it only counts them."""

    def __init__(self, context: Context, out: Path | None) -> None:
        self._context, self.folder = context, out.with_suffix(".files") if out else None
        self.names: set[str] = set()

    def rows(self, rows: Iterable[dict[str, Json]]) -> Iterator[dict[str, Json]]:
        for row in rows:
            if '$file"' not in dumps(row):
                yield row
                continue
            with self._context.store.read() as db:
                origin = row.get("lineage") or {"case": row.get("shrunk_from") or row.get("id"), "run": row.get("run")}
                own = stored.of_output(db, str(origin["case"]), origin["run"])
            yield {key: attachments.rewritten(item, partial(self._changed, own, key)) for key, item in row.items()}

    def _changed(self, own: set[str], field: str, value: Json) -> Json:
        if (name := attachments.name_in(value)) in own:
            return {KEY: self._written(name or "")}
        if field in _GIVEN and type(value) is dict and len(value) == 1:
            ((key, item),) = value.items()
            if _SIGNED.fullmatch(key):  # It was never honoured, and an import of this file must not do so either.
                return {f"${key}": item}
        return MISSING

    def _written(self, name: str) -> str:
        if self.folder and name not in self.names:
            self.folder.mkdir(exist_ok=True)
            with self._context.store.read() as db, replacing(self.folder / name) as partial_file:
                partial_file.write_bytes(stored.content(db, name) or b"")
        self.names.add(name)
        return f"{self.folder.name}/{name}" if self.folder else name
