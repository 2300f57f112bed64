"""The system under test, or a grader: something that takes an input and gives a raw response."""

from evaldocket.runner.targets.loader import load_target
from evaldocket.runner.targets.target import Reply, Target, TargetError

__all__ = ["Reply", "Target", "TargetError", "load_target"]
