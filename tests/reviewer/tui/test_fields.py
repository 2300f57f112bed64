"""Gold, one field at a time."""

import json

import pytest

from evaldocket import Docket
from evaldocket.tui.screens.fields import spellings_of
from tests.support import fill

OUTPUT = {"zip": "01234", "total": 12.5, "items": [{"price": 1}, {"price": 2}]}


@pytest.fixture
def docket(store, tmp_path):
    (rubric := tmp_path / "rubric.yaml").write_text("name: r\noutput_schema: {properties: {total: {minimum: 0}}}\n")
    fill(store, [{"id": "i7", "input": "Total 12,50", "output": json.dumps(OUTPUT)}], rubric=rubric)
    with Docket(store) as opened:
        yield opened


def gold(docket):
    return next(docket.records()).get("gold")


def accuracy(docket):
    return {name: each["value"] for name, each in docket.report()["fields"].items()}


async def test_each_answer_is_gold_at_once_and_unchecked_fields_do_not_count(opened, docket, votes):
    async with opened() as app:
        await app.keys("G2", "<ctrl+u>", "04321", "<enter>", "1", "j")
        assert gold(docket) == {"zip": "04321", "total": 12.5}
        assert "That was the last field" in await app.keys("1")
        assert gold(docket)["items"] == [{"$unchecked": True}, {"price": 2}]
        assert accuracy(docket) == {"/zip": 0, "/total": 1, "/items/*/price": 1}
        await app.keys("2u")
        assert gold(docket) == {"zip": "04321", "total": 12.5} and not votes()
        assert "me changed the gold" in await app.keys("<escape>", "i")


async def test_a_correction_does_not_change_the_question_that_was_up(opened, docket):
    async with opened() as app:
        assert "real failure" not in await app.keys("G2", "<ctrl+u>", "04321", "<enter>", "<escape>")
        assert "real failure" in await app.keys("2")
    assert [(vote["criterion"], vote["verdict"]) for vote in next(docket.records())["votes"]] == [
        ("acceptable", "fail")
    ]


@pytest.mark.parametrize(("typed", "said"), [("12,5", "is not a number"), ("-1", "No valid output"), ("", "null for")])
async def test_a_slip_is_refused_and_the_line_stays(opened, docket, typed, said):
    async with opened() as app:
        assert said in await app.keys("Gj2", "<ctrl+u>", typed, "<enter>")
    assert gold(docket) is None


def test_python_sets_an_item_of_a_list_that_has_no_gold_yet(docket):
    docket.set_gold("run", "i7", "/items/1/price", 3)
    assert accuracy(docket) == {"/items/*/price": 0} and len(gold(docket)["items"]) == 2


@pytest.mark.parametrize(
    ("value", "text", "found"),
    [
        (1234.5, "EUR 1.234,50 due", "1.234,50"),
        (12, "112 or 12.5 or 12.00", "12.00"),
        ("Acme  Ltd", "ACME\nLTD", "ACME\nLTD"),
    ],
)
def test_a_value_is_found_as_a_page_spells_it(value, text, found):
    assert spellings_of(value).findall(text) == [found]
