"""Known failures that the rubric lets through, and what is left of a rate without them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from evaldocket.measure.sheet import Ints, Mask
from evaldocket.rubrics.checks.findings import STOPPING_LAYERS
from evaldocket.rubrics.checks.gold import GOLD_CODES
from evaldocket.rubrics.contract.entries import WaiverEntry
from evaldocket.rubrics.filters import Filter, FilterError
from evaldocket.scoring.frame import Frame
from evaldocket.store.engine.database import Connection
from evaldocket.store.groups.slicing import unknown_values
from evaldocket.store.queries import facts
from evaldocket.store.queries.selection import Selection


@dataclass(frozen=True)
class Waiver:
    entry: WaiverEntry
    expired: bool
    outputs: int  # Those here that have its code and match its filter.
    fault: str = ""  # Why its filter cannot be applied to this store.


class Waivers:
    """The waivers of a policy, as they bear on some outputs."""

    def __init__(self, db: Connection, frame: Frame, entries: Sequence[WaiverEntry], today: date) -> None:
        self.listed: list[Waiver] = []
        self._covered: dict[str, Ints] = {}
        for entry in entries:
            expired, ids, fault = today > date.fromisoformat(entry.until), frame.facts.ids, ""
            try:
                if entry.filter:
                    # Negated, a misspelt value would match everything, and so waive everything.
                    named = Filter(tuple(replace(term, negated=False) for term in Filter.parse(entry.filter).terms))
                    if unknown := unknown_values(db, named):
                        raise FilterError(" ".join(unknown))
                    ids = facts.ids_of(db, Selection(db, frame.filter + Filter.parse(entry.filter), counting=True))
            except FilterError as error:
                ids, fault = ids[:0], str(error)
            self.listed.append(Waiver(entry, expired, int(frame.having([entry.code])[frame.rows(ids)].sum()), fault))
            if not expired:
                self._covered[entry.code] = np.union1d(self._covered.get(entry.code, ids[:0]), ids)

    def covering(self, frame: Frame, code: str) -> Mask:
        found = np.zeros(len(frame), bool)
        found[frame.rows(self._covered.get(code, frame.facts.ids[:0]))] = True
        return found

    def left(self, frame: Frame, key: tuple[str, str]) -> Mask | None:
        """The outputs on which a measure still counts. None where no waiver bears on it."""
        if not self._covered.keys() & (codes := _codes_behind(frame, key)):
            return None
        if len(codes) == 1:  # Left in, the waived slice's sound outputs would water down the others' failures.
            return ~self.covering(frame, *codes)
        unwaived = (frame.having([code]) & ~self.covering(frame, code) for code in codes)
        return np.asarray(~frame.having(codes) | np.logical_or.reduce(list(unwaived)))


def _codes_behind(frame: Frame, key: tuple[str, str]) -> Collection[str]:
    match key:
        case ("property", code):
            return [code]
        case ("fault", "transport errors"):
            return ["TRANSPORT_ERROR"]
        case ("score", "validity"):
            return [code for code, rule in frame.properties.items() if rule.layer in STOPPING_LAYERS]
        case ("field", _) | ("score", "field accuracy"):
            return GOLD_CODES
    return []
