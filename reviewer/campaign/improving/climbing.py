"""The search: each new version starts from the best so far, is tried on train, and is then measured on dev.

A call counts against the budget even where the cache answers it. So the same command always makes the same search, and
one that was stopped resumes for free.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from evaldocket.campaign.calling import in_parallel
from evaldocket.campaign.grading.grader import Grader
from evaldocket.campaign.grading.marking import identify, replies_to
from evaldocket.campaign.improving import lessons
from evaldocket.campaign.improving.lessons import Lesson
from evaldocket.campaign.targets import Reply, Target
from evaldocket.desk.setting import Desk
from evaldocket.events import OnProgress
from evaldocket.rubrics.contract.criteria import ABSTAIN, ERROR
from evaldocket.rubrics.contract.kinds import PAIR
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Grade
from evaldocket.rubrics.values import Json, digest
from evaldocket.store.engine import redaction
from evaldocket.store.trials import cache

FEWEST_DEV = 10
_JOB = "improve"
_PARTS = 5  # Of the budget: one each for train and for the old grader on dev, and the rest for new versions.
_SHOWN, _SCREENED = 3, 4  # Mistakes that a new version is made from, and others of which it must mend one.


@dataclass
class Version:
    grader: Grader
    rows: list[dict[str, Json]] | None = None  # New examples, as their file will hold them.
    right: dict[Lesson, bool] = field(default_factory=dict)  # On dev; a call that failed is left out.

    def change(self, old: "Version") -> str:
        guided = self.grader.criterion.guidance != old.grader.criterion.guidance
        return " and ".join(["new guidance"] * guided + ["other examples"] * (self.rows is not None))

    def changes(self, old: "Version") -> dict[Lesson, int]:
        """1 where it mends the old one's answer, and -1 where it breaks it."""
        return {each: right - old.right[each] for each, right in self.right.items() if each in old.right}


class Climb:
    def __init__(self, desk: Desk, grader: Grader, writer: Target | None, budget: int, progress: OnProgress) -> None:
        self._desk, self._writer, self._budget, self._progress = desk, writer, budget, progress
        self._cost = 2 if grader.criterion.kind == PAIR else 1
        self.old = self.best = Version(grader)
        self.tried: list[Version] = []
        self.mistakes: list[tuple[Lesson, Grade]] = []
        self.dropped = self.counted = self.paid = 0

    def run(self, train: list[Lesson], dev: list[Lesson]) -> None:
        if (part := self._budget // (_PARTS * self._cost)) < FEWEST_DEV:
            raise DocketError(f"A budget under {FEWEST_DEV * _PARTS * self._cost} calls compares nothing. Give more.")
        store, grader = self._desk.store, self.old.grader
        self.paid += identify(store, grader, _JOB, dev[0].content, dev[0].record)
        if self._writer and self._writer.revision:
            self._writer.revision.begin(store, self._writer.version, _JOB)
        if grader.is_opaque:
            train, dev = ([replace(each, stored={}) for each in some] for some in (train, dev))
        self._search(train, dev, part)
        for target in (grader.target, self._writer):
            if target and target.revision:
                target.revision.finish()

    def _search(self, train: list[Lesson], dev: list[Lesson], part: int) -> None:
        name = self.old.grader.name
        self.dev = dev[:part]
        self.train = [each for each in train if name in each.stored] + [e for e in train if name not in e.stored][:part]
        graded = self._grades(self.old.grader, self.train)
        self.mistakes = [
            (each, graded[each]) for each in self.train if each in graded and not self._is_right(each, graded[each])
        ]
        self.mistakes.sort(key=lambda each: not each[0].why)
        self.old.right = self._measured(self.old.grader, self.dev)
        if not self.old.right:
            raise DocketError("No call of the grader succeeded. `evaldocket grade` says why.")
        for version, shown in self._versions():
            unseen = {each.family for each, _ in self.mistakes} - {each.family for each in shown}
            screen = [each for each, _ in self.mistakes if each.family in unseen][:_SCREENED]
            if len(screen) == _SCREENED and not any(self._measured(version.grader, screen).values()):
                self.dropped += 1
                continue
            version.right = self._measured(version.grader, self.dev)
            self.tried.append(version)
            if sum(version.changes(self.old).values()) > sum(self.best.changes(self.old).values()):
                self.best = version

    def _versions(self) -> Iterator[tuple[Version, list[Lesson]]]:
        """Guidance and examples in turn, each from the next few mistakes, while the budget would measure one more."""
        met = {self.old.grader.name}
        for start in range(0, len(self.mistakes), _SHOWN):
            some = self.mistakes[start : start + _SHOWN]
            for propose in (self._with_guidance, self._with_examples):
                if self.counted + 1 + (len(self.dev) + _SCREENED) * self._cost > self._budget:
                    return
                if (made := propose(some)) and made[0].grader.name not in met:
                    met.add(made[0].grader.name)
                    yield made

    def _with_examples(self, some: list[tuple[Lesson, Grade]]) -> tuple[Version, list[Lesson]]:
        grader = self.best.grader
        chosen = lessons.examples_from([each for each, _ in some], self.train, grader.criterion)
        rows = [each.example(grader.criterion) for each in chosen]
        return Version(grader.varied(examples=rows), rows), chosen

    def _with_guidance(self, some: list[tuple[Lesson, Grade]]) -> tuple[Version, list[Lesson]] | None:
        if self._writer is None:
            return None
        brief, store = lessons.brief(self.best.grader.criterion, some), self._desk.store
        with store.read() as db:
            cached = cache.find(db, self._writer.key, digest(brief), 0, redacted=True)
        reply = Reply.from_json(cached[1]) if cached else self._writer.call(brief)
        self.counted, self.paid = self.counted + 1, self.paid + (not cached)
        if not cached and not reply.error:
            with store.write() as db:
                cache.add(db, self._writer.key, digest(brief), 0, reply.to_json())
        if reply.stop != "complete" or not (guidance := lessons.guidance_in(reply.text)):
            why = reply.error or (reply.stop if reply.stop != "complete" else "its reply was empty, or far too long")
            self._desk.warn(f"{self._writer.name} wrote no guidance: {why}.")
            return None
        with store.read() as db:  # It goes into a file.
            guidance = redactor.text(guidance) if (redactor := redaction.of_run(db, None)) else guidance
        version = Version(self.best.grader.varied(guidance=guidance), self.best.rows)
        return version, [each for each, _ in some]

    def _is_right(self, lesson: Lesson, grade: Grade) -> bool:
        decided = grade.verdict not in (ABSTAIN, ERROR)
        return decided and not self.old.grader.criterion.contradict(grade.verdict, lesson.label)

    def _measured(self, grader: Grader, cases: Sequence[Lesson]) -> dict[Lesson, bool]:
        graded = self._grades(grader, cases)
        return {each: self._is_right(each, graded[each]) for each in cases if each in graded}

    def _grades(self, grader: Grader, cases: Sequence[Lesson]) -> dict[Lesson, Grade]:
        def call(lesson: Lesson) -> tuple[Lesson, list[Reply], int]:
            return lesson, *replies_to(self._desk.store, grader, lesson.content, lesson.record)

        found = {each: each.stored[grader.name] for each in cases if grader.name in each.stored}
        lacking = [each for each in cases if each not in found]
        with closing(in_parallel(grader.target, call, lacking, self._desk.stopping)) as answered:
            for lesson, replies, paid in answered:
                self.counted, self.paid = self.counted + self._cost, self.paid + paid
                self._progress("Trying versions", self.counted, self._budget)
                if replies[-1].stop != "error":
                    found[lesson] = grader.read_all(replies, lesson.record)
        return found
