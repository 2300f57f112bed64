"""The ways to make a JSON value smaller, largest first. A list of chat messages stays a conversation."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias

from evaldocket.rubrics.attachments import name_in
from evaldocket.rubrics.checks.outline import Outline
from evaldocket.rubrics.values import MISSING, Json, as_text, at, canonical, dumps, replaced, walk
from evaldocket.rubrics.wording import brief, place_name
from evaldocket.shrink.conditions import edge

# Their values say what a message is, or join a call to its result. They are never cut, nor the others' keys.
FIXED = ("role", "type", "id", "name", "tool_call_id", "tool_use_id", "call_id", "arguments")
KEPT = (*FIXED, "content", "text", "tool_calls", "function", "input", "output")
_OTHER_SPEAKER = {"user": "assistant", "assistant": "user", "system": "user", "developer": "user"}


def is_chat(value: Json) -> bool:
    messages = isinstance(value, list) and all(
        isinstance(each, dict) and ("role" in each or "type" in each) for each in value
    )
    return messages and any("role" in each for each in value)


def inside_chat(value: Json, path: Iterable[str | int]) -> bool:
    """A tool's own input is data again, whatever its keys are called."""
    steps = list(path)
    return any(is_chat(at(value, steps[:n])) and "input" not in steps[n:-1] for n in range(len(steps)))


def other_speaker(message: Json) -> str | None:
    return None if any(_call_ids(message)) else _OTHER_SPEAKER.get(as_text(message["role"]))


def turns(chat: list[Json]) -> list[list[Json]]:
    """The messages in runs that can only go together: a call stays with its result."""
    found: list[list[Json]] = []
    waiting: set[str] = set()
    for message in chat:
        if not waiting:
            found.append([])
        found[-1].append(message)
        calls, results = _call_ids(message)
        waiting = (waiting | (calls & _call_ids(chat)[1])) - results
    return found


def loose_ends(value: Json) -> set[str]:
    """Calls without a result, and results without a call."""
    return {
        each
        for _, node in walk(value)
        if is_chat(node)
        for calls, results in [_call_ids(node)]
        for each in calls ^ results
    }


def _call_ids(value: Json) -> tuple[set[str], set[str]]:
    calls, results = set(), set()
    for node in (each for _, each in walk(value) if isinstance(each, dict)):
        kind = node.get("type")
        if kind in ("tool_use", "function_call") or ("function" in node and "id" in node):
            calls.add(as_text(node.get("call_id") or node.get("id")))
        elif answered := node.get("tool_call_id") or node.get("tool_use_id") or node.get("call_id"):
            results.add(as_text(answered))
    return calls, results


# The ways to make a JSON value smaller, largest first. They work on the value, so a logged case shrinks like any.

Path: TypeAlias = tuple[str | int, ...]

_SENTENCES = re.compile(r".+?(?:[.!?]+\s+|[。！？\n]+\s*|\Z)", re.S)
_WORDS = re.compile(r"\s*\S+\s*")
_LONG_WORD = re.compile(r"\S{21,}")
BOUNDARY_TRIES = 80  # For all of a value's numbers. Two coupled amounts would otherwise take a thousand.
_ID_LENGTH = 64  # Longer text that occurs twice is not a reference.


class Subject(Protocol):
    """The value being shrunk."""

    @property
    def value(self) -> Json: ...

    def allows(self, candidate: Json) -> bool:
        """Whether it is inside the domain. This costs no call."""

    def attempt(self, candidate: Json, cut: str) -> bool:
        """Try a candidate. If it still fails, it becomes `value`."""


class Cutter:
    """Proposes smaller versions of a JSON value."""

    def __init__(self, subject: Subject, input_schema: Json) -> None:
        self._subject = subject
        self._outline = Outline(input_schema)

    def round(self) -> None:
        """Visit each part once: the parts that hold others, largest first, and then those that can only be simpler."""
        for step in (self._cut_down, self._simplify):
            waiting: list[Path] = [()]
            while waiting:
                waiting.sort(key=self._size)
                if self._is_fixed(path := waiting.pop()):
                    continue
                step(path)
                if isinstance(node := self._at(path), dict | list) and not name_in(node):
                    waiting += [(*path, key) for key in (node if isinstance(node, dict) else range(len(node)))]

    def sharpen(self, original: Json) -> None:
        """Take each number that is left down to the exact value at which the failure begins."""
        tries = iter(range(BOUNDARY_TRIES))
        for path, node in list(walk(self._subject.value)):
            if type(node) in (int, float) and math.isfinite(node) and not (self._choices(path) or self._is_fixed(path)):

                def fails(new: float, path: Path = path) -> bool:
                    return next(tries, None) is not None and self._set(path, new)

                node = self._at(path)  # It may have changed along with another.
                rungs = [rung for rung in self._simpler(path, node) if rung is not None]
                fractional = type(at(original, path)) is float or any(
                    s.get("type") == "number" for s in self._outline.at(path)
                )
                if rungs:
                    whole = edge(math.ceil(abs(node)) * (-1 if node < 0 else 1), int(rungs[-1]), 1, fails)
                    if fractional:
                        edge(whole, whole - math.copysign(1, whole), 0.01, fails)

    def _is_fixed(self, path: Path) -> bool:
        return bool(path) and path[-1] in FIXED and inside_chat(self._subject.value, path)

    def _at(self, path: Path) -> Json:
        return at(self._subject.value, path)

    def _size(self, path: Path) -> int:
        return 0 if (node := self._at(path)) is MISSING else len(dumps(node))

    def _put(self, path: Path, new: Json, cut: str) -> bool:
        return self._at(path) is not MISSING and self._subject.attempt(replaced(self._subject.value, path, new), cut)

    def _cut_down(self, path: Path) -> None:
        node = self._at(path)
        if name_in(node):  # An attachment stays whole, unless what holds it drops it.
            return
        if isinstance(node, dict):
            self._drop_keys(path, node)
        elif is_chat(node):
            self._drop_turns(path, node)
        elif isinstance(node, list):
            self._drop_items(path, node)
        elif isinstance(node, str) and not self._choices(path):
            self._drop_text(path, node)

    def _drop_keys(self, path: Path, node: dict[str, Json]) -> None:
        def without(keys: Sequence[str]) -> Json:
            now = self._at(path)
            return {key: item for key, item in now.items() if key not in keys} if isinstance(now, dict) else now

        def drop(kept: list[str], gone: list[str]) -> bool:
            return self._put(path, without(gone), f"Removed {_some(gone)} from {place_name(path)}")

        # Halving wastes nothing on required keys if they are left out from the start.
        kept = KEPT if inside_chat(self._subject.value, (*path, "")) else ()
        optional = [
            key
            for key in node
            if key not in kept and self._subject.allows(replaced(self._subject.value, path, without([key])))
        ]
        _halve(sorted(optional, key=lambda key: -len(dumps(node[key]))), drop)

    def _drop_turns(self, path: Path, chat: list[Json]) -> None:
        def drop(kept: list[Json], gone: list[Json]) -> bool:
            cut = f"Removed {_share(gone, kept, 'turn')} from {place_name(path)}"
            return bool(kept) and self._put(path, [message for turn in kept for message in turn], cut)

        _halve(turns(chat), drop)

    def _drop_items(self, path: Path, node: list[Json]) -> None:
        def drop(kept: list[Json], gone: list[Json]) -> bool:
            if self._at(path) is MISSING:
                return False
            plain = replaced(self._subject.value, path, kept)
            cut = f"Removed {_share(gone, kept, 'item')} from {place_name(path)}"
            # Ids that now have nothing to name go too, first, since that is the larger cut.
            orphans = _ids(gone) - _ids(kept)
            linked = _without_mentions(plain, orphans, path)
            if linked != plain and self._subject.attempt(linked, f"{cut}, and what refers to them"):
                return True
            return self._subject.attempt(plain, cut)

        _halve(list(node), drop)

    def _drop_text(self, path: Path, text: str) -> None:
        if is_shared(self._subject.value, text) and self._subject.attempt(
            swapped(self._subject.value, text, ""), f"Emptied every {brief(text)}"
        ):
            return
        for pattern, noun in ((_SENTENCES, "sentence"), (_WORDS, "word")):
            self._drop_parts(path, "", pattern.findall(self._text(path)) or list(self._text(path)), "", noun)
        if (text := self._text(path)) != text.strip():
            self._put(path, text.strip(), f"Removed the spaces around {place_name(path)}")
        for word in reversed(list(_LONG_WORD.finditer(self._text(path)))):
            text = self._text(path)
            self._drop_parts(path, text[: word.start()], list(word[0]), text[word.end() :], "character")

    def _drop_parts(self, path: Path, before: str, parts: list[str], after: str, noun: str) -> None:
        def drop(kept: list[str], gone: list[str]) -> bool:
            what = f"the {noun} {brief(gone[0].strip())}" if len(gone) == 1 else f"{len(gone)} {noun}s"
            return self._put(
                path, before + "".join(kept).rstrip(" ") + after, f"Removed {what} from {place_name(path)}"
            )

        _halve(parts, drop)

    def _text(self, path: Path) -> str:
        return node if isinstance(node := self._at(path), str) else ""

    def _simplify(self, path: Path) -> None:
        node = self._at(path)
        if node is MISSING:
            return
        any(self._set(path, simpler) for simpler in self._simpler(path, node))

    def _set(self, path: Path, new: Json) -> bool:
        value, node = self._subject.value, self._at(path)
        if is_shared(value, node) and self._subject.attempt(
            swapped(value, node, new), f"Changed every {brief(node)} to {dumps(new)}"
        ):
            return True
        return self._put(path, new, f"Changed {place_name(path)} from {brief(node, 20)} to {brief(new)}")

    def _simpler(self, path: Path, node: Json) -> Iterator[Json]:
        schemas = self._outline.at(path)
        if node is not None and any("null" in schema.get("type", ()) for schema in schemas):
            yield None
        if choices := self._choices(path):
            if canonical(choices[0]) != canonical(node):
                yield choices[0]
        elif node is True:
            yield False
        elif type(node) in (int, float):
            lowest = max([0, *(schema["minimum"] for schema in schemas if "minimum" in schema)])
            # Powers of ten for now. The exact boundary comes last, when there is little else left to cut.
            ladder = [lowest, *(10**power for power in range(20) if 10**power > lowest)]
            yield from (-step if node < 0 else step for step in ladder if step < abs(node) or math.isnan(node))

    def _choices(self, path: Path) -> list[Json]:
        return next((schema["enum"] for schema in self._outline.at(path) if "enum" in schema), [])


def is_shared(value: Json, node: Json) -> bool:
    return _could_be_id(node) and Counter(item for _, item in walk(value) if _could_be_id(item))[node] > 1


def _halve(parts: list[Json], drop: Callable[[list[Json], list[Json]], bool]) -> None:
    """Drop all the parts; where that fails, each half, and so on down to single ones."""

    def within(start: int, count: int) -> int:
        if drop(parts[:start] + parts[start + count :], parts[start : start + count]):
            del parts[start : start + count]
            return 0
        if count == 1:
            return 1
        left = within(start, count // 2)
        return left + within(start + left, count - count // 2)

    if parts:
        within(0, len(parts))


def _could_be_id(value: Json) -> bool:
    return 0 < len(value) <= _ID_LENGTH if isinstance(value, str) else type(value) is int and abs(value) > 1


def _ids(items: list[Json]) -> set[Json]:
    return {value for item in items for _, value in walk(item) if _could_be_id(value)}


def _without_mentions(value: Json, ids: set[Json], spared: Path, path: Path = ()) -> Json:
    """The value without the list items that are one of these ids, or hold one as a field."""

    def mentions(item: Json) -> bool:
        return any(_could_be_id(each) and each in ids for each in (item.values() if isinstance(item, dict) else [item]))

    if path == spared or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        return {key: _without_mentions(item, ids, spared, (*path, key)) for key, item in value.items()}
    above = spared[: len(path)] == path  # Dropping from this list would move the one being cut.
    return [
        _without_mentions(item, ids, spared, (*path, n)) for n, item in enumerate(value) if above or not mentions(item)
    ]


def swapped(value: Json, old: Json, new: Json) -> Json:
    for path, item in list(walk(value)):
        if type(item) is type(old) and item == old:
            value = replaced(value, path, new)
    return value


def _share(gone: list[Json], kept: list[Json], noun: str) -> str:
    if kept:
        return f"{len(gone)} of {len(gone) + len(kept)} {noun}s"
    return f"all {len(gone)} {noun}s" if gone[1:] else f"the only {noun}"


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more fields"
