"""Which stratum of a run the next task comes from. No SQL: the queue supplies the counts."""

import math
from dataclasses import dataclass, field

from evaldocket.rubrics.contract.criteria import ABSTAIN, ERROR, PASS, fold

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
