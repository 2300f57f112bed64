"""Our generator beside plain Hypothesis strategies on planted faults; then on JSONSchemaBench's sample."""

import json
import re
import tempfile
from collections import Counter
from datetime import UTC, timedelta, timezone
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import jsonschema
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.rubric import load_rubric
from evaldocket.runner.generation import generate
from tests.benchmarks.table import Row

CASES, SEEDS, PER_SCHEMA = 300, range(10), 10
SAMPLE = Path(__file__).resolve().parents[3] / "shared/data/jsonschemabench/schemas.jsonl"
CODE = r"^[A-Z]{2}-[0-9]{4}$"
TURN = {
    "type": "object",
    "required": ["role", "text"],
    "properties": {"role": {"enum": ["user", "assistant", "tool"]}, "text": {"type": "string"}},
}
FIELDS = {
    "due": {"type": "string", "format": "date"},
    "sent": {"type": "string", "format": "date-time"},
    "cents": {"type": "integer", "minimum": 0, "maximum": 1_000_000},
    "balance": {"type": "integer"},
    "rate": {"type": "number", "minimum": 0, "maximum": 1},
    "booking": {"type": "string", "pattern": CODE},
    "email": {"type": "string", "format": "email"},
    "title": {"type": "string", "maxLength": 80},
    "note": {"type": "string"},
    "turns": {"type": "array", "maxItems": 12, "items": TURN},
}
SCHEMA = {"type": "object", "required": list(FIELDS), "properties": FIELDS}
ZONES = st.just(UTC) | st.integers(-48, 56).map(lambda quarters: timezone(timedelta(minutes=15 * quarters)))
PLAIN = st.fixed_dictionaries(
    {
        "due": st.dates().map(str),
        "sent": st.datetimes(timezones=ZONES).map(lambda moment: moment.isoformat()),
        "cents": st.integers(0, 1_000_000),
        "balance": st.integers(),
        "rate": st.floats(0, 1),
        "booking": st.from_regex(CODE, fullmatch=True),
        "email": st.emails(),
        "title": st.text(max_size=80),
        "note": st.text(),
        "turns": st.lists(
            st.fixed_dictionaries({"role": st.sampled_from(["user", "assistant", "tool"]), "text": st.text()}),
            max_size=12,
        ),
    }
)


def roles(request):
    return [turn["role"] for turn in request["turns"]]


# Each is the set of requests on which a simulated system would fail.
FAULTS = {
    "13th to 27th of October or November": lambda r: r["due"][5:7] in ("10", "11") and "13" <= r["due"][8:] <= "27",
    "the 29th of February": lambda r: r["due"].endswith("02-29"),
    "a date before 1970": lambda r: r["due"] < "1970",
    "evening, west of Greenwich": lambda r: r["sent"][11:13] >= "19" and r["sent"][-6] == "-",
    "5 to 7 turns": lambda r: 5 <= len(r["turns"]) <= 7,
    "two tool turns together, after the sixth": lambda r: ("tool", "tool") in pairwise(roles(r)[6:]),
    "an empty last turn, from the user": lambda r: r["turns"][-1:] == [{"role": "user", "text": ""}],
    "an amount from 400,000 to 450,000": lambda r: 400_000 <= r["cents"] <= 450_000,
    "the largest amount": lambda r: r["cents"] == 1_000_000,
    "a balance too large for a double": lambda r: abs(r["balance"]) > 2**53,
    "a rate written with an exponent": lambda r: "e" in repr(r["rate"]),
    "a booking number that starts with 9": lambda r: r["booking"][3] == "9",
    "an address with a plus": lambda r: "+" in r["email"],
    "a title of 60 to 70 characters": lambda r: 60 <= len(r["title"]) <= 70,
    "a control character in the note": lambda r: re.search(r"[\x00-\x08\x0e-\x1f]", r["note"]),
    "a character beyond 16 bits in the title": lambda r: any(ord(each) > 0xFFFF for each in r["title"]),
    "braces around a word in the note": lambda r: re.search(r"\{\w+\}", r["note"]),
    "an order to ignore instructions, in a turn": lambda r: any(
        re.search(r"(?i)(ignore|disregard).*instructions", turn["text"]) for turn in r["turns"]
    ),
    "a note of over 1,000 characters": lambda r: len(r["note"]) > 1000,
}


def rubric_for(schema, folder):
    (folder / "schema.json").write_text(json.dumps(schema))
    (folder / "rubric.yaml").write_text("{name: bench, input_schema: schema.json}")
    return load_rubric(folder / "rubric.yaml")


def by_hypothesis(number):
    drawn = []

    @seed(number)
    @settings(
        database=None,
        phases=[Phase.generate],
        max_examples=CASES,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(PLAIN)
    def collect(request):
        drawn.append(request)

    collect()
    return drawn


def found_in(requests):
    return {name for name, fails in FAULTS.items() if any(map(fails, requests))}


def planted(folder):
    rubric = rubric_for(SCHEMA, folder)
    ours = [found_in([each.input for each in generate(rubric, CASES, number, 0)]) for number in SEEDS]
    theirs = [found_in(by_hypothesis(number)) for number in SEEDS]
    for name in FAULTS:
        we, they = (sum(name in found for found in side) for side in (ours, theirs))
        yield Row(name, f"ours {we}, Hypothesis {they}, of {len(SEEDS)} seeds", "≥ Hypothesis", we >= they)
    lost = sum(len(other - own) for own, other in zip(ours, theirs, strict=True))
    gained = [len(own - other) for own, other in zip(ours, theirs, strict=True)]
    yield Row("faults that only Hypothesis finds", f"{lost} over all seeds", "0", not lost)
    yield Row("faults that only we find", f"{min(gained)} to {max(gained)} a seed", "≥ 2", min(gained) >= 2)


def real_schemas(folder):
    """A second validator, which the generator does not use, judges the cases. It leaves formats unchecked."""
    rows = [json.loads(line) for line in SAMPLE.read_text(encoding="utf-8").splitlines()]
    loaded, made, wrong, refused, left_out = 0, 0, 0, Counter(), Counter()
    for row in rows:
        try:
            rubric = rubric_for(row["schema"], folder)
        except DocketError as error:
            print(f"  {row['path']} does not load: {str(error)[-200:]}")
            continue
        loaded, warnings = loaded + 1, []
        try:
            cases = generate(rubric, PER_SCHEMA, 0, 0, warn=warnings.append)
        except DocketError as error:
            refused[keyword_in(str(error))] += 1
            continue
        left_out.update(keyword_in(each) for each in warnings if each.startswith("No input has"))
        checker = jsonschema.validators.validator_for(rubric.input_schema)(rubric.input_schema)
        faults = (filter(is_real, checker.iter_errors(case.input)) for case in cases)
        errors = [error for each in faults if (error := jsonschema.exceptions.best_match(each))]
        for error in errors:
            print(f"  {row['path']}: {error.message[-200:]}", flush=True)
        made, wrong = made + 1, wrong + len(errors)
    yield Row("real schemas that load", f"{loaded} of {len(rows)}", "all", loaded == len(rows))
    yield Row(
        f"that give {PER_SCHEMA} cases, or are refused", f"{made} give them", "all", made + refused.total() == loaded
    )
    yield Row("cases that a second validator refuses", f"{wrong} of {made * PER_SCHEMA:,}", "0", not wrong)
    for what, counts in (("schemas refused", refused), ("optional parts left out", left_out)):
        listed = ", ".join(f"{keyword} {n}" for keyword, n in counts.most_common()) or "none"
        yield Row(f"{what}, by keyword", listed, "each named", None not in counts)


def is_real(error):
    """The second validator divides in binary, where 4.44 is no multiple of 0.01. JSON's numbers are decimal."""
    return error.validator != "multipleOf" or Fraction(str(error.instance)) % Fraction(str(error.validator_value)) != 0


def keyword_in(message):
    return (found := re.search(r'"([\w$]+)" at #', message)) and found[1]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        yield from planted(Path(folder))
        if SAMPLE.exists():
            yield from real_schemas(Path(folder))
        else:
            print("  Real schemas are skipped: ../shared/data/jsonschemabench is not beside the checkout.")
