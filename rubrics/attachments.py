"""How an attachment stands in a record: as {"$file": NAME}, where the name is the digest of its bytes and its kind."""

import base64
import binascii
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

from evaldocket.rubrics.values import MISSING, Json, walk

KEY = "$file"
MAX_BYTES, MAX_PIXELS, MAX_PAGES = 32 * 2**20, 100_000_000, 500
MEDIA_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "webp": "image/webp",
    "gif": "image/gif",
    "tiff": "image/tiff",
    "pdf": "application/pdf",
}
KINDS = "PNG, JPEG, WebP, GIF, TIFF or PDF"
NAME = re.compile(rf"[0-9a-f]{{64}}\.(?:{'|'.join(MEDIA_TYPES)})")
# How those kinds begin in base64. It also finds them inside a longer text, in JSON's escapes, and broken into lines.
ENCODED = re.compile(
    r"(?<![A-Za-z0-9+])(?:iVBORw0KGg|\\?/9j\\?/|UklGR|R0lGOD|SUkqA|TU0AK|JVBERi)(?:[A-Za-z0-9+/=_-]|\\+[/nr]|\r?\n){40,}+"
)
_MAGIC = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpg>\xff\xd8\xff)|(?P<webp>RIFF....WEBP)|(?P<gif>GIF8[79]a)"
    rb"|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<pdf>(?:\xef\xbb\xbf)?\s*%PDF-)",
    re.DOTALL,
)
_DATA_URI = re.compile(r"data:[^,;\s]{0,100}(?:;[^,;]{1,200}){0,4};base64,", re.IGNORECASE)
# Where the providers and tracers keep a part's bytes, by the part's type.
_PARTS = {
    "image_url": (("image_url", "url"), ("image_url",)),
    "input_image": (("image_url",), ("image_url", "url")),
    "file": (("file", "file_data"), ("data",), ("base64",)),
    "input_file": (("file_data",),),
    "image": (("source", "data"), ("image", "url"), ("image", "image", "url"), ("image",), ("data",), ("base64",)),
    "document": (("source", "data"), ("document",)),
    "blob": (("content",),),
    "uri": (("uri",),),
    "image_generation_call": (("result",),),
}
_UNTYPED = (
    ("inline_data", "data"),
    ("inlineData", "data"),
    ("image", "source", "bytes"),
    ("document", "source", "bytes"),
)

Place: TypeAlias = tuple[str | int, ...]


def kind_of(content: bytes) -> str | None:
    found = _MAGIC.match(content[:1024])
    return found.lastgroup if found else None


def name_of(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}.{kind_of(content)}"


def short_name(name: str) -> str:
    """Enough of it to tell a case's files apart on a screen."""
    return name[:8] + name[64:]


def media_type(name: str) -> str:
    return MEDIA_TYPES[name.rpartition(".")[2]]


def path_in(value: Json) -> str | None:
    """What a {"$file": …} says, whether or not it was ever honoured."""
    named = value.get(KEY) if type(value) is dict and len(value) == 1 else None
    return named if type(named) is str else None


def name_in(value: Json) -> str | None:
    """Where it has the form of a stored attachment. Only a record's `attachments` say that it is one."""
    return named if (named := path_in(value)) and NAME.fullmatch(named) else None


def found_in(value: Json) -> Iterator[tuple[Place, str]]:
    return ((place, name) for place, item in walk(value) if (name := name_in(item)))


def encoded_in(value: Json) -> str | None:
    """The base64 of a data URI, or of a provider's part that holds its bytes. A URL or a file's id gives none."""
    if type(value) is str:
        return value[found.end() :] if (found := _DATA_URI.match(value)) else None
    if type(value) is not dict:
        return None
    kind = value.get("type")
    for path in _PARTS.get(kind, ()) if type(kind) is str else _UNTYPED * (len(value) == 1):
        held: Json = value
        for step in path:
            held = held.get(step) if type(held) is dict else None
        if type(held) is str and (text := encoded_in(held) or held) and ENCODED.match(text[:200]):
            return text
    return None


def decoded(text: str) -> bytes | None:
    try:
        bare = "".join(text.split()).rstrip("=")
        return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)
    except (binascii.Error, ValueError):
        return None


def rewritten(value: Json, change: Callable[[Json], Json]) -> Json:
    """A copy in which `change` has replaced some parts. It gives MISSING for a part to be looked into instead."""
    if (new := change(value)) is not MISSING:
        return new
    if type(value) is dict:
        return {key: rewritten(item, change) for key, item in value.items()}
    return [rewritten(item, change) for item in value] if type(value) is list else value


def may_hold_one(text: str) -> bool:
    """Whether a record's text names a file, or has the base64 with which one of the kinds begins."""
    return any(map(text.__contains__, _SIGNS))


_SIGNS = ("$file", "\\u0024", "iVBORw0KGg", "/9j", "UklGR", "R0lGOD", "SUkqA", "TU0AK", "JVBERi")
