"""New inputs: drawn by Hypothesis, or made by small changes to logged ones. Every one is validated."""

from reviewer.campaign.generation.drawing import generate
from reviewer.campaign.generation.mutations import mutate

__all__ = ["generate", "mutate"]
