"""Escape followed at once by another key, as a fast typist or a slow link delivers it, is two keys.

Textual reads the pair as one Alt key and drops the Escape, so a cancelled note would swallow the next vote.
"""

import string
from types import SimpleNamespace
from typing import Any, cast

from textual._ansi_sequences import ANSI_SEQUENCES_KEYS
from textual.keys import Keys

_NOT_KEYS = "[O]P_bf"  # These begin terminals' own sequences; b and f are the word moves of macOS's Option key.


def split_escaped_keys() -> None:
    table = cast(dict[str, Any], ANSI_SEQUENCES_KEYS)  # Private, so a test in a real terminal holds it in place.
    for character in set(string.ascii_letters + string.digits + string.punctuation) - set(_NOT_KEYS):
        table[f"\x1b{character}"] = (Keys.Escape, SimpleNamespace(value=character))
