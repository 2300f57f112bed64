"""The part of a schema that a provider's strict mode takes. Our own checks always use the whole."""

from evaldocket.rubrics.values import Json

_LOGIC = {"not", "if", "then", "else", "dependentRequired", "dependentSchemas", "dependencies"}
_SHAPES = {"patternProperties", "propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"}
_LISTS = {"uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"}
_RANGES = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
UNENFORCED = {
    "openai": _LOGIC | _SHAPES | _LISTS | {"allOf"},
    "anthropic": _LOGIC | _SHAPES | _LISTS | _RANGES | {"minLength", "maxLength", "maxItems"},
}
_BY_NAME = ("properties", "$defs", "definitions")
_INSIDE = ("items", "prefixItems", "anyOf", "allOf")


def enforceable(schema: Json, provider: str, notes: dict[str, None]) -> Json:
    """The schema to send. `notes` gathers what the provider will treat differently from the rubric."""
    if isinstance(schema, list):
        return [enforceable(each, provider, notes) for each in schema]
    if not isinstance(schema, dict):
        return schema
    sent = {}
    for key, value in schema.items():
        if key in UNENFORCED[provider] or (provider == "anthropic" and key == "minItems" and value > 1):
            notes[f"{key} is not enforced"] = None
        elif key == "oneOf":
            notes["oneOf is enforced only as anyOf"] = None
            sent["anyOf"] = enforceable(value, provider, notes)
        elif key in _BY_NAME:
            sent[key] = {name: enforceable(each, provider, notes) for name, each in value.items()}
        elif key != "$schema":
            sent[key] = enforceable(value, provider, notes) if key in _INSIDE else value
    if "properties" in sent:
        sent["additionalProperties"] = False
        if provider == "openai" and set(sent.get("required", ())) != set(sent["properties"]):
            notes["optional fields are sent as required"] = None
            sent["required"] = list(sent["properties"])
    return sent
