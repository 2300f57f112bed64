"""Records in, and changes to them: identity, placement, grades, golds and recheck."""
