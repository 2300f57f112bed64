"""One shrink's steps, with the diff and outputs of the one under the cursor, and the keys that call the target."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from evaldocket.campaign.shrinking.confirming import Group
from evaldocket.campaign.shrinking.deciding import Step, ancestry, session_on, steps_of
from evaldocket.formats.json_text import safe_dumps
from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import canonical, dumps, pointer, walk
from evaldocket.tui.documents.painting import response_lines, rule_line
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.panes import PanesScreen
from evaldocket.tui.widgets.painted import Lines, Scrolling
from evaldocket.tui.widgets.rows import Rows
from evaldocket.views import shrink as words
from evaldocket.views.diff import diff_lines
from evaldocket.views.lines import Line, plural, wrap
from evaldocket.views.showing.exhibit import marks_of

if TYPE_CHECKING:
    from evaldocket.campaign.shrinking.session import Session

_NONE = "No shrinks yet. `evaldocket shrink --rubric FILE --target FILE` makes some from a run's failures."
_PINS_OFFERED = 500


class LineageScreen(PanesScreen):
    def __init__(self, sitting: Sitting) -> None:
        super().__init__()
        self.sitting = sitting
        self.group: Group | None = None
        self.steps: dict[int, Step] = {}
        self._kept: list[Step] = []
        self._list = Rows[Step](self._draw, "steps", moved=self._show_step)
        self._title = Lines()
        self._all_trials = self._raw = self._busy = False
        self._pins: dict[int, list[str]] = {}
        self.activate(None)

    @property
    def step(self) -> Step | None:
        return self._list.current

    @property
    def scrolled(self) -> Scrolling:
        return self.active_pane or self._list

    def body(self) -> ComposeResult:
        yield from (self._title, self._list, *super().body())

    def changed(self, shrink_id: int, step_id: int | None) -> None:
        """The target has been called, and the shrink has new trials or steps."""
        raise NotImplementedError

    def show(self, group: Group | None, step_id: int | None = None) -> None:
        self.group = group
        if group:
            self.steps = steps_of(self.sitting.store, group)
            self._kept = ancestry(self.steps, group.shrink.result_id)
            step_id = (
                step_id if step_id in self.steps else group.decision.step_id if group.decision else self._kept[-1].id
            )
        self.go_to(step_id)
        self._title.show(self._title_lines)
        self.redraw_frame()

    def go_to(self, step_id: int | None) -> None:
        self._all_trials |= step_id is not None and self.steps[step_id] not in self._kept_or_edited()
        listed = list(self.steps.values()) if self._all_trials else self._kept_or_edited()
        self._list.show(listed, _NONE)
        self._list.move(next((n for n, step in enumerate(listed) if step.id == step_id), 0))

    def _kept_or_edited(self) -> list[Step]:
        return [*self._kept, *(step for step in self.steps.values() if step.cut == "edited" and step not in self._kept)]

    def do_more(self) -> None:
        if step := self.step:
            self._all_trials = not self._all_trials
            self.go_to(next(each for each in ancestry(self.steps, step.id)[::-1] if each in self._kept).id)
            others = len(self.steps) - len(self._kept_or_edited())
            self.tell(
                f"{plural(others, 'rejected trial')} {'listed, marked ✗' if self._all_trials else 'hidden'}.", "dim"
            )

    def do_raw(self) -> None:
        self._raw = not self._raw
        self._show_step()

    def do_pane(self) -> None:
        self.activate({None: 0, 0: 1, 1: None}[self.active])

    def do_zoom(self) -> None:
        self.activate(self.active or 0)
        super().do_zoom()
        self._list.display = not self.zoomed

    def do_copy(self) -> None:
        if step := self.step:
            self.copy(*(("output", step.shown.output) if self.active == 1 and step.shown else ("input", step.input)))

    def do_replay(self) -> None:
        if step := self.step:
            self.replay(step)

    def replay(self, step: Step, then: Callable[[], None] = lambda: None) -> None:
        session = self._session()
        self._live(session, lambda: (step.id, _tally("Replayed", session.replay(step.id, step.input))), then)

    def do_edit(self) -> None:
        if step := self.step:
            self.ask("Input", safe_dumps(step.input), partial(self._try_edit, self._session(), step))

    async def do_pin(self) -> None:
        if self.step:
            self._session()
            parts = [
                (pointer(path), item)
                for (path, item), _ in zip(walk(self._kept[0].input), range(_PINS_OFFERED), strict=False)
            ]
            await self.docket.open(
                Picker("Pin", [Choice(at, dumps(item), partial(self._pin, at)) for at, item in parts[1:]])
            )

    def _try_edit(self, session: "Session", parent: Step, text: str) -> None:
        try:
            edited = parse_strictly(text)
        except ParseError as error:
            raise DocketError(f"That is not JSON: {error.message}") from error

        if canonical(edited) == canonical(parent.input):
            raise DocketError("Nothing was changed. Edit it, or press esc.")

        def work() -> tuple[int, str]:
            step_id, outcomes = session.try_edit(parent.id, edited)
            return step_id, _tally("Tried your edit", outcomes)

        self._live(session, work)

    def _pin(self, place: str) -> None:
        assert self.group
        pins = self._pins.setdefault(self.group.shrink.id, list(self.group.shrink.versions.get("pins", [])))
        pins.append(place)
        session = self._session(pins)

        def work() -> tuple[None, str]:
            session.shrink()
            return None, f"Shrank it again in {plural(session.calls, 'call')}, with {', '.join(pins)} pinned."

        self._live(session, work)

    def _session(self, pins: list[str] | None = None) -> "Session":
        assert self.group
        if self._busy:
            raise DocketError("The target is still at work on the last request.")
        return session_on(self.sitting.workshop, self.group, self._kept[0], pins or [])

    def _live(
        self, session: "Session", work: Callable[[], tuple[int | None, str]], then: Callable[[], None] = lambda: None
    ) -> None:
        """Call the target in the background. Other shrinks can be judged meanwhile."""
        doing = f"Calling {session.workshop.target.name}"
        session.on_call = lambda _: self.call_later(
            self.tell, f"{doing}: {session.calls} of at most {session.budget}…", "dim"
        )

        def guarded() -> tuple[int | None, str]:
            try:
                return work()
            finally:
                self._busy = False

        def done(result: tuple[int | None, str]) -> None:
            self.changed(session.shrink_id, result[0])
            self.tell(result[1])
            then()

        self._busy = True
        self.tell(f"{doing}…", "dim")
        self.in_background(guarded, done, writes=True)

    def _title_lines(self, width: int) -> Iterator[Line]:
        if self.group:
            shrink, others = self.group.shrink, self.group.others
            also = f"; also from {', '.join(other.name for other in others)}" if others else ""
            source = "INFERRED from a log: " if shrink.versions.get("inferred") else ""
            title = f"{source}{shrink.name} of {shrink.run}, {shrink.source}{also} · "
            title += f"{plural(len(self._kept), 'step')}: size, hits of all trials, cut"
            yield rule_line(title, width)

    def _draw(self, step: Step, width: int) -> Line:
        decided = self.group and self.group.decision and self.group.decision.step_id == step.id
        note = " decided" if decided else " result" if step is self._kept[-1] else ""
        return words.step_line(step, width, kept=step in self._kept, note=note)

    def _show_step(self) -> None:
        if self.group and (step := self.step):
            root, whole = self._kept[0], step is self._kept[-1] or step.parent_id is None
            before = root if whole else self.steps[step.parent_id or 0]
            title = "Input" + ("" if step is root else " · from the original" if whole else " · this cut")
            cause = self.group.shrink.cause if step is self._kept[-1] else None

            def lines(width: int) -> Iterator[Line]:
                if cause:
                    yield from words.cause_lines(cause, step.input, width)
                    yield rule_line("from the original", width)
                yield from diff_lines(before.input, step.input, width, changed_first=not whole)

            self.panes[0].show("Input · what matters" if cause else title, lines)
            self.panes[1].show("Output", partial(self._outputs, self.group, step, root))
        self.redraw_question()

    def _outputs(self, group: Group, step: Step, root: Step, width: int) -> Iterator[Line]:
        for each in dict.fromkeys([step, root]):
            if each is not step:
                yield rule_line("the original's output", width)
            finding = words.finding_in(group.shrink, each)
            if each.shown is None:
                yield [("(not called)", "dim")]
                continue
            if others := [code for code, *_ in each.shown.findings if code != group.shrink.failure.code]:
                yield from wrap([(f"Other findings: {', '.join(dict.fromkeys(others))}", "warning")], width)
            yield from response_lines(each.shown.output, width, marks_of(finding) if finding else [], raw=self._raw)


def _tally(did: str, outcomes: list[bool]) -> str:
    return f"{did}: it failed in {sum(outcomes)} of {len(outcomes)} new calls."
