"""Each command returns a model of its own, which an editor can complete and which holds any text."""

import ast
import inspect
from importlib import import_module
from typing import Literal, get_args, get_type_hints

import pytest

from evaldocket import Docket, docket
from evaldocket.results import Model, Result
from tests.support import REFUND, refund

pytestmark = pytest.mark.filterwarnings("error:Pydantic")

ODD = "half \ud83d and \0"


def returned_by(method):
    """Its return types, which docket.py imports only for the type checker."""
    guard = next(each for each in ast.parse(inspect.getsource(docket)).body if isinstance(each, ast.If))
    names = {name.name: getattr(import_module(each.module), name.name) for each in guard.body for name in each.names}
    hint = get_type_hints(inspect.unwrap(method), vars(docket) | names)["return"]
    return get_args(hint) or (hint,)


def test_each_command_returns_a_result_of_its_own():
    users = {}
    for name, method in [
        *((name, each.function) for name, each in docket.COMMANDS.items()),
        ("promote", Docket.promote),
    ]:
        for kind in returned_by(method):
            assert issubclass(kind, Result) and kind is not Result, name
            assert kind.__doc__ and kind.model_config.get("extra") != "allow", name
            users.setdefault(kind, []).append(name)
    assert [sorted(names) for names in users.values() if names[1:]] == [["backup", "init", "restore"]]


def test_the_gates_decision_and_checks_are_typed():
    (kind,) = returned_by(Docket.gate)
    hints = get_type_hints(kind)
    assert hints["decision"] == Literal["ship", "hold", "escalate"]
    (check,) = get_args(hints["checks"])
    assert issubclass(check, Model)
    assert "waived" in get_args(get_type_hints(check)["level"])
    assert "validity" in get_args(get_type_hints(check)["kind"])


@pytest.fixture
def filled(location):
    with Docket.open(location, create=True) as opened:
        for run in ("a", "b"):
            opened.add([refund(n, grade="pass", votes={"r1": "pass"}) for n in range(6)], run=run, rubric=REFUND)
        yield opened


def test_fields_are_attributes(filled):
    for name in ("status", "notes", "reviewers", "agreement", "calibration", "report", "discover", "gate", "log"):
        result = getattr(filled, name)()
        assert (type(result),) == returned_by(getattr(Docket, name))
        for field in [*type(result).model_fields, *type(result).model_computed_fields]:
            getattr(result, field)
    assert filled.status().runs[0].name == "b"
    assert filled.report().validity.value == filled.report()["validity"]["value"] == 1
    assert filled.agreement().graders[0].accuracy.value == 1
    assert filled.compare("a", "b").comparisons[0].shared == 6
    assert filled.add([refund(7)], run="c").outputs == 1


def test_odd_text_survives_as_a_value_and_as_a_key(filled):
    row = {"id": ODD, "input": ODD, "output": ODD, "slices": {"topic": ODD}}
    assert filled.add([row], run="odd", dry_run=True)["first"]["input"] == ODD
    filled.add([row], run="odd")
    filled.note(filled.next("r2", filter="run:odd", order="varied"), ODD)
    notes = filled.notes()
    assert (
        (notes.notes[0].id, notes.notes[0].text) == (notes["notes"][0]["id"], notes["notes"][0]["text"]) == (ODD, ODD)
    )
    assert filled.report(run="odd", by="topic")["slices"][0]["slice"] == {"topic": ODD}
    status = filled.status()
    assert type(status)(**status.to_dict() | {"tags": {ODD: 1}})["tags"] == {ODD: 1}


def test_the_jsons_warnings_are_not_the_jobs(filled):
    result = filled.report(by="run", filter="run:a")
    result.caveats = ["unfinished"]
    assert (result["warnings"], result.warnings) == (["unfinished"], [])
