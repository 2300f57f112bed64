"""Results as fragments of HTML, for a notebook. They take their colours from the page, which may be light or dark."""

from html import escape
from typing import TYPE_CHECKING

from evaldocket.rubrics.inert import inert
from evaldocket.views.lines import Page

if TYPE_CHECKING:
    from evaldocket.calibrating.agreement import Measured

_STYLES = {
    "heading": "font-weight:bold;color:#2a7f9e",
    "strong": "font-weight:bold",
    "dim": "opacity:.7",
    "key": "color:#2a7f9e",
    "good": "color:#2e8b57",
    "warning": "color:#b8760b",
    "mark": "font-weight:bold;color:#d1413d",
    "error": "font-weight:bold;color:#d1413d",
}
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'  # Or two dollar signs in a user's text would become a formula.


def page_html(page: Page) -> str:
    lines = (
        "".join(
            f'<span style="{_STYLES[role]}">{_text(text)}</span>' if role in _STYLES else _text(text)
            for text, role in line
        )
        for line in page.lines
    )
    return f'<pre {_PLAIN} style="line-height:1.3">' + "\n".join(lines) + "</pre>"


def agreement_table(measured: "Measured") -> str:
    from evaldocket.views.agreement import table_of

    head, *rows = table_of(measured)
    body = "".join(f"<tr>{''.join(f'<td>{_text(cell)}</td>' for cell in row)}</tr>" for row in rows)
    titles = "".join(f"<th>{_text(cell)}</th>" for cell in head)
    return f"<table {_PLAIN}><thead><tr>{titles}</tr></thead><tbody>{body}</tbody></table>" if rows else ""


def _text(text: str) -> str:
    return escape(inert(text))
