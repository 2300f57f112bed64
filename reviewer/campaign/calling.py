"""Many calls to a target at once, such that stopping loses none that was paid for."""

import threading
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import TypeVar

from evaldocket.campaign.targets import Target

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
