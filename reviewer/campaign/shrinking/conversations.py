"""What keeps a list of chat messages a conversation while it is cut, in OpenAI's shapes and in Anthropic's."""

from collections.abc import Iterable

from evaldocket.rubrics.values import Json, as_text, at, walk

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
    return None if any(_ids(message)) else _OTHER_SPEAKER.get(as_text(message["role"]))


def turns(chat: list[Json]) -> list[list[Json]]:
    """The messages in runs that can only go together: a call stays with its result."""
    found: list[list[Json]] = []
    waiting: set[str] = set()
    for message in chat:
        if not waiting:
            found.append([])
        found[-1].append(message)
        calls, results = _ids(message)
        waiting = (waiting | (calls & _ids(chat)[1])) - results
    return found


def loose_ends(value: Json) -> set[str]:
    """Calls without a result, and results without a call."""
    return {
        each for _, node in walk(value) if is_chat(node) for calls, results in [_ids(node)] for each in calls ^ results
    }


def _ids(value: Json) -> tuple[set[str], set[str]]:
    calls, results = set(), set()
    for node in (each for _, each in walk(value) if isinstance(each, dict)):
        kind = node.get("type")
        if kind in ("tool_use", "function_call") or ("function" in node and "id" in node):
            calls.add(as_text(node.get("call_id") or node.get("id")))
        elif answered := node.get("tool_call_id") or node.get("tool_use_id") or node.get("call_id"):
            results.add(as_text(answered))
    return calls, results
