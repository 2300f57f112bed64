"""What every kind of target shares: timing, retries, and the reply."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol, Self

from evaldocket.campaign.targets.answer import Answer, answer_in
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record, tokens_of
from evaldocket.rubrics.values import Json

_LONGEST_WAIT = 120.0
_REPORTED = ("tokens", "steps", "contexts")


class TargetError(DocketError):
    """No call can succeed until something is mended, such as a key or an address."""


class CallError(Exception):
    """One call failed. `fatal` makes it the target's fault if the retries do not help."""

    def __init__(self, message: str, *, retry: bool = True, wait: float | None = None, fatal: bool = False) -> None:
        super().__init__(message)
        self.retry, self.wait, self.fatal = retry, wait, fatal


def reported(record: str) -> Answer:
    """What a target says in a record of its own. One that cannot be read is a failed call."""
    try:
        return answer_in(record)
    except ValueError as error:
        raise CallError(str(error), retry=False) from None


class Caller(Protocol):
    def call(self, input: Json) -> Answer:
        """Its output is the raw response."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Reply:
    text: str
    stop: str = "complete"
    latency_ms: float | None = None  # Of the last try alone.
    cold: bool = False
    retries: int = 0
    error: str = ""
    tokens: dict[str, int] | None = None
    steps: list[Json] = field(default_factory=list)
    contexts: list[Json] = field(default_factory=list)

    @classmethod
    def of(cls, answer: Answer, latency_ms: float, cold: bool, retries: int) -> Self:
        text, error = ("", answer.output or "it reported an error") if answer.stop == "error" else (answer.output, "")
        told = answer.tokens, list(answer.steps), list(answer.contexts)
        return cls(text, answer.stop, latency_ms, cold, retries + answer.retries, error, *told)

    def to_json(self) -> dict[str, Json]:
        return {name: value for name, value in vars(self).items() if value or name not in _REPORTED}

    @classmethod
    def from_json(cls, value: dict[str, Json]) -> Self:
        return cls(**value)

    def record(self, request: Record) -> Record:
        """The request's record, with this as its output."""
        facts = {"stop": self.stop, "latency_ms": self.latency_ms, "cold": self.cold, "retries": self.retries}
        extras, slices = dict(request.extras), request.slices
        if self.tokens or tokens_of(extras.get("tokens")):  # Those in a request are of an earlier answer.
            slices = slices | {name: value for name, value in request.all_slices().items() if name == "tokens"}
            extras.pop("tokens", None)
            extras |= {"tokens": self.tokens} if self.tokens else {}
        told: dict[str, Json] = {"steps": self.steps or request.steps, "contexts": self.contexts or request.contexts}
        told |= {"extras": extras, "slices": slices}
        return Record.from_body(request.body() | facts | told | {"output": self.text or self.error})


class Target:
    """Safe to call from several threads."""

    def __init__(self, caller: Caller, description: dict[str, Json], concurrency: int, retries: int) -> None:
        self.description = description
        self.name: str = description["name"]
        self.version: str = description["version"]
        self.imports: dict[str, str] = description.get("imports", {})  # A hash of each project module.
        self.version_without_imports = self.version
        self.concurrency = concurrency
        self.warnings: list[str] = []
        self.changed_files: Callable[[], list[str]] = list  # Since it was loaded.
        self._caller, self._retries = caller, retries
        self._closed = threading.Event()
        self._first = threading.Lock()
        self._not_before = 0.0

    def call(self, input: Json) -> Reply:
        cold, retries = self._first.acquire(blocking=False), 0
        while not self._closed.wait(max(self._not_before - time.monotonic(), 0)):
            started = time.perf_counter()
            try:
                return Reply.of(self._caller.call(input), _since(started), cold, retries)
            except CallError as error:
                if self._closed.is_set():
                    break
                if not error.retry or retries >= self._retries:
                    if error.fatal:
                        raise TargetError(f"{self.name}: {error}") from None
                    return Reply("", "error", _since(started), cold, retries, str(error))
                if error.wait is None:
                    self._closed.wait(min(0.5 * 2**retries, 8) * random.uniform(0.5, 1))
                else:  # A rate limit is the account's, so every thread holds back.
                    self._not_before = max(self._not_before, time.monotonic() + min(error.wait, _LONGEST_WAIT))
                retries += 1
        raise TargetError(f"{self.name} was stopped.")

    def close(self) -> None:
        """End the calls in flight. Any thread may ask."""
        self._closed.set()
        self._caller.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _since(started: float) -> float:
    return round(1000 * (time.perf_counter() - started), 1)
