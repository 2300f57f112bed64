"""From a JSON object to a record: which keys are fields, and what each may hold."""

from collections.abc import Callable

from evaldocket.formats import spellings
from evaldocket.formats.json_text import quoted
from evaldocket.rubrics.criteria import ERROR, fold
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.kinds import CELL_ERRORS
from evaldocket.rubrics.record import MAX_NAME, MAX_PLAIN, SHAPES, Grade, Note, Record, Vote, are_rulings, as_field
from evaldocket.rubrics.values import Json, as_text

REQUIRED = ("input", "output")
JOINING = ("id",)  # All that is required of a file whose gold, grades or votes join other records.
UNSAID = 2**31 - 1  # The attempt of such a row, where it names none.
OBJECTS = ("input", "output", "gold")  # May be built from several columns, as `input.KEY`.
JUDGEMENTS = ("grade", "reason", "vote", "note")  # Written flat as `grade.CRITERION.GRADER`.

_NO_VALUE = {"", "-", "n/a", "#n/a", "na", "none", "null"}
_OTHER_NAMES = {"custom_id": "id", "target": "gold", "expected": "gold", "expected_output": "gold"}
_GRADE_KEYS = {"criterion", "grader", "verdict", "reason"}
_FINDING_KEYS = {"code", "pointer", "message", "layer", "severity", "owner", "says"}
_VOTE_KEYS = {"criterion", "reviewer", "verdict", "note"}


class MissingFieldError(RecordError):
    def __init__(self, fields: list[str]) -> None:
        names = " or ".join(f'"{name}"' for name in fields)
        super().__init__(f"no {names} field; add it, or name another with --map {fields[0]}=COLUMN")
        self.fields = fields


def record_from(value: Json, required: tuple[str, ...] = REQUIRED) -> Record:
    """The record that a JSON object describes. Raises RecordError."""
    if not isinstance(value, dict):
        raise RecordError(f'a record is an object, as in {{"input": …, "output": …}}, and this is {quoted(value)}')
    if required == JOINING:
        value = _as_addition(value)
    given: dict[str, Json] = {}
    unknown: dict[str, Json] = {}
    for key, item in value.items():
        if key not in _READERS:
            if key in SHAPES and SHAPES[key](item):
                given[key] = as_field(key, item)
            else:
                unknown[key] = item
        elif (reader := _READERS[key]) is None:
            given[key] = item
        elif item is not None and not (type(item) is str and _is_blank(key, item)):
            given[key] = reader(key, item)
    rulings = unknown.pop("rulings") if are_rulings(unknown.get("rulings")) else None
    if unknown and _are_our_findings(unknown.get("findings")):  # Kept, they would outlast the rubric that found them.
        del unknown["findings"]
    if unknown:
        given["extras"] = _gather(unknown, given) if any("." in key for key in unknown) else unknown
    if rulings:  # A vote that came after a ruling may dispute it, so their order is kept.
        listed = value["votes"] if isinstance(value.get("votes"), list) else []
        late = _votes("votes", [each for each in listed if each.get("after_ruling") is True])
        given["votes"] = [*(vote for vote in given.get("votes", []) if vote not in late), *map(_ruling, rulings), *late]
    if "votes" in given and not all(vote.verdict for vote in given["votes"]):
        notes = [Note(vote.reviewer, vote.note) for vote in given["votes"] if not vote.verdict]
        given |= {"notes": given.get("notes", []) + notes, "votes": [vote for vote in given["votes"] if vote.verdict]}
    if "input" not in given or "output" not in given:
        if lacking := [name for name in required if name not in given]:
            raise MissingFieldError(lacking)
        given = {"input": None, "output": None} | given
    return Record(**given)


def _are_our_findings(value: Json) -> bool:
    """Whether a key named `findings` is as `export records --findings` writes it. Otherwise it is an unknown key."""
    return isinstance(value, list) and all(
        isinstance(each, dict) and each.keys() - {"marks"} == _FINDING_KEYS for each in value
    )


def _as_addition(row: dict[str, Json]) -> dict[str, Json]:
    """A row that joins an output by its id, under the names that gold files and `export votes` have."""
    named = {key.strip().lower(): item for key, item in row.items()}
    added = {field: named[other] for other, field in _OTHER_NAMES.items() if other in named and field not in row}
    if isinstance(metadata := named.get("metadata"), dict):
        added["slices"] = slices_from(metadata) | (row.get("slices") or {})
    for field, keys in (("votes", _VOTE_KEYS), ("grades", _GRADE_KEYS)):
        if named.keys() >= keys - {"note", "reason", "verdict"}:
            added[field] = [{key: named.get(key) for key in keys}]
    if (note := _text(named.get("note"))).strip() and "reviewer" in named and not _text(named.get("verdict")).strip():
        added.pop("votes", None)
        added["notes"] = [{"reviewer": _text(named["reviewer"]), "text": note, "pointer": _text(named.get("pointer"))}]
    return row | added | {"attempt": UNSAID if row.get("attempt") in (None, "") else row["attempt"]}


def slices_from(metadata: Json, prefix: str = "") -> dict[str, str]:
    """A tool's metadata as slices: its short plain values, those one object down included."""
    found: dict[str, str] = {}
    for name, item in metadata.items() if isinstance(metadata, dict) else ():
        if isinstance(item, dict) and not prefix and not name.startswith("_"):
            found |= slices_from(item, f"{name}.")
        elif isinstance(item, str | int | float) and len(name) <= MAX_PLAIN and len(text := as_text(item)) <= MAX_PLAIN:
            found[prefix + name] = text.strip()
    return {name: text for name, text in found.items() if text and "\n" not in text}


def field_named(written: str) -> str | None:
    """The field that a header or a --map means, whatever its letter case and stray spaces."""
    first, *rest = (part.strip() for part in written.split(".", 2))
    kind = "_".join(first.lower().replace("-", " ").split())
    if not rest:
        return kind if kind in _READERS else None
    if all(rest) and (kind in OBJECTS or kind == "slices" or (kind in JUDGEMENTS and len(rest) == 2)):
        return ".".join([kind, *rest])
    return None


def _gather(unknown: dict[str, Json], given: dict[str, Json]) -> dict[str, Json]:
    """Moves flat keys, such as `slices.locale`, into the fields given. Returns the keys that are left."""
    whole = given.keys() & OBJECTS
    left = {}
    judged: dict[str, dict[str, Json]] = {kind: {} for kind in JUDGEMENTS}
    for key, item in unknown.items():
        kind, _, rest = key.partition(".")
        if rest and kind in OBJECTS and kind not in whole:
            given.setdefault(kind, {})[rest] = item
        elif rest and kind == "slices":
            given.setdefault(kind, {}).update(_slices(kind, {rest: item}))
        elif kind in judged and all(rest.partition(".")):
            judged[kind][rest] = item
        else:
            left[key] = item
    given["grades"] = given.get("grades", []) + _grades("grades", _nested(judged, "grade", "grader", "reason"))
    given["votes"] = given.get("votes", []) + _votes("votes", _nested(judged, "vote", "reviewer", "note"))
    return left


def _nested(judged: dict[str, dict[str, Json]], kind: str, who: str, remark: str) -> list[dict[str, Json]]:
    for rest, text in judged[remark].items():
        if text and rest not in judged[kind]:
            raise RecordError(
                f"{quoted(f'{remark}.{rest}')} has no {quoted(f'{kind}.{rest}')} beside it; add or map it"
            )
    nested = []
    for rest, verdict in judged[kind].items():
        criterion, _, name = rest.partition(".")  # The criterion ends at the first dot: gpt-3.5 is one grader.
        nested.append({"criterion": criterion, who: name, "verdict": verdict, remark: judged[remark].get(rest)})
    return nested


def _is_blank(field: str, text: str) -> bool:
    # "NA" can be an id or a name, but not a time or a number.
    return not text if _READERS[field] is _name else text.strip().lower() in _NO_VALUE


def _name(field: str, value: Json) -> str:
    text = value if type(value) is str else as_text(value)
    if len(text) > MAX_NAME:
        raise RecordError(f"{quoted(field)} is over the limit of {MAX_NAME} characters; shorten it")
    return text


def _text(value: Json) -> str:
    return value if type(value) is str else "" if value is None else as_text(value)


def _slices(field: str, value: Json) -> dict[str, str]:
    if not isinstance(value, dict):
        raise RecordError(f'"slices" is {quoted(value)}; write an object, as in {{"locale": "de-DE"}}')
    return {
        name: _name(name, item) if len(name) <= MAX_PLAIN else _long_named(name, item)
        for name, item in value.items()
        if item is not None and item != ""
    }


def _long_named(name: str, value: Json) -> str:
    """The name and the value share an index entry, which PostgreSQL limits in bytes."""
    if len((_name("a slice's name", name) + (text := _name(name, value))).encode(errors="surrogatepass")) > 2500:
        raise RecordError(f"the slice {quoted(name)} and its value are over the limit of 2,500 bytes; shorten them")
    return text


def _grades(field: str, value: Json) -> list[Grade]:
    grades = []
    for item in _objects(field, value, "grader"):
        extras = {} if item.keys() <= _GRADE_KEYS else {key: item[key] for key in item if key not in _GRADE_KEYS}
        criterion, grader = _who(item, "criterion", "grade"), _who(item, "grader", "grade")
        grades.append(Grade(criterion, grader, _verdict(item, _GRADE_KEYS), _text(item.get("reason")), extras))
    return grades


def _votes(field: str, value: Json) -> list[Vote]:
    return [
        Vote(
            _who(item, "criterion", "vote"),
            _who(item, "reviewer", "vote"),
            _name("verdict", verdict),
            _text(item.get("note")),
            blind=False if item.get("blind") is False else None,
        )
        for item in _objects(field, value, "reviewer")
        if (verdict := _verdict(item, _VOTE_KEYS)) or _text(item.get("note")).strip()
    ]


def _ruling(item: dict[str, Json]) -> Vote:
    criterion, reviewer, verdict = (_who(item, key, "ruling") for key in ("criterion", "reviewer", "verdict"))
    if not (reason := _text(item.get("reason"))).strip():
        raise RecordError('a ruling has no "reason"; add one')
    return Vote(criterion, reviewer, verdict, reason, ruling=True)


def _objects(field: str, value: Json, who: str) -> list[dict[str, Json]]:
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, dict):
                break
        else:
            return value
    raise RecordError(f'"{field}" is {quoted(value)}; write a list of objects with "criterion", "{who}" and "verdict"')


def _who(item: dict[str, Json], key: str, kind: str) -> str:
    if name := _text(item.get(key)).strip():
        return _name(key, name)
    raise RecordError(f'a {kind} has no "{key}"; add one')


def _verdict(item: dict[str, Json], known: set[str]) -> str:
    # Many writers leave a null out. But beside a key that we do not know, the verdict may be under that name.
    if "verdict" not in item and not item.keys() <= known:
        raise RecordError(f'{quoted(item, 100)} has no "verdict"; add one, or null if none was given')
    verdict = _text(item.get("verdict"))
    if verdict.startswith("#") and "grader" in item and fold(verdict) in CELL_ERRORS:
        return ERROR
    return "" if verdict.isspace() else verdict


# None takes any value as it is.
_READERS: dict[str, Callable[[str, Json], Json] | None] = {
    "run": _name,
    "id": _name,
    "attempt": spellings.count,
    "input": None,
    "output": None,
    "gold": None,
    "repaired": None,
    "family": _name,
    "origin": spellings.origin,
    "provenance": None,
    "stop": spellings.stop,
    "time": spellings.moment,
    "latency_ms": spellings.number,
    "cold": spellings.boolean,
    "retries": spellings.count,
    "intended_valid": spellings.boolean,
    "shrunk_from": _name,
    "slices": _slices,
    "grades": _grades,
    "votes": _votes,
}
FIELDS = tuple(_READERS)
