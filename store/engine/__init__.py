"""Opening and locking a store, the two databases, their tables, migrations and backups."""
