"""A dialog in which a case's input is edited, over as many lines as it needs."""

import json
from collections.abc import Callable, Iterator

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import TextArea

from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import Json, canonical
from evaldocket.text import Line
from evaldocket.tui.documents import rule_line
from evaldocket.tui.screens.base import Dialog
from evaldocket.tui.widgets import Lines

_EDITS = {
    key: binding.action
    for binding in TextArea.BINDINGS
    if isinstance(binding, Binding)
    for key in binding.key.split(",")
}
_TYPED = {"enter": "\n", "tab": "  "}


class InputEditor(Dialog):
    """Text is edited as it is, and anything else as JSON. It hands on each key itself, so none is overtaken."""

    def __init__(self, input: Json, submit: Callable[[Json], None]) -> None:
        super().__init__()
        self._input, self._edited = input, submit
        self._is_text = isinstance(input, str) and _escaped(input) == input
        text = input if self._is_text else _escaped(json.dumps(input, ensure_ascii=False, indent=2))
        self._area, self._title = TextArea(text, compact=True, show_line_numbers=True), Lines()
        self._area.cursor_blink = False  # Over SSH, a blink is traffic.

    def body(self) -> ComposeResult:
        yield from (self._title, self._area, self.status)

    def enter(self) -> None:
        self._title.show(self._title_lines)
        self._submit = lambda text: None  # As with an open prompt, every key now goes to `typed`.
        self.set_focus(self._area)
        self.tell("")
        self.redraw_frame()

    def prompt_hints(self) -> list[tuple[str, str]]:
        return [("ctrl+s", "try it on the target"), ("ctrl+z", "undo"), ("esc", "cancel")]

    def decides(self, event: events.Key) -> bool:
        return False

    async def typed(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self._insert(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        elif event.key in ("escape", "ctrl+c"):
            await self.do_close()
        elif event.key == "ctrl+s":
            edited = self._value()
            await self.do_close()
            self._edited(edited)
        elif text := _TYPED.get(event.key) or (event.is_printable and event.character):
            self._insert(text)
        elif event.key in _EDITS:
            await self._area.run_action(_EDITS[event.key])

    def _insert(self, text: str) -> None:
        self._area.replace(_escaped(text), *self._area.selection, maintain_selection_offset=False)

    def _value(self) -> Json:
        try:
            edited = self._area.text if self._is_text else parse_strictly(self._area.text)
        except ParseError as error:
            before = self._area.text[: error.offset].split("\n")
            self._area.move_cursor((len(before) - 1, len(before[-1])))
            raise DocketError(f"That is not JSON: {error.message}") from error
        if canonical(edited) == canonical(self._input):
            raise DocketError("Nothing was changed. Edit it, or press esc.")
        return edited

    def _title_lines(self, width: int) -> Iterator[Line]:
        yield rule_line(f"Edit the input, as {'text' if self._is_text else 'JSON'}", width)


def _escaped(text: str) -> str:
    """With JSON's escape for each character that cannot be seen, or that a terminal would act on."""
    return "".join(
        c if c.isprintable() or c in "\n\t" else json.dumps(c)[1:-1].replace("\x7f", "\\u007f") for c in text
    )
