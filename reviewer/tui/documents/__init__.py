"""Inputs and outputs as lines of inert text, produced lazily so that a pane pays only for what it shows."""

from evaldocket.tui.documents.raw import raw_lines
from evaldocket.tui.documents.trees import value_lines
from evaldocket.tui.documents.wrapping import Line
from evaldocket.views.showing.blocks import Mark

__all__ = ["Line", "Mark", "raw_lines", "value_lines"]
