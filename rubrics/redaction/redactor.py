"""A record, and what the checks said of it, with placeholders in place of personal data."""

import copy
import hmac
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from evaldocket.rubrics.checks.findings import Assessment, Finding
from evaldocket.rubrics.record import PLACEHOLDER, Record
from evaldocket.rubrics.redaction import kinds
from evaldocket.rubrics.redaction.spotting import bare_numbers, spotted
from evaldocket.rubrics.values import Json, as_text, pointer, steps
from evaldocket.rubrics.wording import counted

# Not the run, nor the names of reviewers, graders and criteria: those are the team's own.
_FIELDS = (
    *("input", "output", "id", "family", "provenance", "gold", "repaired", "shrunk_from"),
    *("slices", "extras", "steps", "contexts", "versus", "hidden", "tags"),
)
_CONSONANTS = "bcdfghjklmnpqrstvwxz"  # No digit, which a pattern might match, and no vowel, which might spell a word.
_NAMES_A_SECRET = re.compile(f"(?i){kinds.SECRET_NAME}$")
_NOUNS = {"email": "email address", "phone": "phone number", "card": "card number", "iban": "IBAN"}
_NOUNS |= {"ip": "IP address", "secret": "secret", kinds.PATTERN: "pattern match"}
_AROUND = re.compile(f"({PLACEHOLDER.pattern})")
_TELLING = 6  # Characters of a value that give it away, where nothing shows that it was cut.


@dataclass
class Replaced:
    """What was taken out of one record. It holds the raw values, so it is never written."""

    values: dict[str, str] = field(default_factory=dict)  # Each one's placeholder.
    counts: Counter[str] = field(default_factory=Counter)


class Redactor:
    def __init__(self, wanted: Sequence[str], secret: str) -> None:
        """The same value gets the same placeholder under the same secret."""
        self._key = f"redact {secret}".encode()
        self.wanted = kinds.listed(list(wanted))
        self._spared: Collection[str] = ()
        order = [kinds.PATTERN, *kinds.FINDERS]
        found = map(kinds.finder, sorted(set(self.wanted), key=lambda each: (":" not in each, each)))
        self._finders = sorted(found, key=lambda each: order.index(each[0]))
        self.kinds = list(dict.fromkeys(kind for kind, _ in self._finders))

    def sparing(self, values: Collection[str]) -> "Redactor":
        """One that leaves these values as they are."""
        other = copy.copy(self)
        other._spared = values
        return other

    def value(self, value: Json, replaced: Replaced | None = None) -> Json:
        return self._value(value, replaced or Replaced())

    def text(self, text: str, replaced: Replaced | None = None) -> str:
        if not (found := [each for each in spotted(text, self._finders) if each.written not in self._spared]):
            return text
        pieces, at = [], 0
        for each, bare in zip(found, bare_numbers(text, found), strict=True):
            stand_in = self._placeholder(each.kind, each.value, each.written, replaced)
            pieces += [text[at : each.start], f'"{stand_in}"' if bare else stand_in]
            at = each.end
        return "".join(pieces) + text[at:]

    def record(self, raw: Record) -> tuple[Record, Replaced]:
        """The raw one is left as it is."""
        replaced = Replaced()

        def clean(value: Json) -> Any:
            return self._value(value, replaced)

        changes = {name: clean(value) for name in _FIELDS if (value := getattr(raw, name))}
        changes["notes"] = [note._replace(text=clean(note.text), pointer=clean(note.pointer)) for note in raw.notes]
        changes["votes"] = [replace(vote, verdict=clean(vote.verdict), note=clean(vote.note)) for vote in raw.votes]
        changes["grades"] = [
            replace(grade, verdict=clean(grade.verdict), reason=clean(grade.reason), extras=clean(grade.extras))
            for grade in raw.grades
        ]
        if not replaced.counts:
            return raw, replaced
        return replace(raw, **changes, redacted=sorted({*raw.redacted, *replaced.counts})), replaced

    def findings(self, found: Sequence[Finding], raw_output: Json, replaced: Replaced) -> list[Finding]:
        return [
            replace(
                each,
                pointer=self._pointer(each.pointer),
                message=self.message(each.message, replaced),
                offset=each.offset and len(self.text(as_text(raw_output)[: each.offset])),
                marks=tuple(map(self._pointer, each.marks)),
            )
            for each in found
        ]

    def assessment(self, found: Assessment, raw: Record, replaced: Replaced) -> Assessment:
        return replace(
            found,
            findings=self.findings(found.findings, raw.output, replaced),
            fields={self._pointer(name): counts for name, counts in found.fields.items()},
            slices={name: self.message(value, replaced) for name, value in found.slices.items()},
            repaired=found.repaired and self.text(found.repaired),
        )

    def message(self, text: str, replaced: Replaced) -> str:
        """A message quotes values cut short, which no pattern matches. So their beginnings and ends go too."""
        text = self.text(text)
        for value, stand_in in replaced.values.items():
            if value[:2] in text or "…" in text:
                pieces = _AROUND.split(text)
                for n in range(0, len(pieces), 2):
                    backwards = _without_start(pieces[n], value, stand_in)[::-1]
                    pieces[n] = _without_start(backwards, value[::-1], stand_in[::-1], marked=True)[::-1]
                text = "".join(pieces)
        return text

    def summary(self, counts: Counter[str]) -> str:
        found = counted({_NOUNS[kind]: counts[kind] for kind in self.kinds})
        absent = [_NOUNS[kind] for kind in self.kinds if not counts[kind]]
        none = " or ".join(filter(None, [", ".join(absent[:-1]), *absent[-1:]]))
        said = [f"Redacted {found}."] * bool(found) + [f"Found no {none} to redact."] * bool(none)
        return " ".join([*said, "Names and street addresses in prose are not found."])

    def _value(self, value: Json, replaced: Replaced) -> Json:
        if isinstance(value, str):
            return self.text(value, replaced)
        if isinstance(value, list):
            return [self._value(each, replaced) for each in value]
        if isinstance(value, dict):
            return {self.text(key, replaced): self._member(key, each, replaced) for key, each in value.items()}
        if type(value) is int and value > 999 and (text := self.text(digits := str(value), replaced)) != digits:
            return text
        return value

    def _member(self, key: str, value: Json, replaced: Replaced) -> Json:
        named = value and isinstance(value, str) and "secret" in self.kinds and _NAMES_A_SECRET.search(key)
        if named and value not in self._spared and not PLACEHOLDER.fullmatch(value):
            return self._placeholder("secret", value, value, replaced)
        return self._value(value, replaced)

    def _pointer(self, place: str) -> str:
        """List positions are no personal data, whatever a pattern says."""
        cleaned = [step if step.isdecimal() and len(step) < 7 else self.text(step) for step in steps(place)]
        return place if cleaned == steps(place) else pointer(cleaned)

    def _placeholder(self, kind: str, value: str, written: str, replaced: Replaced | None) -> str:
        code = hmac.digest(self._key, f"{kind} {value!a}".encode(), "sha256")[:10]
        stand_in = f"[{kind}-{''.join(_CONSONANTS[byte % 20] for byte in code)}]"
        if replaced is not None:
            replaced.values[written] = stand_in
            replaced.counts[kind] += 1
        return stand_in


def _without_start(text: str, value: str, stand_in: str, *, marked: bool = False) -> str:
    """With `marked`, only where an ellipsis shows that the rest was cut."""
    at = 0
    while (at := text.find(value[:2], at)) >= 0:
        kept = next((n for n, letter in enumerate(value) if not text.startswith(letter, at + n)), len(value))
        if text.startswith("…", at + kept) or (kept >= min(_TELLING, len(value)) and not marked):
            text, kept = text[:at] + stand_in + text[at + kept :], len(stand_in)
        at += kept
    return text
