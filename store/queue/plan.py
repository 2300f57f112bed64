"""One reviewer's way through one run: which stratum comes next, and its next output."""

import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, bindparam, func, select

from evaldocket.rubrics.checks.findings import SEVERITIES
from evaldocket.rubrics.criteria import ABSTAIN, ERROR, PASS, REAL, fold
from evaldocket.rubrics.values import unpack
from evaldocket.store import graders
from evaldocket.store.models import answers, run_criteria, strata, tasks
from evaldocket.store.queue import holds
from evaldocket.store.splits import served_strata

# Which stratum of a run the next task comes from. No SQL: the queue supplies the counts.

FIRST_LABELS = 5  # Every stratum gets this many before any gets more.
CONFIRMATIONS = 3  # A kind of finding with this many waits behind other work.
PATIENCE = 10  # So does one that was answered this often without them: its check is probably wrong.


@dataclass
class Pool:
    """A row of `strata`, and one reviewer's place in it."""

    id: int
    size: int
    head: int | None = None  # The output to serve next.
    cursor: int = -(2**63)  # No task before this position is left for the reviewer.
    passed: int = 0  # Tasks before the cursor: the length of the sample.
    stale: bool = True


@dataclass
class Stratum:
    """A criterion's outputs of one import and one verdict of the lead grader; a pool for each of the others'."""

    criterion_id: int
    verdict: str | None
    pools: list[Pool] = field(default_factory=list)

    @property
    def rank(self) -> int:
        """Failures first, then abstentions, errors and the ungraded; last the audit of passes."""
        return {ABSTAIN: 1, ERROR: 2, None: 3, PASS: 4}.get(self.verdict and fold(self.verdict), 0)


@dataclass
class Kind:
    """Findings with one code and pointer."""

    severity: int
    sought: bool = False  # The reviewer's filter names it.
    pools: list[Pool] = field(default_factory=list)
    answered: int = 0
    confirmed: int = 0

    @property
    def waits(self) -> bool:
        return not self.sought and (self.confirmed >= CONFIRMATIONS or self.answered >= PATIENCE)


def next_pool(strata: list[Stratum]) -> Pool | None:
    """Five labels each in turn, then groups that a second grader still lacks, then the largest √N/(n+1)."""
    choices = []
    for stratum in strata:
        if left := [pool for pool in stratum.pools if pool.head is not None]:
            size, sample = sum(pool.size for pool in stratum.pools), sum(pool.passed for pool in stratum.pools)
            first = min(left, key=lambda pool: pool.cursor)
            if sample < FIRST_LABELS:
                choices.append(((0, float(sample), stratum.rank), first))
            elif empty := [pool for pool in left if not pool.passed]:
                choices.append(((1, 0.0, stratum.rank), empty[0]))
            else:
                choices.append(((2, -math.sqrt(size) / (sample + 1), stratum.rank), first))
    return min(choices, key=lambda choice: choice[0])[1] if choices else None


def kinds_in_turn(kinds: list[Kind], *, waiting: bool) -> list[Kind]:
    """Each kind once, the most severe first, before any is seen again."""
    return sorted((kind for kind in kinds if kind.waits == waiting), key=lambda kind: (kind.answered, kind.severity))


MY_ANSWER = select(answers.c.vote_id).where(
    answers.c.output_id == tasks.c.output_id,
    answers.c.criterion_id == tasks.c.criterion_id,
    answers.c.reviewer == bindparam("reviewer"),
)
_IN_POOL = (tasks.c.stratum_id == bindparam("pool"), tasks.c.position >= bindparam("cursor"))
# Naming both values lets the database use the rest of the index, which is the position.
_OPEN_OR_NOT = tasks.c.open.in_([True, False])


ANSWERED = (answers.c.output_id == tasks.c.output_id) & (answers.c.criterion_id == tasks.c.criterion_id)


class Heads:
    """Finds a pool's next task for a reviewer, among those that meet the conditions."""

    def __init__(
        self, reviewer: str, conditions: list[ColumnElement[bool]], *, closed_too: bool, as_if_answered: bool
    ) -> None:
        self.reviewer = reviewer
        wanted = [_OPEN_OR_NOT] if closed_too else [tasks.c.open, holds.HAS_ROOM]
        head = select(tasks.c.output_id, tasks.c.position).where(*_IN_POOL, *wanted, ~MY_ANSWER.exists(), *conditions)
        self._head, self._two = (head.order_by(tasks.c.position).limit(n) for n in (1, 2))
        between = select(func.count()).where(*_IN_POOL, _OPEN_OR_NOT, tasks.c.position < bindparam("head"))
        # What is away in a packet is no label yet, so the team's turns must not count on it.
        self._between = between.where(*conditions, *([] if as_if_answered else [~(tasks.c.open & holds.UNSEEN)]))

    def advance(self, db: Connection, pool: Pool, *, counting: bool = False) -> None:
        if not pool.stale:
            return
        place = holds.asking(self.reviewer) | {"pool": pool.id, "cursor": pool.cursor}
        pool.head, position = db.execute(self._head, place).first() or (None, 2**63 - 1)
        if counting and position != pool.cursor:
            pool.passed += db.execute(self._between, place | {"head": position}).scalar_one()
        pool.cursor, pool.stale = position, False

    def after(self, db: Connection, pool: Pool, output_id: int) -> int | None:
        """The pool's next output but for this one. The reviewer's place does not move."""
        place = holds.asking(self.reviewer) | {"pool": pool.id, "cursor": pool.cursor}
        return next((each for each in db.scalars(self._two, place).all() if each != output_id), None)


class Plan:
    """One reviewer's strata in one run, and the next output of each."""

    def __init__(self, db: Connection, run_id: int, heads: Heads, sought: Container[int]) -> None:
        self._heads = heads
        self.pools: dict[int, Pool] = {}
        groups: dict[object, Kind | Stratum] = {}
        rows = served_strata(strata, run_criteria.c.lead).where(strata.c.run_id == run_id)
        fitted = graders.names(db)
        for row in db.execute(rows.order_by(run_criteria.c.place, strata.c.id)):
            kind, pool = unpack(row.kind), self.pools.setdefault(row.id, Pool(row.id, row.size))
            if row.criterion_id is None:
                group = groups.setdefault(row.kind, Kind(SEVERITIES.index(kind[0]), row.id in sought))
            else:
                # What a panel abstains on is left to people, whatever its members said.
                verdict = ABSTAIN if any([name, ABSTAIN] in kind for name in fitted) else dict(kind).get(row.lead)
                group = groups.setdefault(
                    (row.criterion_id, row.import_id, row.inherited, verdict), Stratum(row.criterion_id, verdict)
                )
            group.pools.append(pool)
        self._strata = [group for group in groups.values() if isinstance(group, Stratum)]
        self._kinds = [group for group in groups.values() if isinstance(group, Kind)]
        self._kind_of = {pool.id: kind for kind in self._kinds for pool in kind.pools}
        closed = select(tasks.c.stratum_id, answers.c.verdict, func.count(func.distinct(tasks.c.output_id)))
        closed = closed.join(answers, ANSWERED).where(tasks.c.stratum_id.in_(self._kind_of), ~tasks.c.open)
        still_open = select(tasks.c.stratum_id).where(ANSWERED, tasks.c.open).scalar_subquery().label("pool")
        mine = select(still_open, answers.c.verdict, func.count()).where(answers.c.reviewer == heads.reviewer)
        for tally in (closed.group_by(tasks.c.stratum_id), mine.group_by(still_open)) if self._kinds else ():
            for stratum_id, verdict, count in db.execute(tally.group_by(answers.c.verdict)):
                self.answered(stratum_id, verdict, count)

    def answered(self, stratum_id: int | None, verdict: str | None, count: int = 1) -> None:
        if stratum_id in self.pools:
            self.pools[stratum_id].stale = True
        if stratum_id in self._kind_of:
            self._kind_of[stratum_id].answered += count
            self._kind_of[stratum_id].confirmed += count * (verdict == REAL)

    def waits(self, stratum_id: int | None) -> bool:
        return stratum_id in self._kind_of and self._kind_of[stratum_id].waits

    def next_pool(self, db: Connection) -> Pool | None:
        """Fresh kinds of finding, then the criteria, then the kinds that wait."""
        return next(self._pools_in_turn(db), None)

    def heads(self, db: Connection) -> set[int | None]:
        """The output that comes next in each pool of a criterion."""
        pools = [pool for stratum in self._strata for pool in stratum.pools]
        for pool in pools:
            self._heads.advance(db, pool, counting=True)
        return {pool.head for pool in pools}

    def upcoming(self, db: Connection, output_id: int) -> Iterator[int]:
        """Outputs that may follow this one, the likeliest first. It changes nothing, so any thread may ask."""
        fresh, waiting = (kinds_in_turn(self._kinds, waiting=each) for each in (False, True))
        likeliest = next_pool(self._strata)
        drawn = sorted((pool for each in self._strata for pool in each.pools), key=lambda pool: pool is not likeliest)
        for pool in (*(p for kind in fresh for p in kind.pools), *drawn, *(p for kind in waiting for p in kind.pools)):
            if (pool.stale or pool.head is not None) and (found := self._heads.after(db, pool, output_id)):
                yield found

    def _pools_in_turn(self, db: Connection) -> Iterator[Pool]:
        yield from self._finding_pools(db, waiting=False)
        self.heads(db)
        if chosen := next_pool(self._strata):
            yield chosen
        yield from self._finding_pools(db, waiting=True)

    def _finding_pools(self, db: Connection, *, waiting: bool) -> Iterator[Pool]:
        for kind in kinds_in_turn(self._kinds, waiting=waiting):
            for pool in kind.pools:
                self._heads.advance(db, pool)
                if pool.head is not None:
                    yield pool
