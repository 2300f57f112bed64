from tests.support import fill, refund


async def test_the_list_pages_both_ways_through_more_than_it_holds(store, opened):
    fill(store, map(refund, range(1500)), rubric=None)
    async with opened() as app:
        assert "1,500 outputs" in await app.keys("C")
        assert "›c1499 " in await app.keys("<end>")
        assert "›c1399 " in await app.keys("k" * 100)
        assert "›c1360 " in await app.keys("<home>", *["<pagedown>"] * 80)
        assert len(app.app.front.scrolled.items) < 1200
        assert "›c0 " in await app.keys(*["<pageup>"] * 80)


async def test_a_case_opens_blind_and_shows_its_history_once_voted_on(store, opened, votes):
    fill(store, [refund(1), refund(2, grade="fail", votes={"other": "fail"})])
    async with opened(size=(100, 40)) as app:
        text = await app.keys("C", "/", "ticket2x", "<enter>")
        assert "1 output" in text and "fail" not in text
        assert "other voted" not in await app.keys("<enter>")
        text = await app.keys("1")
        assert votes()[-1]["blind"] is True
        assert "judge said fail because2" in text and "other voted fail (imported)" in text
        assert "me voted pass (no longer stands)" in await app.keys("2")
        assert "fail   fail" in await app.keys("<escape>")


async def test_agreement_leads_from_a_cell_or_a_slice_to_its_cases(store, opened):
    wrong = [refund(n, grade="pass", votes={"a": "fail"}, slices={"locale": "ja JP"}) for n in range(3)]
    fill(store, [*wrong, *(refund(n, grade="pass", votes={"a": "pass"}, slices={"locale": "de"}) for n in range(3, 8))])
    async with opened(size=(160, 45)) as app:
        text = await app.keys("A")
        assert text.index("ja JP") < text.index(" de ") and "●" in text
        assert "3 outputs · criterion:supported grader:judge label:fail grade:pass" in await app.keys("jjj", "<enter>")
        await app.keys("<escape>")
        assert '3 outputs · criterion:supported locale:"ja JP" grader:judge differs:judge' in await app.keys(
            "j", "<enter>"
        )
        assert "By code" in await app.keys("<escape>", "s", "failure", "<enter>")


async def test_the_list_says_when_its_answers_are_about_findings(store, opened):
    fill(store, [refund(1, amount=101, grade="pass")])
    async with opened() as app:
        await app.keys("2")
        assert "label  grade" in await app.keys("C")
        text = await app.keys("/", "is:failure", "<enter>")
        assert "is it real?" in text and "check is wrong" in text and "grade" not in text.splitlines()[1]


async def test_a_misspelt_slice_value_is_named_on_every_screen(store, opened):
    fill(store, [refund(1, grade="pass", slices={"locale": "de-DE"})])
    async with opened(size=(160, 45)) as app:
        for screen in "RCLP":
            assert "Did you mean locale:de-DE?" in await app.keys(screen, "/", "locale:de_de", "<enter>"), screen


async def test_the_prompt_offers_the_nearest_grader_or_code(store, opened):
    fill(store, [refund(1, grade="pass")])
    async with opened() as app:
        assert 'Did you mean "judge"' in await app.keys("/", "grader:jugde", "<enter>")
        assert '"PARSE_ERROR"' in await app.keys("<escape>", "C", "/", "code:PARSE_EROR", "<enter>")
