"""Writes BFCL's single-call questions as inputs with gold. Usage: bfcl_inputs.py QUESTIONS ANSWERS > inputs.jsonl"""

import json
import sys
from pathlib import Path

TYPES = {"dict": "object", "float": "number", "tuple": "array"}


def schema_of(node):
    """BFCL names its types as Python does."""
    schema = {key: value for key, value in node.items() if key != "type"}
    if node["type"] != "any":
        schema["type"] = TYPES.get(node["type"], node["type"])
    if "items" in node:
        schema["items"] = schema_of(node["items"])
    if "properties" in node:
        schema["properties"] = {name: schema_of(each) for name, each in node["properties"].items()}
    return schema


def gold_of(value):
    """BFCL lists each argument's accepted values, with "" for one that may be left out."""
    if isinstance(value, list):
        return [gold_of(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: {"$any": [gold_of(each) for each in accepted if each != ""], "$optional": "" in accepted}
        for name, accepted in value.items()
    }


def rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines() if line.strip()]


def main(questions, answers):
    truth = {row["id"]: row["ground_truth"] for row in rows(answers)}
    for row in rows(questions):
        ((name, arguments),) = truth[row["id"]][0].items()
        # Providers allow no dot in a tool's name.
        tools = [
            each | {"name": each["name"].replace(".", "_"), "parameters": schema_of(each["parameters"])}
            for each in row["function"]
        ]
        gold = {"name": name.replace(".", "_"), "arguments": gold_of(arguments)}
        print(json.dumps({"id": row["id"], "input": {"messages": row["question"][0], "tools": tools}, "gold": gold}))


if __name__ == "__main__":
    main(*sys.argv[1:])
