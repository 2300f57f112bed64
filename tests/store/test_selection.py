import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter, FilterError, Term
from evaldocket.store.catalog import find_run
from evaldocket.store.erase.deletion import delete_run
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection, select_from
from tests.support import fill, queue_for, refund


@pytest.fixture
def found(store):
    first = [
        refund(1, grade="pass", votes={"a": "pass"}, slices={"locale": "de DE"}, origin="production", family="f"),
        refund(2, grade="pass", votes={"a": "fail"}, amount=101, label="odd", family="f"),
        refund(3, grade="abstain", votes={"a": "pass", "b": "fail"}),
        refund(4, grade="fail", output="Here:\nZoë's 返金をお願いします doc-12"),
    ]
    fill(store, first, "one")
    fill(store, [refund(5)], "two")
    queue = queue_for(store, chosen="run:two")
    queue.answer(queue.next(), None)

    def find(text):
        selection = select_from(store, text)
        with store.read() as db:
            listed = [case.record.id[1:] for case in cases.load(db, selection.page(db, 10))]
            assert selection.count(db) == len(listed)
        return "".join(listed)

    return find


PICKS = {
    "": "12345",
    "run:two": "5",
    "-run:two -id:c1": "234",
    "code:invalid_amount": "2",
    "-code:*": "135",
    "code:truncated": "",
    "code:UNAUTHORIZED_REFUND": "",
    "grader:*": "1234",
    "severity:critical": "2",
    "is:failure": "24",
    "is:unlabelled": "2345",
    "is:unlabelled criterion:supported": "35",
    "is:deferred": "5",
    "is:disputed": "3",
    "is:disagree": "2",
    "grade:PASS label:no": "2",
    "grade:abstain": "3",
    "grader:judge -grade:pass": "34",
    "criterion:finding:PARSE_ERROR": "4",
    "origin:production": "1",
    "-origin:unknown": "1",
    "family:f": "12",
    'locale:"de DE"': "1",
    "slices.label:odd": "2",
    "ticket3x": "3",
    "ticket* -ticket3x": "1245",
    "zoe": "4",
    "返金": "4",
    "金返": "",
    "doc-12": "4",
    '"12 doc"': "",
    "because1": "",
    "x'; DROP TABLE outputs; NEAR(x)": "",
}


def test_each_filter_picks_its_outputs(found):
    assert {text: found(text) for text in PICKS} == PICKS


def test_a_mistaken_filter_says_what_to_type(found):
    mistakes = {
        "local:de": 'Did you mean "locale"',
        "is:broken": "is:failure",
        "grade:good": "pass, fail, abstain",
        "run:three": "two, one",
        "criterion:tone": "supported",
        'say "half': "stray quote",
        "grade: pass": "no space",
        "grader:jugde": 'Did you mean "judge"',
        "-differs:nobody": "Use one of: judge",
        "agrees:judge@2": 'no grader "judge@2"',
        "code:INVALID_AMONT": 'Did you mean "INVALID_AMOUNT"',
        'twin:"code:parse_eror"': 'Did you mean "PARSE_ERROR"',
    }
    for text, advice in mistakes.items():
        with pytest.raises(DocketError, match=advice):
            found(text)
    with pytest.raises(FilterError, match="no letter or digit"):
        found("???")


def test_a_graders_bare_name_takes_its_versions_unless_one_has_just_that_name(store, found):
    def graded(n, grader, verdict):
        grade = {"criterion": "supported", "grader": grader, "verdict": verdict}
        return refund(n, votes={"a": "pass"}, grades=[grade])

    fill(store, [graded(6, "new@1", "pass"), graded(7, "new@2", "fail"), graded(8, "judge@2", "fail")], "three")
    picks = {"grader:new": "67", "grader:new@1": "6", "agrees:new": "6", "differs:new": "7", "differs:judge": "2"}
    picks |= {"grader:new grade:fail": "7", "grader:new is:disagree": "7", "run:three -grader:new": "8"}
    assert {text: found(text) for text in picks} == picks


@given(
    st.lists(st.builds(Term, st.none() | st.text('a -:"', min_size=1), st.text('a -:"*', min_size=1), st.booleans()))
)
def test_a_filter_reads_back_from_its_text(terms):
    assert Filter.parse(str(Filter(tuple(terms)))).terms == tuple(terms)


@pytest.mark.parametrize("text", ["-common", "ticket* -common", "locale:* rare", "ticket* rare -nowhere"])
def test_pages_reach_matches_that_lie_far_apart(store, text):
    rare = (1, 2, 70, 71, 72, 300)
    fill(store, (refund(n, output="rare" if n in rare else "common", slices={"locale": "de"}) for n in range(1, 301)))
    with store.read() as db:
        selection = Selection(db, Filter.parse(text))
        assert [selection.page(db, 2, after=n) for n in (0, 2, 71, 72, 300)] == [[1, 2], [70, 71], [72, 300], [300], []]
        assert [selection.page(db, 2, before=n) for n in (2**31 - 1, 300, 71, 2)] == [[72, 300], [71, 72], [2, 70], [1]]
        assert selection.count(db) == len(rare)


def test_pages_of_a_range_cross_the_blocks_of_its_index(store):
    for start in (4093, 20_000):  # As if the outputs before had been deleted.
        store.set("last id of outputs", str(start))
        timed = (
            refund(start + n, latency_ms=90 - n, time=f"2026-01-0{n}T12:00:00Z", amount=97 + n) for n in range(1, 6)
        )
        fill(store, timed, str(start))
    picks = {"slower:86": (1, 2, 3, 4), "since:2026-01-02 -is:failure": (2, 3), "until:2026-01-04 slower:88": (1, 2)}
    with store.read() as db:
        for text, places in picks.items():
            selection, ids = Selection(db, Filter.parse(text)), [start + n for start in (4093, 20_000) for n in places]
            for edge in (0, 4095, 4096, 20_002):
                assert selection.page(db, 3, after=edge) == [n for n in ids if n > edge][:3]
                assert selection.page(db, 3, before=edge + 1) == [n for n in ids if n <= edge][-3:]
            assert selection.page(db, 1, before=2**31 - 1) == ids[-1:]


def test_pages_in_either_direction_are_those_of_a_plain_scan(store, monkeypatch):
    monkeypatch.setattr("evaldocket.store.queries.selection._COUNTED_TOGETHER", 30)
    odd = {1, 21, 22, 50, 51, 133, 200}  # Among them the ends of the store, and those of stretches.
    records = [
        {"input": f"{'other' if n in odd else f'usual word{n}'} n{n}", "output": ".", "slices": {"all": "x"}}
        | ({"origin": "expert"} if n in odd else {"slices": {"all": "x", "shop": "a"}})
        for n in range(1, 201)
    ]
    fill(store, records, rubric=None)
    usual = set(range(1, 201)) - odd
    expected = dict.fromkeys(("-usual", "-shop:a", "-shop:*", "-origin:unknown", "-word*", "oth*", "n* -shop:a"), odd)
    expected |= dict.fromkeys(("word*", '"usual wor"*', "-origin:expert", "-other", "n* shop:a"), usual)
    expected |= {"-all:x": set(), "-usual -n21": odd - {21}, "word1*": {n for n in usual if str(n)[0] == "1"}}
    with store.read() as db:
        for text, ids in expected.items():
            selection = Selection(db, Filter.parse(text))
            for edge in (1, 20, 21, 99, 197, 200, 2**31 - 1):
                assert selection.page(db, 5, before=edge) == sorted(n for n in ids if n < edge)[-5:], text
            for edge in (0, 1, 20, 21, 99, 197, 200):
                assert selection.page(db, 5, after=edge) == sorted(n for n in ids if n > edge)[:5], text


@pytest.mark.parametrize("few", [0, 5000])
def test_twins_are_found_within_a_batch_across_runs_and_once_the_first_is_deleted(store, monkeypatch, few):
    monkeypatch.setattr("evaldocket.store.queries.selection._FEW_TWINS", few)
    for run, inputs in {"one": "abc", "two": "bddc", "three": "ce"}.items():
        records = [{"id": f"{run}{n}", "input": each, "output": "."} for n, each in enumerate(inputs)]
        fill(store, records, run, rubric=None)

    def found(text):
        with store.read() as db:
            return [case.record.id for case in cases.load(db, Selection(db, Filter.parse(text)).page(db, 50))]

    assert found("twin:run:two") == ["one1", "one2", "two1", "two2", "three0"]
    assert found("-twin:origin:unknown") == ["one0", "three1"]
    with store.write() as db:
        delete_run(db, find_run(db, "one"))
    assert found("twin:origin:unknown") == ["two1", "two2", "two3", "three0"]
