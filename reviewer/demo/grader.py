"""A simulated grader of the `supported` criterion, with planted faults. No model is called.

It looks for the explanation's figures and words in the cited documents, which is mostly right. Its faults:

- It compares digits as characters, so "12" is not found in the "１２" of a Japanese order. It fails good answers there.
- It never asks whether a cited document is needed, so it passes an answer that cites one for nothing.
- One call in fifty times out.

The file imports only the standard library, so that it can be named as a grader by itself.
"""

import json
import re
import zlib
from typing import Any

_FIGURE = re.compile("[0-9]+")
_WORD = re.compile("[a-z]{4,}")  # Shorter words say little.
_STRAY_WORDS = 1  # This many may be the assistant's own wording.


def grade(request: dict[str, Any], output: str) -> dict[str, str]:
    """The `verdict` on a raw response (pass, fail, abstain or error) and its `reason`."""
    # A checksum stands in for chance, so that a case always gets the same grade.
    if zlib.crc32(ascii((request["message"], output)).encode()) % 50 == 0:
        return _grade("error", "The simulated call timed out.")
    try:
        answer = json.loads(output)
        claims, cited = answer["explanation"].partition(":")[2].lower(), [str(name) for name in answer["evidenceIds"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        return _grade("abstain", "I cannot find an explanation and its citations in the response.")
    documents = {document["id"]: document["text"] for document in request.get("documents", [])}
    if unseen := [name for name in cited if name not in documents]:
        return _grade("abstain", f"I was not shown {unseen[0]}, so I cannot tell what it backs.")

    sources, names = " ".join(documents[name] for name in cited).lower(), " or ".join(cited) or "any cited document"
    if figures := _missing(_FIGURE, claims, sources):
        return _grade("fail", f"The explanation gives the figure {figures[0]}, which I do not find in {names}.")
    if len(words := _missing(_WORD, claims, sources)) > _STRAY_WORDS:
        return _grade("fail", f"The explanation relies on terms that are not in {names}: {', '.join(words)}.")
    return _grade("pass", f"Every figure and claim in the explanation is in {names}.")


def _missing(pattern: re.Pattern[str], claims: str, sources: str) -> list[str]:
    known = set(pattern.findall(sources))
    return [each for each in dict.fromkeys(pattern.findall(claims)) if each not in known]


def _grade(verdict: str, reason: str) -> dict[str, str]:
    return {"verdict": verdict, "reason": reason}
