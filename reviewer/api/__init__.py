"""The product from Python."""
