"""One line of typing. The screen hands it each key itself, so none can overtake another."""

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Label

from evaldocket.rubrics.inert import inert

_EDITS = {
    key: binding.action
    for binding in Input.BINDINGS
    if isinstance(binding, Binding) and binding.action not in ("submit", "copy")
    for key in binding.key.split(",")
}


class Prompt(Horizontal):
    def __init__(self) -> None:
        super().__init__()
        self._label = Label()
        self._input = Input(compact=True, select_on_focus=False)
        self._input.cursor_blink = False  # Over SSH, a blink is traffic.
        self._input.can_focus = False

    @property
    def text(self) -> str:
        return self._input.value.strip()

    @property
    def typed(self) -> str:
        return self._input.value

    def compose(self) -> ComposeResult:
        yield self._label
        yield self._input

    def open(self, label: str, text: str) -> None:
        self._label.update(Content(label))
        self.replace(text)
        self.display = self._input.can_focus = True
        self.screen.set_focus(self._input)

    def replace(self, text: str) -> None:
        self._input.value = inert(" ".join(text.splitlines()))
        self._input.action_end()

    def close(self) -> None:
        self.screen.set_focus(None)
        self.display = self._input.can_focus = False

    async def edit(self, event: events.Key | events.Paste) -> None:
        if isinstance(event, events.Paste):
            self._input.replace(inert(" ".join(event.text.splitlines())), *self._input.selection)
        elif event.is_printable and event.character:
            self._input.replace(event.character, *self._input.selection)
        elif event.key in _EDITS:
            await self._input.run_action(_EDITS[event.key])
