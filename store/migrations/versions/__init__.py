"""One module per store format."""
