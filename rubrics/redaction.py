"""Redaction: finding personal data in a record, and putting placeholders in its place."""

import copy
import hmac
import html
import ipaddress
import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from evaldocket.rubrics.attachments import ENCODED, name_in
from evaldocket.rubrics.checks.findings import Assessment, Finding
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import PLACEHOLDER, Record
from evaldocket.rubrics.values import Json, as_text, pointer, steps
from evaldocket.rubrics.wording import choose_from, counted

Spot = tuple[int, int, str]  # Start, end, and the value in the spelling that decides its placeholder.
Finder = Callable[[str], Iterator[Spot]]

PATTERN = "text"  # The kind of what the user's own pattern finds.
_LETTER = r"[^\W_\u0e00-\u1dff\u1f00-\U0010ffff]"  # Not of a script without spaces, whose words would join an address.
_LOCAL = rf"(?:{_LETTER}|[._%+-]|(?<={_LETTER})'(?={_LETTER}))"
_EMAIL = re.compile(
    rf"(?<!{_LETTER})(?:{_LETTER}|_){_LOCAL}{{0,63}}?(?:@|%40)"
    rf"(?:(?:{_LETTER}|-){{1,63}}+\.){{1,8}}(?!\d){_LETTER}{{2,24}}"
)
_GAP = "[ \u00a0-]"
_DIGITS = re.compile(rf"(?<![A-Za-z\d])(?<!\d\.)\d{{3,19}}+(?:{_GAP}\d{{1,6}}+){{0,12}}")
# Issuers' first digits, with the lengths that each gives. One number in ten passes the check digit by chance.
_ISSUED = re.compile(r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7]|6\d|35)\d{14}(\d{3})?|3[47]\d{13}|3[0689]\d{12}")
_IBAN = re.compile(rf"(?<![A-Za-z0-9])(?=([A-Za-z]{{2}}\d\d(?:{_GAP}?[A-Za-z0-9]){{11,30}}))", re.ASCII)
_IP4 = re.compile(r"(?<![A-Za-z0-9])(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\d|\.\d)", re.ASCII)
_IP6 = re.compile(r"(?<![A-Za-z0-9])(?:[0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f]{0,4}(?:(?:\.\d{1,3}){3})?(?![A-Za-z0-9])")
_DIALLED = re.compile(
    r"(?<![A-Za-z\d+])(?<!\d\.)(?!\d+\.\d+(?![\d.]))"
    r"[+＋]?\(?\d(?:[ \u00a0().\u2010-\u2015/-]{0,3}\d){6,60}+(?![A-Za-z:])"
)
_AMERICAN = re.compile(r"(?:1\D)?\(?\d{3}\)?\D{1,2}\d{3}\D\d{4}")
_DATE = re.compile(r"\d\d([./-])\d\d\1\d{4}\b")
SECRET_NAME = r"(?:password|passwd|secret|(?:api|access|secret|private)[ _-]?key|(?:access|auth|refresh|api)[_-]?token)"
_SECRETS = [
    re.compile(each)
    for each in (
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s]*+(?:-----END [A-Z ]{0,20}PRIVATE KEY-----)?)",
        r"\b((?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|AIza)[A-Za-z0-9_-]{16,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b",
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
        r"\b(?:Bearer|Basic) (?=[A-Za-z._~+/-]{0,99}[\d=])([A-Za-z0-9._~+/=-]{16,})",
        r"://[^\s/:@\"]{1,99}:([^\s/@\"]{1,200})@",
        rf"(?i){SECRET_NAME}[\"']? ?[:=] ?"
        r"(?:\"([^\"\0\n]{1,200})\"|'([^'\0\n]{1,200})'|([^\s\"'\0,;&{}\[\]]{6,}))",
    )
]


def _emails(text: str) -> Iterator[Spot]:
    if "@" in text or "%40" in text:
        yield from ((*found.span(), found[0].casefold().replace("%40", "@")) for found in _EMAIL.finditer(text))


def _cards(text: str) -> Iterator[Spot]:
    """Digits may stand before the number or after it, such as an expiry date, so each run of groups is tried."""
    from stdnum import luhn

    for run in _DIGITS.finditer(text):
        groups = list(re.finditer(r"\d+", run[0])) if len(run[0]) >= 13 else []
        for first, opening in enumerate(groups):
            for last in range(min(first + 5, len(groups)), first, -1):
                digits = "".join(str(int(digit)) for group in groups[first:last] for digit in group[0])
                if _ISSUED.fullmatch(digits) and luhn.is_valid(digits):
                    yield run.start() + opening.start(), run.start() + groups[last - 1].end(), digits
                    break


def _ibans(text: str) -> Iterator[Spot]:
    from stdnum import iban

    for found in _IBAN.finditer(text):
        for word in reversed(list(re.finditer(r"\w+", found[1]))):  # The words after it look like more of it.
            if iban.is_valid(compact := re.sub(r"\W", "", found[1][: word.end()]).upper(), check_country=False):
                yield found.start(), found.start() + word.end(), compact
                break


def _addresses(text: str) -> Iterator[Spot]:
    for found in (*(_IP6.finditer(text) if text.count(":") > 1 else ()), *_IP4.finditer(text)):
        try:
            address = ipaddress.ip_address(found[0])
        except ValueError:
            continue
        if address.version == 4 or sum(map(str.isalnum, found[0])) > 4:  # Not a slice such as [1::2].
            yield found.start(), found.end(), address.compressed


def _phones(region: str, text: str) -> Iterator[Spot]:
    """A number counts if the numbering plan has it, or if it is written as only a telephone number is."""
    import phonenumbers as plan

    for run in _DIALLED.finditer(text):
        for home in dict.fromkeys((region, "US", "DE")):  # Germany's plan allows the lengths of most others.
            for found in plan.PhoneNumberMatcher(run[0], home, leniency=plan.Leniency.POSSIBLE):
                written = found.raw_string
                trunk = re.match(r"\(?0\d", written) and sum(map(str.isdecimal, written)) > 9
                looks_it = written[0] in "+＋" or (trunk and not written.isdecimal()) or _AMERICAN.fullmatch(written)
                if (looks_it or (home == region and plan.is_valid_number(found.number))) and not _DATE.match(written):
                    spelled = plan.format_number(found.number, plan.PhoneNumberFormat.E164)
                    yield run.start() + found.start, run.start() + found.end, spelled


def _secrets(text: str) -> Iterator[Spot]:
    for found in (found for pattern in _SECRETS for found in pattern.finditer(text)):
        if (group := found.lastindex) and found[group] not in ("null", "string", "required"):
            yield found.start(group), found.end(group), found[group]


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[Spot]:
    return ((*found.span(), found[0]) for found in pattern.finditer(text) if found[0])


# In the order tried: what one kind has taken, a later one cannot.
FINDERS: dict[str, Finder] = {
    "secret": _secrets,
    "email": _emails,
    "iban": _ibans,
    "card": _cards,
    "ip": _addresses,
    "phone": partial(_phones, "US"),
}


def finder(written: str) -> tuple[str, Finder]:
    """The kind that a word of --redact names, and how to find it."""
    name, _, detail = written.partition(":")
    name = name.strip().lower()
    if name == "re":
        try:
            pattern = re.compile(detail)
        except (re.error, RecursionError, OverflowError) as error:
            raise DocketError(f'The pattern to redact, "{detail}", cannot be read: {error}. Fix it.') from None
        if pattern.fullmatch(""):
            raise DocketError(f'The pattern to redact, "{detail}", matches empty text. Make it need a character.')
        return PATTERN, partial(_matches, pattern)
    if name == "phone" and detail:
        from phonenumbers import SUPPORTED_REGIONS

        if (region := detail.strip().upper()) not in SUPPORTED_REGIONS:
            raise DocketError(f'"{written}" names no country. Give its two letters, as in phone:GB.')
        return name, partial(_phones, region)
    if name not in FINDERS or detail:
        raise DocketError(f'"{written}" is not a kind to redact; {choose_from(name, [*FINDERS, "re:PATTERN"])}')
    return name, FINDERS[name]


def listed(words: "str | list[str] | tuple[str, ...]") -> list[str]:
    """Kinds may share a word, between commas. A pattern may hold commas, and stands alone."""
    given = [words] if isinstance(words, str) else words
    return [each for word in given for each in ([word] if word[:3].lower() == "re:" else word.split(","))]


_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_MADE_OF_DIGITS = ("iban", "card", "phone")
# Full-width signs, and other spaces and dashes, as ASCII. Each stays one character, so that places do not move.
_NARROW = {n: n - 0xFEE0 for n in range(0xFF01, 0xFF5F)} | str.maketrans(
    dict.fromkeys("\u2007\u2009\u202f\u3000", " ") | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212\u30fc", "-")
)
_ESCAPE = re.compile(r'\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt])')
_ENCODED = re.compile(
    r"%(?:25)*[0-7][0-9a-fA-F]|(?:%[89a-fA-F][0-9a-fA-F]){2,4}|&(?:amp;)?(?:#\d{1,7}|#[xX]\w{1,6}|[a-z]{2,8});"
)
_JSON, _JSON_IN_JSON = re.compile(r'[{\[]\s*"'), re.compile(r'[{\[](?:\s|\\n)*\\"')
_BEFORE_A_VALUE, _AFTER_A_VALUE = re.compile(r'(?:"\s*:|[\[,])\s*\Z'), re.compile(r"\s*[,\]}]")
_QUOTE = re.compile(r'\\.|"', re.DOTALL)


class Spotted(NamedTuple):
    start: int
    end: int
    kind: str
    value: str  # In one spelling for all.
    written: str  # As a reader sees it, with its escapes undone.


def spotted(text: str, finders: Sequence[tuple[str, Finder]]) -> list[Spotted]:
    """In the order of the text, and none within another or within a placeholder."""
    found: list[Spotted] = []
    taken = bytearray(len(text))
    for view, place in _views(text):
        view = PLACEHOLDER.sub(_blank, view)
        narrow = view if view.isascii() else view.translate(_NARROW)
        for kind, find in finders:
            seen = view if kind == PATTERN else narrow
            for start, end, value in find(_UUID.sub(_blank, seen) if kind in _MADE_OF_DIGITS else seen):
                first, last = place(start), place(end)
                if taken.find(1, first, last) < 0 and "\0\0" not in view[start:end]:
                    taken[first:last] = b"\1" * (last - first)
                    found.append(Spotted(first, last, kind, value, view[start:end]))
    return sorted(found)


def bare_numbers(text: str, found: Sequence[Spotted]) -> Iterator[bool]:
    """For each value, whether it is a number of a JSON text, whose placeholder needs quotes."""
    inside, at, is_json = False, 0, any(each.written.isdecimal() for each in found) and bool(_JSON.search(text))
    for each in found:
        if is_json:
            inside ^= sum(quote[0] == '"' for quote in _QUOTE.finditer(text, at, each.start)) % 2 == 1
            at = each.start
        alone = _BEFORE_A_VALUE.search(text[max(each.start - 40, 0) : each.start]) and _AFTER_A_VALUE.match(
            text, each.end
        )
        yield bool(is_json and not inside and each.written.isdecimal() and alone)


def _blank(found: re.Match[str]) -> str:
    return "\0" * len(found[0])


def _views(text: str) -> list[tuple[str, Callable[[int], int]]]:
    """The likeliest reading of its escapes, then the others. Each comes with the way back to a place in the text."""
    views: list[tuple[str, Callable[[int], int]]] = [(text, int)]
    if "\\" in text:
        depth = 2 if _JSON_IN_JSON.search(text) else 1 if _JSON.search(text) else 0
        while len(views) < depth + 2 and _ESCAPE.search(views[-1][0]):
            views.append(_unescaped(*views[-1], _ESCAPE, lambda escape: str(json.loads(f'"{escape}"'))))
        views = views[min(depth, len(views) - 1) :]
    if ("%" in text or "&" in text) and _ENCODED.search(views[0][0]):
        views.append(_unescaped(*views[0], _ENCODED, _decoded))
    return views


def _decoded(escape: str) -> str:
    if escape[0] == "&":
        return html.unescape(escape.replace("&amp;", "&") if escape != "&amp;" else escape) or " "
    return unquote(re.sub(r"^%(?:25)+(?=..)", "%", escape))


def _unescaped(
    text: str, outer: Callable[[int], int], pattern: re.Pattern[str], decode: Callable[[str], str]
) -> tuple[str, Callable[[int], int]]:
    ends, shifts = [0], [0]

    def read(escape: re.Match[str]) -> str:
        shifts.append(shifts[-1] + len(escape[0]) - len(meant := decode(escape[0])))
        ends.append(escape.end() - shifts[-1])
        return meant

    return pattern.sub(read, text), lambda at: outer(at + shifts[bisect_right(ends, at) - 1])


# Not the run, nor the names of reviewers, graders and criteria: those are the team's own.
_FIELDS = (
    *("input", "output", "id", "family", "provenance", "gold", "repaired", "shrunk_from"),
    *("slices", "extras", "steps", "contexts", "versus", "hidden", "tags"),
)
_CONSONANTS = "bcdfghjklmnpqrstvwxz"  # No digit, which a pattern might match, and no vowel, which might spell a word.
_NAMES_A_SECRET = re.compile(f"(?i){SECRET_NAME}$")
_NOUNS = {"email": "email address", "phone": "phone number", "card": "card number", "iban": "IBAN"}
_NOUNS |= {"ip": "IP address", "secret": "secret", PATTERN: "pattern match"}
_AROUND = re.compile(f"({PLACEHOLDER.pattern})")
_TELLING = 6  # Characters of a value that give it away, where nothing shows that it was cut.


@dataclass
class Replaced:
    """What was taken out of one record. It holds the raw values, so it is never written."""

    values: dict[str, str] = field(default_factory=dict)  # Each one's placeholder.
    counts: Counter[str] = field(default_factory=Counter)
    has_lost_attachment: bool = False


class Redactor:
    """Replaces the chosen kinds of personal data with salted placeholders."""

    def __init__(self, wanted: Sequence[str], secret: str) -> None:
        """The same value gets the same placeholder under the same secret."""
        self._key = f"redact {secret}".encode()
        self.wanted = listed(list(wanted))
        self._spared: Collection[str] = ()
        order = [PATTERN, *FINDERS]
        found = map(finder, sorted(set(self.wanted), key=lambda each: (":" not in each, each)))
        self._finders = sorted(found, key=lambda each: order.index(each[0]))
        self.kinds = list(dict.fromkeys(kind for kind, _ in self._finders))

    def sparing(self, values: Collection[str]) -> "Redactor":
        """One that leaves these values as they are."""
        other = copy.copy(self)
        other._spared = values
        return other

    def value(self, value: Json, replaced: Replaced | None = None) -> Json:
        return self._value(value, replaced or Replaced())

    def attachment(self, content: str) -> str:
        """What stands for an image or a PDF, inside which nothing can be found. Two different ones stay apart."""
        code = hmac.digest(self._key, ascii(content).encode(), "sha256")[:10]
        return f"[attachment {''.join(_CONSONANTS[byte % 20] for byte in code)}, not stored]"

    def text(self, text: str, replaced: Replaced | None = None) -> str:
        if len(text) > 40 and (without := ENCODED.sub(lambda found: self.attachment(found[0]), text)) != text:
            text = without
            if replaced is not None:
                replaced.has_lost_attachment = True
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
        if not (replaced.counts or replaced.has_lost_attachment):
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
        if name_in(value):  # A digest may look like a card's number.
            return value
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
