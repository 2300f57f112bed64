"""The demo: simulated cases, put through the real checks, store and queue."""

from evaldocket.demo.building import RUBRIC, build, copy_files
from evaldocket.demo.shrinks import TARGET

__all__ = ["RUBRIC", "TARGET", "build", "copy_files"]
