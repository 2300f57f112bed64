"""The first step that went wrong, as each reviewer marks it. Marks are appended, and a reviewer's last one holds."""

import time
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, insert, select

from evaldocket.store.models import aside, step_marks


class WrongStep(NamedTuple):
    pointer: str
    kind: str
    tool: str  # Empty for a turn.


class Blamed(NamedTuple):
    kind: str
    tool: str
    outputs: int


OUTPUT = step_marks.c.output_id
_later = step_marks.alias()
_HOLDS = (step_marks.c.pointer != "") & ~select(_later.c.id).where(
    _later.c.output_id == step_marks.c.output_id,
    _later.c.reviewer == step_marks.c.reviewer,
    _later.c.id > step_marks.c.id,
).exists()


def put(db: Connection, output_id: int, reviewer: str, step: WrongStep | None) -> None:
    """With no step, it takes the reviewer's mark away."""
    row = (step or WrongStep("", "", ""))._asdict()
    db.execute(insert(step_marks), row | {"output_id": output_id, "reviewer": reviewer, "time": time.time()})


def on(db: Connection, output_id: int) -> dict[str, WrongStep]:
    rows = db.execute(select(step_marks).where(step_marks.c.output_id == output_id, _HOLDS).order_by(step_marks.c.id))
    return {row.reviewer: WrongStep(row.pointer, row.kind, row.tool) for row in rows}


def by_tool(db: Connection, chosen: list[ColumnElement[bool]]) -> list[Blamed]:
    """The commonest first. `chosen` narrows OUTPUT. Where reviewers blame two tools, the output counts for both."""
    count, named = func.count(func.distinct(OUTPUT)), (step_marks.c.kind, step_marks.c.tool)
    rows = select(*named, count).where(_HOLDS, step_marks.c.reviewer.not_in(select(aside.c.reviewer)), *chosen)
    return [Blamed(*row) for row in db.execute(rows.group_by(*named).order_by(count.desc(), *named))]
