"""How many reviewers a question gets."""

from typing import NamedTuple

from evaldocket.rubrics.contract.criteria import name_key
from evaldocket.rubrics.values import Json, as_text

_GRAIN = 10_007


class Staffing(NamedTuple):
    votes: int = 1
    overlap: float = 0

    def needed(self, position: int) -> int:
        """A position's remainder is random, and has nothing to do with how early the case is served."""
        return self.votes + (position % _GRAIN < self.overlap * _GRAIN)


def staffing_in(description: dict[str, Json], criterion: str) -> Staffing:
    """From a rubric as the store keeps it, which was checked when it was read."""
    found = Staffing()
    own = [each for each in description.get("criteria") or [] if name_key(as_text(each["id"])) == name_key(criterion)]
    for entry in (description, *own):
        overlap = entry.get("overlap")
        found = Staffing(entry.get("votes_needed") or found.votes, found.overlap if overlap is None else overlap)
    return found
