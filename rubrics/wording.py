"""Small pieces of messages."""

import difflib
from collections.abc import Iterable, Mapping

from evaldocket.rubrics.values import Json, dumps


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def brief(value: Json, limit: int = 60) -> str:
    """A value as JSON, cut to fit in a message."""
    try:
        return clipped(dumps(value[:limit] if isinstance(value, str | list) else value), limit)
    except (ValueError, RecursionError):
        return "a value too large to show"


def nearest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The known word that this one is most likely a misspelling of."""
    spellings = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word[:100].casefold(), spellings, n=1, cutoff=cutoff)
    return spellings[close[0]] if close else None


def choose_from(word: str, known: Iterable[str]) -> str:
    """What to do about a word that is not among the known ones."""
    names = list(known)
    meant = nearest(word, names)
    return f'did you mean "{meant}"?' if meant else f"use one of {', '.join(names)}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def counted(counts: Mapping[str, int]) -> str:
    """As in "2 votes, 1 note and 3 cached replies". What there is none of is left out."""
    said = [plural(n, noun, _many(noun)) for noun, n in counts.items() if n]
    return " and ".join(filter(None, [", ".join(said[:-1]), *said[-1:]]))


def _many(noun: str) -> str:
    return noun[:-1] + "ies" if noun.endswith("y") else noun + "es" if noun.endswith(("s", "ch")) else noun + "s"


def place_name(path: Iterable[str | int]) -> str:
    """A part of an input in ordinary words, as in "text of item 1 of documents"."""
    return " of ".join([f"item {step + 1}" if isinstance(step, int) else step for step in path][::-1]) or "the input"
