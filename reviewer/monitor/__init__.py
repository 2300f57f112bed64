"""Watching production: following live sources, and raising alerts."""
