"""A command that the app runs in the background.

It is the real command line, in a process of its own at a low priority. So it cannot slow a vote, the user's code never
runs in the app, and stopping it is Ctrl-C, which every job survives.
"""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from evaldocket.events import PROGRESS_FD
from evaldocket.review.review_session import ReviewSession
from evaldocket.rubrics.sanitize import one_line


class Job:
    """One running or finished command, with its progress and all that it printed."""

    def __init__(
        self, words: list[str], *, store: str, session: ReviewSession, width: int, changed: Callable[[], object]
    ) -> None:
        """`changed` is called from another thread, whenever there is progress and once at the end."""
        self.words, self.progress, self.output = words, "starting", ""
        self.status: int | None = None
        self.filled_in: dict[str, str] = {}  # The form that started it.
        self.stopping, self._changed = False, changed
        self._runs_before = set(session.runs())
        reading, writing = os.pipe()
        # The store goes in the environment, since a URL may hold a password and other users can read a command line.
        told = {
            "EVALDOCKET_STORE": store,
            "EVALDOCKET_REVIEWER": session.reviewer,
            PROGRESS_FD: str(writing),
            "COLUMNS": str(width),
        }
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", "evaldocket", *words],
            env=os.environ | told,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=[writing],
            start_new_session=True,
            encoding="utf-8",
            errors="replace",
        )
        os.close(writing)
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._process.pid, 10)
        threading.Thread(target=self._follow, args=(reading,), daemon=True).start()
        self._reader = threading.Thread(target=self._collect, daemon=True)
        self._reader.start()

    @property
    def command(self) -> str:
        return shlex.join(["evaldocket", *self.words])

    @property
    def state(self) -> str:
        """In a few words, for the header and for Home."""
        if self.status is None:
            return f"{self.words[0]}: {'stopping' if self.stopping else self.progress}"
        ends = {0: "is done", 3: "is done: hold", 4: "is done: escalate"}
        name = "the preview" if "--dry-run" in self.words else self.words[0]
        return f"{name} {ends.get(self.status, 'was stopped' if self.stopping else 'failed')}"

    def new_runs(self, runs: list[str]) -> list[str]:
        """Those of the store's runs that this job made, if it was an import."""
        made = self.words[0] == "import" and self.status is not None
        return [name for name in runs if made and name not in self._runs_before and name in self.output]

    def stop(self) -> None:
        """The first time, calls in flight are waited for and stored. The second gives them up."""
        self.stopping = True
        self._process.send_signal(signal.SIGINT)

    def wait(self) -> None:
        self._reader.join()

    def _follow(self, descriptor: int) -> None:
        with open(descriptor, encoding="utf-8") as lines:
            for line in lines:
                what, done, total = json.loads(line)
                if (said := f"{one_line(what, 30)} {100 * done // max(total, 1)}%") != self.progress:
                    self.progress = said
                    self._changed()

    def _collect(self) -> None:
        self.output = self._process.communicate()[0]
        self.status = self._process.returncode
        self._changed()
