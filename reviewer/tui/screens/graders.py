"""The Graders screen: whether a grader can be trusted, and in a second view, how it agrees with people."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from evaldocket.review.review_session import GraderKey, ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Page
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Choice, Picker
from evaldocket.tui.screens.figures import FiguresScreen

if TYPE_CHECKING:
    from evaldocket.reports.agreement import Subject
    from evaldocket.reports.calibration import CalibrationResult, GraderCalibration


class GradersScreen(FiguresScreen):
    """One grader on one criterion at a time. Its two views share that choice, the filter and the slice."""

    HINTS = {"open": "cases", "work": "label", "subject": "grader", "edit": "width", "calibration": "trust"}
    ABOUT = (
        "People are taken as the truth. A grader is trusted when the whole 95% interval of each figure clears the "
        "rubric's bar, and not trusted when one lies wholly short of it. Variants of one case do not count as "
        "independent, and once the store is split, only the holdout counts. A slice opens the grader's mistakes there."
        "\n\nThe agreement view has the figures of the newest run, the table of labels against grades, and every slice."
        "\n\nDecide how many to label before you look, since stopping when it looks good biases the figures."
    )

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__(session, chosen)
        self._view = "calibration"
        self._width: float | None = None
        self._listed: list[GraderKey] = []
        self._drawn: GraderKey | None = None

    def turn_to(self, view: str) -> None:
        """Also when the view stays, the grader may have been chosen elsewhere."""
        if view != self._view or self.session.grader_shown not in (None, self._drawn):
            self.report.show(lambda page: page.say("Counting…", "dim"))
        self._view = view

    def summary(self) -> str:
        return " · ".join(filter(None, ["agreement" if self._view == "agreement" else "trust", str(self.filter)]))

    def footer_actions(self) -> tuple[str, ...]:
        if self._view == "agreement":
            return ("calibration", "open", "by", "subject", "work", "run", "filter", "compare")
        return ("agreement", "open", "work", "subject", "by", "compare", "run", "filter", "edit")

    def figures(self) -> Callable[[Page], None]:
        """Only the grader that is shown counts as a look at the holdout."""
        from evaldocket.reports.agreement import measure_agreement
        from evaldocket.reports.agreement_text import draw_agreement
        from evaldocket.reports.calibration_text import draw_calibration, draw_verdict

        session, wanted = self.session, self.session.grader_shown
        if self._view != "agreement":
            found, one = self._calibrated(lambda listed: _among(listed, wanted))
            listed = [each.key for each in found.graders]
            return partial(
                self._draw, listed, one.key if one else None, partial(draw_calibration, calibration=found, only=one)
            )

        def shown(subjects: "list[Subject]") -> tuple[str, str | None] | None:
            key = _among(_keys_of(subjects), wanted)
            return key and (key[0], key[2])

        by = [self.by] if self.by else session.likely_slices()
        measured = measure_agreement(session.store, self.filter, by=by, who=session.reviewer, shown=shown)
        key = _among(listed := _keys_of(measured.subjects), wanted)
        only = key and (next(each for each in measured.subjects if (each.name, each.option) == key[:2]), key[2])
        one = self._calibrated(lambda _: key)[1] if key and key[2] else None

        def draw(page: Page) -> None:
            if one:
                draw_verdict(page, one)
            draw_agreement(page, measured, only)

        return partial(self._draw, listed, key, draw)

    def _calibrated(
        self, choose: Callable[[list[GraderKey]], GraderKey | None]
    ) -> "tuple[CalibrationResult, GraderCalibration | None]":
        from evaldocket.reports.calibration import WIDTH, calibrate

        def shown(graders: "list[GraderCalibration]") -> "GraderCalibration | None":
            key = choose([each.key for each in graders])
            return next((each for each in graders if each.key == key), None)

        by, session = [self.by] if self.by else [], self.session
        found = calibrate(session.store, self.filter, None, by, self._width or WIDTH, session.reviewer, shown=shown)
        return found, shown(found.graders)

    def _draw(self, listed: list[GraderKey], key: GraderKey | None, draw: Callable[[Page], None], page: Page) -> None:
        self._listed, self._drawn = listed, key
        draw(page)

    def show(self, draw: Callable[[Page], None], *, keep_place: bool) -> None:
        super().show(draw, keep_place=keep_place)
        if self.report.page.lines and len(self._listed) > 1:
            self.tell(
                f"One of {len(self._listed)} pairs of criterion and grader; {keys.shown('subject')} chooses another.",
                "dim",
            )

    async def do_subject(self) -> None:
        choices = [
            Choice(key[2] or "no grader", ": ".join(filter(None, key[:2])), partial(self._choose, key))
            for key in self._listed
        ]
        await self.docket.open(Picker("Grader", choices))

    def _choose(self, key: GraderKey) -> None:
        self.session.grader_shown = key
        self.measure()

    async def do_work(self) -> None:
        """A slice opens the grader's mistakes, but labels must be drawn from all of it, and blind."""
        if self.report.link:
            await self.docket.review_only(str(Filter.parse(self.report.link.filter).without("differs")))

    async def do_compare(self) -> None:
        if not (key := self._drawn) or not (old := key[2]):
            return
        chosen = self.filter.without("criterion").plus("criterion", key[0])
        choices = [
            Choice(new, "", partial(self.docket.open, BridgeScreen(self.session, chosen, old, new)))
            for *subject, new in self._listed
            if tuple(subject) == key[:2] and new and new != old
        ]
        await self.docket.open(Picker(f"From {old} to", choices, "No other grader. Run one with `evaldocket grade`."))

    def do_edit(self) -> None:
        self.ask("Width to aim at", "", self._aim)

    def _aim(self, text: str) -> None:
        if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
            raise DocketError("Give a width between 0 and 1, such as 0.05 for five points.")
        self._width = float(text)
        self.measure(keep_place=True)


def _keys_of(subjects: "list[Subject]") -> list[GraderKey]:
    return [(each.name, each.option, row.grader) for each in subjects for row in each.rows if row.slice is None]


def _among(listed: Sequence[GraderKey], wanted: GraderKey | None) -> GraderKey | None:
    return wanted if wanted in listed else next(iter(listed), None)


class BridgeScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "cases"}
    ABOUT = "Two graders on the same labels. A case is fixed if only the new one agrees with its label."

    def __init__(self, session: ReviewSession, chosen: Filter, old: str, new: str) -> None:
        super().__init__(session, chosen)
        self._pair = (old, new)

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.calibration_text import draw_bridges
        from evaldocket.reports.grader_comparison import bridge

        return partial(draw_bridges, found=bridge(self.session.store, self.filter, *self._pair, self.session.reviewer))
