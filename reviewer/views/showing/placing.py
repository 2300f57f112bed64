"""Finding the places of marks in a value."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from evaldocket.rubrics.values import Json, pointer, steps
from evaldocket.views.showing.blocks import Mark


@dataclass
class Marked:
    """The labels on one value, and on the values inside it."""

    labels: list[str] = field(default_factory=list)
    inside: dict[str, "Marked"] = field(default_factory=dict)

    def at(self, step: str | int) -> "Marked":
        return self.inside.get(str(step), UNMARKED) if self.inside else UNMARKED


UNMARKED = Marked()


def place_marks(value: Json, marks: Iterable[Mark]) -> Marked:
    """A mark on something that is absent goes to the nearest value that is there, and says what is missing."""
    root = Marked()
    for mark in marks:
        node, here, label = root, value, mark.label
        path = steps(mark.pointer)
        for depth, step in enumerate(path):
            if isinstance(here, dict) and step in here:
                here = here[step]
            elif isinstance(here, list) and (index := _index(step)) < len(here):
                here, step = here[int(index)], str(index)
            else:
                label = f"{label} (no {pointer(path[depth:])[1:]})"
                break
            node = node.inside.setdefault(step, Marked())
        node.labels.append(label)
    return root


def _index(step: str) -> float:
    return int(step) if step.isdecimal() and len(step) < 20 else float("inf")
