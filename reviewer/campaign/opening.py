"""A job's first calls. If they all fail alike, the target is at fault, and the other calls would be wasted."""

import re

from evaldocket.campaign.targets import Reply, TargetError
from evaldocket.campaign.targets.target import FAILED

_CASES, _CALLS = 5, 25  # Repeats of one input, and requests that are invalid on purpose, say little of the target.
_PARTICULAR = re.compile(r"[\w-]*\d[\w-]*")  # Request ids, times and counts differ from one call to the next.


class FailingAlikeError(TargetError):
    def __init__(self, name: str, calls: int, error: str, remedy: str) -> None:
        said = f": {error.rstrip('.')}" if error else ", in words that may quote the holdout"
        super().__init__(f"{name}: the first {calls} calls all failed alike{said}. {remedy}")
        self.calls = calls


class Opening:
    """Calls go one at a time until it has `passed`, or quick failures would outrun slow answers.

    `calls` is the most that the job could waste. With `discreet`, the error's words are not repeated.
    """

    def __init__(self, name: str, calls: int, remedy: str, *, discreet: bool) -> None:
        self._name, self._calls, self._remedy, self._discreet = name, calls, remedy, discreet
        self._errors: list[str] = []
        self._cases: set[object] = set()
        self._passed = calls <= _CASES

    def passed(self) -> bool:
        return self._passed

    def note(self, reply: Reply, case: object) -> None:
        """`case` is None for a request that is invalid on purpose."""
        if self._passed:
            return
        self._errors.append(reply.error)
        self._cases |= {case} - {None}
        kinds = {_PARTICULAR.sub("", each) for each in self._errors}
        self._passed = reply.stop not in FAILED or len(kinds) > 1 or len(self._errors) == self._calls
        if not self._passed and (len(self._cases) >= _CASES or len(self._errors) >= _CALLS):
            error = "" if self._discreet else self._errors[0]
            raise FailingAlikeError(self._name, len(self._errors), error, self._remedy)
