"""One question's view of a case: which blocks stand on which side, and how the question is put."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from evaldocket.review.blocks import CALLS, LONG, Block, Mark, Part, Side
from evaldocket.review.case_text import keyed, spoken
from evaldocket.review.visibility import SIDES, Visibility
from evaldocket.rubrics.checks.findings import Finding
from evaldocket.rubrics.criteria import CANT_TELL, Criterion
from evaldocket.rubrics.record import PARALLEL
from evaldocket.rubrics.values import Json, as_text, pointer
from evaldocket.rubrics.wording import plural
from evaldocket.store.queries.cases import Case, Question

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
    title += ", called together with the one before" * (step.get(PARALLEL) is True)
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


@dataclass
class CaseLayout:
    asked: Side  # The input, and the steps on the way.
    answers: list[Side]  # The output; of a pair, the left one and the right one.


def lay_out(
    case: Case, question: Question, visibility: Visibility, wrong: Mapping[str, str] | None = None
) -> CaseLayout:
    """It holds nothing that `visibility` keeps back. `wrong` gives the step that each reviewer marked."""
    record = case.record
    if visibility.sides:
        answers = [
            _half(case, visibility, title, option) for title, option in zip(SIDES, visibility.sides, strict=True)
        ]
    else:
        answers = [answer_side(case, visibility)]
    shown = CaseLayout(_asked_side(case, visibility), answers)
    marks = [Mark(place, f"first wrong step ({who})") for who, place in (wrong or {}).items()]
    marks += _cited(question) if visibility.judged else []
    marks += [
        Mark(place, finding.property.code)
        for finding in case.findings
        for place in finding.marks
        if (part := place.split("/")[1]) != "output" and visibility.shows(part) and not visibility.sides
    ]
    blocks = [block for side in (shown.asked, *answers) for block in side.blocks]
    for mark in marks:
        # A message that is only a call has no block of its own, and nor has a whole list.
        if not any(block.take(mark) for block in blocks):
            inner = next((block for block in blocks if block.pointer.startswith(mark.pointer + "/")), None)
            if inner and mark.pointer:
                inner.labels.append(mark.label)
            else:
                shown.asked.blocks.append(_remark(f"{mark.label}: {mark.pointer}, which is not here"))
    if hidden := [name for name in visibility.hidden if getattr(record, name) not in (None, [])]:
        shown.asked.blocks.append(_remark(f"This question is judged without the {' and '.join(hidden)}."))
    return shown


def answer_side(case: Case, visibility: Visibility) -> Side:
    record, blocks = case.record, []
    if visibility.shows("output"):
        blocks.append(_output(record.output, "/output", case.findings))
    if visibility.shows("contexts"):
        blocks += _passages(record.contexts, "/contexts")
    blocks += _named("repaired", "repaired", "/repaired", case.repaired if visibility.shows("output") else None)
    blocks += _named("gold", "gold", "/gold", record.gold if visibility.shows("gold") else None)
    blocks += _named("hidden", "hidden until the vote", "/hidden", (visibility.revealed and record.hidden) or None)
    return Side("Output", blocks, record.output if visibility.shows("output") else "")


def marks_of(finding: Finding) -> list[Mark]:
    rule = finding.property
    places = (finding.pointer,) if finding.pointer or not rule.reads else rule.reads
    if items := finding.marks_in_output():  # They stand for the list that holds them.
        places = (*items, *(each for each in places if not any(f"{item}/".startswith(f"{each}/") for item in items)))
    gold = f" {finding.message.partition(chr(10))[0]}" if rule.layer == "gold" else ""
    return [Mark(place, rule.code + gold, finding.offset) for place in places]


def _asked_side(case: Case, visibility: Visibility) -> Side:
    record = case.record
    steps = (
        step_blocks(record.steps, "/steps") if visibility.shows("steps") and _shared(case, visibility, "steps") else []
    )
    blocks = []
    if visibility.shows("input"):
        told = any(step.role == "user" for step in steps)
        whole = Block(
            "input", "input" * bool(steps), "/input", [Part(record.input, "/input", prose=True)], repeats=told
        )
        blocks = [whole] if steps else chat_blocks(record.input) or [whole]
        if case.earlier:
            whole.title = f"input, after {plural(len(case.earlier), 'earlier turn')}"
            blocks[:0] = _earlier_turns(case)
    blocks += steps
    if visibility.sides:
        if visibility.shows("contexts") and _shared(case, visibility, "contexts"):
            blocks += _passages(record.contexts, "/contexts")
        blocks += [block for block in answer_side(case, visibility).blocks if block.role in ("gold", "hidden")]
    if visibility.whole:
        blocks += _named("logged", "also logged", "", record.extras or None)
        blocks += _named("logged", "provenance", "/provenance", record.provenance)
        facts = {"run": case.run, "family": record.family, "time": record.time, "latency_ms": record.latency_ms}
        facts |= {name: value for name, value in case.slices.items() if name not in record.extras | record.hidden}
        blocks.append(_remark("  ".join(f"{k}:{v}" for k, v in facts.items() if v not in (None, "unknown"))))
    attempt = f" attempt {record.attempt}" if record.attempt != 1 else ""
    invalid = "" if record.intended_valid else " (invalid on purpose)"
    title = f"Input · {record.id}{attempt}{invalid}{' · holdout' * case.sealed}"
    asked = record.input if visibility.shows("input") else ""
    return Side(title, blocks, {"input": asked, "steps": record.steps} if steps else asked)


def _earlier_turns(case: Case) -> Iterator[Block]:
    """They are other outputs, so no pointer of this one leads to them."""
    for n, turn in enumerate(case.earlier, 1):
        for role, said in (("user", turn.input), ("assistant", turn.output)):
            yield Block(role, f"{role}, in earlier turn {n}", "", [Part(said, "", prose=True)])


def _shared(case: Case, visibility: Visibility, name: str) -> bool:
    """Steps and passages belong to both outputs of a pair, unless the second has its own."""
    return not visibility.sides or name not in (case.record.versus or {})


def _half(case: Case, visibility: Visibility, title: str, option: str) -> Side:
    record, first = case.record, option == "a"
    own = {"output": record.output, "steps": record.steps, "contexts": record.contexts} if first else record.versus
    own, place = own or {}, "" if first else "/versus"
    blocks = [_output(own.get("output"), f"{place}/output", case.findings if first else [])]
    if visibility.shows("contexts") and not _shared(case, visibility, "contexts") and isinstance(own["contexts"], list):
        blocks += _passages(own["contexts"], f"{place}/contexts")
    if visibility.shows("steps") and not _shared(case, visibility, "steps"):
        blocks += _named("other", "steps", f"{place}/steps", own["steps"] or None)
    if visibility.revealed and not first:
        blocks += _named("logged", "also logged", "", {k: v for k, v in own.items() if k != "output"} or None)
    return Side(title, blocks, own.get("output"))


def _output(value: Json, place: str, findings: list[Finding]) -> Block:
    marks = tuple(mark for finding in findings for mark in marks_of(finding))
    # A fence or a stray sign may be the very fault, so an output that was to be JSON is never formatted.
    prose = not any(finding.offset is not None or finding.property.layer == "parse" for finding in findings)
    return Block("output", "", place, [Part(value, place, prose=prose, marks=marks)])


def _passages(contexts: list[Json], place: str) -> Iterator[Block]:
    for n, passage in enumerate(contexts):
        title, part = f"[{n + 1}]", Part(passage, f"{place}/{n}")
        if isinstance(passage, dict) and "text" in passage:
            part = Part(passage["text"], f"{place}/{n}/text")
            facts = {name: as_text(value) for name, value in passage.items() if name != "text"}
            title = " ".join([title, *(text if name == "id" else f"· {name} {text}" for name, text in facts.items())])
        yield Block("passage", title, f"{place}/{n}", [part])


def _named(role: str, title: str, place: str, value: Json) -> list[Block]:
    return [] if value is None else [Block(role, title, place, [Part(value, place)])]


def _remark(text: str) -> Block:
    return Block("remark", "", "", [Part(text, "")])


def _cited(question: Question) -> list[Mark]:
    return [
        Mark(place, f"cited by {grade.grader}")
        for grade in question.grades
        if isinstance(cited := grade.extras.get("evidence"), list)
        for place in cited
        if isinstance(place, str) and place.startswith("/")
    ]


def options_of(criterion: Criterion, sides: Sequence[str]) -> Sequence[str]:
    """In the order of their keys. A number has none where it must be typed."""
    if sides:
        return (*sides, "tie")
    if criterion.kind != "number":
        return criterion.options
    low, high = criterion.range or (0, 0)
    # From 0 to 1, the answers that matter lie between the whole numbers.
    if low >= 0 and low + 1 < high <= 9 and low == int(low) and high == int(high):
        return [str(n) for n in range(int(low), int(high) + 1)]
    return ()


def is_typed(criterion: Criterion) -> bool:
    return criterion.kind == "number" and not options_of(criterion, ())


def offered(criterion: Criterion, sides: Sequence[str], digits: Sequence[str], unsure: str) -> dict[str, str]:
    """By key. "Can't tell" has the key `unsure` where 0 could be meant as a number."""
    found = keyed(options_of(criterion, sides), digits)
    if criterion.kind == "number":
        found = {key: option for key, option in found.items() if option != CANT_TELL}
    return found if CANT_TELL in found.values() else found | {unsure: CANT_TELL}


def called(verdict: str, criterion: Criterion, sides: Sequence[str]) -> str:
    if verdict in sides:
        return SIDES[sides.index(verdict)]
    if criterion.kind == "multi" and verdict.startswith("["):
        return ", ".join(json.loads(verdict)) or "none"
    return spoken(verdict)
