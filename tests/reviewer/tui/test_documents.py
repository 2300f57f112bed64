import json
import re
import tracemalloc
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from evaldocket.rubrics.sanitize import sanitize
from evaldocket.rubrics.values import pointer, walk
from evaldocket.tui.documents import Mark, raw_lines, value_lines

ROLES = {"plain", "key", "string", "number", "literal", "punctuation", "speaker", "mark", "dim"}


def texts(lines):
    return ["".join(text for text, _ in line) for line in lines]


def drawn(value, width=60, marks=()):
    return texts(value_lines(value, width, marks))


def test_json_is_indented_with_short_lists_on_one_line():
    assert drawn({"名前": "山田", "ids": ["d1", 2, None], "rows": [{"a": 1.5}], "none": {}}) == [
        "{",
        '  "名前": "山田",',
        '  "ids": ["d1", 2, null],',
        '  "rows": [',
        '    { "a": 1.5 }',
        "  ],",
        '  "none": {}',
        "}",
    ]


def test_each_kind_of_value_has_its_role():
    spans = {span for line in value_lines({"k": ["s", 1, float("nan"), True]}, 60) for span in line}
    assert spans >= {("k", "key"), ("s", "string"), ("1", "number"), ("NaN", "number"), ("true", "literal")}


def test_long_strings_wrap_at_words_under_a_hanging_indent():
    assert drawn({"note": "the parcel arrived late and broken\nplease help", "n": 1}, 28)[1:-2] == [
        '  "note": "the parcel',
        "    arrived late and",
        "    broken",
        '    please help",',
    ]


def test_a_string_on_its_own_is_plain_text():
    assert list(value_lines('say "hi"\n\n  [b]x', 20)) == [[(text, "plain")] for text in ('say "hi"', "", "  [b]x")]


def test_a_break_never_parts_an_accent_from_its_letter_or_splits_a_joined_emoji():
    assert texts(raw_lines("e\u0301" * 5, 3)) == ["e\u0301" * 3, "e\u0301" * 2]
    assert texts(raw_lines("ab👩\u200d💻", 5)) == ["ab", "👩\u200d💻"]


def test_marks_stand_under_their_place():
    marks = [Mark("/amount", "AMOUNT"), Mark("/ids/1", "EVIDENCE"), Mark("/a~1b/why", "MISSING"), Mark("", "WHOLE")]
    assert drawn({"amount": 5, "ids": ["d1", "d9"], "a/b": {"x": 1}}, marks=marks) == [
        "▲ WHOLE",
        "{",
        '  "amount": 5,',
        "  ▲ AMOUNT",
        '  "ids": [',
        '    "d1",',
        '    "d9"',
        "    ▲ EVIDENCE",
        "  ],",
        '  "a/b": {',
        "    ▲ MISSING (no why)",
        '    "x": 1',
        "  }",
        "}",
    ]


def test_the_mark_on_a_long_text_is_seen_without_scrolling():
    assert drawn({"text": "word " * 1000}, marks=[Mark("/text", "TOO_LONG")])[2] == "  ▲ TOO_LONG"


OPENAI = [
    {"role": "user", "content": "Where is it?", "name": "ana"},
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "track", "arguments": '{"order": 7}'}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "In Lyon"},
]
ANTHROPIC = {
    "messages": [
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "Let me look.", "citations": []},
                {"type": "tool_use", "id": "t1", "name": "track", "input": {"order": 7}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t1", "content": "No", "is_error": True}]},
    ]
}


def test_openai_messages_are_a_conversation_with_parsed_arguments():
    assert drawn(OPENAI) == [
        "▌ user  name: ana",
        "  Where is it?",
        "",
        "▌ assistant",
        "  → track  type: function  id: c1",
        "    {",
        '      "order": 7',
        "    }",
        '  "content": null',
        "",
        "▌ tool  tool_call_id: c1",
        "  In Lyon",
    ]


def test_anthropic_blocks_under_a_key_are_a_conversation():
    assert drawn(ANTHROPIC)[1:-1] == [
        '  "messages": [',
        "    ▌ assistant",
        "      Let me look.",
        '      "citations": []',
        "      → track  type: tool_use  id: t1",
        "        {",
        '          "order": 7',
        "        }",
        "",
        "    ▌ user",
        "      ← tool_result  tool_use_id: t1",
        "        No",
        '        "is_error": true',
        "  ]",
    ]


def test_broken_arguments_are_shown_as_written():
    message = {"role": "assistant", "function_call": {"name": "f", "arguments": '{"a": 1, "a": 2}'}}
    assert '{"a": 1, "a": 2}' in "\n".join(drawn([message]))


def test_a_list_of_staff_is_not_a_conversation():
    assert '  { "role": "engineer",' in drawn([{"role": "engineer", "content": "x"}])


@pytest.mark.parametrize(
    ("text", "offset", "expected"),
    [
        ('{"日本": x}', 7, ['{"日本": x}', "         ▲ BAD"]),
        ("a\n\x1b\tb\nc", 4, ["a", "\\x1b    b", "        ▲ BAD", "c"]),
        ("0123456789abcdefXY", 15, ["0123456789abcdef", "           BAD ▲", "XY"]),
        ("0123456789abcdefXY", 17, ["0123456789abcdef", "XY", " ▲ BAD"]),
        ('{"a": ', 6, ['{"a": ', "      ▲ BAD"]),
        ("", 0, ["", "▲ BAD"]),
        ("x", None, ["▲ BAD", "x"]),
    ],
)
def test_the_caret_is_under_its_character(text, offset, expected):
    assert texts(raw_lines(text, 16, [Mark("", "BAD", offset)])) == expected


TEXT = st.lists(
    st.sampled_from([*"ab \n\t\r\0\x1b\x9b\u202e\ud800日😀\u0301\u200d\ufe0f❤", "longer" * 4, "日本語" * 4]),
    max_size=12,
).map("".join)
WORDS = st.sampled_from(["user", "text", "tool_use", "tool_result", "function"])
KEYS = st.sampled_from(
    ["role", "content", "type", "text", "name", "input", "arguments", "function", "tool_calls", "id"]
)
VALUES = st.recursive(
    st.none() | st.integers() | TEXT | WORDS | st.sampled_from([*OPENAI, ANTHROPIC]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(KEYS | TEXT, inner, max_size=4)
        | st.builds(lambda fields: [{"role": "user", "content": [fields]} | fields], st.dictionaries(KEYS, inner))
    ),
    max_leaves=10,
)


@given(VALUES, TEXT, st.integers(1, 50), st.integers(0, 40))
def test_every_line_fits_and_is_inert(value, text, width, offset):
    marks = [Mark("", text, offset), Mark("/0/content", text)]
    for line in [*value_lines(value, width, marks), *raw_lines(text, width, marks)]:
        (whole,) = texts([line])
        assert cell_len(whole) <= width
        assert sum(cell_len(span) for span, _ in line) <= width
        assert whole == sanitize(whole)
        assert not {"\n", "\t"} & set(whole)
        assert {role for _, role in line} <= ROLES


@given(TEXT, st.integers(20, 50))
def test_wrapping_loses_nothing_but_white_space(text, width):
    def ink(lines):
        return re.sub(r"[ \n\t]", "", "".join(lines))

    assert ink(texts(raw_lines(text, width))) == ink([sanitize(text)])
    assert ink(drawn({text: [text]}, width)) == ink([sanitize(f'{{"{text}":["{text}"]}}')])


@given(VALUES)
def test_no_value_and_no_mark_is_hidden(value):
    places = list(walk([value]))
    page = "\n".join(drawn([value], 1000, [Mark(pointer(path), f"<{n}>") for n, (path, _) in enumerate(places)]))
    for n, (path, item) in enumerate(places):
        assert page.count(f"▲ <{n}>") == 1
        if isinstance(item, str) and path[-1] != "arguments" and (path[-1], item) != ("type", "text"):
            assert all(word in page for word in sanitize(item).split())
        elif not isinstance(item, dict | list | str):
            assert json.dumps(item) in page


def test_deep_nesting_stays_readable_in_a_narrow_pane():
    value = "the bottom"
    for _ in range(200):
        value = {"k": value}
    lines = drawn(value, 30)
    assert len(lines) == 401
    assert lines[200].strip() == '"k": "the bottom"'
    assert max(map(len, lines)) <= 30


@pytest.mark.parametrize("unit", ["x", "word ", "日本", "\n", "\u0301", "\x1b", [0]], ids=ascii)
def test_the_first_lines_of_a_huge_value_do_not_touch_the_rest(unit):
    huge = unit * 1_000_000
    values = [huge, {"k": huge}, [huge], [{"role": "user", "content": huge}]]
    drawn("日本\u0301")  # Rich loads its table of widths on first use.
    tracemalloc.start()
    try:
        for value in values:
            assert len(list(islice(value_lines(value, 80, [Mark("/k", "BAD")]), 50))) == 50
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200_000
