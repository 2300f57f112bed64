"""Files to records and records to files. Nothing is imported here, so that a screen loads no reader."""
