"""The Review screen in the varied order: a line to write on takes the question's place."""

from collections.abc import Callable, Iterator

from textual import events

from evaldocket.reviewing.answering import Answering, Served
from evaldocket.reviewing.noting import place_of
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Done, settled
from evaldocket.tui.screens.correcting import GoldScreen
from evaldocket.views import case as words
from evaldocket.views.lines import Line, clip, wrap

_OF_VOTING = ("answer", "unsure", "options", "defer", "redo", "right", "reason", "reveal")
_WHILE_WRITING = ("up", "down", "page_up", "page_down", "pane", "help", "quit")  # By their keys that type nothing.


class ReadingScreen(GoldScreen):
    def __init__(self, work: Answering) -> None:
        super().__init__(work)
        self._draft = ""
        self._amending = False  # The line stands for the reviewer's last note on this case.

    @property
    def _writing(self) -> bool:
        return self._submit == self._finish

    def handler(self, action: str) -> Callable[..., Done] | None:
        if not self.work.reading:
            return super().handler(action)
        own = {"open": lambda: self._finish(self._draft), "note": self._write, "note_at": self._write_at}
        own |= {"undo": self._go_back, "left": self._go_back}
        return None if action in _OF_VOTING else own.get(action) or super().handler(action)

    def unsaved(self) -> str:
        if self.work.reading and self.served:
            return "Your note is not saved" * bool(self._draft.strip())
        return super().unsaved()

    def footer_actions(self) -> tuple[str, ...]:
        return tuple(filter(self.handler, super().footer_actions()))

    def prompt_hints(self) -> list[tuple[str, str]]:
        if not self._writing:
            return super().prompt_hints()
        return [("enter", "next"), ("↑↓", "scroll"), ("tab", "pane"), ("esc", "other keys"), ("ctrl+q", "quit")]

    def show(self, served: Served | None) -> None:
        fresh = served and not (self.served and self.served.case.id == served.case.id)
        super().show(served)
        if fresh and self.work.reading:
            self._draft, self._amending = "", False
            self._write()

    def question_lines(self, width: int) -> Iterator[Line]:
        if not (self.work.reading and self.served):
            yield from super().question_lines(width)
            return
        for finding in self.served.case.findings[:2]:
            yield from clip(words.finding_lines(finding, width), 2, width)
        yield from self.remark_lines(self.served, width)
        asked = "What is wrong with this output? "
        yield from wrap([(asked, "strong"), ("If nothing, just press enter.", "dim")], width)

    async def typed(self, event: events.Key | events.Paste) -> None:
        if self._writing and isinstance(event, events.Key):
            self._draft = self.prompt.typed
            action, _ = keys.action_for(event.key, None) or ("", 0)
            typing = event.is_printable or event.key == "ctrl+c"
            if action in _WHILE_WRITING and not typing and (handler := self.handler(action)):
                await settled(handler())
                return
        await super().typed(event)

    def _write(self) -> None:
        if self.served:
            self.ask("Note", self._draft, self._finish)

    def _write_at(self) -> None:
        self._draft = f"{self.place_in_hand()} {self._draft}"
        self._write()

    def _finish(self, line: str) -> None:
        if served := self.served:
            self.work.write(served.case, line, read=True, amending=self._amending)
            self.tell(f"✓ {'Noted' if line else 'Nothing wrong with'} {served.case.record.id}", "good")
            self.move_on(served, None, 0)

    def _go_back(self) -> None:
        if (served := self.work.queue.undo()) is None:
            self.tell("You have read nothing yet.")
            return
        self.show(served)
        if mine := served.case.notes_of(self.reviewer):
            self._draft, self._amending = f"{place_of(mine[-1].pointer)} {mine[-1].text}".strip(), True
        self._write()
        self.tell(f"Back at {served.case.record.id}.")
        self.recount()

    def recount(self) -> None:
        raise NotImplementedError
