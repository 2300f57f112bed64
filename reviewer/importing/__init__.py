"""Read, check, store."""
