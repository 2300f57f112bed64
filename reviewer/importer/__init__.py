"""From files to the store: read, validate, check, redact and write."""
