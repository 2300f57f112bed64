import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@pytest.mark.parametrize(
    ("before", "after", "says"),
    [
        ("", "", "empty"),
        ("", " \n", "empty"),
        ("\n", '```json\n{"a": 1}\n```', "a code fence around"),
        ('{"a": 1}\n', "```", "a code fence after"),
        ("", 'Sure! {"a": 1}', "text before"),
        ("", 'the answer: {"a": 1}', "text before"),
        ("", '1. Here: {"a": 1}', "text before"),
        ("", "Here:\n```json\n{}\n```", "text before the JSON, and a code fence"),
        ("", "I cannot help.", "not JSON"),
        ("", "\ufeff{}", "byte-order mark"),
        ('{"名前": "値"} ', "Hope that helps", "text after"),
        ('{"é": 1}\n', '{"é": 2}', "second payload"),
        ('{"日本": 1,\n "語": 2, ', '"日本" : "x"}', 'duplicate key "日本"'),
        ('[{"a": 1, ', '"\\u0061": 2}]', "duplicate key"),
        ('{"😀": ', "NaN}", "NaN is not"),
        ("[1, ", "-Infinity]", "-Infinity is not"),
        ("", "NaN", "NaN is not"),
        ('["1e999", ', "1e999]", "infinity"),
        ("[", "9" * 4301 + "]", "4,300 digits"),
        ('{"a": "cut 日', "", "cut off"),
        ('{"a": tru', "", "cut off"),
        ('{"é": 1,', "}", "trailing comma"),
        ("{", "'a': 1}", "key must be a string"),
        ('["é', '\nb"]', "line break"),
        ('["é', '\ud800"]', "surrogate"),
        ('["\\ud800', '"]', "surrogate"),
        ('["\\ud83d\\ude00 \\\\ud800 \\udc00', '"]', "surrogate"),
        ('["\\ud83d\\ud', "", "cut off"),
        ("[1.", "", "cut off"),
        ("[0", "1]", "invalid number"),
        ('{"a": {"a": 1}, ', '"a": 2, oops', "duplicate key"),
        ("[" * 200, "[" + "]" * 201, "200 levels"),
        ("[" * 200, "[" * 100_000, "200 levels"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_refusal_says_which_fault_and_points_at_its_character(before, after, says):
    with pytest.raises(ParseError) as caught:
        parse_strictly(before + after)
    assert says in caught.value.message
    assert caught.value.offset == len(before)


@pytest.mark.parametrize("raw", ["[" * 200 + "1" + "]" * 200, "9" * 4300, ' "```" ', '"\\u0000"', "1e308"], ids=len)
def test_values_at_the_limits_are_kept_exactly(raw):
    assert parse_strictly(raw) == json.loads(raw)


@given(VALUES, st.booleans())
def test_any_json_parses_to_itself(value, escaped):
    assert parse_strictly(json.dumps(value, ensure_ascii=escaped)) == value


@given(VALUES, st.text('{}[]",:\\ \né1e-`N', max_size=3), st.data())
def test_damaged_json_is_refused_at_a_place_inside_it_or_read_as_python_reads_it(value, damage, data):
    text = json.dumps([value], ensure_ascii=False)
    cut = data.draw(st.integers(0, len(text)))
    raw = text[:cut] + damage + text[cut + 1 :]
    try:
        assert parse_strictly(raw) == json.loads(raw)
    except ParseError as error:
        assert 0 <= error.offset <= len(raw)
