import re
from pathlib import Path

from sqlalchemy import select

from evaldocket.store.models import outputs
from tests.support import REFUND, fill, queue_for, refund, simulated_target, unauthorized, work, write_lines


def splits(store):
    with store.read() as db:
        return dict(db.execute(select(outputs.c.name, outputs.c.split)).all())


def one_of(store, split):
    return next(int(name[1:]) for name, given in splits(store).items() if given == split)


def test_families_stay_whole_and_never_move(cli, store):
    fill(store, (refund(n, family=f"f{n // 2}") for n in range(60)))
    assert cli("split", "--json").json["families"] == {"train": 12, "dev": 9, "holdout": 9}
    first = splits(store)
    assert all(first[f"c{n}"] == first[f"c{n + 1}"] for n in range(0, 60, 2))
    held = one_of(store, "holdout")
    fill(store, [refund(100, family=f"f{held // 2}"), refund(101)], "later")
    assert (splits(store)["c100"], splits(store)["c101"]) == ("holdout", None)
    cli("split", "--seed", 9)
    assert splits(store).items() >= first.items() and splits(store)["c101"]


def test_a_join_across_the_boundary_contaminates_the_holdout_side(cli, store):
    fill(store, (refund(n, family=f"f{n}") for n in range(20)))
    cli("split")
    held, trained = one_of(store, "holdout"), one_of(store, "train")
    fill(store, [refund(held, id="bridge", family=f"f{trained}")], "later")
    assert [splits(store)[name] for name in (f"c{held}", f"c{trained}", "bridge")] == ["contaminated", "train", "train"]
    assert cli("agreement", "--json").json["holdout"] == {
        "outputs": 5,
        "seen": 0,
        "contaminated": 1,
        "looks": 0,
        "backups": 0,
        "scored": 0,
    }


def test_a_sealed_run_is_held_out_but_for_what_was_already_open(cli, store, tmp_path):
    fill(store, [refund(1)])
    write_lines("in.jsonl", [{"id": f"s{n}", "input": refund(n)["input"]} for n in (1, 2)])
    cli(
        "run",
        "--rubric",
        REFUND,
        "--target",
        simulated_target(tmp_path),
        "--run",
        "s",
        "--inputs",
        "in.jsonl",
        "--sealed",
    )
    assert splits(store) == {"c1": None, "s1": "contaminated", "s2": "holdout"}


def test_nothing_gives_a_sealed_case_without_a_log_entry(cli, store, tmp_path):
    records = [unauthorized(n, grade="pass", votes={"a": ["pass", "fail"][n % 2]}) for n in range(20)]
    for record in records:
        record["votes"][0]["note"] = record["input"]["message"]
    fill(store, records)
    cli("split")
    sealed, n = {name[1:] for name, split in splits(store).items() if split == "holdout"}, one_of(store, "holdout")
    tools = ("--rubric", REFUND, "--target", simulated_target(tmp_path))

    def shown(*words, code=0):
        return set(re.findall(r"ticket(\d+)x", "".join(cli(*words, code=code)[1:]))) & sealed

    for kind in ("records", "votes", "calibration", "examples", "regressions"):
        assert not shown("export", kind) and not shown("export", kind, "--split", "holdout", code=2)
    assert not shown("export", "records", "--filter", "-split:train")
    assert not shown("shrink", *tools, "--case", f"c{n}", code=2) and not shown(
        "shrink", *tools, "--per-code", 20, "--budget", 60
    )
    counts = [cli("status", "--json", "--filter", chosen).json["outputs"] for chosen in (f"ticket{n}x", f"id:c{n}", "")]
    assert counts == [0, 0, 20]
    write_lines("few.jsonl", [records[n] | {"verdict": "pass"}])
    Path("g.yaml").write_text("{name: g, command: [cat], version: 1, examples: few.jsonl}")
    assert "in the holdout" in cli("grade", "--rubric", REFUND, "--grader", "g.yaml", code=2).err
    assert cli("agreement", "--json").json["holdout"]["looks"] == 0

    assert shown("export", "records", "--unseal", "the final check") == sealed
    cli("backup", "copy.db")
    assert "me  unseal  export records  the final check" in cli("log").out
    assert (
        "6 are of families that had been seen before the split. Unsealed 1 time, and in 1 backup"
        in cli("calibration").out
    )


def test_sealed_cases_are_labelled_with_no_grade_even_afterwards(cli, store):
    fill(store, (refund(n, grade="fail") for n in range(20)))
    cli("split")
    assert len(work(queue_for(store, chosen="grade:fail"))) == 14
    queue = queue_for(store)
    assert [queue.load(served.question.key).question.grades for served in work(queue)] == [[]] * 6
