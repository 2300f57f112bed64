"""The commented starter rubric that `init` writes."""

from pathlib import Path

from evaldocket.context import Context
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
# Use it with: evaldocket import outputs.jsonl --rubric rubric.yaml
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


def starter(schema: str | None) -> str:
    """`schema` is a path, or `file.py:Model`, as seen from the folder that the rubric is written to."""
    return _STARTER.format(schema=_NO_SCHEMA if schema is None else _SCHEMA.format(path=dumps(schema)))


def init(context: Context, schema: str | None) -> Path:
    path = Path("rubric.yaml")
    if path.exists():
        raise DocketError(f"{path} is already here, and was left as it is. Move it away to start anew.")
    path.write_text(starter(schema), encoding="utf-8")
    try:
        context.rubric(path)
    except DocketError:
        path.unlink()
        raise
    return path
