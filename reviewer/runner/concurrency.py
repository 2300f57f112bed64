"""Many calls to a target at once, with a circuit breaker on the first ones. Stopping loses none that was answered."""

import re
import threading
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import TypeVar

from evaldocket.runner.targets import Reply, Target, TargetError
from evaldocket.runner.targets.target import FAILED

Job = TypeVar("Job")
Done = TypeVar("Done")


def in_parallel(
    target: Target,
    work: Callable[[Job], Done],
    jobs: Iterable[Job],
    on_stop: Callable[[int], None],
    proven: Callable[[], bool] = lambda: True,
) -> Generator[Done, None, None]:
    """Each job's result as it comes. `work` must store what it paid for before it returns.

    The first job runs alone: it is the cold call, and a wrong key should cost one request. So do the next, until the
    target is `proven`. After an error or Ctrl-C, the calls in flight are waited for, and `on_stop` is told how many; a
    second Ctrl-C gives them up.
    """
    finished: SimpleQueue[tuple[Done] | BaseException] = SimpleQueue()
    threads: set[threading.Thread] = set()

    def run(job: Job) -> None:
        try:
            result: tuple[Done] | BaseException = (work(job),)
        except BaseException as error:
            result = error
        threads.discard(threading.current_thread())
        finished.put(result)

    def take() -> Done:
        if isinstance(result := finished.get(), BaseException):
            raise result
        return result[0]

    pending, room = 0, 1
    try:
        for job in jobs:
            # Daemons, so that a call that hangs cannot outlast a second Ctrl-C.
            threads.add(thread := threading.Thread(target=run, args=(job,), daemon=True))
            thread.start()
            if (pending := pending + 1) >= room:
                yield take()
                pending, room = pending - 1, target.concurrency if proven() else 1
        for _ in range(pending):
            yield take()
    except BaseException:
        if flying := [thread for thread in list(threads) if thread.is_alive()]:
            on_stop(len(flying))
        for thread in flying:
            thread.join()
        raise


# A job's first calls. If they all fail alike, the target is at fault, and the other calls would be wasted.

_CASES, _CALLS = 5, 25  # Repeats of one input, and requests that are invalid on purpose, say little of the target.
_PARTICULAR = re.compile(r"[\w-]*\d[\w-]*")  # Request ids, times and counts differ from one call to the next.


class FailingAlikeError(TargetError):
    def __init__(self, name: str, calls: int, error: str, remedy: str) -> None:
        said = f": {error.rstrip('.')}" if error else ", in words that may quote the holdout"
        super().__init__(f"{name}: the first {calls} calls all failed alike{said}. {remedy}")
        self.calls = calls


class CircuitBreaker:
    """Stops a job whose first calls all fail alike.

    Calls go one at a time until it has `passed`, or quick failures would outrun slow answers.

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
