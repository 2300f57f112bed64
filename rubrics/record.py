"""The record: one output with all that came with it. Every reader yields it and `export records` writes it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from evaldocket.rubrics.values import Json, as_text, digest

ORIGINS = ("generated", "production", "incident", "expert", "unknown")
STOPS = ("complete", "refusal", "truncated", "error", "crash")  # Stored by index, so a new one goes last.
STEP_KINDS = ("system", "user", "assistant", "tool", "retrieval", "other")
PARALLEL = "parallel"  # True on a tool step that was asked for together with the one before it.
REDACTED = ("secret", "email", "iban", "card", "ip", "phone", "text")
PLACEHOLDER = re.compile(rf"\[(?:{'|'.join(REDACTED)})-[a-z]{{10}}\]")  # What stands for a redacted value.
MAX_NAME = 500  # Characters in an id, a name or a slice's value: these are indexed.
MAX_PLAIN = 100  # Characters in an unknown key's value, for it to serve as a slice.
CONVERSATION = "conversation_id"  # The slice that the turns of one conversation share.
IMPORTED = "(imported)"  # Stands for whoever gave a tag, or wrote a note, in a file that does not say.


class Note(NamedTuple):
    reviewer: str
    text: str
    pointer: str = ""  # From the record's root.

    def to_json(self) -> dict[str, Json]:
        return {name: value for name, value in self._asdict().items() if value}


def _is_note(value: Json) -> bool:
    if not (isinstance(value, dict) and isinstance(value.get("text"), str) and value.keys() <= {*Note._fields}):
        return False
    return all(value.get(name) is None or isinstance(value[name], str) for name in Note._fields)


def as_field(name: str, value: Json) -> Json:
    """A value that has the shape of its name, as a record holds it. A tag becomes one word in lower case."""
    if name == "tags":
        words = ("-".join(each.lower().replace(",", " ").split()).lstrip("#") for each in value)
        return list(dict.fromkeys(filter(None, words)))
    if name == "notes":
        return [
            Note((each.get("reviewer") or "").strip() or IMPORTED, each["text"], each.get("pointer") or "")
            for each in value
        ]
    return value


# These names are common in logs. Under one of them, a value of another shape stays an unknown key.
SHAPES: dict[str, Callable[[Json], bool]] = {
    "steps": lambda value: (
        isinstance(value, list) and all(isinstance(step, dict) and step.get("kind") in STEP_KINDS for step in value)
    ),
    "contexts": lambda value: (
        isinstance(value, list)
        and all(isinstance(each.get("text") if isinstance(each, dict) else each, str) for each in value)
    ),
    "versus": lambda value: isinstance(value, dict) and "output" in value,
    "hidden": lambda value: isinstance(value, dict),
    "tags": lambda value: (
        isinstance(value, list) and all(isinstance(each, str) and len(each) <= MAX_PLAIN for each in value)
    ),
    "redacted": lambda value: isinstance(value, list) and bool(value) and all(each in REDACTED for each in value),
    "notes": lambda value: isinstance(value, list) and all(map(_is_note, value)),
}


@dataclass(slots=True)
class Grade:
    criterion: str
    grader: str
    verdict: str  # As written; empty for a null.
    reason: str = ""
    extras: dict[str, Json] = field(default_factory=dict)

    def to_json(self) -> dict[str, Json]:
        reason = {"reason": self.reason} if self.reason else {}
        return {"criterion": self.criterion, "grader": self.grader, "verdict": self.verdict} | reason | self.extras


@dataclass(slots=True)
class Vote:
    """A reviewer's answer, or an adjudicator's ruling, whose note is its reason."""

    criterion: str
    reviewer: str
    verdict: str  # As written.
    note: str = ""
    ruling: bool = False
    blind: bool | None = None  # False where the reviewer is known to have seen grades or other votes.

    def to_json(self) -> dict[str, Json]:
        said: dict[str, Json] = {"criterion": self.criterion, "reviewer": self.reviewer, "verdict": self.verdict}
        if self.note:
            said["reason" if self.ruling else "note"] = self.note
        return said | ({"blind": False} if self.blind is False else {})


def are_rulings(value: Json) -> bool:
    """Whether a key named `rulings` has their shape. Otherwise it is an unknown key."""
    return isinstance(value, list) and bool(value) and all(isinstance(e, dict) and "criterion" in e for e in value)


@dataclass(slots=True)
class Record:
    """One output, with its input, grades, votes and all else that came with it."""

    input: Json
    output: Json  # Text is the raw response; any other value was parsed before it reached us.
    run: str | None = None
    id: str | None = None
    attempt: int = 1
    family: str | None = None
    origin: str = "unknown"
    provenance: Json = None
    gold: Json = None
    repaired: Json = None
    stop: str = "complete"
    time: str | None = None  # ISO 8601.
    latency_ms: float | None = None
    cold: bool | None = None
    retries: int | None = None
    intended_valid: bool = True
    shrunk_from: str | None = None
    slices: dict[str, str] = field(default_factory=dict)
    grades: list[Grade] = field(default_factory=list)
    votes: list[Vote] = field(default_factory=list)  # With the rulings, in the order given.
    extras: dict[str, Json] = field(default_factory=dict)  # Unknown keys.
    steps: list[dict[str, Json]] = field(default_factory=list)  # A kind, and any of name, input, output and error.
    contexts: list[str | dict[str, Json]] = field(default_factory=list)  # Texts, or objects with a "text".
    versus: dict[str, Json] | None = None  # Its "output" is the second of a pair.
    hidden: dict[str, Json] = field(default_factory=dict)  # What was taken out of view, by its dotted path.
    tags: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)  # The kinds of personal data that placeholders stand for in it.
    attachments: list[str] = field(default_factory=list)  # The names of the images and PDFs that are stored for it.

    def body(self) -> dict[str, Json]:
        """All but what was said of it, without the fields that have their default. `from_body` reverses it."""
        given = {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}
        return {"input": self.input, "output": self.output} | given

    @classmethod
    def from_body(cls, body: dict[str, Json]) -> "Record":
        record = cls(**body)
        if not SHAPES.keys().isdisjoint(record.extras):  # The first format stored these among the unknown keys.
            record.extras = dict(record.extras)
            for name, fits in SHAPES.items():
                if fits(record.extras.get(name)):
                    setattr(record, name, as_field(name, record.extras.pop(name)))
        return record

    def evidence(self) -> bytes | None:
        """A digest of what there is to judge beside the input and the output, if there is anything."""
        if not (self.steps or self.contexts or self.versus):
            return None
        steps = [{key: value for key, value in step.items() if key != PARALLEL} for step in self.steps]
        return digest([steps, self.contexts, [self.versus["output"]] if self.versus else []])

    def turns_told(self) -> list[Json]:
        """What was said up to the user's last words, where the record itself repeats earlier turns. Else nothing."""
        if sum(step["kind"] == "user" for step in self.steps) > 1:
            said = [[step["kind"], step.get("output")] for step in self.steps if step["kind"] in ("user", "assistant")]
            return [self.input, *said[: max(n for n, (kind, _) in enumerate(said, 1) if kind == "user")]]
        lists = self.input.values() if isinstance(self.input, dict) else [self.input]
        messages = (each for some in lists if isinstance(some, list) for each in some if isinstance(each, dict))
        return [self.input] if sum(each.get("role") == "user" for each in messages) > 1 else []

    def longer(self) -> str | None:
        """Which output of a pair has more text: a, b or same."""
        if not self.versus:
            return None
        lead = len(as_text(self.output)) - len(as_text(self.versus["output"]))
        return "a" if lead > 0 else "b" if lead else "same"

    def to_json(self) -> dict[str, Json]:
        """The record as it stands in a file."""
        body = self.body()
        extras, _ = body.pop("extras", {}), body.pop("attachments", None)
        identity = {name: body.pop(name) for name in ("run", "id", "attempt") if name in body}
        votes, rulings, ruled = [], [], set()
        for vote in self.votes:
            if vote.ruling:
                rulings.append(vote.to_json())
                ruled.add(vote.criterion)
            else:
                votes.append(vote.to_json() | ({"after_ruling": True} if vote.criterion in ruled else {}))
        judged = {"grades": [g.to_json() for g in self.grades], "votes": votes}
        said: dict[str, Json] = {
            "rulings": rulings,
            "tags": self.tags,
            "notes": [note.to_json() for note in self.notes],
        }
        # An unknown key of one of these names must not take their place.
        extras = {f"logged_{name}" if said.get(name) else name: value for name, value in extras.items()}
        return identity | body | {name: items for name, items in (judged | said).items() if items} | extras

    def all_slices(self) -> dict[str, str]:
        """The declared slices, and the unknown or hidden keys that hold a number, a boolean or a short line."""
        if not (self.extras or self.hidden):
            return self.slices
        plain = {
            name: text
            for name, value in (self.extras | self.hidden).items()
            if isinstance(value, str | int | float) and len(name) <= MAX_PLAIN
            if 0 < len(text := as_text(value).strip()) <= MAX_PLAIN and "\n" not in text
        }
        return plain | self.slices


def tokens_of(value: Json) -> tuple[int, int] | None:
    """The tokens read and written, from `{"input": 120, "output": 14}`. None for a value of another shape."""
    if not isinstance(value, dict):
        return None
    read, written = value.get("input"), value.get("output")
    return (read, written) if type(read) is type(written) is int and 0 <= read < 1e9 and 0 <= written < 1e9 else None


def seconds_of(moment: str) -> float:
    """An ISO 8601 time in seconds since 1970. With no zone, it is UTC."""
    read = datetime.fromisoformat(moment)
    return (read if read.tzinfo else read.replace(tzinfo=UTC)).timestamp()


_BLANK = Record(None, None)
_DEFAULTS: list[tuple[str, Any]] = [
    (name, getattr(_BLANK, name))
    for name in Record.__dataclass_fields__
    if name not in ("input", "output", "grades", "votes", "tags", "notes")
]
