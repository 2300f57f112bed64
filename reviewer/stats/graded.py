"""What a model of a grader's errors learns from."""

from typing import NamedTuple


class Graded(NamedTuple):
    """What may tell of one grade, without its label."""

    id: int
    text: str
    reason: str
    verdict: str
    slices: dict[str, str]
    lengths: tuple[int, ...]  # Of the output, and of a pair's second.
    others: dict[str, str]  # Other graders' verdicts.
