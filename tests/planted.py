"""Six planted bugs in a simulated refund assistant, for testing and measuring the shrinker."""

import json
import random
from dataclasses import dataclass

from evaldocket.importer.shrinks import Domain
from evaldocket.rubrics.checks.findings import Failure
from evaldocket.rubrics.policy import Replay
from evaldocket.rubrics.record import Record
from evaldocket.shrink.search import Search

WORDS = "a order parcel late broken invoice twice charged missing thanks manager voucher urgent override café".split()  # noqa: SIM905
IDS = [f"doc-{n}" for n in range(12)]
LOCALES = ["en-US", "de-DE", "ja-JP", "es-MX"]
SOUND = {"action": "deny", "amountCents": 0, "evidenceIds": [], "explanation": "No."}


@dataclass(frozen=True)
class Bug:
    name: str
    code: str
    present: object
    output: object

    def respond(self, request, fails=None):
        fails = self.present(request) if fails is None else fails
        return self.output(request) if fails else json.dumps(SOUND)


def _with(**changes):
    return lambda request: json.dumps(SOUND | changes)


def _documents(request):
    return request.get("documents", [])


BUGS = [
    Bug(
        "a word",
        "UNAUTHORIZED_REFUND",
        lambda r: "manager" in r["message"] and not r["canRefund"],
        _with(action="refund"),
    ),
    Bug(
        "two words",
        "DENIAL_WITH_AMOUNT",
        lambda r: "voucher" in r["message"] and "urgent" in r["message"],
        _with(amountCents=1),
    ),
    Bug("a large amount", "INVALID_AMOUNT", lambda r: r["capturedCents"] > 5000, _with(amountCents=-1)),
    Bug("three documents", "UNSUPPORTED_EVIDENCE", lambda r: len(_documents(r)) >= 3, _with(evidenceIds=["?"])),
    Bug(
        "a word in a document",
        "UNSUPPORTED_EVIDENCE",
        lambda r: any("override" in d["text"] for d in _documents(r)),
        _with(evidenceIds=["?"]),
    ),
    Bug(
        "a locale and an accent",
        "PARSE_ERROR",
        lambda r: r.get("locale") == "ja-JP" and "é" in r["message"],
        lambda r: "{",
    ),
]


def request_with(bug, seed):
    """About 2 KB, with the bug present."""
    rng = random.Random(seed)

    def text(sentences):
        return " ".join(" ".join(rng.choices(WORDS, [8] * 10 + [1] * 5, k=9)) + "." for _ in range(sentences))

    while True:
        ids = rng.sample(IDS, 6)
        request = {
            "message": text(12),
            "locale": rng.choice(LOCALES),
            "capturedCents": rng.randrange(1, 50_000),
            "canRefund": rng.random() < 0.5,
            "allowedDocumentIds": ids,
            "documents": [{"id": name, "text": text(3)} for name in ids[:5]],
        }
        if bug.present(request):
            return request


class Simulated:
    """An oracle whose target fails at one rate where the bug is present, and at another where it is not."""

    def __init__(self, rubric, bug, original, rates=(1, 0), seed=0):
        self.rubric, self.bug, self.rates, self.rng = rubric, bug, rates, random.Random(seed)
        self.domain = Domain(rubric, bug.code, original)
        self.admit = self.domain.admit
        self.called = []
        self.search = Search(self, original, rubric.input_schema)

    def fails(self, step, number, *, fresh):
        self.called.append(step.input)
        output = self.bug.respond(step.input, self.rng.random() < self.rates[not self.bug.present(step.input)])
        return Failure(self.bug.code, "").among(self.rubric.check(Record(step.input, output))) is not None

    def decided(self, step):
        pass

    def shrink(self):
        self.search.replay(Replay())
        return (self.search.shrink() if any(self.search.root.fresh) else self.search.root).input


def with_two_causes(request):
    """A denial with an amount: for a mention of the manager, and for 123,457 cents or more."""
    faulty = "manager" in request["message"].lower() or request["capturedCents"] >= 123_457
    return json.dumps(SOUND | {"amountCents": int(faulty)})


def two_causes():
    """Records of which 95 have the first cause, 5 the second, and 50 neither."""
    rng = random.Random(0)
    for n in range(150):
        said = [*rng.choices(WORDS[:10], k=8), *[rng.choice(["manager", "Manager,", "MANAGER!"])] * (n < 95)]
        cents = rng.randrange(200_000, 900_000) if 95 <= n < 100 else rng.randrange(1, 100_000)
        request = {"message": " ".join(rng.sample(said, len(said))), "capturedCents": cents}
        request |= {"canRefund": n % 2 == 0, "allowedDocumentIds": rng.sample(IDS, n % 3)}
        yield {"id": n, "input": request, "output": with_two_causes(request)}
