import json

import pytest

from evaldocket.rubrics.record import Grade, Record, Vote

TRACE = {
    "request": {"model": "small", "messages": [{"content": "be brief"}, {"content": "hi"}]},
    "choices": [{"text": "hello"}],
    "scores": {"gpt-3.5": {"ok": True, "why": "polite"}, "cost": 2},
}


def test_dotted_paths_feed_fields_and_leave_no_grade_among_the_unknown_keys(records):
    maps = ["input=request", "output=choices.0.text", "slices.model=request.model"]
    maps += ["grade.tone.gpt-3.5=scores.gpt-3.5.ok", "reason.tone.gpt-3.5=scores.gpt-3.5.why"]
    assert records(json.dumps(TRACE), "log", *maps) == [
        Record(
            TRACE["request"],
            "hello",
            slices={"model": "small"},
            grades=[Grade("tone", "gpt-3.5", "true", "polite")],
            extras={"scores": {"cost": 2}},
        )
    ]


def test_a_list_is_indexed_from_either_end(records):
    [record] = records(json.dumps(TRACE), "log", "input=request.messages.-1.content", "output=choices.0.text")
    assert (record.input, record.output) == ("hi", "hello")


def test_taking_a_slice_from_the_input_leaves_the_input_whole(records):
    found = records('{"id": 1, "input": {"app": "mail"}, "output": 2}', "log", "slices.app=input.app", "family=id")
    assert found == [Record({"app": "mail"}, 2, id="1", family="1", slices={"app": "mail"})]


@pytest.mark.parametrize(
    "content",
    [
        '{"task": "t", "input": "i", "output": "old", "reply": "r", "origin": "web", "al": "yes", "why": "w"}',
        "Task,input,output,reply,origin,al,why\nt,i,old,r,web,yes,w\n",
    ],
)
def test_json_and_tables_are_mapped_alike(records, content):
    maps = [
        "input.task=task",
        "input.text=input",
        "output=reply",
        "slices.site=origin",
        "vote.q.al=al",
        "note.q.al=why",
    ]
    assert records(content, "log", *maps) == [
        Record(
            {"task": "t", "text": "i"},
            "r",
            slices={"site": "web"},
            votes=[Vote("q", "al", "yes", "w")],
            extras={"original_output": "old"},
        )
    ]


def test_a_path_that_only_some_records_have_feeds_only_those(records):
    first, second = records('{"input": 1, "output": 2}\n{"input": 1, "output": 2, "ok": null}', "log", "grade.q.g=ok")
    assert (first.grades, second.grades) == ([], [Grade("q", "g", "")])


def test_a_log_with_other_names_gets_one_error_with_the_map_to_type(refusal):
    assert refusal('{"prompt": "q", "response": {"text": "a"}}\n' * 500) == (
        'log:1: no "input" or "output" field; found prompt, response, response.text. '
        "Say which to use, as in: --map input=prompt --map output=response"
    )


@pytest.mark.parametrize("content", ['{"input": 1, "output": 2, "human": 1}', "input,output,human\n1,2,1\n"])
@pytest.mark.parametrize(
    ("maps", "message"),
    [
        (["vote.q.al=humna"], "Did you mean --map vote.q.al=human?"),
        (["output=nowhere"], "--map output=nowhere names nothing in this file; found input, output, human"),
        (["human"], "is not FIELD=COLUMN"),
        (["human=gold"], "did you mean --map gold=human?"),
        (["vote.q=human"], "vote.CRITERION.REVIEWER"),
        (["id=human", "id=input"], "twice"),
        (["input=human", "input.a=human"], "both input and input.KEY"),
    ],
)
def test_a_mistaken_map_is_refused(refusal, content, maps, message):
    assert message in refusal(content, "log", *maps)


def test_pandalm_imports_through_maps_alone(shared, records):
    maps = ["id=idx", "input.instruction=instruction", "input.input=input", "output.1=response1", "output.2=response2"]
    maps += [f"vote.better.a{n}=annotator{n}" for n in (1, 2, 3)]
    found = records(shared("data/pandalm/testset-v1.json").read_bytes(), "testset-v1.json", *maps)
    assert (len(found), sum(len(record.votes) for record in found), found[157].id) == (999, 2997, "157")
    assert found[0].extras == {"motivation_app": "Grammarly", "cmp_key": "bloom-7b_llama-7b"}


def test_hanna_keeps_the_line_breaks_in_its_cells(shared, records):
    content = shared("data/hanna-user-study/user_study.csv").read_bytes()
    maps = ["input=Input.story_id", "output=Input.explanation", "vote.syntax.rater=Answer.a-2-syntax.1"]
    found = records(content, "user_study.csv", *maps)
    assert (len(found), sum(record.votes[0].verdict == "1" for record in found)) == (300, 5)
    assert "prompt.\n\nThe story" in found[0].output
