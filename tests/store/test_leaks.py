"""Erased is erased, and redacted is redacted: the bytes of the store, a backup and every written file are searched."""

import base64
import json
from pathlib import Path

import pytest
from sqlalchemy import insert, select, text

from evaldocket import Docket
from evaldocket.rubrics.values import digest
from evaldocket.store import calls, decisions, gold, journal, shrinks, votes
from evaldocket.store import models as t
from evaldocket.store.database import Store
from evaldocket.store.erase import purge
from tests.support import REFUND, cast, data_of, fill, question, refund, write_lines

MAIL = "zqjane.doe@example.com"
RUBRIC = """
name: mail
output_schema: {type: object}
criteria: [{id: kind, question: "Is it kind?"}]
properties:
  - {code: TO_JANE, holds: "!(output.to.endsWith('@example.com') && input.text.contains('boom'))"}
"""
SYSTEM = f"""
import json, pathlib

def reply(input):
    return {{"to": "{MAIL}", "note": "x" * 40 + " {MAIL}"}}

def judge(asked):
    return {{"verdict": "pass", "reason": "{MAIL} liked " + json.dumps(asked["input"]), "evidence": ["/output"]}}
"""
only_sqlite = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def holders(cli, store, tmp_path):
    """The places that hold a marker: the store, a new backup, and each file outside the folder `given`."""

    def search(marker="zqjane"):
        (tmp_path / "copy.db").unlink(missing_ok=True)
        cli("backup", "copy.db")
        files = [each for each in tmp_path.rglob("*") if each.is_file() and "given" not in each.parts]
        found = {each.name for each in files if marker.encode() in each.read_bytes().lower()}
        if store.engine.dialect.name == "postgresql":
            with store.read() as db:
                for name in [*t.metadata.tables, "search", "pg_stats"]:
                    rows = repr(db.execute(text(f"SELECT * FROM {name}")).all()).lower()
                    found |= {name} if marker in rows or marker.encode().hex() in rows else set()
        return found

    (tmp_path / "given").mkdir()
    return search


def given(name, content):
    (path := Path("given", name)).write_text(content)
    return path


def drive_every_job(cli, store, location, redact):
    """Each job that writes is handed the marker, or meets it in a reply."""
    rubric = ["--rubric", given("rubric.yaml", RUBRIC + redact)]
    given("system.py", SYSTEM)
    target = ["--target", given("target.yaml", "{name: t, python: system.py:reply}")]
    grader = given("grader.yaml", "{name: judge, python: system.py:judge}")
    said = {"tags": [MAIL], "notes": [{"text": MAIL}], "customer": MAIL, "family": MAIL}
    logged = [
        {"id": f"m{n}", "input": {"text": f"hi {n} {MAIL}"}, "output": {"to": MAIL}, "gold": {MAIL: 1}} | said
        for n in range(4)
    ]
    log = write_lines("given/log.jsonl", [*logged, {"input": MAIL, "output": "", "attempt": MAIL}])
    cli("import", log, "--run", "logged", "--skip-bad", *rubric)
    inputs = write_lines("given/in.jsonl", [{"id": "a", "input": {"text": f"a boom for {MAIL}"}}])
    cli("run", "--run", "made", "--inputs", inputs, *rubric, *target)
    cli("run", "--run", "again", "--from-run", "logged", "--filter", f'-"no {MAIL}"', *rubric, *target)
    for run in ("logged", "made"):
        cli("grade", "--run", run, "--grader", grader, *rubric)
    shrunk = cli("shrink", "--run", "made", "--json", *rubric, *target).out
    assert '"shrunk":{"text":"boom"}' in shrunk.replace(" ", "").replace("\n", "")  # So the raw replies were judged.
    cli("recheck", *rubric)
    with Docket.open(location) as docket:
        task = docket.next("ann", filter="run:logged criterion:kind")
        docket.note(task, f"ask {MAIL}")
        docket.tag(task, f"x-{MAIL}")
        docket.vote(task, "pass", note=MAIL)
        docket.defer(docket.next("ann", filter="run:logged criterion:kind"), note=MAIL)
    key = question(store, "m3", "logged").key
    with store.write() as db:
        votes.rule(db, key, "lead", "pass", f"{MAIL} says so")
        gold.change(db, [key.output_id], "ann", {"to": f"new.{MAIL}"})
        (shrink,) = shrinks.finished(db)
        shrinks.save_step(db, shrink.id, shrink.result_id, {"text": MAIL}, shrinks.EDITED, ("outside", MAIL))
        decisions.decide(db, shrink.id, shrink.result_id, "ann", decisions.CONFIRM, f"as for {MAIL}", MAIL)
        calls.add(db, "writer", digest("a brief"), 0, {"text": f"Be kind to {MAIL}"})
    cli("export", "packet", "--count", 2, "--for", "away", "--out", packet := "given/packet.html")
    asked = data_of(packet)
    answer = {
        "question": asked["cards"][0]["question"],
        "verdict": "cant_tell",
        "skipped": False,
        "note": MAIL,
        "at": 1,
    }
    answers = {"evaldocket_answers": 1, "reviewer": "away", "answers": [answer]}
    answers |= {"store": asked["store"], "packet": asked["packet"]}
    assert cli("import", given("answers.json", json.dumps(answers)), "--json").json["votes"] == 1
    return [*rubric, *target]


def test_under_redaction_no_job_writes_the_marker(cli, store, location, holders):
    system = drive_every_job(cli, store, location, "redact: [email]")
    cli("reviewers", "--set-aside", "ann", "--reason", f"she knows {MAIL}")
    for what in ("records", "votes", "regressions"):
        cli("export", what, "--out", f"{what}.jsonl")
    cli("export", "packet", "--count", 2, "--for", "far", "--out", "packet.html")
    cli("report", "--html", "report.html")
    cli("regress", *system, "--trials", 2, "--junit", "junit.xml", code=3)
    assert {"copy.db", "log.refused.jsonl", "votes.jsonl"} <= holders("[email-")
    assert holders() == set()


@pytest.mark.parametrize("how", ["purge", "delete"])
def test_what_every_job_wrote_is_erased(cli, store, location, holders, how):
    drive_every_job(cli, store, location, "")
    if store.engine.dialect.name == "postgresql":
        store.compact()  # The planner takes its samples.
    assert {"copy.db", "log.refused.jsonl"} <= holders()
    if how == "purge":
        cli("purge", "--filter", "zqjane", "--yes", "--reason", f"{MAIL} asked")
    else:
        for run in ("logged", "made", "again"):
            cli("delete", "--run", run, "--yes")
        cli("purge", "--filter", "run:made", "--yes")
    assert holders() == set() and cli("status", "--json").json["unfinished"] == []


def test_a_run_remembers_its_flags_and_another_run_keeps_its_text(cli, store, holders):
    log = write_lines("given/log.jsonl", [{"id": "a", "input": "Zqbob", "output": "ok"}])
    cli("import", log, "--run", "flagged", "--redact", "email", "--redact", r"re:C-\d+", "--redact", "re:Zqbob")
    fill(store, [{"id": "a", "input": "hi", "output": "ok"}], "plain", rubric=None)
    cast(store, "a", "ann", "pass", f"{MAIL} is C-4711", run="flagged")
    cast(store, "a", "ann", "pass", "bob@example.org", run="plain")
    assert holders() == holders("c-4711") == holders("zqbob") == set() and holders("bob@example.org")


def test_a_writer_that_knows_nothing_of_redaction_is_redacted(cli, store, holders):
    cli("import", write_lines("given/log.jsonl", [{"input": "hi", "output": "ok"}]), "--redact", "email")
    row = {"output_id": 1, "reviewer": "ann", "text": MAIL, "pointer": "", "time": 0}
    with store.write() as db:
        db.execute(insert(t.notes).values(row))
        db.execute(insert(t.notes), [row, row])
    assert holders() == set()


def test_a_redacted_reply_is_not_offered_as_the_raw_one(cli, store, location):
    cli("import", write_lines("log.jsonl", [{"input": "hi", "output": "ok"}]), "--redact", "email")
    with store.write() as db:
        calls.add(db, "v1", b"key", 0, {"text": MAIL})
        assert calls.find(db, "v1", b"key", 0)[1] == {"text": MAIL}
    with Store.open(location) as later, later.read() as db:
        assert calls.find(db, "v1", b"key", 0) is None
        assert calls.find(db, "v1", b"key", 0, redacted=True)[1]["text"].startswith("[email-")


@only_sqlite
def test_encoded_values_are_redacted(cli, holders):
    said = ["zqjane&#64;example.com", "?to=zqjane%2540example.com", "tel=%2B44%2020%207946%200958&x=1"]
    log = write_lines("given/log.jsonl", [{"input": each, "output": "ok"} for each in said])
    cli("import", log, "--redact", "email,phone")
    assert holders() == holders("7946") == set() and cli("export", "records").rows[2]["input"].endswith("]&x=1")


@only_sqlite
def test_a_purge_finds_the_words_in_any_encoding(cli, store):
    wrapped = base64.encodebytes(("x" * 50 + " Zoë O'Doe").encode()).decode()
    encoded = [
        *("?name=Zo%C3%AB%20O%27Doe", "?name=Zo%C3%AB+O%27Doe", "?next=%3Fname%3DZo%25C3%25AB%2520O%2527Doe"),
        *("Zo%EB%20O'Doe", "Zo&euml;&nbsp;O&#39;Doe", "Zo&amp;#xeb; O'Doe", "<b>Zoë</b> O'Doe", "Zo=C3=AB O'D=\noe"),
        *(r"log: Zo\u00eb O\u0027Doe", r"b'Zo\xc3\xab O\'Doe'", r"Dear\nZoë O'Doe", "ZOE\u0308 O\u2019DOE", wrapped),
        "https://x.example/u/" + base64.urlsafe_b64encode('{"name": "Zoë O\'Doe"}'.encode()).decode().rstrip("="),
    ]
    others = ["Zo%C3%AB%20O%27Doering", base64.b64encode(b"Somebody else").decode(), "100% =ZZ &nothing; \\uZZZZ"]
    fill(store, [{"input": n, "output": each} for n, each in enumerate(encoded + others)], rubric=None)
    cli("purge", "--filter", '"Zoë O\'Doe"', "--yes")
    assert [row["output"] for row in cli("export", "records").rows] == others


@only_sqlite
def test_a_purge_takes_only_its_own_refused_lines(cli):
    rows = 'id,input,output,attempt\na,hi,ok,1\nb,"I am\nZqjane",ok,x\nc,"Bob,\nhere",ok,x\nd,Cy,ok,x\n'
    Path("log.csv").write_text(rows)
    cli("import", "log.csv", "--skip-bad")
    assert "log.refused.csv: 1 refused line" in cli("purge", "--filter", "zqjane", code=2).err
    cli("purge", "--filter", "zqjane", "--yes")
    cli("purge", "--filter", "id:d", "--yes")
    assert Path("log.refused.csv").read_text() == 'id,input,output,attempt\nc,"Bob,\nhere",ok,x\n'
    cli("purge", "--filter", "run:log", "--yes")
    assert not Path("log.refused.csv").exists()


@pytest.mark.parametrize(("first", "then"), [([], []), ([], ["--redact", "phone"]), (["--redact", "phone"], [])])
def test_a_purged_record_stays_erased_under_another_run_and_id(cli, holders, first, then):
    graded = [{"criterion": "ok", "grader": "j", "verdict": "fail", "reason": "Zqjane was cross"}]
    her = {"id": "a", "input": "I am Zqjane, +44 20 7946 0958", "output": "Hi", "grades": graded}
    about_her = {"id": "b", "input": "Who is next?", "output": "Zqjane is"}
    cli("import", write_lines("given/mon.jsonl", [her, about_her]), *first)
    cli("purge", "--filter", "zqjane", "--yes")
    again = [her | {"id": "zqjane-2", "output": "Bye", "tags": ["zqjane"]}, about_her]
    log = write_lines("given/tue.jsonl", [*again, about_her | {"id": "c", "output": "Bob is"}])
    assert "stored without their text: 2" in cli("import", log, *then).err
    assert "Nothing new" in cli("import", log, *then).out
    assert holders() == set() and [row["id"] for row in cli("export", "records").rows] == ["c"]
    assert cli("status", "--filter", "run:tue", "--json").json["grades"] == {"ok": {"j": {"fail": 1}}}


def test_a_run_leaves_out_a_purged_input(cli, store, holders):
    fill(store, [{"id": "a", "input": "I am Zqjane", "output": "Hi"}], rubric=None)
    cli("purge", "--filter", "id:a", "--yes")
    cli("delete", "--run", "run", "--yes")
    given("echo.py", "def echo(input):\n    return input\n")
    system = ["--rubric", given("r.yaml", "name: x"), "--target", given("t.yaml", "{name: t, python: echo.py:echo}")]
    inputs = write_lines("given/in.jsonl", [{"input": "I am Zqjane"}, {"input": "I am Bob"}])
    assert cli("run", "--run", "new", "--inputs", inputs, "--json", *system).json["calls"] == 1
    assert holders() == set()


def test_a_late_answer_on_a_purged_output_keeps_no_text(cli, store, holders):
    fill(store, [{"id": "a", "input": "I am Zqjane", "output": "Hi"}], rubric=None)
    key = question(store, "a").key
    cli("purge", "--filter", "zqjane", "--yes")
    with store.write() as db:
        votes.practise(db, key, "ann", "pass", "Zqjane again")
        calls.add(db, "judge", db.scalar(select(t.outputs.c.content)), 0, {"text": "Zqjane is kind"})
    assert holders() == set()


@pytest.mark.parametrize("words", [["purge", "--filter", "zqjane"], ["delete", "--run", "old"]])
def test_erasing_that_was_cut_short_says_so_until_it_is_finished(cli, store, holders, monkeypatch, words):
    fill(store, [refund(1, id="zqjane")], "old")
    fill(store, [refund(2)], "new")

    def cut(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(*((purge, "erase") if words[0] == "purge" else (Store, "compact")), cut)
        cli(*words, "--yes", code=130)
    said = f"A {words[0]} is incomplete"
    assert said in cli("status").out and "(unfinished" in cli("log").out
    gate = cli("gate", "--rubric", REFUND, "--run", "new", "--json", code=4)
    assert said in gate.out
    cli(*words, "--yes")
    with store.read() as db:
        assert not journal.unfinished(db)
    assert holders() == set() and "unfinished" not in cli("log").out


def test_a_deleted_family_keeps_its_split_but_not_its_name(cli, store, holders):
    fill(store, [refund(1, family="zqjane")])
    cli("split", "--holdout", 1, "--dev", 0)
    cli("delete", "--run", "run", "--yes")
    assert holders() == set()
    fill(store, [refund(2, family="zqjane")])
    assert cli("status", "--json").json["splits"] == {"holdout": 1}
