"""The demo: simulated refund cases, put through the real checks, store and queue."""

from reviewer.demo.building import build

__all__ = ["build"]
