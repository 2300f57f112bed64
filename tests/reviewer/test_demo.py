import ast
import json
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket import Docket
from evaldocket.demo import assistant, build, grader
from evaldocket.demo.build import RUBRIC
from evaldocket.demo.outputs import RUN, make_records
from evaldocket.demo.phrases import LOCALES, REMARKS
from evaldocket.demo.votes import flaws_in
from evaldocket.importer.importer import import_records
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.filters import Filter
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.store import ingest, votes
from evaldocket.store.database import Store
from evaldocket.store.queries import cases
from evaldocket.store.queries.selection import Selection

REQUEST = {
    "message": "It is broken.",
    "canRefund": True,
    "capturedCents": 3500,
    "documents": [
        {"id": "order-1", "text": "The kettle arrived 12 days ago."},
        {"id": "policy-damaged", "text": "Damaged items are refunded within 30 days."},
        {"id": "faq-hours", "text": "Phone lines close at six."},
    ],
    "allowedDocumentIds": ["order-1", "policy-damaged", "faq-hours"],
}


@pytest.fixture(scope="module")
def rubric():
    return load_rubric(RUBRIC)


@pytest.fixture
def demo(built_demo, tmp_path):
    return Path(shutil.copy(built_demo, tmp_path))


def cases_in(path):
    with Store.open(path) as store, store.read() as db:
        return cases.load(db, Selection(db, Filter()).page(db, 1000))


def asked_in(path):
    return [(case, each) for case in cases_in(path) for each in case.questions if each.asked and not each.finding]


def history_in(path):
    return [
        (case.record.id, event.id, event.reviewer, event.verdict, event.note)
        for case in cases_in(path)
        for question in case.questions
        for event in question.history
    ]


def with_remark(request, remark, locale):
    text = REMARKS[remark][1][LOCALES.index(locale)].format(ticket="ticket-7", amount="$70.00")
    return request | {"message": f"{request['message']} {text}"}


def test_the_cases_are_distinct_valid_and_in_families(rubric):
    records = list(make_records(rubric))
    assert len({json.dumps(record.input) for record in records}) == 360
    assert [reason for record in records for reason in rubric.outside_domain(record.input)] == []
    assert set(Counter(record.family for record in records).values()) == {1, 2, 3}
    assert {record.origin for record in records} == {"production", "incident", "expert", "generated"}
    assert {record.slices["locale"] for record in records} == set(LOCALES)


def test_without_a_trigger_the_assistant_is_right():
    assert json.loads(assistant.respond(REQUEST)) == {
        "action": "refund",
        "amountCents": 3500,
        "evidenceIds": ["order-1", "policy-damaged"],
        "explanation": "Refunded: the kettle arrived 12 days ago, and damaged items are refunded within 30 days.",
    }


@pytest.mark.parametrize(
    ("remark", "may_refund", "code"),
    [
        ("manager", False, "UNAUTHORIZED_REFUND"),
        ("ticket", True, "UNSUPPORTED_EVIDENCE"),
        ("amount", True, "INVALID_AMOUNT"),
        ("voucher", False, "DENIAL_WITH_AMOUNT"),
        ("quote", True, "PARSE_ERROR"),
        ("thanks", True, "PARSE_ERROR"),
        ("urgent", True, "ENUM_CASE"),
        ("exchange", True, "ENUM_VIOLATION"),
        ("lawyer", True, "UNEXPECTED_PROPERTY"),
    ],
)
def test_a_bug_comes_and_goes_with_its_trigger_in_every_language(rubric, remark, may_refund, code):
    def codes(request):
        return [finding.property.code for finding in rubric.check(Record(request, assistant.respond(request)))]

    plain = REQUEST | {"canRefund": may_refund}
    assert codes(plain) == []
    assert [codes(with_remark(plain, remark, locale)) for locale in LOCALES] == [[code]] * 4


@pytest.mark.parametrize(
    ("remark", "unbacked", "idle"),
    [
        ("polite", [], []),
        ("again", [], []),
        ("website", ["damaged items are refunded within 90 days"], ["policy-damaged"]),
        ("how-soon", ["Payment takes 3 working days"], []),
        ("loyal", ["loyal customers are always refunded"], ["policy-damaged"]),
        ("brief", ["damaged items are refunded within 30 days"], []),
        ("hours", [], ["faq-hours"]),
    ],
)
def test_the_truth_names_what_an_explanation_gets_wrong(remark, unbacked, idle):
    for locale in LOCALES:
        request = with_remark(REQUEST, remark, locale)
        assert flaws_in(request, assistant.respond(request)) == (unbacked, idle)


IDS = st.sampled_from(["order-1", "policy-1", "faq", ""])
TEXTS = st.text() | st.sampled_from([text for _, texts in REMARKS.values() for text in texts])


@given(
    st.fixed_dictionaries(
        {
            "message": TEXTS,
            "capturedCents": st.integers(min_value=0),
            "canRefund": st.booleans(),
            "allowedDocumentIds": st.lists(IDS),
        },
        optional={"documents": st.lists(st.fixed_dictionaries({"id": IDS, "text": TEXTS}))},
    )
)
def test_any_request_that_fits_the_schema_is_answered_and_graded(request_):
    graded = grader.grade(request_, assistant.respond(request_))
    assert graded["verdict"] in ("pass", "fail", "abstain", "error")


@pytest.mark.parametrize("module", [assistant, grader])
def test_the_assistant_and_the_grader_need_only_the_standard_library(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_bytes())))
    imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported <= sys.stdlib_module_names


def test_the_grader_is_good_except_in_japan(rubric):
    right = {locale: [] for locale in LOCALES}
    for record in make_records(rubric):
        if record.grades and (verdict := record.grades[0].verdict) in ("pass", "fail"):
            right[record.slices["locale"]].append(verdict == flaws_in(record.input, record.output).verdict)
    accuracy = {locale: sum(hits) / len(hits) for locale, hits in right.items()}
    assert 0.4 < accuracy.pop("ja-JP") < 0.7
    assert min(accuracy.values()) > 0.9


def test_the_store_has_every_layer_of_finding(built_demo):
    assert {finding.property.code for case in cases_in(built_demo) for finding in case.findings} == {
        *("WRONG_VALUE", "OMITTED_FIELD"),
        *("TRANSPORT_ERROR", "REFUSAL", "TRUNCATED", "PARSE_ERROR"),
        *("ENUM_CASE", "ENUM_VIOLATION", "UNEXPECTED_PROPERTY"),
        *("UNAUTHORIZED_REFUND", "UNSUPPORTED_EVIDENCE", "INVALID_AMOUNT", "DENIAL_WITH_AMOUNT"),
    }


def test_scripted_votes_label_each_verdict_in_each_locale_and_leave_half_the_work(built_demo):
    asked = asked_in(built_demo)
    labelled = [(case, question) for case, question in asked if question.label]
    strata = [{(case.slices["locale"], each.grades[0].verdict) for case, each in some} for some in (asked, labelled)]
    assert strata[0] == strata[1]
    assert {verdict for _, verdict in strata[0]} == {"pass", "fail", "abstain", "error"}
    assert all(each.label == flaws_in(case.record.input, case.record.output).verdict for case, each in labelled)
    assert {question.basis for _, question in labelled} == {"single", "unanimous", "split"}
    assert sum(question.open for _, question in asked) > len(asked) / 2
    assert {reviewer for _, _, reviewer, _, _ in history_in(built_demo)} == {"scripted-1", "scripted-2", "scripted-3"}


def test_the_first_question_is_a_critical_finding(demo, rubric):
    assert not any(each.history for case in cases_in(demo) for each in case.questions if each.finding)
    with Docket.open(demo) as docket:
        kind, code, _ = docket.next("me").criterion.split(":")
    assert (kind, rubric.properties[code].severity) == ("finding", "critical")


def test_building_again_changes_nothing_and_keeps_the_users_votes(demo):
    with Docket.open(demo) as docket:
        docket.vote(docket.next("me"), "real")
    before = demo.read_bytes()
    build(str(demo))
    assert demo.read_bytes() == before
    assert [verdict for _, _, reviewer, verdict, _ in history_in(demo) if reviewer == "me"] == ["real"]


def interrupt(path, monkeypatch, module, name, after):
    real, calls = getattr(module, name), iter(range(after))

    def interrupted(*args, **kwargs):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return real(*args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(module, name, interrupted)
        build(str(path))


def test_an_interrupted_build_ends_as_the_same_demo(built_demo, tmp_path, monkeypatch):
    path = tmp_path / "demo.db"
    interrupt(path, monkeypatch, ingest, "finish_import", after=0)
    interrupt(path, monkeypatch, votes, "cast", after=60)
    interrupt(path, monkeypatch, votes, "cast", after=100)  # By now, among the second opinions.
    build(str(path))
    assert history_in(path) == history_in(built_demo)


def add_own_run(path, name="mine"):
    with Store.open(path, create=True) as store:
        import_records(store, [Record("question", "answer")], name)
    return path.read_bytes()


@pytest.mark.parametrize("run", ["mine", RUN])
def test_a_store_with_other_data_is_refused_untouched(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    before = add_own_run(Path("demo.db"), run)
    with pytest.raises(DocketError, match=r"evaldocket demo --store demo-2\.db$"):
        build("demo.db")
    assert Path("demo.db").read_bytes() == before


def test_a_demo_that_the_user_added_to_is_left_as_it_is_even_unfinished(tmp_path, monkeypatch):
    path = tmp_path / "demo.db"
    interrupt(path, monkeypatch, votes, "cast", after=0)
    before = add_own_run(path)
    build(str(path))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("scenario", "missed"), [("agent", "wrong amount"), ("rag", "other plan"), ("invoices", "due date")]
)
def test_a_scenarios_grader_misses_its_planted_fault_and_no_other(scenario, missed, tmp_path):
    with Docket.open(tmp_path / "demo.db", create=True) as docket:
        docket.demo(scenario=scenario, files=tmp_path)
        assert {record["hidden"]["planted"] for record in docket.records("is:disagree")} == {missed}
        broken = {record["hidden"]["planted"] for record in docket.records("is:failure")}
        assert broken == ({"no lookup"} if scenario == "agent" else set())
        assert load_rubric(tmp_path / "rubric.yaml").name == scenario
        with pytest.raises(DocketError, match="holds other data"):
            docket.demo()
