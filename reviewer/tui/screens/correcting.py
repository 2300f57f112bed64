"""What a reviewer adds to a case beside votes: its gold, and the first step that went wrong."""

from functools import partial

from evaldocket.formats.json_text import safe_dumps
from evaldocket.reviewing.answering import Answering, Case, Served, WrongStep
from evaldocket.reviewing.gold_edits import Edit, mismatch_in, set_gold, take_back
from evaldocket.rubrics.checks.gold import Path, as_value
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MISSING, Json, pointer
from evaldocket.tui import keys
from evaldocket.tui.screens.judging import JudgingScreen
from evaldocket.views.lines import plural


class GoldScreen(JudgingScreen):
    def __init__(self, work: Answering) -> None:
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
        if self.served is None:
            return
        self._refuse_unseen(self.served)
        case, mismatch = self.served.case, mismatch_in(self.work, self.served)
        whole = as_value(case.record.output if case.record.gold is None else case.record.gold)
        path, value = (mismatch.gold_path, mismatch.expected) if mismatch else ((), whole)
        # Text that was meant as JSON is offered as it stands, to be mended.
        broken = not mismatch and isinstance(value, str) and not case.sound
        self.tell("Write JSON, with text in quotes. Nothing at all removes it.", "dim")
        text = "" if value is MISSING else value if broken else safe_dumps(value)
        self.ask(f"Gold {pointer(mismatch.path) if mismatch else ''}".strip(), text, partial(self._typed, case, path))

    def _refuse_unseen(self, served: Served) -> None:
        sight = self.sight_of(served)
        if not sight.unveiled and (sight.sides or not (sight.shows("gold") and sight.shows("output"))):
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
