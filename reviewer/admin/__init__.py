"""Looking after a store: starting one, its status and backups, and erasing from it."""
