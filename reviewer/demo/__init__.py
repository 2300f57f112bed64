"""The demo: simulated refund cases, put through the real checks, store and queue."""

from reviewer.demo.building import RUBRIC, build, copy_files
from reviewer.demo.shrinks import TARGET

__all__ = ["RUBRIC", "TARGET", "build", "copy_files"]
