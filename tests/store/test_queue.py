from collections import Counter

from tests.support import edited_rubric, fill, queue_for, refund, work


def names(done):
    return [served.question.criterion.id for served in done]


def grades(done):
    return [served.question.grades[0].verdict if served.question.grades else None for served in done]


def test_strata_get_five_labels_each_and_then_go_by_the_root_of_their_size(store):
    verdicts = ["pass"] * 400 + ["fail"] * 100 + ["abstain"] * 25 + ["nonsense"] * 3 + [None] * 4
    fill(store, [refund(n, grade=verdict) for n, verdict in enumerate(verdicts)])
    served = grades(work(queue_for(store), most=74))
    assert served[:5] == ["fail", "abstain", "error", None, "pass"]
    assert Counter(served[:22]) == {"fail": 5, "abstain": 5, "pass": 5, "error": 3, None: 4}
    assert Counter(served) == {"pass": 39, "fail": 19, "abstain": 9, "error": 3, None: 4}


def test_the_order_is_the_same_with_a_restart_after_every_answer(store):
    fill(store, [refund(n, grade="fail" if n % 4 else "pass", amount=100 + (n % 7 == 0)) for n in range(60)])
    queue = queue_for(store)
    in_one_go = [served.question.key for served in work(queue, most=16)]
    while queue.undo():
        pass
    assert [work(queue_for(store), most=1)[0].question.key for _ in range(16)] == in_one_go


def test_a_second_graders_empty_groups_are_filled(store):
    records = [refund(n, grade="pass") for n in range(200)]
    for n, record in enumerate(records):
        record["grades"].append({"criterion": "supported", "grader": "other", "verdict": "fail" if n == 7 else "pass"})
    fill(store, records)
    assert "c7" in [served.case.record.id for served in work(queue_for(store), most=6)]


def test_each_kind_of_finding_comes_up_and_waits_after_three_confirmations(store):
    records = [refund(n, amount=101) for n in range(12)] + [refund(n, output="{") for n in range(30, 42)]
    fill(store, [*records, refund(60, allowed=False), *map(refund, range(70, 80))])
    asked = names(work(queue_for(store)))
    findings = [name.split(":")[1] for name in asked if name != "supported"]
    assert set(findings[:2]) == {"INVALID_AMOUNT", "UNAUTHORIZED_REFUND"} and findings[2] == "PARSE_ERROR"
    assert Counter(findings[:7]) == {"INVALID_AMOUNT": 3, "PARSE_ERROR": 3, "UNAUTHORIZED_REFUND": 1}
    assert "supported" not in asked[7 + 23 :]
    assert Counter(asked)["supported"] == 23 and len(findings) == 25


def test_a_kind_that_is_never_confirmed_does_not_hold_up_the_rest(store):
    fill(store, [*(refund(n, output="{") for n in range(14)), refund(99)])
    assert names(work(queue_for(store), lambda served: served.question.criterion.options[1])).index("supported") == 10


def test_a_fault_repeated_down_a_list_is_asked_about_once(store):
    fill(store, [refund(1, output={"action": "deny", "amountCents": 0, "evidenceIds": [1, 2, 3], "explanation": ""})])
    assert names(work(queue_for(store))) == ["finding:WRONG_TYPE:/evidenceIds/0"]


def test_a_cases_questions_are_answered_while_it_is_on_screen(store, tmp_path):
    rubric = edited_rubric(tmp_path, "criteria:\n", "criteria:\n  - {id: polite, question: Is it polite?}\n")
    fill(store, [refund(n, grade="pass" if n % 2 else "fail") for n in range(8)], rubric=rubric)
    done = work(queue_for(store))
    assert names(done) == ["polite", "supported"] * 8
    assert [served.case.id for served in done[::2]] == [served.case.id for served in done[1::2]]


def test_the_newest_run_comes_first_even_if_it_arrives_meanwhile(store):
    fill(store, map(refund, range(3)), "old")
    queue = queue_for(store)
    work(queue, most=1)
    fill(store, map(refund, range(10, 12)), "new")
    assert [served.case.run for served in work(queue)] == ["new", "new", "old", "old"]


def test_deferred_tasks_come_back_last_with_their_note(store):
    fill(store, map(refund, range(4)))
    queue = queue_for(store)
    first = queue.next()
    queue.answer(first, None, note="ask payments")
    assert queue.progress() == (0, 4)
    last = work(queue)[-1]
    assert (last.case.id, last.question.note_of("me")) == (first.case.id, "ask payments")


def test_a_restart_resumes_on_the_same_case(store):
    fill(store, map(refund, range(20)))
    queue = queue_for(store, chosen="ticket13x")
    queue.next()
    queue.close()
    assert queue_for(store).next().case.record.id == "c13"


def test_labelled_tasks_are_served_only_under_a_filter_about_their_votes(store):
    fill(store, [refund(1, grade="pass", votes={"a": "fail"}), refund(2, grade="pass", votes={"a": "pass"})])
    assert queue_for(store).next() is None
    assert [served.case.record.id for served in work(queue_for(store, chosen="is:disagree"))] == ["c1"]


def test_a_filter_that_names_a_finding_asks_about_it_even_after_three_confirmations(store):
    fill(store, [*(refund(n, amount=101) for n in range(8)), refund(9, amount=101, allowed=False)])
    too_much, unauthorized = "finding:INVALID_AMOUNT:", "finding:UNAUTHORIZED_REFUND:"
    asked = names(work(queue_for(store, chosen="code:INVALID_AMOUNT -id:c9"), most=10))
    assert asked == [too_much, "supported"] * 5
    assert Counter(names(work(queue_for(store, chosen="code:INVALID_AMOUNT is:undecided")))) == {too_much: 4}
    assert names(work(queue_for(store, chosen="severity:critical is:undecided"))) == [unauthorized]
