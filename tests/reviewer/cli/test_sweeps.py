import json
import shutil
from pathlib import Path

import pytest

from evaldocket import Docket
from evaldocket.rubrics.errors import DocketError
from evaldocket.runner.targets import load_target
from evaldocket.text import Page, width_of
from tests.provider import chat
from tests.support import ROOT, fill, write_lines

AXES = """
  - mode:
      strict: {}
      free: {openai: {schema_mode: none}}
  - seed:
      1: {openai: {parameters: {seed: 1}}}
      2: {openai: {parameters: {seed: 2}}}
"""


def simulated(request):
    """Without a schema it writes prose for odd inputs. Seed 2 gets the first input wrong."""
    n = int(request["messages"][0]["content"])
    text = json.dumps({"n": n + (request.get("seed") == 2 and n == 0)})
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return chat("Sure!" if n % 2 and "response_format" not in request else text) | {"usage": usage}


@pytest.fixture
def sweep(cli, provider):
    provider.default = simulated
    Path("r.yaml").write_text("{name: r, output_schema: {type: object}}")
    write_lines("in.jsonl", [{"input": n, "gold": {"n": n}} for n in range(4)])

    def run(variants, *source, code=0):
        model = json.dumps({"model": "m", "base_url": provider.url})
        keys = "name: t\nconcurrency: 1\nprices: {input: 10, output: 0}"
        Path("t.yaml").write_text(f"{keys}\nopenai: {model}\nvariants: {variants}")
        words = ["--rubric", "r.yaml", "--target", "t.yaml", "--run", "s", "--json"]
        return cli("run", *words, *(source or ["--inputs", "in.jsonl"]), code=code)

    return run


def test_axes_are_crossed_and_each_has_its_spread(sweep, location):
    swept = sweep(AXES).json
    measures = ("validity", "field_accuracy", "score")
    assert {each["run"]: [each[name]["value"] for name in measures] for each in swept["variants"]} == {
        "s/strict/1": [1, 1, 1],
        "s/strict/2": [1, 0.75, 0.75],
        "s/free/1": [0.5, 1, 0.5],
        "s/free/2": [0.5, 0.5, 0.25],
    }
    spreads = {each["axis"]: [each["spread"][name]["value"] for name in measures] for each in swept["axes"]}
    assert spreads == {"mode": [0.5, 0.125, 0.5], "seed": [0, 0.375, 0.25]}
    assert (swept["calls"], swept["variants"][0]["cost"]["dollars"]) == (16, 0.004)

    with Docket.open(location) as docket:
        again = docket.run(rubric="r.yaml", target="t.yaml", run="s", inputs="in.jsonl")
    assert (again["calls"], again["axes"]) == (0, swept["axes"])
    assert ["seed", "0.0", "37.5", "25.0", "25.0"] in [line.split() for line in repr(again).splitlines()]
    again._printed.body(narrow := Page(79))
    assert max(map(width_of, narrow.lines)) <= 79


@pytest.mark.parametrize("sealed", [[], ["--sealed"]])
def test_a_variant_added_later_gets_the_same_inputs_though_their_source_has_grown(sweep, store, provider, sealed):
    fill(store, [{"id": f"c{n}", "input": n, "output": ""} for n in range(3)], "log", None)
    provider.script = [simulated, (401, "no", {})]
    assert "t/a: HTTP 401" in sweep("{a: {}}", "--from-run", "log", *sealed, code=2).err
    fill(store, [{"id": "c9", "input": 9, "output": ""}], "log", None)
    for variants, calls in [("{a: {}, b: {}}", [2, 3]), ("{c: {}}", [3])]:
        swept = sweep(variants, "--from-run", "log", *sealed).json
        assert [each["calls"] for each in swept["variants"]] == calls
    assert {each["messages"][0]["content"] for each in provider.requests} == {"0", "1", "2"}
    assert swept["axes"][0]["spread"]["score"]["value"] is None  # There is no gold.


def test_an_edited_variant_is_refused_before_any_other_is_called(sweep, provider):
    sweep("{a: {}}")
    assert '"s/a" was made with another version' in sweep("{new: {}, a: {version: 2}}", code=2).err
    assert len(provider.requests) == 4


@pytest.mark.parametrize(
    ("variants", "said"),
    [
        ("\n  a: {}\n  b:\n    openai:\n      schema_mod: none", 't.yaml:9: unknown key "schema_mod"'),
        ("\n  a/b: {}", 't.yaml:6: "a/b" cannot name a variant'),
        ("[strict, free]", "an item of this list is one axis"),
        ("[{seed: [1, 2]}]", "no variant is named here"),
        ("{a: {variants: {b: {}}}}", "do not nest"),
        (json.dumps([{axis: dict.fromkeys("abcde")} for axis in "xyz"]), "125 runs, and the limit is 100"),
    ],
)
def test_a_mistake_in_a_variant_names_its_line_and_costs_nothing(sweep, provider, location, variants, said):
    assert said in sweep(variants, code=2).err
    assert not provider.requests and not Path(location).exists()


def test_one_variant_is_a_target_with_the_version_of_its_own_file(tmp_path):
    (tmp_path / "alone.yaml").write_text("{name: x, command: [cat], version: 2}")
    swept = "{name: t, python: a.py:f, version: 1, prompt_version: p, variants: {b: %s}}"
    (tmp_path / "t.yaml").write_text(swept % "{command: [cat], version: 2, prompt_version: null}")
    chosen = load_target(tmp_path / "t.yaml:b")
    assert (chosen.name, chosen.version) == ("t/b", load_target(tmp_path / "alone.yaml").version)
    for name, said in [("t.yaml", "Name one, as in .*t.yaml:b"), ("t.yaml:c", "no variant"), ("alone.yaml:b", "Leave")]:
        with pytest.raises(DocketError, match=said):
            load_target(tmp_path / name)


def test_the_bfcl_recipe_scores_a_right_call_in_every_format(cli, provider, monkeypatch, capsys):
    shutil.copytree(ROOT / "docs/sweeps", ".", dirs_exist_ok=True)
    arguments = {"type": "dict", "properties": {"n": {"type": "float", "description": "A side."}}}
    tool = {"name": "shapes.area", "description": "Of a square.", "parameters": arguments}
    write_lines("q.json", [{"id": "q", "question": [[{"role": "user", "content": "Side 3?"}]], "function": [tool]}])
    write_lines("a.json", [{"id": "q", "ground_truth": [{"shapes.area": {"n": [3, 3.5], "unit": ["", "m"]}}]}])
    exec(Path("bfcl_inputs.py").read_text(), script := {"__name__": "recipe"})
    script["main"]("q.json", "a.json")
    Path("in.jsonl").write_text(capsys.readouterr().out)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    provider.default = chat('{"name": "shapes_area", "arguments": {"n": 3}}')
    swept = cli(
        "run", "--rubric", "calls.yaml", "--target", "bfcl.yaml", "--inputs", "in.jsonl", "--run", "b", "--json"
    )
    assert [each["score"]["value"] for each in swept.json["variants"]] == [1] * 6
    prompts = {each["messages"][0]["content"] for each in provider.requests}
    assert len(prompts) == 3 and all("shapes_area" in each and "Of a square." in each for each in prompts)
