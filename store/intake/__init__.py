"""Records in, and changes to them: identity, placement, grades, golds, recheck and purge."""
