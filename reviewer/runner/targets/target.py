"""What every target shares (timing, retries and the reply), and a function of the calling program as a target."""

import asyncio
import copy
import inspect
import random
import re
import secrets
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol, Self

from evaldocket.formats.provider_errors import is_filtered
from evaldocket.rubrics.case_files import NO_FILES, Files, has_placeholder
from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.record import Record, tokens_of
from evaldocket.rubrics.values import MISSING, Json, digest
from evaldocket.rubrics.wording import plural
from evaldocket.rubrics.workers.function_worker import as_record, as_text, failure_of
from evaldocket.runner.targets.answer import Answer, answer_in
from evaldocket.runner.targets.attachments import as_paths
from evaldocket.runner.targets.versions import Revision, some_of
from evaldocket.runner.targets.versions import TargetError as TargetError
from evaldocket.store.queries.counts import Tokens

_LONGEST_WAIT = 120.0
FAILED = ("error", "crash")  # The stops that come with no response.
NOT_STORED = "an image or a PDF was not stored under `redact` (`keep_attachments: true` keeps them)"
_REPORTED = ("tokens", "steps", "contexts")


class CallError(Exception):
    """One call failed. `fatal` makes it the target's fault if the retries do not help."""

    def __init__(self, message: str, *, retry: bool = True, wait: float | None = None, fatal: bool = False) -> None:
        super().__init__(message)
        self.retry, self.wait, self.fatal = retry, wait, fatal


class CrashError(CallError):
    """The system itself failed on this input, as against the way to it."""

    bodies = ""  # The providers' errors that caused it, as JSON.

    @property
    def is_refusal(self) -> bool:
        """Whether a provider's filter stopped the system's own call. A traceback's indented lines are source code."""
        return is_filtered([self.bodies, re.sub(r"(?m)^ +.*", "", str(self))])


def failure(said: dict[str, Json]) -> CallError:
    """From what `failure_of` says of an exception."""
    if not said["crash"]:
        return CallError(said["error"])
    crash = CrashError(said["error"])
    crash.bodies = said.get("bodies", "")
    return crash


def crash_kind(error: str) -> tuple[str, str]:
    """What tells one crash from another: the exception's class or the exit status, and then where it was raised."""
    if error.startswith(("exit status", "its process ended")):
        status, _, words = error.partition(": ")
        raised = re.findall(r"^([\w.]*(?:Error|Exception)\b.*)", words, re.MULTILINE)
        place = re.findall(r'File "[^"]*", line \d+', words)[-1:]
        first, kind = raised[-1] if raised else "", status
    else:
        first, kind, place = error.partition("\n")[0], "", re.findall(r"\nat (\S+)$", error)
    name = first.partition(":")[0]
    # One line may look up several keys, and a cut that drops one is another failure.
    return f"{kind} {name}".strip(), " ".join([*place, first * (name == "KeyError")])


def reported(record: str) -> Answer:
    """What a target says in a record of its own. One that cannot be read is a failed call."""
    try:
        return answer_in(record)
    except ValueError as error:
        raise CrashError(str(error), retry=False) from None


def refuse_placeholders(sent: Json) -> None:
    """The answer would be counted as if the page had been seen."""
    if has_placeholder(sent):
        raise CallError(f"it was not asked, since {NOT_STORED}", retry=False)


@contextmanager
def for_a_program(input: Json, files: Files) -> Iterator[Json]:
    refuse_placeholders(input)
    with ExitStack() as stack:
        try:
            given = stack.enter_context(as_paths(input, files))
        except OSError as error:
            raise TargetError(f"An attachment could not be put into a temporary file: {error.strerror}.") from None
        yield given


class Caller(Protocol):
    def call(self, input: Json, files: Files) -> Answer:
        """Its output is the raw response."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Reply:
    """A target's raw response, with its stop reason, timing and tokens."""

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
        text, error = ("", answer.output or "it reported an error") if answer.stop in FAILED else (answer.output, "")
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
        told |= {"extras": extras, "slices": slices, "redacted": []}  # The target saw this very text.
        return Record.from_body(request.body() | facts | told | {"output": self.text or self.error})


class Target:
    """Something that takes an input and gives a reply, with retries and timing. Safe to call from several threads."""

    def __init__(self, caller: Caller, description: dict[str, Json], concurrency: int, retries: int) -> None:
        self.description = description
        self.name: str = description["name"]
        self.version: str = description["version"]
        self.imports: dict[str, str] = description.get("imports", {})  # A hash of each project module.
        self.revision: Revision | None = None  # None where the version says it all, as for a remote model.
        self.concurrency = concurrency
        self.warnings: list[str] = []
        self.changed_files: Callable[[], list[str]] = list  # Since it was loaded.
        self._caller, self._retries = caller, retries
        self._closed = threading.Event()
        self._first = threading.Lock()
        self._not_before = 0.0
        self.calls, self.tokens = 0, Tokens()  # So far. A retry is part of its call.
        self.only_named = 0  # Calls of a grader on a case that names a file which is no attachment.
        self._counting = threading.Lock()

    @property
    def key(self) -> str:
        """What its replies are cached under."""
        return f"{self.version}{self.revision.name}" if self.revision else self.version

    def remarks(self) -> list[str]:
        """What it was not sent, so far."""
        left_out, named = getattr(self._caller, "left_out", 0), self.only_named
        return [
            f"{self.name} was not sent an image or a PDF of {plural(left_out, 'call')}, since its prompt leaves it out."
        ] * bool(left_out) + [
            f"In {plural(named, 'call')}, {self.name} saw only the name or the link of a file, which is not stored."
        ] * bool(named)

    def why_changed(self, was: dict[str, Json]) -> str:
        """From an earlier description. Empty unless its imports are the reason, which its own file does not show."""
        before = was.get("imports", {})
        edited = sorted(name for name in before.keys() & self.imports.keys() if before[name] != self.imports[name])
        if was["version"] != self.version and self.imports and "imports" not in was:
            return f"Its version covers the project modules that it imports: {some_of(self.imports)}."
        return f"It imports {some_of(edited)}, which changed." if edited else ""

    def call(self, input: Json, files: Files = NO_FILES) -> Reply:
        """It is sent those of the `files` that stand in the input. Any other "$file" is plain data."""
        reply = self._with_retries(input, files)
        with self._counting:
            self.calls += 1
            if reply.tokens:
                taken = (1, *(reply.tokens.get(name) or 0 for name in Tokens._fields[1:]))
                self.tokens = Tokens(*map(sum, zip(self.tokens, taken, strict=True)))
        return reply

    def _with_retries(self, input: Json, files: Files) -> Reply:
        cold, retries = self._first.acquire(blocking=False), 0
        while not self._closed.wait(max(self._not_before - time.monotonic(), 0)):
            started = time.perf_counter()
            try:
                return Reply.of(self._caller.call(input, files), _since(started), cold, retries)
            except CallError as error:
                if self._closed.is_set():
                    break
                if isinstance(error, CrashError) and error.is_refusal:
                    return Reply(str(error), "refusal", _since(started), cold, retries)
                if not error.retry or retries >= self._retries:
                    if error.fatal:
                        raise TargetError(f"{self.name}: {error}") from None
                    stop = "crash" if isinstance(error, CrashError) else "error"
                    return Reply("", stop, _since(started), cold, retries, str(error))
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


def gold_in(reply: Reply, *, free_text: bool) -> Json:
    """What a reference's reply gives as the gold, or MISSING."""
    with suppress(ParseError):
        if reply.stop == "complete" and (gold := reply.text if free_text else parse_strictly(reply.text)) is not None:
            return gold
    return MISSING


@dataclass(frozen=True)
class InProcess:
    """A function of the calling program, to be used as a target or a grader."""

    function: Callable[[Json], object]
    version: str | None = None
    models: tuple[str, ...] = ()  # Those that the output schema was made from.
    only_compares: bool = False  # It looks at no page, and takes an attachment by its name.

    def target(self, name: str = "") -> Target:
        """Nothing tells when a function has changed, so without a version it is new each time, and never cached."""
        name = name or getattr(self.function, "__name__", type(self.function).__name__).strip("<>")
        version = digest([name, secrets.token_hex() if self.version is None else self.version]).hex()[:8]
        facts: dict[str, Json] = {
            "name": name,
            "callable": name,
            "files": {},
            "declared_version": self.version or "",
            "version": version,
        }
        return Target(self, facts, concurrency=1, retries=0)

    def call(self, input: Json, files: Files) -> Answer:
        if self.only_compares:
            return self._call(input)
        with for_a_program(input, files) as given:
            return self._call(given)

    def _call(self, input: Json) -> Answer:
        try:
            value = self.function(copy.deepcopy(input))
            if inspect.isawaitable(value):
                with ThreadPoolExecutor(1) as apart:  # This thread may be running an event loop already.
                    value = apart.submit(asyncio.run, _awaited(value)).result()
            if isinstance(value, Answer):
                return reported(as_record(value, self.models))
            return Answer(as_text(value, self.models))
        except CallError:
            raise
        except Exception as error:
            raise failure(failure_of(error)) from error

    def close(self) -> None:
        """A call in this process cannot be cut short."""


async def _awaited(value: Awaitable[object]) -> object:
    return await value
