"""Looking after a store: what it holds, its backups, and what is taken out of it."""
