"""`watch --grade`: grade a random sample of a stream within a daily budget, and check the grader for change."""

import json
import math
import random
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

from evaldocket.context import Context, someone
from evaldocket.graders import calls
from evaldocket.graders.grader import Grader, load_grader
from evaldocket.monitor.alerts import raise_grader_alert
from evaldocket.rubrics.criteria import is_number
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.kinds import PAIR, Number
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import digest
from evaldocket.rubrics.wording import plural
from evaldocket.runner.concurrency import in_parallel
from evaldocket.runner.targets.target import NOT_STORED
from evaldocket.stats.detector import Count
from evaldocket.store import case_files, catalog, graders, grades, journal
from evaldocket.store.database import Store
from evaldocket.store.queries import cases, draws
from evaldocket.store.streams import DAY, day_of

_BETWEEN_DRAWS, _AFTER_FAILING, _HOUR = 5, 600, 3600  # Seconds.
_AT_ONCE = 20
_MOST_FIXED, _FEWEST_FIXED = 40, 6  # With fewer, not even a grader that got them all wrong would pass `_UNLIKELY`.
_UNLIKELY = 0.002


class Grading:
    """Grades each of the rubric's criteria, with an equal part of the budget."""

    def __init__(self, context: Context, stream: str, rubric: Rubric, grader: Path, budget: int) -> None:
        criteria = [each for each in rubric.criteria if each.kind != PAIR]
        if not 0 < len(criteria) <= budget:
            raise DocketError(
                f"--grade takes a rubric with a criterion, and a call a day for each. This has {len(criteria)}."
            )
        self._stopping, self._said = threading.Event(), deque[str](maxlen=100)
        self._thread = threading.Thread(target=self._run, daemon=True)
        with ExitStack() as stack:
            judges = [load_grader(grader, each, context.python) for each in criteria]
            for judge in judges:
                stack.enter_context(judge.target)
            self._closing = stack.pop_all()
        context.warn(*(f"Warning: {text}" for text in judges[0].target.warnings))
        each = budget // len(judges)
        self._samplers = [_Sampler(context.store, stream, it, each, self._said.append, self._stopping) for it in judges]

    @property
    def grades(self) -> int:
        return sum(each.stored for each in self._samplers)

    def start(self) -> None:
        """In a thread, so that a slow grader keeps no record waiting."""
        self._thread.start()

    def turn(self, *, last: bool) -> None:
        for each in self._samplers:
            try:
                each.turn(last=last)
            except (DocketError, OSError) as error:
                each.rest(str(error))

    def said(self) -> Iterator[str]:
        while self._said:
            yield self._said.popleft()

    def close(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(5)  # Replies that are paid for are cached, and so are not lost.
        self._closing.close()

    def _run(self) -> None:
        while not self._stopping.wait(_BETWEEN_DRAWS):
            self.turn(last=False)


@dataclass
class _Progress:
    """What one version of a grader has done on one criterion of a stream. It outlives the watch."""

    drawn_until: int = 0  # The last output that has had its chance.
    waiting: list[int] = field(default_factory=list)  # Drawn, in a random order, and yet to be graded,
    chance: float = 1.0  # each with this chance.
    checked: float = 0.0  # When it last graded the fixed cases as before.
    checked_again: str = ""  # The last day on which a shift in its verdicts led to another check.
    lately: dict[str, int] = field(default_factory=dict)  # Its verdicts since it was checked.


class _Budget:
    """Calls on one day of the clock, in UTC. Each is written down before it is made, so a restart gains none."""

    def __init__(self, store: Store, key: str, calls: int) -> None:
        self._store, self._key, self.calls, self._lock = store, f"calls {key}", calls, threading.Lock()
        self._day, self._spent = json.loads(store.setting(self._key) or '["", 0]')

    @property
    def left(self) -> int:
        return self.calls - (int(self._spent) if self._day == day_of(time.time()) else 0)

    def take(self, calls: int = 1) -> bool:
        """A negative number gives them back."""
        with self._lock:
            if calls > max(self.left, 0):
                return False
            self._day, self._spent = day_of(time.time()), max(self.calls - self.left + calls, 0)
            self._store.set(self._key, json.dumps([self._day, self._spent]))
            return True


class _Sampler:
    def __init__(
        self, store: Store, stream: str, judge: Grader, budget: int, say: Callable[[str], None], stop: threading.Event
    ) -> None:
        self._store, self._stream, self._judge, self._say, self._stop = store, stream, judge, say, stop
        self._budget = _Budget(store, digest([stream, judge.criterion.id]).hex(), budget)
        self._criterion_id, self._key, self._progress, self.stored = 0, "", _Progress(), 0
        self._rests_until, self._told, self._failure = 0.0, set[str](), ""

    def rest(self, why: str) -> None:
        self._rests_until = time.time() + _AFTER_FAILING
        self._say(f"{self._judge.target.name} is not grading for now. {why}")

    def turn(self, *, last: bool) -> None:
        """With `last`, the watch ends after it."""
        if time.time() < self._rests_until or not (self._key or self._begin()):
            return
        with self._store.read() as db:
            if self._judge.name in graders.changed(db):
                self._tell_once(graders.why_changed(self._judge.name))
                return
        is_due = day_of(self._progress.checked) != day_of(time.time())
        if is_due and not self._is_unchanged():
            return
        if not self._progress.waiting:
            self._draw(last=last)
        while self._progress.waiting and not self._stop.is_set() and self._grade_some(just_checked=is_due):
            pass

    def _tell_once(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            self._say(message)

    def _begin(self) -> bool:
        """Its version is known only once it has been shown a case."""
        judge, asked = self._judge, self._judge.criterion
        with self._store.read() as db:
            versions = catalog.all_criteria(db).items()
            found = next((n for n, each in versions if (each.id, each.version) == (asked.id, asked.version)), 0)
            if not (
                first := draws.ungraded(db, self._stream, found, "", draws.ids_after(db, self._stream, found, "", 0, 1))
            ):
                return False
            ((n, (_, content)),) = first.items()
            sample = cases.records_of(db, [n])[n]
        if not self._budget.take():
            return False
        self._budget.take(calls.identify(self._store, judge, f"watch {time.time()}", content, sample) - 1)
        if judge.examples:
            with self._store.write() as db:
                calls.refuse_sealed_examples(db, judge)
                graders.keep_examples(db, judge.name, graders.cases_of(db, judge.examples))
        self._criterion_id, self._key = found, f"sample {digest([self._stream, found, judge.name]).hex()}"
        self._progress = _Progress(**json.loads(self._store.setting(self._key) or "{}"))
        return True

    def _save(self) -> None:
        self._store.set(self._key, json.dumps(asdict(self._progress)))

    # The sample. Its chances are not those of the queue's order, and are stored, so that it bends no estimate.

    def _draw(self, *, last: bool) -> None:
        """From all that have come since the last draw. With no call left today, they wait for tomorrow's."""
        progress, left = self._progress, self._budget.left
        with self._store.read() as db:
            new = draws.ids_after(db, self._stream, self._criterion_id, self._judge.name, progress.drawn_until)
        if new and left > 0:
            progress.drawn_until, progress.chance = max(new), min(self._chance(len(new), left, last=last), 1.0)
            size = min(math.floor(progress.chance * len(new) + random.random()), left, len(new))
            progress.waiting = random.sample(new, size)
            self._save()

    def _chance(self, new: int, left: int, *, last: bool) -> float:
        """What would spread the calls that are left evenly over the rest of today, if it goes as yesterday did."""
        now = time.time()
        with self._store.read() as db:
            to_come, _ = draws.arrived(db, f"{self._stream}/{day_of(now - DAY)}", now - DAY)
            if to_come or last:
                return left / (new + to_come)
            lately, first = draws.arrived(db, f"{self._stream}/{day_of(now)}", now - _HOUR)
        rest = 1 - now % DAY / DAY
        at_this_pace = lately * rest * DAY / max(now - (first or now), 60)
        return max(left / (new + at_this_pace), (left - self._budget.calls * rest) / new)

    def _grade_some(self, *, just_checked: bool) -> bool:
        """False where it cannot go on for now."""
        progress, judge, some = self._progress, self._judge, self._progress.waiting[:_AT_ONCE]
        with self._store.read() as db:
            placed = draws.ungraded(db, self._stream, self._criterion_id, judge.name, some)
            records = cases.records_of(db, placed)
        answered = self._asked(records, {n: content for n, (_, content) in placed.items()})
        given = {n: grade for n, grade in answered.items() if grade}
        lately = Counter(progress.lately) + Counter(self._kind_of(each.verdict) for each in given.values())
        if not just_checked and progress.checked_again != day_of(time.time()) and self._has_shifted(lately):
            if not self._is_unchanged():  # These grades wait, or they could raise an alert against the system.
                return False
            progress.checked_again, lately = day_of(time.time()), Counter()
        with self._store.batch() as db:
            still_there = draws.ungraded(db, self._stream, self._criterion_id, judge.name, given)
            for run_id in {run_id for run_id, _ in still_there.values()}:
                own = [(n, given[n]) for n in still_there if still_there[n][0] == run_id]
                for _, grade in own:
                    grade.extras[draws.CHANCE] = progress.chance
                grades.add(db, run_id, self._criterion_id, own)
        self.stored += len(still_there)
        # An output whose call failed stays ungraded, as after `grade`. One that was not asked yet waits.
        progress.waiting = [n for n in some if n in placed and n not in answered] + progress.waiting[len(some) :]
        progress.lately = dict(lately)
        self._save()
        if answered and not given:
            raise DocketError(self._failure)
        return bool(given) or not placed

    def _asked(self, records: dict[int, Record], contents: dict[int, bytes] | None = None) -> dict[int, Grade | None]:
        """Of those that were asked, with None where the call failed. Without `contents`, no cached reply is used."""
        judge, answered = self._judge, dict[int, Grade | None]()

        def affordable() -> Iterator[int]:
            for n in records:
                is_down = len(answered) >= 3 and not any(answered.values())
                if self._stop.is_set() or is_down or not self._budget.take():
                    return
                yield n

        def ask(n: int) -> tuple[int, Grade | None]:
            if contents is None:
                reply = judge.call(records[n], case_files.of(self._store, records[n]))
            else:
                (reply,), paid = calls.replies_to(self._store, judge, contents[n], records[n])
                if not paid:
                    self._budget.take(-1)
            if reply.stop == "error":
                self._failure = f"Its calls fail: {calls.kind_of(reply.error)}."
                return n, None
            return n, judge.read(reply, records[n])

        answers = in_parallel(judge.target, ask, affordable(), lambda _: None, lambda: any(answered.values()))
        with closing(answers):
            for n, grade in answers:
                answered[n] = grade
        if any(map(judge.cannot_see, records.values())):
            self._tell_once(f"{judge.name} is not asked, and its grade is an error, where {NOT_STORED}.")
        if judge.target.only_named:
            self._tell_once(f"In some cases {judge.name} sees only the name or the link of a file.")
        return answered

    # The check. A grader's name and version cannot show that the model behind them was replaced.

    def _kind_of(self, verdict: str) -> str:
        return self._judge.criterion.answers.stratum(verdict, self._judge.name) or verdict

    def _has_shifted(self, lately: Counter[str]) -> bool:
        """Whether some verdict has become commoner. This is far easier to set off than an alert, and so comes first."""
        usual = Counter[str]()
        with self._store.read() as db:
            for verdict, count in draws.verdicts(db, self._criterion_id, self._judge.name).items():
                usual[self._kind_of(verdict)] += count
        usual -= Counter(self._progress.lately)
        n, rates = lately.total(), {each: (usual[each] + 0.5) / (usual.total() + 1) for each in lately}
        return any(lately[each] - n * p > 3 * math.sqrt(n * p * (1 - p)) for each, p in rates.items())

    def _is_unchanged(self) -> bool:
        """Ask again about labelled cases that it once got right. False also where that cannot be done yet.

        A grader that is only erratic is as likely to have been the odd one out in any of three askings of a case. One
        that has changed is wrong in both new ones.
        """
        judge, most = self._judge, min(_MOST_FIXED, self._budget.calls // 3)
        with self._store.read() as db:
            labels = draws.graded_rightly(db, self._criterion_id, judge.criterion, judge.name, most)
            records = cases.records_of(db, labels)
        if len(labels) < _FEWEST_FIXED:
            needs = f"{_FEWEST_FIXED} labelled cases that it graded rightly, and {3 * _FEWEST_FIXED} calls a day"
            self._tell_once(f"{judge.name} is not checked for change on {judge.criterion.id}: that takes {needs}.")
            return True
        if self._budget.left < 2 * len(labels):
            return False
        wrong = self._wrong_on(records, labels)
        if len(wrong) >= _FEWEST_FIXED:
            again = self._wrong_on(records, labels)
            twice, either = len(wrong & again), len(wrong | again)
            tail = sum(math.comb(either, k) * 2 ** (either - k) for k in range(twice, either + 1)) / 3**either
            if tail < _UNLIKELY:
                self._found_changed(twice, len(labels))
                return False
        self._progress.checked, self._progress.lately = time.time(), {}
        self._save()
        return True

    def _wrong_on(self, records: dict[int, Record], labels: dict[int, str]) -> set[int]:
        given = {n: grade for n, grade in self._asked(records).items() if grade}
        if 2 * len(given) < len(records):
            raise DocketError(self._failure)
        kind = self._judge.criterion.answers

        def is_right(verdict: str, label: str) -> bool:
            if isinstance(kind, Number) and is_number(verdict):
                return abs(float(verdict) - float(label)) <= kind.tolerance + 1e-9
            return verdict == label

        return {n for n, grade in given.items() if not is_right(grade.verdict, labels[n])}

    def _found_changed(self, wrong: int, of: int) -> None:
        name, criterion = self._judge.name, self._judge.criterion.id
        counts = {"before": Count(of, of), "after": Count(of - wrong, of)}
        began = self._progress.checked or time.time()
        raise_grader_alert(self._store, self._stream, grader=name, criterion=criterion, began=began, **counts)
        with self._store.write() as db:
            why = f"it now errs on {wrong} of {plural(of, 'labelled case')} of {criterion} that it had graded rightly"
            journal.log(db, someone(), graders.CHANGED, name, why)
        self._tell_once(graders.why_changed(name))
