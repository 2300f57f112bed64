"""The store against a plain model of it in dictionaries, under any order of what a team does."""

from collections import Counter, defaultdict
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import update

from evaldocket.importer.recheck import recheck_run
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.store import catalog, models, votes
from evaldocket.store.queries import cases
from evaldocket.store.queue.queue import Queue
from tests.support import fill

WHO = st.sampled_from("abc")
NEEDED = 2


class Team(RuleBasedStateMachine):
    def __init__(self, store, rubrics):
        super().__init__()
        self.store, self.rubrics, self.clock = store, rubrics, count()
        self.version, self.outputs = 0, 0
        self.votes = defaultdict(dict)  # By (output, version), then reviewer: (time, verdict).
        self.undoable = defaultdict(list)
        self.rulings = []  # (task, time, verdict)
        self.leases, self.on_screen = {}, {}

    def teardown(self):
        with self.store.write() as db:
            for table in reversed(models.metadata.sorted_tables):
                if table is models.outputs:
                    sqlite = db.dialect.name == "sqlite"
                    db.exec_driver_sql(
                        "INSERT INTO search (search) VALUES ('delete-all')" if sqlite else "DELETE FROM search"
                    )
                if table is not models.settings:
                    db.execute(table.delete())

    def expected(self, task):
        """The label, whether it is disputed, and whether it needs more votes."""
        given = self.votes[task].values()
        if ruled := [each[1:] for each in self.rulings if each[0] == task]:
            when, verdict = ruled[-1]
            return verdict, any(at > when and {said, verdict} == {"pass", "fail"} for at, said in given), False
        tally = Counter(said for _, said in given)
        majority = [option for option in ("pass", "fail") if tally[option] > len(given) / 2]
        return (majority or [None])[0], len(tally) > 1 or "cant_tell" in tally, len(given) < NEEDED

    def key(self, output):
        with self.store.read() as db:
            return next(q.key for q in cases.load(db, [output])[0].questions if q.current)

    @initialize()
    def start(self):
        self.add()

    @precondition(lambda self: self.outputs < 3)
    @rule()
    def add(self):
        self.outputs += 1
        fill(self.store, [{"input": self.outputs, "output": ""}], rubric=self.rubrics[self.version])

    @rule(who=WHO)
    def take(self, who):
        def wants(task):
            others = sum(held == task[0] for by, held in self.leases.items() if by not in (who, *self.votes[task]))
            return who not in self.votes[task] and self.expected(task)[2] and len(self.votes[task]) + others < NEEDED

        allowed = [n for n in range(1, self.outputs + 1) if wants((n, self.version))]
        served = Queue(self.store, who).next()
        assert served.case.id in allowed if served else not allowed
        if served:
            self.leases[who], self.on_screen[who] = served.case.id, (served, (served.case.id, self.version))

    @rule(who=WHO, verdict=st.sampled_from(["pass", "fail", "cant_tell"]))
    def vote(self, who, verdict):
        if who not in self.on_screen:
            self.take(who)
        if who in self.on_screen:
            served, task = self.on_screen[who]
            Queue(self.store, who).answer(served, verdict)
            self.undoable[who].append((task, self.votes[task].get(who)))
            self.votes[task][who] = (next(self.clock), verdict)

    @rule(who=WHO)
    def undo(self, who):
        assert bool(Queue(self.store, who).undo()) == bool(self.undoable[who])
        if self.undoable[who]:
            task, before = self.undoable[who].pop()
            self.leases[who], self.votes[task][who] = task[0], before
            if before is None:
                del self.votes[task][who]

    @rule()
    def expire(self):
        self.leases.clear()
        with self.store.write() as db:
            db.execute(update(models.leases).values(expires=0))

    @rule(n=st.integers(0, 2), verdict=st.sampled_from(["pass", "fail", None]))
    def adjudicate(self, n, verdict):
        key = self.key(output := n % self.outputs + 1)
        with self.store.write() as db:
            votes.rule(db, key, "lead", verdict, "why")
        self.rulings.append(((output, self.version), next(self.clock), verdict))

    @precondition(lambda self: self.rulings)
    @rule()
    def unrule(self):
        self.rulings.pop()
        with self.store.write() as db:
            votes.unrule(db, "lead")

    @rule()
    def reword(self):
        self.version = 1 - self.version
        with self.store.read() as db:
            run = catalog.find_run(db, None)
        recheck_run(self.store, run, load_rubric(self.rubrics[self.version]), lambda *_: None)

    @invariant()
    def agrees(self):
        with self.store.read() as db:
            loaded = cases.load(db, list(range(1, self.outputs + 1)))
        for case in loaded:
            for found in case.questions:
                task = (case.id, int(found.criterion.question))
                assert {v.reviewer: v.verdict for v in found.votes} == {
                    who: v[1] for who, v in self.votes[task].items()
                }
                assert (found.label, found.disputed, found.open) == self.expected(task)
                assert found.asked == (task[1] == self.version)


def test_the_store_agrees_with_a_plain_model(store, database, tmp_path):
    rubrics = [tmp_path / f"{n}.yaml" for n in range(2)]
    for n, path in enumerate(rubrics):
        path.write_text(f"{{name: r, votes_needed: {NEEDED}, criteria: [{{id: q, question: {n}}}]}}")
    effort = settings(max_examples={"sqlite": 15, "postgres": 5}[database], stateful_step_count=30)
    run_state_machine_as_test(lambda: Team(store, rubrics), settings=effort)
