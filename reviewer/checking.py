"""Checking outputs at the boundary, with no store."""

from functools import lru_cache
from pathlib import Path

from reviewer.formats.fields import record_from
from rubrics.findings import Finding
from rubrics.rubric import load_rubric
from rubrics.values import Json

_loaded = lru_cache(maxsize=32)(lambda path, changed, python: load_rubric(path, python))


def check(rubric: str | Path, record: dict[str, Json], *, python: str | None = None) -> list[dict[str, Json]]:
    """The findings for one record, which needs `input` and `output`. An empty list means that it passed.

    The rubric is read once, and again when its file changes. Raises `DocketError` for a bad rubric or record.
    """
    path = Path(rubric).absolute()
    contract = _loaded(path, path.stat().st_mtime_ns if path.exists() else None, python)
    return [finding_json(each) for each in contract.check(record_from(record))]


def finding_json(finding: Finding) -> dict[str, Json]:
    rule = finding.property
    where = {"code": rule.code, "pointer": finding.pointer, "message": finding.message}
    return where | {name: getattr(rule, name) for name in ("layer", "severity", "owner", "says")}
