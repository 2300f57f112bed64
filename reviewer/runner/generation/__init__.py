"""New inputs: drawn from a schema, a template or a strategy, or varied from logged ones. Every one is validated."""

from evaldocket.runner.generation.mutations import mutate
from evaldocket.runner.generation.strategies import generate

__all__ = ["generate", "mutate"]
