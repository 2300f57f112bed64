"""The records that an import refuses: listed by line, and saved so that they can be fixed."""

import filecmp
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from evaldocket.formats.json_files import ROWS
from evaldocket.formats.source import Entry
from evaldocket.importer.validate import Fault
from evaldocket.rubrics.wording import brief
from evaldocket.store import catalog
from evaldocket.store.database import Store
from evaldocket.store.erase import leftovers

if TYPE_CHECKING:
    from evaldocket.rubrics.redaction import Redactor

LISTED = 50


class BadRecords:
    """The refused records of one import."""

    def __init__(self, redactor: "Redactor | None" = None) -> None:
        self.count, self._redactor = 0, redactor
        self._listed: list[str] = []
        self._scratch = tempfile.TemporaryDirectory()
        self._files: dict[str, Path] = {}
        self._saved: list[Path] = []

    def close(self) -> None:
        self._scratch.cleanup()

    def add(self, fault: Fault) -> None:
        self.count += 1
        if self._redactor:
            fault = redacted(fault, self._redactor)
        if self.count <= LISTED:
            self._listed.append(f"{fault.source}:{fault.entry.line}: {fault.message}{_place(fault.entry)}")
        if not fault.entry.text:
            return
        lines, name = [fault.entry.text], Path(fault.source)
        suffix = ".csv" if name.suffix.lower() in (".xlsx", ".xlsm") else name.suffix
        if fault.entry.converted or fault.source == ROWS:
            suffix = ".jsonl"
        if (source := name.stem + suffix) not in self._files:
            self._files[source] = Path(self._scratch.name, str(len(self._files)))
            lines.insert(0, fault.entry.header)
        with self._files[source].open("a", encoding="utf-8", errors="surrogatepass", newline="") as file:
            file.writelines(line.rstrip("\r\n") + "\n" for line in lines if line)

    def listing(self) -> list[str]:
        return self._listed + ([f"… and {self.count - LISTED:,} more."] if self.count > LISTED else [])

    def save(self, folder: Path) -> list[Path]:
        """One file for each source. An earlier one that has been edited since is not overwritten."""
        saved = []
        for source, scratch in self._files.items():
            name = Path(source)
            choices = (folder / f"{name.stem}.refused{f'-{n}' if n > 1 else ''}{name.suffix}" for n in count(1))
            target = next(path for path in choices if not path.exists() or filecmp.cmp(path, scratch, shallow=False))
            target.write_bytes(scratch.read_bytes())
            saved.append(target)
        self._saved = saved
        return saved

    def register(self, store: Store, runs: Iterable[str]) -> None:
        """Tell the store where the files are, so that a purge or a deletion reaches them."""
        if self._saved:
            with store.write() as db:
                for name in runs:
                    leftovers.register(db, catalog.find_run(db, name).id, self._saved)


def _place(entry: Entry) -> str:
    """A cell can span lines, so a spreadsheet numbers a row otherwise than an editor."""
    named = f", id {brief(entry.name.strip())}" if entry.name.strip() else ""
    return f" (row {entry.row}{named})" if entry.row else ""


def redacted(fault: Fault, redactor: "Redactor") -> Fault:
    from evaldocket.rubrics.redaction import Replaced

    replaced = Replaced()
    entry = replace(
        fault.entry,
        text=redactor.text(fault.entry.text, replaced),
        header=redactor.text(fault.entry.header),
        name=redactor.text(fault.entry.name),
    )
    return Fault(fault.source, entry, redactor.message(fault.message, replaced))
