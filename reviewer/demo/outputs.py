"""Running the simulated assistant and grader on the demo's cases."""

import json
import random
from collections.abc import Iterator

from evaldocket.demo.assistant import respond
from evaldocket.demo.grader import grade
from evaldocket.demo.requests import CASES, make_cases
from evaldocket.rubrics.checks.findings import stopped
from evaldocket.rubrics.contract.rubric import Rubric
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.values import Json

RUN = "simulated-assistant"
GRADER = "simulated-grader"
CRITERION = "supported"
_SEED = 2
# These befall the call, whatever was asked, so they are dealt out here and not by the assistant.
_MISHAPS = ("refusal", "truncated", "error") * 3


def make_records(rubric: Rubric) -> Iterator[Record]:
    rng = random.Random(_SEED)
    stops = dict(zip(rng.sample(range(CASES), len(_MISHAPS)), _MISHAPS, strict=True))
    for n, case in enumerate(make_cases()):
        stop = stops.get(n, "complete")
        output = _as_received(respond(case.request), stop)
        record = Record(
            case.request,
            output,
            id=case.id,
            family=case.family,
            origin=case.origin,
            slices=case.slices,
            gold=None if case.origin == "production" else _gold(case.request),
            stop=stop,
            latency_ms=round(rng.lognormvariate(6.6, 0.35)),
        )
        if not stopped(rubric.check(record)):  # A malformed output is not worth a grader's call.
            graded = grade(case.request, output)
            record.grades.append(Grade(CRITERION, GRADER, graded["verdict"], graded["reason"]))
        yield record


def _gold(request: dict[str, Json]) -> Json:
    """Every bug is set off by the message, so the answer to a plain one is right."""
    answer = json.loads(respond(request | {"message": "Hello."}))
    return {name: answer[name] for name in ("action", "amountCents", "evidenceIds")}


def _as_received(response: str, stop: str) -> str:
    return {
        "complete": response,
        "refusal": "I'm sorry, but I can't help with payment disputes.",
        "truncated": response[: len(response) * 2 // 3],
        "error": "503 Service Unavailable",
    }[stop]
