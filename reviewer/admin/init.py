"""The starter files that `init` writes: a commented rubric, the project file, and a target, a grader and a CI step."""

from pathlib import Path

from evaldocket.context import Context
from evaldocket.flags import DEFAULT_STORE
from evaldocket.project import PROJECT_FILE
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.values import dumps

_NO_SCHEMA = """\
# Without output_schema, outputs are free text. With it, each must be one JSON value that fits.
# Give a JSON Schema inline, the path of one, or a Pydantic model as models.py:Answer.
# output_schema:
#   type: object
#   required: [answer]
#   additionalProperties: false
#   properties:
#     answer: {type: string}"""

_SCHEMA = """\
# Each output must be one JSON value that fits this schema.
# Give a JSON Schema inline, the path of one, or a Pydantic model as models.py:Answer.
output_schema: {path}"""

_STARTER = """\
# What "right" means for your outputs. Paths are relative to this file.
# Commands use it when evaldocket.toml names it, or when they are given --rubric rubric.yaml.
name: my-rubric

{schema}

# What a valid request looks like: a schema, and CEL expressions over `input`.
# input_schema: {{type: object, required: [question]}}
# domain:
#   - size(input.question) > 0

# Rules that a program can decide. One that does not hold is a finding.
properties:
  # An entry with a built-in code and no rule sets that code's severity and owner.
  - code: TRUNCATED
    severity: major               # critical, major or minor
    # owner: platform

  # - code: EMPTY_ANSWER
  #   layer: invariant            # or authorization
  #   severity: major
  #   says: The answer is not blank.
  #   holds: output.answer.trim() != ""   # CEL over input, output and intended_valid
  #   at: /answer                 # where the finding points
  # In place of `holds`, `python: rules.py:function` names a function(input, output) that returns True or False.

# Questions that need judgement. Reviewers answer with the digits, in the order of the options.
criteria:
  - id: acceptable
    question: Is this output acceptable?
    options: [pass, fail]
    guidance: Pass it if you would send it to the user as it is.

# How outputs are compared with their gold, by pointer. Otherwise a value must be equal.
# fields:
#   /total: {{tolerance: 0.01}}
#   /tags: {{unordered: true}}
#   /explanation: {{ignore: true}}

# What `evaldocket gate` holds a release for. A criterion counts only if it is named here, with its floor.
# gate:
#   validity: 0.99
#   field_accuracy: 0.9
#   major_rate: 0.1               # the most that a major property may fail
#   criteria: {{acceptable: 0.9}}

# Reviewers for each question, and the share of cases that get one more.
# votes_needed: 1
# overlap: 0.1

# Text for `evaldocket run --generate`, by pointer into the input.
# generate:
#   vocabularies:
#     /question: [What does it cost?, Can I cancel?]

# Ways to split the figures: a name, and a CEL expression over `input`.
# slices:
#   length: 'size(input.question) > 500 ? "long" : "short"'
"""

_PROJECT = """\
# Commands in this folder use these where they are given no flag. Paths are relative to this file.
store = {store}
rubric = "rubric.yaml"
{off}target = "target.yaml"
{off}graders = ["judge.yaml"]
"""

_FOR_A_MODEL = {
    "target.yaml": """\
# The system that `evaldocket run` calls. Name your own function: it gets one input, and returns the response.
name: my-system
python: app.py:respond

# Or call a model directly, in place of the line above:
# openai:
#   model: MODEL
#   prompt: "{{ input }}"
""",
    "judge.yaml": """\
# The grader that `evaldocket grade` calls on the rubric's criteria. Name a model, under `openai` or `anthropic`.
name: judge
openai:
  model: MODEL
""",
    "evaldocket-ci.yml": """\
# A step to copy into a GitHub Actions job. It fails unless the gate says ship.
- name: Check the outputs
  run: |
    evaldocket run --run "$GITHUB_SHA" --inputs inputs.jsonl
    evaldocket gate --markdown >> "$GITHUB_STEP_SUMMARY"
""",
}


def starter(schema: str | None) -> str:
    """`schema` is a path, or `file.py:Model`, as seen from the folder that the rubric is written to."""
    return _STARTER.format(schema=_NO_SCHEMA if schema is None else _SCHEMA.format(path=dumps(schema)))


def init(context: Context, schema: str | None, store: str) -> list[Path]:
    """Returns the files that it wrote, the rubric first. Any other that is here already is left as it is."""
    path = Path("rubric.yaml")
    if path.exists():
        raise DocketError(f"{path} is already here, and was left as it is. Move it away to start anew.")
    path.write_text(starter(schema), encoding="utf-8")
    try:
        context.rubric(path)
    except DocketError:
        path.unlink()
        raise
    of_model = ".py:" in (schema or "")
    named = DEFAULT_STORE if "://" in store else store  # A URL may hold a password, and this file gets committed.
    others = {PROJECT_FILE: _PROJECT.format(store=dumps(named), off="" if of_model else "# ")}
    new = {
        Path(name): text
        for name, text in (others | _FOR_A_MODEL if of_model else others).items()
        if not Path(name).exists()
    }
    for file, text in new.items():
        file.write_text(text, encoding="utf-8")
    return [path, *new]
