"""Making one output, grade or label worse never turns hold or escalate into ship."""

from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evaldocket.reports.gate import gate
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.stats.estimate import Estimate
from evaldocket.stats.sampling import sample_of
from evaldocket.stats.sequential import corrected, limits_of, strata_of
from evaldocket.stats.sheet import ABSTAINED, ERRED, NONE, Sheet
from evaldocket.store.database import Store
from tests.scoring import order, rubric_in
from tests.support import fill

WORSE_OUTPUTS = [
    *({"output": text} for text in ("{", '{"a": 2}', '{"a": -1}', '{"a": 1, "c": 100}', '{"a": 1, "z": 1}')),
    *({"stop": stop} for stop in ("refusal", "truncated", "error")),
]
WORSE_VERDICTS = [*({"grade.good.judge": each} for each in ("fail", "abstain", "error")), {"vote.good.r1": "fail"}]
WORSE = st.sampled_from(WORSE_OUTPUTS + WORSE_VERDICTS)
POLICY = """
gate: {validity: 0.85, field_accuracy: 0.85, transport_errors: 0.1, major_rate: 0.15, criteria: {good: 0.8}}
"""
RUNS = count()


@pytest.fixture(scope="module")
def decide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worse")
    path = rubric_in(folder, POLICY)
    with Store.open(folder / "store.db", create=True) as store:
        known = [order(-n, **dict.fromkeys(("grade.good.judge", "vote.good.r1"), n % 2 == 0)) for n in range(1, 200)]
        fill(store, known, "trusted", path)

        def decide(changes, labelled):
            name, sound = (
                f"run{next(RUNS)}",
                {"grade.good.judge": "pass"} | ({"vote.good.r1": "pass"} if labelled else {}),
            )
            records = [order(n, input=[name, n], gold={"a": 1}) | sound | changes.get(n, {}) for n in range(14)]
            if not labelled:  # Then the trusted grader stands in.
                records = [{key: value for key, value in each.items() if key != "vote.good.r1"} for each in records]
            fill(store, records, name, path)
            return gate(store, Filter().plus("run", name), None, load_rubric(path)).decision

        yield decide


def test_a_sound_run_ships_and_a_bad_one_does_not(decide):
    assert [decide({}, labelled) for labelled in (True, False)] == ["ship", "ship"]
    assert decide(dict.fromkeys(range(3), WORSE_VERDICTS[3]), True) == "hold"


@settings(max_examples=8)
@given(st.lists(WORSE, min_size=3, max_size=6), st.booleans())
def test_through_the_store(decide, steps, labelled):
    shipped = [decide(dict(enumerate(steps[:n])), labelled) == "ship" for n in range(len(steps) - 2, len(steps) + 1)]
    assert shipped == sorted(shipped, reverse=True)


@st.composite
def sheets(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    size, rate = draw(st.integers(2, 300)), draw(st.sampled_from([0.6, 0.9, 1]))
    label = np.where(np.arange(size) <= draw(st.integers(0, size)), rng.random(size) > rate, NONE)
    grades = {"judge": rng.choice([0, 1, ABSTAINED, ERRED], size, p=[0.85, 0.1, 0.03, 0.02])}
    label[0] = grades["judge"][0] = 0
    family = rng.integers(0, draw(st.sampled_from([3, 30, 10**6])), size)
    return Sheet(
        ("pass", "fail"), False, family, np.zeros(size, int), [""], label, np.zeros(size, bool), grades, "judge"
    )


@settings(max_examples=150)
@given(sheets())
def test_a_failing_label_never_raises_the_lower_limit_of_a_sample(sheet):
    worse = replace(sheet, label=np.concatenate([[1], sheet.label[1:]]))
    before, after = (limits_of(strata_of(sample_of(each, "judge"))).low for each in (sheet, worse))
    assert after <= before + 1e-12


@settings(max_examples=150)
@given(sheets(), st.sampled_from([1, ABSTAINED, ERRED]), st.floats(0.85, 1), st.floats(0.85, 1))
def test_a_worse_grade_never_raises_the_lower_limit_of_a_grader_that_stands_in(sheet, verdict, tpr, tnr):
    sheet = replace(sheet, label=np.full(len(sheet), NONE))
    worse = replace(sheet, grades={"judge": np.concatenate([[verdict], sheet.grades["judge"][1:]])})
    errors = [Estimate(each, each - 0.05, min(each + 0.03, 1)) for each in (tpr, tnr)]
    before, after = (corrected(each, "judge", *errors) for each in (sheet, worse))
    assert after is None or after.low <= before.low + 1e-12
