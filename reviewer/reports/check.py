"""Checking outputs at the boundary, with no store."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from evaldocket.context import Context
from evaldocket.formats.fields import record_from
from evaldocket.formats.source import ReadOptions
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.checks.layers import BUILT_IN
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import Json, dumps

_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:py|json|ya?ml)\b")
_Stamp = tuple[int, int] | None

_loaded = lru_cache(maxsize=32)(lambda path, stamps, python: [load_rubric(path, python)])


def check(rubric: str | Path, record: dict[str, Json], *, python: str | None = None) -> list[dict[str, Json]]:
    """The findings for one record, which needs `input` and `output`. An empty list means that it passed.

    The rubric is read once, and again when its file changes, or a file that it names or its Python has read.
    Raises `DocketError` for a bad rubric or record.
    """
    path = Path(rubric).absolute()
    held = _loaded(path, _stamps(path), python)
    if held[0].changed_files():
        held[0] = load_rubric(path, python)
    (contract,) = held
    return [finding_json(each) for each in contract.check(record_from(record))]


def _stamps(rubric: Path) -> tuple[_Stamp, ...]:
    stamps: dict[Path, _Stamp] = {}
    waiting = [rubric]
    while waiting:
        if (path := waiting.pop()) not in stamps:
            try:
                facts = path.stat()
                stamps[path] = stamp = (facts.st_mtime_ns, facts.st_size)
                waiting += _named_in(path, stamp) if path.suffix != ".py" else []
            except OSError:
                stamps[path] = None
    return tuple(stamps.values())


@lru_cache(maxsize=256)
def _named_in(path: Path, stamp: _Stamp) -> list[Path]:
    return [(path.parent / name).resolve() for name in _FILE_NAME.findall(path.read_text(errors="replace"))]


def finding_json(finding: Finding) -> dict[str, Json]:
    rule = finding.property
    where = {"code": rule.code, "pointer": finding.place(), "message": finding.message}
    marks = {"marks": list(finding.marks)} if finding.marks else {}
    return where | {name: getattr(rule, name) for name in ("layer", "severity", "owner", "says")} | marks


def check_stream(context: Context, rubric: Path, stream: BinaryIO, options: ReadOptions) -> Iterator[dict[str, Json]]:
    """For each record, as it comes, its line with its findings, or with the `error` that kept it from being read."""
    from evaldocket.formats.readers import read_stream

    contract, entry = context.rubric(rubric), None
    if contract.output_schema is None and contract.properties.keys() <= BUILT_IN.keys():
        context.warn(
            f"Warning: {rubric} has no output_schema and no property, so only `stop` and `gold` can give a finding."
        )
    for entry in read_stream(stream, "stdin", options):
        if entry.record is None:
            context.warn(f"stdin:{entry.line}: {entry.fault}")
            yield {"line": entry.line, "error": entry.fault}
        else:
            findings = [finding_json(each) for each in contract.check(entry.record)]
            yield {"line": entry.line, "id": entry.record.id, "findings": findings}
    if entry is None:
        raise DocketError("stdin: there is no record to check. See that what writes them ran to its end.")


def failure_lines(input: Json, output: Json, findings: list[dict[str, Json]]) -> Iterator[str]:
    """A failed test, so that nobody has to open the store to understand it."""
    for name, value in (("input", input), ("output", output)):
        yield f"  {name + ':':<8} {one_line(value if isinstance(value, str) else dumps(value), 2000)}"
    for each in findings:
        where = f" at {each['pointer']}" if each["pointer"] else ""
        yield "  " + one_line(f"finding: {each['code']}{where} ({each['severity']}): {each['says']}".rstrip(": "), 600)
        if each["message"] != each["says"]:
            yield f"           {one_line(each['message'], 600)}"
