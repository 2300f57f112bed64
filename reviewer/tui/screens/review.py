"""The Review screen: the queue, one question at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from statistics import median
from time import monotonic

from textual import events

from evaldocket.reports.settled import settled_in
from evaldocket.review import case_text as words
from evaldocket.review.answers import RENEW_SECONDS, Progress, ReviewQueue, Served, TaskKey, place_of
from evaldocket.review.case_text import spoken
from evaldocket.review.orders import ORDERS, QUEUE
from evaldocket.review.review_session import StoreError
from evaldocket.rubrics.errors import DocketError
from evaldocket.text import Line, clip, wrap
from evaldocket.tui import keys
from evaldocket.tui.screens.base import Choice, Done, Picker, settled
from evaldocket.tui.screens.question import GoldScreen

_OF_VOTING = ("answer", "unsure", "options", "defer", "redo", "right", "reason", "reveal")
_WHILE_WRITING = ("up", "down", "page_up", "page_down", "pane", "help", "quit")  # By their keys that type nothing.


class ReadingScreen(GoldScreen):
    """Review in the varied order, where a line to write on takes the question's place."""

    def __init__(self, work: ReviewQueue) -> None:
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


_RETRY_SECONDS = 1.0
_GATE_REST = 0.3  # Seconds. The first look may load NumPy, which must not hold up the case that is being drawn.
_PREPARED = 6  # The next case comes from one of several strata, so each one's is made ready.


class ReviewScreen(ReadingScreen):
    """The queue, one question at a time."""

    FOOTER = (
        "note",
        "defer",
        "undo",
        "left",
        "tag",
        "pane",
        "zoom",
        "raw",
        "reveal",
        "details",
        "copy",
        "filter",
        "palette",
    )
    ABOUT = (
        "One digit answers the question and moves on, and each answer is saved at once. Findings come first, a few of "
        "each kind. Criteria are drawn from the grader's failures, abstentions and passes alike, and you see what it "
        "said only after your vote."
    )

    def __init__(self, work: ReviewQueue) -> None:
        super().__init__(work)
        self._progress: Progress | None = None
        self._seconds: deque[float] = deque(maxlen=30)
        self._looking_back = False
        self._in_hand: TaskKey | None = None  # The question that was up when the fields were opened.
        self._unsettled = 0  # Answers since the progress was last asked for.
        self._enough: dict[str, set[str]] = {}  # By run, the gated criteria that need no more labels.
        self._watching = self._behind = False

    def on_mount(self) -> None:
        self.set_interval(RENEW_SECONDS, self._keep_fresh)

    def enter(self) -> None:
        """A corrected gold brings a finding. Put first, its question would get the key that was meant for this one."""
        in_hand, self._in_hand = self._in_hand, None
        if in_hand and (served := self.work.queue.load(in_hand)).question.finding is None:
            self.show(served)
        else:
            self._advance()
        self.call_after_refresh(self.recount)

    def catch_up(self) -> bool:
        """Only with no question up, where a day may have ended."""
        if self.served is None and not self.prompt.display:
            self.enter()
        return True

    def summary(self) -> str:
        done = (
            self._progress
            and f"{min(self._progress.done + self._unsettled, self._progress.total):,}/{self._progress.total:,}"
        )
        pace = self._seconds and f"{median(self._seconds):.1f} s each"
        order = self.work.order * (self.work.order != QUEUE)
        return " · ".join(filter(None, [order, done or "", pace or "", self.reviewer, str(self.work.filter)]))

    def place(self) -> str:
        if self.work.practice:
            return "(practice) "
        if self._looking_back:
            return "(looking back) "
        if self.served and self.work.is_assigned(self.served):
            return "(assigned to you) "
        return "(deferred) " if self.served and self.served.question.deferred_by(self.reviewer) else ""

    def show(self, served: Served | None) -> None:
        super().show(served)
        if self._watching:
            self._behind = True
        elif served and not self.work.reading:
            self._watching = True
            self.set_timer(_GATE_REST, partial(self._watch_the_gate, served.case.run))

    def question_lines(self, width: int) -> Iterator[Line]:
        yield from super().question_lines(width)
        if self.work.reading:
            return
        if self.served and (name := self.served.question.criterion.id) in self._enough.get(self.served.case.run, ()):
            said = f"✓ The gate has enough labels for {name} in this run. You can stop."
            yield from clip(wrap([(said, "good")], width), 1, width)

    def upcoming(self) -> Callable[[], Iterable[int]]:
        assert self.served
        return partial(self.work.queue.upcoming, self.served.case, _PREPARED)

    def _watch_the_gate(self, run: str) -> None:
        """It reads the whole run, so it rests four times as long as it worked: a large run must not slow the keys."""
        started, self._behind = monotonic(), False

        def settled() -> set[str]:
            try:
                return settled_in(self.work.store, run)
            except DocketError:  # The next vote says what is wrong with the store.
                return set()

        def found(names: set[str]) -> None:
            if names != self._enough.get(run, set()):
                self._enough[run] = names
                self.redraw_question()
            self.set_timer(max(4 * (monotonic() - started), _GATE_REST), again)

        def again() -> None:
            if self._behind and self.served:
                self._watch_the_gate(self.served.case.run)
            else:
                self._watching = False

        self.in_background(settled, found, "gate")

    def move_on(self, served: Served, verdict: str | None, seconds: float) -> None:
        if verdict is not None and served.question.verdict_of(self.reviewer) is None:
            self._seconds.append(seconds)
            self._unsettled += 1
        self._unsettled += self.work.reading
        self._advance()

    def acknowledge(self, served: Served, verdict: str | None) -> None:
        super().acknowledge(served, verdict)
        if self.work.practice and (ruling := served.question.ruling):
            same = ruling.verdict == verdict
            said = f"{'✓' if same else '✗'} The ruling on {served.case.record.id} is {spoken(ruling.verdict or '')}: "
            self.tell([(said, "good" if same else "warning"), (ruling.note, "plain")], lines=3)

    def stepped(self, served: Served, *, undone: bool) -> None:
        if undone:
            self._looking_back = served.question.verdict_of(self.reviewer) is not None
            self.show(served)
        else:
            self._advance()
        self.recount()

    def gold_changed(self, output_id: int) -> None:
        self.work.queue.return_to(output_id)
        self.enter()

    def gold_may_change(self, output_id: int) -> None:
        self._in_hand = self.served.question.key if self.served and not self._looking_back else None
        super().gold_may_change(output_id)
        self.work.queue.return_to(output_id)

    def do_defer(self) -> None:
        if self.served and self.served.question.verdict_of(self.reviewer) is None:
            self.answer(None)
        else:
            self._advance()

    def do_left(self) -> None:
        if earlier := self.work.queue.neighbour(self.served if self._looking_back else None, earlier=True):
            self._look_at(earlier)
        else:
            self.tell("You have no earlier answer.")

    def do_right(self) -> None:
        if self._looking_back and (later := self.work.queue.neighbour(self.served, earlier=False)):
            self._look_at(later)
        else:
            self.do_close()

    def do_close(self) -> None:
        if self._looking_back:
            self.tell("")
            self._advance()

    def do_filter(self) -> None:
        self.ask("Review only", str(self.work.filter), self.narrow)

    def narrow(self, text: str) -> None:
        self.work = self.work.narrowed(text)
        self._progress = None
        self.tell("This filter gives the grade away, so votes under it are not blind." * self.work.filter.gives_away)
        self.enter()

    def do_work(self) -> None:
        if self.served is None and (wider := self.work.settled_by_others()) and wider.queue.next():
            self.work, self._progress = wider, None
            self.enter()
            self.tell("Others have labelled these already. Your votes will count beside theirs.", "dim")
        else:
            self.tell(
                "Answer what is left here first." if self.served else "There is no other question to answer here."
            )

    async def do_order(self) -> None:
        choices = [Choice(name, about, partial(self.reorder, name)) for name, about in ORDERS.items()]
        await self.docket.open(Picker("Order", choices))

    def reorder(self, order: str) -> None:
        self.work, self._progress, self.served = self.work.reordered(order), None, None
        self.tell(f"{ORDERS[order]}.", "dim", lines=2)
        self.enter()

    def _look_at(self, served: Served) -> None:
        self._looking_back = True
        self.show(served)
        self.tell(f"A digit changes this answer; {keys.shown('close')} returns to the queue.", "dim")

    def _advance(self) -> None:
        self._looking_back, served = False, None
        try:
            served = self.work.queue.next()
        except StoreError:
            self._wait_for_store()
            raise
        finally:  # If the store fails here, the answered question must not stay up to be answered twice.
            self.show(served)
        if served is None:
            self._show_end()

    def _wait_for_store(self) -> None:
        """Asks off the keys' path, since a connection can take seconds to fail."""

        def is_back() -> bool:
            try:
                self.work.store.setting("format")
            except StoreError:
                return False
            return True

        def then(back: bool) -> None:
            if not back:
                self._wait_for_store()
            elif self.served is None and self.is_current:
                with suppress(StoreError):
                    self.enter()
                    self.tell("The store is back.", "good")

        self.set_timer(_RETRY_SECONDS, lambda: self.in_background(is_back, then, "store"))

    def _show_end(self) -> None:
        matches, remarks = self.work.why_empty()
        narrowed = f" under this filter; {keys.shown('filter')} changes it" if self.work.filter else ""
        onward = (
            f"{keys.shown('agreement')}  see how far the grader agrees\n{keys.shown('cases')}  browse the cases\n"
            f"{keys.shown('disputes')}  settle disputes\n"
            f"{keys.shown('left')}  look back over your answers\n"
            f"{keys.shown('work')}  answer those that others have labelled\n"
            f"{keys.shown('home')}  go home, to export the labels or decide on a release"
        )
        if not (matches or self.work.filter):
            onward = f"{keys.shown('home')}  go home, to import a file\n\n"
            onward += "Or use `evaldocket import FILE`, or try `evaldocket demo`."
        if self.work.reading and matches:
            onward = f"{keys.shown('notes')}  group the notes into tags\n{keys.shown('order')}  choose another order"
        if self.work.practice:
            remarks = ["Practice takes the questions that have a ruling. `evaldocket reviewers` shows how you did."]
        done = "Nothing is left to read" if self.work.reading else "No question is left for you"
        text = "\n\n".join([f"{done if matches else 'There is no output'}{narrowed}.", *remarks])
        self.panes[0].show("Done" if matches else "Nothing here", lambda width: wrap([(text, "strong")], width))
        self.panes[1].show("Next", lambda width: wrap([(onward, "plain")], width))

    def _keep_fresh(self) -> None:
        if self.is_current:
            self.work.queue.hold()
            self.recount()

    def recount(self) -> None:
        asked_at = self._unsettled

        def counted(progress: Progress) -> None:
            if self._progress and (why := self.work.why_changed(self._progress, progress)):
                self.tell(why, "warning", lines=2)
            if self._unsettled != asked_at:  # The count may or may not hold the answers given meanwhile.
                self._progress = self._progress or Progress(max(progress.done - self._unsettled, 0), progress.total)
            else:
                self._progress, self._unsettled = progress, 0
            self.redraw_frame()

        self.in_background(self.work.queue.progress, counted)
