"""An output's fields beside its input, one at a time. What the reviewer says of each becomes the gold."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from evaldocket.review import case_text as words
from evaldocket.review.answers import Edit, ReviewQueue, Served, set_field, take_back
from evaldocket.review.blocks import Side
from evaldocket.review.layout import CaseLayout
from evaldocket.rubrics.checks.gold_fields import Field, as_typed, fields_of, typed_value
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import MISSING, Json, canonical
from evaldocket.rubrics.wording import brief
from evaldocket.text import Line, clip, wrap
from evaldocket.tui import keys
from evaldocket.tui.screens.case_panes import CaseViewScreen
from evaldocket.tui.widgets import Pane


class FieldsScreen(CaseViewScreen):
    """One key accepts a field, and another corrects it."""

    FOOTER = ("close", "down", "undo", "pane", "zoom", "find")
    HINTS = {"close": "back", "down": "next field"}
    ABOUT = "Check each field against the input. Every answer is saved at once as gold, under your name."

    def __init__(self, work: ReviewQueue, served: Served) -> None:
        super().__init__(work)
        self.served = served
        self._fields = fields_of(served.case.record.output, served.case.record.gold)
        self._place = next((n for n, each in enumerate(self._fields) if each.gold is MISSING), 0)
        self._edits: list[tuple[Edit, int]] = []  # Each with the field that it was made on.

    @property
    def field(self) -> Field | None:
        """None past the last, where a key that was typed ahead can do no harm."""
        return self._fields[self._place] if self._place < len(self._fields) else None

    def enter(self) -> None:
        self.show_case(same=False)
        self.activate(1)
        self._select(self._place)

    def summary(self) -> str:
        checked = sum(each.gold is not MISSING for each in self._fields)
        return f"{checked}/{len(self._fields)} fields have gold · {self.reviewer}"

    def arranged(self, served: Served, shown: CaseLayout) -> list[tuple[Pane, Side]]:
        return [(self.panes[0], shown.asked)]

    def question_lines(self, width: int) -> Iterator[Line]:
        if (field := self.field) is None:
            yield [(f"That was the last field. {keys.shown('close')} returns to the case.", "good")]
            return
        yield from clip(wrap([(f"{field.pointer}: ", "heading"), (_shown(field.said), "strong")], width), 3, width)
        right, wrong = keys.keys_of("answer")[:2]
        yield from words.option_lines({right: "right", wrong: "correct it"}, (), width)

    def do_answer(self, digit: int) -> None:
        if digit in (1, 2):
            (self.do_accept if digit == 1 else self.do_edit)()

    def do_accept(self) -> None:
        if self.field:
            self._save(self.field, self.field.said)

    def do_edit(self) -> None:
        if field := self.field:
            like = field.gold if field.said is MISSING else field.said
            self.tell("Type the right value, or null if there is none. ctrl+u clears the line.", "dim")
            begun = as_typed(like if field.gold is MISSING else field.gold)
            self.ask(field.pointer[-30:], begun, partial(self._correct, field, like))

    def do_undo(self) -> None:
        if not self._edits:
            self.tell("Nothing to undo here.")
            return
        take_back(self.work, self._edits[-1][0])
        self._reload(self._edits.pop()[1])
        self.tell("The gold is as it was.")

    def do_up(self) -> None:
        self._move(-1)

    def do_down(self) -> None:
        self._move(1)

    async def do_close(self) -> None:
        await self.docket.go_back()

    def _move(self, step: int) -> None:
        if self.active == 1:
            self._select(self._place + step)
        else:
            self.scrolled.move(step)

    def _correct(self, field: Field, like: Json, text: str) -> None:
        if not text:
            raise DocketError('Type the right value: null for none, and "" for an empty text.')
        self._save(field, typed_value(text, like))

    def _save(self, field: Field, value: Json) -> None:
        assert self.served
        if edit := set_field(self.work, self.served.case, field.path, value):
            self._edits.append((edit, self._place))
        self._reload(self._place + (value is not MISSING))
        self.tell(f"✓ {field.pointer} is {brief(value, 40) if value is not MISSING else 'not in the gold'}", "good")

    def _reload(self, place: int) -> None:
        assert self.served
        self.served = replace(self.served, case=self.work.open(self.served.case.id)[0].case)
        self._fields = fields_of(self.served.case.record.output, self.served.case.record.gold)
        self._select(place)

    def _select(self, place: int) -> None:
        self._place = min(max(place, 0), len(self._fields))
        rows = [partial(_lines, each) for each in self._fields]
        self.panes[1].show_sections("Fields", rows, None, pointing=True)
        self.panes[1].go_to(min(self._place, len(rows) - 1))
        self.mark_value(self.field.said if self.field else MISSING)
        self.redraw_question()
        self.redraw_frame()

    def texts_came(self) -> None:
        self.mark_value(self.field.said if self.field else MISSING)

    def mark_value(self, value: Json) -> None:
        """In the input, wherever it stands as text, and on the page of a PDF that has it."""
        if self.page:
            self.page.find(spellings_of(value))
        for side_view in self.side_views:
            side_view.sought = spellings_of(value)
            side_view.draw()
            if side_view.sought and any(side_view.sought.search(block.text) for block in side_view.blocks):
                side_view.pane.seek(lambda line: any(role == "found" for _, role in line))


def spellings_of(value: Json) -> re.Pattern[str] | None:
    """A number is found with any separators, so 1234.5 is in "1.234,50"."""
    if type(value) in (int, float):
        whole, _, fraction = f"{abs(value):f}".rstrip("0").partition(".") if abs(value) < 1e15 else (str(value), "", "")
        ending = rf"[.,]{fraction}0*" if fraction else r"(?:[.,]0+)?"
        digits = "[ ,.’']?".join(whole)
        return re.compile(rf"((?<!\d)(?<!\d[.,]){digits}{ending}(?![.,]?\d))")
    if isinstance(value, str) and 0 < len(value.strip()) <= 200:
        return re.compile("(" + r"\s+".join(map(re.escape, value.split())) + ")", re.IGNORECASE)
    return None


def _shown(value: Json) -> str:
    return "(left out)" if value is MISSING else as_typed(value)


def _lines(field: Field, width: int) -> Iterator[Line]:
    checked = field.gold is not MISSING
    right = checked and field.said is not MISSING and canonical(field.gold) == canonical(field.said)
    line = [("✓ ", "good") if right else ("≠ ", "mark") if checked else ("  ", "plain")]
    line += [(f"{field.pointer[1:] or '/'} ", "key"), (_shown(field.said), "plain")]
    line += [(f" → {_shown(field.gold)}", "added")] if checked and not right else []
    return iter(clip(wrap(line, width, 4), 4, width))
