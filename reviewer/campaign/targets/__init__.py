"""The system under test, or a grader: something that takes an input and gives a raw response."""

from reviewer.campaign.targets.base import Reply, Target, TargetError
from reviewer.campaign.targets.loading import load_target

__all__ = ["Reply", "Target", "TargetError", "load_target"]
