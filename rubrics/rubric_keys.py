"""The keys of a rubric file. To add one, give it a field here: unknown keys and wrong types are then reported."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Annotated, ClassVar, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

from evaldocket.rubrics.checks.findings import Severity
from evaldocket.rubrics.criteria import FAIL, PASS
from evaldocket.rubrics.errors import Place
from evaldocket.rubrics.values import Json, as_text
from evaldocket.rubrics.wording import brief, choose_from, nearest
from evaldocket.rubrics.yamlfile import YamlFile

Text = Annotated[str, BeforeValidator(lambda value: as_text(value) if isinstance(value, int | float) else value)]
Layer = Literal["authorization", "invariant"]
LAYERS: tuple[str, ...] = get_args(Layer)


class Entry(BaseModel):
    """Every field has a default, so that the rest of an entry with a mistake in it can still be checked."""

    model_config = ConfigDict(strict=True, frozen=True)
    noun: ClassVar[str]
    required: ClassVar[tuple[str, ...]]


class PropertyEntry(Entry):
    noun = "property"
    required = ("code",)

    code: Text = ""
    layer: Layer = "invariant"
    severity: Severity | None = None
    owner: Text = ""
    says: Text = ""
    holds: Text | None = None
    python: Text | None = None
    premise: Text | None = None
    at: Text = ""
    rejection: bool = False


Votes = Annotated[int, Field(ge=1, le=50)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, le=1)]


def _by_name(names: Json) -> Json:
    listed = [names] if isinstance(names, str) else names
    return {as_text(name): {} for name in listed} if isinstance(listed, list) else listed


class TrustEntry(Entry):
    """The bars that a grader must clear."""

    noun = "trust section"
    required = ()

    tpr: Share = 0.8
    tnr: Share = 0.8
    abstention: Share = 0.1
    accuracy: Share = 0.9
    spearman: Share = 0.7


class CriterionEntry(Entry):
    noun = "criterion"
    required = ("id", "question")

    id: Text = ""
    question: Text = ""
    options: list[Text] = Field(default=[PASS, FAIL])
    ordered: bool = False
    guidance: Text = ""
    severity: Severity = "major"
    owner: Text = ""
    votes_needed: Votes | None = None
    overlap: Share | None = None
    trust: dict[str, Json] = {}
    grader: Text = ""
    kind: Literal["choice", "number", "multi", "pair"] = "choice"
    range: Annotated[list[Finite], Field(min_length=2, max_length=2)] | None = None
    threshold: Finite | None = None
    shows: list[Literal["input", "output", "steps", "contexts", "gold"]] = []
    spellings: dict[Text, Annotated[list[Text], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]] = {}
    adopts: Annotated[dict[str, dict[Text, Text]], BeforeValidator(_by_name)] = {}


class GenerateEntry(Entry):
    noun = "generate section"
    required = ()

    vocabularies: dict[str, list[Json]] = {}
    strategy: Text | None = None
    strategies: dict[str, Text] = {}
    templates: dict[str, Json] = {}
    sealed: Text | None = None


class TemplateEntry(Entry):
    noun = "template"
    required = ("input",)

    input: Json = None
    slots: dict[str, list[Json]] = {}


def _tolerance(value: Json) -> Json:
    number = value.removesuffix("%").strip() if isinstance(value, str) and value.endswith("%") else None
    if (type(value) in (int, float) and value >= 0) or (number and number.replace(".", "", 1).isdecimal()):
        return value
    raise ValueError("write a number such as 0.01, or a share such as 1%")


class FieldEntry(Entry):
    noun = "field"
    required = ()
    tolerance: Annotated[Json, BeforeValidator(_tolerance)] = 0
    unordered: bool = False
    ignore: bool = False
    optional: bool = False
    date: bool = False
    alternatives: list[list[Json]] = []


def _day(written: str) -> str:
    try:
        return date.fromisoformat(written.strip()).isoformat()
    except ValueError:
        raise ValueError("write a day, year first, such as 2027-03-01") from None


class WaiverEntry(Entry):
    """A known failure that does not hold up a release, for a while."""

    noun = "waiver"
    required = ("code", "until", "owner", "reason")

    code: Text = ""
    filter: Text = ""
    until: Annotated[Text, AfterValidator(_day)] = ""
    owner: Text = ""
    reason: Text = ""


class GateEntry(Entry):
    """The release policy."""

    noun = "gate section"
    required = ()
    evidence: Literal["interval", "point"] = "interval"  # Ignored. Stored rubrics that have it must still open.
    validity: Share = 0.99
    field_accuracy: Share = 0.9
    fields: dict[str, Share] = {}
    criteria: dict[str, Share] = {}
    score: Share | None = None
    major_rate: Share = 0.1
    properties: dict[str, Share] = {}
    waive: list[Json] = []
    confirmed_critical: Annotated[int, Field(ge=0)] = 0
    transport_errors: Share = 0.05
    validity_drop: Share = 0.01
    margin: Share = 0.05


def _days(written: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,2}d", written):
        raise ValueError("write a number of days, such as 14d")
    return written


class AlertsEntry(Entry):
    noun = "alerts section"
    required = ()
    margin: Annotated[float, Field(ge=0.0001, le=0.5)] = 0.01
    reference: Annotated[Text, AfterValidator(_days)] = "14d"
    ignore: Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []

    @property
    def days(self) -> int:
        return int(self.reference[:-1])


class WeightsEntry(Entry):
    noun = "weights section"
    required = ("slice", "shares", "source", "window")
    slice: Text = ""
    shares: dict[str, Annotated[float, Field(gt=0)]] = {}
    source: Text = ""
    window: Text = ""


class RubricEntry(Entry):
    noun = "rubric"
    required = ("name",)

    name: Text = ""
    output_schema: Json = None
    input_schema: Json = None
    domain: Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    properties: list[Json] = []
    criteria: list[Json] = []
    votes_needed: Votes = 1
    overlap: Share = 0
    trust: dict[str, Json] = {}
    slices: dict[str, Text] = {}
    generate: dict[str, Json] = {}
    normalise: Text | None = None
    replay: dict[str, Json] = {}
    fields: dict[str, Json] = {}
    repair: Text | None = None
    weights: dict[str, Json] | None = None
    gate: dict[str, Json] = {}
    alerts: dict[str, Json] = {}
    redact: Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    keep_attachments: bool = False


AnyEntry = TypeVar("AnyEntry", bound=Entry)

_EXPECTED = {
    "bool_type": "true or false",
    "list_type": "a list, each item after a dash",
    "dict_type": "a mapping of names to values",
}


def read_entry(model: type[AnyEntry], file: YamlFile, place: Place, written: Json) -> tuple[AnyEntry, bool]:
    """The entry without its faulty keys, which are reported, and whether it had none."""
    if not isinstance(written, dict):
        what = "is empty" if written is None else f"is {brief(written)}, not a mapping"
        file.mistake(
            place, f"this {model.noun} {what}", f'write keys and values, such as "{next(iter(model.model_fields))}:"'
        )
        return model(), False

    unknown = [key for key in written if key not in model.model_fields]
    for key in unknown:
        file.mistake((*place, key), f'unknown key "{key}" in a {model.noun}', choose_from(key, model.model_fields))
    given = {key: value for key, value in written.items() if key not in unknown and value is not None}
    misspelt = {nearest(key, model.model_fields) for key in unknown}
    missing = [key for key in model.required if not str(given.get(key, "")).strip() and key not in misspelt]
    for key in missing:
        file.mistake((*place, key), f'this {model.noun} has no "{key}"', "add one")
    try:
        return model.model_validate(given), not (unknown or missing)
    except ValidationError as error:
        for fault in error.errors():
            file.mistake((*place, *fault["loc"]), *_describe(fault))
            given.pop(str(fault["loc"][0]), None)
        return model.model_validate(given), False


def read_entries(
    model: type[AnyEntry], file: YamlFile, key: str, written: list[Json]
) -> Iterator[tuple[Place, AnyEntry, bool]]:
    for index, item in enumerate(written):
        yield (key, index), *read_entry(model, file, (key, index), item)


def _describe(fault: ErrorDetails) -> tuple[str, str]:
    key, *inside = fault["loc"]
    what = f'{"an item of " if inside else ""}"{key}" cannot be {brief(fault["input"])}'
    if fault["type"] == "literal_error":
        return what, choose_from(str(fault["input"]), fault["ctx"]["expected"].split("'")[1::2])
    if fault["type"] == "string_type":
        return what, "write text, in quotes if it holds a colon or starts with a bracket"
    expected = _EXPECTED.get(fault["type"])
    return what, f"write {expected}" if expected else fault["msg"].removeprefix("Value error, ")
