"""The screens of figures: Agreement, Calibration, Report and Team."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual.app import ComposeResult

from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.text import Page
from evaldocket.tui import keys
from evaldocket.tui.screens.base import BaseScreen, Choice, Picker
from evaldocket.tui.screens.cases import CasesScreen
from evaldocket.tui.widgets import Report

if TYPE_CHECKING:
    from evaldocket.reports.agreement import AgreementResult, Subject
    from evaldocket.reports.calibration import CalibrationResult, GraderCalibration


class FiguresScreen(BaseScreen):
    """A page of figures that is measured in the background, whose rows open their cases."""

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__()
        self.report = Report()
        self.report.show(lambda page: page.say("Counting…", "dim"))
        self.session, self.filter = session, chosen
        self.by: str | None = None

    @property
    def scrolled(self) -> Report:
        return self.report

    def body(self) -> ComposeResult:
        yield self.report

    def summary(self) -> str:
        return str(self.filter)

    def figures(self) -> Callable[[Page], None]:
        """Work the figures out, and give what draws them. It runs in the background, so it may import NumPy."""
        raise NotImplementedError

    def measure(self, *, keep_place: bool = False) -> None:
        self.tell("Counting…", "dim")
        self.in_background(self._figures_or_why_not, partial(self.show, keep_place=keep_place))

    def _figures_or_why_not(self) -> Callable[[Page], None]:
        try:
            if unknown := self.session.unknown_values(self.filter):
                raise DocketError(" ".join(unknown))
            return self.figures()
        except DocketError as error:
            return partial(Page.say, text=str(error), role="warning")

    def show(self, draw: Callable[[Page], None], *, keep_place: bool) -> None:
        self.report.show(draw, keep_place=keep_place)
        if self.by and not keep_place:
            self.report.go_to("By ")
        self.tell("")

    async def do_close(self) -> None:
        await self.docket.go_back()

    def enter(self) -> None:
        self.measure(keep_place=True)

    def leave(self) -> None:
        self.cancel()  # It counts afresh when it comes back.

    def do_left(self) -> None:
        self.report.sideways(-1)

    def do_right(self) -> None:
        self.report.sideways(1)

    async def do_open(self) -> None:
        if self.report.link:
            await self.docket.open(CasesScreen(self.session, Filter.parse(self.report.link.filter)))

    async def do_work(self) -> None:
        if self.report.link:
            await self.docket.review_only(self.report.link.filter)

    def do_filter(self) -> None:
        self.ask("Count only", str(self.filter), lambda text: self._narrow(Filter.parse(text)))

    async def do_by(self) -> None:
        names = self.session.slices()
        choices = [Choice(name, "failure type" * (name == "code"), partial(self._slice_by, name)) for name in names]
        await self.docket.open(Picker("Slice by", choices))

    async def do_run(self) -> None:
        names, rest = self.session.runs(), self.filter.without("run")
        choices = [
            Choice(name or "(all)", "", partial(self._narrow, rest.plus("run", name))) for name in [*names, None]
        ]
        await self.docket.open(Picker("Run", choices))

    def _slice_by(self, name: str) -> None:
        self.by = name
        self.measure()

    def _narrow(self, chosen: Filter) -> None:
        self.filter = self.session.checked(chosen)
        self.redraw_frame()
        self.measure()


class AgreementScreen(FiguresScreen):
    """How far a grader agrees with people, overall and by slice."""

    FOOTER = ("open", "by", "subject", "run", "filter", "work")
    HINTS = {"open": "cases", "work": "label"}
    ABOUT = (
        "People are taken as the truth. TPR is the share of their passes that the grader passes, and TNR the share of "
        "their fails that it catches. Kappa is agreement beyond chance: 0 is none, 1 is perfect. Brackets and bars are "
        "95% intervals, in which variants of one case do not count as independent.\n\nThe queue shows failures more "
        "often than they occur, so figures “as labelled” can be far off. Estimates undo that, for the whole run."
    )

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__(session, chosen)
        self._measured: AgreementResult | None = None
        self._shown: tuple[str, str | None] | None = None  # The criterion and the grader.

    async def do_subject(self) -> None:
        choices = [Choice(pair[0], pair[1] or "no grader", partial(self._choose, pair)) for pair in self._pairs()]
        await self.docket.open(Picker("Criterion and grader", choices))

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.agreement import measure_agreement

        by = [self.by] if self.by else self.session.likely_slices()
        shown = partial(_among, chosen=self._shown)
        found = measure_agreement(self.session.store, self.filter, by=by, who=self.session.reviewer, shown=shown)
        return partial(self._draw, found, shown(found.subjects))

    def _pairs(self) -> list[tuple[str, str | None]]:
        return _pairs(self._measured.subjects if self._measured else [])

    def _choose(self, pair: tuple[str, str | None]) -> None:
        self._shown = pair
        self.measure()

    def show(self, draw: Callable[[Page], None], *, keep_place: bool) -> None:
        super().show(draw, keep_place=keep_place)
        if self.report.page.lines and len(pairs := self._pairs()) > 1:
            self.tell(
                f"One of {len(pairs)} pairs of criterion and grader; {keys.shown('subject')} chooses another.", "dim"
            )

    def _draw(self, measured: "AgreementResult", shown: tuple[str, str | None] | None, page: Page) -> None:
        from evaldocket.reports.agreement_text import draw_agreement

        self._measured, only = measured, None
        if shown:
            name, grader = shown
            only = (next(subject for subject in measured.subjects if subject.name == name), grader)
        draw_agreement(page, measured, only)


def _pairs(subjects: "list[Subject]") -> list[tuple[str, str | None]]:
    return [(subject.name, row.grader) for subject in subjects for row in subject.rows if row.slice is None]


def _among(subjects: "list[Subject]", chosen: tuple[str, str | None] | None) -> tuple[str, str | None] | None:
    pairs = _pairs(subjects)
    return chosen if chosen in pairs else next(iter(pairs), None)


class CalibrationScreen(FiguresScreen):
    """Whether a grader can be trusted, and where to label next."""

    FOOTER = ("work", "open", "compare", "by", "subject", "edit", "run", "filter")
    HINTS = {"open": "cases", "work": "label", "subject": "grader", "edit": "width"}
    ABOUT = (
        "A grader is trusted when the whole 95% interval of each figure clears the rubric's bar, and not trusted when "
        "one lies wholly short of it. The ceiling is how far people agree with each other: a grader cannot be shown to "
        "do better. Once the store is split, only the holdout counts.\n\n"
        "Decide how many to label before you look, since stopping when it looks good biases the figures."
    )

    def __init__(self, session: ReviewSession, chosen: Filter) -> None:
        super().__init__(session, chosen)
        self._width = 0.1
        self._graders: list[GraderCalibration] = []
        self._shown: tuple[str, str] | None = None

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.calibration import calibrate

        by, session = [self.by] if self.by else [], self.session
        shown = partial(_calibrated_among, chosen=self._shown)
        found = calibrate(session.store, self.filter, None, by, self._width, session.reviewer, shown=shown)
        return partial(self._draw, found, shown(found.graders))

    async def do_subject(self) -> None:
        choices = [Choice(each.grader, each.criterion, partial(self._choose, each)) for each in self._graders]
        await self.docket.open(Picker("Grader", choices))

    async def do_compare(self) -> None:
        if (old := self._current()) is None:
            return
        chosen = self.filter.without("criterion").plus("criterion", old.criterion)
        choices = [
            Choice(
                new.grader, "", partial(self.docket.open, BridgeScreen(self.session, chosen, old.grader, new.grader))
            )
            for new in self._graders
            if new.criterion == old.criterion and new is not old
        ]
        await self.docket.open(
            Picker(f"From {old.grader} to", choices, "No other grader. Run one with `evaldocket grade`.")
        )

    def do_edit(self) -> None:
        self.ask("Width to aim at", "", self._aim)

    def _aim(self, text: str) -> None:
        if not text.replace(".", "", 1).isdecimal() or not 0 < float(text) < 1:
            raise DocketError("Give a width between 0 and 1, such as 0.05.")
        self._width = float(text)
        self.measure(keep_place=True)

    def _choose(self, each: "GraderCalibration") -> None:
        self._shown = (each.criterion, each.grader)
        self.measure()

    def _current(self) -> "GraderCalibration | None":
        return _calibrated_among(self._graders, self._shown)

    def _draw(self, calibration: "CalibrationResult", shown: "GraderCalibration | None", page: Page) -> None:
        from evaldocket.reports.calibration_text import draw_calibration

        self._graders = calibration.graders
        if len(self._graders) > 1:
            page.say(f"One of {len(self._graders)} graders; {keys.shown('subject')} chooses another.", "dim")
        draw_calibration(page, calibration, shown)


def _calibrated_among(graders: "list[GraderCalibration]", chosen: tuple[str, str] | None) -> "GraderCalibration | None":
    named = [each for each in graders if (each.criterion, each.grader) == chosen]
    return next(iter(named or graders), None)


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


class ReportScreen(FiguresScreen):
    FOOTER = ("open", "by", "run", "compare", "filter", "work")
    HINTS = {"open": "cases", "work": "label"}
    ABOUT = (
        "Validity is the share of answered calls whose output fits the schema. Field accuracy is the share of gold "
        "fields that valid outputs get right, and the score is the two multiplied. Brackets and bars are 95% "
        "intervals, in which variants of one case do not count as independent. Each row opens the cases against it."
    )

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.scorecard import scorecard
        from evaldocket.reports.scorecard_text import draw_report

        return partial(draw_report, card=scorecard(self.session.store, self.filter, [self.by] if self.by else []))

    async def do_compare(self) -> None:
        shown, rest = self.session.run_under(self.filter), self.filter.without("run")
        choices = [
            Choice(run, "", partial(self.docket.open, CompareScreen(self.session, rest, run, shown)))
            for run in self.session.runs()
            if run != shown
        ]
        none = "No other run. `evaldocket run --from-run` gives another system the same inputs."
        await self.docket.open(Picker(f"Baseline for {shown}", choices, none))


class CompareScreen(FiguresScreen):
    FOOTER = ("close", "open", "right", "by", "filter")
    HINTS = {"open": "cases side by side", "right": "fixed"}
    ABOUT = "Two runs on identical inputs. A count under broke or fixed opens those cases, with both outputs."

    def __init__(self, session: ReviewSession, chosen: Filter, baseline: str, candidate: str) -> None:
        super().__init__(session, chosen)
        self._names = [baseline, candidate]

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.reports.compare import compare, draw_comparisons

        by = [self.by] if self.by else []
        return partial(draw_comparisons, found=compare(self.session.store, self._names, self.filter.without("run"), by))


class TeamScreen(FiguresScreen):
    FOOTER = ("close", "open", "run", "filter")
    HINTS = {"open": "tagged cases"}
    ABOUT = "Each reviewer's work. `evaldocket reviewers --set-aside NAME` stops a reviewer's votes from counting."

    def figures(self) -> Callable[[Page], None]:
        from evaldocket.review.team import draw_team, team_of
        from evaldocket.text import draw_tags

        team, counted = team_of(self.session.store, self.filter), self.session.tags(self.filter)

        def draw(page: Page) -> None:
            draw_team(page, team)
            draw_tags(page, counted)

        return draw
