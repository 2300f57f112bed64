"""Readers of eval tools' logs. Each format has a line in `readers.FORMATS`."""
