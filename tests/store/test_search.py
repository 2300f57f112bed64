import json
from itertools import count

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from evaldocket.rubrics.filters import Filter, Term
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection
from tests.support import fill

# No two are the same word, though many share consonants, a beginning, or all but the letter of an escape.
WORDS = [
    *("राम", "रीमा", "रोम", "मेरी", "கடை", "கடல்", "কাল", "কল", "שלום", "سلام", "сад", "сады", "λόγος"),
    *("tom", "om", "bsmith", "smith", "u0041", "a", "12", "x" * 60 + "1", "x" * 60 + "2", "straße"),
]
BETWEEN = [" ", "\\", "\\\\", ", ", "-", "_", "\n", "\t", '"', "/", "।", "™ ", "\x00", "\ud83d", "😀"]
SHAPES = {
    "text": lambda text: {"input": "?", "output": f"{text}."},
    "value": lambda text: {"input": {"": [text]}, "output": "."},
    "key": lambda text: {"input": {text: {}}, "output": "."},
    "escaped": lambda text: {"input": "?", "output": json.dumps({"": text})},
    "cut short": lambda text: {"input": "?", "output": "```\n" + json.dumps([text])[:-2]},
    "step": lambda text: {"input": "?", "output": ".", "steps": [{"kind": "user", "output": text}]},
}
TEXTS = st.tuples(
    st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from(BETWEEN)), min_size=1, max_size=6),
    st.sampled_from(sorted(SHAPES)),
)


def found(store, run, phrase):
    with store.read() as db:
        selection = Selection(db, Filter((Term("run", run), Term(None, phrase))))
        return [case.record.id for case in cases.load(db, selection.page(db, 100))]


def test_search_finds_what_a_plain_scan_finds(store):
    names = map(str, count())

    @settings(max_examples=6, phases=[Phase.generate])
    @given(st.lists(TEXTS, min_size=12, max_size=12))
    def check(texts):
        records = [
            {"id": f"id{n}", **SHAPES[shape]("".join(word + after for word, after in pairs))}
            for n, (pairs, shape) in enumerate(texts)
        ]
        fill(store, records, run := next(names), rubric=None)
        said = {f"id{n}": [word for word, _ in pairs] for n, (pairs, _) in enumerate(texts)}
        for phrase in {" ".join(some) for words in said.values() for some in (words[:2], words[-1:])}:
            scanned = [name for name, words in said.items() if f" {phrase} " in f" {' '.join(words)} "]
            assert found(store, run, phrase.upper()) == scanned

    check()


def test_a_phrase_is_found_after_its_words_have_come_hundreds_of_times(store):
    guests = [{"customer name": f"guest{n}"} for n in range(9000)]
    records = [
        {"id": "list", "input": "all", "output": [*guests, {"customer name": "Jane Doe"}]},
        {"id": "late", "input": "王先生来了。" * 300 + "王小明的电话", "output": "ok"},
        {"id": "apart", "input": "他姓王。小明来了", "output": "ok"},
        {"id": "across", "input": "name Jane", "output": "Doe"},
    ]
    fill(store, records, rubric=None)
    expected = {"name Jane Doe": ["list"], "王小明": ["late"], "guest899*": ["list"], "Doe name": []}
    assert {phrase: found(store, "run", phrase) for phrase in expected} == expected
