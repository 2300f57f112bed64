"""A case with a question under it: what Review, Disputes and an opened case have in common."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from time import monotonic

from textual import events

from evaldocket.review import case_text as words
from evaldocket.review import layout
from evaldocket.review.answers import (
    Case,
    Edit,
    Question,
    ReviewQueue,
    Served,
    WrongStep,
    mismatch_in,
    place_of,
    set_gold,
    take_back,
)
from evaldocket.review.review_session import DeletedError, StoreError
from evaldocket.rubrics.checks.gold import Path, as_value
from evaldocket.rubrics.checks.gold_fields import fields_of
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.criteria import CANT_TELL
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import comma_advice, number_in
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import MISSING, Json, pointer
from evaldocket.text import Line, clip, plural, wrap
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Choice, Done, Picker, Reader
from evaldocket.tui.screens.case_panes import CaseViewScreen

_LEAVING = (
    "defer",
    "undo",
    "redo",
    "left",
    "right",
    "previous",
    "next",
    "filter",
    "order",
    "close",
    "quit",
    *keys.TABS,
)
_DECIMAL_MARKS = tuple(".,٫．，。")
_DECIMAL_SECONDS = 1.5  # A point that comes later than this after a digit is "can't tell" on the next question.


class QuestionScreen(CaseViewScreen):
    """A case with a question, and the keys that answer it, undo, take notes and reveal."""

    UNSURE = CANT_TELL  # What the key for "can't tell" is called here.

    def __init__(self, work: ReviewQueue) -> None:
        super().__init__(work)
        self.answered: Served | None = None  # The last task voted on, whose grades may now be read.
        self._shown_at = monotonic()
        self._ticked: list[str] = []  # Of a question that takes several options.
        self._ticked_before: list[str] = []
        self._warned: object = None  # The action that was refused, and what it would have dropped.
        self._digit: tuple[str, float] | None = None  # The last key and its time, if it chose a number on a scale.

    def unsaved(self) -> str:
        """What is on the screen and not in the store, in words."""
        if self.served and set(self._ticked) != set(self._ticked_before):
            return f"Your ticks ({', '.join(self._ticked) or 'none'}) are not saved"
        return ""

    def handler(self, action: str) -> Callable[..., Done] | None:
        found = super().handler(action)
        return partial(self._leave, action, found) if found and action in _LEAVING else found

    def _leave(self, action: str, handler: Callable[[], Done]) -> Done:
        """Refuse once to leave what is not saved."""
        if (unsaved := self.unsaved()) and self._warned != (action, unsaved):
            self._warned = action, unsaved
            self.tell(f"{unsaved}. Press {keys.shown('open')} to save, or the same key to go on.", "warning", lines=2)
            return None
        self._warned = None
        return handler()

    def move_on(self, served: Served, verdict: str | None, seconds: float) -> None:
        """An answer has been committed."""
        raise NotImplementedError

    def show(self, served: Served | None) -> None:
        before, self.served, self._shown_at = self.served, served, monotonic()
        if served and (before is None or _standing(before, self.reviewer) != _standing(served, self.reviewer)):
            mine = self.chosen(served.question) or CANT_TELL
            self._ticked = json.loads(mine) if served.question.criterion.kind == "multi" and mine != CANT_TELL else []
            self._ticked_before, self._warned = self._ticked, None
        self.show_case(same=bool(before and served and before.case.id == served.case.id))
        self.redraw_question()
        self.redraw_frame()

    def chosen(self, question: Question) -> str | None:
        return question.verdict_of(self.reviewer)

    def called(self, served: Served, verdict: str) -> str:
        return layout.called(verdict, served.question.criterion, self.visibility_of(served).sides)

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
        yield from self.remark_lines(self.served, width)
        offered = self._offered(self.served)
        yield from self._option_lines(self.served, offered, width)
        if question.finding and question.finding.property.layer == "gold" and self.handler("accept"):
            fix = f"Is the gold wrong? {keys.shown('accept')} takes the output's value, {keys.shown('edit')} edits it."
            yield [(fix, "dim")]
        if keyless := [option for option in question.criterion.options if option not in offered.values()]:
            named = keyless[0] if len(keyless) == 1 else f"{len(keyless)} more"
            yield [(f" {keys.shown('options')} ", "keycap"), (f" {one_line(named, 40)}", "plain")]

    def remark_lines(self, served: Served, width: int) -> Iterator[Line]:
        if note := served.question.note_of(self.reviewer):
            yield from clip(wrap([("Note: ", "heading"), (note, "plain")], width), 1, width)
        for pieces in self._notes(served)[-2:]:
            yield from clip(wrap(pieces, width), 1, width)
        if names := self.work.tags_in_view(served):
            yield from clip(wrap([("Tags: ", "heading"), (" ".join(names), "plain")], width), 1, width)

    def _notes(self, served: Served) -> list[Line]:
        return [
            [(f"{f'{note.reviewer} {place_of(note.pointer)}'.strip()}: ", "heading"), (note.text, "plain")]
            for note in self.work.notes_in_view(served)
        ]

    def _offered(self, served: Served) -> dict[str, str]:
        unsure = keys.shown("unsure") or keys.shown("options")
        return layout.offered(
            served.question.criterion, self.visibility_of(served).sides, keys.keys_of("answer"), unsure
        )

    def _option_lines(self, served: Served, offered: dict[str, str], width: int) -> Iterator[Line]:
        criterion, mine, enter = served.question.criterion, self.chosen(served.question), keys.shown("open")
        named = {key: self.called(served, self.UNSURE if each == CANT_TELL else each) for key, each in offered.items()}
        ticked = {key for key, each in offered.items() if each == mine or each in self._ticked}
        if criterion.kind == "multi":
            named[enter] = f"save {len(self._ticked) or 'none'}"
        elif layout.is_typed(criterion):
            named = {"0-9": f"{criterion.answers.wanted}, then enter", ". enter": words.spoken(self.UNSURE)}
        if criterion.kind == "number" and mine and mine not in offered.values():
            named[enter] = f"change {mine}"
        return words.option_lines(named, ticked, width)

    def place(self) -> str:
        return ""

    async def press(self, event: events.Key | events.Paste) -> None:
        """Where a number is typed, its first character opens the prompt. So ".5" is a half, and not "can't tell"."""
        digit, self._digit = self._digit, None
        character = (event.character or "") if isinstance(event, events.Key) else ""
        if digit and character in _DECIMAL_MARKS and (character != "." or event.time - digit[1] < _DECIMAL_SECONDS):
            begun = digit[0] + character.replace("。", ".")
            if self.work.practice and not self._submit:  # The ruling has been shown. The prompt takes the other digits.
                self.ask(f"Practice kept {digit[0]}. Start a decimal with enter. Not saved:", begun, lambda _: None)
            else:
                self.take_back()
                self._ask_number(begun)
            return
        typing = self.served and not self._submit and layout.is_typed(self.served.question.criterion)
        if typing and isinstance(event, events.Key) and (character.isdecimal() or character in (".", "-")):
            action, _ = keys.action_for(event.key, event.character) or ("answer", 0)
            if action in ("answer", "unsure") or not self.handler(action):
                self._ask_number(character)
                return
        await super().press(event)
        self._digit = self._digit and (self._digit[0], event.time)

    def take_back(self) -> None:
        """Undo the vote of a digit that has turned out to begin a decimal, such as 3.5."""
        self.do_undo()
        self.tell("Finish the number, and press enter.", "dim")

    def do_answer(self, digit: int) -> None:
        if self.served is None:
            return
        key = keys.keys_of("answer")[digit - 1]
        if layout.is_typed(self.served.question.criterion):
            self._ask_number(str(digit))
        elif option := self._offered(self.served).get(key):
            scale = self.served.question.criterion.kind != "multi"
            self._choose(option)
            self._digit = (option, monotonic()) if scale and number_in(option) is not None else None
        else:
            self.tell(f"This question has no option {key}; nothing was saved.", "warning")

    def do_unsure(self) -> None:
        if self.served:
            self.answer(CANT_TELL)

    def do_open(self) -> None:
        if self.served and (criterion := self.served.question.criterion).kind == "multi":
            self.answer(criterion.vote(json.dumps(self._ticked)))
        elif self.served and criterion.kind == "number":
            self._ask_number("")

    async def do_options(self) -> None:
        if served := self.served:
            options = (*layout.options_of(served.question.criterion, self.visibility_of(served).sides), CANT_TELL)
            choices = [Choice(self.called(served, o), "", partial(self._choose, o)) for o in options]
            await self.docket.open(Picker("Answer", choices))

    def _choose(self, option: str) -> None:
        assert self.served
        if self.served.question.criterion.kind != "multi" or option == CANT_TELL:
            self.answer(option)
            return
        self._ticked = sorted({*self._ticked} ^ {option})
        self.redraw_question()

    def _ask_number(self, begun: str) -> None:
        assert self.served
        self.ask(self.served.question.criterion.answers.wanted.capitalize(), begun, self._typed_number)

    def _typed_number(self, text: str) -> None:
        assert self.served
        criterion = self.served.question.criterion
        if (verdict := CANT_TELL if text == "." else text and criterion.vote(text)) in (None, ""):
            raise DocketError(f"“{text}” is not {criterion.answers.wanted}; nothing was saved.{comma_advice(text)}")
        self.answer(verdict)

    def answer(self, verdict: str | None) -> None:
        assert self.served
        served, seconds = self.served, monotonic() - self._shown_at
        try:
            # Committed before the screen moves on, so that a crash cannot lose what looked saved.
            self.work.answer(served, verdict, seconds)
        except DeletedError:
            self.enter()
            raise
        except StoreError as error:
            raise StoreError(f"Your answer was NOT saved; press its key again to retry. {error}") from error
        self.acknowledge(served, verdict)
        self.move_on(served, verdict, seconds)

    def acknowledge(self, served: Served, verdict: str | None) -> None:
        said = "Deferred" if verdict is None else f"✓ {self.called(served, verdict)} on"
        line = [(f"{said} {_short(served.case.record.id)}", "good")]
        if verdict is not None:
            self.answered = served
            if graders := words.graders_said(served.question, verdict, self.reviewer):
                line += [(" · ", "dim"), *graders, (f" · {keys.shown('reason')} for why", "dim")]
        self.tell(line)

    def do_note(self) -> None:
        if self.served:
            self.ask("Note", self.served.question.note_of(self.reviewer), self._keep_note)

    def _keep_note(self, note: str) -> None:
        assert self.served
        self.work.note(self.served.question, note)
        self.reload()

    def do_note_at(self) -> None:
        if self.served:
            self.ask("Note", f"{self.place_in_hand()} ", partial(self._keep_apart, self.served.case))

    def place_in_hand(self) -> str:
        block = self.side_view and self.side_view.current
        return place_of(block.pointer if block and block.pointer else "/output")

    def _keep_apart(self, case: Case, line: str) -> None:
        self.work.write(case, line)
        self.reload()

    def do_tag(self) -> None:
        if self.served:
            mine = "".join(f"{name}, " for name in self.served.case.tags_of(self.reviewer))
            known = [f"{tag}," for tag in self.work.session.tags()]
            self.ask("Tags", mine, partial(self._keep_tags, self.served.case), known)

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
        now = f"it is {self.called(served, restored)} again" if served and restored else "it is open again"
        self.tell(f"Undid your last step on {_short(served.case.record.id)}: {now}." if served else "Nothing to undo.")

    def redo(self) -> bool:
        if served := self.work.queue.redo():
            self.stepped(served, undone=False)
            self.acknowledge(served, served.question.verdict_of(self.reviewer))
        else:
            self.tell("Nothing to redo.")
        return served is not None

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
        if self.work.look(self.served):
            self.reload()

    async def _read_history(self, served: Served) -> None:
        def lines(width: int) -> Iterator[Line]:
            yield from words.question_history(served.question, self.reviewer, width, shown=True)
            yield from words.hidden_lines(served.case, self.visibility_of(served), width)

        await self.docket.open(Reader(f"Grades and votes on {served.case.record.id}", lines))

    async def do_details(self) -> None:
        if served := self.served:
            await self.docket.open(Reader(f"About {served.case.record.id}", partial(self._details, served)))

    def _details(self, served: Served, width: int) -> Iterator[Line]:
        return chain(
            words.question_lines(served.question, width),
            wrap([(served.question.criterion.guidance.strip(), "plain")], width),
            *(words.finding_lines(finding, width) for finding in served.case.findings),
            *(wrap(pieces, width, 2) for pieces in self._notes(served)),
            [[]],
            self.history_lines(served, width),
            words.hidden_lines(served.case, self.visibility_of(served), width),
        )

    def history_lines(self, served: Served, width: int) -> Iterator[Line]:
        return words.history_lines(served.case, self.reviewer, width, served.question, shown=False)


def _standing(served: Served, reviewer: str) -> object:
    return served.question.key, served.question.verdict_of(reviewer)


def _short(name: str | None) -> str:
    return name if name and len(name) <= 24 else f"{(name or '')[:23]}…"


class GoldScreen(QuestionScreen):
    """A question screen on which gold can also be corrected, and a wrong step marked."""

    def __init__(self, work: ReviewQueue) -> None:
        super().__init__(work)
        self._edits: list[Edit] = []  # Since the last answer.
        self._acts: list[tuple[Case, WrongStep | None] | None] = []  # Each mark with the one before; None for a vote.

    def gold_changed(self, output_id: int) -> None:
        """The case's findings, and so its questions, may be others now."""
        raise NotImplementedError

    def answer(self, verdict: str | None) -> None:
        super().answer(verdict)
        self._edits.clear()
        self._acts.append(None)

    def footer_actions(self) -> tuple[str, ...]:
        wanted = self.served and self.served.case.record.attachments and self.served.case.record.gold is None
        return ("fields",) * bool(wanted) + super().footer_actions()

    def do_wrong(self) -> None:
        step = self.trace.current if self.trace else None
        if self.served is None or step is None or not step.number:
            raise DocketError(f"The cursor is on no step. In a trace, {keys.shown('step')} moves it to the next one.")
        case, marked = self.served.case, WrongStep(step.pointer, step.role, step.tool)
        before = self.work.wrong_steps(case).get(self.reviewer)
        self.work.mark_wrong(case, None if before == marked else marked)
        self._edits.clear()
        self._acts.append((case, before))
        self.reload()
        said = "is no longer marked" if before == marked else "is marked as the first that went wrong"
        self.tell(f"✓ Step {step.number} {said}; {keys.shown('undo')} undoes it.", "good")

    def do_redo(self) -> None:
        if self.redo():
            self._acts.append(None)

    def do_undo(self) -> None:
        if not self._edits:
            if act := self._acts.pop() if self._acts else None:
                self.work.mark_wrong(*act)
                self.reload()
                self.tell(f"The marked step of {act[0].record.id} is as it was.")
            else:
                super().do_undo()
            return
        take_back(self.work, self._edits[-1])
        case = self._edits.pop().case
        self._changed(case, f"The gold of {case.record.id} is as it was.")

    def do_accept(self) -> None:
        if self.served is None:
            return
        self._refuse_unseen(self.served)
        case = self.served.case
        if mismatch := mismatch_in(self.work, self.served):
            self._save(case, mismatch.gold_path, mismatch.found)
        elif case.record.gold is not None:
            raise DocketError(f"This case has a gold already; {keys.shown('edit')} edits it.")
        elif not case.sound:
            raise DocketError(
                f"This output is not valid, so it cannot be gold as it is; {keys.shown('edit')} edits it."
            )
        else:
            self._save(case, (), as_value(case.record.output))

    def do_edit(self) -> None:
        from evaldocket.formats.json_text import safe_dumps  # It brings the readers of files, which a start can spare.

        if self.served is None:
            return
        self._refuse_unseen(self.served)
        case, mismatch = self.served.case, mismatch_in(self.work, self.served)
        whole = as_value(case.record.output if case.record.gold is None else case.record.gold)
        path, value = (mismatch.gold_path, mismatch.expected) if mismatch else ((), whole)
        # Text that was meant as JSON is offered as it stands, to be fixed.
        broken = not mismatch and isinstance(value, str) and not case.sound
        self.tell("Write JSON, with text in quotes. Nothing at all removes it.", "dim")
        text = "" if value is MISSING else value if broken else safe_dumps(value)
        self.ask(f"Gold {pointer(mismatch.path) if mismatch else ''}".strip(), text, partial(self._typed, case, path))

    async def do_fields(self) -> None:
        from evaldocket.tui.screens.fields import FieldsScreen

        if served := self.served:
            self._refuse_unseen(served)
            if not fields_of(served.case.record.output, None):
                raise DocketError(
                    f"This output has no fields, as it is no JSON object; {keys.shown('edit')} writes its gold."
                )
            self._edits.clear()  # Undoing an earlier one would wipe out what is done there.
            self.gold_may_change(served.case.id)
            await self.docket.open(FieldsScreen(self.work, served))

    def gold_may_change(self, output_id: int) -> None:
        """On another screen, after which this one is entered again."""
        self.served = None  # So that both panes are drawn anew.

    def _refuse_unseen(self, served: Served) -> None:
        visibility = self.visibility_of(served)
        if not visibility.revealed and (
            visibility.sides or not (visibility.shows("gold") and visibility.shows("output"))
        ):
            raise DocketError("Changing the gold would show what this question keeps from view. Vote first.")

    def _typed(self, case: Case, path: Path, text: str) -> None:
        try:
            self._save(case, path, parse_strictly(text) if text else MISSING)
        except ParseError as error:
            raise DocketError(f"That is not JSON ({error.message}). Put quotes around text.") from error

    def _save(self, case: Case, path: Path, value: Json) -> None:
        if (edit := set_gold(self.work, case, path, value)) is None:
            self.tell("The gold is unchanged.")
            return
        self._edits.append(edit)
        others = f", and of {plural(len(edit.output_ids) - 1, 'other output')} for this input" * (
            len(edit.output_ids) > 1
        )
        self._changed(case, f"✓ Saved the gold of {case.record.id}{others}; {keys.shown('undo')} undoes it.")

    def _changed(self, case: Case, said: str) -> None:
        self.served = None  # So that both panes are drawn anew.
        self.gold_changed(case.id)
        self.tell(said, "good")
