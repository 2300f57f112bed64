"""Strict parsing: a response is exactly one JSON value, or the error says what it is instead and where."""

import math
import re
from dataclasses import dataclass

import jiter

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MAX_INTEGER_DIGITS, MAX_NESTING, Json, nested_deeper, pointer, walk

_SPACE = " \t\r\n"
_FENCE = "```"
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(_STRING + r"|[\[\]{}]|-?\d[\d.eE+-]*")
_NOT_FINITE = re.compile(r"-?(?:NaN|Infinity)\b")
_OPENING = re.compile(r"[{\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_JITER_ERROR = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_TOO_MANY_DIGITS = 10**MAX_INTEGER_DIGITS

_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_TOO_LONG = f"an integer of more than {MAX_INTEGER_DIGITS:,} digits"
_HALF_A_PAIR = "half a surrogate pair, which is not a character"


class ParseError(DocketError):
    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message, offset)
        self.message = message
        self.offset = offset  # In characters. For a response that is cut off, its length.

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Flaw:
    """Why a value that reached us already parsed could not have come from strict parsing."""

    pointer: str
    message: str


def parse_strictly(raw: str) -> Json:
    try:
        encoded = raw.encode()
    except UnicodeEncodeError as error:
        raise ParseError(_HALF_A_PAIR, error.start) from None
    try:
        value = jiter.from_json(encoded, allow_inf_nan=False, catch_duplicate_keys=True)
    except ValueError as error:
        raise _explain(raw, *_locate(str(error), encoded)) from None
    # jiter reads 1e999 as infinity, and allows one level more than we do.
    if not _within_limits(value, MAX_NESTING) and (fault := _first_past_limits(raw)):
        raise fault
    return value


def flaw_in(value: Json) -> Flaw | None:
    if nested_deeper(value):
        return Flaw("", _TOO_DEEP)
    for path, item in walk(value):
        if isinstance(item, float) and not math.isfinite(item):
            return Flaw(pointer(path), f"{'NaN' if math.isnan(item) else 'Infinity'} is not a JSON number")
        if isinstance(item, int) and abs(item) >= _TOO_MANY_DIGITS:
            return Flaw(pointer(path), _TOO_LONG)
        if isinstance(item, str | dict) and _SURROGATE.search(item if isinstance(item, str) else "".join(item)):
            return Flaw(pointer(path), _HALF_A_PAIR)
    return None


def _within_limits(value: Json, levels: int) -> bool:
    kind = type(value)
    if kind is not dict and kind is not list:
        return kind is not float or math.isfinite(value)
    for item in value.values() if kind is dict else value:
        if type(item) is not str and type(item) is not int and not _within_limits(item, levels - 1):
            return False
    return levels > 0


def _first_past_limits(raw: str) -> ParseError | None:
    depth = 0
    for found in _TOKEN.finditer(raw):
        token = found[0]
        if token in "[]{}":
            depth += 1 if token in "[{" else -1
            if depth > MAX_NESTING:
                return ParseError(_TOO_DEEP, found.start())
        elif token[0] != '"' and _overflows(token):
            too_long = token.lstrip("-").isdecimal()
            return ParseError(_TOO_LONG if too_long else "a number so large that it reads as infinity", found.start())
    return None


def _overflows(number: str) -> bool:
    if (digits := number.lstrip("-")).isdecimal():
        return len(digits) > MAX_INTEGER_DIGITS
    try:
        return math.isinf(float(number))
    except ValueError:
        return False


def _locate(complaint: str, encoded: bytes) -> tuple[str, int]:
    """jiter's reason, and its line and column, which count bytes from 1, as the index of a character."""
    found = _JITER_ERROR.fullmatch(complaint)
    if not found:
        return complaint, 0
    line_start = len(encoded) - len(encoded.split(b"\n", int(found[2]) - 1)[-1])
    return found[1], len(encoded[: max(line_start + int(found[3]) - 1, 0)].decode(errors="ignore"))


def _explain(raw: str, reason: str, at: int) -> ParseError:
    start = len(raw) - len(raw.lstrip(_SPACE))
    if start == len(raw):
        return ParseError("the response is empty", 0)
    if raw.startswith(_FENCE, start):
        return ParseError("a code fence around the JSON", start)
    if raw[start] == "\ufeff":
        return ParseError("a byte-order mark before the JSON", start)
    if reason.startswith(("recursion limit", "number out of range")) and (fault := _first_past_limits(raw)):
        return fault
    number_at = at - 1 if raw[at - 1 : at] == "-" else at
    if reason.startswith(("expected value", "invalid number")) and (word := _NOT_FINITE.match(raw, number_at)):
        return ParseError(f"{word[0]} is not a JSON number", number_at)
    if reason.startswith("EOF"):
        return ParseError("the JSON is cut off before its end", len(raw))

    trailing = reason == "trailing characters"
    if raw[start] not in "{[" and (trailing or raw[start] != '"'):
        if _OPENING.search(raw, at):
            fenced = ", and a code fence" if _FENCE in raw else ""
            return ParseError(f"text before the JSON{fenced}", start)
        if not trailing:
            return ParseError("text that is not JSON", start)
    if trailing:
        if raw.startswith(_FENCE, at):
            return ParseError("a code fence after the JSON", at)
        return ParseError("a second payload after the first" if raw[at] in "{[" else "text after the JSON", at)
    if reason.startswith("Detected duplicate key"):
        return _duplicate_key(raw, at)
    if "surrogate" in reason or "end of hex escape" in reason:
        return ParseError(_HALF_A_PAIR, at)
    if reason.startswith("control character"):
        return ParseError("a line break or other control character inside a string, not escaped", at)
    return ParseError(f"malformed JSON: {reason}", at)


def _duplicate_key(raw: str, after_colon: int) -> ParseError:
    *_, key = re.compile(_STRING).finditer(raw, 0, after_colon)
    return ParseError(f"duplicate key {key[0][:80]}", key.start())
