"""The pieces that a case is shown in."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from evaldocket.rubrics.values import Json, as_text

LONG = 240  # Characters. A longer tool result starts folded.
TURNS = ("user", "assistant")
CALLS = ("tool", "retrieval")


@dataclass(frozen=True)
class Mark:
    pointer: str
    label: str
    offset: int | None = None  # The index of a character in the raw response.


class Part(NamedTuple):
    value: Json
    pointer: str  # From the record's root.
    label: str = ""  # "result", "error", or nothing.
    prose: bool = False  # If it is text, it may be Markdown.
    stays: bool = False  # In view even while its block is folded.
    marks: tuple[Mark, ...] = ()  # Their pointers lead from the value.


@dataclass
class Block:
    role: str  # A step's kind, or input, output, passage, gold, repaired, hidden, logged or remark.
    title: str  # Empty for what the side's own title names.
    pointer: str
    parts: list[Part]
    number: int | None = None  # A step's, from 1.
    tool: str = ""
    repeats: bool = False  # The steps tell the same.
    labels: list[str] = field(default_factory=list)  # Marks on the block as a whole.

    @property
    def failed(self) -> bool:
        return any(part.label == "error" for part in self.parts)

    @property
    def marked(self) -> bool:
        return bool(self.labels) or any(part.marks for part in self.parts)

    @property
    def folded(self) -> bool:
        """How it opens. It is worked out on demand, since most steps of a long trace are never drawn."""
        if any(part.marks for part in self.parts):
            return False
        if self.role == "system" or self.repeats:
            return True
        return self.role in (*CALLS, "other") and any(not p.stays and len(as_text(p.value)) > LONG for p in self.parts)

    @cached_property
    def text(self) -> str:
        return "\n".join(as_text(part.value) for part in self.parts)

    def take(self, mark: Mark) -> bool:
        """Keep a mark whose pointer, from the record's root, leads here."""
        for n, part in enumerate(self.parts):
            if (mark.pointer != self.pointer or not self.title) and _leads_into(mark.pointer, part.pointer):
                own = Mark(mark.pointer[len(part.pointer) :], mark.label, mark.offset)
                self.parts[n] = part._replace(marks=(*part.marks, own))
                return True
        if mine := _leads_into(mark.pointer, self.pointer):
            self.labels.append(mark.label)
        return mine


@dataclass
class Side:
    title: str
    blocks: list[Block]
    value: Json = None  # What a copy of it holds.

    @property
    def start(self) -> int:
        """The block to open on: the first user turn."""
        return next((n for n, block in enumerate(self.blocks) if block.role == "user"), 0)


def _leads_into(pointer: str, place: str) -> bool:
    return bool(place) and (pointer == place or pointer.startswith(place + "/"))
