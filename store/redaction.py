"""Redaction of the text that enters a store after a record did: notes, reasons, tags, replies and messages.

Every row that is written to a table of `_FREE_TEXT` passes through `rows`, whoever writes it. A run redacts what its
rubric names, and what any job on it was asked to. A row that belongs to no run gets what any run does.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine, Insert, Table, Update, event, insert, select

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, pack, unpack
from evaldocket.store import models as t
from evaldocket.store.columns import ROW_FILTER, rows_with

if TYPE_CHECKING:  # Most stores redact nothing, and need not wait for it to load.
    from evaldocket.rubrics.redaction import Redactor

_Cleaner = Callable[["Redactor", Any], Any]
_OUR_KEYS = ("stop", "criterion_version", "orders", "score", "tokens", "latency_ms", "retries")


def _text(redactor: "Redactor", text: str) -> str:
    return redactor.text(text)


def _members(redactor: "Redactor", body: bytes) -> bytes:
    """Of a packed object whose keys, and some of whose values, are ours."""
    value = unpack(body)
    if not isinstance(value, dict):
        return pack(redactor.value(value))
    return pack({key: each if key in _OUR_KEYS else redactor.value(each) for key, each in value.items()})


_FREE_TEXT: dict[Table, dict[str, _Cleaner]] = {
    t.votes: {"note": _text},
    t.notes: {"text": _text},
    t.tags: {"tag": _text},
    t.tag_events: {"tag": _text},
    t.findings: {"message": _text},
    t.grades: {"reason": _text, "extras": _members},
    t.trials: {"reply": _members},
    t.shrinks: {"pointer": _text},
    t.shrink_steps: {"cut": _text, "objection": _text},
    t.decisions: {"explanation": _text, "excuse": _text},
    t.journal: {"subject": _text, "reason": _text},
    t.imports: {"sources": _text},
    t.run_facts: {"name": _text},
    t.files_read: {"path": _text},
    t.assignments: {"filter": _text},
    t.saved_filters: {"filter": _text},
}
# A grader or a reviewer may still have an output in hand when it is purged.
_WHEN_PURGED: dict[Table, dict[str, Any]] = {
    t.votes: {"note": ""},
    t.findings: {"message": "", "marks": None},
    t.grades: {"reason": "", "extras": None},
}
_RUN_BY: dict[str, Any] = {
    "run_id": select(t.runs.c.id, t.runs.c.id.label("run_id")),
    "output_id": select(t.outputs.c.id, t.outputs.c.run_id),
    "output": select(t.outputs.c.id, t.outputs.c.run_id),  # An update may not name a parameter as its column.
    "shrink_id": select(t.shrinks.c.id, t.outputs.c.run_id).join_from(t.shrinks, t.outputs),
}
_RUBRICS = select(t.runs.c.id, t.rubrics.c.digest).join_from(t.runs, t.rubrics)
_AT_ONCE = 5000
_of_rubric: dict[str, list[str]] = {}  # By its digest.


def install(engine: Engine) -> None:
    """Send the rows of every insert and update through `rows`."""

    def redacted(db: Connection, statement: Any, many: Any, one: Any, _: object) -> tuple[Any, Any, Any]:
        if not (isinstance(statement, Insert | Update) and (table := statement.table) in _FREE_TEXT):
            return statement, many, one
        assert isinstance(table, Table)
        if many or one:
            cleaned = rows(db, table, many or [one])
            return (statement, cleaned, {}) if many else (statement, [], cleaned[0])
        if isinstance(statement, Insert):  # Its values are inside it.
            given = statement.compile().params
            (row,) = rows(db, table, [given])
            statement = statement.values({name: value for name, value in row.items() if value != given[name]})
        return statement, many, one

    event.listen(engine, "before_execute", redacted, retval=True)
    engine.update_execution_options(**{ROW_FILTER: rows})


def rows(db: Connection, table: Table, given: Sequence[Mapping[str, Any]]) -> Sequence[Mapping[str, Any]]:
    """The rows as they may be stored."""
    columns = _FREE_TEXT.get(table, {})
    if db.get_execution_options().get("verbatim"):  # A backup is a copy, whatever its runs redact today.
        return given
    if not any(row.get(name) for name in columns for row in given):
        return given
    if table in _WHEN_PURGED and "output_id" in given[0]:
        given = _without_purged(db, given, _WHEN_PURGED[table])
    if not (wanted := _wanted(db)):
        return given
    key, run_ids = next((name for name in _RUN_BY if name in given[0]), ""), dict[int, int]()
    ids = list({row[key] for row in given}) if key else []
    for start in range(0, len(ids), _AT_ONCE):
        listed = _RUN_BY[key].selected_columns[0].in_(ids[start : start + _AT_ONCE])
        run_ids.update(db.execute(_RUN_BY[key].where(listed)).all())
    redactors = {run_id: _redactor(db, wanted, run_id) for run_id in {None, *run_ids.values()}}
    cleaned = []
    for row in given:
        redactor = redactors[run_ids.get(row[key]) if key else None]
        changed = {name: clean(redactor, row[name]) for name, clean in columns.items() if redactor and row.get(name)}
        cleaned.append({**row, **changed})
    return cleaned


def extend(db: Connection, run_id: int, wanted: Iterable[str]) -> None:
    """Redact these too in all that is written about a run from now on."""
    if new := {each for each in wanted if not _spells_a_value(each)}:
        new -= set(db.scalars(select(t.redactions.c.wanted).where(t.redactions.c.run_id == run_id)))
    if new:
        db.execute(insert(t.redactions), [{"run_id": run_id, "wanted": each} for each in sorted(new)])


def of_run(db: Connection, run_id: int | None) -> "Redactor | None":
    """What a run redacts with; with None, what any run does."""
    return _redactor(db, _wanted(db), run_id)


def in_use(db: Connection) -> dict[int, "Redactor"]:
    """By run, for the runs that redact. Those that redact alike share one."""
    wanted = _wanted(db)
    made = {kinds: _redactor(db, {0: kinds}, 0) for kinds in set(map(frozenset, wanted.values()))}
    return {run_id: redactor for run_id, kinds in wanted.items() if (redactor := made[frozenset(kinds)])}


def run_of(db: Connection, output_id: int) -> int:
    return int(db.execute(select(t.outputs.c.run_id).where(t.outputs.c.id == output_id)).scalar_one())


def value_for(db: Connection, output_id: int, value: Json) -> Json:
    """A gold or an input that somebody wrote for an output, as it may be stored.

    What the record holds as it is, such as a generated address, stays. A placeholder would no longer equal it.
    """
    if (redactor := of_run(db, run_of(db, output_id))) is None:
        return value
    body = db.execute(select(t.bodies.c.record).where(t.bodies.c.output_id == output_id)).scalar_one()
    _, held = redactor.record(Record.from_body(unpack(body)))
    return redactor.sparing(held.values).value(value)


def _without_purged(
    db: Connection, given: Sequence[Mapping[str, Any]], blanks: dict[str, Any]
) -> Sequence[Mapping[str, Any]]:
    if db.scalar(select(t.tombstones.c.digest).limit(1)) is None:
        return given
    ids = [row["output_id"] for row in given]
    pages = (ids[start : start + _AT_ONCE] for start in range(0, len(ids), _AT_ONCE))
    purged = {row[0] for page in pages for row in rows_with(db, t.outputs, "id", set(page), "purged")}
    blanks = {name: blank for name, blank in blanks.items() if name in given[0]}
    return [{**row, **blanks} if row["output_id"] in purged else row for row in given]


def _spells_a_value(wanted: str) -> bool:
    """A pattern such as `re:Jane Doe` is the very text that must not be stored."""
    if wanted[:3].lower() != "re:":
        return False
    plain = re.sub(r"\\(\W)|\\\w", r"\1", pattern := wanted[3:])
    return any(len(found[0]) > 2 for found in re.finditer(pattern, plain))


def _wanted(db: Connection) -> dict[int, set[str]]:
    """By run, for the runs that redact anything."""
    wanted = defaultdict(set)
    for run_id, kind in db.execute(select(t.redactions)):
        wanted[run_id].add(kind)
    for run_id, digest in db.execute(_RUBRICS).all():
        if digest not in _of_rubric:
            body = db.execute(select(t.rubrics.c.body).where(t.rubrics.c.digest == digest)).scalar_one()
            named = unpack(body).get("redact") or []
            _of_rubric[digest] = [named] if isinstance(named, str) else named
        if _of_rubric[digest]:
            wanted[run_id].update(_of_rubric[digest])
    return wanted


def _redactor(db: Connection, wanted: Mapping[int, Collection[str]], run_id: int | None) -> "Redactor | None":
    if not (kinds := frozenset(kind for n, own in wanted.items() if run_id in (None, n) for kind in own)):
        return None
    return _made(kinds, db.execute(select(t.settings.c.value).where(t.settings.c.name == "salt")).scalar_one())


@lru_cache(maxsize=32)
def _made(kinds: frozenset[str], salt: str) -> "Redactor":
    from evaldocket.rubrics.redaction import Redactor

    return Redactor(sorted(kinds), salt)
