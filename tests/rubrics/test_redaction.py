import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.rubrics.redaction import Redactor

ALL = Redactor(["email,phone,card", "IBAN", "ip", "secret", r"re:CUST-\d{3,}"], "one store")
# Test numbers and reserved addresses.
FOUND = {
    "Write to jane.o'neil+x@mail.example.co.uk.": "Write to [email].",
    "请联系zoë@example.com谢谢": "请联系[email]谢谢",
    "?to=jane%40example.com&n=1": "?to=[email]&n=1",
    "(415) 555-0132 or 555.123.4567 or 4155550132": "[phone] or [phone] or [phone]",
    "+44 20 7946 0958, 030 23125 123; +91-98765-43210": "[phone], [phone]; [phone]",
    "カード5555\u30005555\u30005555\u30004444です": "カード[card]です",
    "５５５５－５５５５－５５５５－４４４４です": "[card]です",
    "電話は０９０－８７６５－４３２１か090ー8765ー4321、hanako＠example.jp": "電話は[phone]か[phone]、[email]",
    "电话+8613800138000。": "电话[phone]。",
    "4111 1111 1111 1111 12 27 and 3782-822463-10005": "[card] 12 27 and [card]",
    "DE89 3704 0044 0532 0130 00 is mine, gb82west12345698765432": "[iban] is mine, [iban]",
    "from 192.0.2.7:443 and 2001:db8::1.": "from [ip]:443 and [ip].",
    "key sk-proj-abcdefghijklmnop1234, password: hunter22": "key [secret], password: [secret]",
    "postgresql://ana:s3cret@db.example.com/x": "postgresql://ana:[secret]@db.example.com/x",
    "Bearer abcdef0123456789abcdef": "Bearer [secret]",
    "CUST-0042": "[text]",
    r'{"to": "Hi\njane\u0040example.com", "card": 4111111111111111, "say": "no, 4111111111111111, ok"}': (
        r'{"to": "Hi\n[email]", "card": "[card]", "say": "no, [card], ok"}'
    ),
    r"CORP\tom@example.com\n415-555-0132": r"CORP\[email]\n[phone]",
}
KEPT = [
    "order 1234567890123456 on 2026-12-27 10:30:00, or 01.02.2026 1030, at 1766830000 and 1766830000123",
    "0.4111111111111111, 0.3333333333, 0.011436939239501953",
    "1,234,567.89 and 10 000 000, version 1.2.3.4.5, x[1::2], std::vector",
    "123e4567-e89b-12d3-a456-426614174000 and 4111 1111 1111 1112 and react@18.2.0, ISBN 978-3-16-148410-0",
    "Reset your password: it is easy. [email-bcdfghjklm]",
]


def kinds_only(text):
    return re.sub(r"\[(\w+)-[a-z]{10}\]", r"[\1]", text)


def test_each_kind_is_found_and_lookalikes_are_kept():
    assert {text: kinds_only(ALL.text(text)) for text in FOUND} == FOUND
    assert list(map(ALL.text, KEPT)) == KEPT


def test_a_value_has_one_placeholder_in_a_store_and_another_elsewhere():
    for one, same, other in [
        ("Jane@Example.com", "jane@example.com", "joan@example.com"),
        ("+1 415 555 0132", "(415) 555-0132", "(415) 555-0133"),
        ("4111-1111-1111-1111", "4111111111111111", "5555555555554444"),
    ]:
        assert ALL.text(one) == ALL.text(same) != ALL.text(other)
        assert Redactor(["email,phone,card"], "another store").text(one) not in (one, ALL.text(one))
    british = Redactor(["phone:gb"], "")
    assert british.text("02079460958") == british.text("+44 20 7946 0958")


@given(
    st.lists(st.sampled_from(["zoë@example.com", "+44 20 7946 0958", "192.0.2.7", "x"]), min_size=1, max_size=4),
    st.sampled_from(["\n", '"', " / ", "\t", "、"]),
)
def test_a_response_that_is_json_stays_json_and_reads_as_its_value_does(values, between):
    value = {"said": between.join(values), "api_key": "k"}
    clean = ALL.record(Record(value, json.dumps(value), gold=json.dumps({"arguments": json.dumps(value)})))[0]
    assert clean.input == json.loads(clean.output) == json.loads(json.loads(clean.gold)["arguments"])
    assert not re.search(r"[@\d]", clean.input["said"]) and ALL.record(clean)[0] == clean


def test_a_message_keeps_no_piece_of_a_value_that_it_cut_short():
    _, replaced = ALL.record(Record("jane.doe@example.com", "4111 1111 1111 1111"))
    said = ALL.message('"Dear jan…" is not "…ample.com, 4111 111"', replaced)
    assert kinds_only(said) == '"Dear [email]…" is not "…[email], [card]"'


@pytest.mark.parametrize(
    ("wanted", "advice"), [("emial", '"email"'), ("re:(", "Fix"), ("re:a*", "empty"), ("phone:XX", "GB")]
)
def test_a_mistaken_kind_is_refused(wanted, advice):
    with pytest.raises(DocketError, match=advice):
        Redactor([wanted], "")
