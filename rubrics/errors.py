"""The errors that are a user's to fix, as opposed to faults of the program."""

from typing import TypeAlias

Place: TypeAlias = tuple[str | int, ...]


class DocketError(Exception):
    """Bad input or a store that cannot be used. The message says where, what, and what to do."""


class RecordError(DocketError):
    """One record is at fault. Whoever knows its file and line adds them."""


class ConfigError(Exception):
    """What is wrong and what to do, from code that knows no line. `inside` leads on from the caller's place."""

    def __init__(self, what: str, remedy: str, inside: Place = ()) -> None:
        super().__init__(f"{what}; {remedy}")
        self.what, self.remedy, self.inside = what, remedy, inside


def within(name: str, value: float | None, low: float, high: float | None) -> None:
    if value is not None and not low <= value <= (float("inf") if high is None else high):
        wanted = f"{low:,} or more" if high is None else f"from {low:,} to {high:,}"
        raise DocketError(f"{name} is {value}. Give a number {wanted}.")
