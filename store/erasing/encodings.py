"""The ways in which a text can hold words that a plain search does not see, such as a URL's `%40` or base64."""

import base64
import html
import quopri
import re
from collections.abc import Callable, Iterator
from urllib.parse import unquote_to_bytes

_DEPTH = 3  # Encodings within encodings, as of a URL that is a parameter of another.
_PERCENTS = re.compile(r"(?:%[0-9a-fA-F]{2})+")
_QUOTED_PRINTABLE = re.compile(r"(?:=[0-9A-F]{2}|=\r?\n)+")
_UNITS = re.compile(r"(?:[\\%]u[0-9a-fA-F]{4})+")
_HEX_BYTES = re.compile(r"(?:\\x[0-9a-fA-F]{2})+")
_SPACES = re.compile(r"\\[nrt]")
_TAG = re.compile(r"</?[A-Za-z][^<>]{0,200}>")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{7,}+(?:\r?\n[A-Za-z0-9+/]{2,}+)*+")
_WORDLIKE = re.compile(r"(?:[A-Z]?[a-z]++[/_-]?)++|[\d/+-]++")
_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


def _decoded(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _percents(text: str) -> str:
    return _PERCENTS.sub(lambda found: _decoded(unquote_to_bytes(found[0])), text)


def _quoted_printable(text: str) -> str:
    return _QUOTED_PRINTABLE.sub(lambda found: _decoded(quopri.decodestring(found[0].encode())), text)


def _escapes(text: str) -> str:
    """Those of JSON, JavaScript and Python, wherever they stand."""
    if "\\" not in text and "%u" not in text:
        return text
    text = _UNITS.sub(lambda found: _hex(found[0]).decode("utf-16-be", "replace"), text)
    return _SPACES.sub(" ", _HEX_BYTES.sub(lambda found: _decoded(_hex(found[0])), text))


def _hex(escaped: str) -> bytes:
    return bytes.fromhex(re.sub(r"[\\%ux]", "", escaped))


def _markup(text: str) -> str:
    return _TAG.sub(" ", text)


def _base64(text: str) -> str:
    """What each run of such letters stands for, where that is text. A run may be one part of a path, or a line."""
    runs = [run for run in _BASE64.findall(text) if not _WORDLIKE.fullmatch(run)]
    found = []
    for run in runs:
        if whole := _from_base64(run):
            found.append(whole)
        elif len(parts := re.split(r"[/_\s-]+", run)) > 1:
            found += filter(None, (_from_base64(part) for part in parts if len(part) > 6))
    return "\n".join(found) or text


def _from_base64(run: str) -> str:
    try:
        text = base64.b64decode(run.translate(_URL_SAFE) + "==").decode()
    except ValueError:
        return ""
    return text if "".join(text.split()).isprintable() else ""


_DECODERS: tuple[Callable[[str], str], ...] = (_percents, html.unescape, _escapes, _quoted_printable, _markup, _base64)


def readings(text: str) -> Iterator[str]:
    """The text, and then each other text that it gives when it is decoded."""
    yield text
    seen, level = {text}, [text]
    for _ in range(_DEPTH):
        level = [each for each in dict.fromkeys(way(one) for one in level for way in _DECODERS) if each not in seen]
        seen.update(level)
        yield from level
