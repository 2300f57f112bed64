"""How much of a case a reviewer may see while one of its questions is before them."""

from dataclasses import dataclass

from evaldocket.rubrics.filters import NOTE, SLICE_PREFIX, Filter
from evaldocket.rubrics.values import Json
from evaldocket.store.queries.cases import Case, Question

SIDES = ("Left", "Right")
_EVIDENCE = ("input", "output", "steps", "contexts", "gold")


@dataclass(frozen=True)
class Visibility:
    """Which parts of a case one reviewer may see."""

    hidden: tuple[str, ...] = ()  # Evidence that the criterion does not list.
    sides: tuple[str, ...] = ()  # Of a pair, the option on the left and the one on the right.
    judged: bool = False  # This question's grades and others' votes may be shown.
    revealed: bool = False  # So may the hidden fields, and all else.

    @classmethod
    def of(cls, case: Case, question: Question, reviewer: str) -> "Visibility":
        """A hidden field would sway every question, so a vote reveals it only once no other is waiting."""
        judged = question.revealed_to(reviewer)
        waiting = (each for each in case.questions if each.asked and each.open and not each.finding)
        revealed = judged and (question.looked(reviewer) or all(each.revealed_to(reviewer) for each in waiting))
        blind = cls.before_any_vote(question, reviewer)
        return cls(() if revealed else blind.hidden, blind.sides, judged, revealed)

    @classmethod
    def before_any_vote(cls, question: Question, reviewer: str) -> "Visibility":
        listed, pair = question.criterion.shows or _EVIDENCE, question.criterion.kind == "pair"
        sides = () if not pair else ("b", "a") if question.swapped_for(reviewer) else ("a", "b")
        return cls(tuple(name for name in _EVIDENCE if name not in listed), sides)

    @property
    def whole(self) -> bool:
        """Whether what was logged beside the evidence is shown. Of a pair, it could name the systems."""
        return self.revealed or not (self.hidden or self.sides)

    def shows(self, evidence: str) -> bool:
        return evidence not in self.hidden

    def record_of(self, case: Case) -> dict[str, Json]:
        """The record, without what is kept back."""
        written = case.record.to_json()
        if self.revealed:
            return written
        if self.whole:
            return {name: value for name, value in written.items() if name not in ("hidden", "versus", "tags", "notes")}
        kept = {"id", *_EVIDENCE} - {*self.hidden, *(["output"] if self.sides else [])}
        return {name: value for name, value in written.items() if name in kept}


def names_hidden(chosen: Filter, case: Case) -> bool:
    """Whether a filter tells the value of a hidden field, which is a slice too."""
    return any(term.key and term.key.removeprefix(SLICE_PREFIX) in case.record.hidden for term in chosen.terms)


def gives_away(chosen: Filter, case: Case, reviewer: str) -> bool:
    """Whether meeting a case under this filter tells a reviewer its grade, a hidden field or what others said."""
    by_remarks = any(term.key in ("tag", NOTE) for term in chosen.terms) and case.remarked_on_by() - {reviewer}
    return chosen.gives_away or names_hidden(chosen, case) or bool(by_remarks)
