"""The way back: calibration rows and regressions as an Inspect dataset, or as promptfoo tests."""

import re

from evaldocket.rubrics.criteria import FAIL, PASS
from evaldocket.rubrics.values import Json, as_text, walk

Row = dict[str, Json]
# promptfoo renders text as a template, loads what starts like these, and follows a $ref.
_TEMPLATE, _LOADED = re.compile(r"\{(?=[{%#])"), ("file://", "package:")


def as_inspect_sample(row: Row) -> Row:
    """A label becomes a question for a grader, with the label as its target. A regression is its own input."""
    if "label" in row:
        asked = "\n\n".join(
            [_question(row), *(f"<{key}>\n{as_text(row[key])}\n</{key}>" for key in ("input", "output"))]
        )
        return {"id": _name(row), "input": asked, "target": row["label"], "metadata": row}
    plain_chat = isinstance(row["input"], list) and row["input"] and all(map(_is_plain_message, row["input"]))
    return {
        "id": row["id"],
        "input": row["input"] if plain_chat else as_text(row["input"]),
        "target": _rule(row),
        "metadata": row,
    }


def as_promptfoo_test(row: Row, output_schema: Json = None) -> Row:
    """A label's test replays the stored output, and passes if promptfoo's grader agrees with the label."""
    variables = (
        row["input"]
        if isinstance(row["input"], dict) and row["input"] and "$ref" not in row["input"]
        else {"input": row["input"]}
    )
    test: Row = {
        "description": _plain(_name(row)),
        "vars": {name: _sanitize(value) for name, value in variables.items()},
    }
    test["options"] = {"disableVarExpansion": True}
    if "label" in row:
        verdict, question = row["label"], _question(row)
        claim = question if verdict in (PASS, FAIL) else f'The answer to this question is "{verdict}": {question}'
        check = {
            "type": "not-llm-rubric" if verdict == FAIL else "llm-rubric",
            "value": _sanitize(f"{claim}\nThe input was: {as_text(row['input'])}"),
        }
        test["providerOutput"] = _plain(as_text(row["output"])) or " "
        facts = row["slices"] | {key: row[key] for key in ("label", "basis", "weight", "split", "family")}
    else:
        about_form = row["property"]["layer"] in ("parse", "schema") and not any(
            str(each).startswith(_LOADED) for _, each in walk(output_schema)
        )
        check = (
            {"type": "is-json"} | ({"value": output_schema} if output_schema else {})
            if about_form
            else {"type": "llm-rubric", "value": _sanitize(f"{_rule(row)}\nThe input was: {as_text(row['input'])}")}
        )
        facts = {key: row[key] for key in ("code", "pointer", "explanation", "family", "origin")}
    check["metric"] = _sanitize(row.get("criterion") or row["code"])
    return test | {
        "assert": [check],
        "metadata": {
            key: _plain(each) if isinstance(each, str) else each for key, each in facts.items() if key != "$ref"
        },
    }


def _name(row: Row) -> str:
    return (
        "/".join(str(row[key]) for key in ("run", "id", "attempt", "criterion")) + f"@{row['versions']['criterion']}"
        if "label" in row
        else str(row["id"])
    )


def _question(row: Row) -> str:
    return str(row["question"] or f"Is this output {row['criterion']}?")


def _rule(row: Row) -> str:
    return f"{row['property']['says']} It once failed like this: {row['explanation']}"


def _is_plain_message(item: Json) -> bool:
    """Inspect would open a file that any other kind of content names."""
    return (
        isinstance(item, dict)
        and item.keys() == {"role", "content"}
        and item["role"] in ("system", "user", "assistant")
        and isinstance(item["content"], str)
    )


def _plain(text: str) -> str:
    return " " * text.startswith(_LOADED) + text


def _sanitize(value: Json) -> Json:
    """Text that promptfoo will not act on. A zero-width space parts the braces that would open a template."""
    active = any(
        "$ref" in each
        if isinstance(each, dict)
        else isinstance(each, str) and (each.startswith(_LOADED) or _TEMPLATE.search(each))
        for _, each in walk(value)
    )
    return _plain(_TEMPLATE.sub("{\u200b", as_text(value))) if active else value
