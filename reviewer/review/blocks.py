"""The blocks that a case is shown in: JSON, chat turns, Markdown, and the marks on them."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.rubrics.checks.parsing import parse_strictly
from evaldocket.rubrics.values import Json, as_text, pointer, steps
from evaldocket.text import Line

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token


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
    """One titled, foldable part of a case, such as a step or a passage."""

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
        """The block to open on: the first user turn, or what follows the turns of earlier outputs."""
        first = next((n for n, block in enumerate(self.blocks) if block.role == "user"), 0)
        return next(
            (n for n, block in enumerate(self.blocks[first:], first) if block.pointer or block.role not in TURNS), 0
        )


def _leads_into(pointer: str, place: str) -> bool:
    return bool(place) and (pointer == place or pointer.startswith(place + "/"))


_MAY_BE_RESPELLED = re.compile(r"\d[.eE][\d+-]|-0")


class Spelled(float):
    def __init__(self, text: str) -> None:
        self.text = text


def parse_as_written(raw: str) -> Json:
    """Raises `ParseError` for whatever strict parsing refuses."""
    value = parse_strictly(raw)
    if not _MAY_BE_RESPELLED.search(raw):
        return value
    return json.loads(raw, parse_float=Spelled, parse_int=lambda text: Spelled(text) if text == "-0" else int(text))


@dataclass
class Marked:
    """The labels on one value, and on the values inside it."""

    labels: list[str] = field(default_factory=list)
    inside: dict[str, "Marked"] = field(default_factory=dict)

    def at(self, step: str | int) -> "Marked":
        return self.inside.get(str(step), UNMARKED) if self.inside else UNMARKED


UNMARKED = Marked()


def place_marks(value: Json, marks: Iterable[Mark]) -> Marked:
    """A mark on something that is absent goes to the nearest value that is there, and says what is missing."""
    root = Marked()
    for mark in marks:
        node, here, label = root, value, mark.label
        path = steps(mark.pointer)
        for depth, step in enumerate(path):
            if isinstance(here, dict) and step in here:
                here = here[step]
            elif isinstance(here, list) and (index := _index(step)) < len(here):
                here, step = here[int(index)], str(index)
            else:
                label = f"{label} (no {pointer(path[depth:])[1:]})"
                break
            node = node.inside.setdefault(step, Marked())
        node.labels.append(label)
    return root


def _index(step: str) -> float:
    return int(step) if step.isdecimal() and len(step) < 20 else float("inf")


# Markdown as paragraphs of (text, role). HTML, links, images and tables stay the text that was written.

MOST = 30_000  # Characters. Parsing cannot be done lazily, so a longer text is shown as written.
_DEEPEST = 16  # The parser drops what is nested much deeper.
_SIGNS = re.compile(r"[*`]|^ *(#+|[-+>]|\d+[.)]) |^~~~", re.MULTILINE)


class Paragraph(NamedTuple):
    lead: str  # Indentation, bullets and the bars of quotations.
    pieces: Line  # Roles: plain, strong, emphasis, heading, literal and dim. With none, it is a blank line.


def formatted(text: str) -> list[Paragraph] | None:
    """None for a text that is better shown as written."""
    if len(text) > MOST or "\0" in text or not _SIGNS.search(text):
        return None
    tokens = _parser().parse(text)
    return None if any(token.level > _DEEPEST for token in tokens) else list(_paragraphs(tokens))


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Each of these would hide characters that a reviewer may have to judge.
    hiding = ["link", "image", "autolink", "reference", "entity", "escape", "newline", "lheading"]
    return MarkdownIt("commonmark", {"html": False}).disable(hiding)


def _paragraphs(tokens: list["Token"]) -> Iterator[Paragraph]:
    leads: list[str] = []
    ended, role = 0, "plain"
    for token in tokens:
        if token.type == "list_item_open":
            leads.append(f"{token.info}{token.markup} " if token.info else "• ")
        elif token.type == "blockquote_open":
            leads.append("│ ")
        elif token.type in ("list_item_close", "blockquote_close"):
            if leads[-1].strip(" │"):  # An empty item still has its number.
                yield Paragraph("".join(leads), [])
            leads.pop()
        elif token.type in ("heading_open", "heading_close"):
            role = "heading" if token.nesting > 0 else "plain"
        elif token.map and not token.nesting:
            if 0 < ended < token.map[0]:
                yield Paragraph("", [])
            yield Paragraph("".join(leads), _pieces(token, role))
            ended, leads = token.map[1], [lead if lead == "│ " else " " * len(lead) for lead in leads]


def _pieces(token: "Token", role: str) -> Line:
    if token.type == "hr":
        return [("───", "dim")]
    if token.type != "inline":
        code = token.content.removesuffix("\n")
        if token.type == "code_block":
            code = "    " + code.replace("\n", "\n    ")
        return [*([(f"{token.info}\n", "dim")] if token.info else []), (code, "literal")]
    pieces: Line = []
    opened = [(role, "")]
    for child in token.children or []:
        if child.nesting > 0:
            # In 2*3*4 and __init__, the signs are no emphasis.
            meant = "_" not in child.markup and not (pieces and pieces[-1][0][-1:].isalnum())
            stress = "strong" if child.tag == "strong" else "emphasis"
            opened.append((stress, "") if meant else (opened[-1][0], child.markup))
            pieces.append(opened[-1][::-1])
        elif child.nesting < 0:
            pieces.append(opened.pop()[::-1])
        else:
            pieces.append((child.content, "literal" if child.type == "code_inline" else opened[-1][0]))
    return [piece for piece in pieces if piece[0]]
