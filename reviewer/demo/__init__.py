"""The demo: simulated cases, put through the real checks, store and queue."""

from evaldocket.demo.build import RUBRIC, TARGET, build, copy_files

__all__ = ["RUBRIC", "TARGET", "build", "copy_files"]
