"""New inputs: drawn by Hypothesis, or made by small changes to logged ones. Every one is validated."""

from evaldocket.campaign.generation.drawing import generate
from evaldocket.campaign.generation.mutations import mutate

__all__ = ["generate", "mutate"]
