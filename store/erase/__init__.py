"""The only code that takes anything out of a store: purging text, and deleting a run."""
