import json

import pytest

from evaldocket.reports.scorecard import scorecard
from evaldocket.review.layout import chat_blocks
from evaldocket.rubrics.filters import Filter
from evaldocket.tui import keys
from evaldocket.tui.documents import response_lines
from tests.support import cast, fill, question

STEPS = [
    {"kind": "system", "output": "Policy. " * 200 + "sesame"},
    {"kind": "user", "output": "Where is order 12?"},
    {"kind": "tool", "name": "get_order", "input": {"id": 12}, "output": "row " * 300 + "needle"},
    *({"kind": "assistant", "output": f"filler{n}"} for n in range(40)),
    {"kind": "tool", "name": "refund", "input": {"id": 12}, "error": "Card declined"},
    {"kind": "assistant", "output": "Done."},
]


def rubric(folder, *criteria):
    written = [{"id": f"q{n}", "question": "Well?"} | each for n, each in enumerate(criteria)]
    (folder / "r.yaml").write_text(json.dumps({"name": "r", "criteria": written}))
    return folder / "r.yaml"


def plain(count, **fields):
    return [{"id": f"c{n}", "input": f"asked{n}", "output": f"first{n}"} | fields for n in range(count)]


async def test_a_trace_is_read_by_its_keys_and_its_wrong_step_is_counted(store, opened):
    def blamed():
        return scorecard(store, Filter())["wrong_steps"]

    grade = {"criterion": "ok", "grader": "judge", "verdict": "fail", "evidence": ["/steps/43", "/contexts/1"]}
    contexts = ["Two days.", {"id": "faq-4", "text": "No refunds."}]
    fill(store, plain(1, steps=STEPS, contexts=contexts, grades=[grade]), rubric=None)
    async with opened() as app:
        assert "▌ 2 user" in app.text.splitlines()[3] and "get_order ▸ folded" in app.text and "[2] faq-4" in app.text
        assert "needle" not in app.text and "Policy" not in app.text
        assert "needle" in await app.keys("F", "NEEDLE", "<enter>")
        assert "sesame" in await app.keys("F", "sesame", "<enter>")
        assert "✗ Card declined" in await app.keys("E") and "cited" not in app.text
        assert "▲ first wrong step (me)" in await app.keys("X")
        assert "┃→ 3 get_order" in await app.keys("(X")
        assert blamed() == [{"kind": "tool", "tool": "get_order", "outputs": 1}]
        await app.keys("2uu")
        assert blamed() == [{"kind": "tool", "tool": "refund", "outputs": 1}]
        assert "┃▌ 24 assistant" in await app.keys("O", "filler20", "<enter>")
        assert (await app.keys("m")).count("▲ cited by judge") == 2
        assert "First wrong step" in await app.keys("P", "<end>")


def test_in_a_chat_each_call_stands_with_its_own_result():
    calls = [{"id": n, "type": "function", "function": {"name": f"f{n}", "arguments": "{}"}} for n in "ab"]
    chat = [
        {"role": "user", "content": "Hi", "name": "ana"},
        {"role": "assistant", "content": None, "tool_calls": calls},
        *({"role": "tool", "tool_call_id": n, "content": f"from {n}"} for n in "ba"),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "fc", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True}]},
    ]
    assert [(each.title, each.text, each.failed) for each in chat_blocks({"messages": chat, "seed": 1})] == [
        ("user", 'Hi\n{"name":"ana"}', False),
        ("fa", "{}\nfrom a", False),
        ("fb", "{}\nfrom b", False),
        ("fc", "{}\nno", True),
        ("also in the input", '{"seed":1}', False),
    ]


@pytest.mark.parametrize(
    ("written", "drawn"),
    [
        ("# Plan\n\n3. **Go** `x`\n4. *now*\n   - a", "Plan\n\n3. Go x\n4. now\n   • a"),
        ("`a` 2*3*4 __init__ &amp; \\n", "a 2*3*4 __init__ &amp; \\n"),
        ("**a** <b>[x](http://e)</b>\x1b[2J\n\n[y]: z", "a <b>[x](http://e)</b>\\x1b[2J\n\n[y]: z"),
        ("def f(*a):\n    return 1", "def f(*a):\n    return 1"),
        (">" * 30 + " deep", ">" * 30 + " deep"),
    ],
)
def test_markdown_is_formatted_and_hides_no_content(written, drawn):
    lines = response_lines(written, 60, [], raw=False, prose=True)
    assert "\n".join("".join(text for text, _ in line) for line in lines) == drawn


async def test_what_is_withheld_or_hidden_waits_for_the_last_vote(store, opened, votes, tmp_path):
    records = plain(1, hidden={"reward": "jackpot"}, contexts=["passage"], gold="golden")
    fill(store, records, rubric=rubric(tmp_path, {"shows": ["output", "contexts"]}, {}))
    async with opened() as app:
        seen = app.text + await app.keys("i") + await app.keys("<escape>", "y") + app.app.clipboard
        seen += await app.keys("C") + await app.keys("<enter>", "<tab>", "<tab>", "y") + app.app.clipboard
        assert "passage" in seen and not any(word in seen for word in ("jackpot", "asked0", "golden"))
        seen = await app.keys("1", "<right>")
        assert "asked0" in seen and "jackpot" not in seen
        assert "jackpot" in await app.keys("1")
    assert [vote["blind"] for vote in votes()] == [True, True]


async def test_numbers_and_lists_typed_ahead_are_all_kept(store, opened, tmp_path):
    kinds = [{"kind": "number", "range": each} for each in ([1, 5], [-1, 10])]
    fill(store, plain(3), rubric=rubric(tmp_path, *kinds, {"kind": "multi", "options": ["rude", "wrong", "long"]}))
    async with opened() as app:
        await app.keys("410", "<enter>", "1232", "<enter>", "..5", "<enter>", "<enter>", "1-11", "<enter>")
        assert "is not a number from -1 to 10" in app.text
        await app.keys("<backspace>", "<enter>", "0")
        cases = [app.app.review.work.queue.load(question(store, f"c{n}").key).case for n in range(3)]
    assert sorted([each.verdict_of("me") for each in case.questions] for case in cases) == [
        ["1", "-1", "cant_tell"],
        ["4", "10", '["long","rude"]'],
        ["cant_tell", "0.5", "[]"],
    ]


async def test_left_is_the_output_on_the_left_in_a_vote_and_in_a_ruling(store, opened, votes, tmp_path):
    records = plain(8, versus={"output": "second", "run": "rival"}, provenance={"a": "champion"})
    fill(store, records, rubric=rubric(tmp_path, {"kind": "pair"}))

    def on_the_left(text):
        (line,) = [line for line in text.splitlines() if "second" in line]
        return "b" if line.startswith("second") else "a"

    async with opened() as app:
        left = []
        for _ in records:
            assert "asked" in app.text and "rival" not in app.text and "champion" not in app.text
            left.append(on_the_left(app.text))
            await app.keys("1")
        assert sorted(vote["verdict"] for vote in votes()) == sorted(left)
        cast(store, "c0", "other", "tie")
        ruled = on_the_left(await app.keys("D"))
        assert "Why Left?" in await app.keys("1")
        await app.keys("clearer", "<enter>")
    assert question(store, "c0").label == ruled


def test_a_users_key_outranks_a_new_default():
    keys.remap({"undo": ("h",)})
    try:
        assert keys.action_for("h", "h") == ("undo", 1) and keys.keys_of("fold") == ()
    finally:
        keys.remap({})
