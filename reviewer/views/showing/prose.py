"""Markdown as paragraphs of (text, role). HTML, links, images and tables stay the text that was written."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from evaldocket.views.lines import Line

if TYPE_CHECKING:  # The first case must not wait for a parser that it may not need.
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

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
