"""New inputs: drawn from a schema, a template or a strategy, or varied from logged ones. Every one is validated."""

from evaldocket.campaign.generation.drawing import generate
from evaldocket.campaign.generation.mutations import mutate

__all__ = ["generate", "mutate"]
