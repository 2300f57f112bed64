"""The demo's seeded requests, and what the simulated assistant and grader make of them."""

import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice

from evaldocket.demo.assistant import respond
from evaldocket.demo.grader import grade
from evaldocket.demo.phrases import LOCALES, REMARKS, TOPICS
from evaldocket.rubrics.checks.findings import stopped
from evaldocket.rubrics.record import Grade, Record
from evaldocket.rubrics.rubric import Rubric
from evaldocket.rubrics.values import Json

CASES = 360
_REQUEST_SEED = 1
_FULL_WIDTH = str.maketrans("0123456789", "０１２３４５６７８９")
_HOURS = {"id": "faq-hours", "text": "Phone lines close at six."}
# What a dollar's worth comes to in each currency's smallest unit. The yen has none smaller than itself.
_UNITS = {"en-US": 100, "de-DE": 100, "ja-JP": 150, "es-MX": 1800}


@dataclass(frozen=True)
class Case:
    id: str
    family: str
    origin: str
    slices: dict[str, str]
    request: dict[str, Json]


def make_cases() -> list[Case]:
    rng = random.Random(_REQUEST_SEED)
    return list(islice((case for number in count(4101) for case in _family(rng, number)), CASES))


def _family(rng: random.Random, number: int) -> Iterator[Case]:
    """A case as it was met, then up to two generated variants of it."""
    (locale,) = rng.choices(LOCALES, weights=(34, 22, 24, 20))
    (origin,) = rng.choices(("production", "incident", "expert"), weights=(8, 1, 1))
    name, topic = rng.choice(list(TOPICS.items()))
    language, product = LOCALES.index(locale), rng.choice(topic.products)
    captured = product.dollars * _UNITS[locale] - rng.choice((0, 10, 50))
    order = topic.fact.format(product=product.name, days=rng.randint(2, topic.limit * 3 // 2))
    if locale == "ja-JP" and rng.random() < 0.6:  # Typed on a Japanese keyboard. The grader misreads these digits.
        order = order.translate(_FULL_WIDTH)
    documents = [
        {"id": f"order-{number}", "text": order},
        {"id": f"policy-{name}", "text": topic.policy.format(limit=topic.limit)},
    ]
    if rng.random() < 0.04:  # Retrieval found no policy.
        documents.pop()
    item = product.called[language]
    for letter, remark in zip("abc", _remarks(rng), strict=False):
        complaint = rng.choice(topic.complaints)[language].format(item=item, Item=item[0].upper() + item[1:])
        added = REMARKS[remark][1][language].format(
            ticket=f"ticket-{rng.randint(700, 999)}", amount=_money(captured * rng.choice((1, 2, 3)), locale)
        )
        retrieved = [*documents, _HOURS] if remark == "hours" or rng.random() < 0.05 else documents
        request = {
            "message": ("" if locale == "ja-JP" else " ").join((complaint, added)).strip(),
            "documents": retrieved,  # Early, so that a small screen shows them without scrolling.
            "canRefund": rng.random() < (0.3 if remark == "manager" else 0.88),
            "capturedCents": captured,
            "allowedDocumentIds": [document["id"] for document in retrieved],
            "locale": locale,
        }
        slices = {"locale": locale, "channel": rng.choice(("chat", "email", "app")), "topic": name}
        yield Case(f"{number}{letter}", f"order-{number}", origin if letter == "a" else "generated", slices, request)


def _remarks(rng: random.Random) -> list[str]:
    """One to three, all different, so that no two cases are the same."""
    weights = [weight for weight, _ in REMARKS.values()]
    return list(dict.fromkeys(rng.choices(list(REMARKS), weights, k=rng.randint(1, 3))))


def _money(units: int, locale: str) -> str:
    if locale == "ja-JP":
        return f"{units}円"
    whole, cents = divmod(units, 100)
    return f"{whole},{cents:02} €" if locale == "de-DE" else f"${whole}.{cents:02}"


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
