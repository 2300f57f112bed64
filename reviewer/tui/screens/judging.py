"""A case with a question under it: what the Review screen and an opened case have in common."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from time import monotonic

from evaldocket.reviewing.answering import Answering, Case, Question, Served
from evaldocket.reviewing.sitting import StoreError
from evaldocket.rubrics.contract.criteria import CANT_TELL
from evaldocket.rubrics.inert import one_line
from evaldocket.rubrics.values import Json
from evaldocket.tui import keys
from evaldocket.tui.screens.dialogs import Choice, Picker, Reader
from evaldocket.tui.screens.panes import PanesScreen
from evaldocket.tui.widgets.sides import show_input, show_output
from evaldocket.views import case as words
from evaldocket.views.lines import Line, clip, plural, wrap


class JudgingScreen(PanesScreen):
    def __init__(self, work: Answering) -> None:
        super().__init__()
        self.work = work
        self.served: Served | None = None
        self.answered: Served | None = None  # The last task voted on, whose grades may now be read.
        self.raw = False
        self._shown_at = monotonic()

    @property
    def reviewer(self) -> str:
        return self.work.reviewer

    def move_on(self, served: Served, verdict: str | None, seconds: float) -> None:
        """An answer has been committed."""
        raise NotImplementedError

    def show(self, served: Served | None) -> None:
        before, self.served, self._shown_at = self.served, served, monotonic()
        if served and (before is None or before.question.key != served.question.key):
            if before is None or before.case.id != served.case.id:
                self.show_case(served)
            elif served.question.finding:
                self._show_output(served)
        self.redraw_question()
        self.redraw_frame()

    def show_case(self, served: Served) -> None:
        show_input(self.panes[0], served.case)
        self._show_output(served)

    def output_title(self, served: Served) -> str:
        return "Output"

    def shown_values(self, served: Served) -> list[tuple[str, Json]]:
        record = served.case.record
        return [("input", record.input), ("output", record.output), ("record", record.to_json())]

    def _show_output(self, served: Served) -> None:
        show_output(self.panes[1], served.case, served.question.finding, raw=self.raw, title=self.output_title(served))

    def question_lines(self, width: int) -> Iterator[Line]:
        if self.served is None:
            return
        case, question, roomy = self.served.case, self.served.question, self.roomy
        more = f"… {keys.shown('details')} for all"
        listed = sorted(case.findings, key=lambda finding: finding != question.finding)
        shown = listed[: 0 if self.zoomed else 4 if roomy else 2]
        for finding in shown:
            lines = 3 if finding == question.finding else 2 if roomy or finding is shown[0] else 1
            yield from clip(words.finding_lines(finding, width, as_diff=lines == 3), lines, width)
        if shown and (others := len(listed) - len(shown)):
            yield [(f"▲ and {plural(others, 'other finding')} {more}", "dim")]
        yield from clip(words.question_lines(question, width, self.place()), 3, width, more)
        if (guidance := question.criterion.guidance.strip()) and not self.zoomed:
            yield from clip(wrap([(guidance, "dim")], width), 5 if roomy else 3, width, more)
        if note := question.note_of(self.reviewer):
            yield from clip(wrap([("Note: ", "heading"), (note, "plain")], width), 1, width)
        if names := self.work.tags_in_view(self.served):
            yield from clip(wrap([("Tags: ", "heading"), (" ".join(names), "plain")], width), 1, width)
        offered = _offered(question)
        yield from self.option_lines(offered, question, width)
        if question.finding and question.finding.property.layer == "gold" and self.handler("accept"):
            mend = f"Is the gold wrong? {keys.shown('accept')} takes the output's value, {keys.shown('edit')} edits it."
            yield [(mend, "dim")]
        if keyless := [option for option in question.criterion.options if option not in offered.values()]:
            named = keyless[0] if len(keyless) == 1 else f"{len(keyless)} more"
            yield [(f" {keys.shown('options')} ", "keycap"), (f" {one_line(named, 40)}", "plain")]

    def option_lines(self, offered: dict[str, str], question: Question, width: int) -> Iterator[Line]:
        return words.option_lines(offered, question.verdict_of(self.reviewer), width)

    def place(self) -> str:
        return ""

    def do_answer(self, digit: int) -> None:
        if self.served:
            key = keys.keys_of("answer")[digit - 1]
            if option := _offered(self.served.question).get(key):
                self.answer(option)
            else:
                self.tell(f"This question has no option {key}; nothing was saved.", "warning")

    def do_unsure(self) -> None:
        if self.served:
            self.answer(CANT_TELL)

    async def do_options(self) -> None:
        if self.served:
            options = (*self.served.question.criterion.options, CANT_TELL)
            await self.docket.open(
                Picker("Answer", [Choice(words.spoken(o), "", partial(self.answer, o)) for o in options])
            )

    def answer(self, verdict: str | None) -> None:
        assert self.served
        served, seconds = self.served, monotonic() - self._shown_at
        try:
            # Committed before the screen moves on, so that a crash cannot lose what looked saved.
            self.work.answer(served, verdict, seconds)
        except StoreError as error:
            raise StoreError(f"Your answer was NOT saved; press its key again to retry. {error}") from error
        self.acknowledge(served, verdict)
        self.move_on(served, verdict, seconds)

    def acknowledge(self, served: Served, verdict: str | None) -> None:
        said = "Deferred" if verdict is None else f"✓ {words.spoken(verdict)} on"
        line = [(f"{said} {_short(served.case.record.id)}", "good")]
        if verdict is not None:
            self.answered = served
            if graders := words.graders_said(served.question, verdict):
                line += [(" · ", "dim"), *graders, (f" · {keys.shown('reason')} for why", "dim")]
        self.tell(line)

    def do_note(self) -> None:
        if self.served:
            self.ask("Note", self.served.question.note_of(self.reviewer), self._keep_note)

    def _keep_note(self, note: str) -> None:
        assert self.served
        self.work.note(self.served.question, note)
        self.reload()

    def do_tag(self) -> None:
        if self.served:
            mine = "".join(f"{name} " for name in self.served.case.tags_of(self.reviewer))
            self.ask("Tags", mine, partial(self._keep_tags, self.served.case), list(self.work.sitting.tags()))

    def _keep_tags(self, case: Case, text: str) -> None:
        self.work.tag(case, text)
        self.tell("")
        self.reload()

    def reload(self) -> None:
        if self.served:
            since = self._shown_at
            self.show(self.work.queue.load(self.served.question.key))
            self._shown_at = since

    def do_undo(self) -> None:
        if served := self.work.queue.undo():
            self.stepped(served, undone=True)
        restored = served and served.question.verdict_of(self.reviewer)
        now = f"it is {words.spoken(restored)} again" if restored else "it is open again"
        self.tell(f"Undid your last step on {_short(served.case.record.id)}: {now}." if served else "Nothing to undo.")

    def do_redo(self) -> None:
        if served := self.work.queue.redo():
            self.stepped(served, undone=False)
            self.acknowledge(served, served.question.verdict_of(self.reviewer))
        else:
            self.tell("Nothing to redo.")

    def stepped(self, served: Served, *, undone: bool) -> None:
        self.show(served)

    async def do_reason(self) -> None:
        voted = self.served if self.served and self.served.question.verdict_of(self.reviewer) else self.answered
        if voted is None:
            self.tell(f"Vote first, or press {keys.shown('reveal')} to see the grade now.")
        else:
            await self._read_history(self.work.queue.load(voted.question.key))

    async def do_reveal(self) -> None:
        if self.served:
            self.look()
            await self._read_history(self.served)

    def look(self) -> None:
        assert self.served
        if self.work.look(self.served.question):
            self.reload()

    async def _read_history(self, served: Served) -> None:
        lines = partial(words.question_history, served.question, self.reviewer, shown=True)
        await self.docket.open(Reader(f"Grades and votes on {served.case.record.id}", lines))

    async def do_details(self) -> None:
        if served := self.served:
            await self.docket.open(Reader(f"About {served.case.record.id}", partial(self._details, served)))

    def _details(self, served: Served, width: int) -> Iterator[Line]:
        return chain(
            words.question_lines(served.question, width),
            wrap([(served.question.criterion.guidance.strip(), "plain")], width),
            *(words.finding_lines(finding, width) for finding in served.case.findings),
            [[]],
            self.history_lines(served, width),
        )

    def history_lines(self, served: Served, width: int) -> Iterator[Line]:
        return words.history_lines(served.case, self.reviewer, width, served.question, shown=False)

    def do_raw(self) -> None:
        self.raw = not self.raw
        if self.served:
            self.show_case(self.served)

    def do_mark(self) -> None:
        self.panes[1].seek(lambda line: any(role == "mark" for _, role in line), onward=True)

    def do_copy(self) -> None:
        if self.served:
            self.copy(*self.shown_values(self.served)[self.active or 0])


def _offered(question: Question) -> dict[str, str]:
    offered = words.keyed(question.criterion.options, keys.keys_of("answer"))
    return (
        offered
        if CANT_TELL in offered.values()
        else offered | {keys.shown("unsure") or keys.shown("options"): CANT_TELL}
    )


def _short(name: str | None) -> str:
    return name if name and len(name) <= 24 else f"{(name or '')[:23]}…"
