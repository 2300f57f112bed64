"""Asking the terminal whether it has kitty's or sixel graphics. textual-image, an optional extra, then draws them."""

import os
import re
import select
import sys
import termios
import time
import tty
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from textual_image.widget._base import Image

_QUICK = 0.08  # Seconds. textual-image waits a tenth for each answer.
_POSITION = re.compile(rb"\x1b\[\d+;\d+R")
# Others speak kitty's protocol, but not the part that places a picture in cells, and would show a grid of boxes.
_HAS_PLACEHOLDERS = re.compile(rb"kitty\((?!0\.(?:1\d|2[0-7])\.)|ghostty")


class Graphics(NamedTuple):
    widget: "type[Image]"
    cell: tuple[int, int]  # In pixels.


found: Graphics | None = None


@cache
def ask_terminal() -> None:
    """Call it before the app starts, which would take the terminal's answers for keys, and their digits for votes."""
    global found
    if not (find_spec("textual_image") and sys.stdin.isatty() and sys.stdout.isatty()):
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        if _answer("", _QUICK) is not None:
            found = _asked()
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


def _asked() -> Graphics | None:
    try:
        from textual_image import renderable, widget  # It asks as it is imported.
        from textual_image._terminal import get_cell_size
    except ValueError:  # A key was pressed in the middle of an answer.
        return None
    finally:
        version = _answer("\x1b[>0q", 5) or b""  # This also reads and drops an answer that came too late.
    kitty = renderable.Image is renderable.TGPImage and _HAS_PLACEHOLDERS.search(version)
    return Graphics(widget.Image, get_cell_size()) if kitty or renderable.Image is renderable.SixelImage else None


def _answer(question: str, seconds: float) -> bytes | None:
    """It ends by asking where the cursor is. Every terminal tells that, and Textual ignores it if it comes late."""
    print(f"{question}\x1b[6n", end="", flush=True)
    received, deadline = b"", time.monotonic() + seconds
    while not _POSITION.search(received):
        ready = select.select([sys.stdin], [], [], max(deadline - time.monotonic(), 0))[0]
        if not ready or not (more := os.read(sys.stdin.fileno(), 1024)):
            return None
        received += more
    return received
