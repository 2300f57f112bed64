"""A model's reply as models write it: an answer among prose, fences, reasoning and quotations."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from evaldocket.rubrics.values import Json, as_text, nested_deeper

_NAMES = "think|thinking|thought|thoughts|reasoning|reflection|analysis|scratchpad"
_TAG = (
    rf"<(?P<slash>/)?(?:\w+:)?(?P<name>{_NAMES})(?: [^<>\n]*)?>|[\[◁](?P<bar>/)?(?P<other>(?-i:THINK)|think(?=▷))[\]▷]"
    r"|(?P<begin><\|channel\|>analysis|<\|begin_of_thought\|>)"
    r"|(?P<end><\|channel\|>final|assistantfinal|<\|end_of_thought\|>)"
)
_MARK = re.compile(
    rf"""{_TAG}|(?P<object>\{{(?=\s*(?:["']|//|\w+\s*:)))"""
    r"""|["']verdict["']\s*:\s*["']?(?P<loose>[\w.-]+)|^[ #*]*(?:final )?verdict[ *]*:[ *]*(?P<line>[\w.-]+)[ *.]*$""",
    re.I | re.M,
)
_TOKEN = re.compile(r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|//.*?$|-?\d[\d.eE+-]*|\w+|\S""", re.S | re.M)
_PYTHON = {"True": "true", "False": "false", "None": "null"}
_WRAPPERS = ("verdict", "result", "answer", "final", "grade", "evaluation", "response", "arguments", "parameters")
_MOST_BROKEN = 200  # Each costs a pass over the rest of the reply.


@dataclass
class _Said:
    """What a reply holds outside its reasoning."""

    text: str = ""
    objects: list[dict[str, Json]] = field(default_factory=list)
    words: list[Json] = field(default_factory=list)  # Verdicts that stand in no readable object.


def without_reasoning(reply: str) -> str:
    return _outside_reasoning(reply, "").text


def answer_in(reply: str, case: Json, meaning: Callable[[dict[str, Json]], str | None]) -> dict[str, Json]:
    """The object that holds a grader's one verdict, with its keys in lower case. Otherwise raises ValueError.

    `meaning` gives the verdict that an object stands for, or None if it is none of the options.
    """
    shown = _words(case)
    said = _outside_reasoning(reply, shown)
    found = [each for each in map(_unwrapped, said.objects) if verdict_of(each) not in (None, "", "...", "…")]
    if not (own := [each for each in found if not _is_quoted(each, shown)]):
        if found:
            raise ValueError("The reply's only verdict is quoted from the case.")
        raise ValueError('The reply has no JSON object with a "verdict".')
    # A bare score beside a verdict is a remark.
    own = [each for each in own if "verdict" in each or "evidence" in each] or own
    rivals = [{"verdict": word} for word in said.words if not _is_quoted({"verdict": word}, shown)]
    written = {meaning({"verdict": verdict_of(each)}) for each in own}
    if len({*map(meaning, own)}) > 1 or {*map(meaning, rivals)} - written - {None, meaning(own[0])}:
        raise ValueError("The reply gives different verdicts.")
    return max(reversed(own), key=lambda each: bool(each.get("evidence")))


def verdict_of(answer: dict[str, Json]) -> Json:
    return answer.get("verdict", answer.get("score"))


def _outside_reasoning(reply: str, shown: str) -> _Said:
    """The reply less its reasoning, which a lone closing tag also ends. A tag inside a JSON string is only text."""
    said, inside, kept, at, broken = _Said(), "", 0, 0, 0
    while mark := _MARK.search(reply, at):
        at = mark.end()
        if mark["object"]:
            try:
                value, at = _object_at(reply, mark.start())
            except (ValueError, RecursionError):
                if (broken := broken + 1) > _MOST_BROKEN:
                    raise ValueError("The reply holds too much broken JSON.") from None
            else:
                said.objects += [] if inside else [value]
        elif word := mark["loose"] or mark["line"]:
            said.words += [] if inside else [word]
        elif not _is_mention(reply, mark, shown):
            name = (mark["name"] or mark["other"] or "channel").lower()
            if not (mark["slash"] or mark["bar"] or mark["end"]):
                said.text += "" if inside else reply[kept : mark.start()]
                inside = inside or name
            elif inside in ("", name) or (inside.startswith("think") and name.startswith("think")):
                said, inside, kept = said if inside else _Said(), "", at
    said.text += "" if inside else reply[kept:]
    return said


def _is_mention(reply: str, tag: re.Match[str], shown: str) -> bool:
    """Whether a tag is being talked about: in quotes, or in mid-sentence, never closed, and also in the case."""
    before, after = reply[tag.start() - 1 : tag.start()], reply[tag.end() : tag.end() + 1]
    if before == after and before in ("`", '"', "'"):
        return True
    name = "" if tag["slash"] else (tag["name"] or "").lower()
    in_sentence = bool(re.search(r"\w $", reply[max(tag.start() - 2, 0) : tag.start()]))
    return bool(name) and in_sentence and f" {name} " in shown and f"</{name}" not in reply[tag.end() :].lower()


def _object_at(text: str, start: int) -> tuple[dict[str, Json], int]:
    """The object that starts here, and its end. It may have comments, trailing commas, and single or no quotes."""
    tokens, depth = list[str](), 0
    for found in _TOKEN.finditer(text, start):
        if (token := found[0]).startswith("//"):
            continue
        if token in ("}", "]") and tokens[-1] == ",":
            tokens.pop()
        elif token == ":" and tokens[-1].isidentifier():
            tokens[-1] = f'"{tokens[-1]}"'
        tokens.append(_string(token) if token[0] in "\"'" and token[1:] else _PYTHON.get(token, token))
        if not (depth := depth + (token == "{") - (token == "}")):
            value = json.loads(" ".join(tokens), strict=False, object_pairs_hook=_folded)
            json.dumps(value, allow_nan=False)
            if not nested_deeper(value):
                return value, found.end()
            break
    raise ValueError("not an object")


def _string(token: str) -> str:
    """A quoted string as JSON. A backslash that starts no escape stands for itself."""
    fixes = {'"': '\\"', "\\'": "'", "\\": "\\\\"}
    inner = re.sub(r"""\\u[0-9a-fA-F]{4}|\\["'\\/bfnrt]|["\\]""", lambda each: fixes.get(each[0], each[0]), token[1:-1])
    return f'"{inner}"'


def _folded(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    folded: dict[str, Json] = {}
    for written, value in pairs:
        if folded.setdefault(key := written.strip().lower(), value) != value and key in ("verdict", "score"):
            raise ValueError(f"{key} is given twice")
    return folded


def _unwrapped(answer: dict[str, Json]) -> dict[str, Json]:
    inner = [answer[key] for key in _WRAPPERS if isinstance(answer.get(key), dict)]
    return _unwrapped(inner[0]) if len(inner) == 1 and isinstance(answer.get("verdict", {}), dict) else answer


def _is_quoted(answer: dict[str, Json], shown: str) -> bool:
    """Whether the case holds each of its fields, whatever their order, spacing and escapes."""
    return all(_words({key: value}) in shown for key, value in answer.items())


def _words(value: Json) -> str:
    """The words of a value's keys and texts, in lower case, each between spaces."""
    text = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda each: chr(int(each[1], 16)), " ".join(_texts(value)))
    words = re.findall(r"\w+", re.sub(r"\\+[bfnrt]", " ", text).casefold())
    return f" {' '.join(words)} "


def _texts(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield key
            yield from _texts(item)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    else:
        yield as_text(value)
