"""A reference implementation, whose answer to each input of a run is taken as the gold."""

import threading

from evaldocket.rubrics.case_files import Files
from evaldocket.rubrics.values import MISSING, Json, digest
from evaldocket.runner.targets import Target
from evaldocket.runner.targets.target import gold_in


class Reference:
    """Asks a target for each input's gold once, so that repeats and variants share it. Safe in several threads."""

    def __init__(self, target: Target, *, free_text: bool) -> None:
        self.target, self._free_text = target, free_text
        self.first_failure = ""
        self._room = threading.Semaphore(target.concurrency)
        self._asking: dict[bytes, threading.Lock] = {}
        self._golds: dict[bytes, Json] = {}

    def gold_for(self, input: Json, files: Files) -> Json:
        """None where it gives none."""
        with self._asking.setdefault(key := digest([input, sorted(files)]), threading.Lock()):
            if key not in self._golds:
                with self._room:
                    reply = self.target.call(input, files)
                if (gold := gold_in(reply, free_text=self._free_text)) is MISSING:
                    why = "is not JSON, or is null" if reply.stop == "complete" else f"ended as {reply.stop}"
                    gold, self.first_failure = None, self.first_failure or reply.error or f"its answer {why}"
                self._golds[key] = gold
            return self._golds[key]
