"""Conversations: outputs that share a conversation's id are one family, and a turn's case includes those before it.

The one turn of a conversation that has no other is an ordinary case, in the family of its input. It leaves that family
when a second turn comes, or else every conversation that opens with "Hi" would be joined to every other.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from evaldocket.rubrics.record import CONVERSATION
from evaldocket.rubrics.values import digest
from evaldocket.store import families
from evaldocket.store.columns import rows_with
from evaldocket.store.database import require_alone
from evaldocket.store.incoming import Checked, Incoming, Turn
from evaldocket.store.models import family_names, outputs, runs, slices
from evaldocket.store.queries import cases

_AT_ONCE = 1000


class _Place(NamedTuple):
    """A turn, as it sorts among the others."""

    moment: float
    id: int
    content: bytes
    case_digest: bytes
    family_id: int | None  # None for one that is not stored yet.


class Turns:
    """Where some new outputs stand in their conversations. Call `settle` once they are stored."""

    def __init__(self, db: Connection, new: Sequence[tuple[int, Incoming, Checked]]) -> None:
        self._db, self._new = db, {n: (item, checked) for n, item, checked in new}
        self._turns = {n: checked.turn for n, _, checked in new if checked.turn}
        self._cases: dict[int, bytes] = {}  # Of the turns that follow another, where that is news.
        self._joining: dict[int, str] = {}  # New outputs, with their conversations.
        self._moving: dict[int, int] = {}  # Stored outputs, each with a new one whose family it must have.
        if self._turns:
            require_alone(db)
            self._place()

    def case_of(self, n: int) -> bytes:
        return self._cases.get(n) or self._new[n][0].case_digest

    def evidence_of(self, n: int) -> bytes | None:
        """With the earlier turns, so that a "Yes" in one place inherits no label from a "Yes" in another."""
        own = self._new[n][1].facts["evidence"]
        return _evidence(own, self._cases[n]) if n in self._cases else own

    def families(self, may_change: Callable[[int], bool] | None = None) -> list[families.Assigned]:
        """Of the new outputs, in their order."""
        members, links = [], []
        for n, (item, checked) in self._new.items():
            if conversation := self._joining.get(n):
                key = self._cases.get(n) or digest(["opening", conversation])
                links.append((n, key, conversation))
            members.append((n, key if conversation else item.case_digest, checked.family))
        found = zip(self._new, families.assign(self._db, [*members, *links], may_change), strict=False)
        # A turn is not known by its input, so it counts as a repeat in any case.
        return [each._replace(repeats=True) if n in self._joining else each for n, each in found]

    def settle(self) -> None:
        if not self._turns:
            return
        families.move(self._db, self._moving)
        for n, record in cases.records_of(self._db, self._cases.keys() - self._new.keys()).items():
            changed = {"case_digest": self._cases[n], "evidence": _evidence(record.evidence(), self._cases[n])}
            self._db.execute(update(outputs).where(outputs.c.id == n).values(changed | {"repeats": True}))
            families.adopt(self._db, n, {self._cases[n]})

    def _place(self) -> None:
        # A run that was made here sent each input alone, so its outputs follow no turn.
        scopes = {
            row.name: None if row.made_here else row.stream or row.name
            for row in self._db.execute(
                select(runs.c.name, runs.c.stream, runs.c.details.is_not(None).label("made_here"))
            )
        }
        ids = sorted({turn.conversation for turn in self._turns.values()})
        known = {name for (name,) in rows_with(self._db, family_names, "name", ids)}
        threads = defaultdict[tuple[str, str | None, int], list[_Place]](list)
        for n, turn in self._turns.items():
            item, checked = self._new[n]
            place = _Place(checked.facts["moment"] or 0, n, item.content, item.case_digest, None)
            threads[turn.conversation, scopes[item.run], item.attempt].append(place)
        stored = select(slices.c.value, runs.c.name, *outputs.c["attempt", "moment", *_Place._fields[1:]])
        stored = stored.select_from(slices.join(outputs).join(runs)).where(slices.c.name == CONVERSATION)
        for start in range(0, len(ids), _AT_ONCE):
            for row in self._db.execute(stored.where(slices.c.value.in_(ids[start : start + _AT_ONCE]))):
                if (key := (row.value, scopes[row.name], row.attempt)) in threads:
                    threads[key].append(_Place(row.moment or 0, row.id, row.content, row.case_digest, row.family_id))
        for (conversation, scope, _), thread in threads.items():
            new = [each.id for each in thread if each.family_id is None]
            if len(thread) > 1 or conversation in known or self._turns[new[0]].told:
                self._joining |= dict.fromkeys(new, conversation)
                if conversation not in known:
                    self._moving |= {each.id: new[0] for each in thread if each.family_id is not None}
                if scope is not None:
                    self._chain(sorted(thread))

    def _chain(self, thread: list[_Place]) -> None:
        """A stored turn's case changes only where an earlier turn has come late."""
        first_new = next(place for place, each in enumerate(thread) if each.family_id is None)
        late = cases.records_of(self._db, [each.id for each in thread[first_new:] if each.family_id is not None])
        before = b""
        for each in thread:
            turn = Turn.of(late[each.id]) if each.id in late else self._turns.get(each.id)
            if turn and (turn.told or before):
                own = digest(late[each.id].input) if each.id in late else each.case_digest
                self._cases[each.id] = turn.told or digest(["turn", before.hex(), own.hex()])
            before = digest([before.hex(), each.content.hex()])


def _evidence(own: bytes | None, case_digest: bytes) -> bytes:
    return digest([(own or b"").hex(), case_digest.hex()])
