"""The demo: simulated refund cases, put through the real checks, store and queue."""

from reviewer.demo.building import RUBRIC, build
from reviewer.demo.shrinks import TARGET

__all__ = ["RUBRIC", "TARGET", "build"]
