"""Readers of traces, conversations and retrieval results: what has steps or contexts."""
