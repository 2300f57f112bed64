import threading
import time
from contextlib import contextmanager

import pytest

from evaldocket import Docket
from evaldocket.events import Notice


def until(holds, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := holds()):
        assert time.monotonic() < deadline, "it never came"
        time.sleep(0.02)
    return found


class Running:
    """A watch in a thread of its own."""

    until = staticmethod(until)

    def __init__(self, docket):
        self.docket, self.said, self.ending, self.result = docket, [], False, None

    def hear(self, event):
        if isinstance(event, Notice):
            self.said.append(event.message)
        if self.ending:
            event.stop()

    @property
    def url(self):
        return self.said[0].partition("OTLP at ")[2].partition(". ")[0] + "/v1/traces"

    def records(self, count):
        until(lambda: self.docket.run_names() and len(list(self.docket.records())) >= count)
        return list(self.docket.records())


@pytest.fixture
def docket(store, tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    monkeypatch.chdir(tmp_path)
    with Docket(store) as opened:
        yield opened


@pytest.fixture
def watching(docket):
    @contextmanager
    def run(*sources, **flags):
        running = Running(docket)

        def work():
            running.result = docket.watch(sources, run="prod", on_event=running.hear, **flags)

        (thread := threading.Thread(target=work, daemon=True)).start()
        try:
            until(lambda: running.said)
            yield running
        finally:
            running.ending = True
            thread.join(20)

    return run
