import pytest
from sqlalchemy import select

from evaldocket.store.models import outputs
from tests.support import fill


def groups(store):
    with store.read() as db:
        rows = db.execute(select(outputs.c.family_id, outputs.c.name).order_by(outputs.c.name)).all()
    return sorted("".join(name for family, name in rows if family == each) for each in {row[0] for row in rows})


@pytest.mark.parametrize("together", [True, False])
def test_names_equal_inputs_and_shrinks_join_families(store, together):
    records = [
        {"id": "a", "input": {"x": 1, "y": 2}, "family": "one"},
        {"id": "b", "input": "b", "family": "two"},
        {"id": "c", "input": "c", "family": "three"},
        {"id": "d", "input": {"y": 2.0, "x": 1}, "family": "two"},
        {"id": "e", "input": "e", "shrunk_from": "c"},
        {"id": "f", "input": {"x": True, "y": 2}},
        {"id": "g", "input": "g", "family": "two"},
        {"id": "h", "input": "e"},  # The shrink's input, met again as an output.
    ]
    for batch in [records[:-1], records[-1:]] if together else [[record] for record in records]:
        fill(store, [record | {"output": ""} for record in batch], rubric=None)
    assert groups(store) == ["abdg", "ch", "f"]
