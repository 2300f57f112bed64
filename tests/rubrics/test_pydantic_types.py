"""A Pydantic contract refuses what the model refuses, accepts the model's own instances, and coerces nothing."""

import json
import runpy
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from evaldocket.rubrics.record import Record
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.rubrics.workers.function_worker import as_text
from evaldocket.runner.targets.loader import models_in

MODELS = """
import collections, datetime as dt, decimal, enum, fractions, ipaddress, pathlib, uuid
from typing import Annotated, Literal
import pydantic as p
from pydantic.alias_generators import to_camel

class Colour(enum.Enum):
    RED = "red"

class Named(p.BaseModel):
    model_config = p.ConfigDict(alias_generator=to_camel, extra="forbid")
    unit_price: int = 1
    a: int = p.Field(2, validation_alias="in", serialization_alias="out")
    b: int = p.Field(3, validation_alias=p.AliasChoices(p.AliasPath("x", 0), "first", "second"))
    when: dt.datetime | None = None
    @p.computed_field
    def doubled(self) -> int:
        return 2 * self.a

@p.dataclasses.dataclass
class Point:
    x: int = p.Field(alias="X")

TYPES = [
    int, float, bool, str, bytes, Colour, Literal[1, "a"], p.StrictInt, p.PositiveInt, p.FiniteFloat, p.ByteSize,
    decimal.Decimal, p.condecimal(gt=0, le=100), p.condecimal(max_digits=3, decimal_places=1), fractions.Fraction,
    dt.date, dt.time, dt.datetime, dt.timedelta, p.PastDate, p.FutureDate, p.condate(gt=dt.date(2020, 1, 1)),
    p.PastDatetime, p.AwareDatetime, p.NaiveDatetime, uuid.UUID, p.UUID4, p.AnyUrl, p.HttpUrl, p.PostgresDsn,
    p.IPvAnyAddress, ipaddress.IPv4Network, pathlib.Path, p.SecretStr, p.Base64Str, p.Json[list[int]],
    p.constr(strip_whitespace=True, min_length=2), p.constr(pattern="^[a-z]+$"), set[int], tuple[int, dt.date],
    collections.deque[int], dict[int, str], dict[dt.date, int], p.conlist(p.PastDate, max_length=2),
    dt.datetime | int, Named, list[Named], dict[str, Named], p.RootModel[list[Named]], Point, Named | Point,
]
HOLDERS = {f"f{n}": (p.create_model(f"F{n}", v=(kind, ...)) | None, None) for n, kind in enumerate(TYPES)}
Model = p.create_model("Model", **HOLDERS)
"""
TEXTS = [
    *("", " a ", "abc", "red", "5", "-5000", "12.50", "1E+3", "1/3", "1KB", "true", "[1]", "aGk=", "/tmp/a"),
    *("2001-02-03", "2999-01-01", "0000-01-01", "04:05:06", "04:05:06.5Z", "P1DT0.5S", "-P3D", "1700000000"),
    *("2001-02-03T04:05:06", "2999-02-03T04:05:06+02:00", "2016-12-31T23:59:60Z", "10.0.0.1", "10.0.0.0/8"),
    *("https://a.example/ü?q=[1]", "https://a.example/", "javascript:alert(1)", "postgres://u@h/db", "http://"),
    *("9b2c7c52-3d0e-4c59-8d6f-1f0d2f6f3a11", "9b2c7c523d0e1c598d6f1f0d2f6f3a11"),
]
NAMED = [{}, {"unitPrice": 5, "in": 6, "second": 7, "when": "2001-02-03T04:05:06"}, {"X": 1}, {"unit_price": 1}]
VALUES = [
    *(None, True, 0, 1, -1, 5.0, 0.05, 1e20, 10**30, [], [1, 1], [1, "2001-02-03"], ["2999-01-01"], {"1": "a"}),
    *({"x": "a"}, {"2001-02-03": 1}, *TEXTS, *NAMED, *([each] for each in NAMED), {"k": NAMED[1]}),
]
ANY_JSON = st.recursive(
    st.sampled_from(VALUES) | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["1", "X", "in"]), inner, max_size=2),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def holds(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("types")).joinpath("m.py").write_text(MODELS)
    (folder / "r.yaml").write_text("{name: r, output_schema: 'm.py:Model'}")
    rubric, module = load_rubric(folder / "r.yaml"), runpy.run_path(str(folder / "m.py"))

    def codes(text):
        return [each.property.code for each in rubric.check(Record(None, text)) if each.property.layer != "extra"]

    def holds(number, value):
        """Whether the contract took the value."""
        text, instance = json.dumps({(name := f"f{number % len(module['TYPES'])}"): {"v": value}}), None
        with suppress(ValidationError, TypeError, ArithmeticError):
            instance = module["Model"].model_validate_json(text)
        found = codes(text)
        assert instance or found, f"the model refuses {text}"
        if instance:
            own = json.dumps({name: json.loads(as_text(instance, models_in(rubric.output_schema)))[name]})
            with suppress(ValidationError):  # Some of Pydantic's types cannot read what they write.
                module["Model"].model_validate_json(own)
                assert not codes(own), f"{own} is the model's own"
            assert not isinstance(getattr(instance, name).v, module["Named"]) or not codes(own)
        return not found

    holds.types = module["TYPES"]
    return holds


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
def test_every_type_against_every_awkward_value(holds):
    for number, kind in enumerate(holds.types):
        assert any([holds(number, value) for value in VALUES]), f"nothing fits {kind}"  # noqa: C419


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@settings(max_examples=200)
@given(st.integers(0, 100), ANY_JSON)
def test_any_type_against_any_value(holds, number, value):
    holds(number, value)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")
@pytest.mark.parametrize(
    ("number", "value"),
    [
        (0, "5"),
        (0, True),
        (1, "5"),
        (2, "true"),
        (2, 1),
        (15, "2001-02-03T00:00:00"),
        (17, 1700000000),
        (17, "1700000000"),
    ],
)
def test_nothing_is_coerced(holds, number, value):
    assert not holds(number, value)


MONEY = """
from decimal import Decimal
from pydantic import BaseModel
class Line(BaseModel):
    price: Decimal | None
    sku: str
class Order(BaseModel):
    lines: list[Line]
"""


@pytest.mark.parametrize(
    ("output", "gold", "right"),
    [
        ({"price": "12.50"}, {"price": 12.5}, True),
        ({"price": 12.5}, {"price": "12.500"}, True),
        ({"price": "12.51"}, {"price": "12.5"}, False),
        ({"sku": "007"}, {"sku": "7"}, False),
    ],
)
def test_a_decimal_is_compared_as_a_number_and_other_text_as_text(load, output, gold, right):
    rubric = load(files={"m.py": MONEY}, output_schema="m.py:Order")
    record = Record(None, {"lines": [{"price": None, "sku": ""} | output]}, gold={"lines": [gold]})
    assert [each.property.code for each in rubric.check(record)] == ["WRONG_VALUE"] * (not right)


def test_only_what_a_schema_cannot_show_moves_a_models_digest(load):
    def digest(kind):
        source = f"import datetime, pydantic\nclass M(pydantic.BaseModel):\n    on: {kind}\n    n: pydantic.PositiveInt"
        rubric = load(files={"m.py": source}, output_schema="m.py:M")
        return rubric.description().get("validator_digests"), rubric.checks_digest

    plain, past, future = map(digest, ("datetime.date", "pydantic.PastDate", "pydantic.FutureDate"))
    assert plain[0] is None and len({plain[1], past[1], future[1]}) == 3


@pytest.mark.parametrize(
    ("gold", "output", "message"),
    [
        ({"Zu\u0308rich": "Zu\u0308rich"}, {"Z\u00fcrich": "Z\u00fcrich"}, None),
        ({"a": "ABC"}, {"a": "AB\u200bC"}, "AB\\u200bC"),
        ({"a": "1 kg"}, {"a": "1\u00a0kg"}, "1\\xa0kg"),
        ({"a": "cat"}, {"a": "c\u0430t"}, "CYRILLIC SMALL LETTER A"),
        ({"a": "x" * 500 + "1"}, {"a": "x" * 500 + "2"}, "xx2"),
    ],
)
def test_a_text_equals_its_other_unicode_form_and_a_difference_shows(load, gold, output, message):
    findings = load(output_schema={}).check(Record(None, output, gold=gold))
    assert [message in each.message for each in findings] == [True] * bool(message)
