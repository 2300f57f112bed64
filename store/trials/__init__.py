"""Calls to a target, and the lineages of shrinks."""
