"""A first rubric."""

from pathlib import Path

from evaldocket.desk.setting import Desk
from evaldocket.rubrics.contract.starter import starter
from evaldocket.rubrics.errors import DocketError


def init(desk: Desk, schema: str | None) -> Path:
    path = Path("rubric.yaml")
    if path.exists():
        raise DocketError(f"{path} is already here, and was left as it is. Move it away to start anew.")
    path.write_text(starter(schema), encoding="utf-8")
    try:
        desk.rubric(path)
    except DocketError:
        path.unlink()
        raise
    return path
