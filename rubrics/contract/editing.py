"""Adding criteria to the text of a rubric, whose comments and layout stay."""

import io
import re
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from evaldocket.rubrics.values import Json


def with_criteria(text: str, entries: list[dict[str, Json]]) -> str:
    """The text must be that of a rubric that loads.

    A round trip keeps comments, but evens out spacing. So where the new lines alone give the same document, no other
    line is touched.
    """
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    document = yaml.load(text) or {}
    spliced = _spliced(text, document, _dumped(yaml, entries))
    document["criteria"] = document.get("criteria") or []
    document["criteria"].extend(entries)
    with suppress(YAMLError):
        if yaml.load(spliced) == document:
            return spliced
    yaml.indent(mapping=2, sequence=4, offset=2)
    return _dumped(yaml, document)


def _spliced(text: str, document: Any, added: str) -> str:
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
    end, indent, heading = len(lines), "  ", ["", "criteria:"]
    if "criteria" in document:
        start, heading = document.lc.key("criteria")[0], []
        end = min((line for key in document if (line := document.lc.key(key)[0]) > start), default=end)
        indent = next((dash[1] for line in lines[start:end] if (dash := re.match(r"( *)-\s", line))), indent)
        while not lines[end - 1].strip() or lines[end - 1][: len(indent) + 1].lstrip().startswith("#"):
            end -= 1  # These lead up to the next key.
    new = [*heading, *(indent + line for line in added.removesuffix("\n").split("\n"))]
    return "".join([*lines[:end], *(line + ending for line in new), *lines[end:]])


def _dumped(yaml: YAML, value: Json) -> str:
    yaml.dump(value, written := io.StringIO())
    return written.getvalue()
