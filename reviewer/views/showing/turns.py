"""Steps as blocks, whether a record lists them or its input is a chat."""

from collections.abc import Iterator

from evaldocket.rubrics.record import PARALLEL
from evaldocket.rubrics.values import Json, as_text, pointer
from evaldocket.views.showing.blocks import CALLS, LONG, Block, Part

_KINDS = {"system": "system", "developer": "system", "user": "user", "human": "user", "tool": "tool"}
_KINDS |= {"function": "tool", "assistant": "assistant", "ai": "assistant", "model": "assistant"}
_RESULTS = ("tool_result", "function_call_output")
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "id")


def step_blocks(steps: list[Json], place: str) -> list[Block]:
    return [_step(step, f"{place}/{n}", n + 1) for n, step in enumerate(steps)]


def _step(step: dict[str, Json], place: str, number: int) -> Block:
    kind, name = step["kind"], as_text(step.get("name") or "")
    call, parts = kind in CALLS, []
    if (asked := step.get("input")) is not None:
        parts.append(Part(asked, f"{place}/input", stays=call and len(as_text(asked)) <= 2 * LONG))
    if (said := step.get("output")) is not None:
        parts.append(Part(said, f"{place}/output", "result" * (call or bool(parts)), prose=not call))
    if error := step.get("error"):
        parts.append(Part(error, f"{place}/error", "error", stays=len(as_text(error)) <= 2 * LONG))
    if rest := {
        key: value for key, value in step.items() if key not in ("kind", "name", "input", "output", "error", PARALLEL)
    }:
        parts.append(Part(rest, ""))
    title = name if kind == "tool" and name else f"{kind} {name}".strip()
    return Block(kind, title, place, parts, number, name * call)


def chat_blocks(asked: Json) -> list[Block]:
    """For an input that is a list of messages, or holds one beside other fields. For any other, none."""
    fields = asked if isinstance(asked, dict) else {}
    key = next((key for key, value in fields.items() if _is_chat(value)), None)
    if key is None and not _is_chat(asked):
        return []
    chat, place = _Chat(), "/input" if key is None else pointer(["input", key])
    for n, message in enumerate(asked if key is None else asked[key]):
        chat.add(message, f"{place}/{n}", "other")
    if rest := {name: value for name, value in fields.items() if name != key}:
        chat.blocks.append(Block("input", "also in the input", "/input", [Part(rest, "/input")]))
    return chat.blocks


def _is_chat(value: Json) -> bool:
    if not isinstance(value, list) or not all(isinstance(m, dict) and ("role" in m or "type" in m) for m in value):
        return False
    return any(as_text(message.get("role")) in _KINDS and "content" in message for message in value)


class _Chat:
    """Every field of a message is shown somewhere, but for the ids that join a call to its result."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self._waiting: dict[str, Block] = {}

    def add(self, item: Json, place: str, kind: str) -> None:
        if _is_result(item):
            self._result(item, place)
        elif call := _call_in(item):
            self._call(item, call, place)
        elif "role" not in item:
            self._open(kind, as_text(item["type"]), place, [Part(item, place)])
        else:
            self._message(item, place)

    def _message(self, message: dict[str, Json], place: str) -> None:
        role, parts, inner = as_text(message["role"]), [], []
        for at, item in _contents(message, place):
            if _is_result(item) or _call_in(item):
                inner.append((item, at))
            else:
                parts.append(Part(_text_in(item), at, prose=True))
        parts += _others(message, "role", "type", "content", "tool_calls", "function_call")
        if parts or not inner:
            self._open(_KINDS.get(role, "other"), role, place, parts)
        for item, at in inner:
            self.add(item, at, "tool")

    def _call(self, item: dict[str, Json], call: dict[str, Json], place: str) -> None:
        key = "arguments" if "arguments" in call else "input"
        asked = Part(call[key], "", stays=len(as_text(call[key])) <= 2 * LONG)
        rest = _others(item | call, "type", "name", "function", key, *_CALL_IDS)
        self._waiting[_call_id(item) or call["name"]] = self._open("tool", call["name"], place, [asked, *rest])

    def _result(self, item: dict[str, Json], place: str) -> None:
        key, name = "output" if "output" in item else "content", as_text(item.get("name") or "")
        block = self._waiting.pop(_call_id(item) or name, None) or self._open("tool", name or "tool", place, [])
        failed = item.get("is_error") is True
        block.parts.append(Part(item.get(key), place, "error" if failed else "result", stays=failed))
        block.parts += _others(item, "role", "type", "name", "is_error", key, *_CALL_IDS)

    def _open(self, kind: str, title: str, place: str, parts: list[Part]) -> Block:
        self.blocks.append(Block(kind, title, place, parts, len(self.blocks) + 1, title * (kind == "tool")))
        return self.blocks[-1]


def _contents(message: dict[str, Json], place: str) -> Iterator[tuple[str, Json]]:
    for key in ("content", "tool_calls", "function_call"):
        if isinstance(value := message.get(key), list):
            yield from ((f"{place}/{key}/{n}", item) for n, item in enumerate(value))
        elif value not in (None, ""):
            yield f"{place}/{key}", value


def _text_in(item: Json) -> Json:
    return item["text"] if isinstance(item, dict) and item.keys() == {"type", "text"} else item


def _is_result(item: Json) -> bool:
    return isinstance(item, dict) and (item.get("role") in ("tool", "function") or item.get("type") in _RESULTS)


def _call_in(item: Json) -> dict[str, Json] | None:
    call = item.get("function", item) if isinstance(item, dict) and "role" not in item else None
    named = isinstance(call, dict) and isinstance(call.get("name"), str) and ("arguments" in call or "input" in call)
    return call if named else None


def _call_id(item: dict[str, Json]) -> str:
    return next((as_text(item[key]) for key in _CALL_IDS if item.get(key)), "")


def _others(item: dict[str, Json], *shown: str) -> list[Part]:
    rest = {key: value for key, value in item.items() if key not in shown and value is not None}
    return [Part(rest, "")] if rest else []
