"""The bars and thresholds of a rubric as the store keeps it, which was checked when it was read."""

from rubrics.criteria import name_key
from rubrics.entries import TrustEntry
from rubrics.values import Json, as_text


def trust_bars(description: dict[str, Json], criterion: str) -> TrustEntry:
    own = [each for each in description.get("criteria") or [] if name_key(as_text(each["id"])) == name_key(criterion)]
    given = [item for entry in (description, *own) for item in (entry.get("trust") or {}).items()]
    return TrustEntry.model_validate({name: bar for name, bar in given if bar is not None})
