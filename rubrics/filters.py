"""The filter language: words that must all hold."""

import re
import time
from dataclasses import dataclass

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import seconds_of
from evaldocket.rubrics.values import any_position

KEYS = (
    *("run", "id", "origin", "family", "split", "tag", "since", "until", "slower", "twin"),
    *("code", "severity", "owner", "wrong"),
    *("criterion", "grader", "grade", "label", "agrees", "differs", "is"),
)
_ABOUT_VOTES = ("disputed", "disagree", "ruled", "unclear", "inherited", "confirmed")
STATES = (
    *("failure", "valid", "invalid", "unanswered", "repaired", "retried", "cold", "gold", "invalid-request"),
    *("refused", "truncated", "json"),
    *("labelled", "unlabelled", "deferred", "undecided", *_ABOUT_VOTES),
)
ANY = "*"  # As the value of a slice or of `code`.
WHERE, NOTE, BY, SAVED = "where", "note", "by", "saved"
OF_FIELDS = ("null", "empty", "missing", "extra", "value")
YIELDING = (WHERE, NOTE, BY, SAVED, *OF_FIELDS)  # Keys that a slice of the same name outranks.
SLICE_PREFIX = "slices."  # Reaches a slice that has a key's name.

_QUOTED = r'"(?:[^"]|"")*"'
_TERM = re.compile(rf'\s*(-(?=\S))?(?:({_QUOTED}|[^\s:"]+):(?=\S))?({_QUOTED}\*?|[^\s"]+)(?=\s|$)')


class FilterError(DocketError):
    """A filter that cannot be understood."""


def code_and_place(value: str) -> tuple[str, str]:
    """`code:` may narrow a code to one place in the output, as in WRONG_VALUE/items/*/id."""
    code, slash, place = value.partition("/")
    return code, any_position(slash + place)


@dataclass(frozen=True)
class Term:
    key: str | None  # None: search the text.
    value: str
    negated: bool = False

    def __str__(self) -> str:
        return "-" * self.negated + ("" if self.key is None else _quote(self.key) + ":") + _quote(self.value, self.key)


@dataclass(frozen=True)
class Filter:
    """A parsed filter: terms that must all hold."""

    terms: tuple[Term, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Filter":
        terms, at, text = [], 0, text.strip()
        while at < len(text):
            if not (found := _TERM.match(text, at)):
                raise FilterError(f'The filter has a stray quote in: {text[at:].strip()}. Write key:"two words".')
            key, value = found[2] and _unquote(found[2]), _unquote(found[3])
            if key is None and found[3].endswith(":") and value[:-1].lower() in KEYS:
                raise FilterError(f'"{value}" needs a value right after the colon, with no space.')
            if key and key.lower() in KEYS:
                key = key.lower()
            if key == "is" and (value := value.lower().replace("labeled", "labelled")) not in STATES:
                raise FilterError(f'"is:{value}" is not known. Use {", ".join(f"is:{state}" for state in STATES)}.')
            terms.append(Term(key, value, bool(found[1])))
            at = found.end()
        return cls(tuple(terms))

    def __str__(self) -> str:
        return " ".join(map(str, self.terms))

    def __bool__(self) -> bool:
        return bool(self.terms)

    def plus(self, key: str, value: str | None, *, negated: bool = False) -> "Filter":
        return self if value is None else Filter((*self.terms, Term(key, value, negated)))

    def __add__(self, other: "Filter") -> "Filter":
        return Filter(tuple(dict.fromkeys(self.terms + other.terms)))

    def without(self, key: str) -> "Filter":
        return Filter(tuple(term for term in self.terms if term.key != key or term.negated))

    def values(self, key: str | None, *, negated: bool = False) -> list[str]:
        return [term.value for term in self.terms if (term.key, term.negated) == (key, negated)]

    @property
    def about_votes(self) -> bool:
        """It picks cases by how others answered them."""
        return any(
            term.key in ("label", "agrees", "differs") or (term.key == "is" and term.value in _ABOUT_VOTES)
            for term in self.terms
        )

    @property
    def gives_away(self) -> bool:
        """Knowing that a case matches says something about its grade or its other votes."""
        twins = map(Filter.parse, self.values("twin"))
        return self.about_votes or any(t.key == "grade" for t in self.terms) or any(each.gives_away for each in twins)

    @property
    def picks_by_result(self) -> bool:
        """It tells outputs that did well from those that did not."""
        states = (term.value for term in self.terms if term.key == "is")
        by_finding = any(term.key in (None, "code", "severity", "owner", "wrong", "tag", NOTE) for term in self.terms)
        by_finding |= any(term.key in OF_FIELDS and term.value.startswith(("/", ANY)) for term in self.terms)
        by_finding |= any(term.key == WHERE and "output" in term.value for term in self.terms)
        return self.gives_away or by_finding or any(each not in ("cold", "gold", "invalid-request") for each in states)


def slice_key(name: str) -> str:
    """The key that filters by this slice."""
    return (
        SLICE_PREFIX + name if name.lower() in KEYS and name not in ("run", "origin", "code", "tag", "split") else name
    )


def _quote(text: str, key: str | None = None) -> str:
    plain = re.fullmatch(r'[^\s"]+' if key else r'[^\s":-][^\s":]*', text)
    return text if plain else '"' + text.replace('"', '""') + '"'


def _unquote(text: str) -> str:
    if not text.startswith('"'):
        return text
    inner, _, star = text[1:].rpartition('"')
    return inner.replace('""', '"') + star


def moment_of(term: Term) -> float:
    """The time that `since:` or `until:` names, in seconds since 1970."""
    if ago := re.fullmatch(r"(\d{1,6})([hd])", term.value):
        return time.time() - int(ago[1]) * {"h": 3600, "d": 86_400}[ago[2]]
    try:
        return seconds_of(term.value)
    except (ValueError, OverflowError):
        raise FilterError(f'"{term}" names no time. Write 2025-03-31, 2025-03-31T14:00Z, 24h or 7d.') from None
