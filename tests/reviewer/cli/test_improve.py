"""`improve`, and definitions of OpenAI Graders, against a mock provider."""

import json
from pathlib import Path

import pytest
from openai.types.graders import LabelModelGrader, ScoreModelGrader

from evaldocket import Docket, DocketError
from tests.provider import chat


@pytest.fixture
def docket(cli, store, location, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    Path("judge.yaml").write_text("# Our judge.\nname: judge\nopenai: {model: m}\n")
    with Docket.open(location) as opened:
        yield opened


def rubric(keys="guidance: Be fair."):
    Path("rubric.yaml").write_text(f"name: r\ncriteria:\n  - {{id: q, question: 'Is it polite?', {keys}}}\n")
    return "rubric.yaml"


def verdict(said):
    return chat(json.dumps({"evidence": ["/output"], "reason": "so", "verdict": said}))


def labelled(docket, size=90):
    def row(n):
        vote = {"criterion": "q", "reviewer": "r", "verdict": "pass" if n % 2 else "fail", "note": f"note{n}."}
        return {"id": n, "input": f"in{n}.", "output": "Gladly" if n % 2 else "GO AWAY", "votes": [vote]}

    docket.add(map(row, range(size)), rubric=rubric())
    docket.split(dev=0.25)
    return {"rubric": "rubric.yaml", "grader": "judge.yaml", "out": "better.yaml"}


def sees_shouting_if_told(hint):
    def answer(request):
        system, user = (message["content"] for message in request["messages"])
        return verdict("fail" if hint in system and "GO AWAY" in user else "pass")

    return answer


def test_new_guidance_is_chosen_on_dev_within_the_budget_and_the_holdout_is_untouched(cli, docket, provider):
    files, briefs = labelled(docket), []
    provider.default = sees_shouting_if_told("Fail shouting")

    def writer(brief):
        briefs.append(brief)
        return "Guidance: Be fair.\nFail shouting."

    done = docket.improve(**files, writer=writer, version="1", budget=110)
    assert done["gain_shown"] and len(done["fixed"]) == 11 and not done["broken"]
    assert done["calls"] == len(provider.requests) + len(briefs) <= 110
    assert done["diff"] == ["  Be fair.", "+ Fail shouting."] and "A gain on dev" in repr(done)
    train, open_cases = ([each["input"] for each in docket.records(chosen)] for chosen in ("split:train", ""))
    assert sum(f"\n{each}\n" in briefs[0] for each in train) == briefs[0].count("\nnote") == 3
    assert all(
        any(f"\n{each}\n" in sent["messages"][1]["content"] for each in open_cases) for sent in provider.requests
    )
    again = docket.improve(**files, writer=writer, version="1", budget=110)
    assert (again["calls"], again["new"]) == (0, done["new"])
    assert Path("better.yaml").read_text().startswith("# Our judge.")
    (graded,) = docket.grade(rubric="rubric.yaml", grader="better.yaml", filter="split:dev")["graded"]
    assert (graded["grader"], graded["calls"]) == (done["new"], 0)


def test_examples_are_of_both_labels_and_come_from_train(docket, provider):
    files = labelled(docket)
    provider.default = sees_shouting_if_told("Example:")
    done = docket.improve(**files, budget=50)
    rows = [json.loads(line) for line in Path("better.examples.jsonl").read_text().splitlines()]
    assert [row["verdict"] for row in rows] == ["fail", "pass"] * 2 and rows[0]["reason"].startswith("note")
    assert {row["id"] for row in rows} <= {each["id"] for each in docket.records("split:train")}
    assert docket.grade(rubric="rubric.yaml", grader="better.yaml", filter="id:1")["graded"][0]["grader"] == done["new"]


def test_no_gain_is_a_result_and_what_cannot_be_done_is_refused(docket, provider):
    files = labelled(docket)
    provider.default = verdict("pass")
    done = docket.improve(**files, budget=50)
    assert done["new"] == done["old"] and not done["gain_shown"] and "No gain shown" in repr(done)
    for change, said in (
        ({"budget": 9}, "under 50"),
        ({"out": "judge.yaml"}, "new file"),
        ({"filter": "id:1"}, "label more"),
    ):
        with pytest.raises(DocketError, match=said):
            docket.improve(**files | {"budget": 50} | change)


def graded_by(docket, definition, keys="guidance: g"):
    rows = [
        {"id": n, "input": {"ask": "{{ item.x }}"}, "output": text, "gold": {"answer": "paris"}}
        for n, text in enumerate(["Paris!", "Rome"])
    ]
    docket.add(rows, rubric=rubric(keys))
    Path("d.json").write_text(json.dumps({"name": "theirs"} | definition))
    done = docket.grade(rubric="rubric.yaml", grader="d.json")
    return [grade["verdict"] for each in docket.records() for grade in each.get("grades", [])], done


CHECK = {"type": "string_check", "input": "{{sample.output_text}}", "reference": "{{ item.answer }}"}
MESSAGES = [
    {"role": "developer", "content": "Judge."},
    {"role": "user", "content": [{"type": "input_text", "text": "{{item.ask}} {{sample.output_text}}"}]},
]


@pytest.mark.parametrize(
    ("operation", "said"), [("ilike", ["pass", "fail"]), ("like", ["fail"] * 2), ("ne", ["pass"] * 2)]
)
def test_a_string_check_runs_here(docket, operation, said):
    assert graded_by(docket, CHECK | {"operation": operation}, "shows: [output, gold]")[0] == said


def test_a_missing_variable_is_no_grade_and_is_named(docket):
    said, done = graded_by(docket, CHECK | {"operation": "eq"})
    assert not said and "add it to the criterion's `shows`" in " ".join(done.warnings)


def test_labels_and_scores_become_verdicts(docket, provider):
    provider.default = lambda request: verdict("kind" if "Paris" in request["messages"][1]["content"] else "curt")
    labels = {"labels": ["kind", "curt"], "passing_labels": ["kind"]}
    assert graded_by(docket, {"type": "label_model", "model": "m", "input": MESSAGES} | labels)[0] == ["pass", "fail"]
    system, user = (message["content"] for message in provider.requests[0]["messages"])
    assert system.startswith("Judge.") and "kind, curt" in system and "\n{{ item.x }}\n</data-" in user
    provider.default = lambda request: verdict(6 if "Paris" in request["messages"][1]["content"] else 2)
    scores = {"name": "z", "range": [1, 7], "pass_threshold": 5, "sampling_params": {"max_completions_tokens": 9}}
    assert graded_by(docket, {"type": "score_model", "model": "m", "input": MESSAGES} | scores)[0][1::2] == [
        "pass",
        "fail",
    ]
    assert provider.requests[-1]["max_completion_tokens"] == 9


@pytest.mark.parametrize("kind", ["python", "text_similarity", "multi"])
def test_other_types_are_refused_by_name(docket, kind):
    with pytest.raises(DocketError, match=f'"{kind}" is not read'):
        graded_by(docket, {"type": kind, "source": "x"})


@pytest.mark.parametrize(
    ("keys", "model", "said"),
    [("guidance: g", LabelModelGrader, "pass"), ("kind: number, range: [0, 9]", ScoreModelGrader, 7)],
)
def test_an_exported_grader_fits_the_sdk_and_comes_back(cli, docket, provider, keys, model, said):
    definition = cli("export", "grader", "--grader", "judge.yaml", "--rubric", rubric(keys)).json
    assert "Is it polite?" in model.model_validate(definition).input[0].content
    provider.default = verdict(said)
    assert graded_by(docket, definition, keys)[0] == [said] * 2
    assert cli("export", "grader", "--grader", "d.json", "--rubric", "rubric.yaml").json == definition
    Path("judge.yaml").write_text("{name: judge, python: 'a.py:b'}")
    assert "kind python" in cli("export", "grader", "--grader", "judge.yaml", "--rubric", "rubric.yaml", code=2).err
