"""Parsing for display, where 10.50 and 1e3 stay as they were written."""

import json
import re

from evaldocket.rubrics.checks.parsing import parse_strictly
from evaldocket.rubrics.values import Json

_MAY_BE_RESPELLED = re.compile(r"\d[.eE][\d+-]|-0")


class Spelled(float):
    def __init__(self, text: str) -> None:
        self.text = text


def parse_as_written(raw: str) -> Json:
    """Raises `ParseError` for whatever strict parsing refuses."""
    value = parse_strictly(raw)
    if not _MAY_BE_RESPELLED.search(raw):
        return value
    return json.loads(raw, parse_float=Spelled, parse_int=lambda text: Spelled(text) if text == "-0" else int(text))
