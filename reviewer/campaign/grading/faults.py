"""Why a grader's calls gave no verdict: each kind of error, counted, with one example."""

import re
from dataclasses import dataclass

from evaldocket.rubrics.values import Json
from evaldocket.rubrics.wording import clipped


@dataclass
class Fault:
    kind: str
    answered: bool  # The grader replied, and its grade is `error`. Otherwise the call failed, and there is no grade.
    count: int = 0
    example: dict[str, Json] | None = None  # None where every such output is sealed.

    def show(self, case: str | None, reason: str, reply: str) -> None:
        self.example = {"id": case, "reason": clipped(reason, 300), "reply": clipped(reply, 300)}


def kind_of(reason: str) -> str:
    """A reason up to its particulars, which differ from case to case and may quote one."""
    return clipped(re.split(r"[:.](?:\s|$)", reason, maxsplit=1)[0], 100)
