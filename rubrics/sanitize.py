"""Users' text made safe for a terminal. The store keeps the original."""

import re

# C0 and C1 controls but tab and newline, bidi controls, line separators, and halves of surrogate pairs.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def sanitize(text: str) -> str:
    """The text with every character that a terminal would act on spelled as a visible escape."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, limit: int = 400) -> str:
    """Sanitized text for a table cell or a status line."""
    return sanitize(" ".join(text[:limit].split())) + ("…" if len(text) > limit else "")
