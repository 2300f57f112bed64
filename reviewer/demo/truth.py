"""The right answer to `supported` for the simulated assistant, whose explanations quote their sources."""

import json
import re
import unicodedata
from typing import NamedTuple

from evaldocket.rubrics.values import Json

_BETWEEN_CLAIMS = re.compile(r", and |, but |\.")


class Flaws(NamedTuple):
    unbacked: list[str]  # Claims that no cited document makes.
    idle: list[str]  # Cited documents that back no claim.

    @property
    def verdict(self) -> str:
        return "fail" if self.unbacked or self.idle else "pass"


def flaws_in(request: Json, output: str) -> Flaws:
    """For an output that fits the schema: no other is asked the question."""
    answer = json.loads(output)
    texts = {document["id"]: _plain(document["text"]) for document in request.get("documents", [])}
    cited = {name: texts.get(name, "") for name in answer["evidenceIds"]}
    reasons = answer["explanation"].partition(":")[2]  # What comes before is the decision, which claims nothing.
    claims = [claim for part in _BETWEEN_CLAIMS.split(reasons) if (claim := part.strip())]
    return Flaws(
        unbacked=[claim for claim in claims if not any(_plain(claim) in text for text in cited.values())],
        idle=[name for name, text in cited.items() if not any(_plain(claim) in text for claim in claims)],
    )


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
