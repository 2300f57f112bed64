import sys
import venv

import pytest

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.workers.process import interpreter

APPLICATION = {
    "store/__init__.py": "LIMIT = 5",
    "store/lines.py": """
        from pydantic import BaseModel, field_validator
        class Line(BaseModel):
            sku: str
            @field_validator("sku")
            @classmethod
            def in_catalogue(cls, sku): return sku
    """,
    "store/orders.py": """
        from __future__ import annotations
        from typing import Literal
        from pydantic import BaseModel, Field
        from store import LIMIT
        from .lines import Line
        print("starting up")
        class Order(BaseModel):
            count: int | None = Field(le=LIMIT)
            state: Literal["open", "paid"] | None
            line: Line | None
    """,
}


def test_a_model_loads_with_the_users_packages_even_one_named_store(load):
    rubric = load(files=APPLICATION, output_schema="store/orders.py:Order")
    findings = rubric.check(Record(None, '{"count": 6, "state": "Open", "line": {}}'))
    assert {f.pointer: f.property.code for f in findings} == {
        "/count": "OUT_OF_RANGE",
        "/state": "ENUM_CASE",
        "/line/sku": "MISSING_FIELD",
    }
    assert not rubric.warnings
    assert "store.orders" not in sys.modules


@pytest.mark.parametrize(
    ("source", "says"),
    [
        ("class Orders: ...", 'no model "Order"; did you mean "Orders"?'),
        ("class Order: ...", "Pydantic 2 model"),
        ("\n1 / 0", "m.py:2 raised ZeroDivisionError"),
        ("import os; os._exit(7)", "status 7"),
    ],
)
def test_a_model_that_does_not_load_is_a_mistake(mistakes, source, says):
    assert says in mistakes(files={"m.py": source}, output_schema="m.py:Order")[0]


def test_the_named_python_comes_first_then_the_active_environment_then_ours(mistakes, tmp_path, monkeypatch):
    assert interpreter() == sys.executable
    venv.create(tmp_path / "bare", symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(tmp_path / "bare"))
    assert interpreter() == interpreter("bare") == str(tmp_path / "bare/bin/python")
    assert interpreter(sys.executable) == sys.executable
    (mistake,) = mistakes(files={"m.py": "import pydantic"}, output_schema="m.py:Order")
    assert "No module named 'pydantic'" in mistake
    assert "--python" in mistake
    with pytest.raises(DocketError, match="no Python at"):
        interpreter("bare/nothing")
