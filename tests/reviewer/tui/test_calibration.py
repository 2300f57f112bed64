import pytest

from evaldocket.store import journal
from tests.support import fill, refund


async def test_a_thin_slice_is_one_key_from_labelling_and_a_bridge_opens_its_cases(store, opened):
    records = [
        refund(n, grade="fail", votes={"a": "pass"} if n else None, slices={"area": min(n, 1)}) for n in range(12)
    ]
    for record in records:
        record["grades"].append({"criterion": "supported", "grader": "new", "verdict": "pass"})
    fill(store, records)
    async with opened((100, 40)) as app:
        assert "Too few labels" in await app.keys("L")
        assert "11 fixed" in await app.keys("=", "<enter>")
        assert "11 outputs" in await app.keys("<enter>")
        await app.keys("L")
        await app.keys("<end>", "l")
        assert "area:0" in str(app.app.review.work.filter) and app.app.review.served.case.record.id == "c0"


async def test_the_holdout_is_not_listed(store, opened, cli):
    fill(store, map(refund, range(10)))
    cli("split")
    async with opened() as app:
        text = await app.keys("C")
        assert text.count("ticket") == 7 and "holdout is sealed" in text


@pytest.mark.parametrize("key", "LA")
async def test_a_screen_spends_a_look_only_on_the_grader_that_it_shows(store, opened, cli, key):
    graded = {f"grade.supported.v{n}": "pass" for n in range(3)}
    fill(store, [refund(n, votes={"ana": "pass"}, **graded) for n in range(10)])
    cli("split")

    def looks():
        with store.read() as db:
            return [each.subject for each in journal.entries(db) if each.act == "look"]

    async with opened() as app:
        assert "v0" in await app.keys(key)
        assert looks() == ["v0"]
        await app.keys("c", "v2", "<enter>")
        assert sorted(looks()) == ["v0", "v2"]
