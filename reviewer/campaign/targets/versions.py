"""Saying when a module that a target imports is why its version changed, since nothing in its own file shows that."""

from collections.abc import Collection

from evaldocket.campaign.targets.target import Target
from evaldocket.rubrics.values import Json

_NAMED = 5


def why_changed(was: dict[str, Json], target: Target) -> str:
    """From an earlier description of a target. Empty where its imports are not the reason."""
    before, now = was.get("imports", {}), target.imports
    if was["version"] == target.version:
        return ""
    if was["version"] == target.version_without_imports:
        return now_covered(now)
    changed = sorted(name for name in before.keys() & now.keys() if before[name] != now[name])
    return f"It imports {some_of(changed)}, which changed." if changed else ""


def now_covered(modules: Collection[str]) -> str:
    return f"Its version now covers the project modules that it imports: {some_of(modules)}."


def some_of(names: Collection[str]) -> str:
    return ", ".join(list(names)[:_NAMED]) + f" and {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
