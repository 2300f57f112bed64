"""Users' baselines, caches and trusted graders hang on these digests, so format 1's values must never move."""

from pathlib import Path

from evaldocket.graders.grader import load_grader
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.runner.targets import load_target

FILES = {
    "rubric.yaml": """
name: pinned
input_schema: {type: object}
output_schema: {type: object, required: [n], properties: {n: {type: integer}}}
repair: app.py:repair
normalise: rules.py:tidy
properties:
  - {code: NEGATIVE, severity: critical, holds: output.n >= 0}
  - {code: ODD, python: "rules.py:even"}
criteria:
  - {id: kind, question: "Is it kind?", guidance: Mind the tone.}
gate: {validity: 0.9}
""",
    "rules.py": "import math\n\neven = lambda input, output: math.fmod(output['n'], 2) == 0\n"
    "tidy = lambda input: input\n",
    "app.py": "import json\nimport pydantic\n\nanswer = repair = lambda value: json.dumps(value)\n",
    "notes.txt": "Be brief.\n",
    "python.yaml": "{name: a, python: 'app.py:answer', files: [notes.txt]}",
    "command.yaml": "{name: b, command: [python3, app.py], version: '2'}",
    "model.yaml": "{name: c, openai: {model: m, base_url: 'http://127.0.0.1:1/v1', prompt: 'Say {{ input }}'}}",
}


def digests(folder, targets, graders):
    rubric = load_rubric(folder / "rubric.yaml")
    found = {"rubric": rubric.digest[:16], "checks": rubric.checks_digest[:16]}
    found |= {each.id: each.version for each in rubric.criteria}
    for name in targets:
        found[name] = load_target(folder / f"{name}.yaml", output_schema=rubric.output_schema).version
    return found | {"graders": [load_grader(folder / f"{n}.yaml", rubric.criteria[0], None).name for n in graders]}


def test_files_that_use_nothing_new_keep_their_digests(tmp_path):
    for name, text in FILES.items():
        Path(tmp_path, name).write_text(text)
    kinds = ("python", "command", "model")
    assert digests(tmp_path, kinds, kinds) == {
        "rubric": "2fc50ccd23cae1a1",
        "checks": "df0f322b8945a8e5",
        "kind": "6e4aac88",
        "python": "071cf0c6",
        "command": "9585a799",
        "model": "a0b17b3d",
        "graders": ["a@9782c311", "b@d4e0fcca", "c@faa70841"],
    }


def test_the_first_releases_files_keep_their_digests(shared):
    assert digests(shared("releases/format-1"), ["target"], ["grader"]) == {
        "rubric": "0d67ca742c47cdf5",
        "checks": "4786f9c41d562b3c",
        "supported": "e8af666c",
        "target": "b151d098",
        "graders": ["judge@f2c4d1c4"],
    }
