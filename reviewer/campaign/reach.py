"""Whether an output that lacks a finding has passed that check, or only never reached it."""

from evaldocket.rubrics.checks.findings import STOPPING_LAYERS, Finding, Property


def obstacle(rule: Property, findings: list[Finding]) -> Finding | None:
    """The finding that leaves it unknown whether the rule holds."""
    early = rule.layer in STOPPING_LAYERS
    before = STOPPING_LAYERS[: STOPPING_LAYERS.index(rule.layer)] if early else STOPPING_LAYERS
    unsure = ("TRANSPORT_ERROR",) if early else ("CHECK_ERROR",)
    return next((each for each in findings if each.property.layer in before or each.property.code in unsure), None)
