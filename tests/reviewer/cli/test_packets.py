"""Packets and workbooks, from the queue and back into the estimates. The page itself is in tests/reviewer/web."""

import json
import re
import time
from pathlib import Path

import pytest
from openpyxl import load_workbook

from evaldocket import Docket, DocketError
from tests.support import data_of, write_lines

BOTH = pytest.mark.parametrize("database", ["sqlite", "postgres"])


@pytest.fixture
def docket(cli, store, location):
    with Docket.open(location) as opened:
        yield opened


def rubric(keys="question: 'Is it right?', guidance: Be strict."):
    Path("rubric.yaml").write_text(f"name: r\ncriteria:\n  - {{id: q, {keys}}}\n")
    return "rubric.yaml"


def graded(docket, size=60, **more):
    def row(n):
        grade = {"criterion": "q", "grader": "SECRET-judge", "verdict": "pass" if n % 3 else "fail", "reason": "SECRET"}
        return {"id": f"c{n}", "input": f"in{n}", "output": f"out{n}", "grades": [grade], "reward": "SECRET"} | more

    docket.add(map(row, range(size)), run="run", rubric=rubric(), hide="reward")


def send(docket, count=10, reviewer="expert", **how):
    docket.export("packet", count=count, reviewer=reviewer, out="p.html", **how)
    return data_of("p.html")


def ids(packet):
    return [re.search(r"c\d+", card["asked"]["title"])[0] for card in packet["cards"]]


def saved(packet, *said, at=1, name="answers.json"):
    """Each of `said` is a verdict or an answer's other keys, for the cards in order."""
    answers = [
        {"question": card["question"], "at": at} | (each if isinstance(each, dict) else {"verdict": each})
        for card, each in zip(packet["cards"], said, strict=False)
    ]
    Path(name).write_text(json.dumps({"evaldocket_answers": 1} | packet | {"cards": None, "answers": answers}))
    return name


def label(docket, count, reviewer="me"):
    asked = []
    while len(asked) < count and (task := docket.next(reviewer)):
        docket.vote(task, "pass")
        asked.append(task.id)
    return asked


def sample(docket):
    return docket.agreement()["graders"][0]["estimated"]["sample"]


def verdicts(docket):
    return [vote["verdict"] for vote in docket.export("votes")]


@BOTH
def test_a_packet_that_is_out_or_half_answered_stops_no_vote_from_counting(cli, docket):
    graded(docket)
    packet = send(docket, 12)
    assert not set(label(docket, 14)) & set(ids(packet)) and sample(docket) == 14
    assert not set(ids(send(docket, 5))) & set(ids(packet))
    assert "Added 4 votes" in cli("import", saved(packet, "pass", "fail", {"skipped": True}, "pass", "fail")).out
    assert sample(docket) == 18 and docket.status(filter="is:deferred")["outputs"] == 1
    assert [(each["answered"], each["questions"]) for each in docket.reviewers()["packets"]] == [(5, 12), (0, 5)]
    assert all(vote["blind"] for vote in docket.export("votes"))
    cli("reviewers", "--recall", packet["packet"])
    assert set(label(docket, 7, "other")) == set(ids(packet)[5:]) and sample(docket) == 25


def test_an_expired_packets_cases_come_first_and_its_answers_are_still_taken(cli, docket, monkeypatch):
    graded(docket)
    packet, now = send(docket, 3, until=time.strftime("%Y-%m-%d", time.gmtime())), time.time()
    docket.add([{"input": "newer", "output": "run"}], run="newer")
    monkeypatch.setattr(time, "time", lambda: now + 86_400)
    assert not docket.reviewers()["packets"] and set(label(docket, 3)) == set(ids(packet))
    assert docket.add(saved(packet, "fail"))["votes"] == 1


def test_the_file_holds_nothing_that_would_sway_and_its_order_is_random(docket):
    graded(
        docket, votes=[{"criterion": "q", "reviewer": "SECRET", "verdict": "pass", "note": "SECRET"}], tags=["secret"]
    )
    docket.recheck(rubric=rubric("question: 'Is it right?', votes_needed: 2"))
    first = ids(send(docket, 30))
    docket.reviewers(recall="expert")
    second = ids(send(docket, 30))
    assert "secret" not in Path("p.html").read_text().lower()
    assert set(first) == set(second) and first != second


def test_sealed_cases_are_stepped_over_and_the_votes_still_count(cli, docket):
    graded(docket)
    docket.split()
    packet, in_view = send(docket, 20), {each["id"] for each in docket.records()}
    assert set(ids(packet)) <= in_view
    docket.add(saved(packet, *["pass"] * 20))
    assert sample(docket) == 20
    assert set(ids(send(docket, 30, unseal="the expert labels the holdout"))) - in_view
    assert "unseal" in cli("log").out


def test_a_later_file_replaces_an_earlier_and_never_the_reverse(cli, docket):
    graded(docket)
    packet = send(docket)
    files = [saved(packet, said, at=at, name=f"{at}.json") for at, said in enumerate(("pass", "fail", "pass", None), 1)]
    for name, added, stands in zip([0, 0, 1, 0, 2, 1, 3], [1, 0, 1, 0, 1, 0, 0], "ppffpp-", strict=True):
        assert docket.add(files[name])["votes"] == added
        assert "".join(each[0] for each in verdicts(docket)) == stands.strip("-")
    assert "A later file has been imported" in cli("import", files[1]).out


def test_what_cannot_be_taken_is_refused_with_the_reason_and_nothing_is_kept(cli, docket):
    graded(docket)
    packet = send(docket)
    assert "another store" in cli("import", saved(packet | {"store": "0"}, "pass"), code=2).err
    assert '"maybe" is no answer to q' in cli("import", saved(packet, "pass", "maybe"), code=2).err
    assert "the packet itself" in cli("import", "p.html", code=2).err
    assert (
        "of their own" in cli("import", "answers.json", write_lines("x.jsonl", [{"input": 1, "output": 2}]), code=2).err
    )
    Path("cut.json").write_text(Path("answers.json").read_text()[:-9])
    assert "cut off" in cli("import", "cut.json", code=2).err
    cli("import", saved(packet, "pass"), "--dry-run")
    docket.recheck(rubric=rubric("question: 'Is it kind?'"))
    assert "has changed since" in cli("import", "answers.json", code=2).err and not verdicts(docket)
    for words, said in ((["--until", "03/04/2099"], "year first"), (["--out", "no/p.html"], "could not be written")):
        assert said in cli("export", "packet", "--for", "x", "--count", "2", "--out", "q.html", *words, code=2).err
    assert len(docket.reviewers()["packets"]) == 1


def test_a_pairs_sides_are_known_only_to_the_store(docket):
    docket.add([{"id": f"c{n}", "input": n, "output": "good", "versus": {"output": "poor"}} for n in range(20)])
    packet = send(docket, 20)
    lefts = [card["answers"][0]["blocks"][0]["parts"][0]["raw"][0][0] for card in packet["cards"]]
    assert set(lefts) == {"good", "poor"} and "versus" not in json.dumps(packet)
    docket.add(saved(packet, *("left" if each == "good" else "right" for each in lefts)))
    assert verdicts(docket) == ["a"] * 20


def test_a_packet_of_disputes_hides_names_and_brings_rulings(cli, docket):
    split = [
        {"criterion": "q", "reviewer": f"SECRET{said}", "verdict": said, "note": "hm"} for said in ("pass", "fail")
    ]
    graded(docket, 3, votes=split)
    packet = send(docket, 2, filter="is:disputed")
    assert packet["cards"][0]["votes"] == [["fail", "hm"], ["pass", "hm"]] and "SECRET" not in json.dumps(packet)
    assert len(send(docket, 9, "another", filter="is:disputed")["cards"]) == 1
    assert "for want of a reason: 1 ruling" in cli("import", saved(packet, "pass", at=0.5)).out
    for at, said, ruled in ((1, "pass", ["pass"]), (2, "fail", ["fail"]), (3, None, [])):
        docket.add(saved(packet, {"verdict": said, "note": "policy"}, at=at))
        assert [row["label"] for row in docket.export("calibration") if row["ruling"] == "policy"] == ruled


def filled(change, name):
    book = load_workbook("s.xlsx")
    heads, *rows = ([cell.value for cell in row] for row in book["Cases"].iter_rows())
    book["Cases"].delete_rows(2, len(rows))
    for row in change([dict(zip(heads, each, strict=True)) for each in rows]):
        book["Cases"].append(list(row.values()))
    book.save(name)
    return name


def test_a_workbook_comes_back_sorted_and_counts(cli, docket):
    graded(docket)
    cli("export", "sheet", "--for", "expert", "--count", "12", "--out", "s.xlsx")
    book = load_workbook("s.xlsx")
    (rule,) = book["Cases"].data_validations.dataValidation
    assert (book["Cases"].freeze_panes, rule.formula1) == ("A2", "Choices!$A$1:$C$1") and book["Cases"][
        "B2"
    ].alignment.wrap_text
    assert "Be strict." in book["Guidance"]["B2"].value and "SECRET" not in str([list(each.values) for each in book])

    def answering(said):
        return lambda rows: sorted(
            [row | {"verdict": said} for row in rows[:10]] + rows[10:], key=lambda row: row["id"]
        )

    first, second = filled(answering(" Pass"), "1.xlsx"), filled(answering("fail"), "2.xlsx")
    assert docket.add(first)["votes"] == sample(docket) == 10 and not docket.status(filter="is:deferred")["outputs"]
    assert [docket.add(each)["votes"] for each in (first, second, first)] == [0, 10, 0]
    assert verdicts(docket) == ["fail"] * 10
    with pytest.raises(DocketError, match="xlsx:2: this row has lost"):
        docket.add(filled(lambda rows: [rows[0] | {"verdict": "pass", "packet row": None}], "3.xlsx"))


def test_a_workbook_keeps_text_as_text_and_says_what_it_cut(cli, docket):
    texts = ["=1+1", "007", "a\x00\x1b\r\n_x0041_", "2024-01-02", "😀" * 20_000]
    docket.add([{"id": n, "input": {"n": 10**17}, "output": text} for n, text in enumerate(texts)], run="run")
    assert "Cut 1 cell" in cli("export", "records", "--out", "r.xlsx").err
    assert all(cell.data_type != "f" for row in load_workbook("r.xlsx").active for cell in row)
    docket.add("r.xlsx", run="back")
    *whole, cut = (each["output"] for each in docket.records("run:back"))
    assert whole == texts[:-1] and cut.endswith("[cut: too long for a cell]")
    assert next(docket.records("run:back"))["input"] == {"n": 10**17}
