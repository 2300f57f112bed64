"""Inputs and outputs as lines of inert text, produced lazily so that a pane pays only for what it shows."""

from reviewer.tui.documents.marks import Mark
from reviewer.tui.documents.raw import raw_lines
from reviewer.tui.documents.values import value_lines
from reviewer.tui.documents.wrapping import Line

__all__ = ["Line", "Mark", "raw_lines", "value_lines"]
