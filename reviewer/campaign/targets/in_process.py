"""A target that is a function of the calling program, such as one defined in a notebook."""

import asyncio
import copy
import inspect
import secrets
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from evaldocket.campaign.targets.answer import Answer
from evaldocket.campaign.targets.target import CallError, Target, failure, reported
from evaldocket.rubrics.values import Json, digest
from evaldocket.rubrics.workers.function_worker import as_record, as_text, failure_of


@dataclass(frozen=True)
class InProcess:
    function: Callable[[Json], object]
    version: str | None = None
    models: tuple[str, ...] = ()  # Those that the output schema was made from.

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

    def call(self, input: Json) -> Answer:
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
