import re

import pytest

from evaldocket.formats.fields import record_from
from evaldocket.rubrics.errors import RecordError
from evaldocket.rubrics.record import Grade, Vote


def record(**fields):
    return record_from({"input": "q", "output": "a"} | fields)


def test_ids_verdicts_and_slices_become_text():
    found = record(
        id=7.0,
        family=3,
        slices={"paid": True, "region": None},
        grades=[
            {"criterion": "q", "grader": "g", "verdict": 1, "score": 0.9},
            {"criterion": "q", "grader": "h", "verdict": None},
        ],
        votes=[
            {"criterion": "q", "reviewer": "al", "verdict": False},
            {"criterion": "q", "reviewer": "bo", "verdict": " "},
        ],
        model="small",
    )
    assert (found.id, found.family, found.slices, found.extras) == ("7", "3", {"paid": "true"}, {"model": "small"})
    assert found.grades == [Grade("q", "g", "1", extras={"score": 0.9}), Grade("q", "h", "")]
    assert found.votes == [Vote("q", "al", "false")]


def test_flat_keys_feed_their_fields_so_that_no_grade_shows_as_an_unknown_key():
    found = record(**{"grade.q.gpt-3.5": "pass", "reason.q.gpt-3.5": "fine", "slices.app": "mail", "note.x": 1})
    assert found.grades == [Grade("q", "gpt-3.5", "pass", "fine")]
    assert (found.slices, found.extras) == ({"app": "mail"}, {"note.x": 1})


@pytest.mark.parametrize(
    ("field", "written", "meant"),
    [
        ("id", "NA", "NA"),
        ("origin", " Production", "production"),
        ("origin", None, "unknown"),
        ("stop", "max_tokens", "truncated"),
        ("cold", "TRUE", True),
        ("intended_valid", "no", False),
        ("attempt", "2.0", 2),
        ("latency_ms", "812,5", 812.5),
        ("latency_ms", "1,400.5", 1400.5),
        ("latency_ms", "1.400,5", 1400.5),
        ("latency_ms", "1\u00a0400 ms", 1400),
        ("latency_ms", "n/a", None),
        ("time", "2025-03-31T14:05:00Z", "2025-03-31T14:05:00Z"),
        ("time", "2025-03-31 14:05:00+0200", "2025-03-31T14:05:00+02:00"),
        ("time", "3/31/2025 2:05 PM", "2025-03-31T14:05:00"),
        ("time", "01.02.2025", "2025-02-01"),
        ("time", "March 1st, 2025", "2025-03-01"),
        ("time", "Mon, 31 Mar 2025 14:05:00 GMT", "2025-03-31T14:05:00+00:00"),
        ("time", 1743429900, "2025-03-31T14:05:00+00:00"),
        ("time", 1743429900000, "2025-03-31T14:05:00+00:00"),
    ],
)
def test_values_are_read_as_people_write_them(field, written, meant):
    assert getattr(record(**{field: written}), field) == meant


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"time": "01/02/2025"}, "could be 2025-01-02 or 2025-02-01"),
        ({"time": "2025-02-30"}, '"time" is "2025-02-30"'),
        ({"time": 1.5}, '"time" is 1.5'),
        ({"latency_ms": "1,400"}, "thousands or decimals"),
        ({"latency_ms": True}, "write a number"),
        ({"attempt": 1.5}, "whole number"),
        ({"retries": float("nan")}, "whole number"),
        ({"origin": "web"}, "--map slices.my_origin=origin"),
        ({"cold": "maybe"}, "true or false"),
        ({"id": "x" * 501}, "500 characters"),
        ({"slices": {"app": "x" * 501}}, "500 characters"),
        ({"slices": ["a"]}, "write an object"),
        ({"grades": {"q": "pass"}}, "write a list of objects"),
        ({"grades": [{"criterion": "q", "verdict": "pass"}]}, 'no "grader"'),
        ({"votes": [{"criterion": "q", "reviewer": "al", "label": "pass"}]}, 'no "verdict"'),
        ({"grade.q.g": "pass", "reason.q.h": "why"}, 'has no "grade.q.h"'),
    ],
)
def test_a_wrong_or_ambiguous_value_is_named(fields, fault):
    with pytest.raises(RecordError, match=re.escape(fault)):
        record(**fields)
