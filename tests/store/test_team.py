import pytest

from evaldocket.store import votes
from evaldocket.store.queries.selection import select_from
from evaldocket.store.queue import holds
from evaldocket.store.queue.disputes import Disputes
from evaldocket.store.queue.orders import Practice
from tests.support import cast, edited_rubric, fill, pandalm_records, question, queue_for, refund, rule, staffed, work

SPLIT = {"a": "pass", "b": "fail"}


def disputes(store, who="lead", **options):
    with store.read() as db:
        return Disputes(select_from(store, ""), who, **options).count(db)


def standing(store, name, run="run"):
    found = question(store, name, run)
    return found.label, found.basis, found.disputed


def test_each_question_gets_the_votes_it_needs_and_a_share_gets_one_more(store, tmp_path):
    store.set("salt", "fixed")
    fill(store, map(refund, range(30)), rubric=staffed(tmp_path, "votes_needed: 2\noverlap: 0.3"))
    done = {who: [served.case.id for served in work(queue_for(store, who))] for who in "abcd"}
    assert [len(set(ids)) for ids in done.values()] == [len(ids) for ids in done.values()]
    assert len(done["a"]) == len(done["b"]) == 30 and 3 < len(done["c"]) < 17 and not done["d"]


def test_a_criterion_may_need_more_votes_than_the_rubric(store, tmp_path):
    fill(
        store,
        [refund(1, amount=101)],
        rubric=edited_rubric(tmp_path, "    options:", "    votes_needed: 2\n    options:"),
    )
    assert len(work(queue_for(store, "a"))) == 2
    assert [served.question.criterion.id for served in work(queue_for(store, "b"))] == ["supported"]


def test_a_lease_expires_and_the_late_vote_is_kept(store, monkeypatch):
    fill(store, [refund(1)])
    slow = queue_for(store, "slow")
    served = slow.next()
    assert queue_for(store, "other").next() is None
    monkeypatch.setattr(holds, "SECONDS", -1)
    slow.hold()
    assert len(work(queue_for(store, "other"))) == 1
    slow.answer(served, "fail")
    assert standing(store, "c1") == (None, None, True)


def test_a_ruling_is_the_label_until_undone_and_a_later_vote_against_it_reopens(store):
    fill(store, [refund(1, votes=SPLIT)])
    rule(store, "c1", "pass")
    assert standing(store, "c1") == ("pass", "ruling", False)
    cast(store, "c1", "c", "pass")
    assert disputes(store) == 0
    cast(store, "c1", "d", "fail")
    assert standing(store, "c1") == ("pass", "ruling", True) and disputes(store) == 1
    rule(store, "c1", None)
    assert standing(store, "c1") == (None, "unclear", False)
    for expected in (("pass", "ruling", True), (None, None, True)):
        with store.write() as db:
            votes.unrule(db, "lead")
        assert standing(store, "c1") == expected


def test_a_dispute_that_still_needs_my_vote_is_hidden_from_me(store, tmp_path):
    fill(store, [refund(1, votes=SPLIT)], rubric=staffed(tmp_path, "votes_needed: 3"))
    assert (disputes(store, "c"), disputes(store, "a")) == (0, 1)


def test_labels_against_the_grader_are_disputes_on_request(store):
    fill(store, [refund(n, grade=grade, votes={"a": "pass"}) for n, grade in enumerate(["pass", "fail", "abstain"])])
    assert (disputes(store), disputes(store, against_grader=True)) == (0, 1)


@pytest.mark.parametrize("database", ["sqlite"])
def test_pandalms_split_items_are_disputes(store, shared):
    fill(store, pandalm_records(shared("data/pandalm")), rubric=None)
    assert disputes(store) == 120


def test_votes_set_aside_stop_counting_and_come_back(store, cli):
    fill(store, [refund(1, votes=SPLIT), refund(2, votes={"b": "fail"})])
    before = cli("export", "votes").out
    team = cli("reviewers", "--set-aside", "b", "--reason", "guessing", "--json").json["reviewers"]
    assert [(each["name"], each["votes"], each["aside"]) for each in team] == [("a", 1, False), ("b", 2, True)]
    assert standing(store, "c1") == ("pass", "single", False) and queue_for(store).next().case.record.id == "c2"
    assert cli("status", "--json").json["votes"] == len(cli("export", "votes").rows) == 1
    cli("reviewers", "--restore", "b")
    assert cli("export", "votes").out == before and standing(store, "c1") == (None, None, True)
    assert [entry["act"] for entry in cli("log", "--json").json["log"]] == ["set aside", "restore votes"]
    assert "Nobody named" in cli("reviewers", "--set-aside", "x", code=2).err


def test_practice_serves_ruled_cases_once_and_counts_for_nothing(store, cli):
    fill(store, [refund(1, votes=SPLIT), refund(2, votes=SPLIT), refund(3, votes={"a": "pass", "b": "pass"})])
    rule(store, "c1", "pass")
    rule(store, "c2", "fail")
    practice = Practice(store, "new")
    assert len(work(practice)) == 2 and practice.progress() == (2, 2) and disputes(store) == 0
    team = {each["name"]: each for each in cli("reviewers", "--json").json["reviewers"]}
    assert (team["new"]["votes"], team["new"]["with_practice"]["value"]) == (0, 0.5)
    assert (team["a"]["with_others"]["value"], team["a"]["with_rulings"]["n"]) == (1 / 3, 2)
    assert "2 on a ruling, 0 on a split vote, 0 on a single vote" in cli("agreement").out


def test_an_identical_output_inherits_its_label_and_follows_it(store):
    fill(store, [refund(1, votes={"a": "pass"}), refund(2, votes={"a": "pass"}), refund(3)])
    fill(store, [refund(1), refund(2, amount=50), refund(3)], "night")
    assert standing(store, "c1", "night") == ("pass", "inherited", False)
    assert {served.case.record.id for served in work(queue_for(store, chosen="run:night"))} == {"c2", "c3"}
    rule(store, "c1", "fail")
    assert standing(store, "c1", "night") == ("fail", "inherited", False)
    rule(store, "c1", None)
    assert queue_for(store).next().case.record.id == "c1"


def test_inherited_labels_do_not_speak_for_what_changed(store, cli):
    fill(store, [refund(n, votes={"a": "pass"}) for n in range(40)])
    fill(store, map(refund, range(80)), "night")
    assert cli("agreement", "--json").json["graders"][0]["estimated"]["pass_rate"]["value"] is None
    work(queue_for(store), lambda served: "fail", most=5)
    assert cli("agreement", "--json").json["graders"][0]["estimated"]["pass_rate"]["value"] == 0.5


def test_a_first_rubric_adopts_what_was_labelled_without_one(store, cli, tmp_path):
    fill(store, [refund(1), refund(2)], rubric=None)
    cast(store, "c1", "a", "fail", "invents a policy")
    rule(store, "c2", "pass")
    assert "adopts: [acceptable@log]" in cli("recheck", "--rubric", staffed(tmp_path, "")).err
    assert standing(store, "c1") == (None, None, False)
    for _ in range(2):
        cli(
            "recheck", "--rubric", edited_rubric(tmp_path, "    options:", "    adopts: [acceptable@log]\n    options:")
        )
    assert [standing(store, name)[:2] for name in ("c1", "c2")] == [("fail", "single"), ("pass", "ruling")]
    assert [(row["criterion"], row["note"]) for row in cli("export", "votes").rows] == [
        ("supported", "invents a policy")
    ]
    assert queue_for(store).next() is None


def test_renaming_an_option_loses_no_vote_and_no_grade(store, cli, tmp_path):
    fill(store, [refund(1, grade="fail", votes={"a": "fail"})])

    def renamed(adopts):
        return edited_rubric(tmp_path, "options: [pass, fail]", f"options: [pass, unbacked]\n    adopts: {adopts}")

    assert 'votes for "fail"' in cli("recheck", "--rubric", renamed("supported"), code=2).err
    assert standing(store, "c1")[0] == "fail"
    cli("recheck", "--rubric", renamed("{supported: {fail: unbacked}}"))
    now = question(store, "c1")
    assert (now.label, now.grades[0].verdict) == ("unbacked", "unbacked")
    fill(store, [refund(2, grade="fail")], "night", tmp_path / "edited.yaml")
    assert question(store, "c2", "night").grades[0].verdict == "unbacked"
    assert [row["version"] for row in cli("agreement", "--json").json["graders"]] == [now.criterion.version]


def test_a_closed_run_leaves_the_queue_at_once_and_can_be_reopened(store, cli):
    fill(store, [refund(1), refund(2, votes=SPLIT)])
    queue = queue_for(store)
    assert queue.next()
    cli("close", "--run", "run")
    assert queue.next() is None and disputes(store) == 0
    cli("close", "--run", "run", "--reopen")
    assert queue.next()
