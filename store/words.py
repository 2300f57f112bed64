"""What counts as a word, in a search and in a purge."""

import json
import re
import unicodedata

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.values import Json, as_text, dumps, walk

BREAK = "¶"  # Stands between words that no phrase runs across. No text yields it.

# Scripts written without spaces are taken a character at a time, and searched as phrases.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003134f"
_PAUSE = f"(?<=[{_UNSPACED}]) ++\0[ \0]*+(?=[{_UNSPACED}])"  # Slow to compile, so that waits until it is used.
# Marks that writers often leave off: Latin, Greek and Cyrillic accents, and Hebrew and Arabic points.
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u064b-\u065f\u0670]")
_UNSEEN = re.compile("[\u00ad\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]")
_ASCII_WORDS = bytes(ord(chr(code).lower()) if chr(code).isalnum() else 32 for code in range(128)).ljust(256)
_OPENS_JSON = re.compile(r'[{\[]\s*"|\A\s*\[|\A\s*(?="(?:[^"\\]++|\\.)*+"\s*\Z)')
_LITERAL = re.compile(r'("(?:[^"\\]++|\\.)*+)("?)', re.DOTALL)


class _Spacing(dict[int, str]):
    """A table for `str.translate` that fills as characters are met. Punctuation becomes NUL."""

    def __missing__(self, code: int) -> str:
        if unicodedata.category(character := chr(code))[0] in "LNM":
            self[code] = f" {character} " if re.match(f"[{_UNSPACED}]", character) else character
        else:
            self[code] = " " if character.isspace() or character == "\u200b" else "\0"
        return self[code]


class _Symbols(dict[int, str]):
    """Symbols go before letters are decomposed, or ™ would become two letters of the word before it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = "" if _UNSEEN.match(character) else "." if unicodedata.category(character)[0] == "S" else character
        return self[code]


_SPACING, _SYMBOLS = _Spacing(), _Symbols()


def words(text: str, *, accents: bool = False) -> str:
    """Lower-case words between spaces, without accents unless they are asked for."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).decode()
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text.translate(_SYMBOLS)).casefold())
    spaced = unicodedata.normalize("NFC", plain if accents else _ACCENT.sub("", plain)).translate(_SPACING)
    return re.sub(_PAUSE, f" {BREAK} ", spaced).replace("\0", " ")


def readable(value: Json) -> str:
    """A value as a person reads it, with its keys. JSON's escapes are undone, and a real backslash is kept."""
    if isinstance(value, str):
        return _unescaped(value)
    if "\\" not in (written := dumps(value)):
        return written
    parts = []
    for path, item in walk(value):
        parts += [key for key in path[-1:] if isinstance(key, str)]
        if not isinstance(item, dict | list):
            parts.append(_unescaped(item) if isinstance(item, str) else dumps(item))
    return " ".join(parts)


def _unescaped(text: str) -> str:
    """A response is often JSON in a text, perhaps in a fence or cut short."""
    if "\\" not in text or not (opening := _OPENS_JSON.search(text)):
        return text
    return text[: opening.start()] + _LITERAL.sub(_read, text[opening.start() :])


def _read(literal: re.Match[str]) -> str:
    if "\\" not in literal[0]:
        return literal[0]
    try:
        return f'"{_unescaped(as_text(json.loads(literal[1] + chr(34), strict=False)))}"'
    except ValueError:
        return literal[0]


class Phrase:
    """Words in a row. With a final *, the last may be a word's beginning."""

    def __init__(self, written: str, *, accents: bool = False) -> None:
        """With `accents`, those that the phrase has must be in the text too."""
        self.written, self.star = written, written.endswith("*")
        self.words = words(written).split()
        self._accents = accents and words(written, accents=True).split() != self.words
        self.sought = " " + " ".join(words(written, accents=self._accents).split()) + " " * (not self.star)

    def is_in(self, text: str) -> bool:
        return self.sought in spaced(words(text, accents=self._accents))


def spaced(listed: str) -> str:
    """One space before and after each word."""
    return f" {' '.join(listed.split())} "


def words_of(record: Record) -> str:
    said = [record.id or "", record.input, record.output]
    if record.steps or record.contexts or record.versus:
        said += [step[key] for step in record.steps for key in ("name", "input", "output", "error") if step.get(key)]
        said += [each if isinstance(each, str) else each["text"] for each in record.contexts]
        said += [record.versus["output"]] if record.versus else []
    return f" {BREAK} ".join([words(readable(each)) for each in said])
