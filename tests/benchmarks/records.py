"""Seeded refund records of about 900 bytes. Each input holds a marker, so that a driver can see it drawn."""

import json
import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = [
    "order",
    "refund",
    "parcel",
    "late",
    "broken",
    "urgent",
    "invoice",
    "twice",
    "charged",
    "missing",
    "thanks",
    "please",
]


def time_of(n):
    return f"{START + timedelta(seconds=n):%Y-%m-%dT%H:%M:%SZ}"


def vote_on(each, rng):
    """A reviewer who agrees with the grader nine times in ten."""
    return (each["grades"][0]["verdict"] != "fail") == (rng.random() < 0.9)


def record(n, rng):
    documents, captured = [f"doc-{rng.randrange(500)}" for _ in range(3)], rng.randrange(100, 50_000)
    answer = {"action": "refund", "amountCents": captured + (rng.random() < 0.08), "evidenceIds": documents[:1]}
    raw = json.dumps(answer | {"explanation": " ".join(rng.choices(WORDS, k=25))})
    request = {"message": f"ticket{n}x " + " ".join(rng.choices(WORDS, k=50)), "allowedDocumentIds": documents}
    verdict = rng.choices(["pass", "fail", "abstain"], [85, 10, 5])[0]
    return {
        "id": f"c{n}",
        "family": f"f{n // 5}",
        "input": request | {"capturedCents": captured, "canRefund": rng.random() < 0.97},
        "output": raw[:-7] if rng.random() < 0.03 else raw,
        "slices": {"locale": rng.choice(["en-US", "de-DE", "ja-JP"]), "shop": f"s{rng.randrange(200)}"},
        "time": time_of(n),
        "latency_ms": round(rng.lognormvariate(6, 0.5)),
        "grades": [{"criterion": "supported", "grader": "judge@1", "verdict": verdict}],
    }


def write(count, outputs, votes):
    """One in ten has a scripted vote, in a file of its own."""
    rng = random.Random(0)
    with outputs.open("w") as records, votes.open("w") as labels:
        for n in range(count):
            print(json.dumps(each := record(n, rng)), file=records)
            if n % 10 == 0:
                print(json.dumps({"id": each["id"], "vote.supported.script": vote_on(each, rng)}), file=labels)
