"""A conversation as a record's steps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from evaldocket.formats import wire
from evaldocket.formats.wire.messages import (
    CALL,
    MEDIA,
    REASONING,
    RESULT,
    UNKNOWN,
    Message,
    Part,
    Reply,
    attached_to,
    decoded,
    first_of,
    joined,
    mark_of,
    with_marks,
)
from evaldocket.rubrics.record import PARALLEL
from evaldocket.rubrics.values import Json, as_text, canonical

Step: TypeAlias = dict[str, Json]

_GIVERS = ("system", "user")
_NO_ROLE = "Messages with an unknown role, which were kept as other steps"
_NO_TYPE = "Parts of a message whose type is not known, which were kept as other steps, from line {line} on"
_NOT_KEPT = "Sounds, links and other parts that were left out, each with a mark such as [audio DIGEST] in its place"
FILES = "files"
OTHER_CHOICES = "Choices after a response's first, which were left out"


def passages(documents: Json) -> list[Json]:
    """Retrieved documents as contexts. One whose text cannot be found is shown whole."""
    if isinstance(documents, dict):
        documents = first_of(documents, "documents", "output", "results") or documents
    return [_passage(each) for each in (documents if isinstance(documents, list) else [documents]) if each is not None]


def _passage(document: Json) -> Json:
    text = first_of(document, "text", "page_content", "content") if isinstance(document, dict) else None
    if not isinstance(text, str):
        return as_text(document)
    metadata = decoded(document.get("metadata"))
    facts = (metadata if isinstance(metadata, dict) else {}) | {k: v for k, v in document.items() if v is not None}
    # A passage's file is where its text came from, and that text is here.
    text = with_marks(text, [each for each in attached_to(document) if not each.startswith(("[file", "[pdf"))])
    known = {"id": first_of(facts, "id", "doc_uri", "source"), "text": text, "score": facts.get("score")}
    return {key: value for key, value in known.items() if value is not None}


class Transcript:
    """Steps in order. A tool's call and its result are one step, and keep no id, which would differ on every run."""

    def __init__(self, messages: Iterable[Json] = ()) -> None:
        self.steps: list[Step] = []
        self.remarks: list[str] = []
        self.reply: Reply | None = None  # The assistant's last turn.
        self.goes_on = False  # A user's words or a tool's result came after that turn.
        self._waiting: list[tuple[Json, Step]] = []  # Calls with no result yet, and their ids.
        self._ids: dict[int, Json] = {}  # Of every call, by its step's identity.
        self._together = False  # The next call was asked for with the last one.
        self._in_items = False  # The last message was one of a turn's several items.
        self._marks: list[str] = []  # Of what was given to the model, and is not text.
        self._files: dict[str, Sequence[str]] = {}  # By their marks, those among them whose bytes are here.
        self.extend(messages)

    def said(self, kind: str) -> list[Json]:
        return [step["output"] for step in self.steps if step["kind"] == kind and "output" in step]

    def question(self, otherwise: Json = None) -> Json:
        """The user's first words, with every image and PDF that was given, and a mark for each other part."""
        first = next(iter(self.said("user")), "" if self._marks else otherwise)
        asked = with_marks(first, [each for each in dict.fromkeys(self._marks) if each not in as_text(first)])
        if not (self._files and isinstance(asked, str)):
            return asked
        text = "\n".join(line for line in asked.split("\n") if line not in self._files)
        return {"text": text, FILES: [file for files in self._files.values() for file in files]}

    def answer(self) -> Json:
        """What the assistant said or called in its last turn. None where that turn gave nothing, and no reason."""
        if (reply := self.reply) is None or not (reply.text or reply.calls or reply.stop):
            return None
        return decoded(reply.response(named=True)) if reply.calls and reply.stop != "refusal" else reply.text

    def add(self, kind: str, **fields: Json) -> Step:
        self.steps.append({"kind": kind} | {key: value for key, value in fields.items() if value is not None})
        return self.steps[-1]

    def result(self, part: Part, arguments: Json = None) -> Step:
        """Gives a waiting call its result. Ids may be reused or missing, and parallel results come in any order."""
        fitting = [each for each in self._waiting if part.id is not None and each[0] == part.id] or [
            each
            for each in self._waiting
            # OpenLLMetry gives a call its item's id, and the result the call's.
            if None in (part.id, each[0]) or as_text(each[0]).startswith("fc_")
            if part.name in (None, each[1].get("name"))
        ]
        self._together = False
        alike = (each for each in fitting if arguments is not None and _given(each[1].get("input"), arguments))
        if found := next(alike, fitting[0] if fitting else None):
            self._waiting = [each for each in self._waiting if each is not found]
        step = found[1] if found else self.add("tool", name=part.name)
        self._ids.setdefault(id(step), part.id)
        if isinstance(arguments, dict) or (arguments is not None and "input" not in step):
            step["input"] = arguments
        if part.value is not None and part.value != part.error:
            step["output"] = decoded(part.value)
        if part.error:
            step["error"] = part.error
        if part.files:
            step[FILES] = list(part.files)
        return step

    def extend(self, messages: Iterable[Json]) -> None:
        for each in messages:
            self._take(wire.message(each) or Message("other", [Part(UNKNOWN, each, _type_of(each))]))

    def take_reply(self, reply: Reply) -> None:
        self._in_items = False
        self._take(reply.message)
        self.reply = reply
        self.remarks += [OTHER_CHOICES] * (reply.choices - 1)
        if reply.error:
            self.add("assistant", error=reply.error)

    def catch_up(self, history: Iterable[Json]) -> None:
        """Takes what is new in a model's request, which repeats the conversation so far, or only its last results."""
        told, met, mine = Transcript(history), Counter[str](), defaultdict(list)
        for step in self.steps:
            mine[_likeness(step)].append(step)
        # What was retrieved for the first request was retrieved because of the question in it.
        earlier, self.steps = ([], self.steps) if self.said("user") else (self.steps, [])
        for step in told.steps:
            met[likeness := _likeness(step)] += 1
            own = next(iter(mine[likeness][met[likeness] - 1 :]), None)
            call_id, name = told._ids.get(id(step)), step.get("name")
            outcome = Part(RESULT, step.get("output"), name, call_id, step.get("error"), files=step.get(FILES, ()))
            if any(call_id is not None and call_id == waiting for waiting, _ in self._waiting) or (
                step["kind"] == "tool" and name is None and self._waiting
            ):
                self.result(outcome)
            elif own is None and not (name is None and call_id is not None and call_id in self._ids.values()):
                self.steps.append(step)
            elif own and any(each is own for _, each in self._waiting):
                self.result(Part(RESULT, outcome.value, name, None, outcome.error, files=outcome.files))
            elif own and PARALLEL in step:  # Known so far only from the tool's own span.
                own[PARALLEL] = True
        if earlier:
            asked = [place for place, step in enumerate(self.steps, 1) if step["kind"] == "user"]
            self.steps[(at := asked[-1] if asked else len(self.steps)) : at] = earlier
        self._marks += told._marks
        self._files |= told._files
        self.remarks += (Counter(told.remarks) - Counter(self.remarks)).elements()

    def _take(self, message: Message) -> None:
        same_turn = (message.continues or self._in_items) and not self.goes_on
        self._in_items, self._together = message.continues, self._together and same_turn
        self.remarks += [_NO_ROLE] * bool(message.name)
        if message.role == "assistant":
            before = self.reply.message.parts if self.reply and same_turn else []
            self.reply = Reply(Message(message.role, before + message.parts, message.stop, message.tokens))
        self.goes_on = message.role != "assistant" and (
            self.goes_on or (message.role != "other" and bool(message.parts))
        )
        words: list[Part] = []
        for part in message.parts:
            is_text = part.kind not in (CALL, RESULT, REASONING, UNKNOWN)
            if not is_text or (words and words[-1].aside != part.aside):
                self._say(message, words)
            words += [part] * is_text
            self._note(message.role, part)
        self._say(message, words)

    def _say(self, message: Message, words: list[Part]) -> None:
        # Citations split a model's sentence into blocks. A person's parts are paragraphs.
        if text := joined(words, "" if message.role == "assistant" else "\n"):
            files = [file for part in words for file in part.files]
            self.add(message.role, name=message.name, output=text, files=files or None)
        words.clear()

    def _note(self, role: str, part: Part) -> None:
        if part.kind == CALL:
            self._waiting.append((part.id, step := self.add("tool", name=part.name, input=decoded(part.value))))
            step |= {PARALLEL: True} if self._together else {}
            self._ids[id(step)], self._together = part.id, True
        elif part.kind == RESULT:
            self.result(part)
        elif part.kind == REASONING:
            self.add("other", name="reasoning", output=part.value or None)
        elif part.kind == MEDIA:
            self._marks += [part.value] * (role in _GIVERS)
            self._files |= {part.value: part.files} if part.files and role in _GIVERS else {}
            self.remarks += [_NOT_KEPT] * (not part.files)
        elif part.kind == UNKNOWN:
            # Later on, an unknown part may be a tool's result, which is no part of the question.
            if role in _GIVERS and all(step["kind"] in (*_GIVERS, "other") for step in self.steps):
                self._marks.append(mark_of(as_text(part.name or "part"), part.value))
            self.add("other", name=part.name, output=part.value)
            self.remarks.append(_NO_TYPE)


def _type_of(value: Json) -> Json:
    return value.get("type") if isinstance(value, dict) else None


def _given(asked: Json, arguments: Json) -> bool:
    """Whether a tool ran with what a call asked for. Some tracers log a lone argument without its name."""
    return bool(asked == arguments or (isinstance(asked, dict) and list(asked.values()) == [arguments]))


def _likeness(step: Step) -> str:
    said = None if step["kind"] == "tool" else step.get("output")
    return f"{step['kind']} {step.get('name')} {said if isinstance(said, str) else canonical(said)}"
