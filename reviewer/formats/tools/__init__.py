"""Other tools' logs. Each module has `recognises` and `read`, and a line in `reading.FORMATS`."""
