"""Which cuts to believe, when each call costs money and the same input may fail only now and then."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Protocol

from evaldocket.rubrics.policy import Replay
from evaldocket.rubrics.values import Json, canonical
from evaldocket.shrink.cuts import Cutter, loose_ends

FRESH_CALLS, FRESH_HITS = 5, 2  # The check that a result must pass.
_ERRORS = 2  # After this many errors in a row on one input, it is given up.


class OutOfBudgetError(Exception):
    """No call is left."""


@dataclass(eq=False)
class Step:
    input: Json
    cut: str = ""
    parent: "Step | None" = None
    accepted: bool = False
    fresh: list[bool] = field(default_factory=list)  # Calls that had no part in choosing it, so they estimate its rate.

    @property
    def stable(self) -> bool:
        return sum(self.fresh) >= FRESH_HITS * max(len(self.fresh) / FRESH_CALLS, 1)


class Oracle(Protocol):
    def admit(self, candidate: Json) -> Json:
        """The candidate, normalised. Raises `LookupError` where it is outside the domain."""

    def fails(self, step: Step, number: int, *, fresh: bool) -> bool | None:
        """Whether this call on the step's input gives the same failure; None for a transport error."""

    def decided(self, step: Step) -> None:
        """A step was accepted or rejected."""


class Search:
    """A search for the smallest input that still fails, when a failure may be flaky."""

    def __init__(self, oracle: Oracle, original: Json, input_schema: Json) -> None:
        self._oracle = oracle
        self._cutter = Cutter(self, input_schema)
        self.root = self.best = Step(original, accepted=True)
        self.exhausted = False  # The budget ran out before the cuts did.
        self._calls = Counter[str]()
        self._tried = {canonical(original)}
        self._careful = False
        self._loose = loose_ends(original)
        self.noise = False  # The original fails so seldom that cuts could not be told from luck.

    @property
    def value(self) -> Json:
        return self.best.input

    def replay(self, policy: Replay) -> bool:
        """Call on the original, and say whether that confirms it. Five calls tell how far one can be trusted."""
        fresh = self._check(self.root, max(FRESH_CALLS, policy.n), give_up=False)
        confirmed = sum(fresh[: policy.n]) >= policy.k
        if sum(fresh) == 1 and not confirmed:
            self.noise = sum(self._check(self.root, len(fresh) + FRESH_CALLS, give_up=False)) <= FRESH_HITS
        # A failure that always shows needs no second opinion, and for a rare one it would reject most good cuts.
        self._careful = len(fresh) / 2 <= sum(fresh) < len(fresh)
        return confirmed

    def shrink(self) -> Step:
        """The smallest step that passes the fresh check; at worst, the original."""
        for setbacks in count(1):
            reached = self._cut_to_the_end()
            while self.best.parent and not self._passes(self.best):
                self.best.accepted = False
                self._oracle.decided(self.best)
                self.best = self.best.parent
            if self.best is reached or self.exhausted:
                break
            # A cut was accepted by luck. A rare failure may miss the check once for no reason; twice is a pattern.
            self._careful = setbacks > 1 or 2 * sum(self.root.fresh) >= len(self.root.fresh)
        return self.best

    def allows(self, candidate: Json) -> bool:
        try:
            self._admit(candidate)
        except LookupError:
            return False
        return True

    def attempt(self, candidate: Json, cut: str) -> bool:
        try:
            step = Step(self._admit(candidate), cut, self.best)
        except LookupError:
            return False
        if (key := canonical(step.input)) in self._tried:
            return False
        self._tried.add(key)
        step.accepted = bool(self._call(step) and (not self._careful or self._call(step) or self._call(step)))
        self._oracle.decided(step)
        if step.accepted:
            self.best = step
        return step.accepted

    def vary(self, candidate: Json, how: str) -> bool | None:
        """Whether a variant of the result still fails; None outside the domain. A flaky failure gets more chances."""
        try:
            step = Step(self._admit(candidate), how, self.best)
        except LookupError:
            return None
        rate = sum(seen := self.root.fresh + self.best.fresh) / len(seen)
        chances = 1 if rate == 1 else min(math.ceil(math.log(0.05) / math.log(1 - rate)), 8)
        outcome = None
        for number in range(chances):
            if outcome := self._oracle.fails(step, number, fresh=False):
                break
        return outcome

    def _admit(self, candidate: Json) -> Json:
        if not loose_ends(candidate) <= self._loose:
            raise LookupError("a tool call and its result were parted")
        return self._oracle.admit(candidate)

    def _cut_to_the_end(self) -> Step:
        before = None
        try:
            while self.best is not before:
                before = self.best
                self._cutter.round()
            self._cutter.sharpen(self.root.input)
        except OutOfBudgetError:
            self.exhausted = True
        return self.best

    def _passes(self, step: Step) -> bool:
        if not step.fresh:
            self._check(step, FRESH_CALLS, give_up=True)
            if sum(step.fresh) == FRESH_HITS:  # Scraping through is what luck looks like, so look again.
                self._check(step, 2 * FRESH_CALLS, give_up=False)
        return step.stable

    def _check(self, step: Step, calls: int, *, give_up: bool) -> list[bool]:
        try:
            while len(step.fresh) < calls and not (give_up and step.fresh.count(False) > calls - FRESH_HITS):
                if (failed := self._call(step, fresh=True)) is None:
                    break
                step.fresh.append(failed)
        except OutOfBudgetError:
            self.exhausted = True
        return step.fresh

    def _call(self, step: Step, *, fresh: bool = False) -> bool | None:
        key = canonical(step.input)
        for _ in range(_ERRORS):
            if (failed := self._oracle.fails(step, self._calls[key], fresh=fresh)) is not None:
                self._calls[key] += 1
                return failed
        return None
