"""The methods that bring records in and take them out."""

import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from evaldocket.api.basis import Basis, Names, PathName, names, path
from evaldocket.api.frames import rows_of
from evaldocket.api.results import Result, Rows
from evaldocket.rubrics.wording import plural


class Moving(Basis):
    def add(
        self,
        rows: Iterable[Mapping[str, Any]] | PathName | Iterable[PathName] | Any,
        *,
        run: str | None = None,
        rubric: PathName | None = None,
        format: str | None = None,
        map: Names | Mapping[str, str] = None,
        encoding: str = "utf-8",
        skip_bad: bool = False,
        dry_run: bool = False,
        threshold: Names | float = None,
        sheet: str | None = None,
        random_sample: bool = False,
        records: str | None = None,
        hide: Names = None,
        by: Names = None,
        redact: Names = None,
        python: str | None = None,
    ) -> Result:
        """Check and store outputs: dictionaries, a data frame, a file's path, or a list of paths."""
        from evaldocket.importing.importer import ImportRequest, import_outputs
        from evaldocket.views.preview import draw_imported

        given = [rows] if isinstance(rows, str | os.PathLike) else rows
        are_files = (
            isinstance(given, list | tuple) and given and all(isinstance(each, str | os.PathLike) for each in given)
        )
        asked = ImportRequest(
            files=tuple(os.fspath(each) for each in given) if are_files else (),  # type: ignore[arg-type]
            rows=None if are_files else rows_of(given),
            run=run,
            rubric=path(rubric),
            format=format,
            map=tuple(f"{field}={column}" for field, column in map.items()) if isinstance(map, Mapping) else names(map),
            encoding=encoding,
            skip_bad=skip_bad,
            dry_run=dry_run,
            threshold=names(str(threshold) if isinstance(threshold, int | float) else threshold),
            sheet=sheet,
            random_sample=random_sample,
            records=records,
            hide=names(hide),
            redact=names(redact),
            by=names(by),
        )
        done = import_outputs(desk := self._desk(python=python), asked)
        return Result(done.to_json(), lambda page: draw_imported(page, done), desk.warnings)

    def records(self, filter: str = "", *, unseal: str | None = None) -> Iterator[dict[str, Any]]:
        """The outputs that match, each as a plain dictionary with its grades and votes. The holdout is left out."""
        from evaldocket.exporting.exporter import ExportRequest, exported

        return iter(exported(self._desk(), ExportRequest(what="records", filter=filter, unseal=unseal)))

    def export(
        self,
        what: str,
        *,
        out: PathName | None = None,
        format: str | None = None,
        filter: str = "",
        split: str | None = None,
        manifest: PathName | None = None,
        per_label: int = 3,
        count: int | None = None,
        until: str | date | None = None,
        criterion: str | None = None,
        grader: PathName | None = None,
        rubric: PathName | None = None,
        unseal: str | None = None,
        reviewer: str | None = None,
    ) -> Rows:
        """Write records, votes, a sheet, a calibration set, examples or regressions. With no `out`, loop over it."""
        from evaldocket.exporting import exporter

        asked = exporter.ExportRequest(
            what=what,
            out=path(out),
            format=format,
            filter=filter,
            split=split,
            manifest=path(manifest),
            per_label=per_label,
            count=count,
            until=None if until is None else str(until),
            criterion=criterion,
            grader=path(grader),
            rubric=path(rubric),
            unseal=unseal,
        )
        desk = self._desk(reviewer)
        if what == "packet":
            from evaldocket.web.packet import write_packet

            return Rows({"count": write_packet(desk, asked), "rows": []}, [], desk.warnings)
        if out is not None:
            return Rows({"count": exporter.export(desk, asked), "rows": []}, [], desk.warnings)
        rows = list(exporter.exported(desk, asked))
        return Rows({"count": len(rows), "rows": rows}, [f"{plural(len(rows), 'row')}."], desk.warnings)
