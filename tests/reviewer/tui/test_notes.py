from tests.support import REFUND, fill, refund


def said(text, who="other"):
    return [{"reviewer": who, "text": text}]


async def test_the_pass_takes_a_key_or_a_line_and_shows_nobody_elses_word(store, opened, votes, cli):
    steps = [{"kind": "user", "output": "hi"}, {"kind": "tool", "name": "look", "output": "x"}]
    fill(store, [refund(1, grade="fail", steps=steps, notes=said("secret"), tags=["hush"])], rubric=None)
    async with opened() as app:
        text = await app.keys("W", "varied", "<enter>")
        assert "What is wrong" in text and not any(word in text for word in ("secret", "hush", "because"))
        assert "no place @9" in await app.keys("@9 q", "<enter>")
        assert "Nothing is left to read" in await app.keys("<ctrl+u>", "@2 quits 1 early #lazy", "<enter>")
        assert "@2 quits 1 early" in await app.keys("u")
        await app.keys(" on", "<enter>")
    assert votes() == []
    (record,) = cli("export", "records").rows
    assert record["notes"][1:] == [{"reviewer": "me", "text": "quits 1 early on", "pointer": "/steps/1"}]
    assert record["tags"] == ["hush", "lazy"]


async def test_notes_are_grouped_tagged_split_merged_and_made_a_criterion(store, opened, votes, cli, tmp_path):
    texts = ["invents a policy", "invented policy again", "policy was invented", "rude tone"]
    fill(store, [*(refund(n, notes=said(text)) for n, text in enumerate(texts)), refund(9)])
    (tmp_path / "rubric.yaml").write_text(REFUND.read_text())

    def counts():
        return app.app.session.tags()

    async with opened() as app:
        assert not any(text in app.text for text in texts)
        await app.keys("B")
        text = await app.keys("<home>")
        assert "P Report [Notes]" in text and "3 notes alike: policy" in text
        await app.keys("#", "made-up", "<enter>")
        await app.keys("<home>", "<enter>")
        assert "c9" in (await app.settled()).partition("read by nobody")[2]
        await app.keys("<home>", "j", "+", "M", "other", "<enter>")
        assert counts() == {"made-up": 2, "other": 1}
        await app.keys("<escape>")
        await app.keys("<home>", "M", "other", "<enter>")
        assert counts() == {"other": 3}
        await app.keys("u", "u")
        assert counts() == {"made-up": 3}
        assert "3 labels picked by hand" in await app.keys("<home>", "!", "Is it real?", "<enter>", "<enter>")
        text = await app.keys("/", "tone", "<enter>")
        assert "rude tone" in text and "policy" not in text
        for name in ("c3", "c9"):
            await app.keys("R", "/", "<ctrl+u>", f"id:{name}", "<enter>", "1")
    assert {vote["id"]: vote["blind"] for vote in votes() if vote["verdict"] == "pass"} == {"c3": False, "c9": True}
    assert "id: made-up" in (tmp_path / "rubric.yaml").read_text()
