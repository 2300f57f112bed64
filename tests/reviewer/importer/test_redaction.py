import io
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

from tests.support import write_lines

MAIL = "zqjane.doe@example.com"
RUBRIC = """
name: mail
output_schema: {type: object, properties: {to: {type: string, format: email}}, additionalProperties: false}
slices: {domain: "input.sender.endsWith('@example.com')"}
properties:
  - {code: OWN_DOMAIN, holds: "output.to.endsWith('@example.com')"}
  - {code: NOT_JANE, holds: "!output.to.contains('.doe') || size(input.text) < 9"}
"""


@pytest.fixture
def written(monkeypatch, tmp_path):
    """All bytes on disk, with those of the scratch files that are gone again."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(tempfile.NamedTemporaryFile, dir=folder, delete=False))
    places = ("scratch/*", "*.db*", "*.refused*")
    return lambda: b"".join(file.read_bytes() for place in places for file in tmp_path.glob(place)).lower()


def mail(n, to=MAIL, **fields):
    asked = {"sender": MAIL, "text": "x" * 50 + f" {MAIL}"}
    return {"id": f"m{n}", "input": asked, "output": json.dumps({"to": to})} | fields


def codes(cli):
    return cli("status", "--json").json["codes"]


def test_checks_see_the_raw_text_and_nothing_written_holds_it(cli, written, monkeypatch):
    Path("r.yaml").write_text(RUBRIC)
    graded = [{"criterion": "ok", "grader": "j", "verdict": "pass", "reason": f"{MAIL} agreed"}]
    records = [
        mail(1, id=MAIL, family=MAIL, grades=graded, customer=MAIL, steps=[{"kind": "user", "output": MAIL}]),
        mail(2, "ann@example.org", gold={"to": MAIL}),
        mail(3, output=json.dumps({MAIL: 1})),
        mail(4, output=f'{{"to": "{MAIL}", oops}}'),
        mail(5, attempt=f"{'x' * 45} {MAIL}"),
    ]
    piped = "".join(json.dumps(each) + "\n" for each in records)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
    done = cli("import", "-", "--run", "r", "--rubric", "r.yaml", "--redact", "email,phone", "--skip-bad")
    assert "Redacted 18 email addresses. Found no phone number to redact. Names" in done.err
    assert b"[email-" in written() and b"zqja" not in written() and "zqja" not in done.err
    found = {"NOT_JANE": 1, "OWN_DOMAIN": 1, "WRONG_VALUE": 1, "UNEXPECTED_PROPERTY": 1, "PARSE_ERROR": 1}
    assert codes(cli) == found
    first = cli("export", "records").rows[0]
    assert first["id"] == first["input"]["sender"] == json.loads(first["output"])["to"] and first["redacted"] == [
        "email"
    ]
    votes = write_lines("votes.jsonl", [{"id": MAIL, "criterion": "ok", "reviewer": "a", "verdict": "pass"}])
    assert cli("import", votes, "--rubric", "r.yaml", "--redact", "email", "--json").json["votes"] == 1

    Path("r.yaml").write_text(
        RUBRIC.replace("type: object,", "type: object, minProperties: 1,") + '  - {code: NEW, holds: "false"}'
    )
    cli("recheck", "--rubric", "r.yaml")
    assert codes(cli) == found | {"NEW": 2}
    assert cli("status", "--filter", "domain:true", "--json").json["outputs"] == 4
    assert "Erased the text of 4 outputs" in cli("purge", "--filter", MAIL, "--yes").out  # By its placeholder.


def test_a_run_sends_the_raw_input_and_stores_placeholders(cli, written):
    Path("r.yaml").write_text(RUBRIC + "redact: email")
    Path("t.py").write_text("def reply(input):\n    return {'to': input['sender']}\n")
    Path("t.yaml").write_text("{name: t, python: t.py:reply}")
    inputs = write_lines("in.jsonl", [{"id": "a", "input": mail(1)["input"]}])
    ran = cli("run", "--rubric", "r.yaml", "--target", "t.yaml", "--inputs", inputs, "--run", "r")
    assert "Redacted 3 email addresses" in ran.err and codes(cli) == {"NOT_JANE": 1}
    assert b"[email-" in written() and b"zqja" not in written()
    assert "target is sent the placeholders" in cli("shrink", "--rubric", "r.yaml", "--target", "t.yaml").err
