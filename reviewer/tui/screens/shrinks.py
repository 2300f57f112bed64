"""Judging shrunk cases: is this the same failure, still meaningful, and can it be explained?"""

from collections.abc import Iterator
from functools import partial

from evaldocket.campaign.shrinking import confirming
from evaldocket.campaign.shrinking.confirming import Group
from evaldocket.campaign.shrinking.deciding import CONFIRM, REJECTIONS, Decider, Step
from evaldocket.reviewing.sitting import Sitting
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.tui import keys
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.screens.dialogs import Choice, Picker
from evaldocket.tui.screens.lineage import LineageScreen
from evaldocket.views import shrink as words
from evaldocket.views.lines import Line, clip, plural


class ShrinksScreen(LineageScreen):
    FOOTER = ("next", "open", "subject", "more", "undo", "replay", "edit", "pin", "pane", "zoom", "raw")
    HINTS = {"open": "causes", "subject": "its cases", "more": "trials"}
    ABOUT = (
        "A shrink cuts a failing input down to what causes the failure. Confirm the step under the cursor if it is in "
        "the domain, reproduces, and you can say in a line why it fails; it then becomes a regression test. If it lost "
        "its meaning on the way, keep an ancestor. 3 to 6 reject it, and 7 confirms every failure that its cause "
        "explains.\n\nReplay, edit and pin need `evaldocket review --target FILE --rubric FILE`."
    )

    def __init__(self, sitting: Sitting, chosen: Filter) -> None:
        super().__init__(sitting)
        self._groups: list[Group] = []
        self._place = -1
        self._decider = Decider(sitting.store, sitting.reviewer)

    def enter(self) -> None:
        self._load(self.group.shrink.id if self.group else None)

    def summary(self) -> str:
        if not self.group:
            return ""
        left = sum(group.decision is None for group in self._groups)
        return f"{self._place + 1}/{len(self._groups)} · {left} to decide"

    def question_lines(self, width: int) -> Iterator[Line]:
        if self.group and (step := self.step):
            yield from clip(words.property_lines(self.group.shrink, step, width), 2, width)
            yield from words.check_lines(self.group, step, width, live=self.sitting.workshop is not None)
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
            if (ancestor := confirming.ancestor_to_offer(self.steps, step)) is None:
                raise DocketError("No ancestor of this step passes the checks.")
            self.go_to(ancestor.id)
            self._confirm(self.group, ancestor)
        elif 3 <= digit < 3 + len(REJECTIONS):
            self._decide(self.group, step, list(REJECTIONS)[digit - 3], "", "")
        elif digit == 3 + len(REJECTIONS) and self.group.cases:
            self._confirm(self.group, step, whole=True)

    async def do_subject(self) -> None:
        if self.group:
            await self.docket.open(CasesScreen(self.sitting, self.group.cases))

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

    async def do_open(self) -> None:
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
            if self.group and now and now.id == step.id and confirming.was_replayed(now):
                self._confirm(self.group, now, whole=whole)

        if self.sitting.workshop and not (confirming.was_replayed(step) or confirming.failed_checks(step)):
            self.replay(step, replayed)
        elif failed := confirming.objections(group.shrink, step):
            ancestor = confirming.ancestor_to_offer(self.steps, step)
            offer = (
                f" Or {keys.shown('close')}, then {keys.keys_of('answer')[1]} for the {ancestor.size:,} B ancestor."
                if ancestor
                else ""
            )
            unproven = "Never replayed. To replay it, start the app with --target and --rubric."
            self.tell(f"This step fails a check.{offer}" if confirming.failed_checks(step) else unproven, "error")
            self.ask("Why confirm it anyway?", "", explain)
        else:
            explain("")

    def _decide(
        self, group: Group, step: Step, act: str, explanation: str, excuse: str, *, whole: bool = False
    ) -> None:
        covered = self._decider.decide(group, step, act, explanation, excuse, whole=whole)
        self._load(None)
        done = "Confirmed" if act == CONFIRM else "Rejected"
        ended = " All are decided; `evaldocket export regressions` writes them out." * all(
            g.decision for g in self._groups
        )
        also = f", and {plural(covered, 'failure')} of its cause" * whole
        self.tell(f"{done} {group.shrink.name}{also}.{ended}", "good")

    def _load(self, shrink_id: int | None, step_id: int | None = None) -> None:
        """Show this shrink; without one, the next that is undecided."""
        self._groups = confirming.groups(self.sitting.store)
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
    act = group.decision.act if group.decision else None
    state, shrink = "to decide" if act is None else "confirmed" if act == CONFIRM else "rejected", group.shrink
    about = (
        [f"{shrink.cause.explains:,} in {shrink.run}", state, shrink.cause.condition.replace("input.", "")]
        if shrink.cause
        else [f"no cause, in {shrink.run}", state]
    )
    return " · ".join([*about, shrink.name])
