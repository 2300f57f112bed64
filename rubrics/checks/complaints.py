"""What a Python rule returned, as the complaints that it stands for."""

import re
from typing import NamedTuple

from evaldocket.rubrics.checks.expressions import Broken
from evaldocket.rubrics.checks.findings import MAX_POINTER
from evaldocket.rubrics.wording import clipped

POINTER = re.compile(r"(?:/(?:[^/~]|~[01])*)*")


class Complaint(NamedTuple):
    message: str = ""
    pointer: str | None = None
    code: str | None = None
    step: int | None = None


def complaints_in(answer: object, name: str, steps: int) -> list[Complaint]:
    """Raises `Broken` for an answer of another shape."""
    if answer is True or answer is False:
        return [] if answer else [Complaint(f"{name} returned False")]
    return [_complaint(each, steps) for each in (answer if isinstance(answer, list) else [answer])]


def _complaint(said: object, steps: int) -> Complaint:
    if isinstance(said, str) and said.strip():
        return Complaint(said)
    if not (isinstance(said, dict) and said):
        kind = f"{type(said).__module__}.{type(said).__name__}".removeprefix("builtins.")
        kind = "None" if said is None else f"an empty {kind}" if isinstance(said, str | dict) else kind
        raise Broken(f"it returned {kind}, not True or False, a message or a list of findings")
    for key, value in said.items():
        if key not in Complaint._fields:
            raise Broken(f"it returned the key {clipped(repr(key), 40)}; use {', '.join(Complaint._fields)}")
        if key == "step" and not (type(value) is int and 0 <= value < steps):
            raise Broken(f"it returned the step {clipped(repr(value), 40)}; give a position in steps, from 0")
        if key != "step" and not isinstance(value, str):
            raise Broken(f"it returned a {key} that is not text")
        if key == "pointer" and (len(value) > MAX_POINTER or not POINTER.fullmatch(value)):
            raise Broken(f"it returned the pointer {clipped(repr(value), 40)}; write it like /items/0/price")
    return Complaint(**said)
