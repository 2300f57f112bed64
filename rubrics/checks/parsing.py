"""Strict parsing: a response is exactly one JSON value, or the error says what it is instead and where."""

import json
import math
import re
from dataclasses import dataclass

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MAX_INTEGER_DIGITS, MAX_NESTING, Json, nested_deeper, pointer, walk

_SPACE = " \t\r\n"
_FENCE = "```"
_TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<key>[ \t\r\n]*:)?|".*|[\[\]{}]|NaN|-?Infinity'
    r"|-?[0-9]+(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?",
    re.DOTALL,
)
_OPENING = re.compile(r"[{\[]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE = re.compile(r"\\ud[89ab]..\\ud[c-f]..|(?P<half>\\ud[89a-f]..)|\\.", re.IGNORECASE)
# What is left of a value, a number or an escape that the end of the text cut short.
_CUT_VALUE = re.compile(r"(?:-|t|tr|tru|f|fa|fal|fals|n|nu|nul)\Z")
_CUT_NUMBER = re.compile(r"(?<=[0-9])(?:\.|[eE][+-]?)\Z")
_CUT_ESCAPE = re.compile(r"u[0-9a-fA-F]{0,4}\Z")
_BAD_NUMBER = re.compile(r"(?<=[0-9])[0-9.eE]")
_TOO_MANY_DIGITS = 10**MAX_INTEGER_DIGITS

_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"
_TOO_LONG = f"an integer of more than {MAX_INTEGER_DIGITS:,} digits"
_HALF_A_PAIR = "half a surrogate pair, which is not a character"
_MALFORMED = {  # By how the parser's own message starts.
    "Expecting property name": "key must be a string",
    "Expecting ':'": "expected `:`",
    "Expecting ','": "expected `,` or a closing bracket",
    "Invalid \\": "invalid escape",
}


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
    if not raw.isascii() and (half := _SURROGATE.search(raw)):
        raise ParseError(_HALF_A_PAIR, half.start())
    try:
        value = _STRICT.decode(raw)
    except json.JSONDecodeError as error:
        raise _first_fault(raw[: error.pos]) or _explain(raw, error.msg, error.pos) from None
    except (ValueError, RecursionError):  # Neither says where.
        raise _first_fault(raw) or ParseError(_TOO_DEEP, 0) from None
    too_deep = len(raw) > 2 * MAX_NESTING and raw.count("[") + raw.count("{") > MAX_NESTING and nested_deeper(value)
    if (too_deep or _ESCAPED_SURROGATE.search(raw)) and (fault := _first_fault(raw)):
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


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(number)
    return value


def _integer(digits: str) -> int:
    if len(digits.lstrip("-")) > MAX_INTEGER_DIGITS:
        raise ValueError(_TOO_LONG)
    return int(digits)


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("duplicate key")
    return value


_STRICT = json.JSONDecoder(parse_float=_finite, parse_constant=_finite, parse_int=_integer, object_pairs_hook=_object)


def _first_fault(raw: str) -> ParseError | None:
    """The first thing that Python's grammar allows and strict parsing does not. The text is well formed up to there."""
    keys: list[set[str]] = []  # Of each open object or list.
    for found in _TOKEN.finditer(raw):
        token, at = found["string"] or found[0], found.start()
        if found["string"]:
            if half := next((each for each in _ESCAPE.finditer(token) if each["half"]), None):
                return ParseError(_HALF_A_PAIR, at + half.end())
            if found["key"]:
                if (key := json.loads(token)) in keys[-1]:
                    return ParseError(f"duplicate key {token[:80]}", at)
                keys[-1].add(key)
        elif token in "[{":
            keys.append(set())
            if len(keys) > MAX_NESTING:
                return ParseError(_TOO_DEEP, at)
        elif token in "]}":
            keys.pop()
        elif token[0] != '"' and (fault := _number_fault(token)):
            return ParseError(fault, at)
    return None


def _number_fault(number: str) -> str | None:
    if (digits := number.lstrip("-")).isalpha():
        return f"{number} is not a JSON number"
    if digits.isdecimal():
        return _TOO_LONG if len(digits) > MAX_INTEGER_DIGITS else None
    return "a number so large that it reads as infinity" if math.isinf(float(number)) else None


def _explain(raw: str, reason: str, at: int) -> ParseError:
    start = len(raw) - len(raw.lstrip(_SPACE))
    if start == len(raw):
        return ParseError("the response is empty", 0)
    if raw.startswith(_FENCE, start):
        return ParseError("a code fence around the JSON", start)
    if raw[start] == "\ufeff":
        return ParseError("a byte-order mark before the JSON", start)
    cut = _CUT_VALUE if reason == "Expecting value" else _CUT_ESCAPE if "uXXXX" in reason else _CUT_NUMBER
    if at == len(raw) or reason.startswith("Unterminated") or cut.match(raw, at):
        return ParseError("the JSON is cut off before its end", len(raw))

    bad_number = reason.startswith(("Extra data", "Expecting ','")) and _BAD_NUMBER.match(raw, at)
    trailing = reason == "Extra data" and not bad_number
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
    if reason.startswith("Invalid control"):
        return ParseError("a line break or other control character inside a string, not escaped", at)
    if "trailing comma" in reason:  # Python 3.13 points at the comma, and earlier versions at what follows it.
        at = len(raw) - len(raw[at + 1 :].lstrip(_SPACE))
    if raw[at] in "]}" and raw[:at].rstrip(_SPACE).endswith(","):
        return ParseError("malformed JSON: trailing comma", at)
    said = next((ours for theirs, ours in _MALFORMED.items() if reason.startswith(theirs)), "expected value")
    return ParseError(f"malformed JSON: {'invalid number' if bad_number else said}", at)
