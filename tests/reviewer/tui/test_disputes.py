from tests.support import cast, fill, question, refund, rule

SPLIT = {"first": "pass", "second": "fail"}


async def test_a_dispute_is_ruled_with_a_reason_undone_and_redone(store, opened):
    fill(store, [refund(1, grade="pass", votes=SPLIT), refund(2, votes={"first": "cant_tell"})])
    cast(store, "c1", "second", "fail", "invents a [/policy]")
    async with opened() as app:
        text = await app.keys("D")
        assert "2 to settle" in text and "Vote 2: fail “invents a [/policy]”" in text and "because1" in text
        assert "second" not in text + await app.keys("i") and "second: fail" in await app.keys("<escape>", "v")
        assert "needs its reason" in await app.keys("2", "<enter>")
        assert "No dispute is open" in await app.keys("not in d1", "<enter>", "0vague", "<enter>")
        assert [question(store, name).basis for name in ("c1", "c2")] == ["ruling", "unclear"]
        assert "2 to settle" in await app.keys("uu")
        await app.keys("U")
        assert question(store, "c1").ruling.note == "not in d1"
        cast(store, "c1", "third", "pass")
        assert "(after the ruling)" in await app.keys("]")


async def test_tags_complete_filter_and_are_counted(store, opened, cli):
    fill(store, map(refund, range(3)))
    async with opened() as app:
        assert "Tags: made-up tone" in await app.keys("#Made-up, tone", "<enter>")
        assert "tab: made-up" in await app.keys("1#m")
        await app.keys("<tab>", "<enter>")
        assert "2  made-up" in await app.keys("T")
        assert "2 outputs · tag:made-up" in await app.keys("<enter>")
    assert cli("status", "--json").json["tags"] == {"made-up": 2, "tone": 1}


async def test_practice_shows_the_ruling_only_afterwards(store, opened, votes):
    fill(store, [refund(1, votes=SPLIT)])
    rule(store, "c1", "fail")
    async with opened(reviewer="new", practice=True) as app:
        assert "(practice)" in app.text and "policy says" not in app.text
        assert "✗ The ruling on c1 is fail: the policy says so" in await app.keys("1")
    assert len(votes()) == 2


async def test_a_ruling_made_meanwhile_is_not_replaced_unseen(store, opened):
    fill(store, [refund(1, votes=SPLIT)])
    async with opened() as app:
        await app.keys("D1mine")
        rule(store, "c1", "fail")
        text = await app.keys("<enter>")
        assert "NOT saved" in text and "Ruling: fail" in text and question(store, "c1").label == "fail"
