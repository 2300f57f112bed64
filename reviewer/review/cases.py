"""The outputs under a filter, a page at a time, with grades and labels hidden from one who has yet to vote."""

from dataclasses import dataclass

from evaldocket.review.review_session import ReviewSession
from evaldocket.review.visibility import Visibility
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.sanitize import one_line
from evaldocket.rubrics.values import Json, dumps, walk
from evaldocket.store import splits
from evaldocket.store.labels import INHERITED
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection

PAGE = 50
HIDDEN = "•"


@dataclass(frozen=True)
class Listed:
    id: int
    name: str
    run: str
    codes: str
    label: str
    grade: str
    gist: str
    inherited: bool = False


class Listing:
    """The outputs under a filter, read a page at a time."""

    def __init__(self, session: ReviewSession, chosen: Filter, *, revealed: bool = False) -> None:
        self._session, self.revealed = session, revealed
        with session.store.read() as db:
            self._selection = Selection(db, chosen)
        self.filter, self.about_findings = self._selection.filter, self._selection.about_findings

    def count(self) -> tuple[int, int | None]:
        """The outputs listed and, where a holdout is sealed, how many more match there."""
        with self._session.store.read() as db:
            count = self._selection.count(db)
            if self._selection.hides_sealed and splits.any_sealed(db):
                return count, Selection(db, self.filter, counting=True).count(db) - count
        return count, None

    def beside(self, row: Listed | None, after: bool) -> list[Listed]:
        """The page after or before a row. With none, the first page or the last."""
        with self._session.store.read() as db:
            if after:
                ids = self._selection.page(db, PAGE, after=row.id if row else 0)
            else:
                ids = self._selection.page(db, PAGE, before=row.id if row else 2**31 - 1)
        return self.load(ids)

    def load(self, ids: list[int]) -> list[Listed]:
        with self._session.store.read() as db:
            return [self._listed(case) for case in cases.each(db, ids)]

    def _listed(self, case: cases.Case) -> Listed:
        question = self._selection.first_question(case)
        label = question.label or question.basis or ("split" if question.votes else "")
        grade, inherited = " ".join(each.verdict for each in question.grades), question.basis == INHERITED
        if self._selection.by_notes and case.remarked_on_by() - {self._session.reviewer}:
            self._session.exposed.add(case.id)
        if self.revealed or self.filter.gives_away:
            self._session.exposed.add(case.id)
        elif not question.revealed_to(self._session.reviewer):
            label, grade, inherited = label and HIDDEN, grade and HIDDEN, False
        codes = " ".join(dict.fromkeys(finding.property.code for finding in case.findings))
        seen = self.revealed or Visibility.of(case, question, self._session.reviewer).shows("input")
        asked = gist(case.record.input) if seen else HIDDEN
        return Listed(case.id, case.record.id or "", case.run, codes, label, grade, asked, inherited)


def gist(value: Json) -> str:
    """The first sentence-like text of an input: what a person would recognise it by."""
    early = [item for (_, item), _ in zip(walk(value), range(200), strict=False)]
    if asked := [
        item["content"] for item in early if isinstance(item, dict) and item.get("role") == "user" and "content" in item
    ]:
        return gist(asked[-1])  # In a chat, the first text is a system prompt that every case shares.
    text = next((item for item in early if isinstance(item, str) and (" " in item or not item.isascii())), None)
    return one_line(text or (value if isinstance(value, str) else dumps(value)), 200)
