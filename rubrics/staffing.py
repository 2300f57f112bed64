"""How many reviewers a question gets."""

from rubrics.criteria import name_key
from rubrics.values import Json, as_text

_GRAIN = 10_007


class Staffing:
    def __init__(self, description: dict[str, Json]) -> None:
        """From a rubric as the store keeps it, which was checked when it was read."""
        self._default = _read(description, (1, 0.0))
        self._own = {
            name_key(as_text(each["id"])): _read(each, self._default) for each in description.get("criteria") or []
        }

    def needed(self, criterion: str, position: int) -> int:
        """A position's remainder is random, and has nothing to do with how early the case is served."""
        votes, overlap = self._own.get(name_key(criterion), self._default)
        return votes + (position % _GRAIN < overlap * _GRAIN)


def _read(entry: dict[str, Json], default: tuple[int, float]) -> tuple[int, float]:
    overlap = entry.get("overlap")
    return entry.get("votes_needed") or default[0], default[1] if overlap is None else overlap
