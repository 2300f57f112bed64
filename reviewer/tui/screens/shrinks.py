"""The Shrinks screen, where shrunk cases are confirmed, and one shrink's steps."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from evaldocket.review.layout import marks_of
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.values import Json, dumps, pointer, walk
from evaldocket.shrink import review
from evaldocket.shrink.review import CONFIRM, REJECTIONS, Decider, Group, Step, ancestry, steps_of, trials_on
from evaldocket.text import Line, clip, plural, wrap
from evaldocket.tui import keys
from evaldocket.tui import shrink_text as words
from evaldocket.tui.documents import response_lines, rule_line
from evaldocket.tui.screens.base import Choice, Picker
from evaldocket.tui.screens.case_panes import attachments_in
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.screens.editor import InputEditor
from evaldocket.tui.screens.listed import ListedScreen
from evaldocket.tui.screens.regressions import RegressionsScreen
from evaldocket.tui.shrink_text import diff_lines
from evaldocket.tui.widgets import Lines, Rows

if TYPE_CHECKING:
    from evaldocket.shrink.trials import TrialRunner


_NONE = "No shrinks yet. A shrink cuts a failure down to a small case. Press {} to shrink a run's failures."
_PINS_OFFERED = 500


class LineageScreen(ListedScreen):
    """One shrink's steps, with the diff and outputs of the one under the cursor."""

    def __init__(self, session: ReviewSession) -> None:
        self.session = session
        self.group: Group | None = None
        self.steps: dict[int, Step] = {}
        self._kept: list[Step] = []
        self._attachments: set[str] = set()  # The original's.
        self._list = Rows[Step](self._draw, "steps", moved=self._show_step)
        super().__init__(self._list)
        self._title = Lines()
        self._all_trials = self._raw = self._busy = False
        self._pins: dict[int, list[str]] = {}

    @property
    def step(self) -> Step | None:
        return self._list.current

    def body(self) -> ComposeResult:
        yield from (self._title, *super().body())

    def changed(self, shrink_id: int, step_id: int | None) -> None:
        """The target has been called, and the shrink has new trials or steps."""
        raise NotImplementedError

    def show(self, group: Group | None, step_id: int | None = None) -> None:
        self.group = group
        if group:
            self._attachments = self.session.attachments_of(group.shrink.name, group.shrink.run)
            self.steps = steps_of(self.session.store, group)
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
        self._list.show(listed, _NONE.format(keys.shown("open")))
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

    def do_copy(self) -> None:
        if step := self.step:
            self.copy(*(("output", step.shown.output) if self.active == 1 and step.shown else ("input", step.input)))

    def do_replay(self) -> None:
        if step := self.step:
            self.replay(step)

    def replay(self, step: Step, then: Callable[[], None] = lambda: None) -> None:
        runner = self._runner()
        self._live(runner, lambda: (step.id, _tally("Replayed", runner.replay(step.id, step.input))), then)

    async def do_edit(self) -> None:
        if step := self.step:
            await self.docket.open(InputEditor(step.input, partial(self._try_edit, self._runner(), step)))

    async def do_pin(self) -> None:
        if self.step:
            self._runner()
            parts = [
                (pointer(path), item)
                for (path, item), _ in zip(walk(self._kept[0].input), range(_PINS_OFFERED), strict=False)
            ]
            await self.docket.open(
                Picker("Pin", [Choice(at, dumps(item), partial(self._pin, at)) for at, item in parts[1:]])
            )

    def _try_edit(self, runner: "TrialRunner", parent: Step, edited: Json) -> None:
        def work() -> tuple[int, str]:
            step_id, outcomes = runner.try_edit(parent.id, edited)
            return step_id, _tally("Tried your edit", outcomes)

        self._live(runner, work)

    def _pin(self, place: str) -> None:
        assert self.group
        pins = self._pins.setdefault(self.group.shrink.id, list(self.group.shrink.versions.get("pins", [])))
        pins.append(place)
        runner = self._runner(pins)

        def work() -> tuple[None, str]:
            runner.shrink()
            return None, f"Shrank it again in {plural(runner.calls, 'call')}, with {', '.join(pins)} pinned."

        self._live(runner, work)

    def _runner(self, pins: list[str] | None = None) -> "TrialRunner":
        assert self.group
        if self._busy:
            raise DocketError("The target is still at work on the last request.")
        self.session.load_target()
        return trials_on(self.session.shrink_context, self.group, self._kept[0], pins or [])

    def _live(
        self, runner: "TrialRunner", work: Callable[[], tuple[int | None, str]], then: Callable[[], None] = lambda: None
    ) -> None:
        """Call the target in the background. Other shrinks can be judged meanwhile."""
        doing = f"Calling {runner.shrink_context.target.name}"
        runner.on_call = lambda _: self.call_later(
            self.tell, f"{doing}: {runner.calls} of at most {runner.budget}…", "dim"
        )

        def guarded() -> tuple[int | None, str]:
            try:
                return work()
            finally:
                self._busy = False

        def done(result: tuple[int | None, str]) -> None:
            self.changed(runner.shrink_id, result[0])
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
            title += plural(len(self._kept), "step")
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
        kept = attachments_in(self.step.input, self._attachments) if self.step and self._attachments else ()
        self.show_files(dict.fromkeys(kept, "Input"), same=True)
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


class ShrinksScreen(LineageScreen):
    """The shrinks in turn, each to be confirmed or rejected."""

    FOOTER = ("next", "outline", "open", "undo", "edit", "replay", "more", "subject", "pin", "pane", "zoom", "raw")
    ABOUT = (
        "A shrink cuts a failing input down to what causes the failure. Confirm the step under the cursor if it is in "
        "the domain, reproduces, and you can say in a line why it fails; it then becomes a regression test. If it lost "
        "its meaning on the way, keep an ancestor. 3 to 6 reject it, and 7 confirms every failure that its cause "
        "explains.\n\nReplay, edit and pin call the target. It and the rubric are the project's, or are named with "
        "`evaldocket review --target FILE --rubric FILE`."
    )

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__(session)
        self._groups: list[Group] = []
        self._place = -1
        self._decider = Decider(session.store, session.reviewer)

    @property
    def HINTS(self) -> dict[str, str]:  # type: ignore[override]
        hints = {"outline": "regressions", "subject": "its cases", "more": "trials"}
        return hints | {"open": "causes" if self.group else "shrink a run's failures"}

    def footer_actions(self) -> tuple[str, ...]:
        return super().footer_actions() if self.group else ("open",)

    def enter(self) -> None:
        self._load(self.group.shrink.id if self.group else None)

    def job_ended(self) -> None:
        if not self.group:  # Otherwise the cursor could move between a look and a key.
            self.enter()

    def summary(self) -> str:
        if not self.group:
            return ""
        left = sum(group.decision is None for group in self._groups)
        return f"{self._place + 1}/{len(self._groups)} · {left} to decide"

    def question_lines(self, width: int) -> Iterator[Line]:
        if self.group and (step := self.step):
            yield from clip(words.property_lines(self.group.shrink, step, width), 2, width)
            yield from words.check_lines(self.group, step, width, live=self.session.shrink_context is not None)
            yield from clip(words.decision_lines(self.group, width), 2, width)
            yield from words.option_lines(width, keys.keys_of("answer"), self.group.shrink.cause)

    def changed(self, shrink_id: int, step_id: int | None) -> None:
        if self.group and self.group.shrink.id == shrink_id and not self.prompt.display:
            self._load(shrink_id, step_id)

    def do_answer(self, digit: int) -> None:
        if not (self.group and (step := self.step)):
            return
        if digit == 1:
            self._confirm(self.group, step)
        elif digit == 2:
            if (ancestor := review.ancestor_to_offer(self.steps, step)) is None:
                raise DocketError("No ancestor of this step passes the checks.")
            self.go_to(ancestor.id)
            self._confirm(self.group, ancestor)
        elif 3 <= digit < 3 + len(REJECTIONS):
            self._decide(self.group, step, list(REJECTIONS)[digit - 3], "", "")
        elif digit == 3 + len(REJECTIONS) and self.group.cases:
            self._confirm(self.group, step, whole=True)

    async def do_subject(self) -> None:
        if self.group:
            await self.docket.open(CasesScreen(self.session, self.group.cases))

    def do_undo(self) -> None:
        if undone := self._decider.undo():
            self._load(undone.shrink_id, undone.step_id)
        self.tell("Undid your decision." if undone else "Nothing to undo.")

    def do_redo(self) -> None:
        self._load(self._decider.redo().shrink_id)
        self.tell("Your decision stands again.")

    def do_next(self) -> None:
        self._turn(self._place + 1)

    def do_previous(self) -> None:
        self._turn(self._place - 1)

    do_right, do_left = do_next, do_previous

    async def do_outline(self) -> None:
        await self.docket.open(RegressionsScreen(self.session))

    async def do_open(self) -> None:
        if not self.group:
            await self.docket.take("shrink")
            return
        choices = [
            Choice(
                f"{group.shrink.property.severity:<8} {group.shrink.failure}",
                _state(group),
                partial(self._turn, place),
            )
            for place, group in enumerate(self._groups)
        ]
        await self.docket.open(Picker("Cause", choices))

    def _confirm(self, group: Group, step: Step, *, whole: bool = False) -> None:
        def explain(excuse: str) -> None:
            if failed and not excuse:
                raise DocketError("Give the reason, or press esc.")
            self.tell("")
            self.ask(
                "Why does it fail?",
                "",
                lambda explanation: self._decide(group, step, CONFIRM, explanation, excuse, whole=whole),
            )

        def replayed() -> None:
            """The reviewer may have moved on while the target was called."""
            now = None if self.prompt.display else self.step
            if self.group and now and now.id == step.id and review.was_replayed(now):
                self._confirm(self.group, now, whole=whole)

        if self.session.shrink_context and not (review.was_replayed(step) or review.failed_checks(step)):
            self.replay(step, replayed)
        elif failed := review.objections(group.shrink, step):
            ancestor = review.ancestor_to_offer(self.steps, step)
            offer = (
                f" Or {keys.shown('close')}, then {keys.keys_of('answer')[1]} for the {ancestor.size:,} B ancestor."
                if ancestor
                else ""
            )
            unproven = f"Never replayed. To replay it: {keys.shown('close')}, then {keys.shown('replay')}."
            self.tell(f"This step fails a check.{offer}" if review.failed_checks(step) else unproven, "error")
            self.ask("Why confirm it anyway?", "", explain)
        else:
            explain("")

    def _decide(
        self, group: Group, step: Step, act: str, explanation: str, excuse: str, *, whole: bool = False
    ) -> None:
        covered = self._decider.decide(group, step, act, explanation, excuse, whole=whole)
        self._load(None)
        done = "Confirmed" if act == CONFIRM else "Rejected"
        ended = f" All are decided; {keys.shown('outline')} lists the regressions." * all(
            g.decision for g in self._groups
        )
        also = f", and {plural(covered, 'failure')} of its cause" * whole
        self.tell(f"{done} {group.shrink.name}{also}.{ended}", "good")

    def _load(self, shrink_id: int | None, step_id: int | None = None) -> None:
        """Show this shrink; without one, the next that is undecided."""
        self._groups = review.groups(self.session.store)
        holds = [
            n for n, group in enumerate(self._groups) if shrink_id in [s.id for s in (group.shrink, *group.others)]
        ]
        undecided = [n for n, group in enumerate(self._groups) if group.decision is None]
        onward = [n for n in undecided if n > self._place]
        self._turn((holds or onward or undecided or [max(self._place, 0)])[0], step_id)

    def _turn(self, place: int, step_id: int | None = None) -> None:
        self._place = place % len(self._groups) if self._groups else -1
        self.show(self._groups[self._place] if self._groups else None, step_id)


def _state(group: Group) -> str:
    state, shrink = review.state_of(group.decision) if group.decision else "to decide", group.shrink
    about = (
        [f"{shrink.cause.explains:,} in {shrink.run}", state, shrink.cause.condition.replace("input.", "")]
        if shrink.cause
        else [f"no cause, in {shrink.run}", state]
    )
    return " · ".join([*about, shrink.name])
